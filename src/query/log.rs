//! Reads the conversation back from the journal.

use anyhow::Result;
use jiff::Timestamp;

use crate::conversation::{Event, PlanStep, Tool, fold};
use crate::participant::Participant;
use crate::session::Client;
use crate::store::{Header, Session};

#[derive(Default)]
pub struct Query<'a> {
    /// Only this many of the newest turns.
    pub last: Option<usize>,
    pub turn: Option<u64>,
    /// Only events that hold this text, in any case.
    pub grep: Option<&'a str>,
    /// Also the turns that the user rewound.
    pub with_discarded: bool,
}

pub struct LogEntry<'a> {
    pub session: &'a Session,
    /// Counts from 1; each `/clear` or `/new` starts another.
    pub conversation: usize,
    pub turn: u64,
    pub participant: Participant,
    pub at: Timestamp,
    pub is_discarded: bool,
    pub event: Event,
}

impl LogEntry<'_> {
    /// What a call was given, in full.
    pub fn call_text(&self) -> Option<String> {
        let Event::Tool(used) = &self.event else { return None };
        let summary = used.tool.summary();
        Some(match &used.tool {
            Tool::Shell { command, .. } => format!("$ {command}"),
            Tool::Write { content, .. } => format!("{summary}\n{content}"),
            Tool::Edit { hunks, .. } => {
                hunks.iter().fold(summary + "\n", |text, hunk| text + &hunk.to_string())
            }
            Tool::Plan { steps } => format!("{summary}\n{}", PlanStep::checklist(steps)),
            Tool::Other { name, input } => format!("{name} {input}"),
            Tool::Read { .. } | Tool::Delete { .. } => summary,
        })
    }

    /// Whether the call or the text holds `needle`, which must be folded already.
    fn holds(&self, needle: &str) -> bool {
        fold(&self.call_text().unwrap_or_default()).contains(needle)
            || fold(&self.event.message().text).contains(needle)
    }
}

/// Calls `show` with each event that the query selects, oldest first.
pub fn read_log(
    client: &Client,
    session: &Session,
    query: &Query,
    mut show: impl FnMut(&LogEntry) -> Result<()>,
) -> Result<()> {
    client.ensure_may_read(session)?;
    let conversations = client.store().conversations(&session.id)?;
    let is_kept = |header: &Header| query.with_discarded || !header.is_discarded;
    let mut turns = Vec::new();
    if let Some(last) = query.last {
        for &conversation in &conversations {
            client.store().for_each_header(conversation, |header| {
                if header.opens_turn && is_kept(&header) {
                    turns.push(header.turn);
                }
                Ok(())
            })?;
        }
        turns.sort_unstable();
        turns.drain(..turns.len().saturating_sub(last));
    }
    let gate = client.gate();
    let needle = query.grep.map(fold);
    for (index, &conversation) in conversations.iter().enumerate() {
        client.store().for_each_header(conversation, |header| {
            let is_selected = query.turn.is_none_or(|turn| turn == header.turn)
                && (query.last.is_none() || turns.binary_search(&header.turn).is_ok());
            if !is_selected || !is_kept(&header) {
                return Ok(());
            }
            let Header { turn, author: participant, at, is_discarded, .. } = header;
            for event in gate.events(client.store().event(&header)?, client.reader)? {
                let conversation = index + 1;
                let entry =
                    LogEntry { session, conversation, turn, participant, at, is_discarded, event };
                if needle.as_ref().is_none_or(|needle| entry.holds(needle)) {
                    show(&entry)?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
