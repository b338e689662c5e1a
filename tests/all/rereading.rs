//! A native file that is read again from its start tells nothing twice, and loses no news.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fake::{Fake, answer, chained, loaded_by_claude, prompt};
use crate::real::wait_for_prompt;
use crate::world::{TANDEM, append, token};

/// The same bytes in a new file.
fn replace(path: &Path) {
    let copy = path.with_extension("copy");
    fs::copy(path, &copy).unwrap();
    fs::rename(copy, path).unwrap();
}

fn leaf(path: &Path) -> Value {
    loaded_by_claude(path).pop().unwrap()["uuid"].clone()
}

fn turn_in(mode: &str) -> [Value; 2] {
    let mut prompt = prompt(mode);
    prompt["permissionMode"] = json!(mode);
    [prompt, answer("Done.")]
}

/// What Claude writes as it quits.
fn saved(mode: &str) -> String {
    format!("{}\n", json!({ "type": "permission-mode", "permissionMode": mode }))
}

fn restriction(fake: &Fake) -> Value {
    fake.tandem(&["sync"]);
    fake.json(&["status"])["restriction"].clone()
}

/// Claude's transcript ends in its default mode, and the conversation is in plan mode.
fn planning() -> Fake {
    let fake = Fake::paired();
    for _ in 0..2 {
        fake.claude_writes(&turn_in("default"));
    }
    append(&fake.native_file("claude"), saved("default"));
    fake.tandem(&["sync"]);
    let terminal = fake.terminal(&["resume", "--", "--permission-mode", "plan"]);
    terminal.wait_for("claude> ");
    terminal.send("exit\r");
    wait_for_prompt(&terminal, "claude");
    fake
}

#[test]
fn the_mode_of_a_prompt_that_is_first_read_in_a_rescan_follows() {
    let fake = Fake::paired();
    // Asking for the path would sync.
    let path = fake.native_file("claude");
    for (mode, expected) in [("default", None), ("plan", Some("plan")), ("default", None)] {
        fake.claude_writes(&turn_in(mode));
        replace(&path);
        assert_eq!(restriction(&fake), json!(expected));
    }
}

#[test]
fn a_mode_with_no_prompt_that_is_first_read_in_a_rescan_follows() {
    let fake = Fake::paired();
    fake.claude_writes(&turn_in("default"));
    let path = fake.native_file("claude");
    for mode in ["plan", "default", "plan", "default"] {
        append(&path, saved(mode));
        replace(&path);
        assert_eq!(restriction(&fake) == "plan", mode == "plan");
    }
}

#[test]
fn a_relocation_that_is_first_read_in_a_rescan_follows() {
    let fake = Fake::paired();
    fake.claude_writes(&turn_in("default"));
    let path = fake.native_file("claude");
    let inner = fake.project.join("inner");
    fs::create_dir(&inner).unwrap();
    append(&path, format!("{}\n", json!({ "type": "relocated", "relocatedCwd": inner })));
    replace(&path);
    assert_eq!(folder(&fake), json!(inner));
}

#[test]
fn the_restriction_of_a_prompt_that_takes_the_place_of_another_follows() {
    let fake = Fake::paired();
    let path = fake.native_file("claude");
    fake.claude_writes(&turn_in("default"));
    let (kept, leaf) = (fs::read_to_string(&path).unwrap(), leaf(&path));
    fake.claude_writes(&turn_in("acceptEdits"));
    assert_eq!(restriction(&fake), Value::Null);
    fs::write(&path, kept + &chained(leaf, &turn_in("plan"))).unwrap();
    assert_eq!(restriction(&fake), "plan");
}

#[test]
fn an_old_mode_lifts_nothing() {
    let fake = planning();
    let path = fake.native_file("claude");
    let whole = fs::read_to_string(&path).unwrap();
    let torn = whole.replacen("permissionMode", "\"", 1);
    for text in [&whole, whole.split_inclusive('\n').next().unwrap(), &torn, &whole] {
        fs::write(&path, text).unwrap();
        replace(&path);
        assert_eq!(fake.json(&["status"])["restriction"], "plan");
    }
    fake.claude_writes(&turn_in("default"));
    replace(&path);
    assert_eq!(restriction(&fake), Value::Null);
}

#[test]
fn an_old_lift_behind_a_damaged_record_lifts_nothing() {
    let fake = planning();
    let path = fake.native_file("claude");
    let mut text = fs::read_to_string(&path).unwrap();
    let last_prompt = text.rfind("\"type\":\"user\"").unwrap();
    text.insert(last_prompt, '"');
    fs::write(&path, text).unwrap();
    assert_eq!(restriction(&fake), "plan");
}

