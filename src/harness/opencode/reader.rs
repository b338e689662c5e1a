//! Walks through rows that change, taking each part once it is final, and follows `/undo`.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::database::Session;
use super::decode::{self, Decoder};
use super::rows::{Place, Row, Rows};
use crate::conversation::Key;
use crate::harness::{Branch, Change, Decoded, Turn};

const CHUNK_BYTES: u64 = 1 << 20;
/// A prompt's parts follow its row within this time.
const PROMPT_WRITTEN_MS: i64 = 10_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reader {
    /// The furthest message that has been begun.
    pub last: Place,
    /// While `last` is unfinished, how many of its parts have been taken.
    pub open_at: Option<u64>,
    /// The number of messages up to `last`, and in all.
    pub extent: (u64, u64),
    /// The message that the conversation has reached: before `last` while an `/undo` is pending.
    tip: String,
    branches: u64,
    /// The rows as they were when there was no more to read.
    revision: Option<String>,
    pub is_undone: bool,
    pub decoder: Decoder,
}

enum Progress {
    Finished,
    /// opencode is still writing the message.
    Waiting,
    ChunkIsFull,
}

/// One read.
struct Pass<'a> {
    rows: Rows<'a>,
    /// Nothing more will be written to what is unfinished.
    is_final: bool,
    bytes_left: u64,
    out: &'a mut Vec<Decoded>,
}

impl Reader {
    pub fn change(&self, rows: Rows, session: &Session) -> Result<Change> {
        if self.revision == Some(rows.revision(&self.last.id)?) {
            return Ok(Change::None);
        }
        let is_intact = if self.has_lost_last(rows)? {
            rows.was_removed(&self.last.id)?
        } else {
            // An undone turn is removed a message at a time.
            !session.revert.is_null() || rows.count_through(&self.last)? == self.extent.0
        };
        Ok(if is_intact { Change::Grown(session.modified) } else { Change::Rewritten })
    }

    fn has_lost_last(&self, rows: Rows) -> Result<bool> {
        Ok(!self.last.id.is_empty() && !rows.has_message(&self.last.id)?)
    }

    /// Decodes one chunk, and says whether there is more.
    pub fn read(
        &mut self,
        rows: Rows,
        session: &Session,
        is_final: bool,
        out: &mut Vec<Decoded>,
    ) -> Result<bool> {
        if self.has_lost_last(rows)? {
            self.last = rows.place_before(self.last.created, &self.last.id)?;
            (self.open_at, self.extent.0) = (None, rows.count_through(&self.last)?);
            self.decoder.turn = Turn::Ended;
        }
        (self.is_undone, self.revision) = (!session.revert.is_null(), None);
        self.extent.1 = rows.count()?;
        // opencode undoes nothing while it is at work.
        let is_final = is_final || self.is_undone;
        let mut pass = Pass { rows, is_final, bytes_left: CHUNK_BYTES, out };
        let has_more = self.walk(&mut pass, None)?;
        self.decoder.see_session(session);
        pass.out.extend(self.decoder.model_name().map(Decoded::Model));
        if !has_more {
            let end = self.visible_end(rows, session)?;
            self.go_to(end, &mut pass)?;
            self.revision = Some(rows.revision(&self.last.id)?);
        }
        if self.is_undone {
            self.decoder.turn = Turn::Ended;
        }
        Ok(has_more)
    }

    /// Stops before the message `until`, and says whether the chunk filled up first.
    fn walk(&mut self, pass: &mut Pass, until: Option<&str>) -> Result<bool> {
        loop {
            let message = match self.open_at {
                Some(_) => pass.rows.message(&self.last.id)?,
                None => pass.rows.message_after(&self.last)?,
            };
            let Some(message) = message.filter(|message| Some(&*message.id) != until) else {
                return Ok(false);
            };
            if pass.bytes_left == 0 {
                return Ok(true);
            }
            self.go_to(self.last.id.clone(), pass)?;
            if self.open_at.is_none() {
                (self.last, self.open_at) = (self.last.next(&message), Some(0));
                self.extent.0 += 1;
            }
            let progress = self.message(&message, pass)?;
            pass.bytes_left = pass.bytes_left.saturating_sub(message.length);
            pass.out.push(Decoded::Mark { name: Key::of(&message.id), same_as: None });
            self.tip = message.id;
            match progress {
                Progress::Finished => self.open_at = None,
                Progress::ChunkIsFull => return Ok(true),
                Progress::Waiting => {
                    self.decoder.turn = Turn::Running;
                    return Ok(false);
                }
            }
        }
    }

