//! The real harnesses, in tandem's sandbox, on its scripted model.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::world::{TANDEM, World, stdout_of, wait_until, with_stdin};

pub const SWITCH_KEY: &str = "\x1d";
pub const MENU_KEY: &str = "\x1c";

/// A column of `compat.toml`'s tested versions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Versions {
    Newest,
    Oldest,
}

/// Defines a test that runs once with each set of versions.
#[macro_export]
macro_rules! on_both_versions {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn real_newest() {
                super::$name(&$crate::real::Real::start($crate::real::Versions::Newest));
            }

            #[test]
            fn real_oldest() {
                super::$name(&$crate::real::Real::start($crate::real::Versions::Oldest));
            }
        }
    )*};
}

pub struct Real {
    world: World,
    pub versions: Versions,
    pub model: PathBuf,
    pub programs: BTreeMap<String, PathBuf>,
    sandbox: Child,
}

/// What a harness sent to its model.
#[derive(Debug, Deserialize)]
pub struct Request {
    api: String,
    side: bool,
    broken_rules: Vec<String>,
    pub history: Vec<Value>,
    pub usage: Usage,
    pub body: Value,
}

/// The input tokens of a request, as the scripted model has counted them.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
}

impl Usage {
    pub fn uncached(self) -> u64 {
        self.input - self.cache_read
    }
}

impl Deref for Real {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Real {
    /// Installs the versions from npm the first time.
    pub fn start(versions: Versions) -> Self {
        Self::of(versions, &[])
    }

    /// The newest versions of these harnesses. `opencode` is version 1, and `opencode2` version 2.
    pub fn with(harnesses: &[impl AsRef<str>]) -> Self {
        let named = harnesses.iter().map(|name| match name.as_ref() {
            "opencode" => "opencode@1",
            "opencode2" => "opencode",
            other => other,
        });
        Self::of(Versions::Newest, &named.collect::<Vec<_>>())
    }

    /// With opencode 1.
    pub fn with_three() -> Self {
        Self::with(&["claude", "codex", "opencode"])
    }

    pub fn with_every_harness() -> Self {
        let table: toml_edit::DocumentMut = include_str!("../../compat.toml").parse().unwrap();
        Self::with(
            &table
                .iter()
                .map(|(name, _)| name.replace("opencode", "opencode2"))
                .collect::<Vec<_>>(),
        )
    }

