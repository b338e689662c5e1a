//! The key, the bar and usage limits, in the real TUIs.

use std::fs;

use serde_json::json;

use crate::fake::Fake;
use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{
    Real, SWITCH_KEY, leave, limit, other, switch_to, via, wait_for_bar, wait_for_tui,
};
use crate::world::wait_until;

on_both_versions!(
    the_key_waits_for_a_turn_and_asks_about_a_draft,
    the_key_waits_at_a_permission_prompt_and_at_a_question,
    the_key_works_in_every_encoding_and_straight_back_but_not_in_a_paste,
    a_harness_that_does_not_start_leads_back,
    the_key_continues_after_an_outage,
    the_bar_shortens_itself_and_can_be_turned_off,
    a_switch_brings_an_edit_of_the_shared_instructions,
    the_key_continues_a_half_finished_turn_after_a_limit,
    a_limit_switches_unasked_and_never_bounces,
    a_run_fails_over_once,
    the_users_own_setup_keeps_working,
    the_bar_leaves_the_screen_of_each_tui_as_it_is,
);

const RESET: i64 = 1_900_000_000;

fn script_limits(real: &Real) {
    real.script("limit.messages", &json!([limit("claude", RESET)]));
    real.script("limit.responses", &json!([limit("codex", RESET)]));
}

fn the_key_waits_for_a_turn_and_asks_about_a_draft(real: &Real) {
    let terminal = real.terminal(&[]);
    wait_for_bar(&terminal, "● claude");
    wait_for_tui(&terminal, "claude");
    for harness in ["claude", "codex"] {
        let answer = format!("{harness} has finished");
        real.script(harness, &json!([[{ "wait_for": harness }, { "text": answer }]]));
        terminal.type_line(&format!("#do:{harness}"));
        terminal.send(SWITCH_KEY);
        wait_for_bar(&terminal, "armed");
        wait_for_bar(&terminal, "busy");
        terminal.send(SWITCH_KEY);
        wait_for_bar(&terminal, "switches");
        terminal.send(SWITCH_KEY);
        terminal.send("a draft");
        terminal.wait_for("a draft");
        real.release(harness);
        wait_for_bar(&terminal, "unsent draft");
        switch_to(&terminal, other(harness));
        terminal.wait_for(&via(harness, &answer));
    }
    let seen = real.say(&terminal, "claude", "last");
    assert_eq!(seen.texts("user"), ["#do:claude", &via("codex", "#do:codex"), "last"]);
    assert_eq!(seen.count("has finished"), 2);
    assert!(!String::from_utf8_lossy(&terminal.raw_output()).contains("tandem ("));

    real.script("never", &json!([[{ "text": "Starting." }, { "wait_for": "never" }]]));
    terminal.type_line("#do:never");
    wait_for_bar(&terminal, "busy");
    wait_until("the model has it", || real.last_request("claude").count("#do:never") == 1);
    terminal.send("\x03");
    wait_for_bar(&terminal, "idle");
    assert_eq!(real.json(&["switch"])["active"], "codex");
    wait_for_tui(&terminal, "codex");
}

fn the_key_waits_at_a_permission_prompt_and_at_a_question(real: &Real) {
    let settings = real.home().join(".claude/settings.json");
    fs::write(settings, json!({ "permissions": { "defaultMode": "default" } }).to_string())
        .unwrap();
    real.script("touch", &json!([[{ "tool": "Bash", "input": { "command": "touch made" } }]]));
    let options = ["Red", "Blue"].map(|label| json!({ "label": label, "description": label }));
    let question =
        json!({ "id": "c", "header": "Colour", "question": "Which colour?", "options": options });
    let call = json!({ "tool": "request_user_input", "input": { "questions": [question] } });
    real.script("ask", &json!([[call]]));

    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    for (harness, script, dialog) in
        [("claude", "#do:touch", "Do you want to proceed?"), ("codex", "#do:ask", "Which colour?")]
    {
        if harness == "codex" {
            terminal.type_line("/plan");
            terminal.wait_for("Plan mode");
        }
        terminal.type_line(script);
        terminal.wait_for(dialog);
        wait_for_bar(&terminal, "waiting");
        assert_eq!(real.json(&["status"])["state"], "waiting");
        terminal.send(SWITCH_KEY);
        wait_for_bar(&terminal, "armed");
        // A dialog ignores keys at first.
        wait_until("the dialog is answered", || {
            terminal.send("\r");
            terminal.within_a_moment(|screen| !screen.contents().contains("  waiting"))
        });
        wait_for_bar(&terminal, &format!("● {}", other(harness)));
        wait_for_tui(&terminal, other(harness));
    }
    assert!(real.project.join("made").exists());
    assert!(real.last_request("codex").texts("result").last().unwrap().contains("Red"));
}

