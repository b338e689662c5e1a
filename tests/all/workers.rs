//! Workers in a real tmux server: on the real harnesses, and on stand-ins.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fake::Fake;
use crate::mcp_client::Client;
use crate::on_both_versions;
use crate::real::{Real, limit};
use crate::tmux::Tmux;
use crate::world::{World, append, stdout_of, wait_until};

on_both_versions!(
    a_worker_of_each_kind_is_spawned_sent_to_read_and_closed,
    a_prompt_makes_no_choice_in_a_menu,
    vim_mode_changes_no_prompt_and_hides_no_draft,
    keys_that_follow_a_prompt_at_once_stay_out_of_it,
    a_prompt_erases_no_text_that_has_gone_unnoticed,
);

/// The same world, in a terminal outside tmux whose default server is `tmux`.
pub fn beside(world: &World, tmux: &Tmux) -> World {
    let mut env = world.env.clone();
    let path = format!("{}:{}/bin", env["PATH"], tmux.root.display());
    env.extend(tmux.outside());
    env.insert("PATH".to_owned(), path);
    World { env, project: world.project.clone() }
}

/// Leaves the worker idle after the prompt `first`.
fn spawn_and_wait(world: &World, name: &str, harness: &str) {
    world.tandem(&["spawn", "--name", name, "--active", harness, "first"]);
    world.tandem(&["wait", name]);
}

