//! Rebuilds a conversation's journal from its replicas alone.
//!
//! Each replica has its own records and copies of the others'. Reading each only as far as its
//! next copy of something unknown puts the originals in their true order, with no echo. Where an
//! original is gone, the best copy takes its place.
//!
//! A current replica may start at a summary, or hold stubs, so the replaced ones are read too. But they
//! may also hold turns that the user has rewound since. So only the current replicas say what the
//! conversation is, and a replaced one only fills their holes; see [`super::coverage`].

use std::collections::{HashSet, VecDeque};

use anyhow::Result;
use jiff::Timestamp;

use super::coverage::Coverage;
use super::{compose, identity, ingest, skipping};
use crate::conversation::Key;
use crate::convert::stub;
use crate::harness::{Branch, Decoded, Found, Sign, Transcript};
use crate::installation::Installation;
use crate::store::{ConversationId, Kind, Replica, Seq, State, Store};

/// What a merge could not bring back.
#[derive(Default)]
pub struct Losses {
    /// The results of which only a stub was left.
    pub stubs: u64,
    /// The stretches of turns of which only a summary or a digest was left.
    pub gaps: u64,
    /// The turns that only a replaced replica has, outside the current ones' holes. They are discarded.
    pub rewound_turns: u64,
    /// Why replaced replicas could not be read to their ends.
    pub unreadable: Vec<String>,
}

struct Reader {
    replica: Replica,
    is_replaced: bool,
    transcript: Box<dyn Transcript>,
    unread: VecDeque<Decoded>,
    has_more: bool,
    was_cut: bool,
    coverage: Coverage,
    /// The digest of the hole that the reader is in, until it is known whether another fills that hole.
    open_digest: Option<String>,
    /// The digests that have entered the journal, since no reader had their turns.
    entered_digests: Vec<Key>,
    /// The compactions that the replica starts at, or has jumped to, without the turns before them.
    skipped_to: Vec<Key>,
    /// The keys of the originals of all its events. They are only collected once one is missing.
    originals: Option<HashSet<Key>>,
}

/// Call within a transaction: positions run ahead of the journal until this returns.
pub fn merge_replicas(
    installation: &Installation,
    conversation: ConversationId,
    losses: &mut Losses,
) -> Result<()> {
    let store = &installation.store;
    let mut readers = open_all(store, conversation, losses)?;
    loop {
        let mut has_advanced = false;
        for reader in &mut readers {
            has_advanced |= reader.advance(installation, losses)?;
        }
        if has_advanced {
            continue;
        }
        let Some(best) = best_stand_in(store, &mut readers)? else { break };
        if readers[best].open_digest.is_some() {
            settle_digest(installation, &mut readers, best)?;
            continue;
        }
        let reader = &mut readers[best];
        losses.stubs += u64::from(reader.is_at_stub());
        reader.take_next(installation)?;
    }
    for at in 0..readers.len() {
        settle_digest(installation, &mut readers, at)?;
        readers[at].finish(installation)?;
    }
    losses.rewound_turns += discard_leftovers(store, &readers)?;
    losses.gaps += unfilled_gaps(store, &readers)?;
    Ok(())
}

/// The oldest replica comes first.
fn open_all(
    store: &Store,
    conversation: ConversationId,
    losses: &mut Losses,
) -> Result<Vec<Reader>> {
    let mut readers = Vec::new();
    for replica in store.replicas_of(&store.session_of(conversation)?.id)? {
        if replica.conversation != conversation {
            continue;
        }
        let is_replaced = !replica.state.is_current();
        let transcript = match replica.open() {
            Ok(transcript) => transcript,
            Err(error) if is_replaced => {
                losses.unreadable.push(format!("{error:#}"));
                continue;
            }
            Err(error) => return Err(error),
        };
        readers.push(Reader {
            replica,
            is_replaced,
            transcript,
            unread: VecDeque::new(),
            has_more: true,
            was_cut: false,
            coverage: Coverage::default(),
            open_digest: None,
            entered_digests: Vec::new(),
            skipped_to: Vec::new(),
            originals: None,
        });
    }
    Ok(readers)
}

/// Every reader that is not at its end waits at a copy whose original no reader has come to. Returns
/// the one whose copy is to stand in for its original: the oldest that no other can do better.
fn best_stand_in(store: &Store, readers: &mut [Reader]) -> Result<Option<usize>> {
    for reader in readers.iter_mut().filter(|reader| !reader.unread.is_empty()) {
        reader.collect_originals();
    }
    let mut ranked = Vec::new();
    for (at, reader) in readers.iter().enumerate().filter(|(_, it)| !it.unread.is_empty()) {
        let mut has_better = false;
        if let Some(key) = reader.next_original()
            && store.look_up(reader.replica.conversation, key)?.is_none()
        {
            has_better = readers.iter().any(|other| other.has_better_copy_than(reader, key));
        }
        // A digest is the last resort: any copy tells more of the turns that it stands for.
        ranked.push((has_better, reader.open_digest.is_some(), reader.next_time(), at));
    }
    Ok(ranked.into_iter().min().map(|(.., at)| at))
}

