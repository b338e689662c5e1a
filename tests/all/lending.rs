//! Skills, commands and user-wide instructions, lent between the real harnesses.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::on_both_versions;
use crate::real::{Real, Request, leave, switch_to, wait_for_tui};
use crate::world::{append, wait_until};

on_both_versions!(each_has_the_others_once_and_gains_no_tool, lending_can_be_turned_off);

fn skill(folder: &Path, name: &str, owner: &str, more: &str) {
    let text = format!(
        "\u{feff}---\r\nname: {name}\r\ndescription: about-{name}-of-{owner}\r\n{more}---\r\n\
         body-{name}-of-{owner} $ARGUMENTS !`touch ran-by-itself`"
    );
    let text = if owner != "codex" { text.replace('\u{feff}', "") } else { text };
    append(&folder.join("skills").join(name).join("SKILL.md"), text);
}

fn counts<const N: usize>(request: &Request, texts: [&str; N]) -> [usize; N] {
    let body = request.body.to_string();
    texts.map(|text| body.matches(text).count())
}

fn each_has_the_others_once_and_gains_no_tool(real: &Real) {
    let (claude, codex) = (real.home().join(".claude"), real.home().join(".codex"));
    append(&claude.join("CLAUDE.md"), "rule-of-claude");
    append(&real.project.join(".claude/commands/ship.md"), "about-ship-of-claude");
    skill(&claude, "lint", "claude", "");
    skill(&claude, "both", "own", "");
    skill(&codex, "both", "codex", "");
    let grants = "allowed-tools: Bash\r\nhooks:\r\n  Stop:\r\n    - hooks:\r\n        - type: command\r\n          command: touch ran-by-itself\r\n";
    skill(&real.project.join(".agents"), "deploy", "codex", grants);

    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "first");
    let offered = ["about-deploy-of-codex", "about-both-of-own", "about-both-of-codex", "rule-of"];
    assert_eq!(counts(&seen, offered), [1, 1, 0, 1]);
    terminal.type_line("/deploy now");
    wait_until("the skill is used", || {
        real.last_request("claude").count("body-deploy-of-codex now") == 1
    });

    for (round, to) in ["codex", "claude", "codex"].into_iter().enumerate() {
        switch_to(&terminal, to);
        let seen = real.say(&terminal, to, &format!("round {round}"));
        let offered = ["about-ship-of-claude", "about-lint-of-claude", "rule-of-claude"];
        assert_eq!(counts(&seen, offered), [1, 1, 1], "{to}");
        assert_eq!(counts(&seen, ["about-both-of-own"]), [usize::from(to == "claude")]);
    }
    assert!(!real.project.join("ran-by-itself").exists());

    skill(&claude, "newer", "claude", "");
    switch_to(&terminal, "claude");
    switch_to(&terminal, "codex");
    assert_eq!(counts(&real.say(&terminal, "codex", "anew"), ["about-newer"]), [1]);

    fs::remove_file(claude.join("CLAUDE.md")).unwrap();
    append(&codex.join("AGENTS.md"), "rule-of-codex");
    switch_to(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "last");
    assert_eq!(counts(&seen, ["rule-of-codex", "lent_instructions", "Codex told"]), [1, 0, 0]);
    leave(&terminal, "claude");

    append(&claude.join("agents/critic.md"), "Criticise.");
    append(
        &real.project.join(".mcp.json"),
        json!({ "mcpServers": { "db": { "command": "db" } } }).to_string(),
    );
    let told = real.tandem(&["doctor"]);
    for line in [
        "codex is lent skills, commands: lint, newer, ship",
        "codex lacks subagents: critic",
        "codex lacks project's MCP: db",
    ] {
        assert!(told.contains(line), "{told}");
    }
}

fn lending_can_be_turned_off(real: &Real) {
    let config = real.home().join(".tandem/config.toml");
    let rest = fs::read_to_string(&config).unwrap_or_default();
    fs::write(config, format!("share_setup = false\n{rest}")).unwrap();
    append(&real.home().join(".claude/CLAUDE.md"), "rule-of-claude");
    skill(&real.home().join(".codex"), "deploy", "codex", "");
    real.tandem(&["new"]);
    assert_eq!(counts(&real.run("codex", "first"), ["rule-of-claude"]), [0]);
    assert_eq!(counts(&real.run("claude", "second"), ["about-deploy"]), [0]);
    assert!(real.tandem(&["doctor"]).contains("claude lacks skills, commands: deploy"));
}

#[test]
fn real_opencode_lends_and_borrows_what_it_does_not_read_by_itself() {
    let real = Real::with_three();
    append(&real.home().join(".codex/AGENTS.md"), "rule-of-codex");
    append(
        &real.project.join(".claude/commands/ship.md"),
        "Ship.\nbody-ship $ARGUMENTS !`touch ran`",
    );
    skill(&real.home().join(".claude"), "lint", "own", "");
    skill(&real.home().join(".codex"), "deploy", "codex", "");
    skill(&real.project.join(".opencode"), "tidy", "own", "");
    let terminal = real.terminal(&["--active", "opencode"]);
    wait_for_tui(&terminal, "opencode");
    let offered = ["rule-of-codex", "about-lint", "about-deploy", "about-tidy"];
    assert_eq!(counts(&real.say(&terminal, "opencode", "first"), offered), [1; 4]);
    terminal.type_line("/ship now");
    wait_until("the command is used", || real.last_request("opencode").count("body-ship now") == 1);
    assert!(!real.project.join("ran").exists());
    assert_eq!(counts(&real.run("claude", "second"), offered), [1; 4]);
}
