//! Claude Code's tools, to and from the neutral ones.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::records::{field, value};
use crate::conversation::{Hunk, Message, Outcome, PlanStep, StepStatus, Tool, ToolUse};
use crate::harness::jsonl::shallow_value;
use crate::harness::wording::quoted;

/// Whether it loads other tools' schemas, which means nothing in another harness.
pub fn is_tool_search(name: &str) -> bool {
    name == "ToolSearch" || name.starts_with("tool_search_tool_")
}

/// Returns `None` for arguments that nest too deeply.
pub fn decode_call(name: &str, input: &RawValue) -> Option<Tool> {
    known_call(name, input)
        .or_else(|| Some(Tool::Other { name: name.to_owned(), input: shallow_value(input.get())? }))
}

fn known_call(name: &str, input: &RawValue) -> Option<Tool> {
    #[derive(Deserialize)]
    struct Input {
        command: Option<String>,
        file_path: Option<String>,
        offset: Option<u64>,
        limit: Option<u64>,
        content: Option<String>,
        old_string: Option<String>,
        new_string: Option<String>,
        todos: Option<Vec<Todo>>,
    }
    #[derive(Deserialize)]
    struct Todo {
        content: String,
        status: StepStatus,
    }

    let input: Input = field(Some(input))?;
    Some(match name {
        "Bash" => Tool::Shell { command: input.command?, workdir: None },
        "Read" => {
            Tool::Read { path: input.file_path?, first_line: input.offset, line_count: input.limit }
        }
        "Write" => Tool::Write { path: input.file_path?, content: input.content? },
        "Edit" => Tool::Edit {
            path: input.file_path?,
            hunks: vec![Hunk::between(&input.old_string?, &input.new_string?)],
            moved_to: None,
        },
        "TodoWrite" => {
            let step = |todo: Todo| PlanStep { text: todo.content, status: todo.status };
            Tool::Plan { steps: input.todos?.into_iter().map(step).collect() }
        }
        _ => return None,
    })
}

/// The list that `TaskCreate` and `TaskUpdate` change one task at a time.
#[derive(Default, Serialize, Deserialize)]
pub struct Tasks(Vec<(String, PlanStep)>);

/// Completes a call with its result. `detail` is the record's `toolUseResult`.
pub fn decode_result(
    used: &mut ToolUse,
    mut output: Message,
    failed: bool,
    detail: Option<&RawValue>,
    tasks: &mut Tasks,
) {
    let mut exit_code = None;
    match &mut used.tool {
        Tool::Shell { .. } if failed => {
            let header = output.text.strip_prefix("Exit code ");
            let (code, rest) =
                header.map_or(("", ""), |rest| rest.split_once('\n').unwrap_or((rest, "")));
            if let Ok(code) = code.parse() {
                (exit_code, output.text) = (Some(code), rest.to_owned());
            }
        }
        Tool::Shell { .. } if !output.text.starts_with("Command running in background") => {
            exit_code = Some(0);
        }
        // The file's own lines are numbered, so this can only be the harness speaking.
        Tool::Read { .. } if output.text.trim_end().ends_with("</system-reminder>") => {
            let end = output.text.find("\n<system-reminder>").unwrap_or(output.text.len());
            output.text.truncate(end);
        }
        Tool::Edit { hunks, .. } => {
            // The call may hold parts of lines; the patch has whole ones, with their numbers.
            if let Some(patch) = structured_patch(detail) {
                *hunks = patch;
            }
        }
        Tool::Other { name, input } if !failed => {
            if let Some(steps) = tasks.apply(name, input, detail) {
                used.tool = Tool::Plan { steps };
            }
        }
        _ => {}
    }
    used.outcome = Outcome { output, failed, exit_code };
}

fn structured_patch(detail: Option<&RawValue>) -> Option<Vec<Hunk>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Detail {
        structured_patch: Vec<NativeHunk>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct NativeHunk {
        old_start: u64,
        new_start: u64,
        lines: Vec<String>,
    }

    let patch = field::<Detail>(detail)?.structured_patch;
    let hunk = |hunk: NativeHunk| Hunk::new(hunk.old_start, hunk.new_start, hunk.lines);
    (!patch.is_empty()).then(|| patch.into_iter().map(hunk).collect())
}

