//! Ties snapshots to turns.
//!
//! In an interface nothing may wait for a snapshot, and a turn shows in the journal only once it has
//! begun. So a snapshot is taken whenever a turn *may* be about to begin, as at each Enter. When one
//! does, it gets the last of these candidates that holds no change from after its start, which the
//! files' own times show. If there is none, its checkpoint is marked as late.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::entering;
use crate::checkpoint::area::{Area, BeyondLimits, why_off};
use crate::checkpoint::plan::Plan;
use crate::checkpoint::relocation::Relocation;
use crate::checkpoint::snapshot::{self, Snapshot, take_widest};
use crate::checkpoint::store::tidy;
use crate::checkpoint::turn::{Calls, Inspector};
use crate::conversation::counted;
use crate::diagnostics;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::resolved;
use crate::store::{Checkpoint, Details, Header, Kind, Seq, Session, Span};

/// How long a candidate is kept. A prompt becomes a turn within this time, even if its harness has
/// yet to start.
const TIME_TO_BEGIN: SignedDuration = SignedDuration::from_mins(2);
/// A prompt that is recorded this soon after the user's Enter was submitted by that Enter.
const FRESH: SignedDuration = SignedDuration::from_secs(2);

pub struct Recording {
    installation: Installation,
    tell: Box<dyn Fn(&str) + Send>,
    /// The remarks that the user has had, so that none is repeated.
    told: HashSet<String>,
    started_at: Timestamp,
    candidates: Vec<Candidate>,
    turn: Option<RecordedTurn>,
    /// The last turn whose checkpoint failed, so that it is not tried again at each of the turn's
    /// steps.
    missed: Option<TurnId>,
    upkeep: Option<JoinHandle<Result<()>>>,
}

#[derive(PartialEq)]
struct TurnId {
    session: String,
    number: u64,
}

/// A snapshot that may become the first snapshot of the next turn.
struct Candidate {
    /// When the turn seemed about to begin.
    asked_at: Timestamp,
    /// The session's folder at that time.
    folder: PathBuf,
    snapshot: Snapshot,
    /// Snapshots of the worktrees that the last turn entered, which the next is likely to enter
    /// too.
    of_worktrees: Vec<Snapshot>,
}

struct RecordedTurn {
    session: String,
    number: u64,
    began_at: Timestamp,
    checkpoint: Checkpoint,
    inodes_before: Arc<Vec<u64>>,
    worktrees_before: Vec<Snapshot>,
    /// The other roots that the turn has entered, including those whose snapshot failed.
    entered: BTreeSet<PathBuf>,
    /// The turn's calls up to this event have been searched for other worktrees.
    searched_through: Option<Seq>,
    /// The turn's last call when it seemed to end. A later call shows that the turn went on, and
    /// needs a new second snapshot.
    last_call_at_end: Option<Seq>,
}

impl Recording {
    pub fn new(installation: Installation, tell: Box<dyn Fn(&str) + Send>) -> Self {
        Self {
            installation,
            tell,
            told: HashSet::new(),
            started_at: Timestamp::now(),
            candidates: Vec::new(),
            turn: None,
            missed: None,
            upkeep: None,
        }
    }

    pub fn expect(&mut self, session: &str, at: Timestamp) {
        self.attempt(session, |recording, session| recording.add_candidate(session, at));
    }

    pub fn look(&mut self, session: &str, participant: Participant, is_at_work: bool) {
        self.attempt(session, |recording, session| {
            recording.follow(session, participant, is_at_work)
        });
    }

    /// Runs `work` unless checkpoints are off. A failure is noted and told to the user, but stops
    /// neither the session nor the next attempt.
    fn attempt(&mut self, id: &str, work: impl FnOnce(&mut Self, &Session) -> Result<()>) {
        if why_off(&self.installation).is_some() {
            return;
        }
        let session = self.installation.store.session(id);
        let Err(error) = session.and_then(|session| work(self, &session)) else { return };
        let _ = self.installation.store.set_why_no_checkpoint(id, &format!("{error:#}"));
        if error.is::<BeyondLimits>() {
            self.say(format!("no checkpoints for `undo`: {error}"));
        } else {
            tracing::warn!("{id} has missed a checkpoint: {}", diagnostics::cause(&error));
            self.say(format!("a checkpoint for `undo` has failed: {error:#}"));
        }
    }

    fn say(&mut self, remark: String) {
        if !self.told.contains(&remark) {
            (self.tell)(&remark);
            self.told.insert(remark);
        }
    }

    fn take_candidate(&mut self, session: &Session, asked_at: Timestamp) -> Result<Candidate> {
        let mut snapshot = take_widest(&self.installation, &session.id, session.folder())?;
        for remark in std::mem::take(&mut snapshot.remarks) {
            self.say(remark);
        }
        let last_turn = self.installation.store.turn_count(&session.id)?;
        let last = self.installation.store.checkpoint(&session.id, last_turn)?;
        let entered = last.map(|it| it.details.entered).unwrap_or_default();
        let others =
            entered.iter().filter(|span| span.folder != snapshot.root && span.folder.is_dir());
        let take = |span: &Span| {
            snapshot::take(
                &self.installation.env,
                &session.id,
                &Area::at(&self.installation, &span.folder),
            )
        };
        let of_worktrees = others.filter_map(|span| take(span).ok()).collect();
        Ok(Candidate { asked_at, folder: resolved(session.folder()), snapshot, of_worktrees })
    }

