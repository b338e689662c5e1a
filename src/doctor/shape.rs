//! The shape of a record: the names and types of its fields, and none of their values.

use serde_json::Value;

/// The fields whose values are shown, since they name a kind of record.
const KINDS: [&str; 3] = ["type", "subtype", "role"];
/// The fields whose inner fields are shown. Inside any other, even the names may come from a user
/// or a tool.
const STRUCTURAL: [&str; 7] =
    ["message", "content", "payload", "item", "attachment", "state", "error"];
const DEPTH: usize = 5;
const FIELDS: usize = 30;

/// Whether the text is a plain word, and so cannot be a path, an id or a token.
fn is_name(text: &str) -> bool {
    text.len() <= 40 && text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte))
}

pub fn of(record: &[u8]) -> String {
    serde_json::from_slice(record).map_or_else(|_| "not JSON".to_owned(), |it| shape(&it, DEPTH))
}

fn shape(value: &Value, depth: usize) -> String {
    let field = |(name, value): (&String, &Value)| match value.as_str() {
        _ if !is_name(name) => "…".to_owned(),
        Some(kind) if KINDS.contains(&&**name) && is_name(kind) => format!("{name}: {kind:?}"),
        _ if !STRUCTURAL.contains(&&**name) => format!("{name}: {}", shape(value, 0)),
        _ => format!("{name}: {}", shape(value, depth - 1)),
    };
    let listed = |mut parts: Vec<String>| {
        parts.dedup();
        parts.join(", ")
    };
    match value {
        Value::Null => "null".to_owned(),
        Value::Bool(_) => "bool".to_owned(),
        Value::Number(_) => "number".to_owned(),
        Value::String(_) => "string".to_owned(),
        Value::Array(_) if depth == 0 => "[…]".to_owned(),
        Value::Object(_) if depth == 0 => "{…}".to_owned(),
        Value::Array(items) => {
            format!("[{}]", listed(items.iter().take(3).map(|it| shape(it, depth - 1)).collect()))
        }
        Value::Object(all) => {
            format!("{{{}}}", listed(all.iter().take(FIELDS).map(field).collect()))
        }
    }
}
