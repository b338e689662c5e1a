//! The histories that the Responses API refuses.

use std::collections::{BTreeSet, HashSet};

use super::{Content, ENCRYPTED_REASONING, Item, Kind, Part};
use crate::sandbox::model::api::is_identifier;
use crate::sandbox::model::history::Role;

const MAX_ITEMS: usize = 16_384;
const MAX_ID: usize = 64;
const MAX_TOOL_NAME: usize = 128;
const MAX_ARGUMENTS: usize = 1_048_576;
const MAX_OUTPUT: usize = 10_485_760;

pub(super) fn check(items: &[Item]) -> Vec<String> {
    let mut broken = Vec::new();
    if items.len() > MAX_ITEMS {
        broken.push(format!("over {MAX_ITEMS} input items"));
    }
    let mut ids = HashSet::new();
    let mut waiting = BTreeSet::new();
    for (index, Item { id, kind, .. }) in items.iter().enumerate() {
        let mut problems = Vec::from_iter(check_kind(kind));
        if let Some(id) = id {
            if id.len() > MAX_ID || !is_identifier(id) || !id.starts_with(id_prefix(kind)) {
                problems.push(format!("item id {id:?} is not allowed for this type of item"));
            }
            if !ids.insert(id) {
                problems.push(format!("item id {id} repeats"));
            }
        }
        match kind {
            Kind::FunctionCall { call_id, .. } | Kind::CustomToolCall { call_id, .. } => {
                waiting.insert(call_id.as_str());
            }
            Kind::Output { call_id, name, .. } => {
                let id = call_id.as_deref().unwrap_or_default();
                // Codex itself sends named outputs with no call.
                let stands_alone = id.is_empty() && name.as_ref().is_some_and(|n| !n.is_empty());
                if !waiting.remove(id) && !stands_alone {
                    problems.push(format!("output for {id} has no call"));
                }
            }
            _ => {}
        }
        broken.extend(problems.iter().map(|problem| format!("input[{index}]: {problem}")));
    }
    broken.extend(waiting.iter().map(|id| format!("call {id} has no output")));
    broken
}

fn id_prefix(kind: &Kind) -> &'static str {
    match kind {
        Kind::Message { .. } => "msg",
        Kind::Reasoning { .. } => "rs",
        Kind::FunctionCall { .. } => "fc",
        Kind::CustomToolCall { .. } => "ctc",
        _ => "",
    }
}

fn check_kind(kind: &Kind) -> Option<String> {
    match kind {
        Kind::FunctionCall { arguments, .. } if is_over(arguments, MAX_ARGUMENTS) => {
            Some(format!("arguments are over {MAX_ARGUMENTS} characters"))
        }
        Kind::FunctionCall { call_id, name, .. } | Kind::CustomToolCall { call_id, name, .. } => {
            check_call(call_id, name)
        }
        Kind::Output { output, .. } if is_too_long(output) => {
            Some(format!("output is over {MAX_OUTPUT} characters"))
        }
        Kind::Reasoning { encrypted_content, content }
            if encrypted_content.as_deref() != Some(ENCRYPTED_REASONING)
                || content.as_ref().is_some_and(|content| !content.is_empty()) =>
        {
            Some("reasoning item that this provider did not issue".into())
        }
        Kind::Message { role: Role::Assistant, content: Content::Parts(parts) }
            if !parts.iter().all(is_models_output) =>
        {
            Some("assistant content must be output_text".into())
        }
        _ => None,
    }
}

fn is_too_long(output: &Content) -> bool {
    match output {
        Content::Text(text) => is_over(text, MAX_OUTPUT),
        Content::Parts(parts) => {
            parts.iter().filter_map(Part::text).any(|text| is_over(text, MAX_OUTPUT))
        }
    }
}

fn is_models_output(part: &Part) -> bool {
    matches!(part, Part::OutputText { .. } | Part::Refusal { .. })
}

