//! Copilot's tools, to and from the neutral ones.

use std::path::Path;

use serde_json::{Value, json};

use crate::conversation::{Message, Outcome, Tool, headline};
use crate::harness::apply_patch;
use crate::harness::calls::{self, Basic, OpenCall, without_nulls};

/// How the line starts that it adds to a command's output.
const STATUS: &str = "\n<shellId: ";

/// A patch gives one for each of its files.
pub fn decode(call: &OpenCall, diff: &Value, cwd: &Path) -> Vec<Tool> {
    let OpenCall { name, input, .. } = call;
    let patch = input.as_str().or(input["input"].as_str()).filter(|_| name == "apply_patch");
    let known = match patch {
        Some(patch) => apply_patch::parse(patch, cwd),
        None => known(name, input, diff).map(|tool| vec![tool]),
    };
    known.unwrap_or_else(|| vec![calls::other(name, input)])
}

fn known(name: &str, input: &Value, diff: &Value) -> Option<Tool> {
    let text = |field: &str| input[field].as_str().map(str::to_owned);
    Some(match name {
        "bash" => Tool::Shell { command: text("command")?, workdir: None },
        "view" => {
            let [first, last] = [0, 1].map(|at| input["view_range"][at].as_u64());
            let line_count =
                last.zip(first).and_then(|(last, first)| last.checked_sub(first)?.checked_add(1));
            Tool::Read { path: text("path")?, first_line: first, line_count }
        }
        "create" => Tool::Write { path: text("path")?, content: text("file_text")? },
        "edit" => {
            let edit = (input["old_str"].as_str()?, input["new_str"].as_str().unwrap_or_default());
            Tool::Edit { path: text("path")?, hunks: calls::hunks(&[edit], diff), moved_to: None }
        }
        _ => return None,
    })
}

pub fn outcome(mut output: Message, result: &Value) -> Outcome {
    let Some(code) = result["shellExecution"]["exitCode"].as_i64() else {
        return Outcome::new(output, result["success"] != true);
    };
    output.text.truncate(output.text.rfind(STATUS).unwrap_or(output.text.len()));
    Outcome::of_command(output, code)
}

/// What follows a command's output and its status line, such as a hook's words.
pub fn after_status<'a>(output: &'a str, result: &Value) -> &'a str {
    if !result["shellExecution"]["exitCode"].is_i64() {
        return "";
    }
    let rest = output.rsplit_once(STATUS).and_then(|(_, status)| status.split_once('>'));
    rest.map_or("", |(_, rest)| rest.trim())
}

/// The id of the shell that a result speaks of.
pub fn shell_in(output: &str) -> Option<&str> {
    output.rsplit_once("shellId: ")?.1.split([' ', '>']).next()
}

/// A call's name and arguments, and the fields of its result.
pub fn encode<'a>(call: Basic<'a>, outcome: &Outcome) -> (&'a str, Value, Value) {
    let mut text = outcome.output.text.clone();
    let (mut diff, mut exit_code) = (None, None);
    let header = |path: &str| {
        format!("\ndiff --git a/{0} b/{0}\n--- a/{0}\n+++ b/{0}\n", path.trim_start_matches('/'))
    };
    let (name, arguments) = match call {
        Basic::Shell(command) => {
            exit_code = outcome.exit_code;
            text.extend(
                exit_code.map(|code| format!("{STATUS}0 completed with exit code {code}>")),
            );
            ("bash", json!({ "description": headline(&command, 60), "command": command }))
        }
        Basic::Read { path, first_line, line_count } => {
            let first = first_line.or(line_count.and(Some(1)));
            let last = line_count.map_or(json!(-1), |count| {
                json!(count.saturating_add(first.unwrap_or(1)).saturating_sub(1))
            });
            (
                "view",
                without_nulls(
                    json!({ "path": path, "view_range": first.map(|first| json!([first, last])) }),
                ),
            )
        }
        Basic::Write { path, content } => ("create", json!({ "path": path, "file_text": content })),
        Basic::Edit { path, hunk, old, new } => {
            diff = Some(format!("{}{hunk}", header(path)));
            ("edit", json!({ "path": path, "old_str": old, "new_str": new }))
        }
        Basic::Other { name, input } => (name, input),
    };
    if text.trim().is_empty() {
        "(no output)".clone_into(&mut text);
    }
    let images = outcome
        .output
        .images
        .iter()
        .map(|it| json!({ "type": "image", "mimeType": it.media_type, "data": it.base64 }));
    let result = if outcome.failed && exit_code.is_none() {
        json!({ "success": false, "error": { "message": text } })
    } else {
        let result = json!({ "content": text, "detailedContent": diff, "binaryResultsForLlm": Vec::from_iter(images) });
        json!({ "success": true, "result": without_nulls(result), "shellExecution": exit_code.map(|it| json!({ "exitCode": it })) })
    };
    (name, arguments, without_nulls(result))
}
