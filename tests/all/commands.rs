//! The command line: finding sessions, versions, messages and exit codes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::fake::{Fake, answer, chained, prompt};
use crate::world::{TANDEM, append, stdout_of};

fn with_an_unsynced_turn() -> Fake {
    let fake = Fake::paired();
    fake.turn("claude", "hello");
    fake
}

#[test]
fn status_has_the_promised_fields() {
    let fake = with_an_unsynced_turn();
    let status = fake.json(&["status"]);
    assert_eq!(status["id"].as_str().unwrap().len(), 12);
    assert_eq!(status["cwd"], json!(fake.project));
    assert_eq!(status["active"], "claude");
    assert_eq!(status["state"], "stopped");
    assert_eq!(status["quarantined"], 0);
    assert_eq!(status["harnesses"]["codex"]["version"], "0.177.3");
}

#[test]
fn status_counts_the_events_that_wait_for_a_sync() {
    let fake = with_an_unsynced_turn();
    assert_eq!(fake.side("codex", "pending_events"), 2);
    assert_eq!(fake.tandem(&["sync"]), "codex received 1 turn (2 events)\n");
    assert_eq!(fake.side("codex", "pending_events"), 0);
}

#[test]
fn switch_says_who_is_active() {
    let fake = with_an_unsynced_turn();
    fake.tandem(&["sync"]);
    assert_eq!(fake.tandem(&["switch"]), "codex is active, with 1 turn new to it\n");
    assert_eq!(fake.json(&["switch"])["active"], "claude");
}

#[test]
fn a_session_is_found_by_name_prefix_variable_or_folder() {
    let mut fake = Fake::new();
    assert!(fake.failure(&["status"]).contains("this folder has no session"));
    let first = fake.json(&["new", "--name", "first"])["id"].as_str().unwrap().to_owned();
    let second = fake.json(&["new"])["id"].clone();
    assert!(fake.failure(&["new", "--name", "first"]).contains("already named"));
    fake.world.project.push("inner");
    fs::create_dir(&fake.project).unwrap();
    assert_eq!(fake.json(&["status"])["id"], second);
    assert_eq!(fake.json(&["--session", "first", "status"])["id"], first);
    assert_eq!(fake.json(&["status", "--session", &first[..8]])["id"], first);
    assert!(
        fake.failure(&["status", "--session", "nothing"]).contains("`tandem sessions` lists them")
    );
    assert_eq!(fake.json(&["sessions", "-n", "1"]).as_array().unwrap().len(), 1);
    fake.world.env.insert("TANDEM_SESSION".into(), first.clone());
    assert_eq!(fake.json(&["status"])["id"], first);
}

#[test]
fn wrong_usage_exits_with_2() {
    let fake = Fake::new();
    for args in [
        &["run", "hello"][..],
        &["switch", "gemini"],
        &["--active", "codex", "status"],
        &["nonsense"],
    ] {
        assert_eq!(fake.try_tandem(args).status.code(), Some(2), "{args:?}");
    }
}

#[test]
fn a_subcommand_prints_the_version_too() {
    let fake = Fake::new();
    assert!(fake.tandem(&["status", "--version"]).contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn with_no_harness_there_is_an_install_command_and_no_session() {
    let fake = Fake::new();
    fs::remove_file(fake.home().join("bin/claude")).unwrap();
    fs::remove_file(fake.home().join("bin/codex")).unwrap();
    for args in [&["new"][..], &[], &["doctor"]] {
        assert!(fake.failure(args).contains("npm install -g @anthropic-ai/claude-code"));
    }
    assert_eq!(fake.json(&["sessions"]), json!([]));
    assert!(fake.failure(&["demo"]).contains("`tandem demo --yes` installs"));
}

#[test]
fn an_untested_version_is_warned_of_each_time() {
    let fake = Fake::new();
    fs::write(fake.home().join("codex.version"), "codex-cli 9.0.0").unwrap();
    for _ in 0..2 {
        let warning = String::from_utf8(fake.try_tandem(&["new"]).stderr).unwrap();
        assert!(warning.contains("codex 9.0.0 is outside"), "{warning}");
        assert!(warning.contains("doctor --probe"), "{warning}");
    }
}

#[test]
fn a_version_is_asked_for_once() {
    let fake = Fake::new();
    fs::write(fake.home().join("codex.version"), "codex-cli 9.0.0").unwrap();
    fake.tandem(&["new"]);
    fake.tandem(&["new"]);
    assert_eq!(fs::read_to_string(fake.home().join("codex.version-calls")).unwrap(), "called\n");
}

#[test]
fn claudes_home_follows_its_variable() {
    let mut fake = Fake::new();
    let home = fake.home().join("config");
    fake.world.env.insert("CLAUDE_CONFIG_DIR".into(), home.display().to_string());
    fake.tandem(&["new"]);
    assert!(fake.native_file("claude").starts_with(home));
}

#[test]
fn a_home_that_tandem_creates_is_private() {
    let mut fake = Fake::new();
    let home = fake.home().join("elsewhere");
    fake.world.env.insert("TANDEM_HOME".into(), home.display().to_string());
    fake.tandem(&["new"]);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&home), 0o700);
    assert_eq!(mode(&home.join("tandem.db")), 0o600);
}

