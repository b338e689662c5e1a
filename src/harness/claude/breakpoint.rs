//! A cache breakpoint of tandem's in the history that Claude Code sends.
//!
//! Anthropic caches a prefix only where a block has `cache_control`. Claude puts that on its system
//! prompt and on its last message, which uses three of the four that a request may have. It also
//! passes on the field of any block in its transcript, and so tandem can set the fourth.

use serde_json::{Value, json};

use super::{model, settings};
use crate::conversation::Event;
use crate::harness::{CacheLifetime, Delivery, Program, Step};

/// The lifetime of Claude's own breakpoints. The API refuses a request in which a longer one follows
/// a shorter, so one between them must have the same.
pub fn lifetime(program: &Program) -> Option<CacheLifetime> {
    let settings = settings::Layers::of(&program.env, &program.args);
    if settings.is_on("DISABLE_PROMPT_CACHING") || model::next(program, None, None).is_strict {
        return None;
    }
    let chosen = settings.variable("CLAUDE_CODE_PROMPT_CACHE_TTL");
    let is_long = match chosen.or_else(|| settings.text("promptCacheTtl")) {
        _ if settings.is_on("FORCE_PROMPT_CACHING_5M") => false,
        Some(chosen) => chosen == "1h",
        None => settings.is_on("ENABLE_PROMPT_CACHING_1H") || model::is_on_subscription(&settings),
    };
    Some(if is_long { CacheLifetime::OneHour } else { CacheLifetime::FiveMinutes })
}

/// The index of the step that gets the delivery's breakpoint.
///
/// Claude joins whatever follows in the user's role to a prompt or a result, and may change their
/// text as it does. So only an answer will do, or a result that the model's next reply follows.
pub fn step_to_mark(delivery: &Delivery) -> Option<usize> {
    let wanted = delivery.breakpoint?.event;
    let steps = &delivery.steps;
    let event_at = |at: usize| match steps.get(at) {
        Some(Step::Event(outgoing)) => Some(&outgoing.event),
        _ => None,
    };
    let is_settled = |&at: &usize| match (event_at(at), event_at(at + 1)) {
        (Some(Event::Answer(_)), _) | (Some(Event::Tool(_)), Some(Event::Answer(_))) => true,
        (Some(Event::Tool(_)), Some(Event::Tool(next))) => !next.is_parallel,
        _ => false,
    };
    let is_wanted = |step: &Step| matches!(step, Step::Event(outgoing) if outgoing.key == wanted);
    // A cut or the converter may have left that event out.
    let last = steps.iter().rposition(is_wanted).unwrap_or(steps.len());
    (0..=last).rfind(is_settled)
}

pub fn mark(block: &mut Value, lifetime: Option<CacheLifetime>) {
    block["cache_control"] = match lifetime {
        None => return,
        Some(CacheLifetime::FiveMinutes) => json!({ "type": "ephemeral" }),
        Some(CacheLifetime::OneHour) => json!({ "type": "ephemeral", "ttl": "1h" }),
    };
}
