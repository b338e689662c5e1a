//! The two pages that Copilot needs from GitHub before it asks a model with a GitHub account.

use std::net::SocketAddr;

use serde_json::{Value, json};

/// The models that Copilot is offered. Scripts are written for the first, so the second is still
/// usable when a script has the first at its limit.
const MODELS: [&str; 2] = ["copilot", "other"];

/// The JSON that GitHub would serve at `path`. The account's page directs all further requests to
/// `address`, which is the scripted model's own.
pub(super) fn page(path: &str, address: SocketAddr) -> Option<Value> {
    let url = format!("http://{address}");
    match path {
        "/copilot_internal/user" => Some(json!({
            "login": "scripted",
            "copilot_plan": "individual",
            "analytics_tracking_id": "scripted",
            "is_mcp_enabled": true,
            "endpoints": { "api": url, "telemetry": url },
        })),
        "/models" => Some(json!({ "data": MODELS.map(model) })),
        _ => None,
    }
}

fn model(id: &str) -> Value {
    json!({
        "id": id,
        "name": id,
        "model_picker_enabled": true,
        "supported_endpoints": ["/v1/messages"],
        "capabilities": {
            "supports": { "streaming": true, "tool_calls": true },
            "limits": { "max_context_window_tokens": 200_000 },
        },
    })
}
