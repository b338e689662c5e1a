//! What follows a switch beside the conversation, in the real TUIs.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::following::go_back_in_codex;
use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{
    Real, Request, SWITCH_KEY, leave, limit, other, switch_to, wait_for_bar, wait_for_tui,
};
use crate::world::wait_until;

on_both_versions!(
    plan_mode_follows_until_it_is_lifted,
    a_lift_in_codex_ends_claudes_plan_mode,
    editing_a_prompt_of_codexs_plan_mode_does_not_bring_that_back,
    editing_a_prompt_from_before_codexs_plan_mode_does_not_lift_that,
    editing_a_prompt_in_codex_keeps_a_carried_restriction,
    codexs_plan_mode_follows_a_limit_and_is_lifted_with_claudes,
    a_run_is_not_bound_by_plan_mode,
    a_runs_failover_is_bound_by_plan_mode,
    every_harness_works_in_the_worktree_until_it_is_left_or_removed,
    running_commands_are_named_before_a_switch_and_after_it,
    a_rewind_that_claude_has_not_saved_is_not_undone_in_silence,
    another_dialog_of_claudes_does_not_hold_up_a_switch,
    a_title_reaches_every_picker,
    a_first_prompt_is_the_title_in_codexs_picker,
);

const SHIFT_TAB: &str = "\x1b[Z";

fn start(real: &Real, args: &[&str]) -> Terminal {
    let terminal = real.terminal(args);
    wait_for_tui(&terminal, if args.contains(&"codex") { "codex" } else { "claude" });
    terminal
}

/// `#do:NAME` then has Codex's model write the file NAME.
fn script_patch(real: &Real, name: &str) {
    let patch = format!("*** Begin Patch\n*** Add File: {name}\n+text\n*** End Patch");
    let call =
        json!({ "tool": "exec", "input": format!("text(await tools.apply_patch({patch:?}));") });
    real.script(name, &json!([[call], [{ "text": "Tried." }]]));
}

fn patches(real: &Real, terminal: &Terminal, folder: &Path, name: &str) -> bool {
    script_patch(real, name);
    real.say(terminal, "codex", &format!("write #do:{name}"));
    folder.join(name).exists()
}

fn cycle_to(terminal: &Terminal, footer: &str) {
    wait_until(footer, || {
        terminal.send(SHIFT_TAB);
        terminal.within_a_moment(|screen| screen.contents().contains(footer))
    });
}

fn restriction(real: &Real) -> Value {
    real.json(&["status"])["restriction"].clone()
}

fn plan_mode_follows_until_it_is_lifted(real: &Real) {
    let terminal = start(real, &[]);
    wait_for_bar(&terminal, "ctrl-] switches to codex");
    real.say(&terminal, "claude", "first");
    cycle_to(&terminal, "plan mode on");
    switch_to(&terminal, "codex");
    wait_for_bar(&terminal, "plan mode");
    assert!(!patches(real, &terminal, &real.project, "early"));

    // Claude comes back to the mode that it saved last, with no prompt in between.
    lift_in_codex(&terminal);
    real.say(&terminal, "codex", "go ahead");
    switch_to(&terminal, "claude");
    terminal.wait_for("manual mode on");
    cycle_to(&terminal, "plan mode on");
    switch_to(&terminal, "codex");
    assert_eq!(restriction(real), "plan");

    switch_to(&terminal, "claude");
    terminal.wait_for("plan mode on");
    cycle_to(&terminal, "manual mode on");
    switch_to(&terminal, "codex");
    assert!(patches(real, &terminal, &real.project, "late"));
    assert_eq!(restriction(real), Value::Null);
}

fn lift_in_codex(terminal: &Terminal) {
    terminal.type_line("/permissions");
    terminal.wait_for(". Ask for approval");
    let screen = terminal.screen();
    let before = screen.split(". Ask for approval").next().unwrap();
    let key = if before.ends_with("› 1") { "\r" } else { &before[before.len() - 1..] };
    wait_until("the choice is made", || {
        terminal.send(key);
        terminal.within_a_moment(|screen| !screen.contents().contains("Update Model Permissions"))
    });
}

