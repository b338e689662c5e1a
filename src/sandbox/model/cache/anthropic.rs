//! Anthropic's cache: a request stores a prefix only at a *breakpoint*, a block with
//! `cache_control`, and looks for one only there and at the 19 positions before.
//!
//! The prefix runs through the tools, the system prompt and the messages, in that order. A position
//! is a block, but a run of calls is one position, and so is a run of results.

use serde_json::{Value, json};

use super::{Access, Prefix, listed, without};
use crate::conversation::tokens_in_json;

const MARK: &str = "cache_control";
const LOOK_BACK: usize = 20;
const MOST_BREAKPOINTS: usize = 4;
/// Starts a block of Claude Code's system prompt that is for the API, and not for the model.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

struct Block<'a> {
    /// The section of the request, or the role of the message.
    place: &'a str,
    content: &'a Value,
}

impl Block<'_> {
    fn is_in_message(&self) -> bool {
        !matches!(self.place, "tools" | "system prompt")
    }

    fn is_breakpoint(&self) -> bool {
        self.content[MARK].is_object()
    }

    fn continues_run(&self, previous: &Self) -> bool {
        let kind = &self.content["type"];
        (kind == "tool_use" || kind == "tool_result") && *kind == previous.content["type"]
    }

    fn as_read(&self) -> Value {
        match self.content {
            Value::String(text) => json!({"type": "text", "text": text}),
            block => without(block, MARK),
        }
    }
}

fn blocks(body: &Value) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    for content in listed(&body["tools"]) {
        if content["defer_loading"] != true {
            blocks.push(Block { place: "tools", content });
        }
    }
    for content in listed(&body["system"]) {
        if !content["text"].as_str().is_some_and(|text| text.starts_with(BILLING_HEADER)) {
            blocks.push(Block { place: "system prompt", content });
        }
    }
    for message in listed(&body["messages"]) {
        let place = message["role"].as_str().unwrap_or_default();
        blocks.extend(listed(&message["content"]).iter().map(|content| Block { place, content }));
    }
    blocks
}

pub(super) fn access(body: &Value) -> Access {
    let blocks = blocks(body);
    // A change in these loses the cached messages, and keeps the tools and the system prompt.
    let settings = json!([body["thinking"], body["tool_choice"], body["output_config"]["effort"]]);
    let mut prefix = Prefix::empty(&json!(["anthropic", body["model"]]));
    let mut positions: Vec<Vec<Prefix>> = Vec::new();
    let mut access = Access { looks_for: Vec::new(), stores: Vec::new() };
    for (at, block) in blocks.iter().enumerate() {
        let content = block.as_read();
        let settings = if block.is_in_message() { &settings } else { &Value::Null };
        let hashed = format!("{} {settings} {content}", block.place);
        prefix = prefix.extended(hashed.as_bytes(), tokens_in_json(&content));
        match positions.last_mut() {
            Some(run) if block.continues_run(&blocks[at - 1]) => run.push(prefix),
            _ => positions.push(vec![prefix]),
        }
        // A mark on the request itself stands for one on its last block.
        let is_automatic = at + 1 == blocks.len() && body[MARK].is_object();
        if block.is_breakpoint() || is_automatic {
            access.looks_for.extend(positions.iter().rev().take(LOOK_BACK).flatten());
            access.stores.push(prefix);
        }
    }
    access
}

/// Why the Messages API would refuse the breakpoints of this request.
pub(in crate::sandbox::model) fn broken_rules(body: &Value) -> Vec<String> {
    let blocks = blocks(body);
    let marks = blocks.iter().map(|block| &block.content[MARK]).chain([&body[MARK]]);
    let marks = Vec::from_iter(marks.filter(|mark| mark.is_object()));
    let mut broken = Vec::new();
    if marks.len() > MOST_BREAKPOINTS {
        broken.push(format!("{} blocks have {MARK}, and {MOST_BREAKPOINTS} may", marks.len()));
    }
    if marks.windows(2).any(|pair| pair[0]["ttl"] != "1h" && pair[1]["ttl"] == "1h") {
        broken.push(format!("a {MARK} for an hour follows one for five minutes"));
    }
    broken
}