    fn of(versions: Versions, harnesses: &[&str]) -> Self {
        #[derive(Deserialize)]
        struct Description {
            env: BTreeMap<String, String>,
            project: PathBuf,
            model: PathBuf,
            programs: BTreeMap<String, PathBuf>,
        }

        let test = std::thread::current().name().unwrap_or_default().to_owned();
        assert!(
            !test.contains("::") || test.contains("::real_"),
            "name it real_…, for `cargo fast`"
        );
        let mut command = Command::new(TANDEM);
        command.args(["__sandbox", &(versions as usize).to_string()]).args(harnesses);
        let mut sandbox = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(sandbox.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let Description { mut env, project, model, programs } =
            serde_json::from_str(&line).expect("the sandbox starts; it needs npm");
        env.extend(
            [("TERM", "xterm-256color"), ("LANG", "C.UTF-8"), ("SHELL", "/bin/bash")]
                .map(|(k, v)| (k.into(), v.into())),
        );
        fs::write(model.join("quiet"), "").unwrap();
        Self { world: World { env, project }, versions, model, programs, sandbox }
    }

    /// Adds what `#do:NAME` plays.
    pub fn script(&self, name: &str, replies: &Value) {
        fs::write(self.model.join(format!("scripts/{name}.json")), replies.to_string()).unwrap();
    }

    /// Has a script play for a prompt that starts with `words`, which needs no `#do:`.
    pub fn script_cue(&self, words: &str, name: &str) {
        fs::write(self.model.join(format!("scripts/{name}.cue")), words).unwrap();
    }

    /// Has the provider answer 400, with these words, to every request that holds `text`.
    pub fn refuse_histories_with(&self, text: &str, code: &str, message: &str) {
        let error = json!({ "type": "invalid_request_error", "code": code, "message": message });
        let body = json!({ "type": "error", "error": error });
        self.script("refusal", &json!([[{ "status": 400, "body": body }]]));
        fs::write(self.model.join("scripts/refusal.trigger"), text).unwrap();
    }

    /// tandem, with Claude on a subscription: only then does it tell of limits.
    pub fn on_subscription(&self, args: &[&str]) -> Command {
        let mut command = self.command(TANDEM, args);
        command.env_remove("ANTHROPIC_AUTH_TOKEN").env("CLAUDE_CODE_OAUTH_TOKEN", "scripted");
        command.env("TZ", "UTC");
        command
    }

    /// Gives Copilot a GitHub account, whose pages and models are the scripted model's. Only then
    /// does it know GitHub's limits, which [`github_limit`] scripts.
    pub fn put_copilot_on_github(&mut self) {
        let env = &mut self.world.env;
        let url = env["COPILOT_PROVIDER_BASE_URL"].clone();
        env.retain(|name, _| name != "COPILOT_OFFLINE" && !name.starts_with("COPILOT_PROVIDER_"));
        for (name, value) in [
            ("COPILOT_API_URL", &*url),
            ("COPILOT_DEBUG_GITHUB_API_URL", &url),
            ("COPILOT_AUTO_UPDATE", "false"),
            ("COPILOT_MODEL", "copilot"),
            ("GH_TOKEN", "scripted"),
        ] {
            env.insert(name.into(), value.into());
        }
    }

    /// Adds to the sandbox's `config.toml`, which names the programs.
    pub fn add_config(&self, text: &str) {
        let own = fs::read_to_string(self.home().join(".tandem/config.toml")).unwrap();
        let [mut config, added] =
            [&own, text].map(|it| it.parse::<toml_edit::DocumentMut>().unwrap());
        config.extend(added.iter().map(|(key, item)| (key, item.clone())));
        self.write_config(&config.to_string());
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.world.env.insert(name.to_owned(), value.to_owned());
    }

    /// A second home for Claude, set up like its first.
    pub fn copy_claudes_home(&self, name: &str) {
        let from = self.home();
        let to = self.home().join(name);
        fs::create_dir(&to).unwrap();
        for file in [".claude.json", ".claude/settings.json"].map(|file| from.join(file)) {
            if file.exists() {
                fs::copy(&file, to.join(file.file_name().unwrap())).unwrap();
            }
        }
    }

    /// Lets a reply go on that waits for `name`.
    pub fn release(&self, name: &str) {
        fs::write(self.model.join(name), "").unwrap();
    }

    /// The harness's own program, without tandem.
    pub fn plain(&self, harness: &str, args: &[&str]) -> Command {
        self.command(&self.programs[harness], args)
    }

    /// The harness's TUI without tandem, and without a daemon that would outlive the test.
    pub fn plain_tui(&self, harness: &str) -> Command {
        let has_daemon = (harness, self.versions) == ("codex", Versions::Newest);
        self.plain(harness, if has_daemon { &["--no-daemon"] } else { &[] })
    }

    /// One headless turn of the plain CLI, on the native session `id` or on a new one.
    #[track_caller]
    pub fn plain_turn(&self, harness: &str, id: Option<&str>, prompt: &str) {
        let is_opencode_2 = self.programs[harness].with_file_name("opencode2").exists();
        let args = match (harness, id) {
            ("pi", Some(id)) => vec!["--print", "--session", id],
            ("pi", None) => vec!["--print"],
            ("copilot", Some(id)) => vec!["--silent", "--resume", id],
            ("copilot", None) => vec!["--silent"],
            ("opencode", _) => {
                let mut args = vec!["run"];
                args.extend(is_opencode_2.then_some("--standalone"));
                args.extend(id.into_iter().flat_map(|id| ["--session", id]));
                args
            }
            ("claude", Some(id)) => vec!["-p", "--resume", id],
            ("claude", None) => vec!["-p"],
            (_, Some(id)) => vec!["exec", "--skip-git-repo-check", "resume", id, "-"],
            (_, None) => vec!["exec", "--skip-git-repo-check", "-"],
        };
        stdout_of(with_stdin(self.plain(harness, &args), prompt));
    }

    /// Takes a turn through tandem, and returns what the model was sent last.
    #[track_caller]
    pub fn run(&self, harness: &str, prompt: &str) -> Request {
        self.tandem(&["run", "--on", harness, prompt]);
        self.last_request(harness)
    }

    pub fn terminal(&self, args: &[&str]) -> Terminal {
        Terminal::spawn(self.command(TANDEM, args))
    }

    /// Every request but those for titles. None may break a rule of its API.
    #[track_caller]
    pub fn requests(&self, harness: &str) -> Vec<Request> {
        let mut files: Vec<_> = fs::read_dir(self.model.join("requests"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect();
        files.sort();
        let mut requests: Vec<Request> = files
            .iter()
            .map(|file| serde_json::from_slice(&fs::read(file).unwrap()).unwrap())
            .collect();
        let broken: Vec<_> = requests.iter().flat_map(|request| &request.broken_rules).collect();
        assert!(broken.is_empty(), "{broken:?}");
        requests.retain(|request| request.sender() == harness && !request.side);
        requests
    }

    #[track_caller]
    pub fn last_request(&self, harness: &str) -> Request {
        self.requests(harness).pop().expect("the harness has called its model")
    }

    /// Types a prompt into a TUI, waits for the turn's end, and returns its last request.
    #[track_caller]
    pub fn say(&self, terminal: &Terminal, harness: &str, prompt: &str) -> Request {
        let has_prompt = |request: &Request| {
            request.texts("user").last().is_some_and(|last| last.contains(prompt))
        };
        terminal.type_line(prompt);
        let mut has_failed = false;
        wait_until("the model has the prompt", || {
            // Under load, opencode 1's server may close an idle connection that has just been reused.
            let is_reset = terminal.screen().contains("ECONNRESET");
            if !std::mem::replace(&mut has_failed, is_reset) && is_reset {
                terminal.type_line(prompt);
            }
            self.requests(harness).last().is_some_and(has_prompt)
        });
        // Not the answer: after a rewind, Claude 2.1.220 may save that only with the next turn.
        let is_saved = || self.tandem(&["log", "--last", "1"]).contains(prompt);
        wait_until("the turn has ended", || {
            is_saved() && self.json(&["status"])["state"] == "idle"
        });
        self.last_request(harness)
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        drop(self.sandbox.stdin.take());
        let _ = self.sandbox.wait();
    }
}

impl Request {
    fn sender(&self) -> &str {
        match &*self.api {
            _ if let Some(own @ ("opencode" | "copilot" | "pi")) = self.body["model"].as_str() => {
                own
            }
            "messages" => "claude",
            _ => "codex",
        }
    }

    /// The texts of one kind of step: `user`, `assistant`, `system` or `result`.
    pub fn texts(&self, kind: &str) -> Vec<&str> {
        let mut texts = self.fields(kind, "text");
        // Claude 2.1.220 sometimes tells its own model of an `/exit`.
        texts.retain(|text| {
            !text.starts_with("<local-command-") && !text.starts_with("<command-name>")
        });
        texts
    }

    /// What users typed. After a rewind or `/clear`, Claude 2.1.220 may never save an answer, and
    /// a note then says that there is none.
    pub fn prompts(&self, versions: Versions) -> Vec<&str> {
        let mut texts = self.texts("user");
        texts.retain(|text| versions == Versions::Newest || !text.contains("no recorded answer"));
        texts
    }

    pub fn calls(&self) -> Vec<&str> {
        self.fields("call", "name")
    }

    pub fn fields(&self, kind: &str, field: &str) -> Vec<&str> {
        let steps = self.history.iter().filter(|step| step["kind"] == kind);
        steps.map(|step| step[field].as_str().unwrap().trim()).collect()
    }

    /// How often `text` stands anywhere in the history.
    pub fn count(&self, text: &str) -> usize {
        self.history.iter().map(|step| step.to_string().matches(text).count()).sum()
    }

    #[track_caller]
    pub fn assert_count(&self, text: &str, expected: usize) {
        assert_eq!(self.count(text), expected, "how often {text:?} is in the history");
    }
}

/// Waits until the harness's TUI takes input.
pub fn wait_for_tui(terminal: &Terminal, harness: &str) {
    terminal.wait_until(&format!("{harness} is ready"), |screen| {
        let text = screen.contents();
        let footers = [
            ("claude", "manual mode on"),
            ("claude", "plan mode on"),
            ("codex", "Plan mode ("),
            ("codex", " default · "),
            ("opencode", "opencode scripted"),
            ("copilot", " / commands · "),
            ("pi", "k (auto)"),
        ];
        // After an inline TUI has left, its footer may still stand above what came next.
        let last = footers.map(|(name, footer)| (text.rfind(footer), name)).into_iter().max();
        last.is_some_and(|(at, name)| name == harness && at > text.rfind("tandem ("))
    });
}

#[track_caller]
pub fn wait_for_bar(terminal: &Terminal, text: &str) {
    terminal.wait_until(&format!("{text:?} in the bar"), |screen| {
        screen.rows(0, screen.size().1.get()).last().is_some_and(|bar| bar.contains(text))
    });
}

/// Presses the key, and waits until `to` takes input.
#[track_caller]
pub fn switch_to(terminal: &Terminal, to: &str) {
    terminal.send(SWITCH_KEY);
    wait_for_bar(terminal, &format!("● {to}"));
    wait_for_tui(terminal, to);
}

/// Waits for an empty prompt of tandem's on the last line.
pub fn wait_for_prompt(terminal: &Terminal, harness: &str) {
    let prompt = format!("tandem ({harness})>");
    terminal.wait_until(&prompt, |screen| screen.contents().trim_end().ends_with(&prompt));
}

/// Quits the harness.
pub fn leave(terminal: &Terminal, harness: &str) {
    terminal.type_line(if harness == "claude" { "/exit" } else { "/quit" });
    wait_for_prompt(terminal, harness);
}

/// Quits one harness and enters the other.
pub fn switch(terminal: &Terminal, from: &str) {
    leave(terminal, from);
    terminal.send("switch\r");
    wait_for_tui(terminal, other(from));
}

/// A scripted reply: the usage limit, until the second `reset`.
pub fn limit(harness: &str, reset: i64) -> Value {
    if harness == "claude" {
        let headers = json!({ "x-should-retry": "false", "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": reset.to_string(),
            "anthropic-ratelimit-unified-representative-claim": "five_hour" });
        let error = json!({ "type": "rate_limit_error", "message": "Limit reached" });
        return json!([{ "status": 429, "headers": headers, "body": { "type": "error", "error": error } }]);
    }
    let headers = json!({ "x-codex-primary-used-percent": "100", "x-codex-primary-window-minutes": "300",
        "x-codex-primary-reset-at": reset.to_string() });
    let error =
        json!({ "type": "usage_limit_reached", "message": "Limit reached", "resets_at": reset });
    json!([{ "status": 429, "headers": headers, "body": { "error": error } }])
}

/// A scripted reply: one of GitHub's limits, such as `user_weekly_rate_limited`, for some seconds.
pub fn github_limit(code: &str, seconds: i64) -> Value {
    let headers = json!({ "retry-after": seconds.to_string() });
    let error = json!({ "code": code, "message": "Limit reached" });
    json!([{ "status": 429, "headers": headers, "body": { "error": error } }])
}

pub fn other(harness: &str) -> &'static str {
    if harness == "claude" { "codex" } else { "claude" }
}

/// `text` as the other harness receives it from `author`.
pub fn via(author: &str, text: &str) -> String {
    format!("[via {}] {text}", if author == "claude" { "claude-code" } else { author })
}
