//! Weighs stretches of the journal with and without stubs, and finds how far stubs have to reach.
//!
//! Stubs always replace the oldest bulky results, so one event tells which: the last that may become
//! one. That boundary moves in large steps as the conversation grows. A colleague's side is written
//! anew for each question, and all that follows a moved boundary misses the provider's cache.

use anyhow::Result;

use crate::conversation::Event;
use crate::convert::stub;
use crate::harness::may_hold_users_words;
use crate::store::{Content, ConversationId, Header, Kind, Seq, Store};

/// A light handover has about this many of the newest tokens in full.
const NEWEST_TOKENS: u64 = 20_000;
/// How much the conversation grows before the boundary of a light handover moves.
const LIGHT_STEP_TOKENS: u64 = 10_000;

pub struct Weighed {
    pub header: Header,
    /// The tokens that a stub would save.
    saving: u64,
}

impl Weighed {
    fn of(store: &Store, header: Header) -> Result<Self> {
        let mut saving = 0;
        if is_result(&header) && header.tokens > stub::BULKY_TOKENS {
            let event = store.event(&header)?;
            if can_become_stub(&header, &event) {
                saving = event.measure(stub::saving).min(header.tokens);
            }
        }
        Ok(Self { header, saving })
    }

    /// The tokens that are saved if stubs reach as far as `stubs_through`.
    pub fn saved(&self, stubs_through: Option<Seq>) -> u64 {
        if Some(self.header.seq) <= stubs_through { self.saving } else { 0 }
    }
}

/// A summary is none also where it arrives as a note: it may be all that is left of its turns.
fn is_result(header: &Header) -> bool {
    matches!(header.kind, Kind::Tool | Kind::Note)
}

/// What the user wrote stays whole: a model would not know that a stub hides an instruction.
pub fn can_become_stub(header: &Header, event: &Content<Event>) -> bool {
    is_result(header) && !event.satisfies(may_hold_users_words)
}

/// Weighs the events, and gives up as soon as they would take more than `most` tokens even with
/// every stub. So the work is bounded by a model's window, and not by the journal.
pub fn weigh(
    store: &Store,
    headers: impl Iterator<Item = Result<Header>>,
    most: u64,
) -> Result<Option<Vec<Weighed>>> {
    let mut all = Vec::new();
    let mut least = 0;
    for header in headers {
        let weighed = Weighed::of(store, header?)?;
        least += weighed.header.tokens - weighed.saving;
        if least > most {
            return Ok(None);
        }
        all.push(weighed);
    }
    Ok(Some(all))
}

/// The tokens that the events take if stubs reach as far as `stubs_through`.
pub fn tokens(events: &[Weighed], stubs_through: Option<Seq>) -> u64 {
    events.iter().map(|event| event.header.tokens - event.saved(stubs_through)).sum()
}

/// The last event that a light handover of the conversation up to `through` may give as a stub.
pub fn light_boundary(
    store: &Store,
    conversation: ConversationId,
    through: Seq,
) -> Result<Option<Seq>> {
    let total = store.tokens_through(conversation, through)?;
    let older = total.saturating_sub(NEWEST_TOKENS - LIGHT_STEP_TOKENS / 2);
    let newest = total - older / LIGHT_STEP_TOKENS * LIGHT_STEP_TOKENS;
    let mut later = 0;
    for header in store.backwards(conversation, through) {
        let header = header?;
        // An event that lies across the line goes with its larger half.
        if later + header.tokens / 2 > newest {
            return Ok(Some(header.seq));
        }
        later += header.tokens;
    }
    Ok(None)
}

/// What a model has of the conversation if nothing is left out: the last summary, the events that
/// its author has kept beside it, and all that came later.
pub struct History {
    pub summary: Option<Header>,
    /// Oldest first, without the summary.
    pub events: Vec<Weighed>,
}

impl History {
    /// `None` if the history up to `through` takes more than `most` tokens even with every stub.
    pub fn load(
        store: &Store,
        conversation: ConversationId,
        through: Seq,
        most: u64,
    ) -> Result<Option<Self>> {
        let summary = store.last_of(conversation, Kind::Compaction, through)?;
        let mut kept = Vec::new();
        let mut start = Seq::START;
        let mut room = Some(most);
        if let Some(summary) = &summary {
            kept = store.entry(summary)?.kept;
            start = summary.seq;
            room = most.checked_sub(summary.tokens);
        }
        let Some(room) = room else { return Ok(None) };
        kept.sort_unstable();
        kept.dedup();
        let kept = kept.into_iter().rev().map(|seq| store.header(seq));
        let kept = kept.filter(|header| !header.as_ref().is_ok_and(|it| it.is_discarded));
        let newest_first = store.backwards_to(conversation, start, through).chain(kept);
        let Some(mut events) = weigh(store, newest_first, room)? else { return Ok(None) };
        events.reverse();
        Ok(Some(Self { summary, events }))
    }

    pub fn tokens(&self, stubs_through: Option<Seq>) -> u64 {
        self.summary.as_ref().map_or(0, |summary| summary.tokens)
            + tokens(&self.events, stubs_through)
    }

    /// The most that a history with stubs may take of a budget.
    pub fn most_of(budget: u64) -> u64 {
        budget / 10 * 9
    }

    /// How far stubs have to reach, oldest first, for the history to fit the budget.
    ///
    /// They go on until 70% of it is taken, since each rewriting costs the provider's cache and should
    /// be rare. The newest results become stubs only if the history cannot fit otherwise.
    pub fn boundary_to_fit(&self, budget: u64) -> Option<Seq> {
        let whole = self.tokens(None);
        let step = (budget / 10).max(1);
        let wanted = whole.saturating_sub(step * 7).next_multiple_of(step);
        let newest = NEWEST_TOKENS.min(budget / 4);
        let mut boundary = None;
        let mut saved = 0;
        let mut later = tokens(&self.events, None);
        for event in &self.events {
            later -= event.header.tokens;
            let is_spared = later < newest && whole - saved <= Self::most_of(budget);
            if saved >= wanted || is_spared {
                break;
            }
            saved += event.saving;
            boundary = Some(event.header.seq);
        }
        boundary
    }
}
