//! Turns opencode 2's messages into events.

use std::path::Path;

use base64::Engine;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rows::Message as Row;
use super::{failure, tools};
use crate::conversation::{Event, Image, Key, Message, Tool, ToolUse, tokens_in};
use crate::harness::alternation::{self, Tail};
use crate::harness::calls::{self, Background, Source};
use crate::harness::opencode::rows::{CUT, OPENING_NOTE};
use crate::harness::opencode::working_state::PLAN;
use crate::harness::provider_error::models_of;
use crate::harness::{Decoded, Found, Restriction, StateRecord, Turn, WorkingState, wording};

/// How the hidden messages start that bind only its own model, or repeat another row.
const FILLER: [&str; 4] = [
    "<system-reminder>\nYou are in Plan mode",
    "<system-reminder>\nYou are NO LONGER in Plan mode",
    "The following shell command was executed by the user",
    "The server restarted",
];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoder {
    pub turn: Turn,
    pub background: Background,
    /// The models of the provider that answered last.
    models: Option<String>,
    pub tail: Tail,
}

pub fn is_final(row: &Row) -> bool {
    match &*row.kind {
        "assistant" => !row.data["time"]["completed"].is_null() && row.data["retry"].is_null(),
        _ => row.data["status"] != "running",
    }
}

impl Decoder {
    /// `kept` is what a compaction leaves verbatim.
    pub fn message(&mut self, row: &Row, cwd: &Path, kept: Vec<Key>, out: &mut Vec<Decoded>) {
        // A fork gives every row a new id, and keeps times and order.
        let own = Key::of(format!("opencode 2/{}/{}", row.created, row.seq));
        let (key, copy_of) =
            row.label().map_or((own, None), |(key, original)| (key, Some(original)));
        let (data, source) =
            (&row.data, Source { key, copy_of, at: Timestamp::from_millisecond(row.created).ok() });
        let text = |field: &str| data[field].as_str().unwrap_or_default();
        let opening =
            |event| Decoded::Event(Found { anchor: Some(row.id.clone()), ..source.found(event) });
        if copy_of.is_some() {
            self.turn = Turn::Ended;
        }
        self.follow_tail(row, copy_of.is_some());
        match &*row.kind {
            _ if data.is_null() => out.push(row.unreadable("the message has an unfamiliar shape")),
            _ if copy_of == Some(alternation::FILLER) => {}
            "idle" if copy_of == Some(OPENING_NOTE) => {
                let note = data["metadata"]["tandem"]["openingNote"].as_str().unwrap_or_default();
                out.push(Decoded::OpeningNote(note.to_owned()));
            }
            "user" if copy_of.is_some() => copied_user_message(row, source, out),
            "user" => {
                let (said, beside) = users_words(row, out);
                self.turn = Turn::Running;
                out.push(opening(Event::Prompt(said)));
                out.extend(
                    (!beside.is_blank()).then(|| source.part("beside").event(Event::Note(beside))),
                );
            }
            "synthetic" if copy_of == Some(OPENING_NOTE) => {
                out.push(Decoded::OpeningNote(text("text").to_owned()))
            }
            "synthetic" | "skill" => {
                self.background.end(data["metadata"]["shellID"].as_str().unwrap_or_default());
                let is_filler = FILLER.iter().any(|start| text("text").starts_with(start));
                out.extend((!is_filler).then(|| source.event(Event::note(text("text")))));
            }
            "shell" => {
                out.push(opening(wording::user_command(
                    text("command"),
                    data["output"]["output"].as_str().unwrap_or_default(),
                )));
            }
            "assistant" => self.answer(row, source, cwd, out),
            "compaction" if text("status") != "completed" || text("summary").trim().is_empty() => {}
            "compaction" if copy_of == Some(CUT) => {
                out.push(Decoded::Cut {
                    digest: text("summary").to_owned(),
                    tokens: tokens_in(text("summary")),
                });
            }
            "compaction" => {
                let mut summary = Message::new(text("summary"));
                // Unless it keeps the latest steps as they were, it quotes them here.
                if let Some(recent) =
                    data["metadata"]["recent"].as_str().filter(|it| !it.is_empty())
                {
                    summary.add_line(&format!("\nThe latest steps:\n{recent}"));
                }
                out.push(Decoded::Event(Found {
                    kept,
                    ..source.found(Event::Compaction(summary))
                }));
            }
            "idle" if text("outcome") == "failed" => {
                let failure = failure::read(&data["error"], source.at, self.models.clone());
                self.turn = Turn::Failed(failure.clone());
                out.push(Decoded::Failed(failure));
            }
            "idle" => {
                self.turn = Turn::Ended;
                out.extend(
                    (text("outcome") == "interrupted")
                        .then(|| source.event(wording::interruption())),
                );
            }
            "agent-switched" | "model-switched" => self.see_choices(data, source, out),
            "location-switched" => {
                if let Some(folder) = data["location"]["directory"].as_str() {
                    let folder = WorkingState::Folder(folder.into());
                    out.push(Decoded::WorkingState(folder, StateRecord::Named(source.key)));
                }
            }
            // A change in its own instructions.
            "system" => {}
            _ if data["text"].is_null() && data["content"].is_null() => {
                out.push(Decoded::skipped(&data.to_string()))
            }
            kind => out.push(row.unreadable(format!("unknown message {kind:?}"))),
        }
    }

