//! Finds the whole records in a line, even when a torn write left more or less than one there.

use memchr::memmem;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::lines::{LINE_LIMIT, Line};
use super::shallow_value;
use crate::harness::{Decoded, Unreadable};

pub enum Parsed<'a, T> {
    Record(T, Origin<'a>),
    /// A JSON object that does not have the expected shape.
    Unfamiliar(Origin<'a>),
    Corrupt(Unreadable),
}

/// Where a record came from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    line: &'a Line<'a>,
    pub json: &'a str,
}

impl<'a> Origin<'a> {
    pub fn of(line: &'a Line<'a>) -> Self {
        Self { line, json: &line.text }
    }

    /// Quarantines the whole line.
    pub fn unreadable(self, reason: impl Into<String>) -> Decoded {
        Decoded::Unreadable(self.quarantined(reason.into(), false))
    }

    pub fn offset(self) -> u64 {
        self.line.offset
    }

    fn quarantined(self, reason: String, is_corrupt: bool) -> Unreadable {
        let Line { offset, length, raw, .. } = *self.line;
        Unreadable {
            reason,
            is_corrupt,
            offset,
            length,
            raw: (!raw.is_empty()).then(|| raw.to_vec()),
        }
    }
}

pub fn parse_lines<'a, T: Deserialize<'a>>(lines: &'a [Line<'a>]) -> Vec<Parsed<'a, T>> {
    let mut parsed = Vec::with_capacity(lines.len());
    for line in lines {
        let origin = Origin::of(line);
        let corrupt =
            |reason: String, is_corrupt| Parsed::Corrupt(origin.quarantined(reason, is_corrupt));
        if line.raw.is_empty() {
            parsed.push(corrupt(format!("the line is over {} MiB", LINE_LIMIT >> 20), false));
        } else if line.text.starts_with('{')
            && let Ok(record) = serde_json::from_str(&line.text)
        {
            parsed.push(Parsed::Record(record, origin));
        } else {
            parsed.extend(salvage(&line.text).into_iter().map(|piece| match piece {
                Some(json) => match serde_json::from_str(json) {
                    Ok(record) => Parsed::Record(record, Origin { line, json }),
                    Err(_) => Parsed::Unfamiliar(Origin { line, json }),
                },
                None => corrupt("the line is not a complete JSON record".to_owned(), true),
            }));
        }
    }
    parsed
}

/// Each record as a JSON object, or the [`Decoded::Unreadable`] that reports why it is not one.
pub fn values<'a>(
    lines: &'a [Line<'a>],
) -> impl Iterator<Item = Result<(Value, Origin<'a>), Box<Decoded>>> {
    parse_lines::<IgnoredAny>(lines).into_iter().map(|parsed| match parsed {
        Parsed::Record(_, origin) | Parsed::Unfamiliar(origin) => {
            match shallow_value(origin.json) {
                Some(record @ Value::Object(_)) => Ok((record, origin)),
                _ => Err(origin.unreadable("the record is too large, or nests too deeply").into()),
            }
        }
        Parsed::Corrupt(line) => Err(Decoded::Unreadable(line).into()),
    })
}

/// The whole objects at the line's start and end, with `None` for a fragment between them.
fn salvage(line: &str) -> Vec<Option<&str>> {
    let LeadingObjects { objects, rest: fragment, .. } = leading_objects(line);
    let mut pieces: Vec<_> = objects.into_iter().map(Some).collect();
    if !fragment.is_empty() {
        pieces.push(None);
        pieces.extend(trailing_records(fragment).into_iter().map(Some));
    }
    pieces
}

/// The whole records that were appended to the torn record at the start of `fragment`.
fn trailing_records(fragment: &str) -> Vec<&str> {
    // Bounds the search, which could otherwise be quadratic in the line's length.
    let mut effort = 8 * fragment.len() + 4096;
    for start in memmem::find_iter(fragment.as_bytes(), b"{\"").filter(|&start| start > 0) {
        let LeadingObjects { objects, rest, scanned } = leading_objects(&fragment[start..]);
        // An object that follows a field's name is probably the torn record's last value.
        let is_value = fragment[..start].ends_with("\":")
            && !objects.iter().any(|object| looks_like_record(object));
        if rest.is_empty() && !is_value {
            return objects;
        }
        let Some(left) = effort.checked_sub(scanned + 1) else { break };
        effort = left;
    }
    Vec::new()
}

fn looks_like_record(object: &str) -> bool {
    object.contains("\"timestamp\"") || object.contains("\"uuid\"")
}

/// The whole JSON objects that a text starts with.
struct LeadingObjects<'a> {
    objects: Vec<&'a str>,
    /// The text after the last whole object.
    rest: &'a str,
    /// How many bytes the parser had to read.
    scanned: usize,
}

fn leading_objects(text: &str) -> LeadingObjects<'_> {
    let mut objects = Vec::new();
    let mut rest = text;
    while rest.starts_with('{') {
        let mut values = Deserializer::from_str(rest).into_iter::<&RawValue>();
        match values.next() {
            Some(Ok(object)) => objects.push(object.get()),
            Some(Err(error)) => {
                let scanned = text.len() - rest.len() + error.column();
                return LeadingObjects { objects, rest, scanned };
            }
            None => break,
        }
        rest = rest[values.byte_offset()..].trim_start_matches([' ', '\0', '\r']);
    }
    LeadingObjects { objects, rest, scanned: text.len() - rest.len() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_records_are_found_beside_a_fragment() {
        let whole = r#"{"type":"a","uuid":"1","inner":{"type":"b"}}"#;
        assert_eq!(salvage(&format!("{whole}{whole}")), [Some(whole), Some(whole)]);
        assert_eq!(salvage(&format!(r#"{{"type":"respo{whole}"#)), [None, Some(whole)]);
        assert_eq!(salvage(&format!(r#"{{"a":{whole}"#)), [None, Some(whole)]);
        assert_eq!(salvage(&format!(r#"{whole}{{"ty"#)), [Some(whole), None]);
    }

    #[test]
    fn a_line_without_a_whole_record_is_one_fragment() {
        assert_eq!(salvage(r#"{"type":"a","inner":{"type":"b"}"#), [None]);
        assert_eq!(salvage("[1]"), [None]);
    }

    #[test]
    fn a_hostile_line_is_given_up_on() {
        assert_eq!(salvage(&r#"{"a":"#.repeat(200_000)), [None]);
    }
}
