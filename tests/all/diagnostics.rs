//! The diagnostic log and `doctor --report` tell what happened, and nothing private.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fake::{Fake, answer, prompt};
use crate::pty::Terminal;
use crate::real::wait_for_prompt;
use crate::world::{TANDEM, append, stdout_of};

fn log(fake: &Fake) -> String {
    fs::read_to_string(fake.home().join(".tandem/logs/tandem.log")).unwrap_or_default()
}

/// A session with an outage, unknown records, a rebuild and a failed command. Each text and path of
/// the user's has the word `private`.
fn with_private_trouble() -> Fake {
    let fake = Fake::paired();
    let mut odd = answer("private");
    odd["message"]["content"] =
        json!([{ "type": "hologram", "beam": "private", "input": { "private": 1 } }]);
    let mut limit = answer("You've hit your private limit");
    (limit["isApiErrorMessage"], limit["error"]) = (json!(true), json!("server_error"));
    fake.claude_writes(&[prompt("private"), odd, limit]);
    let novel = json!({ "type": "novelty", "/home/private/file": 1, "words": ["private"] });
    append(&fake.native_file("claude"), format!("{novel}\n"));
    fake.tandem(&["sync"]);
    fs::remove_file(fake.native_file("codex")).unwrap();
    stdout_of(fake.command(TANDEM, &["sync"]).env("TANDEM_LOG", "debug").output().unwrap());
    fake.failure(&["resume", "private"]);
    let args = toml_edit::Array::from_iter(["-ckey=private", "--model=private"]);
    fake.configure("codex", "args", args);
    fake
}

fn report_with_a_private_key(fake: &Fake) -> String {
    let mut doctor = fake.command(TANDEM, &["doctor", "--report"]);
    stdout_of(doctor.env("ANTHROPIC_API_KEY", "private").output().unwrap())
}

#[test]
fn even_the_debug_log_is_private() {
    let fake = with_private_trouble();
    let file = fake.home().join(".tandem/logs/tandem.log");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let logged = log(&fake);
    assert!(logged.contains("DEBUG"), "{logged}");
    assert!(!logged.contains("private"), "{logged}");
}

#[test]
fn a_report_tells_what_happened() {
    let report = report_with_a_private_key(&with_private_trouble());
    for wanted in [
        env!("CARGO_PKG_VERSION"),
        "Ok codex: 0.",
        "ANTHROPIC_API_KEY",
        "args [-c --model]",
        "classed as Outage",
        "codex was rebuilt, because it has been deleted",
        r#"{type: "hologram", beam: string, input: {…}}"#,
        r#"claude {type: "novelty", …, words: […]}"#,
    ] {
        assert!(report.contains(wanted), "{wanted}\n{report}");
    }
}

#[test]
fn a_report_has_no_words_paths_or_secrets() {
    let fake = with_private_trouble();
    let report = report_with_a_private_key(&fake);
    let scratch = fake.project.parent().unwrap().file_name().unwrap().to_str().unwrap();
    assert!(!report.contains("private") && !report.contains(&scratch[4..]), "{report}");
}

#[test]
fn a_report_comes_as_json_too() {
    let fake = with_private_trouble();
    assert_eq!(fake.json(&["doctor", "--report"])["sections"][0]["name"], "tandem");
}

#[test]
fn a_report_does_not_quote_a_broken_config() {
    let fake = with_private_trouble();
    append(&fake.home().join(".tandem/config.toml"), "token = private\n");
    let report = fake.tandem(&["doctor", "--report"]);
    assert!(report.contains("is not valid TOML") && !report.contains("private"), "{report}");
}

#[test]
fn forgetting_a_session_clears_the_logs_and_the_history_of_it_alone() {
    let fake = Fake::new();
    let [other, id] = ["kept", "erased"].map(|word| {
        let id = fake.json(&["new"])["id"].as_str().unwrap().to_owned();
        fake.turn("claude", word);
        stdout_of(fake.command(TANDEM, &["sync"]).env("TANDEM_LOG_EVENTS", "1").output().unwrap());
        let mut terminal = Terminal::spawn(fake.command(TANDEM, &["resume"]));
        terminal.wait_for("claude>");
        terminal.send("exit\r");
        wait_for_prompt(&terminal, "claude");
        terminal.type_line(&format!("log --grep {word}"));
        terminal.wait_for(&format!("re: {word}"));
        wait_for_prompt(&terminal, "claude");
        terminal.send("\x04");
        terminal.wait_exit();
        id
    });
    let home = fake.home().join(".tandem");
    // As an earlier release would have left it.
    append(&home.join("history"), "run --on codex erased\nrun --on codex is not erased\n");
    assert!(log(&fake).contains(&id));
    fake.tandem(&["forget", &id]);
    for file in ["history", "events.log"] {
        let text = fs::read_to_string(home.join(file)).unwrap();
        assert!(text.contains("kept"), "{text}");
        assert_eq!(text.matches("erased").count(), usize::from(file == "history"), "{text}");
    }
    assert!(log(&fake).contains(&other) && !log(&fake).contains(&id));
}
