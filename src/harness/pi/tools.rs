//! pi's tools, to and from the neutral ones.

use serde_json::{Value, json};

use crate::conversation::{Hunk, Image, Message, Outcome, Tool};
use crate::harness::calls::{self, Basic, OpenCall, without_nulls};

const NO_OUTPUT: &str = "(no output)";
const EXITED: &str = "\n\nCommand exited with code ";

/// From a string, or a list of blocks.
pub fn message(content: &Value) -> Message {
    let mut message = Message::new(content.as_str().unwrap_or_default());
    for block in content.as_array().into_iter().flatten() {
        match (block["text"].as_str(), block["mimeType"].as_str().zip(block["data"].as_str())) {
            (Some(text), _) => message.add_line(text),
            (_, Some((kind, data))) => {
                message.images.push(Image { media_type: kind.into(), base64: data.into() })
            }
            _ => {}
        }
    }
    message
}

pub fn blocks(text: &str, images: &[Image]) -> Vec<Value> {
    let text = (!text.is_empty()).then(|| json!({ "type": "text", "text": text }));
    let image =
        |it: &Image| json!({ "type": "image", "mimeType": it.media_type, "data": it.base64 });
    text.into_iter().chain(images.iter().map(image)).collect()
}

pub fn decode(call: &OpenCall, details: &Value) -> Tool {
    known(&call.name, &call.input, details).unwrap_or_else(|| calls::other(&call.name, &call.input))
}

fn known(name: &str, input: &Value, details: &Value) -> Option<Tool> {
    let text = |field: &str| input[field].as_str().map(str::to_owned);
    // pi takes `@file`, as a user mentions it, for `file`.
    let path = || text("path").map(|it| it.strip_prefix('@').unwrap_or(&it).to_owned());
    Some(match name {
        "bash" => Tool::Shell { command: text("command")?, workdir: None },
        "read" => Tool::Read {
            path: path()?,
            first_line: input["offset"].as_u64(),
            line_count: input["limit"].as_u64(),
        },
        "write" => Tool::Write { path: path()?, content: text("content")? },
        "edit" => {
            // Earlier versions took one edit, beside the path.
            let edits =
                input["edits"].as_array().map_or(std::slice::from_ref(input), Vec::as_slice);
            let edits = edits.iter().map(|it| it["oldText"].as_str().zip(it["newText"].as_str()));
            let hunks = calls::hunks(&edits.collect::<Option<Vec<_>>>()?, &details["patch"]);
            Tool::Edit { path: path()?, hunks, moved_to: None }
        }
        _ => return None,
    })
}

pub fn outcome(tool: &Tool, mut output: Message, failed: bool) -> Outcome {
    let exit = output.text.rsplit_once(EXITED).filter(|_| failed);
    let exit = exit.and_then(|(text, code)| Some((text.len(), code.parse().ok()?)));
    let exit = exit.or((!failed).then_some((output.text.len(), 0)));
    let Some((length, code)) = exit.filter(|_| matches!(tool, Tool::Shell { .. })) else {
        return Outcome::new(output, failed);
    };
    output.text.truncate(if output.text[..length] == *NO_OUTPUT { 0 } else { length });
    Outcome::of_command(output, code)
}

/// The call as a block of an answer, without its id, and the fields of its result.
pub fn encode(call: Basic, outcome: &Outcome) -> (Value, Value) {
    let mut text = outcome.output.text.clone();
    if text.trim().is_empty() {
        NO_OUTPUT.clone_into(&mut text);
    }
    let mut details = Value::Null;
    let (name, arguments) = match call {
        Basic::Shell(command) => {
            text.extend(
                outcome.exit_code.filter(|&code| code != 0).map(|code| format!("{EXITED}{code}")),
            );
            ("bash", json!({ "command": command }))
        }
        Basic::Read { path, first_line, line_count } => (
            "read",
            without_nulls(json!({ "path": path, "offset": first_line, "limit": line_count })),
        ),
        Basic::Write { path, content } => ("write", json!({ "path": path, "content": content })),
        Basic::Edit { path, hunk, old, new } => {
            details = json!({ "diff": numbered(hunk), "patch": format!("--- {path}\n+++ {path}\n{hunk}") });
            ("edit", json!({ "path": path, "edits": [{ "oldText": old, "newText": new }] }))
        }
        Basic::Other { name, input } => (name, input),
    };
    let result = json!({ "role": "toolResult", "toolName": name, "isError": outcome.failed,
        "content": blocks(&text, &outcome.output.images), "details": details });
    (json!({ "type": "toolCall", "name": name, "arguments": arguments }), without_nulls(result))
}

/// The form that its screen draws an edit from.
fn numbered(hunk: &Hunk) -> String {
    let (mut old, mut new) = (hunk.old_start, hunk.new_start);
    let lines = hunk.lines.iter().map(|line| {
        let (sign, text) = line.split_at_checked(1).unwrap_or((" ", line));
        let number = if sign == "+" { new } else { old };
        old = old.saturating_add((sign != "+").into());
        new = new.saturating_add((sign != "-").into());
        format!("{sign}{number} {text}")
    });
    lines.collect::<Vec<_>>().join("\n")
}
