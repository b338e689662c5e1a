//! A reply as the events of the Messages API.

use serde_json::{Value, json};

use super::SIGNATURE;
use crate::sandbox::model::api::fresh_id;
use crate::sandbox::model::cache::Usage;
use crate::sandbox::model::reply::{Encoder, OUTPUT_TOKENS, Output};

pub(crate) struct MessageEncoder {
    message: Value,
    content: Vec<Value>,
}

impl MessageEncoder {
    pub(crate) fn new(model: &str, usage: Usage) -> Self {
        let message = json!({
            "id": fresh_id("msg"), "type": "message", "role": "assistant", "model": model,
            "content": [], "stop_reason": null, "stop_sequence": null,
            "usage": {
                "input_tokens": usage.input - usage.cache_read - usage.cache_write,
                "cache_creation_input_tokens": usage.cache_write,
                "cache_read_input_tokens": usage.cache_read,
                "output_tokens": OUTPUT_TOKENS,
            },
        });
        Self { message, content: Vec::new() }
    }
}

impl Encoder for MessageEncoder {
    fn begin(&mut self, _calls_tools: bool) -> Vec<Value> {
        vec![json!({"type": "message_start", "message": self.message})]
    }

    fn emit(&mut self, output: &Output) -> Vec<Value> {
        let index = self.content.len();
        let block = block(output);
        let (opening, deltas) = split(output, block.clone());
        self.content.push(block);
        let mut events =
            vec![json!({"type": "content_block_start", "index": index, "content_block": opening})];
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
        events
    }

    fn end(&mut self, error: Option<&Value>) -> Vec<Value> {
        if let Some(error) = error {
            self.message = json!({"type": "error", "error": error});
            return vec![self.message.clone()];
        }
        let called = self.content.iter().any(|block| block["type"] == "tool_use");
        let stop_reason = if called { "tool_use" } else { "end_turn" };
        self.message["content"] = json!(self.content);
        self.message["stop_reason"] = json!(stop_reason);
        let delta = json!({"stop_reason": stop_reason, "stop_sequence": null});
        vec![
            json!({"type": "message_delta", "delta": delta, "usage": self.message["usage"]}),
            json!({"type": "message_stop"}),
        ]
    }

    fn document(&self) -> &Value {
        &self.message
    }
}

fn block(output: &Output) -> Value {
    match output {
        Output::Text(text) => json!({"type": "text", "text": text}),
        Output::Thinking(text) => {
            json!({"type": "thinking", "thinking": text, "signature": SIGNATURE})
        }
        Output::Call { name, input, .. } => {
            json!({"type": "tool_use", "id": fresh_id("toolu"), "name": name, "input": input})
        }
        Output::Raw(block) => block.clone(),
    }
}

/// Splits the block for `output` into its empty opening and the deltas that fill it.
fn split(output: &Output, mut block: Value) -> (Value, Vec<Value>) {
    let deltas = match output {
        Output::Text(text) => {
            block["text"] = json!("");
            vec![json!({"type": "text_delta", "text": text})]
        }
        Output::Thinking(text) => {
            block["thinking"] = json!("");
            block["signature"] = json!("");
            vec![
                json!({"type": "thinking_delta", "thinking": text}),
                json!({"type": "signature_delta", "signature": SIGNATURE}),
            ]
        }
        Output::Call { input, .. } => {
            block["input"] = json!({});
            vec![json!({"type": "input_json_delta", "partial_json": input.to_string()})]
        }
        Output::Raw(_) => Vec::new(),
    };
    (block, deltas)
}
