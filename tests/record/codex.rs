//! What is recorded with Codex.

use serde_json::{Value, json};

use crate::real::{Real, Versions};
use crate::stage::{ESCAPE, HELD_COMMAND, Stage, Tui, call};
use crate::world::{stdout_of, with_stdin};
use crate::{Scenario, mcp};

pub const SCENARIOS: &[Scenario] = &[
    ("tools-code", tools_in_code_mode),
    ("tools-plain", plain_tools),
    ("refused-script", refused_script),
    ("services", services),
    ("errors", errors),
    ("migrated", migrated),
    ("compaction", compaction),
    ("full-window", full_window),
    ("input", input),
    ("interrupts", interrupts),
    ("questions", questions),
    ("async-question", async_question),
    ("background", background),
    ("threads", threads),
];

const EXEC: [&str; 2] = ["exec", "--skip-git-repo-check"];
/// A model that calls tools one by one, where the default one writes scripts.
const PLAIN_MODEL: [&str; 2] = ["-m", "gpt-5.5"];

fn exec(stage: &Stage, args: &[&str], prompt: &str, succeeds: bool) {
    stage.headless(&[&EXEC, args, &["-"]].concat(), prompt, succeeds);
}

fn tui<'a>(stage: &'a Stage, args: &[&str]) -> Tui<'a> {
    // The daemon would outlive the sandbox.
    let alone: &[&str] = if stage.versions == Versions::Newest { &["--no-daemon"] } else { &[] };
    stage.tui(&[alone, args].concat())
}

/// The call of `tool` in code mode.
fn scripted(tool: &str, input: Value) -> Value {
    let show = if tool == "view_image" { "image" } else { "text" };
    call("exec", json!(format!("{show}(await tools.{tool}({input}));")))
}

fn patch(body: &str) -> Value {
    json!(format!("*** Begin Patch\n{body}\n*** End Patch"))
}

fn tools_in_code_mode(stage: &Stage) {
    let both = "const results = await Promise.all([\n\
                tools.exec_command({cmd: 'echo one'}),\n\
                tools.exec_command({cmd: 'sleep 1; echo two; exit 3'})]);\n\
                results.forEach(text);";
    tools(stage, "tools-code", &[], &[call("exec", json!(both))], scripted);
}

fn plain_tools(stage: &Stage) {
    let both = ["echo one", "sleep 1; echo two; exit 3"];
    let both = both.map(|command| call("exec_command", json!({ "cmd": command })));
    tools(stage, "tools-plain", &PLAIN_MODEL, &both, call);
}

fn tools(
    stage: &Stage,
    fixture: &str,
    args: &[&str],
    parallel: &[Value],
    call: fn(&str, Value) -> Value,
) {
    let opening = [json!({ "thinking": "A private thought." }), json!({ "text": "Two at once." })];
    let apply = |body| [call("apply_patch", patch(body))];
    let replies = json!([
        ([&opening, parallel].concat()),
        apply("*** Add File: a.txt\n+old"),
        apply("*** Update File: a.txt\n*** Move to: b.txt\n@@\n-old\n+new"),
        apply("*** Update File: b.txt\n@@\n-absent\n+new"),
        apply("*** Delete File: b.txt"),
        [call("view_image", json!({ "path": stage.project.join("pixel.png") }))],
    ]);
    exec(stage, args, &stage.turn("work", replies), true);
    stage.save(fixture, "work");
}

/// A model without code mode imitates a script, of which nothing runs.
fn refused_script(stage: &Stage) {
    let both = "text(await tools.exec_command({cmd: 'echo one'}));\n\
                text(await tools.exec_command({cmd: 'echo two'}));";
    let replies = json!([
        [call("exec", json!(both))],
        [call("exec_command", json!({ "cmd": "echo three" }))]
    ]);
    exec(stage, &PLAIN_MODEL, &stage.turn("imitate", replies), true);
    stage.save("refused-script", "imitate");
}

