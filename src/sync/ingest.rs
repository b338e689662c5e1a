//! From a replica into the journal.

use anyhow::Result;

use super::{Marker, branches, event_log};
use crate::conversation::{Event, Key};
use crate::convert::attribution;
use crate::harness::{self, Decoded, Found, Transcript, Unreadable};
use crate::host::Host;
use crate::store::{Header, Kind, NewEntry, NewQuarantine, Place, Replica, Seq, Store, Tally};

/// Commits what was decoded together with the position that it was read up to.
pub fn commit(
    host: &Host,
    replica: &mut Replica,
    transcript: &dyn Transcript,
    decoded: Vec<Decoded>,
    is_at_end: bool,
) -> Result<()> {
    event_log::record(host, replica, &decoded);
    host.store.write(|| {
        take(&host.store, replica, decoded)?;
        if is_at_end {
            finish_rescan(&host.store, replica)?;
            branches::finish_succession(&host.store, replica)?;
        }
        replica.position = Some(transcript.save()?);
        host.store.save_replica(replica)
    })
}

/// Enters what was decoded, and leaves it to the caller to save the replica.
pub fn take(
    store: &Store,
    replica: &mut Replica,
    decoded: impl IntoIterator<Item = Decoded>,
) -> Result<()> {
    let mut ingest = Ingest { store, replica, last_mark: None, last_held: None };
    decoded.into_iter().try_for_each(|decoded| ingest.take(decoded))
}

/// Has the replica read again from its start. The ledger makes that harmless.
pub fn start_rescan(store: &Store, replica: &mut Replica) -> Result<()> {
    store.write(|| {
        store.doubt_holdings(replica)?;
        replica.position = None;
        let is_foreign = replica.tally.is_foreign;
        replica.tally = Tally { is_rescanning: true, is_foreign, ..Tally::default() };
        store.save_replica(replica)
    })
}

/// A file that has lost events is damaged. That is never taken for the user's wish.
fn finish_rescan(store: &Store, replica: &mut Replica) -> Result<()> {
    if !std::mem::take(&mut replica.tally.is_rescanning) {
        return Ok(());
    }
    for seq in store.take_unconfirmed(replica)? {
        let header = store.header(seq)?;
        if header.kind == Kind::StandIn && header.author == replica.harness && !header.is_discarded
        {
            replica.tally.tip = store.hold(replica, seq, None)?;
        } else if !header.is_discarded && seq >= replica.compacted_through {
            replica.damage.get_or_insert_with(|| "part of it has gone".to_owned());
        }
    }
    replica.may_have_diverged = true;
    Ok(())
}

struct Ingest<'a> {
    store: &'a Store,
    replica: &'a mut Replica,
    /// Nearly every record names the one before it, which spares a query.
    last_mark: Option<(Key, Place)>,
    last_held: Option<Seq>,
}