#[test]
fn decoded_events_can_be_logged() {
    let fake = Fake::paired();
    append(&fake.native_file("claude"), chained(json!(null), &[prompt("logged \x1b[2J words")]));
    let output = fake.command(TANDEM, &["sync"]).env("TANDEM_LOG_EVENTS", "1").output().unwrap();
    let logged = String::from_utf8(output.stderr).unwrap();
    assert!(logged.contains("claude prompt") && logged.contains("logged  words"), "{logged}");
    assert_eq!(fs::read_to_string(fake.home().join(".tandem/events.log")).unwrap(), logged);
}

#[test]
fn a_program_can_bring_its_own_converter() {
    let built = std::process::Command::new(env!("CARGO"))
        .args(["build", "--example", "redact", "--message-format=json"])
        .output();
    let messages = stdout_of(built.unwrap());
    let path_in = |line: &str| {
        Some(
            serde_json::from_str::<serde_json::Value>(line).ok()?["executable"]
                .as_str()?
                .to_owned(),
        )
    };
    let example = messages.lines().filter_map(path_in).next_back().unwrap();

    let fake = Fake::paired();
    let key = answer("-----BEGIN PRIVATE KEY-----");
    fake.claude_writes(&[prompt("use sk-abc123, please"), key.clone(), key, answer("done")]);
    stdout_of(fake.command(example, &["sync"]).output().unwrap());
    let placeholder =
        "[tandem] Part of this turn in claude could not be translated and is missing here.";
    assert_eq!(
        fake.history("codex"),
        ["[via claude-code] use [redacted], please", placeholder, "[via claude-code] done"]
    );
    assert_eq!(fake.json(&["status"])["quarantined"], 2);

    assert_eq!(fake.json(&["quarantine", "retry"]), json!({ "translated": 2, "remaining": 0 }));
    assert_eq!(fake.history("codex").len(), 4);
    assert_eq!(fake.tandem(&["quarantine", "show"]), "the quarantine is empty\n");
}

/// The first prompt has the word `Needle` among control sequences, and the last turn is not synced.
fn with_three_turns() -> Fake {
    let fake = Fake::paired();
    fake.turn("claude", "one \x1b]0;title\x07\x1b[31mNeedle\u{9b}2J");
    fake.turn("codex", "two");
    fake.tandem(&["sync"]);
    fake.turn("claude", "three");
    fake
}

#[test]
fn no_command_prints_a_control_sequence_from_a_prompt() {
    let fake = with_three_turns();
    for args in
        [&["log"][..], &["log", "--markdown"], &["log", "--json"], &["sessions"], &["status"]]
    {
        let printed = fake.tandem(args);
        assert!(
            printed.contains("Needle") && !printed.contains(['\x1b', '\x07', '\u{9b}']),
            "{printed:?}"
        );
    }
}

#[test]
fn the_log_selects_turns() {
    let fake = with_three_turns();
    assert!(fake.tandem(&["log", "--turn", "2"]).ends_with("\nuser: two\ncodex: re: two\n"));
    assert_eq!(fake.json(&["log", "--last", "1"])[0]["text"], "three");
    assert!(fake.failure(&["log", "--turn", "9"]).contains("no turn 9"));
}

#[test]
fn grep_searches_every_session_unless_one_is_named() {
    let fake = with_three_turns();
    let second = fake.json(&["new"])["id"].as_str().unwrap().to_owned();
    assert_eq!(fake.json(&["log", "--grep", "needle"]).as_array().unwrap().len(), 2);
    assert_eq!(fake.json(&["log", "--grep", "needle", "--session", &second]), json!([]));
}

