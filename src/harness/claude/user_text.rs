//! Claude Code records much in the user's role that the user did not say. This tells them apart.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::records::{Content, field};
use crate::conversation::{Event, Image, Message};
use crate::harness::wording::{self, within};

pub enum UserText {
    Prompt,
    /// Starts a turn, in words other than the user's.
    Trigger(Event),
    /// A slash command as it was typed. It is conversation only if an expansion follows.
    SlashCommand(String),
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
        Some(_) => UserText::Trigger(Event::note(format!("Claude Code told its model:\n{text}"))),
        None if starts("[Request interrupted by user") && text.ends_with(']') => {
            UserText::Interruption
        }
        None if is_markup("<local-command-") || text == "/compact" || starts("/compact ") => {
            UserText::Filler
        }
        None => UserText::Prompt,
    }
}

/// A block that the harness added to a prompt.
pub fn is_reminder(text: &str) -> bool {
    let text = text.trim();
    let inside = text
        .strip_prefix("<system-reminder>")
        .and_then(|rest| rest.strip_suffix("</system-reminder>"));
    inside.is_some_and(|inside| !inside.contains("</system-reminder>"))
}

fn task_report(notification: &str) -> Event {
    let parts = ["summary", "result"].map(|tag| within(notification, tag));
    let report = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
    wording::background_report(if report.is_empty() { notification } else { &report })
}

/// The conversation in an `attachment` record, if there is any.
pub fn attachment(raw: &RawValue) -> Result<Option<Event>, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Attachment<'a> {
        #[serde(rename = "type")]
        kind: String,
        #[serde(borrow)]
        prompt: Option<&'a RawValue>,
        #[serde(borrow)]
        origin: Option<&'a RawValue>,
    }

    let Some(attached) = field::<Attachment>(Some(raw)) else { return Ok(None) };
    match attached.kind.as_str() {
        "queued_command" => {
            let content: Content = field(attached.prompt).ok_or("a queued prompt has no text")?;
            let mut message = Message::default();
            for block in content.0 {
                block.add_to(&mut message).map_err(|kind| format!("unknown block {kind:?}"))?;
            }
            Ok(match classify(&message.text, attached.origin) {
                UserText::Trigger(event) => Some(event),
                _ => Some(Event::Prompt(message)),
            })
        }
        "file" | "directory" => Ok(field(Some(raw)).map(|attached| attached_file(&attached))),
        _ => Ok(None),
    }
}

fn attached_file(attached: &Value) -> Event {
    let name = attached["filename"].as_str().or(attached["path"].as_str()).unwrap_or("A file");
    let (content, file) = (&attached["content"], &attached["content"]["file"]);
    let mut note = Message::new(format!("{name} was attached."));
    match (
        file["content"].as_str().or(content.as_str()),
        file["type"].as_str(),
        file["base64"].as_str(),
    ) {
        (Some(text), ..) => note.add_line(text),
        (None, Some(media_type), Some(base64)) => {
            note.images
                .push(Image { media_type: media_type.to_owned(), base64: base64.to_owned() });
        }
        _ => note.add_line("Its content cannot be shown here; read the file if it matters."),
    }
    Event::Note(note)
}
