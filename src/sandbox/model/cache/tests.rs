use serde_json::json;

use super::*;
use crate::conversation::tokens_in_json;

fn long_text() -> String {
    "one word after another ".repeat(600)
}

/// What `second` reads from the cache after `first`.
fn read_after(api: Api, first: &Value, second: &Value) -> u64 {
    let cache = Cache::default();
    assert_eq!(cache.serve(api, first, tokens_in_json(first), 100).cache_read, 0);
    cache.serve(api, second, tokens_in_json(second), 100).cache_read
}

/// A request of `start` and then a block of each kind, whose last block is its only breakpoint.
fn marked_at_end(start: &str, kinds: &[&str]) -> Value {
    let mut blocks = vec![json!({"type": "text", "text": start})];
    blocks.extend(kinds.iter().map(|kind| json!({"type": kind})));
    blocks[kinds.len()]["cache_control"] = json!({"type": "ephemeral"});
    json!({"messages": [{"role": "user", "content": blocks}]})
}

fn is_hit_after_adding(kinds: &[&str]) -> bool {
    let text = long_text();
    read_after(Api::Messages, &marked_at_end(&text, &[]), &marked_at_end(&text, kinds)) > 0
}

#[test]
fn anthropic_looks_back_twenty_positions_with_the_breakpoint() {
    assert!(is_hit_after_adding(&["text"; 19]));
    assert!(!is_hit_after_adding(&["text"; 20]));
}

#[test]
fn a_run_of_calls_or_of_results_is_one_position() {
    assert!(is_hit_after_adding(&[["tool_use"; 30], ["tool_result"; 30]].concat()));
    assert!(!is_hit_after_adding(&["tool_use", "tool_result"].repeat(10)));
}

#[test]
fn anthropic_stores_nothing_before_a_breakpoint() {
    let first = marked_at_end(&long_text(), &["image"]);
    let second = marked_at_end(&long_text(), &["text"]);
    assert_eq!(read_after(Api::Messages, &first, &second), 0);
}

#[test]
fn a_change_of_tools_loses_the_messages() {
    let first = marked_at_end(&long_text(), &[]);
    let mut second = first.clone();
    second["tools"] = json!([{"name": "new"}]);
    assert_eq!(read_after(Api::Messages, &first, &second), 0);
}

#[test]
fn a_short_request_is_not_cached() {
    let short = marked_at_end(&"word ".repeat(500), &[]);
    for api in [Api::Messages, Api::Chat] {
        assert_eq!(read_after(api, &short, &short), 0, "{api:?}");
    }
}

#[test]
fn anthropic_refuses_a_fifth_breakpoint_and_a_long_one_after_a_short_one() {
    let broken = |lifetimes: &[&str]| {
        let blocks = lifetimes.iter().map(|ttl| json!({"cache_control": {"ttl": ttl}}));
        broken_rules(&json!({"system": Vec::from_iter(blocks)})).len()
    };
    assert_eq!(broken(&["1h", "1h", "5m", "5m"]), 0);
    assert_eq!(broken(&["5m"; 5]), 1);
    assert_eq!(broken(&["5m", "1h"]), 1);
}

fn keyed(key: &str, ending: &str) -> Value {
    json!({"prompt_cache_key": key, "input": [{"id": ending, "content": long_text() + ending}]})
}

#[test]
fn openai_gives_the_shared_prefix_in_whole_steps() {
    let read = read_after(Api::Responses, &keyed("k", "this"), &keyed("k", "that"));
    let shared = tokens_in_json(&json!(long_text()));
    assert!(read.is_multiple_of(128) && read.abs_diff(shared) < 200, "{read} of {shared}");
}

#[test]
fn openai_shares_nothing_between_cache_keys() {
    assert_eq!(read_after(Api::Responses, &keyed("k", "end"), &keyed("other", "end")), 0);
}
