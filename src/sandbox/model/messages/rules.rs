//! The histories that the Messages API refuses.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Block, Content, ImageSource, Message, SIGNATURE};
use crate::sandbox::model::api::is_identifier;
use crate::sandbox::model::history::Role;

const MAX_TOOL_NAME: usize = 200;
/// The allowed image types, and how each one's bytes begin in Base64.
const IMAGE_TYPES: [(&str, &str); 4] = [
    ("image/png", "iVBOR"),
    ("image/jpeg", "/9j/"),
    ("image/gif", "R0lGO"),
    ("image/webp", "UklGR"),
];

pub(super) fn check(messages: &[Message]) -> Vec<String> {
    let mut broken = Vec::new();
    let mut calls = Calls::default();
    // The API joins neighbouring messages of one role into a turn.
    for (index, turn) in messages.chunk_by(|a, b| a.role == b.role).enumerate() {
        let role = turn[0].role;
        let blocks: Vec<&Block> = turn.iter().flat_map(|message| &message.content.blocks).collect();
        let mut problems = calls.advance(&blocks);
        if blocks.is_empty() && role != Role::System {
            problems.push("empty content".into());
        }
        if !blocks.is_sorted_by_key(|block| !matches!(block, Block::ToolResult { .. })) {
            problems.push("tool results must come first".into());
        }
        problems.extend(blocks.iter().filter_map(|block| check_block(role, block)));
        broken.extend(problems.iter().map(|problem| format!("turn {index}: {problem}")));
    }
    broken.extend(check_image_sizes(messages));
    match messages.last().map(|message| message.role) {
        None => broken.push("the history is empty".into()),
        Some(Role::Assistant) => broken.push("the history ends with an assistant message".into()),
        Some(_) => {}
    }
    broken
}

/// The API limits an image's longer side to 8000 pixels, or to 2000 in a request with over 20
/// images.
fn check_image_sizes(messages: &[Message]) -> Option<String> {
    let blocks = messages.iter().flat_map(|message| &message.content.blocks);
    let blocks = blocks.flat_map(|block| match block {
        Block::ToolResult { content, .. } => &content.blocks[..],
        other => std::slice::from_ref(other),
    });
    let images: Vec<&Block> = blocks.filter(|block| matches!(block, Block::Image { .. })).collect();
    let side = |image: &&Block| {
        let Block::Image { source: ImageSource::Base64 { data, .. } } = image else { return None };
        let size = imagesize::blob_size(&BASE64_STANDARD.decode(data).ok()?).ok()?;
        Some(size.width.max(size.height))
    };
    let side = images.iter().filter_map(side).max()?;
    let limit = if images.len() > 20 { 2000 } else { 8000 };
    if side <= limit {
        return None;
    }
    Some(format!("one of {} images has a side of {side} pixels", images.len()))
}

/// Pairs each call with one result in the next turn.
#[derive(Default)]
struct Calls<'a> {
    seen: HashSet<&'a str>,
    waiting: Vec<&'a str>,
}

