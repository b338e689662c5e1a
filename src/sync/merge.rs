//! Rebuilds a conversation's journal from its replicas alone.
//!
//! Each replica has its own records and copies of the others'. Reading each only as far as its
//! next copy of something unknown puts the originals in their true order, with no echo.

use std::collections::VecDeque;

use anyhow::Result;
use jiff::Timestamp;

use super::{identity, ingest};
use crate::harness::{Decoded, Transcript};
use crate::installation::Installation;
use crate::store::{ConversationId, Replica, Seq};

struct Reader {
    replica: Replica,
    transcript: Box<dyn Transcript>,
    unread: VecDeque<Decoded>,
    has_more: bool,
    was_cut: bool,
}

/// Call within a transaction: positions run ahead of the journal until this returns.
pub fn merge_replicas(installation: &Installation, conversation: ConversationId) -> Result<()> {
    let mut readers = Vec::new();
    for replica in installation.store.current_replicas(conversation)? {
        let transcript = replica.open()?;
        let unread = VecDeque::new();
        readers.push(Reader { replica, transcript, unread, has_more: true, was_cut: false });
    }
    loop {
        let mut has_advanced = false;
        for reader in &mut readers {
            has_advanced |= reader.advance(installation)?;
        }
        if has_advanced {
            continue;
        }
        // No replica has the original of any of these copies, so the oldest stands in for it.
        let waiting = readers.iter_mut().filter(|reader| !reader.unread.is_empty());
        let Some(reader) = waiting.min_by_key(|reader| reader.next_time()) else { break };
        reader.take_next(installation)?;
    }
    readers.iter_mut().try_for_each(|reader| reader.finish(installation))
}

impl Reader {
    fn advance(&mut self, installation: &Installation) -> Result<bool> {
        let mut has_advanced = false;
        loop {
            if self.unread.is_empty() && self.has_more {
                let mut decoded = Vec::new();
                self.has_more = self.transcript.read(&mut decoded)?;
                self.unread = decoded.into();
                continue;
            }
            let Replica { conversation, cursor, .. } = self.replica;
            // Whatever came before a delivery was delivered too, or summarised.
            let delivered = match self.unread.front() {
                None => None,
                Some(Decoded::Event(found)) if found.copy_of.is_some() => {
                    identity::recognise(&installation.store, &self.replica, found)?
                        .map(|known| known.seq)
                }
                Some(Decoded::Cut { .. }) => {
                    (installation.store.head(conversation)? > Seq::START).then_some(Seq::FIRST)
                }
                Some(_) => Some(cursor),
            };
            let Some(delivered) = delivered else { return Ok(has_advanced) };
            self.replica.cursor = cursor.max(delivered);
            self.take_next(installation)?;
            has_advanced = true;
        }
    }

    fn next_time(&self) -> Option<Timestamp> {
        let Decoded::Event(found) = self.unread.front()? else { return None };
        found.at
    }

    fn take_next(&mut self, installation: &Installation) -> Result<()> {
        let next = self.unread.pop_front();
        self.was_cut |= matches!(next, Some(Decoded::Cut { .. }));
        ingest::take(installation, &mut self.replica, next)
    }

    fn finish(&mut self, installation: &Installation) -> Result<()> {
        if self.was_cut {
            self.replica.compacted_through =
                self.replica.compacted_through.max(self.replica.cursor);
        }
        self.replica.may_have_diverged = true;
        ingest::commit(installation, &mut self.replica, self.transcript.save()?, Vec::new(), true)
    }
}
