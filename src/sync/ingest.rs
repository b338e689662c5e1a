//! From a replica into the journal.
//!
//! What a decoder has found is committed in one transaction with the position that it has read up
//! to, so a crash can neither lose a record nor enter one twice. Each event also becomes a node at
//! the replica's tip, whether it is new, a copy that tandem delivered, or read for a second time.

use std::cell::OnceCell;
use std::panic::resume_unwind;
use std::sync::mpsc::sync_channel;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Marker, branches, calibration, event_log, identity, proof, rescan, sightings, working_state,
    written_masks,
};
use crate::conversation::{Event, Key};
use crate::convert::attribution::without_tandem_tag;
use crate::harness::{Branch, Decoded, Failure, Found, Load, Sign, Transcript, Unreadable};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::programs;
use crate::store::{
    Calibration, DEFAULT_MODEL, Fault, Header, Kind, Limits, NewQuarantine, Place, ReadKind,
    Replica, Seq, Store,
};

/// How many chunks of a transcript one transaction takes in.
const CHUNKS: usize = 24;

/// Commits what was decoded together with the position that it was read up to.
pub fn commit(
    installation: &Installation,
    replica: &mut Replica,
    position: String,
    decoded: Vec<Decoded>,
    is_at_end: bool,
) -> Result<()> {
    event_log::record(replica, &decoded);
    installation.store.write_lazily(|| {
        take(installation, replica, decoded)?;
        if is_at_end {
            finish_read(&installation.store, replica)?;
        }
        replica.position = Some(position);
        installation.store.save_replica(replica)
    })
}

/// Decides what could only be decided once the replica had been read to its end.
fn finish_read(store: &Store, replica: &mut Replica) -> Result<()> {
    let mut end = replica.read.phase.reach_end();
    if end.kind == ReadKind::Rescan {
        rescan::finish(store, replica)?;
    }
    rescan::accept_rewind(store, replica)?;
    working_state::finish_read(store, replica, &mut end)?;
    branches::finish_succession(store, replica, end.regained)
}

/// Gives up on what the replica's harness left unfinished, and commits that as it is.
pub fn close_calls(
    installation: &Installation,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
) -> Result<()> {
    let mut closed = Vec::new();
    transcript.read_torn_tail(&mut closed)?;
    transcript.close_calls(&mut closed);
    commit(installation, replica, transcript.save()?, closed, true)
}

/// What stands for the parts of a turn of `participant` that are in quarantine.
pub fn placeholder(participant: Participant) -> String {
    format!("Part of this turn in {participant} could not be translated and is missing here.")
}

/// What stands in the journal for turns of which only this digest is left.
pub fn digest_as_note(digest: &str) -> Found {
    Found::new(Key::of(digest), Event::note(without_tandem_tag(digest)), None)
}

/// Commits `first` and the chunks after it, which another thread decodes meanwhile.
pub fn commit_backlog(
    installation: &Installation,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
    first: Vec<Decoded>,
) -> Result<()> {
    installation.store.write_in_bulk(|| {
        let has_more = std::thread::scope(|scope| {
            let (sender, chunks) = sync_channel(2);
            let transcript = &mut *transcript;
            let decoder = scope.spawn(move || {
                for _ in 1..CHUNKS {
                    let mut decoded = Vec::new();
                    let has_more = transcript.read(&mut decoded)?;
                    if sender.send(decoded).is_err() || !has_more {
                        return anyhow::Ok(has_more);
                    }
                }
                Ok(true)
            });
            for decoded in std::iter::once(first).chain(chunks) {
                event_log::record(replica, &decoded);
                take(installation, replica, decoded)?;
            }
            decoder.join().unwrap_or_else(|panic| resume_unwind(panic))
        })?;
        commit(installation, replica, transcript.save()?, Vec::new(), !has_more)
    })
}

