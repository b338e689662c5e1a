//! What confines a session, and what only resembles it.

use std::fs;

use serde_json::{Value, json};

use super::Reach;
use crate::access::rules;
use crate::conversation::{Event, Message, Outcome, Tool, ToolUse};
use crate::participant::Participant;
use crate::platform::environment::Environment;

/// The rule is for `~/p/secret`.
const ABOVE: &str = "p";
const BESIDE: &str = "q";
const IN_SAME_REPOSITORY: &str = "p/src";

/// Asserts of each event by itself whether it confines a session in `folder`. `§` stands for the home.
#[track_caller]
fn assert_confines(expected: bool, folder: &str, events: impl IntoIterator<Item = Event>) {
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path().canonicalize().unwrap();
    for file in
        ["p/secret/a.rs", "p/secret/a b", "p/src/x.rs", "p/.git/HEAD", "q/y.rs", ".tandem/x"]
    {
        let file = home.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    let rule = "projects.'~/p/secret'.harnesses = ['claude']";
    fs::write(home.join(".tandem/config.toml"), rule).unwrap();
    let env = Environment::cleared(&home, &home.join(folder));
    let config = rules::load_config(&env).unwrap();
    let rules = rules::placed(&env, &config);
    let claude = Participant::all(&env, &config).into_iter().find(|it| it.name == "claude");
    let mut wrong = Vec::new();
    for event in events {
        let stored = serde_json::to_string(&event).unwrap();
        let event = serde_json::from_str(&stored.replace('§', home.to_str().unwrap())).unwrap();
        let mut reach = Reach::new(&env, &rules, &env.cwd);
        reach.see(&event, claude.unwrap());
        if reach.ruled_folders().is_empty() == expected {
            wrong.push(stored);
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn used(tool: Tool, output: &str) -> Event {
    Event::Tool(ToolUse::new(tool, Outcome::new(Message::new(output), false)))
}

fn printing(command: &str, output: &str) -> Event {
    used(Tool::Shell { command: command.to_owned(), workdir: None }, output)
}

fn shell(command: &str) -> Event {
    printing(command, "")
}

fn call(name: &str, input: Value, output: &str) -> Event {
    used(Tool::Other { name: name.to_owned(), input }, output)
}

fn prompt(text: &str) -> Event {
    Event::Prompt(Message::new(text))
}

#[test]
fn the_folders_name_as_text_in_a_command_confines_nothing() {
    let commands = [
        r#"git commit -m "rotate the secret key""#,
        "git commit -am 'ignore secret/a.rs'",
        "git commit -m \"$(cat <<'EOF'\nDon't read secret/a.rs (or secret)\nEOF\n)\"",
        "git checkout -b secret",
        "git diff -- . ':!secret/'",
        "git grep secret/a.rs src",
        "grep -rn secret src",
        "grep -r -A 3 secret src",
        "grep -e secret -e secret/a.rs src/x.rs",
        "rg -t rust secret -g '!secret/'",
        "grep -r foo . --exclude-dir=secret",
        "grep -r foo . --exclude-dir={secret,target}",
        "tar cf out.tar --exclude secret .",
        "find . -path ./secret -prune -o -name secret",
        "kubectl get secret && kubectl describe secret/tls",
        "echo secret/ >>.gitignore",
        "ls src # not secret",
        "bash -c 'grep secret src/x.rs'",
    ];
    assert_confines(false, ABOVE, commands.map(shell));
}

#[test]
fn a_wildcard_that_finds_nothing_in_the_folder_confines_nothing() {
    let commands = [
        "find src -not -path '*/node_modules/*'",
        "curl -H 'Accept: */*' http://localhost",
        "cat >a.js <<E\n/* a */ */*\nE",
        "sed 's/.*//' src/x.rs",
        "cat */x.rs",
        "ls -d */",
    ];
    assert_confines(false, ABOVE, commands.map(shell));
}

#[test]
fn a_command_that_names_a_place_from_above_confines() {
    let commands = [
        "ls secret",
        "cd secret && ls",
        "make -C secret",
        "grep -rh foo secret",
        "grep -e foo -h secret/a.rs",
        "sudo cp -r secret /tmp",
        "cat $PWD/secret/a.rs",
        "cat \"$(pwd)\"/secret/a.rs",
        "cat secret/removed",
        "cat */a.rs",
        "sort <secret/a.rs",
        "sed -n 1p secret/a.rs",
        "echo \"$(cat secret/a.rs)\" `true`",
        "echo secret/a.rs | xargs cat",
        "bash -lc 'ls secret'",
        "python3 -c \"print(open('secret/a b').read())\"",
        "python3 - <<E\nopen('secret/a.rs')\nE",
        "cat >x <<E\nit's\nE\nls secret",
        "git show HEAD:secret/removed",
        "./secret/a.rs",
    ];
    assert_confines(true, ABOVE, commands.map(shell));
}

#[test]
fn a_command_that_names_a_place_from_beside_confines() {
    let commands = [
        r#"cat "$HOME"/p/secret/a.rs"#,
        "cat ${HOME}/p/'secret'/a.rs",
        "cat ~/p/{secret,src}/a.rs",
        "cat ~/p/secret/a\\ b",
        "D=~/p; cat $D/secret/a.rs",
        "git -C ~/p show HEAD:secret/a.rs",
        "curl -d @../p/secret/a.rs localhost",
        "curl -F file=@../p/secret/a.rs localhost",
        "grep -f../p/secret/a.rs y.rs",
        "tool --config=§/p/secret/a.rs",
    ];
    assert_confines(true, BESIDE, commands.map(shell));
}

#[test]
fn git_reads_from_the_top_of_its_repository() {
    let events = [shell("git show HEAD:secret/a.rs"), printing("git diff", "--- a/secret/removed")];
    assert_confines(true, IN_SAME_REPOSITORY, events);
}

#[test]
fn output_confines_if_the_call_has_searched_from_above() {
    let events = [
        printing("grep -r foo ..", "../p/secret/a.rs:foo"),
        printing("grep -r foo ~/p/*", "§/p/secret/removed:foo"),
        printing("cd ~/p; rg -l foo", "secret/a b"),
        call("Glob", json!({ "pattern": "§/**/*.rs" }), "§/p/secret/a.rs"),
        call("Agent", json!({ "prompt": "look around" }), "It is in §/p/secret/a.rs."),
    ];
    assert_confines(true, BESIDE, events);
}

#[test]
fn output_that_only_mentions_a_place_confines_nothing() {
    let events = [
        printing("ps aux | grep node", "me 12 node §/p/secret/a.rs"),
        printing("cat ~/.claude.json", r#""§/p/secret/a.rs": {}"#),
        printing("grep -r foo .", "./y.rs:// see ../p/secret/a.rs"),
    ];
    assert_confines(false, BESIDE, events);
    assert_confines(false, ABOVE, [printing("kubectl apply -f x", "secret/tls created")]);
}

#[test]
fn a_tools_text_confines_nothing() {
    let events = [
        call("WebSearch", json!({ "query": "kubernetes secret rotation" }), ""),
        call("ExitPlanMode", json!({ "plan": "**Test** *e* s*t, and leave secret/a.rs" }), ""),
        call("Glob", json!({ "pattern": "**/*.rs", "path": "src" }), "src/x.rs"),
        call("Grep", json!({ "pattern": "secret", "path": "src" }), ""),
        call("mcp__notes__add", json!({ "text": "a secret", "exclude": ["secret/"] }), ""),
    ];
    assert_confines(false, ABOVE, events);
}

#[test]
fn a_tools_path_confines() {
    let events = [
        call("Grep", json!({ "pattern": "foo", "path": "secret" }), ""),
        call("WebFetch", json!({ "url": "file://§/p/secret/a.rs" }), ""),
        call("Monitor", json!({ "command": "ls secret" }), ""),
        call("mcp__files__read", json!({ "paths": ["src/x.rs", "secret/a b"] }), ""),
        call("exec", json!({ "input": "text(read(\"secret/a.rs\"))" }), ""),
    ];
    assert_confines(true, ABOVE, events);
}

#[test]
fn a_file_that_the_user_attaches_confines() {
    let prompts = [
        "see @../p/secret/a.rs#L1",
        r#"see @"../p/secret/a b""#,
        "see it (@../p/secret/a.rs).",
        "what is in @~/p/secret?",
    ];
    assert_confines(true, BESIDE, prompts.map(prompt));
    assert_confines(false, ABOVE, ["write to me@secret", "leave secret/a.rs"].map(prompt));
}

#[test]
fn any_text_can_be_read_as_a_script() {
    let pieces =
        ["$(", "`", "\"", "'", "\\", "<<", "<", "{a,", "}", "${", "é", "\n", "-", "A=$A$A "];
    let mut scripts = Vec::new();
    for first in pieces {
        scripts.extend(pieces.map(|second| [first, second].concat().repeat(40)));
    }
    assert_confines(false, BESIDE, scripts.iter().map(|it| shell(it)));
}