impl<'a> Calls<'a> {
    fn advance(&mut self, turn: &[&'a Block]) -> Vec<String> {
        let mut problems = Vec::new();
        let mut due = std::mem::take(&mut self.waiting);
        for block in turn {
            match block {
                Block::ToolUse { id, .. } => {
                    if !self.seen.insert(id) {
                        problems.push(format!("tool_use id {id} repeats"));
                    }
                    self.waiting.push(id);
                }
                Block::ToolResult { tool_use_id: id, .. } => {
                    if let Some(position) = due.iter().position(|call| call == id) {
                        due.remove(position);
                    } else {
                        problems.push(format!("tool_result {id} repeats or follows no tool_use"));
                    }
                }
                _ => {}
            }
        }
        problems.extend(
            due.iter().map(|id| format!("tool_use {id} has no tool_result right after it")),
        );
        problems
    }
}

fn check_block(role: Role, block: &Block) -> Option<String> {
    let problem = match block {
        Block::Text { text } if text.trim().is_empty() => "blank text block",
        Block::Thinking { signature } if signature.as_deref() != Some(SIGNATURE) => {
            "thinking block with a foreign signature"
        }
        Block::Image { source: ImageSource::Base64 { media_type, data } }
            if !is_image(media_type, data) =>
        {
            "image type is not allowed or does not match its bytes"
        }
        Block::ToolUse { .. } if role != Role::Assistant => "tool_use must be the assistant's",
        Block::ToolUse { input, .. } if !input.is_object() => "tool_use input must be an object",
        Block::ToolUse { id, .. } if !is_identifier(id) => {
            return Some(format!("tool_use id {id:?} is not allowed"));
        }
        Block::ToolUse { name, .. } if !(1..=MAX_TOOL_NAME).contains(&name.chars().count()) => {
            "tool name is empty or over 200 characters"
        }
        Block::ToolResult { .. } if role != Role::User => "tool_result must be the user's",
        Block::ToolResult { content, is_error, .. } => return check_result(content, *is_error),
        _ => return None,
    };
    Some(problem.into())
}

fn check_result(content: &Content, is_error: bool) -> Option<String> {
    if is_error && content.is_empty() {
        return Some("tool_result with is_error is empty".into());
    }
    if is_error && content.blocks.iter().any(|block| block.text().is_none()) {
        return Some("tool_result with is_error may hold only text".into());
    }
    // A command may print only a newline: as a string, that is not a blank block.
    if content.was_string {
        return None;
    }
    content.blocks.iter().find_map(|block| check_block(Role::User, block))
}

fn is_image(media_type: &str, data: &str) -> bool {
    IMAGE_TYPES.iter().any(|(allowed, start)| *allowed == media_type && data.starts_with(start))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn broken(messages: &[Value]) -> Vec<String> {
        check(&serde_json::from_value::<Vec<Message>>(json!(messages)).unwrap())
    }

    fn user(blocks: &[Value]) -> Value {
        json!({"role": "user", "content": blocks})
    }

    fn assistant(blocks: &[Value]) -> Value {
        json!({"role": "assistant", "content": blocks})
    }

    fn text(text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    fn image(media_type: &str, data: &str) -> Value {
        json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
    }

    #[test]
    fn many_images_must_be_small() {
        let gif = |width: u16| {
            let bytes = [b"GIF89a", &width.to_le_bytes()[..], b"\x01\0\0\0\0;"].concat();
            image("image/gif", &BASE64_STANDARD.encode(bytes))
        };
        let is_refused = |count, width| !broken(&[user(&vec![gif(width); count])]).is_empty();
        assert!(!is_refused(20, 8000));
        assert!(is_refused(1, 8001));
        assert!(!is_refused(21, 2000));
        assert!(is_refused(21, 2001));
    }

    fn call(id: &str) -> Value {
        json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}})
    }

    fn result(id: &str) -> Value {
        json!({"type": "tool_result", "tool_use_id": id, "content": "out"})
    }

    fn with(mut block: Value, key: &str, value: impl Into<Value>) -> Value {
        block[key] = value.into();
        block
    }

    /// A prompt, then a turn of the assistant and one of the user.
    fn exchange(said: &[Value], answered: &[Value]) -> Vec<Value> {
        vec![user(&[text("go")]), assistant(said), user(answered)]
    }

    fn assert_each_breaks(cases: &[(&str, Vec<Value>)]) {
        for (rule, messages) in cases {
            let broken = broken(messages);
            assert!(matches!(&broken[..], [only] if only.contains(rule)), "{rule}: {broken:?}");
        }
    }

    #[test]
    fn a_valid_history_is_accepted() {
        let messages = [
            user(&[text("go"), image("image/jpeg", "/9j/4A")]),
            json!({"role": "system", "content": []}),
            assistant(&[json!({"type": "thinking", "signature": SIGNATURE}), call("a")]),
            assistant(&[call("b"), call("c"), with(call("d"), "name", "n".repeat(200))]),
            user(&[with(result("b"), "content", ""), with(result("c"), "content", "\n")]),
            user(&[with(result("a"), "is_error", true)]),
            user(&[with(result("d"), "content", [image("image/png", "iVBORw")]), text("more")]),
        ];
        assert_eq!(broken(&messages), [""; 0]);
    }

    #[test]
    fn turns_out_of_order_are_refused() {
        let round = || exchange(&[call("a")], &[result("a")]);
        assert_each_breaks(&[
            ("has no tool_result", exchange(&[call("a")], &[text("next")])),
            ("follows no tool_use", exchange(&[text("hi")], &[result("a")])),
            ("tool_result a repeats", exchange(&[call("a")], &[result("a"), result("a")])),
            ("must come first", exchange(&[call("a")], &[text("wait"), result("a")])),
            ("tool_use id a repeats", [round(), round()].concat()),
            ("empty content", exchange(&[], &[text("next")])),
            ("blank text", vec![user(&[text("go")]), json!({"role": "user", "content": ""})]),
            ("ends with an assistant", vec![user(&[text("go")]), assistant(&[text("hi")])]),
            ("history is empty", vec![]),
            ("must be the assistant's", vec![user(&[call("a")])]),
            (
                "must be the user's",
                vec![assistant(&[call("a")]), with(user(&[result("a")]), "role", "system")],
            ),
        ]);
    }

    #[test]
    fn faulty_blocks_are_refused() {
        let calling = |key, value: &str| exchange(&[with(call("a"), key, value)], &[result("a")]);
        let returning = |is_error: bool, content: Value| {
            let result = with(with(result("a"), "is_error", is_error), "content", content);
            exchange(&[call("a")], &[result])
        };
        let thinking = json!({"type": "thinking", "signature": "other"});
        assert_each_breaks(&[
            ("blank text", vec![user(&[text(" \n")])]),
            ("foreign signature", exchange(&[thinking], &[text("next")])),
            ("image type", vec![user(&[image("image/bmp", "Qk0")])]),
            ("image type", vec![user(&[image("image/png", "/9j/4A")])]),
            ("must be an object", calling("input", "ls")),
            ("tool name", calling("name", "")),
            ("tool name", calling("name", &"n".repeat(201))),
            ("is not allowed", exchange(&[call("a.1")], &[result("a.1")])),
            ("is_error is empty", returning(true, json!(""))),
            ("only text", returning(true, json!([image("image/png", "iVBORw")]))),
            ("blank text", returning(false, json!([text(" ")]))),
            ("image type", returning(false, json!([image("image/gif", "iVBORw")]))),
        ]);
    }
}
