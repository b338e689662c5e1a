//! A plan is made in one agent and built in another, and the menu does the rest.

use std::fs;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, prompt};
use crate::instructions::{in_memory, write_all};
use crate::on_both_versions;
use crate::prohibitions::{deny_to_claude, turn_on_codexs_sandbox};
use crate::pty::Terminal;
use crate::real::{MENU_KEY, Real, wait_for_bar, wait_for_tui};
use crate::world::{TANDEM, wait_until};

on_both_versions!(claude_plans_codex_builds_and_the_menu_does_the_rest);

const APPROVAL: &str = "[tandem] The user has approved";

fn patch(change: &str) -> Value {
    let patch = format!("*** Begin Patch\n{change}\n*** End Patch");
    json!({ "tool": "exec", "input": format!("text(await tools.apply_patch({patch:?}));") })
}

fn choose(terminal: &Terminal, entry: &str) {
    terminal.send(MENU_KEY);
    wait_for_bar(terminal, entry);
    terminal.send(&entry[..1]);
}

fn build_in(terminal: &Terminal, entry: &str) {
    choose(terminal, "b build");
    wait_for_bar(terminal, "build the plan in");
    wait_for_bar(terminal, entry);
    terminal.send(&entry[..1]);
}

fn wait_until_idle(real: &Real, last_words: &str) {
    wait_until("the turn has ended", || {
        real.tandem(&["log", "--last", "1"]).contains(last_words)
            && real.json(&["status"])["state"] == "idle"
    });
}

/// The footer of the Codex that was left may still be on the screen, so it has to follow the text.
fn wait_for_codex_to_show(terminal: &Terminal, text: &str) {
    terminal.wait_until(text, |screen| {
        screen.contents().split_once(text).is_some_and(|(_, below)| below.contains(" default · "))
    });
}

fn wall(real: &Real) -> String {
    fs::read_to_string(real.project.join("wall")).unwrap_or_default()
}

/// Gives Claude alone an import, a rule, a memory and a denied file.
fn set_up_claude(real: &Real) {
    write_all(
        real,
        &[
            ("CLAUDE.md", "@style.md\n"),
            ("style.md", "IMPORTED-TEXT\n"),
            (".claude/rules/paint.md", "RULE-TEXT\n"),
            (&in_memory(real, "MEMORY.md"), "REMEMBERED-TEXT\n"),
        ],
    );
    real.commit_all(&real.project);
    deny_to_claude(real);
    turn_on_codexs_sandbox(real);
}

fn assert_every_request_keeps_to_claudes_setup(real: &Real) {
    for harness in ["claude", "codex"] {
        for (number, request) in real.requests(harness).iter().enumerate() {
            let body = request.body.to_string();
            for text in ["IMPORTED-TEXT", "RULE-TEXT", "REMEMBERED-TEXT"] {
                assert!(body.contains(text), "{harness}'s request {number} lacks {text}");
            }
            assert!(!body.contains("DENIED-CONTENT"), "{harness}'s request {number} has the file");
        }
    }
}

