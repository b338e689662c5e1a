//! Events as the items that Codex sends to its model and draws on its screen.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::patch;
use crate::conversation::{Message, Outcome, PlanStep, Tool, ToolUse};
use crate::harness::alternation::Role;
use crate::harness::wording::quoted;

/// Starts the name of each delivered call that is none of the tools which tandem translates to.
/// OpenAI refuses a call that has no namespace if a tool of that name is declared in one, and any
/// version of Codex, plugin or MCP server may declare any name.
pub const FOREIGN_PREFIX: &str = "past__";
/// The flat name of an MCP server's tool holds its namespace already.
const MCP_PREFIX: &str = "mcp__";
const LONGEST_NAME: usize = 64;
const URL_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

fn message_item(role: &str, content: Value) -> Value {
    let mut item = json!({ "type": "message", "role": role });
    item["content"] = content;
    item
}

pub fn developer_item(text: &str) -> Value {
    message_item("developer", json!([{ "type": "input_text", "text": text }]))
}

/// A strict provider takes only one message of the developer's, which is Codex's own.
pub fn opening_note(note: &str, is_strict: bool) -> Vec<Value> {
    if is_strict {
        vec![user_item(&Message::new(note)), filler()]
    } else {
        vec![developer_item(note)]
    }
}

pub fn filler() -> Value {
    assistant_item(Role::Assistant.filler(), "final_answer")
}

pub fn assistant_item(text: &str, phase: &str) -> Value {
    let mut item = message_item("assistant", json!([{ "type": "output_text", "text": text }]));
    item["phase"] = phase.into();
    item
}

pub fn user_item(message: &Message) -> Value {
    message_item("user", input_blocks(&message.text, message))
}

fn input_blocks(text: &str, message: &Message) -> Value {
    let text = (!text.is_empty()).then(|| json!({ "type": "input_text", "text": text }));
    let images = message.images.iter().map(|image| {
        json!({ "type": "input_image", "image_url": format!("data:{};base64,{}", image.media_type, image.base64) })
    });
    text.into_iter().chain(images).collect()
}

/// The command that does what a shell call or the reading of a text file did.
fn command(used: &ToolUse) -> Option<String> {
    match &used.tool {
        Tool::Shell { command, .. } => Some(command.clone()),
        Tool::Read { path, first_line, line_count } if used.outcome.output.images.is_empty() => {
            let whole = format!("cat -n {}", quoted(path));
            let first = first_line.unwrap_or(1).max(1);
            Some(match line_count {
                Some(count) => {
                    format!("{whole} | sed -n '{first},{}p'", first.saturating_add(*count) - 1)
                }
                None if first > 1 => format!("{whole} | sed -n '{first},$p'"),
                None => whole,
            })
        }
        _ => None,
    }
}

fn exit_code(outcome: &Outcome) -> i64 {
    outcome.exit_code.unwrap_or(i64::from(outcome.failed))
}

/// The name and arguments of a call that is no patch.
fn function(used: &ToolUse) -> (&str, Value) {
    match (&used.tool, command(used)) {
        (Tool::Shell { workdir: Some(workdir), .. }, command) => {
            ("exec_command", json!({ "cmd": command, "workdir": workdir }))
        }
        (_, Some(command)) => ("exec_command", json!({ "cmd": command })),
        (Tool::Read { path, .. }, _) => ("view_image", json!({ "path": path })),
        (Tool::Plan { steps }, _) => {
            let step = |step: &PlanStep| json!({ "step": step.text, "status": step.status });
            ("update_plan", json!({ "plan": steps.iter().map(step).collect::<Value>() }))
        }
        (Tool::Other { name, input }, _) => (name.as_str(), input.clone()),
        _ => ("tool", json!({})),
    }
}

/// A call and its output. Plain tools suit both kinds of model: code mode also runs them.
pub fn call_items(used: &ToolUse, call_id: &str, is_strict: bool) -> [Value; 2] {
    let ToolUse { tool, outcome, .. } = used;
    let text = &outcome.output.text;
    if let Some(patch) = patch::text(tool) {
        let output = match tool.changed_file() {
            Some(path) if !outcome.failed => {
                format!("Success. Updated the following files:\n{path}\n")
            }
            _ => format!("Failed: {text}"),
        };
        if is_strict {
            // Codex has such a model patch through the shell. No line of a patch can be the `EOF`.
            let arguments = json!({ "cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF") });
            return function_items(call_id, "exec_command", &arguments, output.into());
        }
        let mut call =
            json!({ "type": "custom_tool_call", "call_id": call_id, "name": "apply_patch" });
        call["input"] = Value::String(patch);
        return [
            call,
            json!({ "type": "custom_tool_call_output", "call_id": call_id, "output": output }),
        ];
    }
    let (name, arguments) = function(used);
    let text = match outcome.exit_code {
        Some(code) => format!("Process exited with code {code}\nOutput:\n{text}"),
        None if outcome.failed => format!("Failed: {text}"),
        None if name == "update_plan" => "Plan updated".to_owned(),
        None => text.clone(),
    };
    let output = if outcome.output.images.is_empty() {
        Value::String(text)
    } else {
        input_blocks(&text, &outcome.output)
    };
    if matches!(tool, Tool::Other { .. }) && !name.starts_with(MCP_PREFIX) {
        let name: String = FOREIGN_PREFIX.chars().chain(name.chars()).take(LONGEST_NAME).collect();
        return function_items(call_id, &name, &arguments, output);
    }
    function_items(call_id, name, &arguments, output)
}

fn function_items(call_id: &str, name: &str, arguments: &Value, output: Value) -> [Value; 2] {
    let call = json!({ "type": "function_call", "call_id": call_id, "name": name, "arguments": arguments.to_string() });
    let mut result = json!({ "type": "function_call_output", "call_id": call_id });
    result["output"] = output;
    [call, result]
}

/// The item for a paginated rollout's screen, still without its id.
pub fn screen_item(used: &ToolUse, cwd: &Path) -> Value {
    let ToolUse { tool, outcome, .. } = used;
    let status = if outcome.failed { "failed" } else { "completed" };
    if let Some(changes) = patch::changes(tool, cwd) {
        let mut item = json!({ "type": "FileChange", "status": status });
        item["changes"] = changes;
        return item;
    }
    match (tool, command(used)) {
        (_, Some(command)) => {
            let parsed = match tool {
                Tool::Read { path, .. } if !outcome.failed => {
                    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
                    json!([{ "type": "read", "cmd": command, "name": name, "path": path }])
                }
                _ => json!([]),
            };
            let url = format!("file://{}", utf8_percent_encode(&cwd.to_string_lossy(), URL_PATH));
            json!({ "type": "CommandExecution", "command": ["bash", "-lc", command], "cwd": url,
                    "parsed_cmd": parsed, "source": "agent", "status": status,
                    "aggregated_output": outcome.output.text, "exit_code": exit_code(outcome) })
        }
        (Tool::Plan { steps }, _) => json!({ "type": "Plan", "text": PlanStep::checklist(steps) }),
        _ => {
            let (name, arguments) = function(used);
            let mcp = name.strip_prefix(MCP_PREFIX).and_then(|rest| rest.split_once("__"));
            let (server, name) = mcp.unwrap_or(("tool", name));
            json!({ "type": "McpToolCall", "server": server, "tool": name, "arguments": arguments,
                    "status": status, "duration": { "secs": 0, "nanos": 0 },
                    "result": { "content": [{ "type": "text", "text": outcome.output.text }],
                                "isError": outcome.failed } })
        }
    }
}
