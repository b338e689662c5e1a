//! A reply as the chunks of the Chat Completions API.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::sandbox::model::api::fresh_id;
use crate::sandbox::model::cache::Usage;
use crate::sandbox::model::reply::{Encoder, OUTPUT_TOKENS, Output};

pub(crate) struct ChunkEncoder {
    completion: Value,
    text: String,
    calls: Vec<Value>,
    usage: Usage,
}

impl ChunkEncoder {
    pub(crate) fn new(model: &str, usage: Usage) -> Self {
        let completion = json!({
            "id": fresh_id("chatcmpl"), "object": "chat.completion", "model": model,
            "created": UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        });
        Self { completion, text: String::new(), calls: Vec::new(), usage }
    }

    fn chunk(&self, delta: &Value, finish_reason: Option<&str>) -> Value {
        let mut chunk = self.completion.clone();
        chunk["object"] = json!("chat.completion.chunk");
        chunk["choices"] = json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]);
        chunk
    }
}

impl Encoder for ChunkEncoder {
    fn begin(&mut self, _calls_tools: bool) -> Vec<Value> {
        vec![self.chunk(&json!({"role": "assistant"}), None)]
    }

    fn emit(&mut self, output: &Output) -> Vec<Value> {
        let delta = match output {
            Output::Text(text) => {
                self.text.push_str(text);
                json!({"content": text})
            }
            Output::Thinking(text) => json!({"reasoning_content": text}),
            Output::Call { name, input, .. } => {
                let call = json!({
                    "index": self.calls.len(), "id": fresh_id("call"), "type": "function",
                    "function": {"name": name, "arguments": input.to_string()},
                });
                self.calls.push(call.clone());
                json!({"tool_calls": [call]})
            }
            Output::Raw(delta) => delta.clone(),
        };
        vec![self.chunk(&delta, None)]
    }

    fn end(&mut self, error: Option<&Value>) -> Vec<Value> {
        if let Some(error) = error {
            self.completion = json!({"error": error});
            return vec![self.completion.clone()];
        }
        let reason = if self.calls.is_empty() { "stop" } else { "tool_calls" };
        self.completion["usage"] = json!({
            "prompt_tokens": self.usage.input, "completion_tokens": OUTPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": self.usage.cache_read},
            "total_tokens": self.usage.input.saturating_add(OUTPUT_TOKENS),
        });
        let last = self.chunk(&json!({}), Some(reason));
        let message = json!({"role": "assistant", "content": self.text, "tool_calls": self.calls});
        self.completion["choices"] =
            json!([{"index": 0, "message": message, "finish_reason": reason}]);
        vec![last, json!("[DONE]")]
    }

    fn document(&self) -> &Value {
        &self.completion
    }
}