/// Enters what was decoded, and leaves it to the caller to save the replica.
pub fn take(
    installation: &Installation,
    replica: &mut Replica,
    decoded: impl IntoIterator<Item = Decoded>,
) -> Result<()> {
    let store = &installation.store;
    let mut ingest = Ingest {
        installation,
        store,
        replica,
        limits: OnceCell::new(),
        last_mark: None,
        last_held: None,
        answered_at: None,
        is_before_known: false,
    };
    let decoded = Vec::from_iter(decoded);
    let last_known = identity::last_known(store, ingest.replica, &decoded)?;
    for (at, decoded) in decoded.into_iter().enumerate() {
        ingest.is_before_known = Some(at) < last_known;
        ingest.take(decoded)?;
    }
    ingest.note_answer()
}

struct Ingest<'a> {
    installation: &'a Installation,
    store: &'a Store,
    /// `None` inside if the replica is another account's.
    limits: OnceCell<Option<Limits<'a>>>,
    replica: &'a mut Replica,
    /// Nearly every record names the one before it, so remembering that one spares a query.
    last_mark: Option<(Key, Place)>,
    last_held: Option<Seq>,
    /// When the harness's own model last spoke, until that has been noted.
    answered_at: Option<Timestamp>,
    /// An event that the journal has comes later in this read. So an unknown event here is no news,
    /// but an old record that could not be translated when it was first read.
    is_before_known: bool,
}

