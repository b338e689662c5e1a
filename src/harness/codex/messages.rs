//! The words in Codex's messages, without the wrapping that it puts around them.

use serde_json::Value;

use crate::conversation::{Event, Message};
use crate::harness::MARKER;
use crate::harness::jsonl::bounded_value;
use crate::harness::wording::{self, within};

/// The text of an item or a legacy event, if it has the shape of a message.
pub fn text_of(item: &Value) -> Option<String> {
    if let Some(text) = item["message"].as_str().or(item["text"].as_str()) {
        return Some(text.to_owned());
    }
    let texts = item["content"].as_array()?.iter().filter_map(|block| block["text"].as_str());
    Some(texts.collect::<Vec<_>>().join("\n"))
}

/// What the model got beside a prompt's text and its images, such as word of a missing file.
pub fn added_to_prompt(sent: &str, shown: &str) -> String {
    let (before, after) = sent.rsplit_once(shown).unwrap_or_default();
    let is_label = |line: &str| {
        ["<image", "</image", "<audio", "</audio"].iter().any(|tag| line.starts_with(tag))
    };
    let lines = before.lines().chain(after.lines());
    lines.filter(|line| !line.trim().is_empty() && !is_label(line)).collect::<Vec<_>>().join("\n")
}

pub fn question_replies(text: &str) -> Option<String> {
    const TAG: &str = "send_user_message_question_reply";
    let replies = within(text, TAG).filter(|_| text.starts_with(&format!("<{TAG}>")))?;
    let replies = bounded_value(replies)?;
    let line = |reply: &Value| {
        Some(format!("{} {}", reply["question"].as_str()?, reply["answer"].as_str()?))
    };
    Some(replies.as_array()?.iter().map(line).collect::<Option<Vec<_>>>()?.join("\n"))
}

/// What Codex itself says that each block of a message is.
pub fn kinds(item: &Value) -> Vec<&str> {
    let kinds = item["internal_chat_message_metadata_passthrough"]["content_item_kinds"].as_array();
    kinds.into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The conversation in a user-role message that has no event of its own.
pub fn injected_note(text: &str) -> Option<Event> {
    if text.starts_with("<user_shell_command>") {
        Some(wording::user_command(within(text, "command")?.trim(), within(text, "result")?.trim()))
    } else if text.starts_with("<subagent_notification>") {
        Some(wording::background_report(within(text, "subagent_notification")?))
    } else if text.starts_with("<skill>") {
        Some(Event::note(format!("The user invoked a skill:\n{}", within(text, "skill")?.trim())))
    } else {
        None
    }
}

/// For a strict provider the opening note is a message of the user's.
pub fn is_opening_note(text: &str) -> bool {
    let ends_in_marker = || text.lines().next_back().is_some_and(|last| last.starts_with(MARKER));
    text.starts_with("[tandem]") && text.lines().count() == 2 && ends_in_marker()
}

/// A message from another agent.
pub fn agent_report(item: &Value) -> Option<Event> {
    let mut report = Message::new(text_of(item)?);
    if item["content"].as_array()?.iter().any(|block| block["type"] == "encrypted_content") {
        report.add_line("(The rest is encrypted, and only Codex's model can read it.)");
    }
    Some(wording::background_report(&report.text))
}

/// After a compaction, Codex's model has the user's recent prompts and then the summary.
pub fn compaction(compacted: &Value) -> Event {
    let summary = compacted["message"].as_str().unwrap_or_default();
    if summary.trim().is_empty() {
        return Event::note(
            "Codex compacted its context here. Only its provider can read that summary, \
             so the turns before it are kept as they were.",
        );
    }
    let history = compacted["replacement_history"].as_array().into_iter().flatten();
    let is_prompt = |text: &String| {
        text != summary
            && !text.starts_with('<')
            && !text.starts_with("# AGENTS.md")
            && !is_opening_note(text)
    };
    let prompts: Vec<String> = history
        .filter(|item| item["role"] == "user")
        .filter_map(text_of)
        .filter(is_prompt)
        .collect();
    let mut message = Message::new(summary);
    if !prompts.is_empty() {
        message.add_line(&format!(
            "\nThe user's prompts before this summary:\n\n{}",
            prompts.join("\n\n")
        ));
    }
    Event::Compaction(message)
}
