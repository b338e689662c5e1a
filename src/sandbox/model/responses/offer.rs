//! The calls that are refused because of the tools which the request offers.

use std::collections::HashSet;

use serde_json::Value;

use super::{Item, Kind};

/// The namespace of a call that names none.
const DEFAULT_NAMESPACE: &str = "functions";

pub(super) fn check<'a>(tools: impl Iterator<Item = &'a Value>, items: &[Item]) -> Vec<String> {
    let mut in_default = Vec::new();
    let mut elsewhere = Vec::new();
    for tool in tools {
        match tool["tools"].as_array() {
            None => in_default.push(tool),
            Some(members) if tool["name"] == DEFAULT_NAMESPACE => in_default.extend(members),
            Some(members) => elsewhere.extend(members),
        }
    }
    let names = |tools: &[&'a Value]| -> HashSet<&str> {
        tools.iter().filter_map(|tool| tool["name"].as_str()).collect()
    };
    let only_elsewhere = &names(&elsewhere) - &names(&in_default);
    // A server that is offered only functions may know no other kind of call.
    let has_only_functions =
        !in_default.is_empty() && in_default.iter().all(|tool| tool["type"] != "custom");
    let problem = |item: &Item| match &item.kind {
        Kind::FunctionCall { name, namespace: None, .. } if only_elsewhere.contains(&**name) => {
            Some(format!("Missing namespace for function_call '{name}'"))
        }
        Kind::CustomToolCall { name, .. } if has_only_functions => {
            Some(format!("{name} is a custom call, and no custom tool is offered"))
        }
        _ => None,
    };
    items.iter().filter_map(problem).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_refused(tools: &Value, call: &Value) -> bool {
        let items = [serde_json::from_value(call.clone()).unwrap()];
        !check(tools.as_array().unwrap().iter(), &items).is_empty()
    }

    #[test]
    fn a_call_must_name_the_namespace_of_its_tool() {
        let tools = json!([{"type": "namespace", "name": "clock", "tools": [{"name": "sleep"}]}]);
        let mut call =
            json!({"type": "function_call", "call_id": "a", "name": "sleep", "arguments": "{}"});
        assert!(is_refused(&tools, &call));
        call["namespace"] = json!("clock");
        assert!(!is_refused(&tools, &call));
    }

    #[test]
    fn a_custom_call_needs_a_custom_tool() {
        let call =
            json!({"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": ""});
        assert!(is_refused(&json!([{"type": "function", "name": "run"}]), &call));
        assert!(!is_refused(&json!([{"type": "custom", "name": "run"}]), &call));
    }
}