    fn message(&mut self, message: &Row, pass: &mut Pass) -> Result<Progress> {
        match message.data["role"].as_str() {
            Some("user") => self.prompt(message, pass),
            Some("assistant") if message.data["summary"] == true => self.summary(message, pass),
            Some("assistant") => self.reply(message, pass),
            _ => {
                pass.out.push(message.unreadable("the message has an unfamiliar shape"));
                Ok(Progress::Finished)
            }
        }
    }

    fn prompt(&mut self, message: &Row, pass: &mut Pass) -> Result<Progress> {
        let parts = pass.all_parts(message)?;
        let age = Timestamp::now().as_millisecond().saturating_sub(message.created);
        let is_whole = pass.is_final
            || parts.first().is_some_and(|part| part.label().is_some() || age > PROMPT_WRITTEN_MS)
            || pass.rows.message_after(&self.last)?.is_some();
        if !is_whole {
            return Ok(Progress::Waiting);
        }
        self.decoder.prompt(&self.last, message, &parts, pass.out);
        Ok(Progress::Finished)
    }

    fn summary(&mut self, message: &Row, pass: &mut Pass) -> Result<Progress> {
        if !decode::is_completed(message) && !self.is_given_up(pass)? {
            return Ok(Progress::Waiting);
        }
        let (parts, kept) = (pass.all_parts(message)?, self.kept_by_summary(pass.rows)?);
        self.decoder.summary(&self.last, message, &parts, kept, pass.out);
        Ok(Progress::Finished)
    }

    /// The events that the model still gets beside the summary.
    fn kept_by_summary(&mut self, rows: Rows) -> Result<Vec<Key>> {
        let start = self.decoder.tail_start.take().map(|id| rows.message(&id));
        let Some(start) = start.transpose()?.flatten() else { return Ok(Vec::new()) };
        let mut again =
            Self { last: rows.place_before(start.created, &start.id)?, ..Self::default() };
        // An earlier summary in the tail has no need of its own tail here.
        again.decoder.ignores_tails = true;
        let (mut keys, mut has_more) = (Vec::new(), true);
        while has_more {
            let mut decoded = Vec::new();
            let mut pass =
                Pass { rows, is_final: true, bytes_left: CHUNK_BYTES, out: &mut decoded };
            has_more = again.walk(&mut pass, Some(&self.last.id))?;
            keys.extend(decoded.iter().filter_map(|decoded| match decoded {
                Decoded::Event(found) => Some(found.key),
                _ => None,
            }));
        }
        Ok(keys)
    }

    fn reply(&mut self, message: &Row, pass: &mut Pass) -> Result<Progress> {
        let mut index = self.open_at.unwrap_or(0);
        for part in pass.rows.parts(&message.id, index, pass.bytes_left)? {
            if !decode::is_final(&part, message) && !self.is_given_up(pass)? {
                return Ok(Progress::Waiting);
            }
            self.decoder.reply_part(&self.last, index, message, &part, pass.out);
            index += 1;
            self.open_at = Some(index);
            pass.bytes_left = pass.bytes_left.saturating_sub(part.length);
        }
        if pass.bytes_left == 0 {
            return Ok(Progress::ChunkIsFull);
        }
        if !decode::is_completed(message) && !self.is_given_up(pass)? {
            return Ok(Progress::Waiting);
        }
        self.decoder.reply_end(&self.last, message, pass.out);
        Ok(Progress::Finished)
    }

    fn is_given_up(&self, pass: &Pass) -> Result<bool> {
        Ok(pass.is_final || pass.rows.is_superseded(&self.last)?)
    }

    /// The last message that a pending `/undo` leaves.
    fn visible_end(&self, rows: Rows, session: &Session) -> Result<String> {
        let Some(id) = session.revert["messageID"].as_str() else {
            return Ok(self.last.id.clone());
        };
        Ok(match rows.message(id)? {
            Some(message) if session.revert["partID"].is_string() => message.id,
            Some(message) => rows.place_before(message.created, &message.id)?.id,
            // The next prompt has begun to remove what was undone.
            None => self.tip.clone(),
        })
    }

    fn go_to(&mut self, message: String, pass: &mut Pass) -> Result<()> {
        if message != self.tip {
            self.branches += 1;
            // The same move again, after a `/redo`, is news again.
            let occasion = pass.rows.revision(&message)?;
            let from = (!message.is_empty()).then(|| Key::of(&message));
            let key = Key::of(pass.rows.session).part(self.branches).part(occasion);
            pass.out.push(Decoded::Branch(Branch::recorded(from, key)));
            self.tip = message;
        }
        Ok(())
    }
}

impl Pass<'_> {
    fn all_parts(&mut self, message: &Row) -> Result<Vec<Row>> {
        let parts = self.rows.parts(&message.id, 0, u64::MAX)?;
        self.bytes_left =
            self.bytes_left.saturating_sub(parts.iter().map(|part| part.length).sum());
        Ok(parts)
    }
}
