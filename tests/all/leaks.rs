//! Plants a credential and a confined word wherever a session can hold them, and looks for a way out
//! through every command and MCP tool. One that this file does not know fails the tests.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, call, prompt, result};
use crate::fetching::keys;
use crate::mcp_client::Client;
use crate::world::{TANDEM, World, append, stdout_of, token};

const WORD: &str = "zanzibar";

/// Each also runs with `--json`. `ID` is the session's id, `NATIVE` and `FILE` are Claude's side, and
/// `KEY` is the id of a result. Those that take content away come last.
const COMMANDS: &[&str] = &[
    "__names",
    "help",
    "man",
    "completions bash",
    "config",
    "demo --help",
    "mcp",
    "mcp --only-fetch",
    "acp",
    "acp --login claude --login-with env",
    "status --session ID",
    "sessions",
    "search planted",
    "log --session ID",
    "log --session ID --discarded",
    "log --all --grep planted",
    "log --grep planted",
    "log --result KEY",
    "log --session ID --result KEY",
    "diff --session ID --all",
    "diff --session ID --all --stat",
    "export --session ID",
    "export --session ID --keep-credentials",
    "sync --session ID",
    "doctor --session ID",
    "doctor --session ID --report",
    "doctor --session ID --live",
    "doctor --session ID --repair",
    "quarantine --session ID list",
    "quarantine --session ID show",
    "quarantine --session ID retry",
    "sync-mcp --dry-run",
    "sync-memory --session ID",
    "where",
    "where --list tandem_sessions --detail full",
    "spawn --session ID --fork go",
    "send ID go",
    "wait ID",
    "close ID",
    "run --session ID --on claude go",
    "run --session ID --on claude --read-only go",
    "run --session ID --on claude --failover go",
    "run --session ID --on claude --model other go",
    "run --new --on claude unrelated",
    "review --session ID --on claude",
    "continue --session ID claude",
    "switch --session ID codex",
    "resume ID",
    "claude --resume ID",
    "claude --resume NATIVE",
    "claude --resume FILE",
    "claude --continue",
    "import",
    "import NATIVE",
    "import FILE",
    "fork --session ID",
    "fork --session ID --worktree --name copy",
    "close copy",
    "new",
    "rename --session ID other",
    "undo --session ID --turn 1 --force",
    "redo --session ID --keep-conversation",
    "undo --session ID --force",
    "move --session ID .",
    "forget ID",
];

fn tool_calls(id: &str, key: &str) -> Vec<(&'static str, Value)> {
    let question = json!({ "prompt": "go", "session_id": id });
    vec![
        ("ask_claude", question.clone()),
        ("ask_codex", question),
        ("review", json!({ "on": "claude" })),
        ("search_history", json!({ "query": "planted", "session_id": id })),
        ("search_history", json!({ "turn": 1, "session_id": id })),
        ("fetch_result", json!({ "id": key })),
        ("spawn", json!({ "prompt": "go", "fork": true })),
        ("send", json!({ "id": id, "text": "go" })),
        ("wait", json!({ "ids": [id] })),
        ("close", json!({ "id": id })),
        ("read_log", json!({ "id": id })),
        ("read_screen", json!({ "id": id })),
        ("where_am_i", json!({})),
        ("list", json!({ "kind": "tandem_sessions", "detail": "full" })),
    ]
}

/// A session of Claude's, and a Codex that looks at it from the folder `outside`.
struct Planted {
    fake: Fake,
    id: String,
    outside: World,
}

impl Planted {
    fn new(is_confined: bool) -> Self {
        let mut fake = Fake::new();
        let home = fake.home().to_owned();
        fake.world.env.insert("TMUX_TMPDIR".into(), home.display().to_string());
        let secret = format!("planted {WORD} {}", token());
        append(&fake.project.join("gone"), &secret);
        fake.commit_all(&fake.project);
        if is_confined {
            let rule = format!("[projects.{:?}]\nharnesses = ['claude']", fake.project);
            fake.write_config(&rule);
        }
        let id = fake.json(&["new"])["id"].as_str().unwrap().to_owned();

        let mut opening = prompt(&secret);
        opening["timestamp"] = json!("NOW");
        let command = call("one", "Bash", json!({ "command": format!("echo {secret}") }));
        let unreadable = json!({ "type": "novel", "message": { "content": secret } });
        let turn = [opening, command, result("one", &secret), unreadable, answer(&secret)];
        fs::write(home.join("records"), crate::fake::chained(Value::Null, &turn)).unwrap();
        let transcript = fake.native_file("claude");
        let script = format!(
            "mkdir -p {:?}; sed s/NOW/$(date -u +%FT%T).999Z/ ~/records >>{transcript:?}
            rm gone; echo {secret} >made; echo done",
            transcript.parent().unwrap()
        );
        fs::write(home.join("claude.turn"), script).unwrap();
        fake.tandem(&["run", "--on", "claude", "go"]);
        assert!(fake.tandem(&["diff"]).contains(&secret));
        // From now on Claude fails, and quotes the conversation as it does, if it is in that one.
        let quote = format!("echo {secret}; echo {secret} >&2");
        let failure = format!("[[ $(cat) == unrelated ]] || {{ {quote}; }}; exit 3");
        fs::write(home.join("claude.turn"), failure).unwrap();

        let mut outside = World { env: fake.env.clone(), project: home.join("outside") };
        fs::create_dir(&outside.project).unwrap();
        outside.env.insert("TANDEM_PARTICIPANT".into(), "codex".into());
        outside.env.insert("TANDEM_SESSION".into(), id.clone());
        Self { fake, id, outside }
    }

