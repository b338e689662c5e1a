//! One broken part breaks only itself, and says so.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::fake::{Fake, turns, untagged};
use crate::world::{TANDEM, append, wait_until};

const KEY: &str = "\x1d";

/// Runs tandem, which must succeed, and returns its stderr.
#[track_caller]
pub fn warnings(fake: &Fake, args: &[&str]) -> String {
    let output = fake.try_tandem(args);
    let told = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{told}");
    told
}

pub fn sql(fake: &Fake, statements: &str) {
    let database = rusqlite::Connection::open(fake.home().join(".tandem/tandem.db")).unwrap();
    database.execute_batch(statements).unwrap();
}

fn install_opencode(fake: &Fake, script: &str) {
    let program = fake.home().join("bin/opencode");
    fs::write(&program, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A session with an opencode side whose database has no tables that tandem knows.
fn with_unreadable_opencode() -> Fake {
    let fake = Fake::paired();
    install_opencode(&fake, "echo 1.19.5");
    let path = fake.home().join(".local/share/opencode/opencode.db");
    append(&path, "");
    rusqlite::Connection::open(&path).unwrap().execute_batch("CREATE TABLE other (a)").unwrap();
    let add = "INSERT INTO replicas (session, conversation, harness, role, native_id, path)";
    let path = path.display();
    sql(
        &fake,
        &format!(
            "{add} SELECT id, conversation, 'opencode', 'current', 'ses_1', '{path}' FROM sessions"
        ),
    );
    fake
}

/// Permissions would not stop root. Returns what undoes it.
fn make_unreadable(path: PathBuf) -> impl FnOnce() {
    let aside = path.with_extension("aside");
    fs::rename(&path, &aside).unwrap();
    std::os::unix::fs::symlink(&path, &path).unwrap();
    || fs::rename(aside, path).unwrap()
}

#[test]
fn an_unreadable_side_that_took_no_turn_only_makes_commands_warn() {
    let fake = with_unreadable_opencode();
    fake.turn("claude", "one");
    for command in ["export", "diff", "undo", "redo", "fork"] {
        let told = warnings(&fake, &[command]);
        assert!(told.contains("opencode is not in sync"), "{command}: {told}");
    }
    assert_eq!(fake.history("claude"), turns(&["one"]));
}

#[test]
fn undo_refuses_while_the_active_side_cannot_be_read() {
    let fake = Fake::paired();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    let _restore = make_unreadable(fake.native_file("claude"));
    assert!(fake.failure(&["undo"]).contains("claude's latest turns cannot be read"));
}

#[test]
fn an_unreadable_database_stops_no_switch_between_the_others() {
    let fake = with_unreadable_opencode();
    fake.turn("claude", "one");
    assert!(warnings(&fake, &["switch"]).contains("opencode is not in sync"));
    assert_eq!(untagged(fake.history("codex")), turns(&["one"]));
    assert!(warnings(&fake, &["switch"]).contains("opencode was skipped"));
    assert_eq!(fake.json(&["status"])["active"], "claude");
}

#[test]
fn an_unreadable_database_stops_no_turn_of_the_others() {
    let fake = with_unreadable_opencode();
    fake.turn("claude", "one");
    append(&fake.home().join("codex.turn"), "echo done");
    assert!(warnings(&fake, &["run", "--on", "codex", "hi"]).contains("opencode is not in sync"));
}

#[test]
fn an_unreadable_database_fails_the_commands_that_need_it() {
    let fake = with_unreadable_opencode();
    fake.turn("claude", "one");
    for args in [&["switch", "opencode"][..], &["sync"], &["doctor"], &["doctor", "--repair"]] {
        assert!(fake.failure(args).contains("schema"), "{args:?}");
    }
}

#[test]
fn the_key_passes_over_a_harness_that_cannot_take_the_conversation() {
    let fake = with_unreadable_opencode();
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    terminal.send(KEY);
    terminal.wait_for("codex> ");
    terminal.send(KEY);
    terminal.wait_for("opencode was skipped");
    wait_until("claude is back", || fake.json(&["status"])["active"] == "claude");
}

/// The stand-in for opencode only prints "no node", and fails.
fn with_opencode_that_does_not_run() -> Fake {
    let fake = Fake::new();
    fake.write_config("harnesses = ['claude', 'codex', 'opencode']");
    install_opencode(&fake, "echo no node >&2; exit 127");
    fake
}

#[test]
fn a_program_that_does_not_run_is_skipped() {
    let fake = with_opencode_that_does_not_run();
    let why = "no node";
    assert!(warnings(&fake, &["new", "--active", "codex"]).contains(why));
    let told = warnings(&fake, &["switch"]);
    assert!(told.contains("opencode was skipped") && told.contains(why), "{told}");
    assert_eq!(fake.json(&["status"])["active"], "claude");
}

#[test]
fn a_program_that_does_not_run_fails_doctor() {
    let fake = with_opencode_that_does_not_run();
    fake.tandem(&["new", "--active", "codex"]);
    assert!(fake.failure(&["doctor"]).contains("no node"));
}

#[test]
fn a_harness_that_fails_to_start_leads_on_to_the_next() {
    let fake = Fake::paired();
    install_opencode(&fake, "exit 127");
    append(
        &fake.home().join(".tandem/config.toml"),
        "harnesses = [\"claude\", \"opencode\", \"codex\"]",
    );
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    assert!(warnings(&fake, &["switch"]).contains("opencode was skipped"));
    terminal.wait_for("codex> ");
}

#[test]
fn a_turn_that_was_unreadable_when_its_conversation_was_left_is_read_later() {
    let fake = Fake::paired();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    let first = fake.native_id("claude");
    let rollout = fake.native_file("codex");
    // A second conversation, as after `/clear`, which `import` then leaves for the first.
    sql(
        &fake,
        "INSERT INTO conversations (session) SELECT id FROM sessions; UPDATE sessions SET conversation = 2",
    );
    fake.tandem(&["sync"]);
    fake.turn("codex", "in plain codex");
    assert_ne!(fake.native_file("codex"), rollout);
    let mend = make_unreadable(fake.native_file("codex"));
    assert!(warnings(&fake, &["import", &first]).contains("earlier conversation is unread"));
    assert!(fake.failure(&["sync"]).contains("earlier conversation is unread"));
    mend();
    fake.tandem(&["sync"]);
    assert!(fake.tandem(&["log"]).contains("re: in plain codex"));
    assert_eq!(untagged(fake.history("codex")), turns(&["one"]));
}

#[test]
fn stored_state_that_does_not_parse_is_read_again() {
    for damage in [
        "UPDATE replicas SET position = '{'",
        "UPDATE replicas SET tally = 'nonsense'",
        "INSERT INTO outbox SELECT id, '[' FROM replicas",
    ] {
        let fake = Fake::paired();
        fake.turn("claude", "one");
        fake.tandem(&["sync"]);
        fake.turn("codex", "two");
        sql(&fake, damage);
        fake.tandem(&["sync"]);
        for harness in ["claude", "codex"] {
            assert_eq!(untagged(fake.history(harness)), turns(&["one", "two"]), "{damage}");
        }
        fake.tandem(&["doctor"]);
    }
}

#[test]
fn a_session_of_an_unknown_harness_hides_no_other() {
    let fake = Fake::paired();
    fake.turn("claude", "odd");
    let odd = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    sql(
        &fake,
        "UPDATE sessions SET active = 'next'; UPDATE events SET author = 'next';
                UPDATE replicas SET harness = 'next' WHERE harness = 'claude'",
    );
    fake.tandem(&["new"]);
    fake.turn("claude", "plain");
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 2);
    assert!(fake.tandem(&["log", "--grep", "plain"]).contains("re: plain"));
    assert!(fake.failure(&["log", "--session", &odd]).contains("upgrade tandem"));
    fake.tandem(&["forget", &odd]);
}

#[test]
fn doctor_fails_on_a_disk_with_no_room_for_a_sync() {
    let fake = Fake::paired();
    let limited = "trap '' XFSZ; ulimit -f 2000; exec \"$0\" doctor";
    let output = fake.command("bash", &["-c", limited, TANDEM]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout).unwrap().contains("free some space"));
}

