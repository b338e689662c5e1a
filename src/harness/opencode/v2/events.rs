//! Gives the events of version 2's server the form of version 1's, which the monitor reads.

use serde_json::{Value, json};

pub fn as_first_version(event: Value) -> Value {
    if event.is_null() {
        return event;
    }
    let (kind, data) = (event["type"].as_str().unwrap_or_default(), &event["data"]);
    let status = |status: Value| {
        ("session.status", json!({ "sessionID": data["sessionID"], "status": status }))
    };
    let (kind, properties) = match kind {
        "session.execution.started" | "session.step.started" => status(json!({ "type": "busy" })),
        _ if kind.starts_with("session.execution.") => status(json!({ "type": "idle" })),
        "session.retry.scheduled" => {
            status(json!({ "type": "retry", "next": data["at"], "error": data["error"] }))
        }
        "session.inbox.enqueued" if data["item"]["type"] == "user" => (
            "message.updated",
            json!({ "info": { "role": "user", "time": { "created": event["created"] } } }),
        ),
        "permission.asked" | "permission.replied" => (kind, data.clone()),
        "form.created" => ("question.asked", data["form"].clone()),
        "form.replied" | "form.cancelled" => {
            ("question.replied", json!({ "requestID": data["id"] }))
        }
        _ => return json!({ "type": "other" }),
    };
    json!({ "type": kind, "properties": properties })
}
