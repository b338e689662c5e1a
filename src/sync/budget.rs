//! Decides when a delivery would not fit a model's window, and what then stays verbatim.

use anyhow::Result;

use crate::host::Host;
use crate::store::{ConversationId, Header, Kind, Replica, Seq, Store};

/// The least that is kept of a shortened event.
const FLOOR_TOKENS: u64 = 150;

pub fn of(host: &Host, replica: &Replica) -> u64 {
    let window = replica.tally.window.unwrap_or_else(|| replica.harness.default_window());
    let configured = host.config.harness(replica.harness.name()).context_budget;
    configured.map_or(window / 5 * 3, u64::from)
}

pub fn needs_cut(store: &Store, replica: &Replica, budget: u64) -> Result<bool> {
    let (incoming, starts_afresh) = store.pending_load(replica)?;
    if starts_afresh {
        return Ok(incoming > budget);
    }
    // The harness manages what it made itself, and copes with a little on top.
    let is_small = replica.tally.delivered_tokens + incoming <= budget / 10;
    Ok(!is_small && replica.tally.context_tokens.saturating_add(incoming) > budget)
}

pub struct Newest {
    pub header: Header,
    /// The size to shorten it to, if it cannot stay whole.
    pub bytes: Option<usize>,
    /// How many events just before it are left out.
    pub left_out_before: usize,
}

/// The whole turns that fit a quarter of the budget, oldest first. Cutting that deep makes cuts
/// rare, and each one costs the provider's prompt cache.
pub fn newest_events(
    store: &Store,
    conversation: ConversationId,
    through: Seq,
    budget: u64,
) -> Result<Vec<Newest>> {
    let (mut kept, mut turn): (Vec<Header>, Vec<Header>) = (Vec::new(), Vec::new());
    let mut tokens = 0;
    for header in store.backwards(conversation, through) {
        let header = header?;
        tokens += header.tokens;
        if header.kind == Kind::Compaction || (!kept.is_empty() && tokens > budget / 4) {
            break;
        }
        let opens_turn = header.opens_turn;
        turn.push(header);
        if opens_turn {
            kept.append(&mut turn);
        }
    }
    if kept.is_empty() {
        kept = turn;
    }
    kept.reverse();
    // The newest turn may take what the digest leaves, less some room to go on in.
    if kept.iter().map(|header| header.tokens).sum::<u64>() > budget / 10 * 7 {
        return Ok(shortened(kept, budget / 5 * 2));
    }
    Ok(kept.into_iter().map(|header| Newest { header, bytes: None, left_out_before: 0 }).collect())
}

/// Fits one turn into `room`. Words go before tools, and newer before older.
fn shortened(turn: Vec<Header>, room: u64) -> Vec<Newest> {
    let floor = |header: &Header| header.tokens.min(2 * FLOOR_TOKENS);
    let is_words = |header: &Header| matches!(header.kind, Kind::Prompt | Kind::Answer);
    let mut by_worth: Vec<usize> = (0..turn.len()).collect();
    by_worth.sort_by_key(|&at| {
        (at != 0, turn[at].kind != Kind::Prompt, !is_words(&turn[at]), usize::MAX - at)
    });
    // First a little of as many events as possible, in half the room; then the rest of the best.
    let mut shares = vec![0; turn.len()];
    let mut spent = 0;
    for &at in &by_worth {
        if spent == 0 || spent + floor(&turn[at]) <= room / 2 {
            shares[at] = floor(&turn[at]);
            spent += shares[at];
        }
    }
    for &at in &by_worth {
        if shares[at] > 0 {
            let more = (turn[at].tokens - shares[at]).min(room.saturating_sub(spent) / 3 * 2);
            shares[at] += more;
            spent += more;
        }
    }
    let mut left_out = 0;
    let kept = turn.into_iter().zip(shares).filter_map(|(header, share)| {
        left_out += usize::from(share == 0);
        // Two bytes a token holds for any script, and a tool has a call and a result to fit.
        let bytes = share as usize * if is_words(&header) { 2 } else { 1 };
        let bytes = (share < header.tokens).then_some(bytes);
        (share > 0).then(|| Newest {
            header,
            bytes,
            left_out_before: std::mem::take(&mut left_out),
        })
    });
    kept.collect()
}
