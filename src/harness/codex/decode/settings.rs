//! The mode and the folder that a thread's settings tell of.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversation::Key;
use crate::harness::codex::modes;
use crate::harness::{Decoded, Restriction, StateRecord, WorkingState};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Until its opening note or its first turn, they are only what the thread was made with.
    pub is_in_use: bool,
    pub is_planning: bool,
    /// The folder of a fork that has copied its history.
    pub forked_in: Option<PathBuf>,
}

impl Settings {
    /// A copy ends with the settings of the turn that it leaves out, whose folder may be an old one.
    pub fn read_applied(&mut self, applied: &Value, out: &mut Vec<Decoded>) {
        // The record's time is no identity, because a copy gives each line a new one.
        let record = StateRecord::Unnamed { writer: applied["thread_id"].as_str().map(Key::of) };
        let states = self.read(&applied["thread_settings"]).into_iter().flatten();
        let states = states.filter(|state| match (state, &self.forked_in) {
            (WorkingState::Folder(folder), Some(own)) => folder == own,
            _ => true,
        });
        out.extend(states.map(|state| Decoded::WorkingState(state, record)));
    }

    pub fn read_context(&mut self, told: &Value, turn_id: &str, out: &mut Vec<Decoded>) {
        let record = StateRecord::Named(Key::of(turn_id));
        let states = self.read(told).into_iter().flatten();
        out.extend(states.map(|state| Decoded::WorkingState(state, record)));
    }

    fn read(&mut self, told: &Value) -> Option<[WorkingState; 2]> {
        if let Some(mode) = told["collaboration_mode"]["mode"].as_str() {
            self.is_planning = mode == "plan";
        }
        let is_read_only = modes::is_read_only(&told["permission_profile"])
            || told["sandbox_policy"]["type"] == modes::READ_ONLY;
        let restriction = match self.is_planning {
            true => Some(Restriction::Plan),
            false => is_read_only.then_some(Restriction::ReadOnly),
        };
        let cwd = told["cwd"].as_str().filter(|_| self.is_in_use)?;
        Some([WorkingState::Mode(restriction), WorkingState::Folder(cwd.into())])
    }
}
