//! The events of a conversation, and the ledger that keeps any from entering twice.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Content, ConversationId, FromRow, Provenance, Seq, Store, now, time};
use crate::conversation::{Event, Key, Origin, Tool};
use crate::participant::Participant;

/// An event's metadata, which can be read without loading its body.
#[derive(Clone, Debug)]
pub struct Header {
    pub seq: Seq,
    pub key: Key,
    pub turn: u64,
    pub opens_turn: bool,
    pub kind: Kind,
    /// Set if tandem itself has added the event, for a reason that it needs to know again.
    pub origin: Option<Origin>,
    pub author: Participant,
    pub at: Timestamp,
    pub tokens: u64,
    pub bytes: u64,
    pub is_discarded: bool,
}

pub struct Entry {
    pub event: Content<Event>,
    /// For a compaction, the events that stay verbatim.
    pub kept: Vec<Seq>,
}

pub struct NewEntry<'a> {
    pub key: Key,
    pub turn: u64,
    pub opens_turn: bool,
    pub kind: Kind,
    pub origin: Option<Origin>,
    pub author: Participant,
    pub at: Option<Timestamp>,
    pub event: &'a mut Event,
    pub kept: &'a [Seq],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Prompt,
    Answer,
    Tool,
    Plan,
    Note,
    Compaction,
    /// An event that tandem made up and no native record holds: a placeholder, or a call that
    /// tandem closed without a result.
    StandIn,
}