    fn add_candidate(&mut self, session: &Session, at: Timestamp) -> Result<()> {
        self.candidates.retain(|it| it.asked_at > at - TIME_TO_BEGIN);
        let candidate = self.take_candidate(session, at)?;
        self.candidates.push(candidate);
        Ok(())
    }

    fn follow(
        &mut self,
        session: &Session,
        participant: Participant,
        is_at_work: bool,
    ) -> Result<()> {
        let events = self.installation.store.last_turns(session.conversation, 1)?;
        if let Some(opening) = events.first()
            && opening.author == participant
            && opening.at >= self.started_at
            && self.missed != Some(TurnId { session: session.id.clone(), number: opening.turn })
            && self.installation.store.checkpoint(&session.id, opening.turn)?.is_none()
        {
            self.missed = Some(TurnId { session: session.id.clone(), number: opening.turn });
            self.begin(session, opening)?;
            self.missed = None;
        }
        if let Some(turn) = &self.turn {
            let is_last = turn.session == session.id
                && events.first().is_some_and(|it| it.turn == turn.number);
            let is_call = |it: &&Header| matches!(it.kind, Kind::Tool | Kind::StandIn);
            let last_call = events.iter().rfind(is_call).map(|it| it.seq);
            let is_open = turn.checkpoint.span.after.is_none()
                || (is_last && last_call > turn.last_call_at_end);
            if is_open && is_last {
                self.follow_into_worktrees(session, &events)?;
            }
            if is_open && !is_at_work {
                self.end(None, last_call)?;
            }
        }
        self.tell_of_rewind(session, participant)
    }

    fn begin(&mut self, session: &Session, opening: &Header) -> Result<()> {
        let folder = resolved(session.folder());
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.retain(|it| it.asked_at > opening.at - TIME_TO_BEGIN);
        // The turn may have entered a worktree before the recorder heard of it.
        candidates.retain(|it| entering::is_same_project(&it.folder, &folder));
        // The user's own shell command may reach the journal only after it has run, so such a turn
        // starts at the Enter before it.
        let began_at = match candidates.iter().rfind(|it| it.asked_at <= opening.at) {
            Some(candidate) if opening.kind != Kind::Prompt => candidate.asked_at,
            _ => opening.at,
        };
        // A candidate from before the user's last Enter would pass their edits off as the turn's.
        let last_before = candidates.iter().rposition(|it| it.asked_at <= began_at);
        candidates.drain(..last_before.unwrap_or(0));
        let is_exact = |it: &Candidate| it.snapshot.unchanged_since <= began_at;
        let is_fresh = |it: &Candidate| (began_at - FRESH..=began_at).contains(&it.asked_at);
        if !candidates.iter().any(|it| is_exact(it) && is_fresh(it)) {
            candidates.push(self.take_candidate(session, Timestamp::now())?);
        }
        let first_root = candidates[0].snapshot.root.clone();
        let exact =
            candidates.iter().rposition(|it| is_exact(it) && it.snapshot.root == first_root);
        let Candidate { folder, snapshot, of_worktrees, .. } =
            candidates.swap_remove(exact.unwrap_or(0));

        if self.turn.as_ref().is_some_and(|it| it.checkpoint.span.after.is_none()) {
            self.end(Some(&snapshot), None)?;
        }
        let checkpoint = Checkpoint {
            span: Span { folder: snapshot.root, before: snapshot.tree, after: None },
            is_late: exact.is_none(),
            began_at: Some(began_at),
            ended_at: None,
            details: Details {
                folders: vec![folder],
                narrowed_because: snapshot.narrowed_because,
                ..Details::default()
            },
        };
        self.installation.store.put_checkpoint(&session.id, opening.turn, &checkpoint)?;
        self.turn = Some(RecordedTurn {
            session: session.id.clone(),
            number: opening.turn,
            began_at,
            checkpoint,
            inodes_before: snapshot.inodes,
            worktrees_before: of_worktrees,
            entered: BTreeSet::new(),
            searched_through: None,
            last_call_at_end: None,
        });
        Ok(())
    }