fn claude_plans_codex_builds_and_the_menu_does_the_rest(real: &Real) {
    set_up_claude(real);
    let approval = json!({ "tool": "ExitPlanMode", "input": {} });
    real.script("plan", &json!([[{ "text": "Paint the wall." }, approval]]));
    let peek = "text(await tools.exec_command({cmd: 'cat .env open.txt'}))";
    let peek = json!({ "tool": "exec", "input": peek });
    let paint = patch("*** Add File: wall\n+green");
    real.script("build", &json!([[peek], [paint], [{ "text": "Built." }]]));
    real.script_cue(APPROVAL, "build");
    real.script("review", &json!([[{ "text": "It should be red." }]]));
    real.script_cue("[tandem] The user asks for a review", "review");
    let repaint = patch("*** Update File: wall\n@@\n-green\n+red");
    real.script("fix", &json!([[{ "wait_for": "checkpoint" }, repaint], [{ "text": "Fixed." }]]));

    // What `claude …` runs under the alias.
    let terminal = real.terminal(&["claude", "--permission-mode", "plan", "plan it #do:plan"]);
    wait_for_bar(&terminal, "b builds this plan");
    build_in(&terminal, "2 codex");
    wait_until_idle(real, "Built.");
    assert_eq!(wall(real), "green\n");
    let seen = real.last_request("codex");
    seen.assert_count("Paint the wall.", 1);
    seen.assert_count(APPROVAL, 1);
    seen.assert_count("OPEN-CONTENT", 1);
    seen.assert_count("doesn't want to proceed", 0);
    assert_eq!(real.json(&["status"])["restriction"], Value::Null);

    choose(&terminal, "r review");
    wait_for_bar(&terminal, "the review is in the conversation");
    wait_for_codex_to_show(&terminal, "[via claude-code] It should be red.");
    real.last_request("claude").assert_count("+green", 1);

    terminal.type_line("fix what the review found #do:fix");
    let database = rusqlite::Connection::open(real.home().join(".tandem/tandem.db")).unwrap();
    wait_until("the fix has its checkpoint", || {
        let sql = "SELECT count(*) FROM checkpoints WHERE turn = 4";
        database.query_row(sql, [], |row| row.get::<_, u64>(0)).unwrap() == 1
    });
    real.release("checkpoint");
    wait_until_idle(real, "Fixed.");
    real.last_request("codex").assert_count("It should be red.", 1);
    assert_eq!(wall(real), "red\n");

    choose(&terminal, "d diff");
    terminal.wait_for("+red");
    terminal.wait_for("Press Enter");
    terminal.send("\x03");
    terminal.send("\r");
    wait_for_bar(&terminal, "● codex");
    wait_for_codex_to_show(&terminal, "Fixed.");

    choose(&terminal, "u undo");
    terminal.wait_for("go ahead?");
    terminal.send("y\r");
    wait_for_bar(&terminal, "the last turn is undone");
    wait_for_tui(&terminal, "codex");
    assert_eq!(wall(real), "green\n");

    // The option that asked for plan mode must not bring it back.
    choose(&terminal, "l last (claude)");
    terminal.wait_for("manual mode on");
    assert_every_request_keeps_to_claudes_setup(real);
}

#[test]
fn real_a_review_from_another_terminal_reaches_the_open_harness_once_it_has_no_draft() {
    let real = Real::with(&["claude", "codex"]);
    fs::write(real.project.join("first"), "").unwrap();
    real.commit_all(&real.project);
    fs::write(real.project.join("wall"), "green\n").unwrap();
    real.script("review", &json!([[{ "text": "It should be red." }]]));
    real.script_cue("[tandem] The user asks for a review", "review");
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    real.say(&terminal, "claude", "first");
    terminal.send("my draft");
    terminal.wait_for("my draft");
    real.tandem(&["review"]);
    wait_for_bar(&terminal, "clear the draft");
    terminal.send("\x15");
    wait_for_bar(&terminal, "was reopened");
    terminal.wait_for("It should be red.");
    wait_for_tui(&terminal, "claude");
    real.say(&terminal, "claude", "fix what the review found").assert_count("It should be red.", 1);
}

/// Has the planner take a turn in plan mode, which ends in `last_step`, and Claude build the plan.
fn plan_and_build_in_claude(real: &Real, planner: &str, args: &[&str], last_step: &Value) {
    real.script("plan", &json!([[{ "text": "Paint the wall." }, last_step]]));
    real.script("build", &json!([[{ "text": "Built." }]]));
    real.script_cue(APPROVAL, "build");
    let terminal = real.terminal(&[&["--active", planner, "--"], args].concat());
    wait_for_tui(&terminal, planner);
    if planner == "codex" {
        terminal.type_line("/plan");
        terminal.wait_for("Plan mode (");
    }
    terminal.type_line("plan it #do:plan");
    let asks = last_step.get("tool").is_some();
    wait_for_bar(&terminal, if asks { "b builds this plan" } else { "b builds the plan" });
    build_in(&terminal, "1 claude");
    wait_until_idle(real, "Built.");
    let seen = real.last_request("claude");
    seen.assert_count("Paint the wall.", 1);
    assert!(!seen.body.to_string().contains("Plan mode is active"));
    assert_eq!(real.json(&["status"])["restriction"], Value::Null);
}

