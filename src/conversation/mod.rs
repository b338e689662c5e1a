//! The conversation in a form that belongs to no harness.
//!
//! The journal stores these types as JSON, so their serialised form may only grow.

mod folding;
mod hunk;
mod key;
mod tokens;
mod tool;

use serde::{Deserialize, Serialize};

pub(crate) use folding::{fold, fold_to_bytes, unfolded_offset};
pub use hunk::Hunk;
pub(crate) use key::Key;
pub(crate) use tokens::{bytes_for, tokens_in, tokens_in_json};
pub use tool::{Outcome, PlanStep, StepStatus, Tool, ToolUse};

/// What an image takes of a window. The APIs scale a large one down before they count it.
pub(crate) const IMAGE_TOKENS: std::ops::RangeInclusive<u64> = 1600..=2500;

/// One thing that happened in a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The user's words.
    Prompt(Message),
    /// The model's words.
    Answer(Message),
    /// A tool call together with its result, so that neither can travel alone.
    Tool(ToolUse),
    /// What the model was told by neither of the two: an attachment, an interruption, a report.
    Note(Message),
    /// A summary that stands in for everything before it.
    Compaction(Message),
}

/// Text, and the images that came with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// The words.
    pub text: String,
    /// The images, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

pub(crate) const PDF: &str = "application/pdf";

/// An image or a PDF, held inline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// For example `image/png`.
    pub media_type: String,
    /// The file's bytes in standard base64.
    pub base64: String,
}

impl Image {
    pub(crate) fn tokens(&self) -> u64 {
        let (least, most) = IMAGE_TOKENS.into_inner();
        (self.base64.len() as u64 / 150).clamp(least, most)
    }
}

impl Message {
    /// A message without images.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && self.images.is_empty()
    }

    /// Adds `text` on a line of its own.
    pub(crate) fn add_line(&mut self, text: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text.push_str(text);
    }

    fn tokens(&self) -> u64 {
        tokens_in(&self.text) + self.images.iter().map(Image::tokens).sum::<u64>()
    }
}

impl Event {
    /// The event's text and images. For a tool, these are its result.
    pub fn message(&self) -> &Message {
        match self {
            Self::Prompt(message)
            | Self::Answer(message)
            | Self::Note(message)
            | Self::Compaction(message) => message,
            Self::Tool(used) => &used.outcome.output,
        }
    }

    /// Like [`Event::message`], for changing it.
    pub fn message_mut(&mut self) -> &mut Message {
        match self {
            Self::Prompt(message)
            | Self::Answer(message)
            | Self::Note(message)
            | Self::Compaction(message) => message,
            Self::Tool(used) => &mut used.outcome.output,
        }
    }

    pub(crate) fn note(text: impl Into<String>) -> Self {
        Self::Note(Message::new(text))
    }

    /// An estimate of the room that the event takes in a model's window.
    pub(crate) fn tokens(&self) -> u64 {
        let around = match self {
            Self::Tool(used) => 60 + used.tool.tokens(),
            _ => 25,
        };
        around + self.message().tokens()
    }
}

/// The first line that is not blank, in at most `width` characters.
pub(crate) fn headline(text: &str, width: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    match line.char_indices().nth(width) {
        Some(_) => line.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        None => line.to_owned(),
    }
}

/// A note's one line on a screen. A first line that only introduces the next is joined to it.
pub(crate) fn caption(note: &str) -> String {
    let mut caption = String::new();
    for line in note.lines().map(str::trim).filter(|line| !line.is_empty()).take(4) {
        caption.push_str(&headline(line, 200));
        if !line.ends_with(':') {
            break;
        }
        caption.push(' ');
    }
    headline(caption.trim_end_matches([':', ' ']), 200)
}

/// Shortens `text` to about `bytes`, keeping its start and end, and says so with `remark`.
pub(crate) fn cut_middle(text: &mut String, bytes: usize, remark: &str) {
    if text.len() > bytes.saturating_add(100) {
        let start = text.floor_char_boundary(bytes / 2);
        let end = text.ceil_char_boundary(text.len() - bytes / 2);
        let notice = format!("\n[tandem] {} bytes left out here; {remark}.\n", end - start);
        *text = [&text[..start], &notice, &text[end..]].concat();
    }
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned() {
        let stored = [
            r#"{"prompt":{"text":"a","images":[{"media_type":"image/png","base64":"AA=="}]}}"#,
            r#"{"answer":{"text":"b"}}"#,
            r#"{"note":{"text":"c"}}"#,
            r#"{"compaction":{"text":"d"}}"#,
            r#"{"tool":{"tool":{"shell":{"command":"ls","workdir":null}},"outcome":{"output":{"text":""},"failed":true,"exit_code":2}}}"#,
        ];
        let tools = [
            r#"{"read":{"path":"f","first_line":1,"line_count":null}}"#,
            r#"{"write":{"path":"f","content":"x"}}"#,
            r#"{"edit":{"path":"f","hunks":[{"old_start":1,"new_start":1,"lines":["-a","+b"]}],"moved_to":null}}"#,
            r#"{"delete":{"path":"f"}}"#,
            r#"{"plan":{"steps":[{"text":"s","status":"in_progress"}]}}"#,
            r#"{"other":{"name":"n","input":{"a":1}}}"#,
        ];
        for json in stored {
            let event: Event = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&event).unwrap(), json);
        }
        for json in tools {
            let tool: Tool = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&tool).unwrap(), json);
        }
    }

    #[test]
    fn a_headline_is_one_short_line() {
        assert_eq!(headline("\n größer als\nmore", 6), "größe…");
        assert_eq!(headline("fits", 4), "fits");
    }
}