fn timed_out(world: &World, args: &[&str]) -> Value {
    let output = world.try_tandem(&[&["wait", "--json"], args].concat());
    assert_eq!(output.status.code(), Some(1));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A question that has only just opened may drop a key, and two quick Escapes would open a menu.
fn dismiss_question(world: &World, worker: &str) {
    let mut next_press = Instant::now();
    wait_until("the question is dismissed", || {
        if Instant::now() >= next_press {
            world.tandem(&["send", worker, "--key", "escape"]);
            next_press = Instant::now() + Duration::from_secs(5);
        }
        world.json(&["wait", worker])["needs_person"] == json!([])
    });
}

/// `keys` close the menu that `command` opens.
pub fn a_prompt_waits_for_a_menu(
    real: &Real,
    harness: &str,
    [command, heading]: [&str; 2],
    keys: &[&str],
) {
    let tmux = Tmux::new();
    let world = beside(real, &tmux);
    spawn_and_wait(&world, harness, harness);
    let shows_menu = || tmux.run(&["capture-pane", "-p", "-t", "%1"]).contains(heading);
    let is_held_up = || world.json(&["wait", harness])["needs_person"] != json!([]) && shows_menu();
    world.tandem(&["send", harness, "--now", command]);
    wait_until("the menu is open", shows_menu);
    world.tandem(&["send", harness, "prompt-2"]);
    assert!(is_held_up());
    tmux.run(&["resize-window", "-t", "%1", "-x", "150", "-y", "60"]);
    for key in keys {
        // It may be drawing the menu anew.
        wait_until("the menu holds the prompt up", is_held_up);
        world.tandem(&["send", harness, "--key", key]);
    }
    world.tandem(&["send", harness, "prompt-3"]);
    wait_until("the prompts are sent", || real.last_request(harness).count("prompt-3") > 0);
    let seen = real.last_request(harness);
    assert!(seen.texts("user").ends_with(&["first", "prompt-2", "prompt-3"]));
    assert!(!seen.body.to_string().contains('\u{2007}'));
    world.tandem(&["close", "--force", harness]);
}

fn a_prompt_makes_no_choice_in_a_menu(real: &Real) {
    a_prompt_waits_for_a_menu(real, "claude", ["/rewind", "(current)"], &["escape"]);
    a_prompt_waits_for_a_menu(real, "codex", ["/model", "Select Model"], &["down", "escape"]);
}

fn keys_that_follow_a_prompt_at_once_stay_out_of_it(real: &Real) {
    for harness in ["claude", "codex"] {
        keys_wait_for_a_prompt(real, harness);
    }
}

#[test]
fn real_keys_that_follow_a_prompt_at_once_stay_out_of_it_in_opencode() {
    keys_wait_for_a_prompt(&Real::with(&["claude", "opencode"]), "opencode");
}

fn keys_wait_for_a_prompt(real: &Real, harness: &str) {
    let tmux = Tmux::new();
    let world = beside(real, &tmux);
    spawn_and_wait(&world, harness, harness);
    world.tandem(&["send", harness, "second"]);
    world.tandem(&["send", harness, "--now", "third"]);
    wait_until("both are sent", || real.last_request(harness).count("third") > 0);
    let seen = real.last_request(harness);
    assert!(seen.texts("user").ends_with(&["first", "second", "third"]), "{}", seen.body);
    world.tandem(&["close", "--force", harness]);
}

fn a_prompt_erases_no_text_that_has_gone_unnoticed(real: &Real) {
    for harness in ["claude", "codex"] {
        let tmux = Tmux::new();
        let world = beside(real, &tmux);
        let screen = || tmux.run(&["capture-pane", "-p", "-t", "%1"]);
        spawn_and_wait(&world, harness, harness);
        tmux.run(&["send-keys", "-t", "%1", "-l", "\x1b[200~line-1\nline-2\x1b[201~"]);
        wait_until("the draft is there", || screen().contains("line-2"));
        world.tandem(&["send", harness, "--key", "ctrl-u"]);
        wait_until("its last line is gone", || !screen().contains("line-2"));
        world.tandem(&["send", harness, "sent"]);
        world.tandem(&["wait", harness]);
        assert_eq!(real.last_request(harness).texts("user").pop(), Some("line-1\nsent"));
        world.tandem(&["close", "--force", harness]);
    }
}

fn vim_mode_changes_no_prompt_and_hides_no_draft(real: &Real) {
    let claude = real.home().join(".claude.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&claude).unwrap()).unwrap();
    settings["editorMode"] = json!("vim");
    fs::write(claude, settings.to_string()).unwrap();
    append(&real.home().join(".codex/config.toml"), "\n[tui]\nvim_mode_default = true\n");
    for harness in ["claude", "codex"] {
        let tmux = Tmux::new();
        let world = beside(real, &tmux);
        let screen = || tmux.run(&["capture-pane", "-p", "-t", "%1"]).to_lowercase();
        let escape = || world.tandem(&["send", harness, "--key", "escape"]);
        spawn_and_wait(&world, harness, harness);
        if screen().contains("insert") {
            escape();
        }
        wait_until("it is in normal mode", || !screen().contains("insert"));
        world.tandem(&["send", harness, "open logo.png now"]);
        world.tandem(&["wait", harness]);
        let seen = real.last_request(harness);
        assert!(seen.texts("user").ends_with(&["first", "open logo.png now"]), "{}", screen());

        tmux.run(&["send-keys", "-t", "%1", "-l", "\x1b[200~my draft\x1b[201~"]);
        wait_until("the draft is there", || screen().contains("my draft"));
        tmux.run(&["send-keys", "-t", "%1", "-l", "\x1b[27u\x1b[27u"]);
        world.tandem(&["send", harness, "held"]);
        assert_eq!(world.json(&["wait", harness])["needs_person"][0]["reason"], "input");
        world.tandem(&["close", "--force", harness]);
    }
}

#[test]
fn real_a_prompt_that_a_dialog_has_swallowed_stays_unsent() {
    let real = Real::with(&["claude", "codex"]);
    let tmux = Tmux::new();
    let world = beside(&real, &tmux);
    let reason = || world.json(&["wait", "w"])["needs_person"][0]["reason"].clone();
    spawn_and_wait(&world, "w", "codex");
    world.tandem(&["send", "w", "--now", "/rename"]);
    let screen = || tmux.run(&["capture-pane", "-p", "-t", "%1"]);
    wait_until("the dialog is open", || screen().contains("Rename thread"));
    world.tandem(&["send", "w", "swallowed"]);
    world.tandem(&["send", "w", "next"]);
    assert_eq!(reason(), "input");
    world.tandem(&["send", "w", "--key", "enter"]);
    assert_eq!(reason(), "input");
    world.tandem(&["send", "w", "--key", "ctrl-u"]);
    wait_until("the next is sent", || {
        real.last_request("codex").count("next") > 0 && reason().is_null()
    });
    assert!(real.last_request("codex").texts("user").ends_with(&["first", "next"]));
    world.tandem(&["close", "--force", "w"]);
}

fn a_worker_of_each_kind_is_spawned_sent_to_read_and_closed(real: &Real) {
    let tmux = Tmux::new();
    let world = beside(real, &tmux);
    let mut client = Client::of(&world);
    let claude = world.json(&["spawn", "--name", "claude", "!touch first"])["id"].take();
    let arguments = json!({ "name": "codex", "active": "codex", "prompt": "!touch first" });
    let codex = client.call("spawn", arguments).unwrap()["id"].take();
    assert_eq!(world.json(&["wait", "claude", "codex"])["idle"], json!([claude, codex]));

    let commentary = json!({ "text": "Some commentary." });
    let held = json!([{ "wait_for": "held" }, { "text": "All done." }]);
    real.script(
        "held.messages",
        &json!([[commentary, { "tool": "Bash", "input": { "command": "true" } }], held]),
    );
    let script = "await tools.exec_command({cmd: 'true'})";
    real.script(
        "held.responses",
        &json!([[commentary, { "tool": "exec", "input": script }], held]),
    );
    let lines = format!(
        "#do:held $(x) `y`; \"z\"\n\n/etc\na.png\n  indented é\n{}\nlast",
        "long ".repeat(300).trim()
    );
    world.tandem(&["send", "claude", &lines]);
    client.call("send", json!({ "id": "codex", "text": lines })).unwrap();
    for harness in ["claude", "codex"] {
        world.tandem(&["send", harness, "queued"]);
        wait_until("it is past its commentary", || {
            real.last_request(harness).count("Some commentary.") == 1
        });
    }
    assert_eq!(
        timed_out(&world, &["--any", "--timeout", "1", "claude", "codex"])["working"],
        json!([claude, codex])
    );
    assert!(world.failure(&["close", "claude"]).contains("is busy"));
    real.release("held");
    let waited = client.call("wait", json!({ "ids": ["claude", "codex"] })).unwrap();
    assert_eq!(waited["idle"], json!([claude, codex]));
    assert_eq!(waited["timed_out"], false);
    for harness in ["claude", "codex"] {
        assert_eq!(
            real.last_request(harness).texts("user"),
            ["Prompt: !touch first", &lines, "queued"]
        );
        let log = client.call("read_log", json!({ "id": harness, "last": 2 })).unwrap();
        let kinds: Vec<_> =
            log["items"].as_array().unwrap().iter().map(|item| &item["kind"]).collect();
        assert_eq!(kinds, ["prompt", "answer", "tool", "answer", "prompt", "answer"]);
        let screen =
            client.call("read_screen", json!({ "id": harness, "scrollback": 50 })).unwrap();
        assert!(screen["screen"].as_str().unwrap().contains("All done."));
    }

    real.script("write", &json!([[{ "tool": "WebFetch", "input": { "url": "http://127.0.0.1:1/", "prompt": "x" } }]]));
    real.script("limit", &json!([limit("codex", 1_900_000_000)]));
    world.tandem(&["send", "claude", "#do:write"]);
    world.tandem(&["send", "codex", "#do:limit"]);
    let needs =
        json!([{ "id": claude, "reason": "permission" }, { "id": codex, "reason": "limit" }]);
    assert_eq!(world.json(&["wait", "claude", "codex"])["needs_person"], needs);
    assert!(world.failure(&["send", "claude", "--now", "no"]).contains("shows a dialog"));
    dismiss_question(&world, "claude");
    real.script("never", &json!([[{ "wait_for": "never" }]]));
    world.tandem(&["send", "claude", "#do:never"]);
    wait_until("the model has it", || real.last_request("claude").count("#do:never") == 1);
    world.tandem(&["send", "claude", "--key", "escape"]);
    world.tandem(&["send", "claude", "instead"]);
    world.tandem(&["wait", "claude"]);
    assert_eq!(real.last_request("claude").texts("user").pop(), Some("instead"));
    world.tandem(&["close", "claude"]);
    world.tandem(&["send", "codex", "after the limit"]);
    assert!(world.failure(&["close", "codex"]).contains("is busy"));
    world.tandem(&["switch", "--session", "codex"]);
    assert_eq!(world.json(&["wait", "codex"])["idle"], json!([codex]));
    let seen = real.last_request("claude");
    seen.assert_count("codex reached its usage limit", 1);
    assert_eq!(seen.texts("user").pop(), Some("after the limit"));
    assert_eq!(client.call("close", json!({ "id": "codex" })).unwrap()["closed_pane"], true);
    assert_eq!(tmux.run(&["list-panes", "-a", "-F", "#D"]), "%0");
    assert_eq!(world.json(&["wait", "codex"])["needs_person"][0]["reason"], "exit");
}

#[test]
fn real_no_server_starts_unasked_and_a_worker_gets_its_spawners_environment() {
    let fake = Fake::paired();
    let tmux = Tmux::stopped();
    let mut world = beside(&fake, &tmux);
    let users = world.json(&["status"])["id"].take();
    assert!(world.failure(&["spawn", "--name", "one"]).contains("--start-server"));
    assert!(!tmux.is_running());
    assert_eq!(world.json(&["spawn", "--name", "one", "--start-server"])["started_server"], true);
    world.env.insert("SECRET".to_owned(), "handed-over".to_owned());
    let second = world.json(&["spawn", "--name", "two", "--layout", "even-horizontal"]);
    assert_eq!(tmux.run(&["list-windows", "-a", "-F", "#{window_panes}"]), "2");
    assert_eq!(world.json(&["status"])["id"], users);

    world.tandem(&["send", "two", "--now", "echo $SECRET $TMUX_PANE $TANDEM_SESSION >seen"]);
    let expected = format!(
        "handed-over {} {}\n",
        second["pane"]["id"].as_str().unwrap(),
        second["id"].as_str().unwrap()
    );
    wait_until("it has run", || {
        fs::read_to_string(fake.project.join("seen")).is_ok_and(|seen| seen == expected)
    });
    assert!(
        !tmux.run(&["list-panes", "-a", "-F", "#{pane_start_command}"]).contains("handed-over")
    );
}

#[test]
fn real_a_worker_is_found_by_its_marker_and_never_by_a_reused_pane_id() {
    let fake = Fake::new();
    let tmux = Tmux::new();
    let world = beside(&fake, &tmux);
    let pane = world.json(&["spawn", "--name", "old"])["pane"]["id"].take();
    tmux.stop();
    tmux.start();
    assert_eq!(tmux.run(&["new-window", "-P", "-F", "#D", "cat", "-"]), pane);
    wait_until("it has exited", || {
        world.try_tandem(&["wait", "--timeout", "0", "old"]).status.success()
    });
    assert!(world.failure(&["send", "old", "--key", "enter"]).contains("has closed"));
    assert_eq!(world.json(&["close", "old"])["closed_pane"], false);
    assert_eq!(tmux.run(&["list-panes", "-a", "-F", "#D"]).lines().count(), 2);
}

#[test]
fn real_a_worktree_is_removed_only_once_its_work_is_merged() {
    let fake = Fake::new();
    let tmux = Tmux::new();
    let world = beside(&fake, &tmux);
    assert!(world.failure(&["spawn", "--worktree"]).contains("git repository"));
    fs::write(fake.project.join("file"), "old").unwrap();
    world.commit_all(&fake.project);
    let spawned = world.json(&["spawn", "--worktree", "--name", "a b"]);
    let tree = Path::new(spawned["cwd"].as_str().unwrap());
    let close = || world.json(&["close", "--force", "a b"])["worktree"].take();
    fs::write(tree.join("new"), "work").unwrap();
    assert_eq!(close()["kept_because"], "it has uncommitted changes");
    world.commit_all(tree);
    assert_eq!(close()["kept_because"], "it has commits that are not merged");
    let git = |args: &[&str]| stdout_of(world.command("git", args).output().unwrap());
    git(&["merge", spawned["worktree"]["branch"].as_str().unwrap()]);
    assert_eq!(close()["removed"], true);
    assert!(
        !tree.exists()
            && fake.project.join("new").exists()
            && !git(&["branch"]).contains("tandem/")
    );
    assert_eq!(close(), Value::Null);
}

#[test]
fn real_closing_tells_of_a_harness_that_did_not_get_the_conversation() {
    let fake = Fake::new();
    let tmux = Tmux::new();
    let world = beside(&fake, &tmux);
    append(&fake.home().join(".codex/sessions"), "a file, where a folder belongs");
    world.tandem(&["spawn", "--name", "one"]);
    let output = world.try_tandem(&["close", "--force", "one", "--json"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("codex is not in sync"), "{output:?}");
    let closed: Value = serde_json::from_str(&stdout_of(output)).unwrap();
    assert!(closed["warnings"][0].as_str().unwrap().starts_with("codex is not in sync"));
}

#[test]
fn real_the_advice_of_close_works_as_printed() {
    let fake = Fake::new();
    let tmux = Tmux::new();
    let world = beside(&fake, &tmux);
    fs::write(fake.project.join("file"), "old").unwrap();
    world.commit_all(&fake.project);
    append(&fake.home().join(".gitconfig"), "[user]\nname = test\nemail = test@example.com");
    stdout_of(world.command("git", &["switch", "--detach"]).output().unwrap());
    std::os::unix::fs::symlink(crate::world::TANDEM, fake.home().join("bin/tandem")).unwrap();
    let spawned = world.json(&["spawn", "--worktree", "--name", "it's"]);
    let tree = Path::new(spawned["cwd"].as_str().unwrap());
    fs::write(tree.join("new"), "work").unwrap();
    let advice = world.tandem(&["close", "--force", "it's"]);
    let (_, steps) = advice.split_once("To merge and remove it:").unwrap();
    stdout_of(world.command("sh", &["-ec", steps]).output().unwrap());
    assert!(fake.project.join("new").exists() && !tree.exists());
}

#[test]
fn real_a_forked_worker_knows_the_conversation_and_wait_means_the_sessions_live_workers() {
    let real = Real::with(&["claude", "codex"]);
    let tmux = Tmux::new();
    let world = beside(&real, &tmux);
    world.tandem(&["new", "--name", "other"]);
    world.tandem(&["spawn", "--session", "other", "--name", "stranger"]);
    world.tandem(&["new"]);
    real.run("claude", "the plan is teal");
    assert!(world.failure(&["wait"]).contains("no live worker"));
    let id = world.json(&["spawn", "--fork", "--active", "codex", "--name", "w", "paint it"])["id"]
        .take();
    assert_eq!(world.json(&["wait"])["idle"], json!([id]));
    let seen = real.last_request("codex");
    seen.assert_count("the plan is teal", 1);
    seen.assert_count("paint it", 1);
    assert!(!world.tandem(&["log"]).contains("paint it"));
    assert!(world.tandem(&["sessions"]).contains("(live worker) [w]"));
    world.tandem(&["close", "w"]);
    assert!(world.tandem(&["sessions"]).contains("(closed worker) [w]"));
    assert!(world.failure(&["wait"]).contains("no live worker"));
}

#[test]
fn real_a_forked_workers_worktree_has_the_uncommitted_and_the_included_files() {
    let fake = Fake::paired();
    let tmux = Tmux::new();
    let world = beside(&fake, &tmux);
    for list in [".gitignore", ".worktreeinclude"] {
        fs::write(fake.project.join(list), ".env\n").unwrap();
    }
    world.commit_all(&fake.project);
    for file in [".env", "draft"] {
        fs::write(fake.project.join(file), "text").unwrap();
    }
    fake.turn("claude", "write a draft");
    for (options, has_draft) in [(&["--worktree"][..], false), (&["--worktree", "--fork"], true)] {
        let spawned = world.json(&[&["spawn"], options].concat());
        let tree = Path::new(spawned["cwd"].as_str().unwrap());
        assert!(tree.join(".env").exists(), "{options:?}");
        assert_eq!(tree.join("draft").exists(), has_draft, "{options:?}");
        world.tandem(&["close", "--force", spawned["id"].as_str().unwrap()]);
        assert!(!tree.exists(), "{options:?}");
    }
}