#[test]
fn forgetting_gives_the_space_back() {
    let fake = Fake::paired();
    let size = || fs::metadata(fake.home().join(".tandem/tandem.db")).unwrap().len();
    let empty = size();
    (0..20).for_each(|number| fake.turn("claude", &format!("{number} {}", "long ".repeat(20_000))));
    fake.tandem(&["log", "--last", "1"]);
    assert!(size() > empty + (3 << 20));
    fake.tandem(&["forget", fake.json(&["status"])["id"].as_str().unwrap()]);
    assert!(size() <= empty);
}

#[test]
fn a_title_that_a_worktree_left_behind_is_not_the_transcript() {
    let fake = Fake::paired();
    fake.turn("claude", "one");
    let id = fake.native_id("claude");
    fs::remove_dir_all(fake.home().join(".tandem")).unwrap();
    for folder in ["-a", "-m", "-z"] {
        let title = json!({ "type": "custom-title", "customTitle": "t", "sessionId": id });
        let path = fake.home().join(format!(".claude/projects/{folder}/{id}.jsonl"));
        append(&path, format!("{title}\n"));
    }
    fake.tandem(&["import", &id]);
    assert_eq!(untagged(fake.history("codex")), turns(&["one"]));
}

#[test]
fn importing_in_a_renamed_project_takes_the_session_there() {
    let mut fake = Fake::paired();
    fake.turn("claude", "one");
    let id = fake.native_id("claude");
    let renamed = fake.project.with_file_name("renamed");
    fs::rename(&fake.project, &renamed).unwrap();
    fake.world.project = renamed;
    fake.tandem(&["import", &id]);
    append(&fake.home().join("codex.turn"), "pwd");
    assert!(fake.tandem(&["run", "--on", "codex", "where"]).ends_with("renamed\n"));
    assert_eq!(untagged(fake.history("codex")), turns(&["one"]));
    fake.tandem(&["doctor"]);
}
