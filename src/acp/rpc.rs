//! JSON-RPC messages, one to a line.

use serde_json::{Value, json};

use crate::harness::Line;
use crate::run::Stated;

pub const PARSE_ERROR: i64 = -32700;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const RESOURCE_NOT_FOUND: i64 = -32002;
pub const AUTH_REQUIRED: i64 = -32000;
pub const REQUEST_CANCELLED: i64 = -32800;

/// An error as the protocol has it. One that an adapter has sent reaches the editor unchanged.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{}", _0["message"].as_str().unwrap_or("an error with no message"))]
pub struct Fault(Value);

impl std::error::Error for Fault {}

impl Fault {
    pub fn new(code: i64, message: impl ToString) -> Self {
        Self(json!({ "code": code, "message": message.to_string() }))
    }

    /// Whether the error is an adapter's demand for a login.
    pub fn asks_for_login(error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some_and(|fault| fault.0["code"] == AUTH_REQUIRED)
    }
}

/// `None` for a blank line.
pub fn parse(line: &[u8]) -> Result<Option<Value>, &'static str> {
    let text = Line::new(0, line).text;
    if text.is_empty() {
        return Ok(None);
    }
    let is_message = |value: &Value| value["method"].is_string() || value.get("id").is_some();
    let message = serde_json::from_str(&text).ok().filter(is_message);
    message.map(Some).ok_or("that line is no JSON-RPC message")
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub fn answer(id: &Value, outcome: anyhow::Result<Value>) -> Value {
    let error = match outcome {
        Ok(result) => return json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(error) => error,
    };
    let mut fields = match error.downcast_ref::<Fault>() {
        Some(fault) => fault.0.clone(),
        None => json!({ "code": INTERNAL_ERROR, "data": { "kind": Stated::of(&error).kind } }),
    };
    fields["message"] = json!(format!("{error:#}"));
    json!({ "jsonrpc": "2.0", "id": id, "error": fields })
}

/// The result in an answer, or its error.
pub fn outcome(mut answer: Value) -> anyhow::Result<Value> {
    match answer["error"].take() {
        Value::Null => Ok(answer["result"].take()),
        error @ Value::Object(_) => Err(Fault(error).into()),
        other => Err(Fault::new(INTERNAL_ERROR, other).into()),
    }
}

/// Sets a field of an object, which takes the place of any other value.
pub fn set(object: &mut Value, name: &str, value: impl Into<Value>) {
    if !object.is_object() {
        *object = json!({});
    }
    object[name] = value.into();
}

/// Lays `over` over `value`, field by field.
pub fn merge(value: &mut Value, over: Value) {
    match (value, over) {
        (Value::Object(fields), Value::Object(over)) => {
            for (name, inner) in over {
                merge(fields.entry(name).or_insert(Value::Null), inner);
            }
        }
        (value, over) => *value = over,
    }
}

/// Puts `to` in place of `from` as the session that the message is about.
pub fn readdress(message: &mut Value, from: &str, to: &str) {
    if message["params"]["sessionId"] == from {
        message["params"]["sessionId"] = json!(to);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_with_a_bom_a_carriage_return_and_half_a_pair_is_a_message() {
        let message = parse("\u{feff}{\"method\":\"a\\ud83d\"}\r".as_bytes()).unwrap().unwrap();
        assert_eq!(message["method"], "a\u{fffd}");
    }

    #[test]
    fn json_that_is_no_message_is_refused() {
        for line in ["42", "[]", "{}", "\"text\"", "{\"id\":", "Welcome!"] {
            assert!(parse(line.as_bytes()).is_err(), "{line}");
        }
    }

    #[test]
    fn an_adapters_error_keeps_its_code_and_its_data() {
        let error = json!({ "code": -32000, "message": "Log in", "data": { "more": 1 } });
        let relayed = answer(&json!(7), outcome(json!({ "id": 0, "error": error })));
        assert_eq!(relayed["error"], error);
    }
}