    fn follow_tail(&mut self, row: &Row, is_copy: bool) {
        let unanswered = Tail::unanswered(is_copy);
        let has_part = |kind: &str| {
            row.data["content"].as_array().into_iter().flatten().any(|part| part["type"] == kind)
        };
        self.tail = match &*row.kind {
            "user" | "synthetic" | "skill" | "shell" | "location-switched" => unanswered,
            "compaction" if row.data["status"] == "completed" => unanswered,
            "assistant" if has_part("tool") => unanswered,
            "assistant" if has_part("text") => Tail::Answered,
            _ => self.tail,
        };
    }

    fn see_choices(&mut self, data: &Value, source: Source, out: &mut Vec<Decoded>) {
        if let Some(agent) = data["agent"].as_str() {
            let mode = WorkingState::Mode((agent == PLAN).then_some(Restriction::Plan));
            out.push(Decoded::WorkingState(mode, StateRecord::Named(source.key)));
        }
        if let Some((models, name)) =
            models_of(&data["model"]["providerID"]).zip(data["model"]["id"].as_str())
        {
            out.push(Decoded::Model(format!("{models}{name}")));
            self.models = Some(models);
        }
    }

    fn answer(&mut self, row: &Row, source: Source, cwd: &Path, out: &mut Vec<Decoded>) {
        if source.copy_of.is_none() {
            self.see_choices(&row.data, source, out);
            self.turn = Turn::Running;
        }
        let start = out.len();
        for (nth, part) in row.data["content"].as_array().into_iter().flatten().enumerate() {
            // One message may copy several events.
            let label = row.data["metadata"]["tandem"]["parts"][nth].as_str();
            let copy_of = label.and_then(Key::minted_in).or(source.copy_of);
            let source = Source { copy_of, ..source.part(nth) };
            match (part["type"].as_str(), part["text"].as_str()) {
                (Some("reasoning"), _) => {}
                (Some("text"), Some(text)) => {
                    out.extend(
                        (!text.trim().is_empty())
                            .then(|| source.event(Event::Answer(Message::new(text)))),
                    );
                }
                (Some("tool"), _) if part["name"].is_string() => {
                    let (about, mut files) = (
                        &part["state"]["metadata"],
                        part["state"]["content"].as_array().into_iter().flatten(),
                    );
                    if files.any(|it| it["type"] != "text" && tools::image(it).is_none()) {
                        out.push(row.unreadable("a tool's attachment is not an inline image"));
                    }
                    let events = calls::events_of(tools::decode(part, cwd), source.copy_of);
                    for (nth, event) in events.into_iter().enumerate() {
                        if let Event::Tool(ToolUse { tool: Tool::Shell { command, .. }, .. }) =
                            &event
                            && let Some(shell) = about["shellID"].as_str()
                            && about["status"] == "running"
                        {
                            self.background.start(shell, command, source.key);
                        }
                        out.push(source.part(nth).event(event));
                    }
                }
                (kind, _) => {
                    out.push(row.unreadable(format!("unknown part {:?}", kind.unwrap_or_default())))
                }
            }
        }
        calls::Reply::default().mark(&mut out[start..], false);
        out.extend(crate::harness::opencode::decode::usage(&row.data["tokens"]));
    }
}

/// A prompt or a note that tandem wrote, and the notes that share its message. The text of each of
/// those is a file, which its images follow.
fn copied_user_message(row: &Row, source: Source, out: &mut Vec<Decoded>) {
    let label = &row.data["metadata"]["tandem"];
    let notes = label["notes"].as_array().map_or(&[][..], Vec::as_slice);
    let text = Message::new(row.data["text"].as_str().unwrap_or_default());
    let mut copy = if label["note"] == true {
        source.found(Event::Note(text))
    } else {
        Found { anchor: Some(row.id.clone()), ..source.found(Event::Prompt(text)) }
    };
    let mut notes = notes.iter().peekable();
    for (nth, file) in row.data["files"].as_array().into_iter().flatten().enumerate() {
        let field = |name: &str| file[name].as_str().unwrap_or_default();
        if let Some(note) = notes.next_if(|note| note["file"] == nth) {
            let bytes = base64::engine::general_purpose::STANDARD.decode(field("data"));
            let event = Event::note(String::from_utf8_lossy(&bytes.unwrap_or_default()));
            let copy_of = note["id"].as_str().and_then(Key::minted_in);
            let next = Source { copy_of, ..source.part(nth) }.found(event);
            out.push(Decoded::Event(std::mem::replace(&mut copy, next)));
        } else {
            let image = Image { media_type: field("mime").into(), base64: field("data").into() };
            copy.event.message_mut().images.push(image);
        }
    }
    out.push(Decoded::Event(copy));
}

/// What the user said, and the files and skills that opencode gave the model beside it.
fn users_words(row: &Row, out: &mut Vec<Decoded>) -> (Message, Message) {
    let (mut said, mut beside) =
        (Message::new(row.data["text"].as_str().unwrap_or_default()), Message::default());
    for file in row.data["files"].as_array().into_iter().flatten() {
        let (kind, data) =
            (file["mime"].as_str().unwrap_or_default(), file["data"].as_str().unwrap_or_default());
        if tools::is_image(kind) && !data.is_empty() {
            said.images.push(Image { media_type: kind.to_owned(), base64: data.to_owned() });
        } else if let Ok(bytes) = base64::engine::general_purpose::STANDARD.decode(data)
            && let Ok(text) = String::from_utf8(bytes)
        {
            beside.add_line(&format!(
                "The user attached {}:\n{text}",
                file["name"].as_str().unwrap_or("a file")
            ));
        } else {
            out.push(row.unreadable("an attachment is neither text nor an inline image"));
        }
    }
    let skills = row.data["skills"].as_array().into_iter().flatten();
    skills.filter_map(|skill| skill["text"].as_str()).for_each(|text| beside.add_line(text));
    (said, beside)
}
