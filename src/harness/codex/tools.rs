//! Reads Codex's calls, their outputs and its screen items as neutral tools.

use std::path::Path;

use serde_json::{Value, json};

use super::patch;
use crate::conversation::{Image, Message, Outcome, PlanStep, Tool, ToolUse, cut_middle};
use crate::harness::jsonl::shallow_value;

/// Codex records all that a command printed, but gives its model about this much.
const SHOWN_OUTPUT_BYTES: usize = 48 << 10;
const HEADER_STARTS: [&str; 4] = ["Chunk ID", "Wall time", "Exit code", "Process "];

pub fn is_shell(name: &str) -> bool {
    matches!(name, "exec_command" | "shell" | "shell_command" | "local_shell" | "container.exec")
}

/// The tools for one call; a patch gives one for each file.
pub fn decode_call(name: &str, input: &Value, cwd: &Path) -> Vec<Tool> {
    let known = || match name {
        _ if is_shell(name) => {
            let command = command_line(input.get("cmd").or(input.get("command"))?)?;
            Some(vec![Tool::Shell {
                command,
                workdir: other_folder(input["workdir"].as_str(), cwd),
            }])
        }
        "apply_patch" => patch::parse(input.as_str().or(input["input"].as_str())?, cwd),
        "view_image" => {
            let path = cwd.join(input["path"].as_str()?).to_string_lossy().into_owned();
            Some(vec![Tool::Read { path, first_line: None, line_count: None }])
        }
        "update_plan" => {
            let step = |step: &Value| {
                let status = serde_json::from_value(step["status"].clone()).ok()?;
                Some(PlanStep { text: step["step"].as_str()?.to_owned(), status })
            };
            let steps = input["plan"].as_array()?.iter().map(step).collect::<Option<_>>()?;
            Some(vec![Tool::Plan { steps }])
        }
        _ => None,
    };
    known().unwrap_or_else(|| vec![Tool::Other { name: name.to_owned(), input: input.clone() }])
}

fn command_line(command: &Value) -> Option<String> {
    if let Some(line) = command.as_str() {
        return Some(line.to_owned());
    }
    let words: Vec<&str> = command.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    match words[..] {
        [shell, "-lc" | "-c", line] if shell.ends_with("sh") => Some(line.to_owned()),
        _ => shlex::try_join(words).ok(),
    }
}

fn other_folder(folder: Option<&str>, cwd: &Path) -> Option<String> {
    let folder = match folder?.strip_prefix("file://") {
        Some(url) => percent_encoding::percent_decode_str(url).decode_utf8_lossy().into_owned(),
        None => folder?.to_owned(),
    };
    (cwd.join(&folder) != cwd).then_some(folder)
}

/// The parts of an output, or of a message's content, one for each block.
pub fn blocks(output: Value) -> Vec<Message> {
    let block = |mut block: Value| match (block["text"].take(), image(&block)) {
        (Value::String(text), _) => Message::new(text),
        (_, Some(image)) => Message { text: String::new(), images: vec![image] },
        _ => Message::new(format!("[tandem] A part of type {} was left out.", block["type"])),
    };
    match output {
        Value::String(text) => vec![Message::new(text)],
        Value::Array(items) => items.into_iter().filter(Value::is_object).map(block).collect(),
        Value::Null => Vec::new(),
        other => vec![Message::new(other.to_string())],
    }
}

fn image(block: &Value) -> Option<Image> {
    let (media_type, base64) = match block["image_url"].as_str() {
        Some(url) => url.strip_prefix("data:")?.split_once(";base64,")?,
        None => (block["mimeType"].as_str()?, block["data"].as_str()?),
    };
    Some(Image { media_type: media_type.to_owned(), base64: base64.to_owned() })
}

pub fn joined(parts: Vec<Message>) -> Message {
    let mut parts = parts.into_iter();
    let mut whole = parts.next().unwrap_or_default();
    for part in parts {
        if !part.text.is_empty() {
            whole.add_line(&part.text);
        }
        whole.images.extend(part.images);
    }
    whole
}

/// What a call's output says about a command.
#[derive(Debug, PartialEq)]
pub enum Report {
    Exited(Outcome),
    /// With its output so far.
    Running(Message),
    /// The output has no wrapping to tell.
    Bare(Message),
}

/// Takes the wrapping off an output: a header of `Name: value` lines, or a JSON object.
pub fn unwrap_output(mut output: Message) -> Report {
    let (body, exit_code, is_running) = if output.text.starts_with("{\"")
        && let Some(object) = shallow_value(&output.text)
        && let Some(body) = object["output"].as_str()
    {
        let code = object["exit_code"].as_i64().or(object["metadata"]["exit_code"].as_i64());
        (body.to_owned(), code, object.get("session_id").is_some())
    } else if let Some((header, body)) = header_and_body(&output.text) {
        let code = header.lines().find_map(|line| {
            line.strip_prefix("Process exited with code ")
                .or(line.strip_prefix("Exit code: "))?
                .parse()
                .ok()
        });
        (
            body.strip_prefix('\n').unwrap_or(body).to_owned(),
            code,
            header.contains("Process running"),
        )
    } else {
        return Report::Bare(output);
    };
    if exit_code.is_some() || is_running {
        output.text = body;
    }
    match exit_code {
        Some(code) => Report::Exited(Outcome::of_command(output, code)),
        None if is_running => Report::Running(output),
        None => Report::Bare(output),
    }
}