fn the_key_works_in_every_encoding_and_straight_back_but_not_in_a_paste(real: &Real) {
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    for harness in ["claude", "codex"] {
        terminal.send(&format!("\x1b[200~pasted {SWITCH_KEY}into {harness}\x1b[201~"));
        terminal.wait_for(&format!("into {harness}"));
        assert_eq!(real.say(&terminal, harness, " and typed").count(&format!("into {harness}")), 1);
        switch_to(&terminal, other(harness));
    }
    // Each return comes while the harness may still be quitting.
    for key in ["\x1b[93;5u\x1b[93;5:3u", "\x1b[93;133u", "\x1b[27;5;93~"] {
        for to in ["codex", "claude"] {
            terminal.send(key);
            wait_for_bar(&terminal, &format!("● {to}"));
            wait_for_tui(&terminal, to);
        }
    }
    assert_eq!(real.say(&terminal, "claude", "third").texts("user").len(), 3);
    switch_to(&terminal, "codex");
    let seen = real.say(&terminal, "codex", "fourth");
    assert_eq!(seen.texts("user").len(), 4);
    assert_eq!(seen.texts("assistant").len(), 3);
}

fn a_harness_that_does_not_start_leads_back(real: &Real) {
    real.tandem(&["new"]);
    for harness in ["claude", "codex"] {
        let broken = other(harness);
        real.configure(harness, "args", toml_edit::Array::new());
        real.tandem(&["switch", harness]);
        real.configure(broken, "args", toml_edit::Array::from_iter(["--no-such-option"]));
        let terminal = real.terminal(&["resume"]);
        wait_for_tui(&terminal, harness);
        real.say(&terminal, harness, &format!("before, in {harness}"));
        terminal.send(SWITCH_KEY);
        wait_for_bar(&terminal, &format!("{broken} did not start: "));
        wait_for_bar(&terminal, "--no-such-option");
        // Until it is back, the footer of its last run may stand on the screen.
        terminal.wait_until("the conversation is drawn again", |screen| {
            let text = screen.contents();
            text.rfind("before, in") > text.rfind("warning: ")
        });
        wait_for_tui(&terminal, harness);
        let seen = real.say(&terminal, harness, &format!("after, in {harness}"));
        assert_eq!(seen.count(&format!("before, in {harness}")), 1);
        leave(&terminal, harness);
    }
}

fn the_key_continues_after_an_outage(real: &Real) {
    let error = json!({ "type": "error", "error": { "type": "api_error", "message": "Down" } });
    let headers = json!({ "x-should-retry": "false" });
    let outage = json!([[{ "status": 503, "headers": headers, "body": error }]]);
    real.script("claude-down.messages", &outage);
    real.script("codex-down.responses", &outage);
    let no_retries = ["request", "stream"]
        .map(|kind| format!("--config=model_providers.scripted.{kind}_max_retries=0"));
    real.configure("codex", "args", toml_edit::Array::from_iter(no_retries));
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    terminal.type_line("#do:claude-down");
    wait_for_bar(&terminal, "ctrl-] continues in codex");
    switch_to(&terminal, "codex");
    terminal.wait_for("REPLY-");
    assert_eq!(real.last_request("codex").count("#do:claude-down"), 1);
    wait_for_bar(&terminal, "● codex  idle");
    switch_to(&terminal, "claude");
    real.say(&terminal, "claude", "it is back");
    switch_to(&terminal, "codex");
    terminal.type_line("#do:codex-down");
    wait_for_bar(&terminal, "ctrl-] continues in claude");
    switch_to(&terminal, "claude");
    wait_until("claude has it once", || real.last_request("claude").count("#do:codex-down") == 1);
}

fn the_bar_shortens_itself_and_can_be_turned_off(real: &Real) {
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    for (harness, short) in
        [("claude", "● claude  idle  ○ codex"), ("codex", "○ claude  ● codex  idle")]
    {
        real.say(&terminal, harness, &format!("in {harness}"));
        terminal.resize(20, 24);
        wait_for_bar(&terminal, short);
        terminal.resize(50, 160);
        wait_for_bar(&terminal, "ctrl-] switches");
        assert_eq!(terminal.screen().matches(&format!("○ {}", other(harness))).count(), 1);
        switch_to(&terminal, other(harness));
    }
    leave(&terminal, "claude");

    real.configure("frame", "bar", false);
    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, "claude");
    terminal.send(SWITCH_KEY);
    wait_for_tui(&terminal, "codex");
    assert!(!String::from_utf8_lossy(&terminal.raw_output()).contains("○ c"));
}

