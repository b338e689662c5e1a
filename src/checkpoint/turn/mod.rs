//! Works out what a turn did, from its snapshots and the journal.

mod calls;
mod changes;
mod difference;
mod elsewhere;
mod origins;
mod rivals;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::area::{Area, why_off};
use super::names::Names;
use super::relocation::Relocation;
use super::snapshot::{self, TICK};
use super::store::Reader;
use crate::installation::Installation;
use crate::problem::Problem;
use crate::store::Store;
use crate::store::{Checkpoint, EntryKind, Header, Kind, Origins, Seq, Session, Span};
pub use calls::Calls;
pub use changes::{Doubt, Effect, InRepository, LeftAlone, TurnChanges};
use difference::Difference;
use origins::{Evidence, remnants_of};
use rivals::Rival;

/// Whether the turn is only a background task's report and the model's answer to it. A reopened
/// harness starts such a turn without the user asking.
pub fn is_unasked(store: &Store, events: &[Header]) -> Result<bool> {
    let Some(opening) = events.first().filter(|it| it.kind == Kind::Note) else { return Ok(false) };
    let is_talk = events.iter().all(|it| matches!(it.kind, Kind::Note | Kind::Answer));
    Ok(is_talk && store.event(opening)?.satisfies(crate::harness::is_background_report))
}

/// Works out the changes of a session's turns. It reuses one git process per store for all of them.
pub struct Inspector<'a> {
    pub(super) installation: &'a Installation,
    pub(super) session: Session,
    pub(super) reader: Reader<'a>,
    pub names: Names,
}

/// A turn, with its checkpoint.
struct Recorded {
    session: String,
    number: u64,
    events: Vec<Header>,
    checkpoint: Checkpoint,
    relocation: Relocation,
}

/// Whether to work out which of a turn's files undo must leave.
#[derive(PartialEq)]
enum Purpose {
    Show,
    Undo,
}

impl Recorded {
    fn began_at(&self) -> Timestamp {
        let opened_at = self.events.first().map(|it| it.at);
        self.checkpoint.began_at.or(opened_at).unwrap_or_default()
    }

    /// When the turn ended, or the time of its last event if tandem did not see it end.
    fn ended_at(&self) -> Timestamp {
        let last_event = self.events.iter().map(|it| it.at).max();
        self.checkpoint.ended_at.or(last_event).unwrap_or_default()
    }

    /// The session's folders during the turn, starting with the one that it began in.
    fn folders(&self) -> Vec<PathBuf> {
        let mut folders = self.checkpoint.details.folders.clone();
        if folders.is_empty() {
            folders.push(self.checkpoint.span.folder.clone());
        }
        folders
    }

    fn calls(&self, installation: &Installation) -> Result<Calls> {
        Calls::among(installation, &self.events, &self.folders(), &self.relocation)
    }

    fn stored_origins(&self) -> Option<Origins> {
        let origins = self.checkpoint.details.origins.clone()?;
        let relocation = &self.relocation;
        Some(Origins {
            arrivals: origins.arrivals.iter().map(|it| relocation.apply(it)).collect(),
            losses: relocation.apply_to_keys(origins.losses),
            sources: origins.sources.iter().map(|it| relocation.apply(it)).collect(),
            commits_elsewhere: relocation.apply_to_keys(origins.commits_elsewhere),
        })
    }
}

impl<'a> Inspector<'a> {
    pub fn new(installation: &'a Installation, session: &Session) -> Self {
        let names = Names::from_folder(session.folder());
        Self {
            installation,
            session: session.clone(),
            reader: Reader::new(&installation.env),
            names,
        }
    }

    fn recorded(&self, session: &str, number: u64) -> Result<Option<Recorded>> {
        let Some(checkpoint) = self.installation.store.checkpoint(session, number)? else {
            return Ok(None);
        };
        let events =
            self.installation.store.turn(session, number)?.map(|it| it.1).unwrap_or_default();
        let relocation =
            Relocation::of(&self.installation.store, &self.session, &checkpoint.span.folder)?;
        Ok(Some(Recorded { session: session.to_owned(), number, events, checkpoint, relocation }))
    }

    /// What a turn changed. Fails, and says why, for a turn that may have changed files and has no
    /// checkpoint.
    pub fn changes_of(&mut self, number: u64) -> Result<TurnChanges> {
        self.inspect(number, Purpose::Show)
    }

    /// Like [`Self::changes_of`], and with the files that undo must leave.
    pub fn changes_to_undo(&mut self, number: u64) -> Result<TurnChanges> {
        self.inspect(number, Purpose::Undo)
    }

