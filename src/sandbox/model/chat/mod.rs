//! The shape of a request to the Chat Completions API.

mod encoder;

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub(super) use self::encoder::ChunkEncoder;
use super::api::{RequestBody, is_identifier};
use super::history::{Role, Step};
use super::shape;

#[derive(Deserialize)]
pub(super) struct Body {
    messages: Vec<Message>,
    tools: Option<Vec<IgnoredAny>>,
}

/// Each `content` is a string, a list of parts or null.
#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message {
    #[serde(alias = "developer")]
    System {
        content: Value,
    },
    User {
        content: Value,
    },
    Assistant {
        #[serde(default)]
        content: Value,
        #[serde(default)]
        tool_calls: Vec<Call>,
    },
    Tool {
        content: Value,
        tool_call_id: String,
    },
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

fn texts(content: &Value) -> impl Iterator<Item = &str> {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).filter(|text| !text.is_empty())
}

fn said(role: Role, content: &Value) -> Vec<Step> {
    let image = |part: &Value| {
        let data = part["image_url"]["url"].as_str()?.strip_prefix("data:")?;
        Some(Step::Image { media_type: data.split(';').next()?.to_owned() })
    };
    let images = content.as_array().into_iter().flatten().filter_map(image);
    texts(content).map(|text| Step::said_by(role, text)).chain(images).collect()
}

impl Message {
    fn steps(&self) -> Vec<Step> {
        match self {
            Self::System { content } => said(Role::System, content),
            Self::User { content } => said(Role::User, content),
            Self::Assistant { content, tool_calls } => {
                let mut steps = said(Role::Assistant, content);
                steps.extend(tool_calls.iter().map(|Call { function, .. }| Step::Call {
                    name: function.name.clone(),
                    input: function.arguments.clone(),
                }));
                steps
            }
            Self::Tool { content, .. } => {
                let text = texts(content).collect::<Vec<_>>().join("\n");
                vec![Step::Result { text, failed: false }]
            }
        }
    }
}

impl RequestBody for Body {
    fn history(&self) -> Vec<Step> {
        self.messages.iter().flat_map(Message::steps).collect()
    }

    fn messages(&self) -> Vec<shape::Message<'_>> {
        let shapes = self.messages.iter().map(|message| match message {
            Message::System { .. } => shape::Message::System,
            Message::User { .. } => shape::Message::User,
            Message::Assistant { tool_calls, .. } => {
                shape::Message::Assistant { calls: tool_calls.iter().map(|it| &*it.id).collect() }
            }
            Message::Tool { .. } => shape::Message::Result,
        });
        shapes.collect()
    }

    fn offers_tools(&self) -> bool {
        self.tools.as_ref().is_some_and(|tools| !tools.is_empty())
    }

    fn broken_rules(&self) -> Vec<String> {
        let mut broken = Vec::new();
        let mut waiting = BTreeSet::new();
        for message in &self.messages {
            if let Message::Tool { tool_call_id: id, .. } = message {
                if !waiting.remove(id) {
                    broken.push(format!("result for {id} has no call"));
                }
                continue;
            }
            broken.extend(
                std::mem::take(&mut waiting).iter().map(|id| format!("call {id} has no result")),
            );
            if let Message::Assistant { tool_calls, .. } = message {
                for Call { id, function } in tool_calls {
                    waiting.insert(id);
                    if !is_identifier(&function.name) {
                        broken.push(format!("tool name {:?} is not allowed", function.name));
                    }
                }
            }
        }
        broken.extend(waiting.iter().map(|id| format!("call {id} has no result")));
        broken
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn broken(messages: &[&Value]) -> Vec<String> {
        Body::deserialize(json!({ "messages": messages })).unwrap().broken_rules()
    }

    #[test]
    fn each_call_needs_its_result_directly_after_it() {
        let function = json!({"name": "run", "arguments": "{}"});
        let call = json!({"role": "assistant", "tool_calls": [{"id": "a", "function": function}]});
        let result = json!({"role": "tool", "tool_call_id": "a", "content": "out"});
        let prompt = json!({"role": "user", "content": "hi"});
        assert_eq!(broken(&[&prompt, &call, &result]), [""; 0]);
        assert_eq!(broken(&[&prompt, &call, &prompt]), ["call a has no result"]);
        assert_eq!(broken(&[&prompt, &result]), ["result for a has no call"]);
    }
}