fn a_switch_brings_an_edit_of_the_shared_instructions(real: &Real) {
    let write = |name: &str, rule: &str| {
        let text = format!("<!-- tandem:shared:begin -->\n{rule}\n<!-- tandem:shared:end -->\n");
        fs::write(real.project.join(name), text).unwrap();
    };
    write("CLAUDE.md", "An old rule.");
    write("AGENTS.md", "An old rule.");
    real.tandem(&["sync-memory"]);
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    for (name, to) in [("CLAUDE.md", "codex"), ("AGENTS.md", "claude")] {
        let rule = format!("A rule from {name}.");
        write(name, &rule);
        switch_to(&terminal, to);
        assert!(real.say(&terminal, to, &format!("in {to}")).body.to_string().contains(&rule));
    }
}

fn the_key_continues_a_half_finished_turn_after_a_limit(real: &Real) {
    let step = json!([{ "tool": "Bash", "input": { "command": "echo step-$((6*7))" } }]);
    real.script("half", &json!([step, limit("claude", RESET)]));
    real.script("sequel", &json!([[{ "text": "The task is done." }]]));
    real.script_cue("[tandem] claude reached its usage limit", "sequel");
    let terminal = Terminal::spawn(real.on_subscription(&[]));
    wait_for_tui(&terminal, "claude");
    terminal.type_line("do the task #do:half");
    wait_for_bar(&terminal, "limited until Mar 17 17:46");
    wait_for_bar(&terminal, "ctrl-] continues in codex");
    assert_eq!(real.json(&["status"])["state"], "limited");
    terminal.send(SWITCH_KEY);
    terminal.wait_for("The task is done.");
    let seen = real.last_request("codex");
    seen.assert_count("do the task", 1);
    seen.assert_count("step-42", 1);
    wait_for_bar(&terminal, "○ claude  limited until");
}

fn a_limit_switches_unasked_and_never_bounces(real: &Real) {
    script_limits(real);
    let config = real.home().join(".tandem/config.toml");
    fs::write(&config, format!("on_limit = 'switch'\n{}", fs::read_to_string(&config).unwrap()))
        .unwrap();
    let terminal = Terminal::spawn(real.on_subscription(&["--active", "codex"]));
    wait_for_tui(&terminal, "codex");
    terminal.type_line("do the task #do:limit");
    wait_until("claude has taken over", || !real.requests("claude").is_empty());
    let seen = real.last_request("claude");
    assert_eq!(seen.texts("user")[0], via("codex", "do the task #do:limit"));
    assert_eq!(seen.texts("user").len(), 2);
    assert_eq!(seen.texts("assistant").len(), 0);
    terminal.wait_for("REPLY-");
    wait_for_bar(&terminal, "○ codex  limited until Mar 17 17:46");
    wait_for_bar(&terminal, "5h 100%");

    terminal.type_line("more #do:limit");
    wait_for_bar(&terminal, "● claude  limited until Mar 17 17:46");
    wait_for_bar(&terminal, "no harness can go on now");
    switch_to(&terminal, "codex");
    let seen = real.say(&terminal, "codex", "by hand");
    assert_eq!(real.requests("codex").len(), 2);
    seen.assert_count("reached its usage limit", 1);
    wait_for_bar(&terminal, "● codex  idle");
}

fn a_run_fails_over_once(real: &Real) {
    script_limits(real);
    real.tandem(&["new"]);
    let told = real.failure(&["run", "--on", "codex", "#do:limit"]);
    assert!(told.contains("resets at 2030-03-17T17:46:40Z"), "{told}");
    let outcome =
        real.json_of(&["run", "--json", "--failover", "--on", "codex", "again #do:limit"]);
    assert_eq!(outcome["harness"], "claude");
    let seen = real.last_request("claude");
    seen.assert_count("again", 1);
    assert_eq!(seen.texts("assistant").len(), 0);

    let told = real.failure(&["run", "--failover", "--on", "claude", "#do:limit"]);
    assert!(told.contains("claude did not answer") && told.contains("resets at 2030"), "{told}");
    assert_eq!(real.requests("codex").len(), 2);
}

