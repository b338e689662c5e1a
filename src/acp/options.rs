//! The config options and the commands that the editor shows: tandem's own, and then the adapter's.

use serde_json::{Value, json};

use crate::harness::Choice;
use crate::participant::Participant;

/// The id of the option that chooses the participant.
pub const HARNESS: &str = "harness";

/// tandem's commands, each with what it does and a hint at what may follow it.
pub const COMMANDS: [(&str, &str, &str); 5] = [
    ("switch", "Go on in the next or the named agent", "[name] [--light]"),
    ("undo", "Take back the last turn and its changes to files", "[turns] [--keep-files]"),
    ("redo", "Bring back what the last undo has taken", "[--keep-conversation]"),
    ("diff", "Show what the last turn has changed", "[--turn N] [--all]"),
    ("review", "Have another agent review the changes", "[--on name] [what to look at]"),
];

pub fn with_harness(own: &[Value], active: Participant, choices: &[Participant]) -> Value {
    let choices =
        Vec::from_iter(choices.iter().map(|it| json!({ "value": it.name(), "name": it.name() })));
    let harness = json!({ "id": HARNESS, "name": "Agent", "type": "select",
        "description": "Who takes the next turn, with the whole conversation",
        "currentValue": active.name(), "options": choices });
    [harness].into_iter().chain(own.iter().filter(|it| it["id"] != HARNESS).cloned()).collect()
}

pub fn with_commands(own: &[Value]) -> Value {
    let describe = |(name, description, hint)| json!({ "name": name, "description": description, "input": { "hint": hint } });
    let is_free = |command: &&Value| COMMANDS.iter().all(|(name, ..)| command["name"] != *name);
    COMMANDS.map(describe).into_iter().chain(own.iter().filter(is_free).cloned()).collect()
}

/// The present value of each option.
pub fn values(options: &[Value]) -> Vec<Choice> {
    let value = |option: &Value| {
        Some(Choice {
            option: option["id"].as_str()?.to_owned(),
            value: option["currentValue"].clone(),
        })
    };
    options.iter().filter_map(value).collect()
}

/// The parameters of the request that makes a choice.
pub fn setting(session: &str, choice: &Choice) -> Value {
    let mut params =
        json!({ "sessionId": session, "configId": choice.option, "value": choice.value });
    if choice.value.is_boolean() {
        params["type"] = json!("boolean");
    }
    params
}

/// Whether the option only says how the model thinks, and so cannot widen what it may do.
pub fn concerns_only_model(options: &[Value], id: &str) -> bool {
    let categories = ["model", "model_config", "speed", "thought_level"];
    options.iter().any(|it| it["id"] == id && categories.iter().any(|name| it["category"] == *name))
}
