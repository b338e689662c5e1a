//! The mode and the folder that a thread's settings tell of.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::harness::codex::modes;
use crate::harness::{Decoded, Restriction, WorkingState};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Until its opening note or its first turn, they are only what the thread was made with.
    pub is_in_use: bool,
    pub is_planning: bool,
}

impl Settings {
    /// Reads a turn's context, or the settings that were applied to the thread.
    pub fn read(&mut self, told: &Value, out: &mut Vec<Decoded>) {
        if let Some(mode) = told["collaboration_mode"]["mode"].as_str() {
            self.is_planning = mode == "plan";
        }
        let is_read_only = modes::is_read_only(&told["permission_profile"])
            || told["sandbox_policy"]["type"] == modes::READ_ONLY;
        let restriction = match self.is_planning {
            true => Some(Restriction::Plan),
            false => is_read_only.then_some(Restriction::ReadOnly),
        };
        if let Some(cwd) = told["cwd"].as_str().filter(|_| self.is_in_use) {
            let state = [WorkingState::Mode(restriction), WorkingState::Folder(cwd.into())];
            out.extend(state.map(Decoded::WorkingState));
        }
    }
}
