//! A session in opencode 2's tables, as the sync engine sees it.

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, params};

use super::encode::{self, NewMessage};
use super::reader::Reader;
use super::rows::{Rows, SCHEMA};
use crate::harness::opencode::database::{self, Session};
use crate::harness::{
    Change, DAMAGED_POSITION, Decoded, Delivery, End, Native, Transcript, Turn, Written,
};

pub struct SessionRows {
    native: Native,
    reader: Reader,
}

impl SessionRows {
    pub fn open(native: &Native, saved: Option<&str>) -> Result<Self> {
        let reader = saved.map(serde_json::from_str).transpose();
        Ok(Self {
            native: native.clone(),
            reader: reader.context(DAMAGED_POSITION)?.unwrap_or_default(),
        })
    }

    /// `None` if the session has gone.
    fn look<T>(&self, work: impl FnOnce(Rows, &Session) -> Result<T>) -> Result<Option<T>> {
        let Native { id, path } = &self.native;
        let found = database::read(path, |database| {
            let session = SCHEMA.session(database, id)?;
            session.map(|session| work(Rows { database, session: id }, &session)).transpose()
        });
        Ok(found?.flatten())
    }

    /// The position moves only if the whole chunk could be read.
    fn read_chunk(&mut self, is_final: bool, out: &mut Vec<Decoded>) -> Result<bool> {
        let (mut reader, mut decoded) = (self.reader.clone(), Vec::new());
        let has_more =
            self.look(|rows, session| reader.read(rows, session, is_final, &mut decoded))?;
        self.reader = reader;
        out.append(&mut decoded);
        Ok(has_more == Some(true))
    }

    fn insert(&self, database: &Connection, messages: &[NewMessage]) -> Result<()> {
        let id = &self.native.id;
        let session = SCHEMA.session(database, id)?.context("the session has gone")?;
        let is_as_read =
            self.reader.change(Rows { database, session: id }, &session)? == Change::None;
        ensure!(
            is_as_read && session.revert.is_null(),
            "session {id} changed while tandem was writing to it"
        );
        // A prompt would hang on a number that has been used.
        let mut count = database.prepare(
            "INSERT INTO event_sequence (aggregate_id, seq)
             VALUES (?1, 1 + (SELECT coalesce(max(seq), 0) FROM session_message WHERE session_id = ?1))
             ON CONFLICT DO UPDATE SET seq = max(seq + 1, excluded.seq) RETURNING seq",
        )?;
        let mut add = database.prepare(
            "INSERT INTO session_message (id, session_id, type, seq, time_created, time_updated, data)
             VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)",
        )?;
        for message in messages {
            #[cfg(test)]
            crate::platform::crash::step();
            let seq: i64 = count.query_row([id], |row| row.get(0))?;
            add.execute(params![
                message.id,
                id,
                message.kind,
                seq,
                message.created,
                message.data.get()
            ])?;
        }
        // opencode's picker sorts by this.
        let touch = "UPDATE session_v2 SET time_updated = max(time_updated, ?2) WHERE id = ?1";
        messages
            .last()
            .map(|last| database.execute(touch, params![id, last.created]))
            .transpose()?;
        Ok(())
    }
}

fn messages_in(bytes: &[u8]) -> Result<Vec<NewMessage>> {
    Ok(if bytes.is_empty() { Vec::new() } else { serde_json::from_slice(bytes)? })
}

impl Transcript for SessionRows {
    fn change(&self) -> Result<Change> {
        Ok(self.look(|rows, session| self.reader.change(rows, session))?.unwrap_or(Change::Deleted))
    }

    fn read(&mut self, out: &mut Vec<Decoded>) -> Result<bool> {
        self.read_chunk(false, out)
    }

    fn extent(&self) -> (u64, u64) {
        self.reader.extent
    }

    fn read_torn_tail(&mut self, _out: &mut Vec<Decoded>) -> Result<()> {
        Ok(())
    }

    /// What cannot be read now stays open, and `change` reports why.
    fn close_calls(&mut self, out: &mut Vec<Decoded>) {
        if self.reader.is_waiting && matches!(self.change(), Ok(Change::None)) {
            while matches!(self.read_chunk(true, out), Ok(true)) {}
        }
        self.reader.decoder.background.close(out);
    }

    fn turn(&self) -> &Turn {
        &self.reader.decoder.turn
    }

    fn end(&self) -> End {
        let obstacle =
            self.reader.is_undone.then_some(crate::harness::opencode::transcript::UNDONE);
        let decoder = &self.reader.decoder;
        End { obstacle, commands: decoder.background.commands(), ..decoder.tail.end() }
    }

    /// That would take deleting the user's rows.
    fn can_rewind_to(&self, _anchor: &str) -> bool {
        false
    }

    fn encode(&self, delivery: &Delivery) -> Result<Vec<u8>> {
        let messages = encode::encode(delivery, self.reader.decoder.tail)?;
        Ok(if messages.is_empty() { Vec::new() } else { serde_json::to_vec(&messages)? })
    }

    fn append(
        &mut self,
        bytes: &[u8],
        _is_last: bool,
        take: &mut dyn FnMut(Vec<Decoded>) -> Result<()>,
    ) -> Result<()> {
        let messages = messages_in(bytes)?;
        SCHEMA.write(&self.native.path, |database| self.insert(database, &messages))?;
        let mut has_more = true;
        while has_more {
            let mut decoded = Vec::new();
            has_more = self.read(&mut decoded)?;
            take(decoded)?;
        }
        Ok(())
    }

    fn written(&self, bytes: &[u8]) -> Result<Written> {
        let messages = messages_in(bytes)?;
        let present =
            self.look(|rows, _| messages.iter().map(|it| rows.has(&it.id).map(usize::from)).sum())?;
        Ok(match present.unwrap_or(0) {
            0 => Written::Nothing,
            present if present == messages.len() => Written::All,
            _ => Written::Foreign,
        })
    }

    fn save(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.reader)?)
    }
}
