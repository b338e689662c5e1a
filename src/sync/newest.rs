//! Which of the newest events stay verbatim beside a digest.

use anyhow::Result;

use crate::store::{ConversationId, Header, Kind, Seq, Store};

/// The least that is kept of a shortened event.
const FLOOR_TOKENS: u64 = 150;

pub struct Newest {
    pub header: Header,
    /// The size to shorten it to, if it cannot stay whole.
    pub tokens: Option<u64>,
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
    let mut kept: Vec<Header> = Vec::new();
    let mut turn: Vec<Header> = Vec::new();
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
    Ok(kept.into_iter().map(|header| Newest { header, tokens: None, left_out_before: 0 }).collect())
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
    let mut kept = Vec::new();
    let mut left_out_before = 0;
    for (header, share) in turn.into_iter().zip(shares) {
        if share == 0 {
            left_out_before += 1;
            continue;
        }
        let tokens = (share < header.tokens).then_some(share);
        kept.push(Newest { header, tokens, left_out_before });
        left_out_before = 0;
    }
    kept
}