fn header_and_body(mut text: &str) -> Option<(&str, &str)> {
    // Some versions first repeat the command, which may have any lines.
    if text.starts_with("Command: ") {
        let start = ["\nChunk ID: ", "\nWall time: "].iter().find_map(|line| text.find(line))?;
        text = &text[start + 1..];
    }
    let is_header = HEADER_STARTS.iter().any(|start| text.starts_with(start));
    is_header.then(|| text.split_once("\nOutput:"))?
}

pub fn unfinished(mut output: Message) -> Outcome {
    output.add_line("[tandem] The command had not finished at this point.");
    Outcome::new(output, false)
}

/// A `CommandExecution` item.
pub fn command_item(item: &mut Value, cwd: &Path) -> Option<ToolUse> {
    let command = command_line(&item["command"])?;
    let tool = Tool::Shell { command, workdir: other_folder(item["cwd"].as_str(), cwd) };
    let mut output = joined(blocks(item["aggregated_output"].take()));
    cut_middle(&mut output.text, SHOWN_OUTPUT_BYTES, "Codex's model did not get them either");
    if item["status"] == "declined" {
        output.add_line("[tandem] The user declined this command.");
    }
    let (failed, exit_code) = (item["status"] != "completed", item["exit_code"].as_i64());
    Some(ToolUse::new(tool, Outcome { output, failed, exit_code }))
}

/// A `FileChange` item or a `patch_apply_end` event.
pub fn patch_item(item: &Value) -> Option<Vec<ToolUse>> {
    let failed =
        item["success"] == false || item["status"].as_str().is_some_and(|s| s != "completed");
    let text = match item["stderr"].as_str() {
        _ if !failed => "Success.",
        Some(error) if !error.trim().is_empty() => error,
        _ => "[tandem] The patch was not applied.",
    };
    let used = |tool| ToolUse::new(tool, Outcome::new(Message::new(text), failed));
    Some(patch::from_changes(&item["changes"])?.into_iter().map(used).collect())
}

/// An `McpToolCall` item or an `mcp_tool_call_end` event.
pub fn mcp_item(item: &Value) -> Option<ToolUse> {
    let call = item.get("invocation").unwrap_or(item);
    let name = format!("mcp__{}__{}", call["server"].as_str()?, call["tool"].as_str()?);
    let input =
        Some(shallow_value(&call["arguments"].to_string())?).filter(|input| !input.is_null());
    let result = item["result"].get("Ok").unwrap_or(&item["result"]);
    let error = item["error"]["message"].as_str().or(result["Err"].as_str());
    let mut output = error.map_or_else(|| joined(blocks(result["content"].clone())), Message::new);
    if output.is_blank() && !result["structuredContent"].is_null() {
        output.text = result["structuredContent"].to_string();
    }
    let failed = error.is_some() || result["isError"] == true || item["status"] == "failed";
    let tool = Tool::Other { name, input: input.unwrap_or_else(|| json!({})) };
    Some(ToolUse::new(tool, Outcome::new(output, failed)))
}

/// The name by which a script calls the tool of an item: always a JavaScript identifier.
pub fn name_in_scripts(tool: &Tool) -> String {
    match tool {
        Tool::Shell { .. } => "exec_command".to_owned(),
        Tool::Other { name, .. } if name == "WebSearch" => "web__run".to_owned(),
        Tool::Other { name, .. } => name.replace(|c: char| !c.is_alphanumeric(), "_"),
        _ => "apply_patch".to_owned(),
    }
}

/// An `image_generation_call` item.
pub fn image_call(mut item: Value) -> ToolUse {
    let input = json!({ "prompt": item["revised_prompt"].as_str().unwrap_or_default() });
    let outcome = match item["result"].take() {
        Value::String(base64) if !base64.is_empty() => {
            let images = vec![Image { media_type: "image/png".to_owned(), base64 }];
            Outcome::new(Message { text: "The image was made.".to_owned(), images }, false)
        }
        _ => Outcome::new(Message::new("[tandem] No image was made."), true),
    };
    ToolUse::new(Tool::Other { name: "image_generation".to_owned(), input }, outcome)
}

/// A `WebSearch` item, a `web_search_end` event, or the action of a `web_search_call`.
pub fn search_item(item: &Value) -> Option<ToolUse> {
    let query = item["query"].as_str().or(item["url"].as_str())?;
    let tool = Tool::Other { name: "WebSearch".to_owned(), input: json!({ "query": query }) };
    let output = Message::new("[tandem] Codex does not record what a search found.");
    Some(ToolUse::new(tool, Outcome::new(output, false)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wrapping_of_a_commands_output_comes_off() {
        let exited = |code| Report::Exited(Outcome::of_command(Message::new("out\n"), code));
        for (text, expected) in [
            ("Chunk ID: 1\nProcess exited with code 3\nOutput:\nout\n", exited(3)),
            (
                "Command: a\nOutput:\nChunk ID: 1\nProcess exited with code 0\nOutput:\nout\n",
                exited(0),
            ),
            ("Command: a\nWall time: 1\nProcess exited with code 4\nOutput:\nout\n", exited(4)),
            ("Exit code: 0\nWall time: 1\nOutput:\nout\n", exited(0)),
            (r#"{"exit_code":1,"output":"out\n"}"#, exited(1)),
            (r#"{"output":"out\n","metadata":{"exit_code":2}}"#, exited(2)),
            (r#"{"session_id":7,"output":"so far"}"#, Report::Running(Message::new("so far"))),
            (r#"{"output":"a file"}"#, Report::Bare(Message::new(r#"{"output":"a file"}"#))),
        ] {
            assert_eq!(unwrap_output(Message::new(text)), expected);
        }
    }
}
