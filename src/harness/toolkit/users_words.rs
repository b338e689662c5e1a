//! Tells the results of calls in which the user may have spoken.

use crate::conversation::{Event, Tool, ToolUse};

/// Parts of the names of tools that ask the user something, or show a plan to approve and edit. Parts
/// also match a copy whose name has got a prefix, and the like tools of extensions and MCP servers.
const ASKING_NAMES: [&str; 5] = ["askuser", "userinput", "question", "exitplan", "planexit"];

/// Whether the event is a call whose result may hold words that the user wrote.
///
/// Every harness reports a refusal, with the user's reasons, as a failure with no exit code. Its wording
/// changes between versions, so every such failure counts.
pub fn may_hold_users_words(event: &Event) -> bool {
    let Event::Tool(ToolUse { tool, outcome, .. }) = event else { return false };
    if outcome.failed && outcome.exit_code.is_none() {
        return true;
    }
    let Tool::Other { name, .. } = tool else { return false };
    let name = name.to_lowercase().replace(['_', '-'], "");
    ASKING_NAMES.iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Outcome;

    fn is_asking(name: &str) -> bool {
        let tool = Tool::Other { name: name.to_owned(), input: serde_json::json!({}) };
        may_hold_users_words(&Event::Tool(ToolUse::new(tool, Outcome::default())))
    }

    #[test]
    fn each_harnesss_way_to_ask_the_user_is_known() {
        for name in [
            "AskUserQuestion",
            "ExitPlanMode",
            "request_user_input",
            "question",
            "plan_exit",
            "ask_user",
            "exit_plan_mode",
            "past__AskUserQuestion",
        ] {
            assert!(is_asking(name), "{name}");
        }
        assert!(!is_asking("Grep"));
    }
}
