//! OpenAI's cache: a request gets the longest prefix that it shares with an earlier one of the same
//! `prompt_cache_key`, in steps of 128 tokens.
//!
//! These are the rules of its models before GPT-5.6. The later ones store a prefix only at a
//! breakpoint, which is not modelled here.

use serde_json::{Value, json};

use super::{Access, Prefix, listed, without};
use crate::conversation::tokens_in_json;

pub(super) const STEP_TOKENS: u64 = 128;
/// A long item is compared in pieces, each well under one step.
const PIECE_BYTES: usize = 128;

pub(super) fn access(body: &Value) -> Access {
    let mut prefix = Prefix::empty(&json!(["openai", body["model"], body["prompt_cache_key"]]));
    let mut prefixes = Vec::new();
    let sections = ["tools", "instructions", "input", "messages"];
    for item in sections.into_iter().flat_map(|section| listed(&body[section])) {
        // An item's id names it to the API, and is no part of what the model reads.
        let item = without(item, "id");
        let text = item.to_string();
        let tokens = tokens_in_json(&item);
        let tokens_within = |bytes: usize| tokens * bytes as u64 / text.len() as u64;
        for (at, piece) in text.as_bytes().chunks(PIECE_BYTES).enumerate() {
            let start = at * PIECE_BYTES;
            let share = tokens_within(start + piece.len()) - tokens_within(start);
            prefix = prefix.extended(piece, share);
            prefixes.push(prefix);
        }
    }
    Access { looks_for: prefixes.clone(), stores: prefixes }
}
