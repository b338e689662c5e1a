//! Lets opencode fetch a stubbed result with no question. Its last matching rule decides, so an allowance
//! of tandem's would overrule a denial of the user's. One is given only in place of a general question.

use serde_json::{Value, json};

use super::prohibitions::general_rules;
use super::rules::{Action, matches};
use crate::harness::consulting::SERVER_NAME;

/// opencode's name for [`crate::harness::consulting::FETCH_TOOL`].
pub const TOOL: &str = "tandem_fetch_result";

/// Whether tandem approves the tool, given the user's rule that decides about it. A question that
/// names tandem's server is the user's choice for this very tool.
pub fn is_approved(rule_name: &str, action: Action) -> bool {
    match action {
        Action::Allow => true,
        Action::Ask => !rule_name.starts_with(SERVER_NAME),
        Action::Deny => false,
    }
}

/// Whether the user's `config` keeps the tool from a turn that has nobody to ask.
pub fn is_withheld(config: &Value) -> bool {
    has_policy_against(config)
        || deciding(config).is_some_and(|(name, action)| !is_approved(&name, action))
}

/// Only version 2 has policies.
pub fn has_policy_against(config: &Value) -> bool {
    let lists = [&config["policies"], &config["experimental"]["policies"]];
    lists.into_iter().filter_map(Value::as_array).flatten().any(|policy| {
        let resource = policy["resource"].as_str().unwrap_or("*");
        policy["action"] == "tool.use"
            && policy["effect"] == "deny"
            && matches(resource, &format!("{TOOL}:*"))
    })
}

/// The settings that approve the tool wherever the user's `config` would have opencode ask about it.
pub fn approvals(config: &Value, is_second: bool) -> Value {
    let allowance = if is_second {
        json!({ "permissions": [{ "action": TOOL, "resource": "*", "effect": "allow" }] })
    } else {
        json!({ "permission": { TOOL: "allow" } })
    };
    let general = deciding(config);
    let is_general_question =
        |(name, action): &(String, Action)| *action == Action::Ask && is_approved(name, *action);
    let mut settings = json!({});
    if general.as_ref().is_some_and(is_general_question) {
        settings = allowance.clone();
    }
    if general.is_some_and(|(name, action)| !is_approved(&name, action)) {
        return settings;
    }
    // An agent's own rules come after the general ones.
    for section in ["agent", "agents"] {
        for (name, agent) in config[section].as_object().into_iter().flatten() {
            if deciding(agent).as_ref().is_some_and(is_general_question) {
                settings[if is_second { "agents" } else { "agent" }][name] = allowance.clone();
            }
        }
    }
    settings
}

/// The name and the action of the last rule for the tool, in a configuration or in one of its agents.
fn deciding(scope: &Value) -> Option<(String, Action)> {
    let rules = general_rules(scope).into_iter();
    let last = rules.rev().find(|it| matches(&it.tool, TOOL) && matches(&it.pattern, "*"))?;
    Some((last.tool, last.action))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_general_question_is_overruled() {
        for (config, is_overruled) in [
            (json!({}), false),
            (json!({ "permission": "ask" }), true),
            (json!({ "permission": { "*": "ask", "bash": "deny" } }), true),
            (json!({ "permission": { "*": "deny" } }), false),
            (json!({ "permission": { "*": "ask", "tandem_*": "deny" } }), false),
            (json!({ "permission": { "tandem_*": "ask" } }), false),
            (json!({ "tools": { "tandem*": false } }), false),
            (json!({ "permissions": [{ "action": "*", "resource": "*", "effect": "ask" }] }), true),
        ] {
            let added = approvals(&config, false);
            assert_eq!(added["permission"][TOOL] == "allow", is_overruled, "{config}");
            let added = approvals(&json!({ "agent": { "mine": config } }), false);
            let rule = &added["agent"]["mine"]["permission"][TOOL];
            assert_eq!(rule == "allow", is_overruled, "an agent with {config}");
        }
    }
}
