//! Walks through messages that change, taking each once it is final, and follows `/undo`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::decode::{self, Decoder};
use super::rows::{Message, Rows};
use crate::conversation::Key;
use crate::harness::opencode::database::Session;
use crate::harness::{Branch, Change, Decoded, Turn};

const CHUNK_BYTES: u64 = 1 << 20;
/// The numbers that it takes to stage an undo, to commit it, to queue a prompt, and to store that.
const UNDO_STEPS: i64 = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reader {
    /// The `seq` and the id of the last message that has been taken.
    last: Option<(i64, String)>,
    /// The number of messages up to that, and in all.
    pub extent: (u64, u64),
    /// The message that the conversation has reached: before `last` while an `/undo` is pending.
    tip: String,
    branches: u64,
    /// The rows as they were when there was no more to read.
    revision: Option<String>,
    /// opencode is still writing the next message.
    pub is_waiting: bool,
    pub is_undone: bool,
    pub decoder: Decoder,
}

impl Reader {
    fn seq(&self) -> i64 {
        self.last.as_ref().map_or(-1, |(seq, _)| *seq)
    }

    fn id(&self) -> String {
        self.last.as_ref().map(|(_, id)| id.clone()).unwrap_or_default()
    }

    fn has_lost_last(&self, rows: Rows) -> Result<bool> {
        self.last.as_ref().map_or(Ok(false), |(_, id)| rows.has(id).map(|is_there| !is_there))
    }

    pub fn change(&self, rows: Rows, session: &Session) -> Result<Change> {
        if self.revision == Some(rows.revision(self.seq())?) {
            return Ok(Change::None);
        }
        let is_intact = if self.has_lost_last(rows)? {
            self.was_removed_by_undo(rows)?
        } else {
            rows.count_through(self.seq())? == self.extent.0
        };
        Ok(if is_intact { Change::Grown(session.modified) } else { Change::Rewritten })
    }

    /// The prompt after an `/undo` removes the undone messages, and leaves no record of that. It
    /// does number its steps on from them, whereas a backup that is put back numbers from its own end.
    fn was_removed_by_undo(&self, rows: Rows) -> Result<bool> {
        let last_left = rows.before(self.seq().saturating_add(1))?;
        let last_left = last_left.map(|message| message.row.id).unwrap_or_default();
        if self.is_undone && last_left == self.tip {
            return Ok(true);
        }
        // Ids sort by time, so a higher one is new, and has taken a number that was used before.
        if last_left > self.id() {
            return Ok(false);
        }
        let first_new = rows.after(self.seq())?;
        Ok(first_new.is_some_and(|first| first.seq.saturating_sub(self.seq()) >= UNDO_STEPS))
    }

    /// Decodes one chunk, and says whether there is more. With `is_final` nothing more will be
    /// written to what is unfinished.
    pub fn read(
        &mut self,
        rows: Rows,
        session: &Session,
        is_final: bool,
        out: &mut Vec<Decoded>,
    ) -> Result<bool> {
        if self.has_lost_last(rows)? {
            self.last = rows.before(self.seq())?.map(|it| (it.seq, it.row.id));
            (self.extent.0, self.decoder.turn) = (rows.count_through(self.seq())?, Turn::Ended);
        }
        (self.is_undone, self.revision, self.is_waiting) = (!session.revert.is_null(), None, false);
        self.extent.1 = rows.count_through(i64::MAX)?;
        let mut bytes = 0;
        while let Some(message) = rows.after(self.seq())? {
            if bytes >= CHUNK_BYTES {
                return Ok(true);
            }
            self.go_to(self.id(), rows, out)?;
            if !(decode::is_final(&message)
                || is_final
                || self.is_undone
                || rows.is_superseded(message.seq)?)
            {
                (self.is_waiting, self.decoder.turn) = (true, Turn::Running);
                break;
            }
            self.take(&message, rows, session, out)?;
            bytes += message.length;
        }
        let undone =
            session.revert["messageID"].as_str().map(|id| rows.with_id(id)).transpose()?.flatten();
        let end = undone.map(|first| rows.before(first.seq)).transpose()?;
        self.go_to(
            end.map_or(self.id(), |end| end.map(|it| it.row.id).unwrap_or_default()),
            rows,
            out,
        )?;
        if self.is_undone {
            self.decoder.turn = Turn::Ended;
        }
        self.revision = Some(rows.revision(self.seq())?);
        Ok(false)
    }

    fn take(
        &mut self,
        message: &Message,
        rows: Rows,
        session: &Session,
        out: &mut Vec<Decoded>,
    ) -> Result<()> {
        let name = Key::of(&message.id);
        match rows.in_first_version(message)? {
            (true, _) => {}
            (_, true) => out.push(Decoded::Mark { name, same_as: Some(Key::of(&self.tip)) }),
            _ => {
                let kept = kept_by(message, rows, session)?;
                self.decoder.message(message, &session.directory, kept, out);
                out.push(Decoded::Mark { name, same_as: None });
            }
        }
        (self.last, self.tip) = (Some((message.seq, message.id.clone())), message.id.clone());
        self.extent.0 += 1;
        Ok(())
    }

    fn go_to(&mut self, message: String, rows: Rows, out: &mut Vec<Decoded>) -> Result<()> {
        if message != self.tip {
            self.branches += 1;
            // The same move again, after a `/redo`, is news again.
            let key = Key::of(rows.session).part(self.branches).part(rows.revision(i64::MAX)?);
            let from = (!message.is_empty()).then(|| Key::of(&message));
            out.push(Decoded::Branch(Branch::recorded(from, key)));
            self.tip = message;
        }
        Ok(())
    }
}

/// The events that the model still gets beside a summary.
fn kept_by(compaction: &Message, rows: Rows, session: &Session) -> Result<Vec<Key>> {
    let first = compaction.data["metadata"]["keepID"].as_str().map(|id| rows.with_id(id));
    let (mut next, mut keys) = (first.transpose()?.flatten(), Vec::new());
    while let Some(message) = next.filter(|it| it.seq < compaction.seq) {
        let mut decoded = Vec::new();
        Decoder::default().message(&message, &session.directory, Vec::new(), &mut decoded);
        keys.extend(
            decoded
                .iter()
                .filter_map(|it| if let Decoded::Event(it) = it { Some(it.key) } else { None }),
        );
        next = rows.after(message.seq)?;
    }
    Ok(keys)
}
