//! The journal's events, as the updates by which an editor shows a conversation.

use std::path::Path;

use serde_json::{Value, json};

use crate::conversation::{Event, Message, Origin, Outcome, PDF, Tool, ToolUse, caption};
use crate::convert::attribution::without_tandem_tag;
use crate::store::Header;
use crate::terminal::printable;

/// How the editor shows things.
#[derive(Clone, Copy)]
pub struct Screen<'a> {
    /// Where relative paths start.
    pub folder: &'a Path,
    pub shows_terminals: bool,
}

/// `id` is one that no other event has.
pub fn updates(header: &Header, event: &Event, id: &str, screen: Screen) -> Vec<Value> {
    match event {
        Event::Prompt(_) if header.origin == Some(Origin::Continuation) => {
            vec![remark(&format!(
                "tandem: the turn has stopped, and {} takes it up",
                header.author
            ))]
        }
        Event::Prompt(prompt) => {
            let text = without_tandem_tag(Origin::without_label(&prompt.text));
            chunks("user_message_chunk", id, &Message { text: text.to_owned(), ..prompt.clone() })
        }
        Event::Answer(answer) => chunks("agent_message_chunk", id, answer),
        Event::Tool(ToolUse { tool: Tool::Plan { steps }, .. }) => {
            let entries = steps.iter().map(
                |step| json!({ "content": step.text, "priority": "medium", "status": step.status }),
            );
            vec![json!({ "sessionUpdate": "plan", "entries": Value::from_iter(entries) })]
        }
        Event::Tool(used) if screen.shows_terminals && matches!(used.tool, Tool::Shell { .. }) => {
            in_terminal(tool_call(used, id, screen.folder), &used.outcome)
        }
        Event::Tool(used) => vec![tool_call(used, id, screen.folder)],
        Event::Note(note) => vec![remark(&caption(without_tandem_tag(&note.text)))],
        Event::Compaction(_) => vec![remark("the conversation up to here was summarised")],
    }
}

/// A line of tandem's own among the agent's words.
pub fn remark(text: &str) -> Value {
    let quoted = text.trim_end().replace('\n', "\n> ");
    said(&format!("\n\n> {quoted}\n\n"))
}

/// Markdown in the agent's place.
pub fn said(text: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } })
}

fn blocks(message: &Message) -> impl Iterator<Item = Value> {
    let text = (!message.text.is_empty()).then(|| json!({ "type": "text", "text": message.text }));
    let images = message.images.iter().filter(|image| image.media_type != PDF);
    text.into_iter().chain(
        images.map(|it| json!({ "type": "image", "mimeType": it.media_type, "data": it.base64 })),
    )
}

fn chunks(kind: &str, id: &str, message: &Message) -> Vec<Value> {
    let chunk = |block| json!({ "sessionUpdate": kind, "messageId": id, "content": block });
    blocks(message).map(chunk).collect()
}

fn tool_call(used: &ToolUse, id: &str, folder: &Path) -> Value {
    let ToolUse { tool, outcome, .. } = used;
    let (kind, file) = match tool {
        Tool::Shell { .. } => ("execute", None),
        Tool::Read { path, .. } => ("read", Some(path)),
        Tool::Write { path, .. } | Tool::Edit { path, .. } => ("edit", Some(path)),
        Tool::Delete { path } => ("delete", Some(path)),
        Tool::Plan { .. } | Tool::Other { .. } => ("other", None),
    };
    let file = file.map(|path| folder.join(path).to_string_lossy().into_owned());
    let diff = |old: Option<String>, new: &str| json!({ "type": "diff", "path": file, "oldText": old, "newText": new });
    let content = match tool {
        Tool::Write { content, .. } if !outcome.failed => vec![diff(None, content)],
        Tool::Edit { hunks, .. } if !outcome.failed => Vec::from_iter(
            hunks
                .iter()
                .map(|hunk| diff(Some(hunk.old_lines().join("\n")), &hunk.new_lines().join("\n"))),
        ),
        _ => {
            let output =
                Message { text: fenced("", &outcome.output.text), ..outcome.output.clone() };
            Vec::from_iter(
                blocks(&output).map(|block| json!({ "type": "content", "content": block })),
            )
        }
    };
    let input = match tool {
        Tool::Shell { command, .. } => json!({ "command": command }),
        Tool::Other { input, .. } => input.clone(),
        _ => json!({ "path": file }),
    };
    json!({
        "sessionUpdate": "tool_call",
        "toolCallId": id,
        "title": tool.summary(),
        "kind": kind,
        "status": if outcome.failed { "failed" } else { "completed" },
        "content": content,
        "locations": Vec::from_iter(file.iter().map(|path| json!({ "path": path }))),
        "rawInput": input,
    })
}

/// Gives a command's call a terminal of its own, and then that terminal's output.
fn in_terminal(mut call: Value, outcome: &Outcome) -> Vec<Value> {
    let id = call["toolCallId"].clone();
    call["content"] = json!([{ "type": "terminal", "terminalId": id }]);
    call["_meta"] = json!({ "terminal_info": { "terminal_id": id } });
    let output = json!({ "terminal_id": id, "data": printable(&outcome.output.text) });
    let exit_code = outcome.exit_code.unwrap_or(outcome.failed.into());
    let exit = json!({ "terminal_id": id, "exit_code": exit_code });
    let end = json!({
        "sessionUpdate": "tool_call_update",
        "toolCallId": id,
        "status": call["status"],
        "_meta": { "terminal_output": output, "terminal_exit": exit },
    });
    vec![call, end]
}

/// Editors show text as Markdown, so output goes into a block that nothing in it can end.
pub fn fenced(language: &str, text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_cannot_end_its_own_block() {
        assert_eq!(fenced("", "a\n````\nb\n"), "`````\na\n````\nb\n`````\n");
    }
}