impl Kind {
    pub fn of(event: &Event) -> Self {
        match event {
            Event::Prompt(_) => Self::Prompt,
            Event::Answer(_) => Self::Answer,
            Event::Tool(used) if used.outcome.is_missing() => Self::StandIn,
            Event::Tool(used) if matches!(used.tool, Tool::Plan { .. }) => Self::Plan,
            Event::Tool(_) => Self::Tool,
            Event::Note(_) => Self::Note,
            Event::Compaction(_) => Self::Compaction,
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub(super) const HEADER: &str = "SELECT seq, key, turn, opens_turn, kind, author, at, tokens, bytes, is_discarded, origin FROM events";

impl FromRow for Header {
    fn from_row(store: &Store, row: &Row) -> rusqlite::Result<Self> {
        let kind = row.get_ref(4)?.as_str()?;
        Ok(Self {
            seq: row.get(0)?,
            key: row.get(1)?,
            turn: row.get(2)?,
            opens_turn: row.get(3)?,
            kind: kind.parse().unwrap_or(Kind::Note),
            author: store.author_in(row, 5)?,
            at: time(row.get(6)?),
            tokens: row.get(7)?,
            bytes: row.get(8)?,
            is_discarded: row.get(9)?,
            origin: row.get_ref(10)?.as_str_or_null()?.and_then(|origin| origin.parse().ok()),
        })
    }
}

impl Store {
    pub fn append(&self, conversation: ConversationId, new: NewEntry) -> Result<Header> {
        // The text has a column of its own, so the JSON is made without it.
        let text = std::mem::take(&mut new.event.message_mut().text);
        let shell = serde_json::to_string(new.event);
        new.event.message_mut().text = text;
        let shell = shell?;
        let text = &new.event.message().text;
        let bytes = (shell.len() + text.len()) as u64;
        let changed_file = match &*new.event {
            Event::Tool(used) if !used.outcome.failed => used.tool.changed_file(),
            _ => None,
        };
        let at = new.at.map_or_else(now, Timestamp::as_millisecond);
        let tokens = new.event.tokens();
        let seq = self.insert(
            "INSERT INTO events (conversation, key, turn, opens_turn, kind, author, at, tokens, bytes, changed_file, origin)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![conversation, new.key, new.turn, new.opens_turn, new.kind.name(), new.author.name(),
                    at, tokens, bytes, changed_file, new.origin.map(Origin::name)],
        )?;
        let kept = (!new.kept.is_empty()).then(|| serde_json::to_string(new.kept)).transpose()?;
        self.run("INSERT INTO bodies VALUES (?, ?, ?, ?)", params![seq, kept, shell, text])?;
        self.enter_key(conversation, new.key, Some(seq))?;
        let NewEntry { key, turn, opens_turn, kind, origin, author, .. } = new;
        let at = time(at);
        let is_discarded = false;
        Ok(Header {
            seq,
            key,
            turn,
            opens_turn,
            kind,
            origin,
            author,
            at,
            tokens,
            bytes,
            is_discarded,
        })
    }

    /// Adds a record's key to the ledger, and returns whether the key was new.
    pub fn enter_key(
        &self,
        conversation: ConversationId,
        key: Key,
        seq: Option<Seq>,
    ) -> Result<bool> {
        Ok(self.run(
            "INSERT OR IGNORE INTO ledger VALUES (?, ?, ?)",
            params![conversation, key, seq],
        )? > 0)
    }

    pub fn look_up(&self, conversation: ConversationId, key: Key) -> Result<Option<Header>> {
        let sql = "SELECT seq FROM ledger WHERE conversation = ? AND key = ?";
        let seq: Option<Seq> = self.one(sql, params![conversation, key])?.flatten();
        seq.map(|seq| self.header(seq)).transpose()
    }

    pub fn header(&self, seq: Seq) -> Result<Header> {
        static SQL: LazyLock<String> = LazyLock::new(|| format!("{HEADER} WHERE seq = ?"));
        self.one(&SQL, [seq])?.context("an event has gone from the journal")
    }

    pub fn entry(&self, header: &Header) -> Result<Entry> {
        let parse = |row: &Row| {
            let text_in = |column| {
                simdutf8::basic::from_utf8(row.get_ref(column).ok()?.as_bytes().ok()?).ok()
            };
            let mut event: Event = serde_json::from_str(text_in(1)?).ok()?;
            text_in(2)?.clone_into(&mut event.message_mut().text);
            let kept = text_in(0).and_then(|kept| serde_json::from_str(kept).ok());
            let provenance = Provenance::by(header.author, row.get(3).ok()?);
            Some(Entry { event: provenance.seal(event), kept: kept.unwrap_or_default() })
        };
        let sql = "SELECT kept, event, text, conversation FROM bodies JOIN events USING (seq) WHERE seq = ?";
        let entry = self.row(sql, [header.seq], |row| Ok(parse(row)))?.flatten();
        entry.with_context(|| format!("{:?} in {} cannot be read", header.seq, self.path.display()))
    }

    /// Loads an event's body, without the `kept` list of its [`Entry`].
    pub fn event(&self, header: &Header) -> Result<Content<Event>> {
        Ok(self.entry(header)?.event)
    }

    /// Gives `visit` the stored bytes of each event that is not discarded, for as long as it
    /// returns true.
    pub fn skim(
        &self,
        conversation: ConversationId,
        mut visit: impl FnMut(Header, [&[u8]; 2]) -> Result<bool>,
    ) -> Result<()> {
        let sql = "SELECT seq, key, turn, opens_turn, kind, author, at, tokens, bytes, is_discarded, origin, event, text
                   FROM events JOIN bodies USING (seq)
                   WHERE conversation = ? AND NOT is_discarded ORDER BY seq";
        let mut query = self.connection.prepare_cached(sql)?;

        let mut rows = query.query([conversation])?;
        while let Some(row) = rows.next()? {
            let stored = [row.get_ref(11)?.as_bytes()?, row.get_ref(12)?.as_bytes()?];
            if !visit(Header::from_row(self, row)?, stored)? {
                break;
            }
        }
        Ok(())
    }

    /// Visits every header of the conversation, oldest first, discarded or not. They are read in
    /// pages, so `visit` may use the store.
    pub fn for_each_header(
        &self,
        conversation: ConversationId,
        mut visit: impl FnMut(Header) -> Result<()>,
    ) -> Result<()> {
        let mut after = Seq::START;
        loop {
            let page = self.headers_after(conversation, after, 1000)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.seq;
            page.into_iter().try_for_each(&mut visit)?;
        }
    }

    /// The last event, discarded or not.
    pub fn head(&self, conversation: ConversationId) -> Result<Seq> {
        self.value(
            "SELECT coalesce(max(seq), 0) FROM events WHERE conversation = ?",
            [conversation],
        )
    }

    /// Up to `limit` events after `after`, discarded or not.
    pub fn headers_after(
        &self,
        conversation: ConversationId,
        after: Seq,
        limit: usize,
    ) -> Result<Vec<Header>> {
        let sql = format!("{HEADER} WHERE conversation = ? AND seq > ? ORDER BY seq LIMIT ?");
        self.all(&sql, params![conversation, after, limit])
    }

    /// The conversation up to `through`, newest first, read a page at a time.
    pub fn backwards(
        &self,
        conversation: ConversationId,
        through: Seq,
    ) -> impl Iterator<Item = Result<Header>> {
        let sql = format!(
            "{HEADER} WHERE conversation = ? AND seq <= ? AND NOT is_discarded ORDER BY seq DESC LIMIT 256"
        );
        let mut next = Some(through);
        let pages = std::iter::from_fn(move || {
            let page = self.all::<Header>(&sql, params![conversation, next?]);
            next = page.as_ref().ok().and_then(|page| page.last()).map(|last| last.seq.before());
            Some(page.map_or_else(|why| vec![Err(why)], |page| page.into_iter().map(Ok).collect()))
        });
        pages.flatten()
    }

    /// Like [`Store::backwards`], and ends before it comes to the event `after`.
    pub fn backwards_to(
        &self,
        conversation: ConversationId,
        after: Seq,
        through: Seq,
    ) -> impl Iterator<Item = Result<Header>> {
        let is_past =
            move |header: &Result<Header>| header.as_ref().is_ok_and(|it| it.seq <= after);
        self.backwards(conversation, through).take_while(move |header| !is_past(header))
    }

    /// The estimated tokens of the whole conversation up to `through`.
    pub fn tokens_through(&self, conversation: ConversationId, through: Seq) -> Result<u64> {
        let sql = "SELECT coalesce(sum(tokens), 0) FROM events
                   WHERE conversation = ? AND seq <= ? AND NOT is_discarded";
        self.value(sql, params![conversation, through])
    }

    /// The events of up to `count` turns at the end of the conversation, oldest first.
    pub fn last_turns(&self, conversation: ConversationId, count: usize) -> Result<Vec<Header>> {
        let mut events = Vec::new();
        let mut turns = 0;
        for header in self.backwards(conversation, Seq::MAX) {
            let header = header?;
            turns += usize::from(header.opens_turn);
            events.push(header);
            if turns == count {
                break;
            }
        }
        events.reverse();
        Ok(events)
    }

    /// A turn's events in any of the session's conversations, discarded or not.
    pub fn turn(&self, session: &str, turn: u64) -> Result<Option<(ConversationId, Vec<Header>)>> {
        for conversation in self.conversations(session)? {
            let sql = format!("{HEADER} WHERE conversation = ? AND turn = ? ORDER BY seq");
            let events: Vec<Header> = self.all(&sql, params![conversation, turn])?;
            if !events.is_empty() {
                return Ok(Some((conversation, events)));
            }
        }
        Ok(None)
    }

    pub fn first_of(&self, conversation: ConversationId, kind: Kind) -> Result<Option<Header>> {
        let sql = format!(
            "{HEADER} WHERE conversation = ? AND kind = ? AND NOT is_discarded ORDER BY seq LIMIT 1"
        );
        self.one(&sql, params![conversation, kind.name()])
    }

    pub fn last_of(
        &self,
        conversation: ConversationId,
        kind: Kind,
        through: Seq,
    ) -> Result<Option<Header>> {
        let sql = format!(
            "{HEADER} WHERE conversation = ? AND seq <= ? AND kind = ? AND NOT is_discarded ORDER BY seq DESC LIMIT 1"
        );
        self.one(&sql, params![conversation, through, kind.name()])
    }

    /// The author of the last prompt that was not given to `excluded`, unless the configuration has
    /// lost it.
    pub fn last_author_besides(
        &self,
        conversation: ConversationId,
        excluded: Participant,
    ) -> Result<Option<Participant>> {
        let sql =
            "SELECT author FROM events WHERE conversation = ? AND kind = 'prompt' AND author != ?
                   AND NOT is_discarded ORDER BY seq DESC LIMIT 1";
        let name: Option<String> = self.one(sql, params![conversation, excluded.name()])?;
        Ok(name.and_then(|name| self.participant(&name)))
    }

    /// The files that the conversation's calls have changed up to `through`, as a note with one
    /// path a line, the most recently changed first.
    pub fn changed_files(
        &self,
        conversation: ConversationId,
        through: Seq,
    ) -> Result<Content<Event>> {
        let files: Vec<String> = self.all(
            "SELECT changed_file FROM events WHERE conversation = ? AND seq <= ? AND NOT is_discarded
             AND changed_file IS NOT NULL GROUP BY changed_file ORDER BY max(seq) DESC",
            params![conversation, through])?;
        Ok(Provenance::anonymous(conversation).note(&files.join("\n")))
    }

    /// How many turns begin in the range of events.
    pub fn turns_between(
        &self,
        conversation: ConversationId,
        after: Seq,
        through: Seq,
    ) -> Result<u64> {
        let sql = "SELECT count(*) FROM events
                   WHERE conversation = ? AND seq > ? AND seq <= ? AND opens_turn AND NOT is_discarded";
        self.value(sql, params![conversation, after, through])
    }

    pub fn discarded_turn_count(&self, conversation: ConversationId) -> Result<u64> {
        let sql =
            "SELECT count(*) FROM events WHERE conversation = ? AND opens_turn AND is_discarded";
        self.value(sql, [conversation])
    }

    pub fn event_count(&self, conversation: ConversationId) -> Result<u64> {
        self.value(
            "SELECT count(*) FROM events WHERE conversation = ? AND NOT is_discarded",
            [conversation],
        )
    }

    /// Marks an event as discarded or revives it, and returns whether its flag changed.
    pub fn set_discarded(&self, seq: Seq, is_discarded: bool) -> Result<bool> {
        let sql = "UPDATE events SET is_discarded = ?1 WHERE seq = ?2 AND is_discarded != ?1";
        Ok(self.run(sql, params![is_discarded, seq])? > 0)
    }
}
