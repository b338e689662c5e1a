//! Claude Code records much in the user's role that the user did not say. This tells them apart.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::records::field;
use crate::conversation::{Event, Image, Message};
use crate::harness::wording::{self, within};

pub enum UserText {
    Prompt,
    /// Starts a turn, in words other than the user's.
    Trigger(Event),
    /// A slash command as it was typed. It is conversation only if it starts a turn.
    SlashCommand(String),
    CommandOutput,
    ShellInput(String),
    ShellOutput(String),
    Interruption,
    Filler,
}

pub fn classify(text: &str, origin: Option<&RawValue>) -> UserText {
    #[derive(Deserialize)]
    struct Origin {
        kind: String,
    }

    let inner = |tag| within(text, tag).unwrap_or_default();
    let starts = |prefix| text.starts_with(prefix);
    // A person's words may start with such a tag too, but then they go on after it.
    let is_markup = |tag| starts(tag) && text.trim_end().ends_with('>');
    let is_command = is_markup("<command-name>") || is_markup("<command-message>");
    let origin = field::<Origin>(origin).map(|origin| origin.kind);
    match origin.as_deref() {
        _ if is_command && text.contains("</command-name>") => {
            let typed = format!("{} {}", inner("command-name"), inner("command-args"));
            UserText::SlashCommand(typed.trim().to_owned())
        }
        _ if is_markup("<bash-input>") => UserText::ShellInput(inner("bash-input").to_owned()),
        _ if is_markup("<bash-stdout>") || is_markup("<bash-stderr>") => {
            let output = [inner("bash-stdout").trim_end(), inner("bash-stderr")].join("\n");
            UserText::ShellOutput(output.trim_start_matches('\n').to_owned())
        }
        Some("human") => UserText::Prompt,
        _ if starts("<task-notification>") => UserText::Trigger(task_report(text)),
        Some(_) => UserText::Trigger(told(Message::new(text))),
        None if starts("[Request interrupted by user") && text.ends_with(']') => {
            UserText::Interruption
        }
        None if is_markup("<local-command-") => UserText::CommandOutput,
        None if text == "/compact" || starts("/compact ") => UserText::Filler,
        None => UserText::Prompt,
    }
}

/// A block that the harness added to a prompt.
pub fn is_reminder(text: &str) -> bool {
    inside_reminder(text).is_some()
}

/// The text without the tag by which Claude Code marks its own words.
pub fn unwrapped(text: &str) -> &str {
    inside_reminder(text).unwrap_or(text).trim()
}

fn inside_reminder(text: &str) -> Option<&str> {
    let inside = text.trim().strip_prefix("<system-reminder>")?.strip_suffix("</system-reminder>");
    inside.filter(|inside| !inside.contains("</system-reminder>"))
}

fn task_report(notification: &str) -> Event {
    let parts = ["summary", "event", "result"].map(|tag| within(notification, tag));
    let report = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
    wording::background_report(if report.is_empty() { notification } else { &report })
}

/// Whether a hidden message is about Claude Code itself, or repeats what another record says.
pub fn is_hidden_filler(text: &str) -> bool {
    const STARTS: [&str; 16] = [
        "## Context Usage",
        "<local-command-",
        "Caveat: The messages below",
        "Continue from where you left off",
        "Output token limit hit",
        "The model for this session",
        "The previous response failed",
        "The session's working directory",
        "The user named this session",
        "This session is being continued from another machine",
        "Your tool call was malformed",
        "[Image source:",
        "[Image: ",
        "[Usage limit",
        "[Your previous response had no",
        "[structured-output-enforce]",
    ];
    let text = unwrapped(text);
    STARTS.iter().any(|start| text.starts_with(start))
}

/// The note for words of Claude Code's own.
pub fn told(mut message: Message) -> Event {
    message.text = match unwrapped(&message.text) {
        "" => "Claude Code showed its model these images.".to_owned(),
        text => format!("Claude Code told its model:\n{text}"),
    };
    Event::Note(message)
}

pub fn with_images(mut event: Event, images: Vec<Image>) -> Event {
    event.message_mut().images = images;
    event
}

/// The fields of a structure whose wording for the model is not recorded, one a line.
pub fn spelled_out(value: &Value) -> String {
    let labelled = |(name, value): (&String, &Value)| {
        let is_opaque = name == "type" || name == "data" || name.starts_with("encrypted_");
        let words = if is_opaque { String::new() } else { spelled_out(value) };
        match value {
            Value::Object(_) | Value::Array(_) => words,
            _ if words.is_empty() || name == "text" => words,
            _ => format!("{name}: {words}"),
        }
    };
    let mut lines: Vec<String> = match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.trim_end().to_owned()],
        Value::Array(items) => items.iter().map(spelled_out).collect(),
        Value::Object(fields) => fields.iter().map(labelled).collect(),
        other => vec![other.to_string()],
    };
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}
