//! Parses JSON of any shape in memory near that of its text.
//!
//! A parsed value takes 72 bytes or more, however short its text. So a list or an object with too
//! many values stays a string of its JSON, and what lies beside it is parsed as usual.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

const VALUE_LIMIT: usize = 400_000;
/// How many levels down the part with too many values is looked for. Each level reads the text
/// again.
const SEARCH_DEPTH: usize = 5;
/// A tool's arguments may nest this deep: the journal must be able to read them back.
const NESTING_LIMIT: usize = 100;

pub fn bounded_value(json: &str) -> Option<Value> {
    parse(json.trim_start(), VALUE_LIMIT, SEARCH_DEPTH)
}

/// Like [`bounded_value`], for JSON that must also be within the nesting limit.
pub fn shallow_value(json: &str) -> Option<Value> {
    fn depth(value: &Value) -> usize {
        let deepest = match value {
            Value::Array(items) => items.iter().map(depth).max(),
            Value::Object(fields) => fields.values().map(depth).max(),
            _ => None,
        };
        deepest.map_or(0, |deepest| deepest + 1)
    }
    bounded_value(json).filter(|value| depth(value) <= NESTING_LIMIT)
}

/// Every text in `value`, each on lines of its own. The types of blocks and the data of images are
/// left out.
pub fn texts_in(value: &Value) -> String {
    let inner: Vec<_> = match value {
        Value::String(text) => return text.clone(),
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => {
            let is_text = |name: &str| !["type", "source", "image_url"].contains(&name);
            fields.iter().filter(|(name, _)| is_text(name)).map(|(_, value)| value).collect()
        }
        _ => Vec::new(),
    };
    Vec::from_iter(inner.into_iter().map(texts_in)).join("\n")
}

/// Parses `json` into about `limit` values at most. The members of a larger list or object share
/// the limit evenly, for up to `levels` levels.
fn parse(json: &str, limit: usize, levels: usize) -> Option<Value> {
    let is_small = json.len() <= limit || !json.starts_with(['[', '{']);
    let ValueCount { all, direct } =
        if is_small { ValueCount::default() } else { count_values(json) };
    if all <= limit {
        return serde_json::from_str(json).ok();
    }
    if direct > limit || levels == 0 {
        return serde_json::from_str::<&RawValue>(json).ok().map(|raw| raw.get().into());
    }
    let inner = |raw: &RawValue| parse(raw.get(), limit / direct.max(1), levels - 1);
    if json.starts_with('[') {
        serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(inner).collect()
    } else {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        fields.into_iter().map(|(name, raw)| Some((name, inner(raw)?))).collect()
    }
}

/// At most how many values a list or an object has.
#[derive(Default)]
struct ValueCount {
    /// The values at any depth.
    all: usize,
    /// The list's items, or the object's fields.
    direct: usize,
}

fn count_values(json: &str) -> ValueCount {
    let mut count = ValueCount::default();
    let mut depth = 0_usize;
    let mut rest = json.as_bytes();
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'[' | b'{' | b',' => {
                depth += usize::from(*byte != b',');
                count.all += 1;
                count.direct += usize::from(depth == 1);
            }
            _ => {}
        }
    }
    count
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn too_many() -> Value {
        json!(vec![0; VALUE_LIMIT])
    }

    /// A long record around `list`, with a string that looks like many values.
    fn record_with(list: Value) -> Value {
        json!({ "a": [{ "many": list, "few": [1, 2] }], "text": "\",[".repeat(VALUE_LIMIT) })
    }

    // These compare with `assert!`, since `assert_eq!` would print megabytes.

    #[test]
    fn only_the_part_with_too_many_values_stays_text() {
        let parsed = bounded_value(&record_with(too_many()).to_string());
        assert!(parsed == Some(record_with(too_many().to_string().into())));
    }

    #[test]
    fn commas_in_a_string_do_not_count_as_values() {
        let record = record_with(json!([3]));
        assert!(bounded_value(&record.to_string()) == Some(record));
    }

    #[test]
    fn a_huge_list_that_is_malformed_is_refused() {
        assert_eq!(bounded_value(&too_many().to_string().replace(']', "")), None);
    }

    #[test]
    fn what_nests_too_deeply_is_refused() {
        assert_eq!(shallow_value(&format!("{}1{}", "[".repeat(101), "]".repeat(101))), None);
    }
}
