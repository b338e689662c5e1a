//! Takes an error apart into its sentences and its fields, however they were nested.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::words::{pattern, plain_words};

/// The fields that hold a sentence for people.
const SENTENCES: [&str; 7] =
    ["message", "msg", "detail", "error", "raw", "error description", "error message"];
/// A field whose name ends in one of these words holds a provider's name for the error.
const KINDS: [&str; 6] = ["type", "errortype", "code", "status", "reason", "name"];
/// The fields in which a refusal quotes the request. Words of a limit there are the user's own.
const QUOTATIONS: [&str; 4] = ["input", "messages", "request", "flagged input"];
/// An error says what it is at its start, so these bounds lose little, and keep a huge error from
/// costing time.
const MAX_TEXT: usize = 8 << 10;
const MAX_FIELDS: usize = 256;
const MAX_DEPTH: usize = 16;
/// How many opening braces of a text are tried as JSON, and how many items of a list are read.
const MAX_OPENINGS: usize = 16;

/// A field of JSON that was cut off or escaped, or of a Python dictionary.
static LOOSE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"([A-Za-z_-]+) \\*["'] \s*:\s* (?: \\*["'] ([^"'\\]*) | ([\d.]+) )"#)
});

pub struct Field {
    /// The field's name, normalised by [`plain_words`].
    pub name: String,
    pub value: String,
}

impl Field {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: plain_words(name), value: value.to_owned() }
    }

    pub fn has_word(&self, word: &str) -> bool {
        format!(" {} ", self.name).contains(&format!(" {word} "))
    }
}

#[derive(Default)]
pub struct Parts {
    /// For the user: what the harness shows, with JSON replaced by its sentences, and then any
    /// sentence of the provider's that the harness has left out.
    pub message: String,
    /// Each sentence and each name for the error, on a line of its own.
    pub words: String,
    pub fields: Vec<Field>,
}

impl Parts {
    pub fn of(message: &str, details: &[&Value]) -> Self {
        let mut parts = Self::default();
        let mut shown = parts.add_text(message, 0);
        if shown.is_empty() {
            message.clone_into(&mut shown);
        }
        for detail in details {
            let sentences = parts.add_value("", detail, 0);
            add_sentence(&mut shown, &sentences);
        }
        Self { message: shown, ..parts }
    }

    /// Takes in a text, and returns it with each piece of JSON replaced by its sentences.
    fn add_text(&mut self, text: &str, depth: usize) -> String {
        let mut shown = String::new();
        let mut taken = 0;
        for (start, _) in text.match_indices('{').take(MAX_OPENINGS) {
            if start < taken {
                continue;
            }
            let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
            let Some(Ok(value)) = values.next() else { continue };
            let before = &text[taken..start];
            self.add_prose(before);
            shown.push_str(before);
            taken = start + values.byte_offset();
            let sentences = self.add_value("", &value, depth + 1);
            if sentences.is_empty() {
                shown.push_str(&text[start..taken]);
            } else if !shown.contains(&sentences) {
                shown.push_str(&sentences);
            }
        }
        self.add_prose(&text[taken..]);
        shown + &text[taken..]
    }

    /// Takes in text that is not well-formed JSON, and any fields that can still be made out in it.
    fn add_prose(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_TEXT.saturating_sub(self.words.len()))];
        for found in LOOSE_FIELD.captures_iter(text) {
            let value = found.get(2).or(found.get(3)).map_or("", |value| value.as_str());
            self.add_field(Field::new(&found[1], value));
        }
        if !text.is_empty() {
            self.words.push_str(text);
            self.words.push('\n');
        }
    }

    fn add_field(&mut self, field: Field) {
        if self.fields.len() < MAX_FIELDS {
            self.fields.push(field);
        }
    }

    /// Takes in the value of the field `name`, and returns the sentences in it.
    fn add_value(&mut self, name: &str, value: &Value, depth: usize) -> String {
        let name = plain_words(name);
        let mut sentences = String::new();
        match value {
            _ if depth > MAX_DEPTH || QUOTATIONS.contains(&&*name) => {}
            Value::Object(fields) => {
                for (name, value) in fields.iter().take(MAX_FIELDS) {
                    add_sentence(&mut sentences, &self.add_value(name, value, depth + 1));
                }
            }
            Value::Array(items) => {
                for item in items.iter().take(MAX_OPENINGS) {
                    add_sentence(&mut sentences, &self.add_value(&name, item, depth + 1));
                }
            }
            Value::String(text) if SENTENCES.contains(&&*name) => {
                sentences = self.add_text(text, depth);
            }
            // A whole body. If it is not JSON it may be a page of HTML, so it is judged but not shown.
            Value::String(text) if name.is_empty() => match serde_json::from_str(text) {
                Ok(body) => sentences = self.add_value("", &body, depth + 1),
                Err(_) => {
                    self.add_text(text, depth);
                }
            },
            Value::String(text) => {
                if KINDS.iter().any(|kind| name.rsplit(' ').next() == Some(kind)) {
                    self.add_prose(text);
                }
                self.add_field(Field { name, value: text.clone() });
            }
            Value::Number(number) => self.add_field(Field { name, value: number.to_string() }),
            Value::Bool(_) | Value::Null => {}
        }
        sentences
    }
}

fn add_sentence(text: &mut String, sentence: &str) {
    if !text.contains(sentence) {
        if !text.is_empty() {
            text.push_str(" · ");
        }
        text.push_str(sentence);
    }
}