fn a_lift_in_codex_ends_claudes_plan_mode(real: &Real) {
    let terminal = start(real, &[]);
    cycle_to(&terminal, "plan mode on");
    real.say(&terminal, "claude", "plan only");
    wait_for_bar(&terminal, "plan mode");
    switch_to(&terminal, "codex");
    lift_in_codex(&terminal);
    real.say(&terminal, "codex", "go ahead");
    switch_to(&terminal, "claude");
    terminal.wait_for("manual mode on");
}

/// Goes back to before one of Codex's prompts, and waits until tandem has followed.
fn edit_in_codex(real: &Real, terminal: &Terminal, prompt: &str) {
    go_back_in_codex(real, terminal, prompt);
    wait_until("the prompt is discarded", || !real.tandem(&["log"]).contains(prompt));
}

fn editing_a_prompt_of_codexs_plan_mode_does_not_bring_that_back(real: &Real) {
    let terminal = start(real, &["--active", "codex"]);
    real.say(&terminal, "codex", "kept");
    cycle_to(&terminal, "Plan mode (");
    real.say(&terminal, "codex", "regretted");
    terminal.send(SHIFT_TAB);
    wait_until("plan mode is lifted", || restriction(real).is_null());
    edit_in_codex(real, &terminal, "regretted");
    assert_eq!(restriction(real), Value::Null);
}

fn editing_a_prompt_from_before_codexs_plan_mode_does_not_lift_that(real: &Real) {
    let terminal = start(real, &["--active", "codex"]);
    real.say(&terminal, "codex", "kept");
    real.say(&terminal, "codex", "regretted");
    cycle_to(&terminal, "Plan mode (");
    wait_until("tandem has followed", || restriction(real) == "plan");
    edit_in_codex(real, &terminal, "regretted");
    assert_eq!(restriction(real), "plan");
}

fn editing_a_prompt_in_codex_keeps_a_carried_restriction(real: &Real) {
    let terminal = start(real, &["--active", "codex"]);
    real.say(&terminal, "codex", "kept");
    real.say(&terminal, "codex", "regretted");
    switch_to(&terminal, "claude");
    cycle_to(&terminal, "plan mode on");
    switch_to(&terminal, "codex");
    real.say(&terminal, "codex", "restricted");
    edit_in_codex(real, &terminal, "regretted");
    assert_eq!(restriction(real), "plan");
    assert!(!patches(real, &terminal, &real.project, "instead"));
}

fn two_turns_in_pi(real: &Real, terminal: &Terminal, command_between: &str) {
    real.say(terminal, "pi", "kept");
    terminal.type_line(command_between);
    real.say(terminal, "pi", "regretted");
}

fn fork_before_pis_second_turn(terminal: &Terminal) {
    terminal.type_line("/fork");
    terminal.wait_for("Fork from Message");
    wait_until("the prompt is marked", || {
        let is_marked =
            terminal.within_a_moment(|screen| screen.contents().contains("› regretted"));
        terminal.send(if is_marked { "\r" } else { "\x1b[A" });
        is_marked
    });
    terminal.wait_for("Forked");
    // This clears the prompt that pi has put back.
    terminal.send("\x03");
}

/// No tandem reads a replica until the file is dropped.
fn hold_up_syncs(real: &Real) -> fs::File {
    let locks = fs::read_dir(real.home().join(".tandem/locks")).unwrap();
    let mut paths = locks.map(|entry| entry.unwrap().path());
    let path = paths.find(|path| path.extension().is_some_and(|it| it == "sync")).unwrap();
    let lock = fs::File::open(path).unwrap();
    lock.lock().unwrap();
    lock
}

#[test]
fn real_a_fork_in_pi_that_ends_in_an_old_lift_stays_restricted() {
    let real = Real::with(&["claude", "pi"]);
    let terminal = start(&real, &[]);
    cycle_to(&terminal, "plan mode on");
    real.say(&terminal, "claude", "plan it");
    switch_to(&terminal, "pi");
    two_turns_in_pi(&real, &terminal, "/allow-edits");
    assert_eq!(restriction(&real), Value::Null);
    switch_to(&terminal, "claude");
    terminal.wait_for("manual mode on");
    cycle_to(&terminal, "plan mode on");
    real.say(&terminal, "claude", "plan again");
    switch_to(&terminal, "pi");
    assert_eq!(restriction(&real), "plan");
    let lock = hold_up_syncs(&real);
    fork_before_pis_second_turn(&terminal);
    terminal.type_line("instead");
    wait_until("the model has the prompt", || real.last_request("pi").count("instead") == 1);
    drop(lock);
    wait_until("tandem has read the fork", || real.tandem(&["log"]).contains("instead"));
    assert_eq!(restriction(&real), "plan");
}

