//! The words in one record, for a search.

use super::messages;
use crate::conversation::{Event, Message};
use crate::harness::jsonl::{bounded_value, texts_in};

pub fn glance(record: &str, wants_all: bool) -> Vec<Event> {
    let may_be_said =
        || [r#"Message""#, r#"_message""#, r#""compacted""#].iter().any(|it| record.contains(it));
    let record = Some(record)
        .filter(|_| wants_all || may_be_said())
        .and_then(bounded_value)
        .unwrap_or_default();
    let payload = &record["payload"];
    let item = payload.get("item").unwrap_or(payload);
    let said = || messages::text_of(item).map(Message::new);
    let event = match item["type"].as_str().or(record["type"].as_str()).unwrap_or_default() {
        "UserMessage" | "user_message" => messages::text_of(item).map(|shown| {
            Event::Prompt(Message::new(messages::question_replies(&shown).unwrap_or(shown)))
        }),
        "AgentMessage" | "agent_message" | "compacted" => said().map(Event::Answer),
        "function_call" => {
            item["arguments"].as_str().and_then(bounded_value).map(|it| Event::note(texts_in(&it)))
        }
        "custom_tool_call" => Some(Event::note(texts_in(&item["input"]))),
        "function_call_output" | "custom_tool_call_output" => {
            Some(Event::note(texts_in(&item["output"])))
        }
        _ => None,
    };
    Vec::from_iter(event)
}
