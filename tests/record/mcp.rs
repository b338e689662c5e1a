//! An MCP server on stdio with one tool, `shout`.

use serde_json::{Value, json};

/// Makes the recorder's executable the server.
pub const ARGUMENT: &str = "serve-mcp";

pub fn program() -> String {
    std::env::current_exe().unwrap().to_str().unwrap().to_owned()
}

pub fn serve() {
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        if let Some(id) = request.get("id") {
            println!("{}", json!({ "jsonrpc": "2.0", "id": id, "result": result(&request) }));
        }
    }
}

fn result(request: &Value) -> Value {
    let params = &request["params"];
    match request["method"].as_str() {
        Some("initialize") => json!({ "protocolVersion": params["protocolVersion"],
            "capabilities": { "tools": {} }, "serverInfo": { "name": "demo", "version": "1" } }),
        Some("tools/list") => json!({ "tools": [{ "name": "shout", "description": "Shouts.",
            "inputSchema": { "type": "object", "properties": { "text": { "type": "string" } } } }] }),
        Some("tools/call") => {
            let text = params["arguments"]["text"].as_str().unwrap_or_default().to_uppercase();
            json!({ "content": [{ "type": "text", "text": text }] })
        }
        _ => json!({}),
    }
}
