//! One plain CLI in a fresh sandbox: scripts its turns, waits on its transcripts and saves them.
//!
//! The turn NAME has the prompt `Now #do:NAME.` and ends in the answer `Done with NAME.`

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::real::{Real, Versions, wait_for_tui};
use crate::scrub;
use crate::world::{append, with_stdin};

pub const ESCAPE: &str = "\x1b";
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

pub struct Stage {
    real: Real,
    harness: &'static str,
}

/// A TUI on a stage.
pub struct Tui<'a> {
    stage: &'a Stage,
    terminal: Terminal,
}

pub fn folder_name(harness: &str, versions: Versions) -> String {
    let compat: toml_edit::DocumentMut = include_str!("../../compat.toml").parse().unwrap();
    format!("{harness}-{}", compat[harness]["tested"][versions as usize].as_str().unwrap())
}

/// A part of a reply that calls a tool.
pub fn call(tool: &str, input: Value) -> Value {
    json!({ "tool": tool, "input": input })
}

/// A command that makes the file `started`, then runs until there is a file `go`.
pub const HELD_COMMAND: &str = "touch started; until [ -e go ]; do sleep 0.1; done; echo released";

impl Stage {
    pub fn new(harness: &'static str, versions: Versions) -> Self {
        let real = Real::start(versions);
        fs::write(real.project.join("pixel.png"), BASE64_STANDARD.decode(PIXEL).unwrap()).unwrap();
        Self { real, harness }
    }

    pub fn write(&self, file: &str, content: &str) {
        append(&self.project.join(file), content);
    }

    /// Scripts the turn `name` as `replies` and a closing answer, and returns its prompt.
    pub fn turn(&self, name: &str, mut replies: Value) -> String {
        replies.as_array_mut().unwrap().push(json!([{ "text": format!("Done with {name}.") }]));
        self.script(name, &replies);
        format!("Now #do:{name}.")
    }

    /// Runs one headless turn, which must end as `succeeds` says.
    pub fn headless(&self, args: &[&str], prompt: &str, succeeds: bool) {
        let output = with_stdin(self.plain(self.harness, args), prompt);
        assert_eq!(output.status.success(), succeeds, "{output:?}");
    }

    pub fn tui(&self, args: &[&str]) -> Tui<'_> {
        let terminal = Terminal::spawn(self.plain(self.harness, args));
        wait_for_tui(&terminal, self.harness);
        Tui { stage: self, terminal }
    }

    /// Saves the transcript that holds the turn `name`, not a later fork's or subagent's copy.
    pub fn save(&self, fixture: &str, name: &str) {
        let prompt = format!("#do:{name}.");
        let text = self.transcripts().into_iter().find(|text| text.contains(&prompt));
        let text = text.unwrap_or_else(|| panic!("no transcript has {prompt}"));
        let root = self.project.parent().unwrap().to_str().unwrap();
        let paths = [
            (format!("{root}/project"), "/project"),
            (format!("{root}/home"), "/home/user"),
            // As Claude names a project's folder.
            (root.replace(|c: char| !c.is_ascii_alphanumeric(), "-"), ""),
        ];
        let scrubbed = scrub::transcript(self.harness, &text, &paths);
        let cache = self.project.ancestors().nth(2).unwrap().to_str().unwrap();
        for local in [cache, env!("CARGO_MANIFEST_DIR")] {
            assert!(!scrubbed.contains(local), "{local} is left in:\n{scrubbed}");
        }
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures/recorded")
            .join(folder_name(self.harness, self.versions));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{fixture}.jsonl")), scrubbed).unwrap();
    }

    /// The text of each, oldest first.
    fn transcripts(&self) -> Vec<String> {
        let (top, depth) =
            if self.harness == "claude" { (".claude/projects", 2) } else { (".codex/sessions", 4) };
        let mut files = vec![self.home().join(top)];
        for _ in 0..depth {
            let entries = files.iter().flat_map(fs::read_dir).flatten().flatten();
            files = entries.map(|entry| entry.path()).collect::<Vec<PathBuf>>();
        }
        files.sort_by_cached_key(|file| file.metadata().and_then(|file| file.created()).ok());
        files.iter().flat_map(fs::read_to_string).collect()
    }
}

impl Tui<'_> {
    /// Takes the whole turn `name`.
    pub fn say(&self, name: &str, replies: Value) {
        self.start(name, replies);
        self.finish(name);
    }

    pub fn start(&self, name: &str, replies: Value) {
        self.type_line(&self.stage.turn(name, replies));
    }

    pub fn finish(&self, name: &str) {
        self.wait_for_turn_end(&format!("Done with {name}."));
    }

    /// Waits for the end of the turn whose records hold `text`.
    pub fn wait_for_turn_end(&self, text: &str) {
        let end = if self.stage.harness == "claude" { "turn_duration" } else { "task_complete" };
        self.wait_for_records(&[text, end]);
    }

    /// Waits until a transcript has `texts` in this order.
    pub fn wait_for_records(&self, texts: &[&str]) {
        let has_all = |transcript: &String| {
            let rest = transcript.as_str();
            texts.iter().try_fold(rest, |rest, text| Some(rest.split_once(text)?.1)).is_some()
        };
        self.wait_until(&format!("the records {texts:?}"), |_| {
            self.stage.transcripts().iter().any(has_all)
        });
    }

    pub fn wait_for_transcripts(&self, count: usize) {
        self.wait_until("another transcript", |_| self.stage.transcripts().len() >= count);
    }

    /// Waits until [`HELD_COMMAND`] runs.
    pub fn wait_for_held_command(&self) {
        self.wait_until("the command", |_| self.stage.project.join("started").exists());
    }

    /// Presses `key` at a dialog that shows `text`. A dialog ignores keys just after it opens.
    pub fn answer_dialog(&self, text: &str, key: &str) {
        self.wait_for(text);
        std::thread::sleep(std::time::Duration::from_secs(1));
        self.send(key);
    }

    /// Quits, which completes the transcripts.
    pub fn quit(mut self) {
        self.type_line(if self.stage.harness == "claude" { "/exit" } else { "/quit" });
        self.terminal.wait_exit();
    }
}

impl Deref for Stage {
    type Target = Real;

    fn deref(&self) -> &Real {
        &self.real
    }
}

impl Deref for Tui<'_> {
    type Target = Terminal;

    fn deref(&self) -> &Terminal {
        &self.terminal
    }
}