#[test]
fn real_a_fork_in_pi_can_be_given_the_name_that_it_has_copied() {
    let real = Real::with(&["claude", "pi"]);
    let terminal = real.terminal(&["pi"]);
    wait_for_tui(&terminal, "pi");
    two_turns_in_pi(&real, &terminal, "/name Old");
    terminal.type_line("/name New");
    wait_until("it has its title", || real.json(&["status"])["title"] == "New");
    fork_before_pis_second_turn(&terminal);
    real.say(&terminal, "pi", "instead");
    assert_eq!(real.json(&["status"])["title"], "New");
    terminal.type_line("/name Old");
    wait_until("it has the old title again", || real.json(&["status"])["title"] == "Old");
}

fn codexs_plan_mode_follows_a_limit_and_is_lifted_with_claudes(real: &Real) {
    real.script("limit", &json!([limit("codex", 1_900_000_000)]));
    let approval = json!({ "tool": "ExitPlanMode", "input": {} });
    real.script(
        "sequel",
        &json!([[{ "text": "The plan." }, approval], [{ "text": "Under way." }]]),
    );
    real.script_cue("[tandem] codex reached its usage limit", "sequel");
    let terminal = start(real, &["--active", "codex"]);
    terminal.type_line("/plan");
    terminal.wait_for("Plan mode (");
    terminal.type_line("plan it #do:limit");
    wait_for_bar(&terminal, "continues in claude");
    let status = real.tandem(&["status"]);
    assert!(
        status.contains("limited until 2030-03-")
            && status.contains("5h 100% used, little is left, resets"),
        "{status}"
    );

    terminal.send(SWITCH_KEY);
    terminal.wait_for("The plan.");
    wait_for_bar(&terminal, "b builds this plan");
    assert!(real.last_request("claude").body.to_string().contains("Plan mode is active"));
    assert_eq!(restriction(real), "plan");
    wait_until("the plan is approved", || {
        terminal.send("\r");
        terminal.within_a_moment(|screen| screen.contents().contains("Under way."))
    });
    wait_until("that has lifted it", || restriction(real).is_null());
    terminal.send(SWITCH_KEY);
    wait_for_bar(&terminal, "● codex  limited until");
    terminal.wait_for("[via claude-code] Under way.");
    terminal.type_line("go on");
    wait_until("Codex has had a turn", || real.tandem(&["log", "--last", "1"]).contains("REPLY"));
    assert_eq!(restriction(real), Value::Null);
}

fn plan_in_both(real: &Real) {
    let terminal = start(real, &["--", "--permission-mode", "plan"]);
    switch_to(&terminal, "codex");
    real.say(&terminal, "codex", "plan on");
    leave(&terminal, "codex");
}