    fn inspect(&mut self, number: u64, purpose: Purpose) -> Result<TurnChanges> {
        let mut changes = TurnChanges { turn: number, ..TurnChanges::default() };
        let Some(turn) = self.recorded(&self.session.id, number)? else {
            return self.ensure_changed_nothing(number).map(|()| changes);
        };
        // A turn that was only allowed to read has a checkpoint without snapshots.
        if !turn.checkpoint.span.has_files() {
            return Ok(changes);
        }
        let calls = turn.calls(self.installation)?;
        let differences = match self.differences(&turn) {
            Ok(differences) => differences,
            Err(_) if calls.can_change_no_file() => return Ok(changes),
            Err(error) => {
                return Err(error.context(format!("turn {number}'s checkpoint cannot be read")));
            }
        };
        let origins = match turn.stored_origins() {
            Some(origins) => origins,
            None => self.examine(&turn, &calls, &differences, None)?,
        };
        let rivals = self.rivals(&turn, &differences)?;
        changes.sort(&differences, &calls, &rivals, &self.names);
        if purpose == Purpose::Undo && !changes.files.is_empty() {
            let losses = self.losses_by_now(&turn, &origins, &differences)?;
            changes.keep(origins.arrivals, &LeftAlone::Arrived);
            if !losses.is_empty() {
                let earlier = self.calls_before(&turn)?;
                let remnants =
                    remnants_of(&losses, &calls, &earlier, &differences, &mut self.reader)?;
                changes.keep(remnants, &LeftAlone::MayBeRemnant);
            }
            changes.lost = losses.into_keys().collect();
            changes.remarks.extend(turn.relocation.remark_on(&turn.checkpoint.span.folder));
        }
        changes.commits_elsewhere = origins.commits_elsewhere;
        if !calls.can_change_no_file() {
            changes.doubts.extend(self.doubts(&turn)?);
            changes.remarks.extend(turn.checkpoint.details.narrowed_because);
        }
        Ok(changes)
    }

    fn calls_before(&self, turn: &Recorded) -> Result<Calls> {
        let start = turn.events.first().map_or(Seq::START, |it| it.seq.before());
        let events = self.installation.store.backwards(self.session.conversation, start);
        let events: Vec<Header> = events.collect::<Result<_>>()?;
        Calls::among(self.installation, &events, &turn.folders(), &turn.relocation)
    }

    /// The files that no snapshot holds, that the turn could have used as input, and that have gone
    /// in the turn or since.
    fn losses_by_now(
        &self,
        turn: &Recorded,
        origins: &Origins,
        differences: &[Difference],
    ) -> Result<BTreeMap<PathBuf, EntryKind>> {
        let mut losses = origins.losses.clone();
        for source in origins.sources.iter().filter(|it| it.symlink_metadata().is_err()) {
            losses.insert(source.clone(), EntryKind::Unknown);
        }
        let was_there = |path: &PathBuf| {
            origins.sources.contains(path) || differences.iter().any(|it| it.has_left_out(path))
        };
        for number in turn.number + 1..=self.installation.store.turn_count(&turn.session)? {
            let later = self.installation.store.checkpoint(&turn.session, number)?;
            let Some(later) = later.and_then(|it| it.details.origins) else { continue };
            let later_losses = turn.relocation.apply_to_keys(later.losses);
            losses.extend(later_losses.into_iter().filter(|(path, _)| was_there(path)));
        }
        Ok(losses)
    }

    /// The files that a finished turn has changed. `None` if they are not known.
    pub fn files_of(&mut self, number: u64) -> Option<TurnChanges> {
        let checkpoint = self.installation.store.checkpoint(&self.session.id, number).ok()??;
        let after = checkpoint.span.after.as_ref()?;
        if *after == checkpoint.span.before && checkpoint.details.entered.is_empty() {
            return Some(TurnChanges::default());
        }
        let turn = self.recorded(&self.session.id, number).ok()??;
        let differences = self.differences(&turn).ok()?;
        let rivals = self.rivals(&turn, &differences).ok()?;
        let mut changes = TurnChanges::default();
        changes.sort(&differences, &turn.calls(self.installation).ok()?, &rivals, &self.names);
        Some(changes)
    }

    /// Finds the turn's arrivals and losses. The recorder calls it as the turn ends, while the
    /// files' times still tell.
    pub(super) fn origins_of(&mut self, number: u64, inodes_before: &[u64]) -> Result<Origins> {
        let turn = self.recorded(&self.session.id, number)?.context("the checkpoint has gone")?;
        let calls = turn.calls(self.installation)?;
        if calls.can_change_no_file() {
            return Ok(Origins::default());
        }
        let differences = self.differences(&turn)?;
        self.examine(&turn, &calls, &differences, Some(inodes_before))
    }

    fn examine(
        &mut self,
        turn: &Recorded,
        calls: &Calls,
        differences: &[Difference],
        inodes_before: Option<&[u64]>,
    ) -> Result<Origins> {
        let began_at = turn.began_at().saturating_sub(TICK)?;
        let evidence = Evidence { calls, differences, began_at, inodes_before };
        let mut origins = evidence.examine(&mut self.reader)?;
        // Reflogs are read only as the turn ends, which is when `inodes_before` is known. Later
        // they would include the user's own commits.
        if inodes_before.is_some() {
            origins.commits_elsewhere =
                elsewhere::commits_elsewhere(&self.installation.env, calls, differences, began_at);
        }
        Ok(origins)
    }

