//! The tools that Anthropic's API runs within a reply: the advisor, searches, code and MCP.

use serde_json::Value;

use super::records::{Block, Content};
use super::user_text::spelled_out;
use crate::harness::jsonl::bounded_value;

/// Makes a plain tool result of `block`, whose fields differ with each tool. `line` is its record.
pub fn result<'a>(block: Block<'a>, line: &str) -> Block<'a> {
    if block.kind == "mcp_tool_result" {
        return block;
    }
    let record = bounded_value(line).unwrap_or_default();
    let mut blocks = record["message"]["content"].as_array().into_iter().flatten();
    let native =
        blocks.find(|native| native["tool_use_id"].as_str() == block.tool_use_id.as_deref());
    let content = native.map_or(&Value::Null, |native| &native["content"]);
    let mut text = spelled_out(content);
    if text.is_empty() && content.get("encrypted_content").is_some() {
        text.push_str("[tandem] This result is encrypted; only Claude's model can read it.");
    }
    let failed = content["type"].as_str().is_some_and(|kind| kind.ends_with("_error"));
    Block { content: Some(Content::text(text)), is_error: Some(failed), ..block }
}
