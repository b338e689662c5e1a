//! The config options and the commands that the editor shows: tandem's own, and then the adapter's.

use serde_json::{Value, json};

use crate::harness::Choice;
use crate::participant::Participant;

/// The id of the option that chooses the participant.
pub const HARNESS: &str = "harness";

/// The id that adapters give the option which the protocol's older messages call the mode.
pub const MODE: &str = "mode";

pub struct Command {
    pub name: &'static str,
    description: &'static str,
    /// What may follow the name.
    hint: &'static str,
}

pub const COMMANDS: [Command; 5] = [
    Command {
        name: "switch",
        description: "Go on in the next or the named agent",
        hint: "[name] [--light|--full]",
    },
    Command {
        name: "undo",
        description: "Take back the last turn and its changes to files",
        hint: "[turns] [--keep-files]",
    },
    Command {
        name: "redo",
        description: "Bring back what the last undo has taken",
        hint: "[--keep-conversation]",
    },
    Command {
        name: "diff",
        description: "Show what the last turn has changed",
        hint: "[--turn N] [--stat]",
    },
    Command {
        name: "review",
        description: "Have another agent review the changes",
        hint: "[--on name] [what to look at]",
    },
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
    let describe = |Command { name, description, hint }| {
        let input = json!({ "hint": hint });
        json!({ "name": name, "description": description, "input": input })
    };
    let is_free = |command: &&Value| COMMANDS.iter().all(|own| command["name"] != own.name);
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

/// If the choice is that of a model which `options` do not list, adds it to them as `owner`'s.
pub fn offer_model(options: &mut Value, choice: &Choice, owner: Participant) {
    let is_meant =
        |option: &&mut Value| option["id"] == *choice.option && option["category"] == "model";
    let Some(option) = options.as_array_mut().into_iter().flatten().find(is_meant) else { return };
    let Some(entries) = option["options"].as_array_mut() else { return };
    let name = format!("{} (of {owner})", choice.value.as_str().unwrap_or_default());
    let entry = json!({ "value": choice.value, "name": name });
    let is_grouped = entries.iter().any(|it| it.get("options").is_some());
    if is_grouped {
        entries.push(json!({ "group": owner.name(), "name": owner.name(), "options": [entry] }));
    } else if entries.iter().all(|it| it["value"] != choice.value) {
        entries.push(entry);
    }
}