    fn ensure_changed_nothing(&self, number: u64) -> Result<()> {
        let (_, events) =
            self.installation.store.turn(&self.session.id, number)?.with_context(|| {
                Problem::missing(format!("there is no turn {number}"))
                    .advise("`tandem log` shows their numbers")
            })?;
        let folders = [self.session.folder().to_owned()];
        let calls = Calls::among(self.installation, &events, &folders, &Relocation::default())?;
        if calls.can_change_no_file() {
            return Ok(());
        }
        let usual = "it was taken in the plain CLI or in another session, its checkpoint has made room \
                     or is over 30 days old, or tandem was killed as it began";
        let why = why_off(self.installation)
            .or(self.installation.store.why_no_checkpoint(&self.session.id)?);
        bail!("turn {number} has no checkpoint: {}", why.as_deref().unwrap_or(usual))
    }

    fn differences(&mut self, turn: &Recorded) -> Result<Vec<Difference>> {
        let mut differences = Vec::new();
        for span in turn.checkpoint.spans() {
            let relocation = &turn.relocation;
            let area = Area::at(self.installation, &relocation.apply(&span.folder));
            self.reader.open(&span.folder)?;
            let after = self.end_of(turn, span, &area)?;
            differences.push(Difference::between(
                &mut self.reader,
                &area,
                &span.before,
                &after,
                relocation,
            )?);
        }
        Ok(differences)
    }

    /// The tree of the turn's second snapshot. If tandem did not see the turn end, the next
    /// snapshot stands in, or else one taken now.
    fn end_of(&mut self, turn: &Recorded, span: &Span, area: &Area) -> Result<String> {
        if let Some(after) = &span.after {
            return Ok(after.clone());
        }
        if let Some(next) =
            self.installation.store.next_snapshot(&turn.session, turn.number, &span.folder)?
        {
            return Ok(next);
        }
        let present = snapshot::take(&self.installation.env, &self.session.id, area)?;
        self.reader.open(&area.root)?;
        Ok(present.tree)
    }

    fn doubts(&self, turn: &Recorded) -> Result<Vec<Doubt>> {
        let Recorded { number, checkpoint, .. } = turn;
        let mut doubts = Vec::new();
        if checkpoint.spans().any(|span| span.after.is_none()) {
            doubts.push(Doubt::Other(format!(
                "tandem has not seen turn {number} end, so all changes since count as its own"
            )));
        } else if checkpoint.is_late {
            doubts.push(Doubt::LateStart);
        }
        let next = self.installation.store.checkpoint(&self.session.id, number + 1)?;
        if next.is_some_and(|next| checkpoint.ends_late_with(&next)) {
            doubts.push(Doubt::LateEnd);
        }
        doubts.extend(checkpoint.details.doubts.iter().cloned().map(Doubt::Other));
        Ok(doubts)
    }

    /// Other sessions' turns that ran at the same time, in or above or below the turn's folders.
    fn rivals(&mut self, turn: &Recorded, differences: &[Difference]) -> Result<Vec<Rival>> {
        let began_at = turn.began_at();
        let has_ended = turn.checkpoint.span.after.is_some();
        let ended_at = if has_ended { turn.ended_at() } else { Timestamp::now() };
        let is_near = |folder: &PathBuf| {
            let folder = &turn.relocation.apply(folder);
            differences.iter().any(|it| folder.starts_with(&it.root) || it.root.starts_with(folder))
        };
        let mut rivals = Vec::new();
        for (session, number) in
            self.installation.store.turns_around(&turn.session, began_at, ended_at)?
        {
            let Some(mut other) = self.recorded(&session, number)? else { continue };
            let is_running = other.checkpoint.span.after.is_none();
            if other.began_at() > ended_at
                || !other.checkpoint.span.has_files()
                || !other.checkpoint.spans().any(|span| is_near(&span.folder))
                || (other.ended_at() < began_at && !(is_running && self.is_open(&session)))
            {
                continue;
            }
            let encloses =
                other.began_at() <= began_at && (is_running || other.ended_at() >= ended_at);
            // The other turn is still running. This turn's second snapshot shows what it had
            // changed by then, so no new one is needed.
            if is_running && other.checkpoint.span.folder == turn.checkpoint.span.folder {
                other.checkpoint.span.after.clone_from(&turn.checkpoint.span.after);
            }
            let name = self.installation.store.session(&session)?.name.unwrap_or(session);
            let their_differences = self.differences(&other)?;
            rivals.push(Rival::new(
                name,
                other.calls(self.installation)?,
                &their_differences,
                encloses,
            ));
        }
        Ok(rivals)
    }

    fn is_open(&self, session: &str) -> bool {
        crate::sync::Lease::is_any_taken(&self.installation.store, session)
    }
}