impl Ingest<'_> {
    fn take(&mut self, decoded: Decoded) -> Result<()> {
        let tally = &mut self.replica.tally;
        match decoded {
            Decoded::Event(found) => return self.event(found, None),
            Decoded::Unreadable(record) => return self.quarantine(&record),
            Decoded::Mark { name, same_as } => return self.mark(name, same_as),
            Decoded::Branch { from, key, by_tandem } => return self.branch(from, key, by_tandem),
            Decoded::Cut { tokens } => {
                (tally.context_tokens, tally.delivered_tokens) = (tokens, tokens);
                if !tally.is_rescanning {
                    self.replica.compacted_through = self.replica.cursor;
                }
            }
            Decoded::Usage { tokens, window } => {
                (tally.context_tokens, tally.delivered_tokens) = (tokens, 0);
                tally.window = window.or(tally.window);
            }
            Decoded::OpeningNote(text) => {
                tally.has_opening_note |= Marker::in_note(&text)
                    .is_some_and(|marker| marker.session == self.replica.session)
            }
            Decoded::Skipped => tally.skipped_records += 1,
        }
        Ok(())
    }

    fn marked(&self, name: Key) -> Result<Option<Place>> {
        match self.last_mark {
            Some((last, place)) if last == name => Ok(Some(place)),
            _ => self.store.marked(self.replica, name),
        }
    }

    fn mark(&mut self, name: Key, same_as: Option<Key>) -> Result<()> {
        let other = same_as.map(|other| self.marked(other)).transpose()?.flatten();
        let place = other.unwrap_or(self.replica.tally.tip);
        self.last_mark = Some((name, place));
        self.store.mark(self.replica, name, place)
    }

    fn branch(&mut self, from: Option<Key>, key: Key, by_tandem: bool) -> Result<()> {
        // A point that was never seen says nothing, so nothing is dropped for it.
        let Some(target) = from.map_or(Ok(Some(None)), |name| self.marked(name))? else {
            return Ok(());
        };
        if target != self.replica.tally.tip {
            self.last_held = None;
            // In an imported or recovered file, tandem's rewinds are all that tells of the user's.
            let is_own =
                by_tandem && (self.replica.tally.was_rewound || self.replica.damage.is_some());
            let is_news = self.store.enter_key(self.replica.conversation, key, None)?;
            branches::move_tip(self.store, self.replica, target, is_news && !is_own)?;
        }
        Ok(())
    }

    fn event(&mut self, mut found: Found, kind: Option<Kind>) -> Result<()> {
        let is_copy = found.copy_of.is_some();
        let anchor = found.anchor.clone();
        let header = match self.known(&found)? {
            Some(header) => header,
            None => self.append(&mut found, kind)?,
        };
        // One event can take several records.
        if self.last_held.replace(header.seq) == Some(header.seq) {
            return Ok(());
        }
        self.replica.tally.tip = self.store.hold(self.replica, header.seq, anchor.as_deref())?;
        let tally = &mut self.replica.tally;
        if header.opens_turn || tally.turn.is_none() {
            tally.turn = Some((header.turn, header.key));
        }
        if header.opens_turn && !is_copy {
            (tally.new_turns, tally.summarised_turns) = (0, None);
        }
        if header.kind == Kind::Compaction {
            (tally.context_tokens, tally.delivered_tokens) = (0, 0);
            self.replica.compacted_through = self.replica.compacted_through.max(header.seq);
        }
        // A copy may have been shortened, so it is measured and not its original.
        let tokens = if is_copy { found.event.tokens() } else { header.tokens };
        tally.context_tokens = tally.context_tokens.saturating_add(tokens);
        tally.delivered_tokens += if is_copy { tokens } else { 0 };
        Ok(())
    }

    /// The event that the record is, or is a copy of.
    fn known(&mut self, found: &Found) -> Result<Option<Header>> {
        let conversation = self.replica.conversation;
        if let Some(header) = self.store.look_up(conversation, found.key)? {
            return Ok(Some(header));
        }
        let Some(original) = found.copy_of.filter(|_| found.copy_of != self.replica.tally.adopting)
        else {
            return Ok(None);
        };
        let header = self.store.look_up(conversation, original)?;
        if let Some(header) = &header {
            self.store.enter_key(conversation, found.key, Some(header.seq))?;
        }
        Ok(header)
    }

    fn append(&mut self, found: &mut Found, kind: Option<Kind>) -> Result<Header> {
        let (store, conversation) = (self.store, self.replica.conversation);
        let is_first_part = found.copy_of != self.replica.tally.adopting;
        let key = found.copy_of.filter(|_| is_first_part).unwrap_or(found.key);
        self.replica.tally.adopting = found.copy_of;
        let author = found
            .copy_of
            .and_then(|_| self.untag(&mut found.event))
            .unwrap_or(self.replica.harness);
        let (turn, opens_turn) = match self.replica.tally.turn {
            Some((turn, _)) if found.anchor.is_none() => (turn, false),
            _ => (store.next_turn_number(&self.replica.session)?, true),
        };
        let kind = kind.unwrap_or_else(|| Kind::of(&found.event));
        let kept = if kind == Kind::Compaction { self.kept_by(found)? } else { Vec::new() };
        let (at, event) = (found.at, &found.event);
        let new = NewEntry { key, turn, opens_turn, kind, author, at, event, kept: &kept };
        let header = store.append(conversation, &new)?;
        if key != found.key {
            store.enter_key(conversation, found.key, Some(header.seq))?;
        }
        Ok(header)
    }

    /// Takes the tag off a copy whose original is unknown, and returns the harness that it named.
    /// A tool has no tag, so it goes with the event before it.
    fn untag(&self, event: &mut Event) -> Option<harness::HarnessRef> {
        let (source, text) = match &*event {
            Event::Tool(_) => (None, None),
            Event::Note(note) => (None, Some(attribution::without_tandem_tag(&note.text))),
            other => {
                let (tag, text) = attribution::split_source(&other.message().text);
                (tag.map_or(Some(self.replica.harness), harness::by_tag), Some(text))
            }
        };
        if let Some(text) = text.map(str::to_owned) {
            event.message_mut().text = text;
        }
        let before = || self.store.holding(self.replica.tally.tip).ok()?.map(|holding| holding.seq);
        source.or_else(|| Some(self.store.header(before()?).ok()?.author))
    }

    /// What a compaction leaves verbatim, and what its author has not seen yet.
    fn kept_by(&self, compaction: &Found) -> Result<Vec<Seq>> {
        let mut kept = Vec::new();
        for &key in &compaction.kept {
            kept.extend(
                self.store.look_up(self.replica.conversation, key)?.map(|header| header.seq),
            );
        }
        kept.extend(
            self.store.pending(self.replica, Seq::MAX, 1000)?.iter().map(|header| header.seq),
        );
        Ok(kept)
    }

    fn quarantine(&mut self, record: &Unreadable) -> Result<()> {
        let (turn, turn_key) =
            self.replica.tally.turn.unwrap_or((0, Key::of("before the first turn")));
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
        if is_new && record.is_corrupt && self.replica.tally.is_rescanning {
            self.replica.damage.get_or_insert_with(|| "a line in it is corrupt".to_owned());
        }
        // What a damaged replica has lost is in the journal already.
        if record.is_corrupt && self.replica.damage.is_some() {
            return Ok(());
        }
        let key = turn_key.part("placeholder");
        let known = self.store.look_up(self.replica.conversation, key)?;
        if known.map_or(Ok(false), |known| self.store.holds(self.replica, known.seq))? {
            return Ok(());
        }
        let text = format!(
            "Part of this turn in {} could not be translated and is missing here.",
            self.replica.harness
        );
        self.event(Found::new(key, Event::note(text), None), Some(Kind::StandIn))
    }
}