fn check_call(call_id: &str, name: &str) -> Option<String> {
    if call_id.is_empty() || is_over(call_id, MAX_ID) {
        return Some(format!("call_id is empty or over {MAX_ID} characters"));
    }
    if !is_identifier(name) || is_over(name, MAX_TOOL_NAME) {
        return Some(format!("tool name {name:?} is not allowed"));
    }
    None
}

fn is_over(text: &str, characters: usize) -> bool {
    text.chars().count() > characters
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn broken(items: Vec<Value>) -> Vec<String> {
        check(&serde_json::from_value::<Vec<Item>>(items.into()).unwrap())
    }

    fn message(role: &str, part: &str) -> Value {
        json!({"role": role, "content": [{"type": part, "text": "hi"}]})
    }

    fn reasoning() -> Value {
        json!({"type": "reasoning", "encrypted_content": ENCRYPTED_REASONING, "content": null})
    }

    fn call(id: &str) -> Value {
        json!({"type": "function_call", "call_id": id, "name": "plan", "arguments": "{}"})
    }

    fn custom_call(id: &str) -> Value {
        json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": "run()"})
    }

    fn output(id: &str) -> Value {
        json!({"type": "function_call_output", "call_id": id, "output": "out"})
    }

    fn with(mut item: Value, key: &str, value: impl Into<Value>) -> Value {
        item[key] = value.into();
        item
    }

    #[test]
    fn a_valid_history_is_accepted() {
        let items = vec![
            message("user", "input_text"),
            with(reasoning(), "id", "rs_1"),
            with(with(call("a"), "id", "fc_1"), "arguments", "é".repeat(MAX_ARGUMENTS)),
            with(custom_call("b.1"), "id", "ctc_1"),
            with(output("b.1"), "type", "custom_tool_call_output"),
            with(output("a"), "id", Value::Null),
            with(message("assistant", "output_text"), "id", "msg_1"),
            json!({"type": "function_call_output", "name": "goal", "output": "out"}),
        ];
        assert_eq!(broken(items), [""; 0]);
    }

    #[test]
    fn each_fault_breaks_its_rule() {
        let prompt = |id: &str| with(message("user", "input_text"), "id", id);
        let calling = |key, value: &str| vec![with(call("a"), key, value), output("a")];
        let long = |limit: usize| "x".repeat(limit + 1);
        let cases = [
            ("input items", vec![message("user", "input_text"); MAX_ITEMS + 1]),
            ("msg_1 repeats", vec![prompt("msg_1"), prompt("msg_1")]),
            ("item id", vec![prompt("msg.1")]),
            ("item id", vec![prompt(&format!("msg{}", long(MAX_ID - 3)))]),
            ("item id", vec![prompt("fc_1")]),
            ("item id", vec![with(reasoning(), "id", "msg_1")]),
            ("item id", calling("id", "toolu_1")),
            ("item id", vec![with(custom_call("a"), "id", "fc_1"), output("a")]),
            ("has no call", vec![output("a")]),
            ("has no call", vec![call("a"), output("a"), output("a")]),
            ("has no call", vec![with(output("a"), "name", "goal")]),
            ("has no call", vec![with(output("a"), "call_id", Value::Null)]),
            ("has no output", vec![custom_call("a")]),
            ("call_id", vec![call(""), output("")]),
            ("call_id", vec![call(&long(MAX_ID)), output(&long(MAX_ID))]),
            ("tool name", calling("name", "mcp.search")),
            ("tool name", calling("name", &long(MAX_TOOL_NAME))),
            ("arguments are over", calling("arguments", &long(MAX_ARGUMENTS))),
            ("output is over", vec![call("a"), with(output("a"), "output", long(MAX_OUTPUT))]),
            ("did not issue", vec![with(reasoning(), "encrypted_content", "other")]),
            ("did not issue", vec![with(reasoning(), "content", ["thought"])]),
            ("must be output_text", vec![message("assistant", "input_text")]),
        ];
        for (rule, items) in cases {
            let broken = broken(items);
            assert!(matches!(&broken[..], [only] if only.contains(rule)), "{rule}: {broken:?}");
        }
    }
}
