//! opencode's tools, to and from the neutral ones.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::conversation::{Image, Message, Outcome, PDF, PlanStep, StepStatus, Tool, ToolUse};
use crate::harness::apply_patch;
use crate::harness::calls::{hunks, without_nulls};
use crate::harness::wording::quoted;

const NO_OUTPUT: &str = "(no output)";

/// The image in a part or an attachment of type `file`.
pub fn image(file: &Value) -> Option<Image> {
    let (kind, base64) = file["url"].as_str()?.strip_prefix("data:")?.split_once(";base64,")?;
    (kind.starts_with("image/") || kind == PDF)
        .then(|| Image { media_type: kind.to_owned(), base64: base64.to_owned() })
}

pub fn file(image: &Image) -> Value {
    let url = format!("data:{};base64,{}", image.media_type, image.base64);
    json!({ "type": "file", "mime": image.media_type, "url": url })
}

/// A patch gives one use for each of its files.
pub fn decode(part: &Value, cwd: &Path) -> Vec<ToolUse> {
    let (name, state) = (part["tool"].as_str().unwrap_or_default(), &part["state"]);
    let input = if state["input"].is_object() { state["input"].clone() } else { json!({}) };
    let tools = match input["patchText"].as_str().filter(|_| name == "apply_patch") {
        Some(patch) => apply_patch::parse(patch, cwd),
        None => known_call(name, &input, &state["metadata"]).map(|tool| vec![tool]),
    };
    let tools = tools.unwrap_or_else(|| vec![Tool::Other { name: name.to_owned(), input }]);
    tools
        .into_iter()
        .map(|tool| {
            let outcome = outcome(&tool, state);
            ToolUse::new(tool, outcome)
        })
        .collect()
}

fn known_call(name: &str, input: &Value, metadata: &Value) -> Option<Tool> {
    let text = |field: &str| input[field].as_str().map(str::to_owned);
    Some(match name {
        "bash" => Tool::Shell { command: text("command")?, workdir: text("workdir") },
        "read" => Tool::Read {
            path: text("filePath")?,
            first_line: input["offset"].as_u64(),
            line_count: input["limit"].as_u64(),
        },
        "write" => Tool::Write { path: text("filePath")?, content: text("content")? },
        "edit" => {
            let hunks = hunks(&[(&text("oldString")?, &text("newString")?)], &metadata["diff"]);
            Tool::Edit { path: text("filePath")?, hunks, moved_to: None }
        }
        "todowrite" => {
            let todos = input["todos"].as_array()?.iter();
            let steps = todos.filter(|todo| todo["status"] != "cancelled").map(|todo| {
                let status = StepStatus::deserialize(&todo["status"]).ok()?;
                Some(PlanStep { text: todo["content"].as_str()?.to_owned(), status })
            });
            Tool::Plan { steps: steps.collect::<Option<_>>()? }
        }
        _ => return None,
    })
}

fn outcome(tool: &Tool, state: &Value) -> Outcome {
    let text = match (state["status"].as_str(), state["output"].as_str()) {
        (Some("completed"), text) => text.unwrap_or_default(),
        (Some("error"), _) => {
            let mut output = Message::new(state["metadata"]["output"].as_str().unwrap_or_default());
            output.add_line(state["error"].as_str().unwrap_or_default());
            return Outcome::new(output, true);
        }
        _ => return Outcome::missing(),
    };
    let images = state["attachments"].as_array().into_iter().flatten().filter_map(image).collect();
    let output = |text: &str| Message { text: text.to_owned(), images };
    let text = if text == NO_OUTPUT { "" } else { text };
    match (tool, state["metadata"]["exit"].as_i64()) {
        (Tool::Shell { .. }, Some(code)) => {
            Outcome::of_command(output(text.strip_suffix(&exit_line(code)).unwrap_or(text)), code)
        }
        (Tool::Read { .. }, _) => Outcome::new(output(file_content(text).unwrap_or(text)), false),
        _ => Outcome::new(output(text), false),
    }
}

/// The file's own lines are numbered, so a line that is only a tag is opencode's.
fn file_content(output: &str) -> Option<&str> {
    let (_, rest) = output.strip_prefix("<path>")?.split_once("\n<content>\n")?;
    Some(rest.split_once("\n</content>")?.0)
}

/// opencode tells its model of no exit code, but the model that ran the command saw one.
fn exit_line(code: i64) -> String {
    format!("\n(exit code {code})")
}

/// A call as opencode would have recorded it.
pub struct NativeCall<'a> {
    pub name: &'a str,
    pub input: Value,
    /// The output, or the error.
    pub result: Result<String, String>,
    /// What the screen draws a result from.
    pub metadata: Value,
}

/// One call, or several where opencode's tools do less at a time.
pub fn encode(used: &ToolUse) -> Vec<NativeCall<'_>> {
    let ToolUse { tool, outcome, .. } = used;
    let text = outcome.output.text.as_str();
    let call = |name, input, on_success: &str, metadata| {
        let shown = |text: &str| if text.trim().is_empty() { NO_OUTPUT } else { text }.to_owned();
        let result = if outcome.failed { Err(shown(text)) } else { Ok(shown(on_success)) };
        NativeCall { name, input: without_nulls(input), result, metadata }
    };
    let silent_command =
        |command: String| call("bash", json!({ "command": command }), "", json!({ "output": "" }));
    match tool {
        Tool::Shell { command, workdir } => {
            let input = json!({ "command": command, "workdir": workdir });
            let metadata = without_nulls(json!({ "output": text, "exit": outcome.exit_code }));
            let mut call = call("bash", input, text, metadata);
            if let Some(code) = outcome.exit_code.filter(|&code| code != 0) {
                call.result = Ok(format!("{text}{}", exit_line(code)));
            }
            vec![call]
        }
        Tool::Read { path, first_line, line_count } => {
            let input = json!({ "filePath": path, "offset": first_line, "limit": line_count });
            vec![call("read", input, text, json!({}))]
        }
        Tool::Write { path, content } => {
            let input = json!({ "filePath": path, "content": content });
            vec![call("write", input, &format!("Wrote {path}."), json!({ "diagnostics": {} }))]
        }
        Tool::Edit { path, hunks, moved_to } => {
            let edits = hunks.iter().map(|hunk| {
                let (old, new) = (hunk.old_lines().join("\n"), hunk.new_lines().join("\n"));
                let input = json!({ "filePath": path, "oldString": old, "newString": new });
                let diff = format!("--- {path}\n+++ {path}\n{hunk}");
                let metadata = json!({ "diagnostics": {}, "diff": diff });
                call("edit", input, &format!("Updated {path}."), metadata)
            });
            let moves = moved_to
                .iter()
                .map(|to| silent_command(format!("mv {} {}", quoted(path), quoted(to))));
            edits.chain(moves).collect()
        }
        Tool::Delete { path } => vec![silent_command(format!("rm {}", quoted(path)))],
        Tool::Plan { steps } => {
            let todo = |step: &PlanStep| json!({ "content": step.text, "status": step.status, "priority": "medium" });
            let todos = json!({ "todos": steps.iter().map(todo).collect::<Vec<_>>() });
            vec![call("todowrite", todos.clone(), "Plan updated.", todos)]
        }
        Tool::Other { name, input } => {
            vec![NativeCall { input: input.clone(), ..call(name, json!({}), text, json!({})) }]
        }
    }
}