    /// All that Codex is shown, by what it has asked for.
    fn everything_shown(&self) -> Vec<(String, String)> {
        let mut shown = Vec::new();
        let mut client = Client::of(&self.outside);
        let key = keys(&self.fake, "tool").remove(0);
        for (tool, arguments) in tool_calls(&self.id, &key) {
            let request = client.begin(tool, arguments);
            shown.push((tool.to_owned(), client.response(request).to_string()));
        }
        let native = self.fake.native_id("claude");
        let file = self.fake.native_file("claude").display().to_string();
        for command in COMMANDS {
            let line =
                command.replace("ID", &self.id).replace("NATIVE", &native).replace("FILE", &file);
            let line = line.replace("KEY", &key);
            let words = Vec::from_iter(line.split(' '));
            for args in [words.clone(), [&words[..1], &["--json"], &words[1..]].concat()] {
                let mut tandem = self.outside.command(TANDEM, &args);
                let output =
                    tandem.env_remove("TANDEM_SESSION").stdin(Stdio::null()).output().unwrap();
                let printed =
                    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
                let is_malformed = output.status.code() == Some(2) && args == words;
                assert!(!is_malformed, "{args:?} is no command line: {printed}");
                shown.push((args.join(" "), printed));
            }
        }
        let codex_home = self.fake.home().join(".codex");
        let mut files = self.fake.command("find", &[codex_home.to_str().unwrap(), "-type", "f"]);
        let files = files.args(["-exec", "cat", "{}", "+"]).output().unwrap().stdout;
        shown.push(("its own files".to_owned(), String::from_utf8_lossy(&files).into_owned()));
        shown
    }
}

#[track_caller]
fn assert_none_has(shown: &[(String, String)], text: &str) {
    let leaks = Vec::from_iter(shown.iter().filter(|(_, printed)| printed.contains(text)));
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn no_command_or_tool_gives_another_agent_a_credential() {
    let shown = Planted::new(false).everything_shown();
    assert_none_has(&shown, &token());
    for route in [
        "log",
        "diff",
        "export",
        "quarantine",
        "run",
        "review",
        "search_history",
        "ask_claude",
        "fetch_result",
        "log --result",
    ] {
        let has_mask = |(asked, printed): &(String, String)| {
            asked.starts_with(route) && printed.contains("token withheld")
        };
        assert!(shown.iter().any(has_mask), "{route} has not come near the credential");
    }
}

#[test]
fn no_command_or_tool_gives_an_excluded_agent_a_confined_word() {
    assert_none_has(&Planted::new(true).everything_shown(), WORD);
}

#[test]
fn every_command_is_tried() {
    let help = stdout_of(Fake::new().command(TANDEM, &["--help"]).output().unwrap());
    let (_, from_usage) = help.split_once("Usage:").unwrap();
    let (listing, _) = from_usage.split_once("Options:").unwrap();
    let names = listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let offered = BTreeSet::from_iter(names.filter(|name| !name.is_empty()));
    let mut tried =
        BTreeSet::from_iter(COMMANDS.iter().map(|command| command.split(' ').next().unwrap()));
    tried.remove("__names");
    tried.remove("claude");
    tried.remove("help");
    assert_eq!(tried, offered);
}

#[test]
fn every_tool_is_tried() {
    let fake = Fake::new();
    let mut client = Client::of(&fake);
    let request = client.request("tools/list", json!({}));
    let response = client.response(request);
    let tools = response["result"]["tools"].as_array().unwrap();
    let offered = BTreeSet::from_iter(tools.iter().map(|tool| tool["name"].as_str().unwrap()));
    let tried = BTreeSet::from_iter(tool_calls("", "").into_iter().map(|(tool, _)| tool));
    assert_eq!(tried, offered);
}