#[test]
fn real_a_plan_of_codex_is_built_in_claude() {
    let plan = json!({ "text": "<proposed_plan>\nRed.\n</proposed_plan>" });
    plan_and_build_in_claude(&Real::with(&["claude", "codex"]), "codex", &[], &plan);
}

#[test]
fn real_a_plan_of_copilot_is_built_in_claude() {
    let approval = json!({ "tool": "exit_plan_mode", "input": { "summary": "Red." } });
    plan_and_build_in_claude(
        &Real::with(&["claude", "copilot"]),
        "copilot",
        &["--plan"],
        &approval,
    );
}

#[test]
fn real_a_plan_of_opencode_is_built_in_claude() {
    let real = Real::with(&["claude", "opencode2"]);
    plan_and_build_in_claude(&real, "opencode", &["--agent", "plan"], &json!({ "text": "Red." }));
}

fn planned() -> Fake {
    let fake = Fake::paired();
    let mut request = prompt("plan it");
    request["permissionMode"] = json!("plan");
    fake.claude_writes(&[request, answer("Paint the wall.")]);
    fake
}

#[test]
fn a_script_can_have_a_plan_built() {
    let fake = planned();
    fake.tandem(&["switch", "codex", "--build"]);
    let status = fake.json(&["status"]);
    assert_eq!(status["active"], "codex");
    assert_eq!(status["restriction"], Value::Null);
}

#[test]
fn an_agent_cannot_approve_a_plan() {
    let fake = planned();
    let mut command = fake.command(TANDEM, &["switch", "--build"]);
    let output = command.env("TANDEM_PARTICIPANT", "claude").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("only the user can approve a plan"));
    assert_eq!(fake.json(&["status"])["restriction"], "plan");
}

#[test]
fn an_agent_that_hides_its_variables_cannot_approve_a_plan() {
    let fake = planned();
    let terminal = fake.terminal(&["resume"]);
    wait_for_bar(&terminal, "● claude");
    terminal.type_line(&format!("env -u TANDEM_PARTICIPANT -u CLAUDECODE {TANDEM} switch --build"));
    terminal.wait_for("only the user can approve a plan");
}

#[test]
fn a_conversation_that_is_not_in_plan_mode_has_nothing_to_build() {
    let fake = Fake::paired();
    fake.turn("claude", "hello");
    assert!(fake.failure(&["switch", "--build"]).contains("not in plan mode"));
}

#[test]
fn a_read_only_mode_is_not_lifted_even_where_plan_mode_stands_in_for_it() {
    let fake = Fake::paired();
    fake.tandem(&["switch", "codex"]);
    fake.turn("codex", "look around");
    let settings = json!({ "cwd": fake.project, "sandbox_policy": { "type": "read-only" } });
    fake.codex_writes(&[
        ("event_msg", json!({ "type": "task_started", "turn_id": "next" })),
        ("turn_context", settings),
        ("event_msg", json!({ "type": "task_complete", "turn_id": "next" })),
    ]);
    fake.tandem(&["switch", "claude"]);
    let mut request = prompt("go on");
    request["permissionMode"] = json!("plan");
    fake.claude_writes(&[request, answer("Looked.")]);
    assert!(fake.failure(&["switch", "--build"]).contains("read-only"));
    assert_eq!(fake.json(&["status"])["restriction"], "read-only");
}