impl Ingest<'_> {
    fn take(&mut self, decoded: Decoded) -> Result<()> {
        let Replica { read, context, session, participant, conversation, .. } = &mut *self.replica;
        match decoded {
            Decoded::Event(found) => return self.event(found, None),
            Decoded::StandIn(found) => return self.event(found, Some(Kind::StandIn)),
            Decoded::Unreadable(record) => return self.quarantine(&record),
            Decoded::Mark { name, same_as } => return self.mark(name, same_as),
            Decoded::Branch(branch) => return self.branch(branch),
            Decoded::Shortened(key) => {
                read.shortening.is_rewind |= self.store.enter_key(*conversation, key, None)?
            }
            Decoded::RewindRecord => return proof::confirm(self.store, self.replica),
            Decoded::Detour { from, is_mid_turn } => return self.detour(from, is_mid_turn),
            Decoded::Cut { digest, tokens } => return self.cut(&digest, tokens),
            Decoded::WorkingState(state, record) => {
                return working_state::see(self.store, self.replica, &state, record);
            }
            Decoded::Model(model) if context.model.as_ref() == Some(&model) => {}
            Decoded::Model(model) => {
                if context.model.is_some() {
                    context.window = None;
                    context.calibration = Calibration::default();
                }
                self.note_answer()?;
                self.replica.context.model = Some(model);
            }
            Decoded::Usage { tokens, window, .. } => {
                context.window = window.or(context.window);
                return calibration::take_count(&self.installation.store, self.replica, tokens);
            }

            Decoded::Windows(windows, at) => {
                return self.update_limits(|limits| limits.note_windows(&windows, at));
            }
            Decoded::Failed(failure) => {
                let Failure { cause, resets_at, model, .. } = &failure;
                tracing::info!(
                    ?resets_at,
                    ?model,
                    "{session} {participant} failed a turn, classed as {cause:?}"
                );
                if failure.is_lasting() {
                    self.note_answer()?;
                    return self.note_failure(failure);
                }
            }
            Decoded::OpeningNote(text) => {
                read.opening_note.is_written |=
                    Marker::in_note(&text).is_some_and(|marker| marker.session == *session)
            }
            Decoded::Skipped(_) => read.skipped_records += 1,
        }
        Ok(())
    }

    /// Does nothing if the replica is another account's, whose limits say nothing of this one's.
    fn update_limits(&self, write: impl FnOnce(&Limits) -> Result<()>) -> Result<()> {
        let limits = self.limits.get_or_init(|| {
            let participant = self.replica.participant;
            let account = programs::account(&self.installation.store, participant);
            account.has(&self.replica.native.path).then(|| self.store.limits(participant, &account))
        });
        limits.as_ref().map_or(Ok(()), write)
    }

    fn note_failure(&self, failure: Failure) -> Result<()> {
        let Replica { participant, session, context, .. } = &*self.replica;
        let model = programs::model(
            &self.installation.store,
            *participant,
            &self.store.session(session)?,
            context,
        )
        .name;
        self.update_limits(|limits| {
            // tandem does not know which model ran, so the limit is also kept for the default one.
            if failure.model.is_some() && model.is_none() {
                let model = Some(DEFAULT_MODEL.to_owned());
                limits.note_failure(&Failure { model, ..failure.clone() })?;
            }
            limits.note_failure(&failure)
        })
    }

    fn note_answer(&mut self) -> Result<()> {
        let Some(at) = self.answered_at.take() else { return Ok(()) };
        self.update_limits(|limits| limits.note_answer(self.replica.context.model.as_deref(), at))
    }

    fn marked(&self, name: Key) -> Result<Option<Place>> {
        match self.last_mark {
            Some((last, place)) if last == name => Ok(Some(place)),
            _ => self.store.marked(self.replica, name),
        }
    }

    fn mark(&mut self, name: Key, same_as: Option<Key>) -> Result<()> {
        let other = same_as.map(|other| self.marked(other)).transpose()?.flatten();
        let place = other.unwrap_or(self.replica.read.tip);
        self.last_mark = Some((name, place));
        self.store.mark(self.replica, name, place)
    }

    /// The place that a record says it follows, unless that is the tip. A point that was never seen
    /// gives none, so that no event is dropped for its sake.
    fn other_than_tip(&self, point: Option<Key>) -> Result<Option<Place>> {
        let place = point.map_or(Ok(Some(None)), |name| self.marked(name))?;
        Ok(place.filter(|&place| place != self.replica.read.tip))
    }

    fn detour(&mut self, from: Option<Key>, is_mid_turn: bool) -> Result<()> {
        let Some(from) = self.other_than_tip(from)? else { return Ok(()) };
        branches::note_detour(self.store, self.replica, from, is_mid_turn)
    }

    fn branch(&mut self, branch: Branch) -> Result<()> {
        let Branch { from, key, by_tandem, .. } = branch;
        // A record that is read a second time has had its effect.
        let is_news = self.store.enter_key(self.replica.conversation, key, None)?;
        let Some(target) = self.other_than_tip(from)? else { return Ok(()) };
        self.last_held = None;
        // In an imported or recovered file, tandem's rewinds are all that tells of the user's.
        let Replica { read, state, .. } = &*self.replica;
        let is_own = by_tandem && (read.was_rewound || state.fault().is_some());
        // The journal has followed a fork that was half copied, and must follow the rest too.
        let is_late_copy = read.phase.is_copying_late();
        let is_by_user = (is_news || is_late_copy) && !is_own && branch.sign != Sign::KeepsTurns;
        branches::move_tip(self.store, self.replica, target, &branch, is_by_user)
    }

    fn cut(&mut self, digest: &str, tokens: u64) -> Result<()> {
        let Replica { read, context, cursor, compacted_through, state, .. } = &mut *self.replica;
        context.tokens = tokens;
        context.delivered_tokens = tokens;
        context.is_counted = false;
        context.load = Load { bytes: digest.len() as u64, ..Load::default() };
        if read.phase.is_rescan() {
            return Ok(());
        }
        *compacted_through = (*cursor).max(*compacted_through);
        if *cursor > Seq::START || state.fault() == Some(&Fault::InterruptedDelivery) {
            return Ok(());
        }
        // Nothing was delivered from this journal, so the digest may be all there is of those turns.
        self.event(digest_as_note(digest), Some(Kind::StandIn))
    }

    fn event(&mut self, mut found: Found, kind: Option<Kind>) -> Result<()> {
        let is_copy = found.copy_of.is_some();
        // Entering the event may change its text.
        let load = Load::of(&found.event);
        if !is_copy && matches!(found.event, Event::Answer(_) | Event::Tool(_)) {
            self.answered_at = found.at.or(self.answered_at);
            self.replica.context.answered_at = found.at;
        }
        let header = match identity::recognise(self.store, self.replica, &found)? {
            Some(header) => {
                self.replica.read.adopting = None;
                self.replica.read.phase.see_old_event();
                header
            }
            None => self.enter(&mut found, kind)?,
        };
        if header.is_discarded {
            self.replica.read.phase.see_discarded_event(header.seq);
        }
        // One event can take several records.
        if self.last_held.replace(header.seq) == Some(header.seq) {
            return Ok(());
        }
        self.replica.read.tip =
            self.store.hold(self.replica, header.seq, found.anchor.as_deref())?;
        let read = &mut self.replica.read;
        if header.opens_turn || read.turn.is_none() {
            read.turn = Some((header.turn, header.key));
        }
        self.add_to_context(&header, &found, load);
        if matches!(found.event, Event::Compaction(_)) {
            branches::forget_detour(self.replica);
        }
        Ok(())
    }

    /// Appends an event that the journal lacks.
    fn enter(&mut self, found: &mut Found, kind: Option<Kind>) -> Result<Header> {
        let is_copy = found.copy_of.is_some();
        let is_old = self.is_before_known && !is_copy;
        if !is_old {
            self.replica.read.phase.end_copy();
        }
        if !is_old && !is_copy {
            written_masks::see(self.store, self.replica, found)?;
        }
        let header = identity::enter(self.store, self.replica, found, kind, is_old)?;
        if header.opens_turn && !is_copy {
            sightings::see_turn(self.replica, &header);
            self.replica.read.repeated.clear();
            // Not for a turn that is read again, as in the file that a rewind has made.
            self.replica.context.chosen_handover = None;
        }
        Ok(header)
    }

    /// Counts the event towards what the replica's harness would send to its model.
    fn add_to_context(&mut self, header: &Header, found: &Found, load: Load) {
        let Replica { context, compacted_through, read, .. } = &mut *self.replica;
        let is_copy = found.copy_of.is_some();
        if !is_copy {
            context.last_own_node = read.tip;
        }
        if header.opens_turn && !is_copy {
            context.begin_own_turn();
        }
        if matches!(found.event, Event::Compaction(_)) {
            context.tokens = 0;
            context.delivered_tokens = 0;
            context.load = Load::default();
            context.is_counted = false;
            *compacted_through = header.seq.max(*compacted_through);
        }
        // A copy may have been shortened, so it is measured and not its original.
        let tokens = if is_copy { found.event.tokens() } else { header.tokens };
        context.tokens = context.tokens.saturating_add(tokens);
        if is_copy {
            context.delivered_tokens += tokens;
        }
        context.load.add(load);
    }

    fn quarantine(&mut self, record: &Unreadable) -> Result<()> {
        let (turn, turn_key) =
            self.replica.read.turn.unwrap_or((0, Key::of("before the first turn")));
        let content =
            record.raw.as_ref().map_or_else(|| Key::of(record.length.to_string()), Key::of);
        let new = NewQuarantine {
            key: turn_key.part(content),
            turn,
            reason: &record.reason,
            source: Some((&self.replica.native.path, record.offset)),
            seq: None,
            length: record.length,
            raw: record.raw.as_deref(),
        };
        let is_new = self.store.quarantine(self.replica, &new)?;
        if is_new {
            let Replica { session, participant, .. } = &*self.replica;
            tracing::warn!(
                record.offset,
                record.is_corrupt,
                "{session} {participant} has a record in quarantine"
            );
        }
        if is_new && record.is_corrupt && self.replica.read.phase.is_rescan() {
            self.replica.state.mark_faulty(Fault::CorruptLine);
        }
        // What a damaged replica has lost is in the journal already.
        if record.is_corrupt && self.replica.state.fault().is_some() {
            return Ok(());
        }
        let key = turn_key.part("placeholder");
        let known = self.store.look_up(self.replica.conversation, key)?;
        if known.map_or(Ok(false), |known| self.store.holds(self.replica, known.seq))? {
            return Ok(());
        }
        let text = placeholder(self.replica.participant);
        self.event(Found::new(key, Event::note(text), None), Some(Kind::StandIn))
    }
}
