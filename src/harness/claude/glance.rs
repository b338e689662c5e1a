//! The words in one record, for a search.

use serde_json::{Value, json};

use super::decode::NO_RESPONSE;
use super::tools;
use super::user_text::{self, UserText};
use crate::conversation::{Event, Message};
use crate::harness::jsonl::{bounded_value, texts_in};

pub fn glance(record: &str, wants_all: bool) -> Vec<Event> {
    // Inside a string, the quotes would be escaped.
    let is_tools = || [r#""tool_result""#, r#""tool_use_id""#].iter().all(|it| record.contains(it));
    let record = Some(record).filter(|_| wants_all || !is_tools()).and_then(bounded_value);
    let Some(mut record) = record.filter(|it| it["isSidechain"] != true && it["isMeta"] != true)
    else {
        return Vec::new();
    };
    // Other records hold messages too, such as the copies of whole requests.
    let content = match record["type"].as_str() {
        Some("user" | "assistant") if !is_claudes_own(&record) => "/message/content",
        Some("attachment") if record["attachment"]["type"] == "queued_command" => {
            "/attachment/prompt"
        }
        _ => return Vec::new(),
    };
    let blocks = match record.pointer_mut(content).map(Value::take) {
        Some(Value::Array(blocks)) => blocks,
        text => vec![json!({ "type": "text", "text": text })],
    };
    let event = |block: Value| match (block["type"].as_str()?, block["text"].as_str()) {
        ("tool_use", _) if tools::is_tool_search(block["name"].as_str()?) => None,
        ("tool_use", _) => Some(Event::note(texts_in(&block["input"]))),
        ("tool_result", _) => Some(Event::note(texts_in(&block["content"]))),
        (_, Some(text)) if record["type"] == "assistant" => Some(Event::Answer(Message::new(text))),
        (_, Some(text)) if !user_text::is_reminder(text) => match user_text::classify(text, None) {
            UserText::Prompt => Some(Event::Prompt(Message::new(text))),
            UserText::SlashCommand(typed) => Some(Event::Prompt(Message::new(typed))),
            UserText::ShellInput(text) | UserText::ShellOutput(text) => Some(Event::note(text)),
            _ => None,
        },
        _ => None,
    };
    blocks.into_iter().filter_map(event).collect()
}

/// Whether Claude Code has written the message in its model's place.
fn is_claudes_own(record: &Value) -> bool {
    record["isApiErrorMessage"] == true || record["message"]["content"][0]["text"] == NO_RESPONSE
}
