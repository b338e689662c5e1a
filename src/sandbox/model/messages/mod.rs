//! The shape of a request to Anthropic's Messages API.

mod encoder;
mod rules;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub(super) use self::encoder::MessageEncoder;
use super::api::RequestBody;
use super::history::{Role, Step};
use super::shape;

/// The signature on this model's thinking blocks. A block with any other is refused, as the real
/// API refuses another provider's.
const SIGNATURE: &str = "c2NyaXB0ZWQtbWVzc2FnZXM=";

#[derive(Deserialize)]
pub(super) struct Body {
    messages: Vec<Message>,
    tools: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Message {
    role: Role,
    content: Content,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    Thinking {
        signature: Option<String>,
    },
    Image {
        source: ImageSource,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        content: Content,
        #[serde(default)]
        is_error: bool,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ImageSource {
    Base64 {
        media_type: String,
        data: String,
    },
    #[serde(other)]
    Reference,
}

/// A list of blocks, or a string that is short for one text block.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
struct Content {
    blocks: Vec<Block>,
    was_string: bool,
}

impl Content {
    fn is_empty(&self) -> bool {
        self.blocks.iter().all(|block| block.text() == Some(""))
    }
}

impl TryFrom<Value> for Content {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let was_string = value.is_string();
        let blocks = match value {
            Value::String(text) => vec![Block::Text { text }],
            list => serde_json::from_value(list)?,
        };
        Ok(Self { blocks, was_string })
    }
}

impl RequestBody for Body {
    fn history(&self) -> Vec<Step> {
        let mut history = Vec::new();
        for message in &self.messages {
            for block in &message.content.blocks {
                block.add_to(&mut history, message.role);
            }
        }
        history
    }

    /// Each tool result counts as a message of its own. System messages are left out, since Claude
    /// Code itself puts one after the first prompt.
    fn messages(&self) -> Vec<shape::Message<'_>> {
        let mut messages = Vec::new();
        for Message { role, content } in &self.messages {
            let is_result = |block: &&Block| matches!(block, Block::ToolResult { .. });
            match role {
                Role::System => {}
                Role::Assistant => {
                    let calls = content.blocks.iter().filter_map(Block::call_id).collect();
                    messages.push(shape::Message::Assistant { calls });
                }
                Role::User => {
                    let results = content.blocks.iter().filter(is_result).count();
                    messages.extend((0..results).map(|_| shape::Message::Result));
                    if results < content.blocks.len() {
                        messages.push(shape::Message::User);
                    }
                }
            }
        }
        messages
    }

    fn offers_tools(&self) -> bool {
        self.tools.as_ref().is_some_and(|tools| !tools.is_empty())
    }

    fn broken_rules(&self) -> Vec<String> {
        rules::check(&self.messages)
    }
}

impl Block {
    fn add_to(&self, history: &mut Vec<Step>, role: Role) {
        match self {
            Self::Text { text } => history.push(Step::said_by(role, text)),
            Self::Image { source } => history.push(Step::Image {
                media_type: match source {
                    ImageSource::Base64 { media_type, .. } => media_type.clone(),
                    ImageSource::Reference => String::new(),
                },
            }),
            Self::ToolUse { name, input, .. } => {
                history.push(Step::Call { name: name.clone(), input: input.to_string() });
            }
            Self::ToolResult { content, is_error, .. } => {
                let texts: Vec<&str> = content.blocks.iter().filter_map(Self::text).collect();
                history.push(Step::Result { text: texts.join("\n"), failed: *is_error });
                for block in content.blocks.iter().filter(|block| block.text().is_none()) {
                    block.add_to(history, role);
                }
            }
            Self::Thinking { .. } | Self::Other => {}
        }
    }

    fn call_id(&self) -> Option<&str> {
        match self {
            Self::ToolUse { id, .. } => Some(id),
            _ => None,
        }
    }

    fn text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_history_has_a_step_for_each_block() {
        let image = json!({"type": "base64", "media_type": "image/png", "data": "iVBOR"});
        let body = json!({"messages": [
            {"role": "user", "content": [
                {"type": "text", "text": "<system-reminder>x</system-reminder>"},
                {"type": "text", "text": "look"},
            ]},
            {"role": "system", "content": "note"},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "hm", "signature": SIGNATURE},
                {"type": "text", "text": "looking"},
                {"type": "tool_use", "id": "a", "name": "Read", "input": {"n": 1}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": [
                    {"type": "text", "text": "one"},
                    {"type": "image", "source": image},
                    {"type": "text", "text": "two"},
                ]},
                {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": true},
            ]},
        ]});
        let expected = json!([
            {"kind": "system", "text": "<system-reminder>x</system-reminder>"},
            {"kind": "user", "text": "look"},
            {"kind": "system", "text": "note"},
            {"kind": "assistant", "text": "looking"},
            {"kind": "call", "name": "Read", "input": r#"{"n":1}"#},
            {"kind": "result", "text": "one\ntwo", "failed": false},
            {"kind": "image", "media_type": "image/png"},
            {"kind": "result", "text": "no", "failed": true},
        ]);
        assert_eq!(json!(Body::deserialize(body).unwrap().history()), expected);
    }
}