fn forget_the_session(fake: &Fake) {
    fake.tandem(&["forget", fake.json(&["status"])["id"].as_str().unwrap()]);
}

#[test]
fn forgetting_leaves_no_trace_in_tandem() {
    let fake = Fake::paired();
    fake.turn("claude", &"a-secret-word ".repeat(5000));
    fake.tandem(&["sync"]);
    forget_the_session(&fake);
    assert_eq!(fake.json(&["sessions"]), json!([]));
    for entry in fs::read_dir(fake.home().join(".tandem")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            let bytes = fs::read(&path).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains("a-secret-word"), "{path:?}");
        }
    }
}

#[test]
fn forgetting_leaves_the_native_sessions_alone() {
    let fake = with_an_unsynced_turn();
    fake.tandem(&["sync"]);
    let natives = [fake.native_file("claude"), fake.native_file("codex")];
    let before = natives.clone().map(|path| fs::read(path).unwrap());
    forget_the_session(&fake);
    assert_eq!(natives.map(|path| fs::read(path).unwrap()), before);
}

/// A session with a turn of each harness, whose files another home can import.
fn with_a_turn_of_each() -> Fake {
    let fake = Fake::paired();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    fake.turn("codex", "two");
    fake.tandem(&["sync"]);
    fake
}

#[test]
fn importing_either_side_gives_both_the_whole_history() {
    let elsewhere = with_a_turn_of_each();
    for harness in ["claude", "codex"] {
        let fake = Fake::new();
        let status = fake.json(&["import", elsewhere.native_file(harness).to_str().unwrap()]);
        assert_eq!(status["active"], harness);
        assert!(fake.native_file(harness).starts_with(fake.home()));
        assert_eq!(
            fake.history("claude"),
            ["one", "re: one", "[via codex] two", "[via codex] re: two"]
        );
        assert_eq!(
            fake.history("codex"),
            ["[via claude-code] one", "[via claude-code] re: one", "two", "re: two"]
        );
    }
}

#[test]
fn importing_again_changes_nothing() {
    let elsewhere = with_a_turn_of_each();
    for harness in ["claude", "codex"] {
        let file = elsewhere.native_file(harness);
        let before = fs::read(&file).unwrap();
        let fake = Fake::new();
        let by_path = ["import", file.to_str().unwrap()];
        let id = fake.json(&by_path)["id"].take();
        for again in [&by_path[..], &["import", &fake.native_id(harness)], &["import"]] {
            assert_eq!(fake.json(again)["id"], id, "{again:?}");
        }
        assert_eq!(fs::read(&file).unwrap(), before, "{harness}'s original was changed");
    }
}

#[test]
fn import_explains_what_it_cannot_take() {
    let fake = Fake::new();
    assert!(fake.failure(&["import"]).contains("no native session"));
    assert!(fake.failure(&["import", "../nothing"]).contains("neither a file nor"));
    fs::write(fake.project.join("notes"), "{\"a\":1}\n").unwrap();
    assert!(fake.failure(&["import", "notes"]).contains("is not a transcript"));
    let base = json!({ "thread_id": "gone", "end_ordinal_exclusive": 5 });
    let meta = json!({ "type": "session_meta", "payload": { "id": "x", "history_base": base } });
    fs::write(fake.project.join("successor"), format!("{meta}\n")).unwrap();
    assert!(fake.failure(&["import", "successor"]).contains("put that file beside it"));
    assert_eq!(fake.json(&["sessions"]), json!([]));
}

#[test]
fn on_a_terminal_import_offers_the_projects_sessions() {
    let fake = Fake::new();
    for text in ["the older work", "the newer work"] {
        let id = fake.json(&["new"])["id"].as_str().unwrap().to_owned();
        fake.turn("claude", text);
        fake.tandem(&["forget", &id]);
    }
    let mut terminal = fake.terminal(&["import"]);
    terminal.wait_for("import which? [1]");
    terminal.send("2\r");
    assert!(terminal.wait_exit().success());
    assert_eq!(fake.json(&["status"])["title"], "the older work");
    assert_eq!(fake.json(&["import"])["title"], "the older work", "its shadow is now the latest");
}
