//! A reply as the events of the Responses API.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::ENCRYPTED_REASONING;
use crate::sandbox::model::api::fresh_id;
use crate::sandbox::model::cache::Usage;
use crate::sandbox::model::reply::{Encoder, OUTPUT_TOKENS, Output};

pub(crate) struct ResponseEncoder {
    response: Value,
    items: Vec<Value>,
    usage: Usage,
    calls_tools: bool,
}

impl ResponseEncoder {
    pub(crate) fn new(model: &str, usage: Usage) -> Self {
        let response = json!({
            "id": fresh_id("resp"), "object": "response", "model": model, "status": "in_progress",
            "created_at": UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        });
        Self { response, items: Vec::new(), usage, calls_tools: false }
    }

    fn item(&self, output: &Output) -> Value {
        match output {
            Output::Text(text) => json!({
                "type": "message", "id": fresh_id("msg"), "role": "assistant",
                "phase": if self.calls_tools { "commentary" } else { "final_answer" },
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            Output::Thinking(text) => json!({
                "type": "reasoning", "id": fresh_id("rs"), "encrypted_content": ENCRYPTED_REASONING,
                "summary": [{"type": "summary_text", "text": text}],
            }),
            Output::Call { name, namespace, input } => call(name, namespace.as_deref(), input),
            Output::Raw(item) => item.clone(),
        }
    }
}

impl Encoder for ResponseEncoder {
    fn begin(&mut self, calls_tools: bool) -> Vec<Value> {
        self.calls_tools = calls_tools;
        vec![json!({"type": "response.created", "response": self.response})]
    }

    fn emit(&mut self, output: &Output) -> Vec<Value> {
        let index = self.items.len();
        let item = self.item(output);
        let mut added =
            json!({"type": "response.output_item.added", "output_index": index, "item": item});
        let mut events = Vec::new();
        if let Output::Text(text) = output {
            added["item"]["content"] = json!([]);
            events.push(added);
            events.push(json!({
                "type": "response.output_text.delta", "item_id": item["id"],
                "output_index": index, "content_index": 0, "delta": text,
            }));
        } else {
            events.push(added);
        }
        let done =
            json!({"type": "response.output_item.done", "output_index": index, "item": item});
        events.push(done);
        self.items.push(item);
        events
    }

    fn end(&mut self, error: Option<&Value>) -> Vec<Value> {
        let status = if error.is_some() { "failed" } else { "completed" };
        self.response["status"] = json!(status);
        self.response["error"] = json!(error);
        self.response["output"] = json!(self.items);
        self.response["usage"] = json!({
            "input_tokens": self.usage.input,
            "input_tokens_details": {"cached_tokens": self.usage.cache_read},
            "output_tokens": OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": self.usage.input.saturating_add(OUTPUT_TOKENS),
        });
        vec![json!({"type": format!("response.{status}"), "response": self.response})]
    }

    fn document(&self) -> &Value {
        &self.response
    }
}

fn call(name: &str, namespace: Option<&str>, input: &Value) -> Value {
    let mut item = match input {
        Value::String(text) => {
            json!({"type": "custom_tool_call", "id": fresh_id("ctc"), "input": text})
        }
        _ => json!({"type": "function_call", "id": fresh_id("fc"), "arguments": input.to_string()}),
    };
    item["call_id"] = json!(fresh_id("call"));
    item["name"] = json!(name);
    item["status"] = json!("completed");
    if let Some(namespace) = namespace {
        item["namespace"] = json!(namespace);
    }
    item
}