/// Enters the open digest of the reader `at`, unless another reader has supplied its turns. Call when
/// no reader can go on.
fn settle_digest(installation: &Installation, readers: &mut [Reader], at: usize) -> Result<()> {
    let reader = &readers[at];
    let is_filled = match reader.next_original() {
        Some(key) => {
            readers.iter().any(|it| it.open_digest.is_none() && it.next_original() == Some(key))
        }
        // No copy shows where the hole ends, so any event that this replica lacks is taken to be in it.
        None => !installation.store.pending(&reader.replica, Seq::MAX, 1)?.is_empty(),
    };
    let reader = &mut readers[at];
    if let Some(digest) = reader.open_digest.take()
        && !is_filled
    {
        let note = ingest::digest_as_note(&digest);
        reader.entered_digests.push(note.key);
        ingest::take(installation, &mut reader.replica, [Decoded::StandIn(note)])?;
    }
    Ok(())
}

/// How many compactions and digests have turns before them that every replica has passed over.
fn unfilled_gaps(store: &Store, readers: &[Reader]) -> Result<u64> {
    let compactions: HashSet<Key> =
        readers.iter().flat_map(|reader| reader.skipped_to.iter().copied()).collect();
    let mut gaps = 0;
    for key in compactions {
        let mut is_filled = false;
        for Reader { replica, .. } in readers.iter().filter(|it| !it.skipped_to.contains(&key)) {
            if let Some(compaction) = store.look_up(replica.conversation, key)? {
                is_filled |= store.holds(replica, compaction.seq)?;
            }
        }
        gaps += u64::from(!is_filled);
    }
    for Reader { replica, entered_digests, .. } in readers {
        for &key in entered_digests {
            let digest = store.look_up(replica.conversation, key)?;
            gaps += u64::from(digest.is_some_and(|it| !it.is_discarded));
        }
    }
    Ok(gaps)
}

/// Discards the events that only replaced replicas know, unless one of those holds them before an
/// event of the conversation and no current replica passes over them. Returns how many turns that is.
fn discard_leftovers(store: &Store, readers: &[Reader]) -> Result<u64> {
    let mut known = HashSet::new();
    let mut live = HashSet::new();
    let mut branches: Vec<Vec<Seq>> = Vec::new();
    let mut leftovers = HashSet::new();
    for Reader { replica, is_replaced, .. } in readers {
        let nodes = store.nodes_of(replica)?;
        let mut held = Vec::new();
        for node in nodes.iter().filter(|node| node.is_held) {
            if !store.header(node.seq)?.is_discarded {
                held.push(node.seq);
            }
        }
        let all = nodes.iter().map(|node| node.seq);
        if *is_replaced {
            leftovers.extend(all);
            branches.push(held);
        } else {
            known.extend(all);
            live.extend(held);
        }
    }
    let current = Vec::from_iter(readers.iter().filter(|reader| !reader.is_replaced));
    for branch in &mut branches {
        let is_rewound = |seq| current.iter().any(|reader| reader.coverage.passes_over(seq));
        branch.retain(|&seq| known.contains(&seq) || !is_rewound(seq));
    }
    // One replaced replica may lead up to another.
    let mut before = 0;
    while live.len() > before {
        before = live.len();
        for branch in &branches {
            let shared = branch.iter().rposition(|seq| live.contains(seq)).unwrap_or(0);
            live.extend(&branch[..shared]);
        }
    }
    let mut turns = 0;
    for seq in leftovers {
        if !known.contains(&seq) && !live.contains(&seq) && store.set_discarded(seq, true)? {
            turns += u64::from(store.header(seq)?.opens_turn);
        }
    }
    Ok(turns)
}

/// What counts of a finding in a replaced replica. Its damage and its state are past, and its branches
/// prove no rewind: a false one may be the very reason why it was replaced.
fn from_replaced(decoded: Decoded) -> Option<Decoded> {
    match decoded {
        Decoded::Branch(branch) => {
            Some(Decoded::Branch(Branch { sign: Sign::KeepsTurns, ..branch }))
        }
        Decoded::Event(_) | Decoded::StandIn(_) | Decoded::Mark { .. } | Decoded::Cut { .. } => {
            Some(decoded)
        }
        _ => None,
    }
}

impl Reader {
    fn advance(&mut self, installation: &Installation, losses: &mut Losses) -> Result<bool> {
        let mut has_advanced = false;
        loop {
            if self.unread.is_empty() && self.has_more {
                self.read_chunk(losses)?;
                continue;
            }
            let cursor = self.replica.cursor;
            // Whatever came before a delivery was delivered too, or summarised.
            let delivered = match self.unread.front() {
                None => None,
                Some(Decoded::Event(found)) if found.copy_of.is_some() => {
                    identity::recognise(&installation.store, &self.replica, found)?
                        .map(|known| known.seq)
                }
                // The digest may have to enter the journal before this event.
                Some(Decoded::Event(_)) if self.open_digest.is_some() => None,
                // A cursor past the start keeps the digest from entering the journal at once.
                Some(Decoded::Cut { .. }) => Some(Seq::FIRST),
                Some(_) => Some(cursor),
            };
            let Some(delivered) = delivered else { return Ok(has_advanced) };
            self.replica.cursor = cursor.max(delivered);
            self.take_next(installation)?;
            has_advanced = true;
        }
    }

