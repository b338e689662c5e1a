//! Harnesses that are missing, that come back, and that are installed later.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::fake::{Fake, turns, untagged};
use crate::world::append;

#[test]
fn a_missing_harness_is_skipped_with_a_warning_and_can_come_back() {
    let fake = Fake::paired();
    assert_eq!(fake.json(&["status"])["harnesses"].as_object().unwrap().len(), 2);
    let program = fake.home().join("bin/claude");
    let aside = fake.home().join("aside");
    fs::rename(&program, &aside).unwrap();
    fake.turn("codex", "meanwhile");
    let told = String::from_utf8(fake.try_tandem(&["sync"]).stderr).unwrap();
    assert!(told.contains("going on without claude") && told.contains("npm install"), "{told}");
    assert_eq!(fake.side("claude", "pending_events"), 2);
    assert!(fake.failure(&["new", "claude"]).contains("claude is not installed"));
    fake.terminal(&["resume"]).wait_for("codex> ");

    fs::rename(&aside, &program).unwrap();
    fake.tandem(&["switch", "claude"]);
    assert_eq!(untagged(fake.history("claude")), turns(&["meanwhile"]));
}

#[test]
fn a_slow_harness_is_started_only_for_its_own_sake() {
    let fake = Fake::paired();
    fake.write_config("harnesses = ['claude', 'codex', 'opencode']");
    let program = fake.home().join("bin/opencode");
    fs::write(&program, "#!/bin/sh\ntouch \"$HOME/ran\"; echo broken >&2; exit 1\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    fake.tandem(&["sync"]);
    fake.tandem(&["switch"]);
    for args in [&["resume"][..], &["--active", "codex"]] {
        let terminal = fake.terminal(args);
        terminal.wait_for("codex> ");
        terminal.wait_for("○ opencode");
    }
    assert!(!fake.home().join("ran").exists());
    assert!(fake.failure(&["switch", "opencode"]).contains("broken"));
    let told = String::from_utf8(fake.try_tandem(&["new"]).stderr).unwrap();
    assert!(told.contains("opencode has not joined") && told.contains("tandem resume"), "{told}");
}

/// The names of those who take part in a new session, with opencode installed too.
fn taking_part_beside_opencode(fake: &Fake) -> serde_json::Value {
    fake.configure("opencode", "binary", "true");
    fake.json(&["config"])["settings"][0]["value"].take()
}

#[test]
fn opencode_takes_no_part_unasked_beside_a_pair() {
    assert_eq!(taking_part_beside_opencode(&Fake::new()), serde_json::json!(["claude", "codex"]));
}

#[test]
fn opencode_takes_part_if_there_would_be_no_pair_without_it() {
    let fake = Fake::new();
    fs::remove_file(fake.home().join("bin/codex")).unwrap();
    assert_eq!(taking_part_beside_opencode(&fake), serde_json::json!(["claude", "opencode"]));
}

#[test]
fn opencodes_servers_are_copied_unless_it_restricts_them() {
    let fake = Fake::new();
    fake.write_config("harnesses = ['claude', 'codex', 'opencode']");
    fake.configure("opencode", "binary", "true");
    let config = r#"{ // a comment
        "permission": { "guarded_*": "ask" },
        "mcp": {
            "plain": { "type": "local", "command": ["run", "it"], "environment": { "A": "{env:A}" } },
            "web": { "type": "remote", "url": "https://example.com", "headers": { "Authorization": "Bearer {env:T}" } },
            "off": { "type": "local", "command": ["off"], "enabled": false },
            "guarded": { "type": "local", "command": ["guarded"] },
            "filed": { "type": "local", "command": ["run", "{file:key}"] },
        },
    }"#;
    append(&fake.home().join(".config/opencode/opencode.jsonc"), config);
    append(
        &fake.project.join("opencode.json"),
        r#"{"mcp":{"local":{"type":"local","command":["x"]}}}"#,
    );
    let plan = fake.json(&["sync-mcp", "--yes"]);
    let names = |list: &str| {
        let routes = plan[list].as_array().unwrap().iter().filter(|route| route["to"] == "codex");
        routes.map(|route| route["name"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(names("additions"), ["plain", "web"]);
    assert_eq!(names("skipped"), ["off", "guarded", "filed", "local"]);
    let copied = fs::read_to_string(fake.home().join(".codex/config.toml")).unwrap();
    assert!(
        copied.contains(r#"env_vars = ["A"]"#) && copied.contains(r#"token_env_var = "T""#),
        "{copied}"
    );
}