fn services(stage: &Stage) {
    let server = format!(
        "mcp_servers.demo={{command={:?},args=[{:?}],default_tools_approval_mode='approve',required=true}}",
        mcp::program(),
        mcp::ARGUMENT
    );
    let mut args = vec!["-c", &server];
    if stage.versions == Versions::Newest {
        args.extend(["-c", "tools.update_plan.enabled=true"]);
    }
    let search = json!({ "type": "web_search_call", "id": "ws_1", "status": "completed",
        "action": { "type": "search", "query": "rust pty" } });
    let agents =
        |tool, input| json!({ "tool": tool, "namespace": "collaboration", "input": input });
    let replies = json!([
        [scripted("update_plan", json!({ "plan": [{ "step": "Look", "status": "completed" }] }))],
        [scripted("mcp__demo__shout", json!({ "text": "hello" }))],
        [{ "item": search },
         agents("spawn_agent", json!({ "task_name": "scout", "message": "Look around.", "fork_turns": "none" }))],
        [agents("wait_agent", json!({ "timeout_ms": 20_000 }))],
    ]);
    exec(stage, &args, &stage.turn("services", replies), true);
    stage.save("services", "services");
}

fn errors(stage: &Stage) {
    let error = json!({ "type": "usage_limit_reached", "message": "Refused",
        "resets_at": 1_900_000_000 });
    let limit = json!([
        [scripted("exec_command", json!({ "cmd": "echo before" }))],
        [{ "status": 429, "body": { "error": error } }],
    ]);
    exec(stage, &[], &stage.turn("limit", limit), false);
    let outage = json!([[{ "status": 400, "body": { "error": { "message": "Refused" } } }]]);
    exec(stage, &["resume", "--last"], &stage.turn("outage", outage), false);
    exec(stage, &["resume", "--last"], &stage.turn("after", json!([])), true);
    stage.save("errors", "after");
}

/// The oldest version writes a thread, which the newest migrates and continues.
fn migrated(stage: &Stage) {
    if stage.versions == Versions::Oldest {
        return;
    }
    let replies = json!([
        [scripted("exec_command", json!({ "cmd": "echo one" }))],
        [scripted("apply_patch", patch("*** Add File: a.txt\n+old"))],
    ]);
    let oldest = Real::start(Versions::Oldest);
    let command = stage.command(&oldest.programs["codex"], &[EXEC[0], EXEC[1], "-"]);
    stdout_of(with_stdin(command, &stage.turn("legacy", replies)));
    stage.headless(&["migrate-rollouts", "--apply"], "", true);
    exec(stage, &["resume", "--last"], &stage.turn("after", json!([])), true);
    stage.save("migrated", "after");
}

fn compaction(stage: &Stage) {
    let instruction = format!("compact_prompt={:?}", stage.turn("summary", json!([])));
    let tui = tui(stage, &["-c", &instruction]);
    tui.say("first", json!([]));
    tui.say("second", json!([]));
    tui.type_line("/compact");
    tui.wait_for_turn_end("\"compacted\"");
    tui.say("after", json!([]));
    tui.quit();
    stage.save("compaction", "after");
}

/// Codex compacts in mid-turn.
fn full_window(stage: &Stage) {
    exec(stage, &[], &stage.turn("first", json!([])), true);
    let command = scripted("exec_command", json!({ "cmd": "echo one" }));
    let replies = json!([[command, { "input_tokens": 990_000 }]]);
    exec(stage, &["resume", "--last"], &stage.turn("full", replies), true);
    stage.save("full-window", "full");
}

fn input(stage: &Stage) {
    let skill = "---\nname: greet\ndescription: Greets.\n---\nGreet Ada.\n";
    stage.write(".agents/skills/greet/SKILL.md", skill);
    let tui = tui(stage, &[]);
    tui.send(&format!("\x1b[200~{}\x1b[201~", stage.project.join("pixel.png").display()));
    tui.wait_for("[Image #1]");
    tui.say("image", json!([]));
    // The skill's text is the newest prompt, so no script plays.
    tui.type_line("Use $greet please.");
    tui.wait_for_turn_end("Use $greet");
    tui.type_line("!echo typed-$((6*7))");
    tui.wait_for_turn_end("typed-42");
    tui.quit();
    stage.save("input", "image");
}

