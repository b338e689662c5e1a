//! The user is told when the journal has not got a turn, when an import leaves something out, and
//! when a harness waits for them or keeps them waiting.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fake::{Fake, answer, chained, prompt};
use crate::real::{Real, leave, limit, wait_for_bar, wait_for_tui};
use crate::world::{append, wait_until};

#[test]
fn real_a_wrapper_that_chooses_another_home_is_named_at_the_first_turn() {
    let real = Real::with(&["claude", "codex"]);
    real.copy_claudes_home("elsewhere");
    let wrapper = real.home().join("wrapper");
    let program = real.programs["claude"].display();
    let script = format!("#!/bin/sh\nCLAUDE_CONFIG_DIR=$HOME/elsewhere exec {program} \"$@\"\n");
    fs::write(&wrapper, script).unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    real.configure("claude", "binary", wrapper.to_str().unwrap());

    real.tandem(&["new"]);
    let said =
        String::from_utf8(real.try_tandem(&["run", "--on", "claude", "hello"]).stderr).unwrap();
    assert!(said.contains("warning: claude has not saved this turn"), "{said}");

    real.tandem(&["new"]);
    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, "claude");
    terminal.type_line("hello");
    wait_for_bar(&terminal, "claude has not saved");

    leave(&terminal, "claude");
    let wrapper = wrapper.display();
    real.add_config(&format!(
        "harnesses = ['mine', 'codex']\n[profiles.mine]\nharness = 'claude'\nbinary = '{wrapper}'\nhome = '~/elsewhere'"
    ));
    real.tandem(&["new"]);
    real.tandem(&["run", "--on", "mine", "as advised"]);
    assert_eq!(real.run("codex", "go on").count("as advised"), 1);
}

#[test]
fn real_a_turn_with_no_answer_is_a_failure() {
    let real = Real::with(&["claude", "pi"]);
    real.script("mute", &json!([[{ "thinking": "No room is left." }]]));
    real.tandem(&["new"]);
    assert!(real.failure(&["run", "--on", "pi", "#do:mute"]).contains("with no answer"));
}

#[test]
fn an_import_says_what_it_left_out() {
    let fake = Fake::new();
    let root = json!({ "type": "system", "uuid": "root", "sessionId": "id" });
    let unknown = json!({ "type": "of-next-year", "message": { "content": "words" } });
    let lines = [
        format!("{root}\n"),
        chained(json!("root"), &[prompt("undone"), answer("yes")]),
        chained(json!("root"), &[prompt("kept"), unknown, answer("yes")]),
    ];
    fs::write(fake.project.join("old.jsonl"), lines.concat()).unwrap();
    let said = String::from_utf8(fake.try_tandem(&["import", "old.jsonl"]).stderr).unwrap();
    assert!(said.contains("left out 1 record") && said.contains("left out 1 turn"), "{said}");
}

#[test]
fn real_a_dialog_that_holds_up_a_continuation_calls_for_the_user() {
    for (limited, next) in [("claude", "codex"), ("codex", "claude")] {
        let real = Real::with(&[limited, next]);
        real.add_config("on_limit = 'switch'\nnotify = ['sh', '-c', 'echo \"$1\" >> ~/told']");
        // Codex asks about a new hook, and Claude whether to trust the folder.
        if next == "codex" {
            let hook = "[[hooks.Stop]]\nhooks = [{ type = 'command', command = 'true' }]\n";
            append(&real.home().join(".codex/config.toml"), hook);
        } else {
            let path = real.home().join(".claude.json");
            let settings = fs::read_to_string(&path).unwrap();
            fs::write(path, settings.replace("hasTrustDialogAccepted", "unknown")).unwrap();
        }
        real.script("limit", &json!([limit(limited, 1_900_000_000)]));
        let terminal = crate::pty::Terminal::spawn(real.on_subscription(&[]));
        wait_for_tui(&terminal, limited);
        terminal.type_line("the task #do:limit");
        wait_for_bar(&terminal, "it needs you");
        assert_eq!(real.json(&["status"])["state"], "waiting");
        let told = || fs::read_to_string(real.home().join("told")).unwrap_or_default();
        wait_until("the user is notified", || told().contains(&format!("{next} needs you")));
    }
}

#[test]
fn real_a_headless_codex_gives_up_on_a_provider_that_is_down() {
    let real = Real::with(&["claude", "codex"]);
    let path = real.home().join(".codex/config.toml");
    let mut config: toml_edit::DocumentMut = fs::read_to_string(&path).unwrap().parse().unwrap();
    let name = config["model_provider"].as_str().unwrap().to_owned();
    let provider = &mut config["model_providers"][&name];
    provider["base_url"] = toml_edit::value("http://127.0.0.1:1/v1");
    provider["request_max_retries"] = toml_edit::value(0);
    provider["stream_max_retries"] = toml_edit::value(1);
    fs::write(path, config.to_string()).unwrap();
    real.tandem(&["new"]);
    assert_eq!(
        real.json_of(&["run", "--json", "--on", "codex", "--failover", "hello"])["harness"],
        "claude"
    );
}

#[test]
fn a_headless_turn_that_takes_long_says_so() {
    let fake = Fake::paired();
    let turn = "echo Reconnecting >&2; until [[ -e $HOME/go ]]; do sleep 0.1; done";
    fs::write(fake.home().join("claude.turn"), turn).unwrap();
    let terminal = fake.terminal(&["run", "--on", "claude", "hello"]);
    terminal.wait_for("it last printed: Reconnecting");
    fs::write(fake.home().join("go"), "").unwrap();
}