/// Leaves the database as a release would have that entered no modes in the ledger.
fn forget_which_modes_were_read(fake: &Fake) {
    let database = rusqlite::Connection::open(fake.home().join(".tandem/tandem.db")).unwrap();
    let sql = "DELETE FROM ledger WHERE seq IS NULL;
        UPDATE replicas SET tally = json_remove(tally, '$.are_states_in_ledger', '$.last_mode_key')";
    database.execute_batch(sql).unwrap();
}

#[test]
fn a_lift_that_an_earlier_release_has_read_lifts_nothing() {
    let fake = planning();
    let path = fake.native_file("claude");
    forget_which_modes_were_read(&fake);
    for _ in 0..2 {
        replace(&path);
        assert_eq!(restriction(&fake), "plan");
    }
}

#[test]
fn one_rescan_after_an_upgrade_is_enough_to_tell_a_new_lift() {
    let fake = planning();
    let path = fake.native_file("claude");
    forget_which_modes_were_read(&fake);
    replace(&path);
    fake.tandem(&["sync"]);
    append(&path, saved("default"));
    replace(&path);
    assert_eq!(restriction(&fake), Value::Null);
}

/// Has Claude go on in a fork that holds `copy`, and returns the fork's id and file.
fn continue_in_fork(path: &Path, copy: &str) -> (String, PathBuf) {
    let id = uuid::Uuid::new_v4().to_string();
    let fork = path.with_file_name(format!("{id}.jsonl"));
    fs::write(&fork, copy).unwrap();
    append(path, format!("{}\n", json!({ "type": "continued-in", "continuedInSessionId": id })));
    (id, fork)
}

#[test]
fn a_lift_that_a_fork_has_copied_lifts_nothing() {
    let fake = planning();
    let path = fake.native_file("claude");
    let (id, _) = continue_in_fork(&path, &fs::read_to_string(&path).unwrap());
    assert_eq!((restriction(&fake), fake.native_id("claude")), (json!("plan"), id));
}

#[test]
fn a_lift_that_follows_a_forks_copy_in_the_same_read_follows() {
    let fake = planning();
    let path = fake.native_file("claude");
    continue_in_fork(&path, &(fs::read_to_string(&path).unwrap() + &saved("default")));
    assert_eq!(restriction(&fake), Value::Null);
}

#[test]
fn the_mode_that_claude_puts_before_a_forks_copy_lifts_nothing() {
    let fake = planning();
    let path = fake.native_file("claude");
    let whole = fs::read_to_string(&path).unwrap();
    let (_, fork) = continue_in_fork(&path, &saved("auto"));
    assert_eq!(restriction(&fake), "plan");
    append(&fork, whole.replace(&saved("default"), ""));
    assert_eq!(restriction(&fake), "plan");
}

#[test]
fn a_lift_that_a_fork_copies_late_lifts_nothing() {
    let fake = planning();
    let path = fake.native_file("claude");
    let whole = fs::read_to_string(&path).unwrap();
    let cut = whole[..whole.rfind("\"type\":\"user\"").unwrap()].rfind('\n').unwrap() + 1;
    let (id, fork) = continue_in_fork(&path, &whole[..cut]);
    assert_eq!((restriction(&fake), fake.native_id("claude")), (json!("plan"), id));
    append(&fork, &whole[cut..]);
    assert_eq!(restriction(&fake), "plan");
}

#[test]
fn the_mode_of_a_run_lifts_nothing_after_a_rescan() {
    let fake = planning();
    let path = fake.native_file("claude");

    fs::write(fake.home().join("turn"), chained(leaf(&path), &turn_in("default"))).unwrap();
    let script =
        format!("cp {path:?} ~/copy; mv ~/copy {path:?}; {:?} sync; cat ~/turn >>{path:?}", TANDEM);
    fs::write(fake.home().join("claude.turn"), script).unwrap();
    fake.tandem(&["run", "--on", "claude", "default"]);
    assert_eq!(restriction(&fake), "plan");
}

#[test]
fn a_rescan_counts_no_mask_twice() {
    let fake = Fake::paired();
    fake.turn("claude", &format!("use {}", token()));
    fake.tandem(&["sync"]);
    let withheld = fake.json(&["status"])["withheld"].clone();
    assert_ne!(withheld, 0);
    ["claude", "codex"].into_iter().for_each(|harness| replace(&fake.native_file(harness)));
    fake.tandem(&["sync"]);
    assert_eq!(fake.json(&["status"])["withheld"], withheld);
}