fn interrupts(stage: &Stage) {
    let tui = tui(stage, &["-c", "approval_policy='on-request'", "-s", "read-only"]);
    let held = json!([[{ "text": "Starting." }, { "wait_for": "stopped" }]]);
    tui.start("stopped", held);
    // Ctrl-C, because the oldest version ignores Esc once an answer has begun.
    tui.answer_dialog("Starting.", "\x03");
    tui.wait_for_records(&["turn_aborted"]);
    stage.release("stopped");
    let escalated = json!({ "cmd": "touch a.txt", "sandbox_permissions": "require_escalated",
        "justification": "May I?" });
    tui.start("denied", json!([[scripted("exec_command", escalated)]]));
    tui.answer_dialog("Yes, proceed", ESCAPE);
    tui.wait_for_records(&["#do:denied", "turn_aborted"]);
    tui.start("held", json!([[{ "text": "Holding." }, { "wait_for": "held" }]]));
    tui.wait_for_records(&["Holding."]);
    tui.start("steered", json!([]));
    tui.wait_for("↳");
    stage.release("held");
    tui.finish("steered");
    tui.quit();
    stage.save("interrupts", "stopped");
}

fn questions(stage: &Stage) {
    let options = ["Red", "Blue"].map(|label| json!({ "label": label, "description": label }));
    let question = json!({ "id": "colour", "header": "Colour", "question": "Which colour?",
        "options": options });
    let tui = tui(stage, &[]);
    tui.type_line("/plan");
    tui.wait_for("Plan mode");
    let replies = json!([
        [call("request_user_input", json!({ "questions": [question] }))],
        [{ "text": "<proposed_plan>\nPaint it red.\n</proposed_plan>" }],
    ]);
    tui.start("question", replies);
    tui.answer_dialog("Which colour?", "\r");
    tui.wait_for_turn_end("Paint it red.");
    tui.answer_dialog("Implement this plan?", "\r");
    tui.wait_for_turn_end("REPLY-");
    tui.quit();
    stage.save("questions", "question");
}

/// Only the newest version can ask while it goes on working.
fn async_question(stage: &Stage) {
    if stage.versions == Versions::Oldest {
        return;
    }
    let questions =
        json!({ "questions": [{ "title": "Which colour?", "options": ["Red", "Blue"] }] });
    let tui = tui(stage, &[]);
    // Codex drops this reply when the user's answer comes.
    let held = json!([{ "wait_for": "answered" }, { "text": "Waiting." }]);
    tui.start("question", json!([[call("request_user_input_async", questions)], held]));
    tui.answer_dialog("shift+← to answer", "\x1b[1;2D");
    tui.answer_dialog("1. Red", "\r");
    tui.wait_for("↳");
    stage.release("answered");
    tui.wait_for_turn_end("question_reply");
    tui.quit();
    stage.save("async-question", "question");
}

fn background(stage: &Stage) {
    let tui = tui(stage, &[]);
    let command = json!({ "cmd": HELD_COMMAND, "yield_time_ms": 250 });
    tui.say("command", json!([[scripted("exec_command", command)]]));
    let release = json!({ "cmd": "touch go; sleep 1" });
    tui.say("later", json!([[scripted("exec_command", release)]]));
    tui.quit();
    stage.save("background", "command");
}

fn threads(stage: &Stage) {
    let tui = tui(stage, &[]);
    tui.say("first", json!([]));
    tui.say("regretted", json!([]));
    tui.answer_dialog("Done with regretted.", ESCAPE);
    tui.answer_dialog("again to edit", ESCAPE);
    tui.answer_dialog("#do:regretted", "\r");
    tui.wait_for_transcripts(2);
    // Ctrl-U clears the restored prompt.
    tui.answer_dialog("#do:regretted", "\x15");
    tui.say("instead", json!([]));
    tui.type_line("/fork");
    tui.wait_for_transcripts(3);
    tui.say("forked", json!([]));
    tui.type_line("/new");
    tui.answer_dialog(" default · ", "");
    tui.say("fresh", json!([]));
    tui.quit();
    stage.save("before-rewind", "regretted");
    stage.save("rewind", "instead");
    stage.save("fork", "forked");
    stage.save("fresh", "fresh");
}