    fn read_chunk(&mut self, losses: &mut Losses) -> Result<()> {
        let mut chunk = Vec::new();
        self.has_more = match self.transcript.read(&mut chunk) {
            Ok(has_more) => has_more,
            Err(error) if self.is_replaced => {
                losses.unreadable.push(format!("{error:#}"));
                false
            }
            Err(error) => return Err(error),
        };
        for decoded in chunk {
            match decoded {
                Decoded::Event(Found { copy_of: Some(compaction), event, .. })
                    if skipping::is_notice(&event) =>
                {
                    self.skipped_to.push(compaction);
                }
                _ if self.is_replaced => self.unread.extend(from_replaced(decoded)),
                _ => self.unread.push_back(decoded),
            }
        }
        Ok(())
    }

    /// A fault in reading only makes the choice of a stand-in worse, and the merge itself meets it too.
    fn collect_originals(&mut self) {
        let Replica { participant, native, .. } = &self.replica;
        self.originals.get_or_insert_with(|| {
            let Ok(mut transcript) = participant.open(native, None) else { return HashSet::new() };
            let original = |decoded| match decoded {
                Ok(Decoded::Event(found)) => Some(found.copy_of.unwrap_or(found.key)),
                _ => None,
            };
            transcript.findings().filter_map(original).collect()
        });
    }

    /// Whether this reader has yet to come to the event that `other` waits at, and so has what comes
    /// before it; or has it in full where `other` has a stub.
    fn has_better_copy_than(&self, other: &Self, key: Key) -> bool {
        if self.next_original() == Some(key) {
            return other.is_at_stub() && !self.is_at_stub();
        }
        !self.unread.is_empty() && self.originals.as_ref().is_some_and(|keys| keys.contains(&key))
    }

    fn next_event(&self) -> Option<&Found> {
        let Decoded::Event(found) = self.unread.front()? else { return None };
        Some(found)
    }

    fn next_original(&self) -> Option<Key> {
        self.next_event()?.copy_of.filter(|&key| key != Found::OF_NEXT)
    }

    fn next_time(&self) -> Option<Timestamp> {
        self.next_event()?.at
    }

    fn is_at_stub(&self) -> bool {
        let next = self.next_event().zip(self.next_original());
        next.is_some_and(|(found, key)| stub::is_in(&found.event, key))
    }

    fn take_next(&mut self, installation: &Installation) -> Result<()> {
        let store = &installation.store;
        let Some(next) = self.unread.pop_front() else { return Ok(()) };
        let mut is_delivery = false;
        match &next {
            Decoded::Cut { digest, .. } => {
                self.was_cut = true;
                if compose::stands_for_unwritten(digest) {
                    self.coverage.open_hole();
                    self.open_digest = Some(digest.clone());
                }
            }
            Decoded::Event(found) if found.copy_of.is_some() => {
                if skipping::is_steps_notice(&found.event) {
                    self.coverage.open_hole();
                }
                // A cut repeats the events that it keeps, and those do not end its hole.
                is_delivery = !(self.coverage.is_in_hole() && self.holds_already(store, found)?);
            }
            _ => {}
        }
        ingest::take(installation, &mut self.replica, [next])?;
        if is_delivery && let Some(copy) = store.node(self.replica.read.tip)? {
            self.coverage.add_copy(copy.seq);
            // Another reader has come to the end of the hole first, and so has filled it.
            self.open_digest = None;
        }
        Ok(())
    }

    fn holds_already(&self, store: &Store, copy: &Found) -> Result<bool> {
        let known = identity::recognise(store, &self.replica, copy)?;
        known.map_or(Ok(false), |known| store.holds(&self.replica, known.seq))
    }

    /// Adds the holes before the compactions that the replica has jumped to, or starts at.
    fn add_holes_before_summaries(&mut self, store: &Store) -> Result<()> {
        for &key in &self.skipped_to {
            if let Some(compaction) = store.look_up(self.replica.conversation, key)? {
                self.coverage.add_hole_before(compaction.seq);
            }
        }
        if let Some(first) = store.nodes_of(&self.replica)?.first()
            && store.header(first.seq)?.kind == Kind::Compaction
        {
            self.coverage.add_hole_before(first.seq);
        }
        Ok(())
    }

    fn finish(&mut self, installation: &Installation) -> Result<()> {
        self.add_holes_before_summaries(&installation.store)?;
        if self.was_cut {
            self.replica.compacted_through =
                self.replica.compacted_through.max(self.replica.cursor);
        }
        if self.is_replaced {
            // With a fault it would count as one that later syncs still have to read.
            self.replica.state = State::Retired;
        }
        self.replica.may_have_diverged = true;
        ingest::commit(installation, &mut self.replica, self.transcript.save()?, Vec::new(), true)
    }
}
