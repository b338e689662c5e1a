//! opencode 2's tools, to and from the neutral ones.

use std::path::Path;

use serde_json::{Value, json};

use crate::conversation::{Image, Message, Outcome, PDF, Tool, ToolUse};
use crate::harness::apply_patch;
use crate::harness::calls::{self, Basic, without_nulls};

const NO_OUTPUT: &str = "(no output)";

fn exit_line(code: i64) -> String {
    format!("Exited with code {code}")
}

pub fn is_image(kind: &str) -> bool {
    kind.starts_with("image/") || kind == PDF
}

pub fn image(file: &Value) -> Option<Image> {
    let (kind, base64) = file["uri"].as_str()?.strip_prefix("data:")?.split_once(";base64,")?;
    is_image(kind).then(|| Image { media_type: kind.to_owned(), base64: base64.to_owned() })
}

/// A patch gives one use for each of its files.
pub fn decode(part: &Value, cwd: &Path) -> Vec<ToolUse> {
    let (name, state) = (part["name"].as_str().unwrap_or_default(), &part["state"]);
    let input = &state["input"];
    let tools = match input["patchText"].as_str().filter(|_| name == "patch") {
        Some(patch) => apply_patch::parse(patch, cwd),
        None => known(name, input, &state["metadata"]).map(|tool| vec![tool]),
    };
    let tools = tools.unwrap_or_else(|| vec![calls::other(name, input)]);
    tools.into_iter().map(|tool| ToolUse::new(tool, outcome(state))).collect()
}

fn known(name: &str, input: &Value, metadata: &Value) -> Option<Tool> {
    let text = |field: &str| input[field].as_str().map(str::to_owned);
    Some(match name {
        "shell" => Tool::Shell { command: text("command")?, workdir: text("workdir") },
        "read" => Tool::Read {
            path: text("path")?,
            first_line: input["offset"].as_u64(),
            line_count: input["limit"].as_u64(),
        },
        "write" => Tool::Write { path: text("path")?, content: text("content")? },
        "edit" => {
            let edit = input["oldString"].as_str().zip(input["newString"].as_str())?;
            let hunks = calls::hunks(&[edit], &metadata["files"][0]["patch"]);
            Tool::Edit { path: text("path")?, hunks, moved_to: None }
        }
        _ => return None,
    })
}

fn outcome(state: &Value) -> Outcome {
    let (mut output, code) = (Message::default(), state["metadata"]["exit"].as_i64());
    for part in state["content"].as_array().into_iter().flatten() {
        let is_said =
            |text: &&str| *text != NO_OUTPUT && code.is_none_or(|code| *text != exit_line(code));
        part["text"].as_str().filter(is_said).into_iter().for_each(|text| output.add_line(text));
        output.images.extend(image(part));
    }
    match (state["status"].as_str(), code) {
        (Some("completed"), Some(code)) => Outcome::of_command(output, code),
        (Some("completed"), None) => Outcome::new(output, false),
        (Some("error"), _) => {
            output.add_line(state["error"]["message"].as_str().unwrap_or_default());
            Outcome::new(output, true)
        }
        _ => Outcome::missing(),
    }
}

/// A call's name, and its state.
pub fn encode<'a>(call: Basic<'a>, outcome: &Outcome) -> (&'a str, Value) {
    let Message { text, images } = &outcome.output;
    let (text, mut metadata) = (if text.trim().is_empty() { NO_OUTPUT } else { text }, json!({}));
    let (name, input) = match call {
        Basic::Shell(command) => {
            metadata = without_nulls(json!({ "status": "completed", "exit": outcome.exit_code }));
            ("shell", json!({ "command": command }))
        }
        Basic::Read { path, first_line, line_count } => (
            "read",
            without_nulls(json!({ "path": path, "offset": first_line, "limit": line_count })),
        ),
        Basic::Write { path, content } => ("write", json!({ "path": path, "content": content })),
        Basic::Edit { path, hunk, old, new } => {
            let count = |sign| hunk.lines.iter().filter(|line| line.starts_with(sign)).count();
            metadata = json!({ "files": [{ "file": path, "patch": format!("--- {path}\n+++ {path}\n{hunk}"),
                "status": "modified", "additions": count('+'), "deletions": count('-') }] });
            ("edit", json!({ "path": path, "oldString": old, "newString": new }))
        }
        Basic::Other { name, input } => (name, input),
    };
    let code = metadata["exit"].as_i64();
    let files = images.iter().map(|it| json!({ "type": "file", "mime": it.media_type, "uri": format!("data:{};base64,{}", it.media_type, it.base64) }));
    let mut state = if outcome.failed && code.is_none() {
        let content = (!images.is_empty()).then(|| Value::from_iter(files));
        without_nulls(
            json!({ "status": "error", "error": { "type": "tool.execution", "message": text }, "content": content }),
        )
    } else {
        let texts =
            [text.to_owned()].into_iter().chain(code.filter(|&code| code != 0).map(exit_line));
        let content = texts.map(|text| json!({ "type": "text", "text": text })).chain(files);
        json!({ "status": "completed", "content": Value::from_iter(content), "metadata": metadata })
    };
    state["input"] = input;
    (name, state)
}