impl Tasks {
    /// Applies a call of a task tool, and returns the whole list.
    fn apply(
        &mut self,
        name: &str,
        input: &Value,
        detail: Option<&RawValue>,
    ) -> Option<Vec<PlanStep>> {
        let text = match (input["subject"].as_str(), input["description"].as_str()) {
            (Some(subject), Some(more)) if more != subject => Some(format!("{subject}: {more}")),
            (subject, _) => subject.map(str::to_owned),
        };
        match name {
            "TaskCreate" => {
                let id = value(detail)?["task"]["id"].as_str()?.to_owned();
                self.0.retain(|(known, _)| *known != id);
                self.0.push((id, PlanStep { text: text?, status: StepStatus::Pending }));
            }
            "TaskUpdate" => {
                let index = self.0.iter().position(|(id, _)| input["taskId"] == **id)?;
                let step = &mut self.0[index].1;
                step.text = text.unwrap_or_else(|| step.text.clone());
                step.status = StepStatus::deserialize(&input["status"]).unwrap_or(step.status);
                if input["status"] == "deleted" {
                    self.0.remove(index);
                }
            }
            _ => return None,
        }
        Some(self.0.iter().map(|(_, step)| step.clone()).collect())
    }
}

/// A call as Claude Code would have recorded it.
pub struct NativeCall<'a> {
    pub name: &'a str,
    pub input: Value,
    /// Replaces the outcome's own text.
    pub result: Option<String>,
    /// What the screen draws a successful result from.
    pub detail: Value,
}

/// One call, or several where Claude's tools do less at a time.
pub fn encode(used: &ToolUse) -> Vec<NativeCall<'_>> {
    let ToolUse { tool, outcome, .. } = used;
    let text = &outcome.output.text;
    let on_success = |result: String| (!outcome.failed).then_some(result);
    let call = |name, input, result, detail| NativeCall { name, input, result, detail };
    let silent_command = |command: String| bash(&command, "", on_success(String::new()));
    match tool {
        Tool::Shell { command, workdir } => {
            let prefix = workdir.as_ref().map(|folder| format!("cd {} && ", quoted(folder)));
            let code = outcome.exit_code.filter(|&code| code != 0);
            let result = code.map(|code| format!("Exit code {code}\n{text}"));
            vec![bash(&(prefix.unwrap_or_default() + command), text, result)]
        }
        Tool::Read { path, first_line, line_count } => {
            let mut input = json!({ "file_path": path });
            for (name, number) in [("offset", first_line), ("limit", line_count)] {
                if let Some(number) = number {
                    input[name] = json!(number);
                }
            }
            let lines = text.lines().count();
            let file = json!({ "filePath": path, "content": "", "numLines": lines,
                               "startLine": first_line.unwrap_or(1), "totalLines": lines });
            vec![call("Read", input, None, json!({ "type": "text", "file": file }))]
        }
        Tool::Write { path, content } => {
            let detail = json!({ "type": "create", "filePath": path, "content": content,
                                 "structuredPatch": [], "originalFile": null });
            let input = json!({ "file_path": path, "content": content });
            vec![call("Write", input, on_success(format!("Wrote {path}.")), detail)]
        }
        Tool::Edit { path, hunks, moved_to } => {
            let edits =
                hunks.iter().map(|hunk| edit(path, hunk, on_success(format!("Updated {path}."))));
            let moves = moved_to
                .iter()
                .map(|to| silent_command(format!("mv {} {}", quoted(path), quoted(to))));
            edits.chain(moves).collect()
        }
        Tool::Delete { path } => vec![silent_command(format!("rm {}", quoted(path)))],
        Tool::Plan { steps } => {
            let todo = |step: &PlanStep| json!({ "content": step.text, "status": step.status, "activeForm": step.text });
            let todos: Vec<Value> = steps.iter().map(todo).collect();
            let detail = json!({ "oldTodos": [], "newTodos": todos });
            vec![call(
                "TodoWrite",
                json!({ "todos": todos }),
                on_success("Plan updated.".into()),
                detail,
            )]
        }
        Tool::Other { name, input } => {
            vec![call(name, input.clone(), None, json!([{ "type": "text", "text": text }]))]
        }
    }
}

fn bash(command: &str, stdout: &str, result: Option<String>) -> NativeCall<'static> {
    let detail = json!({ "stdout": stdout.trim_end(), "stderr": "", "interrupted": false, "isImage": false });
    NativeCall { name: "Bash", input: json!({ "command": command }), result, detail }
}

fn edit(path: &str, hunk: &Hunk, result: Option<String>) -> NativeCall<'static> {
    let (old_lines, new_lines) = (hunk.old_lines(), hunk.new_lines());
    let (old, new) = (old_lines.join("\n"), new_lines.join("\n"));
    let patch = json!({ "oldStart": hunk.old_start, "oldLines": old_lines.len(),
                        "newStart": hunk.new_start, "newLines": new_lines.len(), "lines": hunk.lines });
    NativeCall {
        name: "Edit",
        input: json!({ "file_path": path, "old_string": old, "new_string": new }),
        result,
        detail: json!({ "filePath": path, "oldString": old, "newString": new, "originalFile": old,
                        "structuredPatch": [patch], "userModified": false, "replaceAll": false }),
    }
}