#[test]
fn a_rescan_does_not_bring_an_old_title_back() {
    let fake = Fake::paired();
    fake.turn("claude", "first");
    let title = json!({ "type": "custom-title", "customTitle": "old" });
    append(&fake.native_file("claude"), format!("{title}\n"));
    fake.tandem(&["sync"]);
    let database = rusqlite::Connection::open(fake.home().join(".tandem/tandem.db")).unwrap();
    // As when the user has renamed it in Codex while Claude was open.
    database.execute("UPDATE conversations SET title = 'new'", []).unwrap();
    ["claude", "codex"].into_iter().for_each(|harness| replace(&fake.native_file(harness)));
    fake.tandem(&["sync"]);
    assert_eq!(fake.json(&["status"])["title"], "new");
}

/// Makes the folder, and returns it with the record by which Claude says that it works there.
fn worktree(fake: &Fake, name: &str) -> (Value, String) {
    let folder = fake.project.join(name);
    fs::create_dir(&folder).unwrap();
    let record = json!({ "type": "worktree-state", "worktreeSession": { "worktreePath": folder } });
    (json!(folder), format!("{record}\n"))
}

fn folder(fake: &Fake) -> Value {
    fake.tandem(&["sync"]);
    fake.json(&["status"])["folder"].clone()
}

/// Claude has taken a turn, recorded `first`, taken another turn, and recorded `second`. Returns its
/// file, and the text of that up to and including `first`.
fn two_turns(fake: &Fake, first: &str, second: &str) -> (PathBuf, String) {
    let path = fake.native_file("claude");
    fake.claude_writes(&turn_in("default"));
    append(&path, first);
    let start = fs::read_to_string(&path).unwrap();
    fake.claude_writes(&turn_in("default"));
    append(&path, second);
    fake.tandem(&["sync"]);
    (path, start)
}

#[test]
fn a_change_of_folder_at_the_very_end_of_a_rescanned_file_follows() {
    let fake = Fake::paired();
    let (_, in_old) = worktree(&fake, "old");
    let (new, in_new) = worktree(&fake, "new");
    let (path, _) = two_turns(&fake, "", &in_old);
    append(&path, in_new);
    replace(&path);
    assert_eq!(folder(&fake), new);
}

#[test]
fn a_backup_that_ends_in_an_old_folder_does_not_move_the_session() {
    let fake = Fake::paired();
    let (_, in_old) = worktree(&fake, "old");
    let (new, in_new) = worktree(&fake, "new");
    let (path, backup) = two_turns(&fake, &in_old, &in_new);
    fs::write(&path, backup).unwrap();
    assert_eq!(folder(&fake), new);
}

#[test]
fn an_old_folder_at_which_a_copy_stalls_does_not_move_the_session() {
    let fake = Fake::paired();
    let (_, in_old) = worktree(&fake, "old");
    let (new, in_new) = worktree(&fake, "new");
    let (path, start) = two_turns(&fake, &in_old, &in_new);
    fake.claude_writes(&turn_in("default"));
    fake.tandem(&["sync"]);
    let whole = fs::read_to_string(&path).unwrap();
    let (_, fork) = continue_in_fork(&path, &start);
    assert_eq!(folder(&fake), new);
    append(&fork, &whole[start.len()..]);
    assert_eq!(folder(&fake), new);
}

#[test]
fn an_old_restriction_at_which_a_copy_stalls_does_not_return() {
    let fake = Fake::paired();
    let (path, start) = two_turns(&fake, &saved("plan"), "");
    let whole = fs::read_to_string(&path).unwrap();
    let (_, fork) = continue_in_fork(&path, &start);
    assert_eq!(restriction(&fake), Value::Null);
    append(&fork, &whole[start.len()..]);
    assert_eq!(restriction(&fake), Value::Null);
}

#[test]
fn an_old_lift_that_a_copy_writes_by_itself_lifts_nothing() {
    let fake = Fake::paired();
    let lift = saved("default");
    let (path, start) = two_turns(&fake, &lift, &saved("plan"));
    let whole = fs::read_to_string(&path).unwrap();
    let (_, fork) = continue_in_fork(&path, start.strip_suffix(&lift).unwrap());
    assert_eq!(restriction(&fake), "plan");
    append(&fork, &lift);
    assert_eq!(restriction(&fake), "plan");
    append(&fork, whole[start.len()..].replace(&saved("plan"), ""));
    assert_eq!(restriction(&fake), "plan");
}
