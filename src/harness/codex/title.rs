//! Codex's rollout does not tell of a permission prompt or a question; its terminal title does.

use super::tracker;
use crate::harness::{KeysToAppend, Monitor, Reported};

const INSERT_THEN_END: &str = "\x1b[2~\x1b[F";

pub struct TitleMonitor {
    root: u32,
    said: Option<Reported>,
}

impl TitleMonitor {
    pub fn new(root: u32) -> Self {
        Self { root, said: None }
    }
}

impl Monitor for TitleMonitor {
    fn see_title(&mut self, title: &str) {
        let is_spinner = |c| ('\u{2800}'..='\u{28ff}').contains(&c);
        // A plain title proves nothing: the user can configure both signs away.
        self.said = if title.contains("Action Required") {
            Some(Reported::Asking)
        } else {
            title.starts_with(is_spinner).then_some(Reported::Busy)
        };
    }

    fn said(&mut self) -> Option<Reported> {
        self.said
    }

    /// `/vim` turns the mode on unseen.
    fn keys_to_append(&self) -> Option<KeysToAppend> {
        Some(KeysToAppend { keys: INSERT_THEN_END, characters: 0 })
    }

    fn has_started(&mut self) -> bool {
        tracker::process_in_thread(self.root).is_some()
    }
}
