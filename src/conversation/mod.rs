//! The conversation in a form that belongs to no harness.
//!
//! The journal stores these types as JSON, so their serialised form may only grow.

pub(crate) mod command;
mod folding;
mod hunk;
mod key;
mod origin;
mod text;
mod tokens;
mod tool;

use serde::{Deserialize, Serialize};

pub(crate) use folding::{fold, fold_to_bytes, unfolded_offset};
pub use hunk::Hunk;
pub(crate) use key::Key;
pub(crate) use origin::Origin;
pub(crate) use text::{approximate, caption, counted, cut_middle, headline};
pub(crate) use tokens::{bytes_for, tokens_in, tokens_in_json};
pub use tool::{Outcome, PlanStep, StepStatus, Tool, ToolUse};

/// Starts the text that tandem itself says to a model.
pub(crate) const TANDEM_TAG: &str = "[tandem]";

/// How many tokens an image takes. The APIs scale a large image down before they count it.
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
    /// What the model was told besides prompts and results: an attachment, an interruption, a
    /// report.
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

    pub(crate) fn tokens(&self) -> u64 {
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

    pub(crate) fn is_parallel_call(&self) -> bool {
        matches!(self, Self::Tool(used) if used.is_parallel)
    }

    pub(crate) fn note(text: impl Into<String>) -> Self {
        Self::Note(Message::new(text))
    }

    /// An estimate of the room that the event takes in a model's window.
    pub(crate) fn tokens(&self) -> u64 {
        // What the APIs wrap around a message, or around a call and its result.
        let framing = match self {
            Self::Tool(used) => 60 + used.tool.tokens(),
            _ => 25,
        };
        framing + self.message().tokens()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_of_events_is_pinned() {
        let stored = [
            r#"{"prompt":{"text":"a","images":[{"media_type":"image/png","base64":"AA=="}]}}"#,
            r#"{"answer":{"text":"b"}}"#,
            r#"{"note":{"text":"c"}}"#,
            r#"{"compaction":{"text":"d"}}"#,
            r#"{"tool":{"tool":{"shell":{"command":"ls","workdir":null}},"outcome":{"output":{"text":""},"failed":true,"exit_code":2}}}"#,
            r#"{"tool":{"tool":{"delete":{"path":"f"}},"outcome":{"output":{"text":""},"failed":false,"exit_code":null},"is_parallel":true}}"#,
        ];
        for json in stored {
            let event: Event = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&event).unwrap(), json);
        }
    }

    #[test]
    fn the_stored_form_of_tools_is_pinned() {
        let tools = [
            r#"{"read":{"path":"f","first_line":1,"line_count":null}}"#,
            r#"{"write":{"path":"f","content":"x"}}"#,
            r#"{"edit":{"path":"f","hunks":[{"old_start":1,"new_start":1,"lines":["-a","+b"]}],"moved_to":null}}"#,
            r#"{"delete":{"path":"f"}}"#,
            r#"{"plan":{"steps":[{"text":"s","status":"in_progress"}]}}"#,
            r#"{"other":{"name":"n","input":{"a":1}}}"#,
        ];
        for json in tools {
            let tool: Tool = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&tool).unwrap(), json);
        }
    }
}
