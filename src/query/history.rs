//! The conversation in pieces that are small enough for a model to read.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Page;
use super::{LogEntry, Query, read_log};
use crate::conversation::{cut_middle, fold, unfolded_offset};
use crate::session::Client;
use crate::store::{Kind, Session};
use crate::sync;

/// How much stands on each side of a match.
const CONTEXT_BYTES: usize = 300;
/// The most that the texts of one page take together.
const PAGE_BYTES: usize = 60_000;

#[derive(Serialize)]
pub struct Excerpt {
    pub turn: u64,
    #[serde(rename = "harness")]
    pub participant: &'static str,
    pub kind: &'static str,
    pub text: String,
}

/// The events that the query selects: in full, or when searching the text around the match.
pub fn excerpts(
    client: &Client,
    session: &Session,
    query: &Query,
    offset: usize,
    limit: Option<usize>,
) -> Result<Page<Excerpt>> {
    // The journal can be read even when a native session cannot.
    let warnings = sync::catch_up_journal(&client.engine, &session.id);
    let mut page = Page { warnings, ..Page::empty(offset, limit) };
    read_log(client, session, query, |entry| {
        page.offer(|| excerpt(entry, query.grep));
        Ok(())
    })?;
    if query.grep.is_none()
        && let Some(turn) = query.turn
    {
        ensure!(page.total > 0, "session {} has no turn {turn}", session.id);
    }
    let share = fair_share(page.items.iter().map(|item| item.text.len()).collect());
    for item in &mut page.items {
        cut_middle(&mut item.text, share, "a smaller `limit` leaves more room for each");
    }
    Ok(page)
}

fn excerpt(entry: &LogEntry, needle: Option<&str>) -> Excerpt {
    let said = &entry.event.message().text;
    let text = entry.call_text().map_or_else(|| said.clone(), |call| format!("{call}\n{said}"));
    Excerpt {
        turn: entry.turn,
        participant: entry.participant.name(),
        kind: Kind::of(&entry.event).name(),
        text: needle.map(|needle| around(&text, needle)).unwrap_or(text),
    }
}

fn around(text: &str, needle: &str) -> String {
    let at = unfolded_offset(text, fold(text).find(&fold(needle)).unwrap_or(0));
    let start = text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES));
    let end = text.floor_char_boundary(at + needle.len() + CONTEXT_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len()))
}

/// The length to which the longest texts must be cut for all to fit a page.
fn fair_share(mut lengths: Vec<usize>) -> usize {
    lengths.sort_unstable();
    let mut room = PAGE_BYTES;
    for (taken, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - taken);
        if length > share {
            return share;
        }
        room -= length;
    }
    PAGE_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_holds_its_match_whatever_the_script() {
        let text = format!("{}Needle{}", "İ".repeat(2000), "日".repeat(2000));
        let found = around(&text, "nEEDLE");
        assert!(found.contains("İNeedle日") && found.len() < 700, "{found}");
    }

    #[test]
    fn short_texts_leave_their_room_to_long_ones() {
        assert_eq!(fair_share(vec![10, PAGE_BYTES, PAGE_BYTES]), PAGE_BYTES / 2 - 5);
        assert_eq!(fair_share(vec![10, 20]), PAGE_BYTES);
    }
}