    /// Gives the turn a first snapshot of each folder that it has newly entered.
    fn follow_into_worktrees(&mut self, session: &Session, events: &[Header]) -> Result<()> {
        let Self { installation, turn: Some(turn), .. } = self else { return Ok(()) };
        let Checkpoint { span, details, .. } = &mut turn.checkpoint;
        let folder = resolved(session.folder());
        let has_moved = !details.folders.contains(&folder);
        if has_moved {
            details.folders.push(folder.clone());
        }
        let unsearched = events.partition_point(|it| Some(it.seq) <= turn.searched_through);
        turn.searched_through = events.last().map(|it| it.seq);
        let calls = || {
            Calls::among(
                installation,
                &events[unsearched..],
                &details.folders,
                &Relocation::default(),
            )
        };
        let mut roots = entering::worktrees_entered(&span.folder, calls, turn.began_at)?;
        if has_moved {
            roots.extend(entering::root_if_uncovered(installation, &span.folder, &folder));
        }
        roots.retain(|root| turn.entered.insert(root.clone()));
        for root in &roots {
            let in_time = turn.worktrees_before.iter().find(|it| it.root == *root);
            match entering::first_snapshot(installation, session, root, in_time, turn.began_at) {
                Ok(entered) => {
                    details.entered.push(Span {
                        folder: root.clone(),
                        before: entered.tree,
                        after: None,
                    });
                    details.doubts.extend(entered.doubt);
                }
                Err(why) => details.doubts.push(format!(
                    "turn {} also worked in {}, which has no checkpoint: {why:#}",
                    turn.number,
                    root.display()
                )),
            }
        }
        if has_moved || !roots.is_empty() {
            installation.store.put_checkpoint(&turn.session, turn.number, &turn.checkpoint)?;
        }
        Ok(())
    }

    /// Takes the turn's second snapshots, and stores its origins. If the next turn has already
    /// begun, `next_start` is that turn's first snapshot, and serves as this one's second.
    fn end(&mut self, next_start: Option<&Snapshot>, last_call: Option<Seq>) -> Result<()> {
        // The turn is taken out first, so that a failure is not retried: a later snapshot would
        // include what others have changed meanwhile.
        let Some(mut turn) = self.turn.take() else { return Ok(()) };
        let installation = &self.installation;
        let mut remarks = Vec::new();
        let checkpoint = &mut turn.checkpoint;
        for span in [&mut checkpoint.span].into_iter().chain(&mut checkpoint.details.entered) {
            span.after = match next_start.filter(|it| it.root == span.folder) {
                Some(snapshot) => Some(snapshot.tree.clone()),
                // The turn has removed a worktree that it had entered.
                None if !span.folder.is_dir() => Some(span.before.clone()),
                None => {
                    let snapshot = snapshot::take(
                        &installation.env,
                        &turn.session,
                        &Area::at(installation, &span.folder),
                    )?;
                    remarks.extend(snapshot.remarks);
                    Some(snapshot.tree)
                }
            };
        }
        checkpoint.ended_at = Some(Timestamp::now());
        checkpoint.details.origins = None;
        installation.store.put_checkpoint(&turn.session, turn.number, checkpoint)?;

        let mut inspector =
            Inspector::new(installation, &installation.store.session(&turn.session)?);
        checkpoint.details.origins = Some(inspector.origins_of(turn.number, &turn.inodes_before)?);
        drop(inspector);
        installation.store.put_checkpoint(&turn.session, turn.number, checkpoint)?;

        for remark in remarks {
            self.say(remark);
        }
        self.start_upkeep(turn.checkpoint.spans().map(|span| span.folder.clone()).collect())?;
        self.turn = Some(RecordedTurn { last_call_at_end: last_call, ..turn });
        Ok(())
    }

    /// Compacts the folders' stores on a separate thread, so that the next turn's snapshot is not
    /// delayed.
    fn start_upkeep(&mut self, folders: Vec<PathBuf>) -> Result<()> {
        if self.upkeep.as_ref().is_some_and(|it| !it.is_finished()) {
            return Ok(());
        }
        self.wait_for_upkeep();
        let installation = self.installation.reopen()?;
        let tidy_all = move || folders.iter().try_for_each(|folder| tidy(&installation, folder));
        self.upkeep = Some(std::thread::spawn(tidy_all));
        Ok(())
    }

    pub fn wait_for_upkeep(&mut self) {
        if let Some(Ok(Err(error))) = self.upkeep.take().map(JoinHandle::join) {
            self.say(format!("the checkpoints could not be packed: {error:#}"));
        }
    }

    /// Tells the user when a rewind has left other participants' edits in the files. A harness's
    /// rewind restores only its own edits, if any.
    fn tell_of_rewind(&self, session: &Session, active: Participant) -> Result<()> {
        let mut numbers = Vec::new();
        let mut files = BTreeSet::new();
        let mut authors = BTreeSet::new();
        for number in self.installation.store.take_rewound(session)? {
            let mut inspector = Inspector::new(&self.installation, session);
            let changes = inspector.changes_to_undo(number)?;
            let Ok(plan) = Plan::for_turns(inspector, &[changes], false) else { continue };
            if plan.files().next().is_none() {
                continue;
            }
            numbers.push(number.to_string());
            files.extend(plan.files().map(|file| file.path.to_owned()));
            let events = self
                .installation
                .store
                .turn(&session.id, number)?
                .map(|it| it.1)
                .unwrap_or_default();
            let author = events.first().map(|it| it.author).filter(|it| *it != active);
            authors.extend(author.map(|it| it.to_string()));
        }
        if !authors.is_empty() {
            (self.tell)(&format!(
                "the rewind left edits by {} in {}; `tandem undo --turn {}` takes them back",
                Vec::from_iter(authors).join(" and "),
                counted(files.len() as u64, "file"),
                numbers.join(",")
            ));
        }
        Ok(())
    }
}