fn a_run_is_not_bound_by_plan_mode(real: &Real) {
    plan_in_both(real);
    script_patch(real, "asked");
    let output = real.try_tandem(&["run", "--on", "codex", "#do:asked"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("the conversation is in plan mode"));
    assert!(real.project.join("asked").exists());
    assert_eq!(restriction(real), "plan");
}

fn a_runs_failover_is_bound_by_plan_mode(real: &Real) {
    plan_in_both(real);
    // This leaves Codex's thread with a sandbox in which it may write.
    real.run("codex", "unbound");
    script_patch(real, "unasked");
    real.script_cue("[tandem] claude reached its usage limit", "unasked");
    real.script("limit", &json!([limit("claude", 1_900_000_000)]));
    let mut run = real.on_subscription(&["run", "--on", "claude", "--failover", "#do:limit"]);
    assert_eq!(run.output().unwrap().stdout, b"Tried.\n");
    assert!(!real.project.join("unasked").exists());
    assert_eq!(restriction(real), "plan");
}

fn every_harness_works_in_the_worktree_until_it_is_left_or_removed(real: &Real) {
    fs::write(real.project.join("README"), "text").unwrap();
    real.commit_all(&real.project);
    let tree = |name| real.project.join(".claude/worktrees").join(name);
    let call = |tool, input| json!([[{ "tool": tool, "input": input }], [{ "text": "Moved." }]]);
    real.script("exit", &call("ExitWorktree", json!({ "action": "keep" })));
    real.script("enter", &call("EnterWorktree", json!({ "name": "second" })));
    let terminal = start(real, &["--", "-w", "feat"]);
    real.say(&terminal, "claude", "first");
    switch_to(&terminal, "codex");
    assert!(patches(real, &terminal, &tree("feat"), "in-feat"));
    real.tandem(&["review", "--on", "claude"]);
    assert!(real.last_request("claude").texts("user").last().unwrap().contains("in-feat"));
    wait_for_bar(&terminal, "was reopened");

    switch_to(&terminal, "claude");
    real.say(&terminal, "claude", "leave #do:exit");
    switch_to(&terminal, "codex");
    assert!(patches(real, &terminal, &real.project, "in-main"));

    switch_to(&terminal, "claude");
    real.say(&terminal, "claude", "again #do:enter");
    switch_to(&terminal, "codex");
    assert!(patches(real, &terminal, &tree("second"), "in-second"));
    fs::remove_dir_all(tree("second")).unwrap();
    switch_to(&terminal, "claude");
    assert_eq!(real.say(&terminal, "claude", "where now").count("write #do:in-"), 3);
    assert_eq!(real.json(&["status"])["folder"], json!(real.project));
    switch_to(&terminal, "codex");
    assert!(patches(real, &terminal, &real.project, "back"));
}

#[test]
fn real_the_folder_the_mode_and_the_title_go_round_all_three() {
    let real = Real::with_three();
    let inner = real.project.join("inner");
    fs::create_dir(&inner).unwrap();
    fs::write(inner.join("README"), "text").unwrap();
    real.commit_all(&real.project);
    let works_in_inner =
        |seen: Request| seen.body.to_string().contains(&format!("directory: {}", inner.display()));
    let terminal = start(&real, &["--active", "codex", "--", "-s", "read-only"]);
    real.say(&terminal, "codex", "first");
    terminal.type_line("/cd inner");
    terminal.wait_for("Working directory changed");
    wait_until("tandem has followed", || real.json(&["status"])["folder"] == json!(inner));
    terminal.type_line("/rename Billing hook");
    wait_until("it has its title", || real.json(&["status"])["title"] == "Billing hook");
    wait_for_bar(&terminal, "read-only");

    switch_to(&terminal, "opencode");
    terminal.wait_for("Plan ·");
    let seen = real.say(&terminal, "opencode", "second");
    assert!(seen.count("Plan Mode") > 0 && works_in_inner(seen));
    assert!(String::from_utf8_lossy(&terminal.raw_output()).contains("OC | Billing hook"));
    switch_to(&terminal, "claude");
    terminal.wait_for("plan mode on");
    assert!(works_in_inner(real.say(&terminal, "claude", "third")));

    cycle_to(&terminal, "manual mode on");
    real.tandem(&["switch", "opencode"]);
    terminal.wait_for("Build ·");
    wait_for_tui(&terminal, "opencode");
    real.say(&terminal, "opencode", "fourth");
    assert_eq!(restriction(&real), Value::Null);
}

fn running_commands_are_named_before_a_switch_and_after_it(real: &Real) {
    let started = json!([{ "text": "It runs." }]);
    let bash = |command| json!({ "tool": "Bash", "input": { "command": command, "run_in_background": true } });
    let exec =
        json!({ "tool": "exec_command", "input": { "cmd": "sleep 902", "yield_time_ms": 250 } });
    real.script("claude", &json!([[bash("sleep 901")], started]));
    real.script("codex", &json!([[exec], started]));
    let terminal = start(real, &[]);
    for (harness, command) in [("claude", "sleep 901"), ("codex", "sleep 902")] {
        real.say(&terminal, harness, &format!("serve #do:{harness}"));
        terminal.send(SWITCH_KEY);
        wait_for_bar(&terminal, &format!("a switch ends `{command}`"));
        assert_eq!(real.json(&["status"])["messages"][0], format!("a switch ends `{command}`"));
        switch_to(&terminal, other(harness));
        let seen = real.say(&terminal, other(harness), &format!("after {harness}"));
        let tells = |note: &&str| note.contains("still needed") && note.contains(command);
        assert_eq!(seen.texts("user").into_iter().filter(tells).count(), 1);
    }
    switch_to(&terminal, "codex");
}

fn press(terminal: &Terminal, key: &str, until: impl Fn(&str) -> bool) {
    wait_until("the dialog has taken the key", || {
        terminal.send(key);
        terminal.within_a_moment(|screen| until(&screen.contents()))
    });
}

fn a_rewind_that_claude_has_not_saved_is_not_undone_in_silence(real: &Real) {
    let terminal = start(real, &[]);
    real.say(&terminal, "claude", "turn-kept");
    for opener in ["/rewind", "\x1b\x1b"] {
        real.say(&terminal, "claude", "turn-discarded");
        match opener {
            "/rewind" => terminal.type_line(opener),
            _ => press(&terminal, "\x1b[27u\x1b[27u", |screen| screen.contains("(current)")),
        }
        terminal.wait_for("(current)");
        wait_until("Claude's history has the command", || {
            let history = fs::read_to_string(real.home().join(".claude/history.jsonl"));
            history.is_ok_and(|history| history.contains("/rewind"))
        });
        let up = if opener == "/rewind" { "\x1b[A" } else { "k" };
        press(&terminal, up, |screen| !screen.contains("❯ (current)"));
        press(&terminal, "\r", |screen| screen.contains("Restore conversation"));
        press(&terminal, "\r", |screen| !screen.contains("Restore conversation"));
        terminal.send(SWITCH_KEY);
        wait_for_bar(&terminal, "rewind");
        terminal.send("\x15");
        real.say(&terminal, "claude", &format!("turn-instead {}", opener.len()));
    }
    switch_to(&terminal, "codex");
    let seen = real.say(&terminal, "codex", "last");
    assert_eq!(seen.count("turn-kept"), 1);
    assert_eq!(seen.count("turn-discarded"), 0);
    assert_eq!(seen.count("turn-instead"), 2);
}

/// Neither the choice of a model nor the help is a rewind or a draft.
fn another_dialog_of_claudes_does_not_hold_up_a_switch(real: &Real) {
    let terminal = start(real, &[]);
    real.say(&terminal, "claude", "turn-kept");
    terminal.type_line("/model");
    terminal.wait_for("Select model");
    press(&terminal, "\r", |screen| !screen.contains("Select model"));
    terminal.send("?");
    terminal.wait_for("for commands");
    terminal.send("\x1b[27u");
    switch_to(&terminal, "codex");
    assert_eq!(real.say(&terminal, "codex", "last").count("turn-kept"), 1);
}

fn wait_for_picker(real: &Real, harness: &str, title: &str) {
    let mut picker = real.plain_tui(harness);
    picker.arg(if harness == "codex" { "resume" } else { "--resume" });
    Terminal::spawn(picker).wait_for(title);
}

fn a_title_reaches_every_picker(real: &Real) {
    let terminal = start(real, &[]);
    real.say(&terminal, "claude", "mend the webhook");
    terminal.type_line("/rename Named in Claude");
    wait_until("it has its title", || real.json(&["status"])["title"] == "Named in Claude");
    real.tandem(&["sync"]);
    wait_for_picker(real, "codex", "Named in Claude");

    switch_to(&terminal, "codex");
    terminal.type_line("/rename Named in Codex");
    wait_until("it has its title", || real.json(&["status"])["title"] == "Named in Codex");
    leave(&terminal, "codex");
    wait_for_picker(real, "claude", "Named in Codex");
    assert_eq!(real.json(&["sessions"])[0]["title"], "Named in Codex");
}

fn a_first_prompt_is_the_title_in_codexs_picker(real: &Real) {
    real.tandem(&["new"]);
    real.run("codex", "begun in Codex");
    wait_for_picker(real, "codex", "begun in Codex");
}
