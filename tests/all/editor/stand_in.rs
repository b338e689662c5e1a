//! Drives `tests/fixtures/fake-adapter.sh`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::fake::Fake;
use crate::world::wait_until;

/// Has a prompt stay open until the adapter gets the notification `_finish`.
const HOLD: &str = "held=$id";
const FINISH: &str = r#"id=$held; answer '{"stopReason":"end_turn"}'"#;

impl Fake {
    pub fn with_adapters() -> Self {
        let fake = Self::new();
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fake-adapter.sh");
        for name in ["claude", "codex"] {
            let command = toml_edit::Array::from_iter([script.to_str().unwrap(), name]);
            fake.configure(name, "acp", command);
        }
        fake
    }

    /// Has the adapter run these shell commands for each message whose method ends in `word`.
    pub fn adapter_does(&self, name: &str, word: &str, commands: &str) {
        fs::write(self.home().join(format!("{name}.on-{word}")), commands).unwrap();
    }

    pub fn adapter_is_as_usual(&self, name: &str, word: &str) {
        fs::remove_file(self.home().join(format!("{name}.on-{word}"))).unwrap();
    }

    pub fn adapter_holds_prompts(&self, name: &str) {
        self.adapter_does(name, "prompt", HOLD);
        self.adapter_does(name, "_finish", FINISH);
    }

    pub fn heard_by(&self, name: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.home().join(format!("{name}.heard")));
        log.unwrap_or_default().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn times_heard(&self, name: &str, method: &str) -> usize {
        self.heard_by(name).iter().filter(|message| message["method"] == method).count()
    }

    /// Returns the last message with that method.
    #[track_caller]
    pub fn wait_until_heard(&self, name: &str, method: &str) -> Value {
        wait_until(&format!("{name} has heard {method}"), || self.times_heard(name, method) > 0);
        self.heard_by(name).into_iter().rfind(|message| message["method"] == method).unwrap()
    }

    /// Whether any of the processes in `NAME.pids` still runs.
    pub fn has_processes(&self, name: &str) -> bool {
        let pids = fs::read_to_string(self.home().join(format!("{name}.pids"))).unwrap();
        pids.lines().any(|pid| {
            let state = self.command("ps", &["-o", "stat=", "-p", pid]).output().unwrap().stdout;
            state.trim_ascii().first().is_some_and(|&letter| letter != b'Z')
        })
    }
}

/// A command for the adapter that prints the message. `SESSION` in it becomes the native session's id.
pub fn prints(mut message: Value) -> String {
    message["jsonrpc"] = json!("2.0");
    format!("echo '{}'\n", message.to_string().replace("SESSION", "'\"$session\"'"))
}
