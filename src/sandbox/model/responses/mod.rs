//! The shape of a request to OpenAI's Responses API.

mod encoder;
mod offer;
mod rules;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub(super) use self::encoder::ResponseEncoder;
use super::api::RequestBody;
use super::history::{Role, Step};
use super::shape;

/// The `encrypted_content` of this model's reasoning. An item with any other is refused, as the
/// real API refuses another provider's.
const ENCRYPTED_REASONING: &str = "c2NyaXB0ZWQtcmVzcG9uc2Vz";

#[derive(Deserialize)]
pub(super) struct Body {
    input: Vec<Item>,
    tools: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(try_from = "serde_json::Map<String, Value>")]
struct Item {
    id: Option<String>,
    kind: Kind,
    /// Newer models are given their tools in an item.
    tools: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    Message {
        role: Role,
        content: Content,
    },
    Reasoning {
        encrypted_content: Option<String>,
        content: Option<Vec<IgnoredAny>>,
    },
    FunctionCall {
        call_id: String,
        name: String,
        namespace: Option<String>,
        arguments: String,
    },
    CustomToolCall {
        call_id: String,
        name: String,
        input: String,
    },
    #[serde(rename = "function_call_output", alias = "custom_tool_call_output")]
    Output {
        call_id: Option<String>,
        name: Option<String>,
        output: Content,
    },
    ToolSearchCall {
        #[serde(default)]
        arguments: Value,
    },
    ToolSearchOutput,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "content must be a string or a list of typed parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    InputText {
        text: String,
    },
    OutputText {
        text: String,
    },
    Refusal {
        refusal: String,
    },
    InputImage {
        image_url: Option<String>,
    },
    #[serde(other)]
    Other,
}

impl TryFrom<serde_json::Map<String, Value>> for Item {
    type Error = serde_json::Error;

    fn try_from(mut fields: serde_json::Map<String, Value>) -> Result<Self, Self::Error> {
        fields.entry("type").or_insert_with(|| "message".into());
        Ok(Self {
            tools: fields.get("tools").and_then(Value::as_array).cloned().unwrap_or_default(),
            id: serde_json::from_value(fields.remove("id").unwrap_or_default())?,
            kind: serde_json::from_value(fields.into())?,
        })
    }
}

impl RequestBody for Body {
    fn history(&self) -> Vec<Step> {
        self.input.iter().flat_map(|item| item.kind.steps()).collect()
    }

    /// Consecutive items of the assistant count as one message, since a server that has only a chat
    /// template joins them.
    fn messages(&self) -> Vec<shape::Message<'_>> {
        let mut messages = Vec::new();
        for item in &self.input {
            let call = match &item.kind {
                Kind::FunctionCall { call_id, .. } | Kind::CustomToolCall { call_id, .. } => {
                    Some(call_id.as_str())
                }
                _ => None,
            };
            let message = match item.kind {
                Kind::Message { role: Role::System, .. } => shape::Message::System,
                Kind::Message { role: Role::User, .. } => shape::Message::User,
                Kind::Output { .. } => shape::Message::Result,
                Kind::Message { .. } | Kind::FunctionCall { .. } | Kind::CustomToolCall { .. } => {
                    if let Some(shape::Message::Assistant { calls }) = messages.last_mut() {
                        calls.extend(call);
                        continue;
                    }
                    shape::Message::Assistant { calls: Vec::from_iter(call) }
                }
                _ => continue,
            };
            messages.push(message);
        }
        messages
    }

    fn offers_tools(&self) -> bool {
        self.all_tools().next().is_some()
    }

    fn broken_rules(&self) -> Vec<String> {
        let mut broken = rules::check(&self.input);
        broken.extend(offer::check(self.all_tools(), &self.input));
        broken
    }
}

impl Body {
    fn all_tools(&self) -> impl Iterator<Item = &Value> {
        self.tools.iter().flatten().chain(self.input.iter().flat_map(|item| &item.tools))
    }
}

impl Kind {
    fn steps(&self) -> Vec<Step> {
        let result = |text| Step::Result { text, failed: false };
        match self {
            Self::Message { role, content: Content::Text(text) } => {
                vec![Step::said_by(*role, text)]
            }
            Self::Message { role, content: Content::Parts(parts) } => parts
                .iter()
                .filter_map(|part| {
                    part.text().map(|text| Step::said_by(*role, text)).or_else(|| part.image())
                })
                .collect(),
            Self::FunctionCall { name, arguments: input, .. }
            | Self::CustomToolCall { name, input, .. } => {
                vec![Step::Call { name: name.clone(), input: input.clone() }]
            }
            Self::Output { output: Content::Text(text), .. } => vec![result(text.clone())],
            Self::Output { output: Content::Parts(parts), .. } => {
                let texts: Vec<&str> = parts.iter().filter_map(Part::text).collect();
                let images = parts.iter().filter_map(Part::image);
                std::iter::once(result(texts.join("\n"))).chain(images).collect()
            }
            Self::ToolSearchCall { arguments } => {
                vec![Step::Call { name: "tool_search".into(), input: arguments.to_string() }]
            }
            Self::ToolSearchOutput => vec![result(String::new())],
            Self::Reasoning { .. } | Self::Other => Vec::new(),
        }
    }
}

impl Part {
    fn text(&self) -> Option<&str> {
        match self {
            Self::InputText { text }
            | Self::OutputText { text }
            | Self::Refusal { refusal: text } => Some(text),
            Self::InputImage { .. } | Self::Other => None,
        }
    }

    fn image(&self) -> Option<Step> {
        let Self::InputImage { image_url } = self else {
            return None;
        };
        let data = image_url.as_deref().and_then(|url| url.strip_prefix("data:"));
        let media_type = data.and_then(|data| data.split([';', ',']).next());
        Some(Step::Image { media_type: media_type.unwrap_or_default().to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_history_has_a_step_for_each_block() {
        let image = json!({"type": "input_image", "image_url": "data:image/png;base64,iVBOR"});
        let body = json!({"input": [
            {"role": "developer", "content": "note"},
            {"type": "message", "role": "user", "content": [
                {"type": "input_text", "text": "# AGENTS.md instructions for /p"},
                image,
                {"type": "input_text", "text": "look"},
            ]},
            {"type": "reasoning", "encrypted_content": ENCRYPTED_REASONING},
            {"type": "function_call", "call_id": "a", "name": "plan", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "b", "name": "exec", "input": "run()"},
            {"type": "function_call_output", "call_id": "a", "output": "ok"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": [
                {"type": "input_text", "text": "one"}, image, {"type": "input_text", "text": "two"},
            ]},
            {"type": "a_later_invention", "content": 1},
            {"role": "assistant", "content": [{"type": "output_text", "text": "seen"}]},
        ]});
        let expected = json!([
            {"kind": "system", "text": "note"},
            {"kind": "system", "text": "# AGENTS.md instructions for /p"},
            {"kind": "image", "media_type": "image/png"},
            {"kind": "user", "text": "look"},
            {"kind": "call", "name": "plan", "input": "{}"},
            {"kind": "call", "name": "exec", "input": "run()"},
            {"kind": "result", "text": "ok", "failed": false},
            {"kind": "result", "text": "one\ntwo", "failed": false},
            {"kind": "image", "media_type": "image/png"},
            {"kind": "assistant", "text": "seen"},
        ]);
        assert_eq!(json!(Body::deserialize(body).unwrap().history()), expected);
    }
}
