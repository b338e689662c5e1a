//! `tandem H ARGS...` in the place of `H ARGS...`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::fake::{Fake, answer, chained, prompt};
use crate::real::{Real, wait_for_tui};
use crate::world::{TANDEM, append, stdout_of, wait_until};

fn write_script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let _ = fs::remove_file(path);
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A conversation of the plain Claude in the project. Returns its id.
fn plain_conversation(fake: &Fake, entrypoint: &str) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    let mut opening = prompt("plain words");
    opening["sessionId"] = json!(id);
    opening["cwd"] = json!(fake.project);
    opening["entrypoint"] = json!(entrypoint);
    let folder = fake.project.to_str().unwrap().replace(|c: char| !c.is_alphanumeric(), "-");
    let file = fake.home().join(format!(".claude/projects/{folder}/{id}.jsonl"));
    append(&file, chained(json!(null), &[opening, answer("plain answer")]));
    id
}

#[test]
fn the_plain_program_gets_its_words_and_tandem_leaves_no_trace() {
    let fake = Fake::new();
    write_script(&fake.home().join("bin/claude"), "printf '%s|' \"$@\"; exit 7");
    for args in [&["--version"][..], &["mcp", "add", "--name", "", "--", "-c"], &["-p", "a b"]] {
        let output = fake.try_tandem(&[&["claude"], args].concat());
        assert_eq!(String::from_utf8(output.stdout).unwrap(), args.join("|") + "|");
        assert_eq!(output.stderr, b"");
        assert_eq!(output.status.code(), Some(7));
    }
    assert!(!fake.home().join(".tandem").exists());
}

#[test]
fn a_profile_runs_plainly_in_its_own_home_and_takes_turns_with_its_arguments() {
    let fake = Fake::new();
    write_script(&fake.home().join("bin/codex"), "echo \"${CODEX_HOME#$HOME} $*\"");
    fake.write_config("[profiles.local]\nharness = 'codex'\nhome = '~/local'\nargs = ['--oss']");
    assert_eq!(fake.tandem(&["local", "login"]), "/local login\n");
    assert_eq!(fake.tandem(&["local", "exec", "hi"]), "/local --oss exec hi\n");
    assert!(fake.home().join("local").is_dir());
}

#[test]
fn a_subcommand_that_tandem_has_never_heard_of_is_no_prompt() {
    let fake = Fake::new();
    let program = r#"case "$*" in
        "hidden --help") echo its own help ;;
        *--help) printf 'Commands:\n  listed|alias  Is new\n' ;;
        *) echo "ran $*" ;;
    esac"#;
    write_script(&fake.home().join("bin/claude"), program);
    for word in ["listed", "alias", "hidden"] {
        assert_eq!(fake.tandem(&["claude", word, "it"]), format!("ran {word} it\n"));
    }
}

#[test]
fn options_and_a_prompt_reach_the_harness_in_a_named_session() {
    let fake = Fake::new();
    let started =
        fake.tandem(&["claude", "--model", "m", "--name", "mine", "fix it", "--", "--ide"]);
    assert!(started.contains(" fix it ") && started.contains(" --model m --ide"), "{started}");
    assert_eq!(fake.json(&["sessions"])[0]["name"], "mine");
}

#[test]
fn resuming_adopts_a_native_session_once() {
    let fake = Fake::new();
    let id = plain_conversation(&fake, "cli");
    for args in [&["--resume", &id[..8]][..], &["--continue"], &["-r", &id]] {
        let started = fake.tandem(&[&["claude"], args].concat());
        assert!(started.contains(&format!("--resume {id}")), "{started}");
    }
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 1);
    assert_eq!(fake.history("codex").len(), 2);
}

#[test]
fn continue_takes_a_later_plain_conversation_but_not_a_headless_one() {
    let fake = Fake::paired();
    fake.turn("claude", "paired work");
    fake.tandem(&["sync"]);
    let paired = fake.native_id("claude");
    plain_conversation(&fake, "sdk-cli");
    assert!(fake.tandem(&["claude", "-c"]).contains(&paired));
    let later = plain_conversation(&fake, "cli");
    assert!(fake.tandem(&["claude", "-c"]).contains(&later));
}

#[test]
fn a_wrapper_that_starts_tandem_is_passed_over() {
    let mut fake = Fake::new();
    let wrapper = fake.home().join("wrappers/claude");
    write_script(&wrapper, &format!("exec {TANDEM} claude \"$@\""));
    let path = format!("{}:{}", wrapper.parent().unwrap().display(), fake.env["PATH"]);
    fake.world.env.insert("PATH".into(), path);
    let through = |args: &[&str]| stdout_of(fake.command(&wrapper, args).output().unwrap());
    assert_eq!(through(&["--version"]), "2.1.358 (Claude Code)");
    assert_eq!(through(&["fix it"]).matches("claude started").count(), 1);
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_wrapper_that_cannot_be_passed_over_is_named() {
    let fake = Fake::new();
    let wrapper = fake.home().join("wrapper");
    write_script(&wrapper, &format!("exec {TANDEM} claude \"$@\""));
    fake.configure("claude", "binary", wrapper.to_str().unwrap());
    for args in [&["claude", "--version"][..], &["claude"]] {
        let told = fake.failure(args);
        assert!(told.contains("wrapper starts tandem again"), "{told}");
    }
}

#[test]
fn without_the_shell_quitting_the_harness_quits_tandem() {
    let fake = Fake::new();
    fake.write_config("shell = false");
    let mut terminal = fake.terminal(&["claude"]);
    terminal.wait_for("claude>");
    terminal.send("exit 3\r");
    assert_eq!(terminal.wait_exit().code(), Some(3));
}

#[test]
fn with_one_harness_tandem_starts_and_says_how_to_add_a_second() {
    let fake = Fake::new();
    fs::remove_file(fake.home().join("bin/codex")).unwrap();
    let output = fake.try_tandem(&[]);
    let told = String::from_utf8(output.stderr.clone()).unwrap();
    assert!(stdout_of(output).contains("claude started"));
    assert!(told.contains("npm install -g @openai/codex") && told.contains("profile"), "{told}");
    assert!(fake.failure(&["switch"]).contains("profile"));
}

#[test]
fn real_each_harness_takes_a_word_for_a_prompt_after_its_own_way_of_resuming() {
    for (harness, resuming) in
        [("claude", &["--continue"][..]), ("codex", &["resume", "--last"]), ("pi", &["-c"])]
    {
        let real = Real::with(&[harness]);
        real.plain_turn(harness, None, &format!("plain words for {harness}"));
        let terminal = real.terminal(&[&[harness], resuming, &["zanzibar"]].concat());
        wait_for_tui(&terminal, harness);
        wait_until("the model has it", || {
            real.requests(harness).iter().any(|it| it.count("zanzibar") == 1)
        });
        real.last_request(harness).assert_count(&format!("plain words for {harness}"), 1);
    }
}
