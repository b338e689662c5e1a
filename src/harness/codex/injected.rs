//! Tells what Codex adds to its model's history: conversation, unless it is known to be filler.
//!
//! Filler is what each harness supplies for itself: its rules, its tools, and the state of its
//! surroundings. Newer versions label each block with a kind; older ones only wrap it in a tag.

use super::lending;
use crate::conversation::Event;
use crate::harness::wording::within;

/// The part of a kind before its dot.
const FILLER_KINDS: [&str; 8] = [
    "compaction",
    "current_time",
    "environments",
    "guardian",
    "permissions",
    "rollout_budget",
    "token_budget",
    "tools",
];
/// Beside all that end in `instructions`.
const FILLER_TAGS: [&str; 25] = [
    "collaboration_mode",
    "command_sessions",
    "content_filter_guidance",
    "context_window",
    "context_window_guidance",
    "context_window_reminder",
    "current_time_reminder",
    "current_time_unavailable",
    "environment_context",
    "git_attribution",
    "image_resize_notice",
    "model_catalog",
    "model_catalog_change",
    "model_switch",
    "multi_agent_mode",
    "multi_agent_role",
    "persistent_mode",
    "personality_spec",
    "realtime_conversation",
    "recommended_plugins",
    "rollout_budget",
    "token_budget",
    "tools",
    // The turn's end tells of this one, and a review's answer repeats the next.
    "turn_aborted",
    "user_action",
];
const FILLER_STARTS: [&str; 8] = [
    "# AGENTS.md instructions",
    "Approved command prefix saved",
    "Allowed network rule saved",
    "Denied network rule saved",
    "Capabilities from the `",
    "Warning: apply_patch was requested",
    "Warning: The maximum number of unified exec",
    "Warning: Your account was flagged",
];

pub enum Injected {
    Filler,
    Note(Event),
    /// A note with which a hook keeps the turn from ending.
    Restart(Event),
    /// A request to work toward the thread's goal, with the objective if it repeats that.
    Goal(Option<String>),
    Unknown,
}

/// One block of a message that is not the assistant's.
pub fn classify(text: &str, kind: Option<&str>) -> Injected {
    let (family, name) = kind.and_then(|kind| kind.split_once('.')).unwrap_or_default();
    let (tag, attributes, inside) = element(text).unwrap_or_default();
    let is_goal = tag == "goal_context" || attributes == r#"source="goal""#;
    let objective = || within(inside, "objective").map(unescaped);
    match (family, tag) {
        ("hooks", _) if text.contains(lending::OPENING) => Injected::Filler,
        ("hooks", _) => Injected::Note(Event::note(format!("A hook told the model:\n{text}"))),
        (_, "hook_prompt") => {
            Injected::Restart(Event::note(format!("Stop hook feedback:\n{}", unescaped(inside))))
        }
        _ if is_goal && inside.starts_with("Continue working") => Injected::Goal(objective()),
        _ if is_goal && let Some(edited) = within(inside, "untrusted_objective") => {
            Injected::Goal(Some(unescaped(edited)))
        }
        // The objective comes again, and whole, with the turn that takes it up.
        (_, "codex_internal_context") if inside.starts_with("User set the goal") => {
            Injected::Filler
        }
        (_, "codex_internal_context") => Injected::Note(told(inside)),
        _ if FILLER_KINDS.contains(&family)
            || FILLER_TAGS.contains(&tag)
            || [name, tag, attributes].iter().any(|word| word.ends_with("instructions"))
            || FILLER_STARTS.iter().any(|start| text.starts_with(start)) =>
        {
            Injected::Filler
        }
        _ => Injected::Unknown,
    }
}

/// Whether the block is from the first of the messages with which Codex sets a thread up.
pub fn opens_set_up(text: &str) -> bool {
    let openings =
        ["<permissions instructions>", "<skills_instructions>", "<pointer_to_instructions>"];
    openings.iter().any(|opening| text.starts_with(opening))
}

pub fn told(text: &str) -> Event {
    Event::note(format!("Codex told its model:\n{text}"))
}

/// The tag, the attributes and the inside of a text that is all one element.
pub fn element(text: &str) -> Option<(&str, &str, &str)> {
    let (opening, rest) = text.trim().strip_prefix('<')?.split_once('>')?;
    let (tag, attributes) = opening.split_once(' ').unwrap_or((opening, ""));
    let (inside, closing) = rest.strip_suffix('>')?.rsplit_once("</")?;
    (closing == tag || closing == opening).then(|| (tag, attributes, inside.trim()))
}

fn unescaped(xml: &str) -> String {
    let entities =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    entities.iter().fold(xml.trim().to_owned(), |text, (entity, sign)| text.replace(entity, sign))
}
