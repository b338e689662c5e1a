//! Takes the vendors' texts and this machine's paths out of a transcript, and keeps its structure.

use serde_json::{Value, json};

const STAND_IN: &str = "[vendor text]";
/// No scenario says anything this long, so a longer line of prose is the vendor's.
const LONGEST_LINE: usize = 160;
const KEPT_OF_A_LINE: usize = 60;

/// The attachments that come from the user. Of the others only the type stays.
const USERS_ATTACHMENTS: [&str; 3] = ["file", "directory", "queued_command"];
/// Claude's records without a `uuid` that tell which conversation the file holds.
const CLAUDE_POINTERS: [&str; 3] = ["last-prompt", "relocated", "custom-title"];

/// `paths` pairs each local path with its replacement.
pub fn transcript(harness: &str, text: &str, paths: &[(String, &str)]) -> String {
    let mut scrubbed = String::new();
    for line in text.lines() {
        let line = paths.iter().fold(line.to_owned(), |line, (from, to)| line.replace(from, to));
        let mut record: Value = serde_json::from_str(&line).unwrap();
        if harness == "codex" {
            codex_record(&mut record);
        } else if record.get("uuid").is_some() {
            claude_record(&mut record);
        } else if !is_one_of(&record["type"], &CLAUDE_POINTERS) {
            continue;
        }
        shorten_prose(&mut record);
        scrubbed += &format!("{record}\n");
    }
    scrubbed
}

fn claude_record(record: &mut Value) {
    record.as_object_mut().unwrap().retain(|key, _| !key.starts_with("rendered"));
    if let Some(attachment) = record.get_mut("attachment")
        && !is_one_of(&attachment["type"], &USERS_ATTACHMENTS)
    {
        keep_only(attachment, &["type"]);
    }
    if let Some(usage) = record.pointer_mut("/message/usage") {
        usage.as_object_mut().unwrap().retain(|key, _| key.ends_with("_tokens"));
    }
}

fn codex_record(record: &mut Value) {
    let kind = record["type"].as_str().unwrap().to_owned();
    let payload = &mut record["payload"];
    match (kind.as_str(), payload["type"].as_str()) {
        ("session_meta", _) => payload["base_instructions"] = json!({ "text": STAND_IN }),
        ("turn_context", _) => keep_only(payload, &["turn_id", "cwd", "model"]),
        ("world_state" | "token_usage_record", _) => keep_only(payload, &[]),
        ("event_msg", Some("thread_settings_applied")) => keep_only(payload, &["type"]),
        ("event_msg", Some("token_count")) => {
            keep_only(&mut payload["info"], &["last_token_usage", "model_context_window"]);
        }
        ("response_item", _) => codex_item(payload),
        ("compacted", _) => {
            let history = payload["replacement_history"].as_array_mut();
            history.into_iter().flatten().for_each(codex_item);
        }
        _ => {}
    }
}

fn codex_item(item: &mut Value) {
    if let Some(tools) = item.get_mut("tools") {
        *tools = json!([]);
    } else if item["role"] == "developer" {
        keep_only(item, &["type", "role"]);
        item["content"] = json!([{ "type": "input_text", "text": STAND_IN }]);
    }
}

fn shorten_prose(value: &mut Value) {
    match value {
        Value::String(text) => {
            *text = text.split('\n').map(shorten_line).collect::<Vec<_>>().join("\n");
        }
        Value::Array(items) => items.iter_mut().for_each(shorten_prose),
        Value::Object(fields) => fields.values_mut().for_each(shorten_prose),
        _ => {}
    }
}

/// Code, JSON and base64 stay whole.
fn shorten_line(line: &str) -> String {
    if line.len() > LONGEST_LINE && line.contains(' ') && !line.contains(['{', '}']) {
        format!("{} {STAND_IN}", &line[..line.floor_char_boundary(KEPT_OF_A_LINE)])
    } else {
        line.to_owned()
    }
}

fn keep_only(object: &mut Value, keys: &[&str]) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| keys.contains(&key.as_str()));
    }
}

fn is_one_of(value: &Value, names: &[&str]) -> bool {
    value.as_str().is_some_and(|name| names.contains(&name))
}