fn the_users_own_setup_keeps_working(real: &Real) {
    let project = real.project.display();
    let hook = |name: &str| json!({ "Stop": [{ "hooks": [{ "type": "command", "command": format!("touch {name}") }] }] });
    let line = json!({ "type": "command", "command": "echo own-$(grep -c session_id) # mine" });
    let own = json!({ "hooks": hook("own-hook"), "statusLine": line, "permissions": { "defaultMode": "default" } });
    fs::write(real.home().join(".claude/settings.json"), own.to_string()).unwrap();
    fs::write(real.project.join("extra.json"), json!({ "hooks": hook("extra-hook") }).to_string())
        .unwrap();
    let notify = format!("notify=['sh', '-c', 'touch {project}/notified']");
    real.configure(
        "codex",
        "args",
        toml_edit::Array::from_iter(["-m", "own-model", "-c", &notify]),
    );
    let soon = (jiff::Timestamp::now().as_second() + 3600).to_string();
    let headers = json!({ "anthropic-ratelimit-unified-status": "allowed",
        "anthropic-ratelimit-unified-5h-utilization": "0.42", "anthropic-ratelimit-unified-5h-reset": soon,
        "anthropic-ratelimit-unified-7d-utilization": "0.1", "anthropic-ratelimit-unified-7d-reset": soon,
        "x-codex-secondary-used-percent": "7", "x-codex-secondary-window-minutes": "10080",
        "x-codex-secondary-reset-at": RESET.to_string() });
    real.script("gauge", &json!([[{ "headers": headers, "text": "Measured." }]]));

    let args = ["--", "--settings", "extra.json", "--model", "haiku", "first words #do:gauge"];
    let terminal = Terminal::spawn(real.on_subscription(&args));
    terminal.wait_for("own-1");
    wait_for_bar(&terminal, "5h 42%");
    let exists = |name: &str| real.project.join(name).exists();
    wait_until("both hooks have run", || exists("own-hook") && exists("extra-hook"));
    switch_to(&terminal, "codex");
    assert_eq!(real.say(&terminal, "codex", "second #do:gauge").body["model"], "own-model");
    wait_until("notify has run", || exists("notified"));
    wait_for_bar(&terminal, "○ claude  5h 42%  7d 10%  ● codex  idle  context");
    wait_for_bar(&terminal, "7d 7%");

    fs::remove_file(real.project.join("extra-hook")).unwrap();
    switch_to(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "third");
    assert!(seen.body["model"].as_str().unwrap().contains("haiku"));
    assert_eq!(seen.count("first words"), 1);
    wait_until("the hook has run again", || exists("extra-hook"));
}

/// Plays what each plain TUI wrote to a terminal one row shorter, in small pieces, under the bar.
fn the_bar_leaves_the_screen_of_each_tui_as_it_is(real: &Real) {
    let long: String = (1..=70).map(|number| format!("- línea {number} 日本語\n")).collect();
    real.script("long", &json!([[{ "text": long }]]));
    for harness in ["claude", "codex"] {
        let plain = Terminal::of_height(real.plain_tui(harness), 49);
        wait_for_tui(&plain, harness);
        plain.type_line("#do:long");
        plain.wait_for("línea 70");
        plain.type_line("/status");
        let (output, expected) = plain.snapshot();

        let fake = Fake::paired();
        fs::write(fake.project.join("output"), output).unwrap();
        let play = "stty raw -echo; printf '\\033[H\\033[2J\\033[3J'; dd if=output bs=7 status=none; \
                    touch played; cat >/dev/null\r";
        let framed = fake.terminal(&["resume"]);
        framed.wait_for("claude> ");
        framed.send(play);
        wait_until("it has been played", || fake.project.join("played").exists());
        wait_for_bar(&framed, "● claude  idle");
        let rows = |screen: &vt100::Screen| {
            let text = screen.contents();
            (
                screen.rows_formatted(0, screen.size().1.get()).take(49).collect::<Vec<_>>(),
                screen.cursor_position(),
                text.matches("○ codex").count(),
            )
        };
        let (cells, cursor, _) = rows(&expected);
        framed.wait_until(&format!("the same screen as\n{}\n", expected.contents()), |screen| {
            rows(screen) == (cells.clone(), cursor, 1)
        });
        let lines = framed.scrollback();
        assert!(lines.ends_with(&Terminal::scrollback_of(expected)) && !lines.contains("○ codex"));
    }
}

#[test]
fn real_an_editor_leaves_a_draft_only_if_it_has_written_one() {
    let real = Real::with(&["claude", "codex"]);
    let editor = real.home().join("edit");
    std::fs::write(&editor, "#!/bin/sh\ncat ~/text >\"$1\"; rm ~/text").unwrap();
    std::fs::set_permissions(&editor, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = real.command(crate::world::TANDEM, &[]);
    command.env("VISUAL", editor);
    let terminal = Terminal::spawn(command);
    let edit = |text: &str| {
        terminal.wait_until_it_takes_keys();
        let file = real.home().join("text");
        std::fs::write(&file, text).unwrap();
        terminal.send("\x07");
        wait_until("the editor has run", || !file.exists());
    };
    wait_for_tui(&terminal, "claude");
    edit("");
    switch_to(&terminal, "codex");
    edit("from the editor");
    terminal.wait_for("from the editor");
    terminal.send(SWITCH_KEY);
    wait_for_bar(&terminal, "unsent draft");
}
