//! What is recorded with Claude Code.

use serde_json::{Value, json};

use crate::stage::{ESCAPE, HELD_COMMAND, Stage, call};
use crate::{Scenario, mcp};

pub const SCENARIOS: &[Scenario] = &[
    ("tools", tools),
    ("services", services),
    ("errors", errors),
    ("compaction", compaction),
    ("full-window", full_window),
    ("input", input),
    ("interrupts", interrupts),
    ("questions", questions),
    ("background", background),
    ("threads", threads),
    ("cd", cd),
    ("worktree", worktree),
];

fn bash(command: &str) -> Value {
    call("Bash", json!({ "command": command }))
}

fn tools(stage: &Stage) {
    let edit =
        |old| call("Edit", json!({ "file_path": "a.txt", "old_string": old, "new_string": "new" }));
    let replies = json!([
        [{ "thinking": "A private thought." }, { "text": "Two at once." },
         bash("echo one"), bash("echo two; exit 3")],
        [call("Write", json!({ "file_path": "a.txt", "content": "old\n" }))],
        [edit("old")],
        [edit("absent")],
        [call("Read", json!({ "file_path": "pixel.png" }))],
    ]);
    stage.headless(&["-p"], &stage.turn("work", replies), true);
    stage.save("tools", "work");
}

fn services(stage: &Stage) {
    let server = json!({ "command": mcp::program(), "args": [mcp::ARGUMENT] });
    let config = format!("--mcp-config={}", json!({ "mcpServers": { "demo": server } }));
    let agent = json!({ "description": "Scout", "prompt": stage.turn("scout", json!([])),
        "subagent_type": "general-purpose", "run_in_background": false });
    let replies = json!([
        [call("TaskCreate", json!({ "subject": "Look", "description": "Look" }))],
        [call("TaskUpdate", json!({ "taskId": "1", "status": "completed" }))],
        [call("mcp__demo__shout", json!({ "text": "hello" }))],
        [call("WebSearch", json!({ "query": stage.turn("search", json!([])) }))],
        [call("Agent", agent)],
    ]);
    // The default model is offered no task list.
    let args = ["-p", "--model=claude-sonnet-4-5", "--allowedTools=mcp__demo,WebSearch", &config];
    stage.headless(&args, &stage.turn("services", replies), true);
    stage.save("services", "services");
}

fn errors(stage: &Stage) {
    let refusal = |status: u16, kind: &str| {
        let headers = json!({ "x-should-retry": "false",
            "anthropic-ratelimit-unified-status": if status == 429 { "rejected" } else { "allowed" },
            "anthropic-ratelimit-unified-reset": "1900000000",
            "anthropic-ratelimit-unified-representative-claim": "five_hour" });
        let body = json!({ "type": "error", "error": { "type": kind, "message": "Refused" } });
        json!({ "status": status, "headers": headers, "body": body })
    };
    let limit = json!([[bash("echo before")], [refusal(429, "rate_limit_error")]]);
    stage.headless(&["-p"], &stage.turn("limit", limit), false);
    let outage = json!([[refusal(500, "api_error")]]);
    stage.headless(&["-p", "--continue"], &stage.turn("outage", outage), false);
    stage.headless(&["-p", "--continue"], &stage.turn("after", json!([])), true);
    stage.save("errors", "after");
}

fn compaction(stage: &Stage) {
    stage.headless(&["-p"], &stage.turn("first", json!([])), true);
    stage.headless(&["-p", "--continue"], &stage.turn("second", json!([])), true);
    let compact = format!("/compact {}", stage.turn("summary", json!([])));
    stage.headless(&["-p", "--continue"], &compact, true);
    stage.headless(&["-p", "--continue"], &stage.turn("after", json!([])), true);
    stage.save("compaction", "after");
}

/// Claude compacts in mid-turn.
fn full_window(stage: &Stage) {
    stage.headless(&["-p"], &stage.turn("first", json!([])), true);
    let replies = json!([[bash("echo one"), { "input_tokens": 990_000 }]]);
    stage.headless(&["-p", "--continue"], &stage.turn("full", replies), true);
    stage.save("full-window", "full");
}

fn input(stage: &Stage) {
    stage.write("notes.txt", "Words in the notes.\n");
    stage.write(".claude/commands/greet.md", "Greet $ARGUMENTS #do:greet.\n");
    stage.turn("greet", json!([]));
    let tui = stage.tui(&[]);
    tui.type_line(&format!("@notes.txt {}", stage.turn("file", json!([]))));
    tui.finish("file");
    tui.send(&format!("\x1b[200~{}\x1b[201~", stage.project.join("pixel.png").display()));
    tui.wait_for("[Image #1]");
    // Claude's note on the image's source is the newest prompt, so no script plays.
    tui.type_line("Look at this.");
    tui.wait_for_turn_end("Look at this.");
    tui.type_line("/greet Ada");
    tui.finish("greet");
    tui.send("!");
    tui.type_line("echo typed-$((6*7))");
    tui.wait_for_turn_end("typed-42");
    tui.quit();
    stage.save("input", "file");
}

fn interrupts(stage: &Stage) {
    let tui = stage.tui(&["--settings", r#"{"permissions":{"ask":["Write"]}}"#]);
    tui.start("stopped", json!([[bash("touch running; sleep 60")]]));
    tui.wait_until("the command", |_| stage.project.join("running").exists());
    tui.send(ESCAPE);
    tui.wait_for_records(&["[Request interrupted"]);
    tui.start("denied", json!([[call("Write", json!({ "file_path": "a.txt", "content": "a" }))]]));
    tui.answer_dialog("Do you want to", ESCAPE);
    tui.wait_for_records(&["#do:denied", "[Request interrupted"]);
    tui.start("held", json!([[bash(HELD_COMMAND)], [{ "text": "Done with queued." }]]));
    tui.wait_for_held_command();
    tui.start("queued", json!([]));
    tui.wait_for_records(&["enqueue"]);
    stage.write("go", "");
    tui.finish("queued");
    tui.quit();
    stage.save("interrupts", "stopped");
}

fn questions(stage: &Stage) {
    let options = ["Red", "Blue"].map(|label| json!({ "label": label, "description": label }));
    let question = json!({ "question": "Which colour?", "header": "Colour", "multiSelect": false,
        "options": options });
    let settings = json!({ "plansDirectory": "plans" }).to_string();
    let tui = stage.tui(&["--settings", &settings]);
    tui.start("question", json!([[call("AskUserQuestion", json!({ "questions": [question] }))]]));
    tui.answer_dialog("Which colour?", "\r");
    tui.finish("question");
    tui.type_line("/plan");
    tui.wait_for("plan mode on");
    // Claude makes up the plan file's name, and tells only its model.
    tui.say("think", json!([]));
    let sent = stage.last_request("claude").body.to_string();
    let (_, rest) = sent.split_once("/project/plans/").unwrap();
    let file = stage.project.join(format!("plans/{}.md", rest.split_once(".md").unwrap().0));
    let write = call("Write", json!({ "file_path": file, "content": "Paint it red." }));
    tui.start("plan", json!([[write], [call("ExitPlanMode", json!({}))]]));
    tui.answer_dialog("1. Yes", "\r");
    tui.wait_for_turn_end("approved your plan");
    tui.quit();
    stage.save("questions", "question");
}

fn background(stage: &Stage) {
    let tui = stage.tui(&[]);
    let command = json!({ "command": HELD_COMMAND, "run_in_background": true });
    tui.say("command", json!([[call("Bash", command)]]));
    stage.write("go", "");
    tui.wait_for_records(&["Done with command.", "<task-notification>", "REPLY-", "turn_duration"]);
    let held = json!([[{ "wait_for": "report" }, { "text": "The scout's report." }]]);
    let agent = json!({ "description": "Scout", "prompt": stage.turn("scout", held),
        "subagent_type": "general-purpose", "run_in_background": true });
    tui.start("agent", json!([[call("Agent", agent)]]));
    tui.wait_for_records(&["Done with agent."]);
    stage.release("report");
    tui.wait_for_records(&["The scout's report.", "REPLY-", "turn_duration"]);
    tui.quit();
    stage.save("background", "command");
}

fn threads(stage: &Stage) {
    let tui = stage.tui(&[]);
    tui.say("first", json!([]));
    tui.say("regretted", json!([]));
    tui.type_line("/rewind");
    tui.answer_dialog("(current)", "\x1b[A");
    tui.answer_dialog("(current)", "\r");
    tui.answer_dialog("Restore conversation", "\r");
    tui.wait_until("the rewind", |screen| {
        let text = screen.contents();
        !text.contains("Restore conversation") && !text.contains("Done with regretted")
    });
    // Ctrl-U clears the restored prompt.
    tui.answer_dialog("#do:regretted", "\x15");
    tui.say("instead", json!([]));
    tui.type_line("/branch");
    tui.wait_for_records(&["forkedFrom"]);
    tui.say("forked", json!([]));
    tui.type_line("/clear");
    tui.wait_until("an empty screen", |screen| !screen.contents().contains("Done with forked"));
    tui.say("fresh", json!([]));
    tui.quit();
    stage.save("rewind", "instead");
    stage.save("fork", "forked");
    stage.save("fresh", "fresh");
}

fn cd(stage: &Stage) {
    stage.write("sub/a.txt", "");
    let tui = stage.tui(&[]);
    tui.say("first", json!([]));
    tui.type_line("/cd sub");
    tui.wait_for_records(&["relocatedCwd"]);
    tui.say("moved", json!([[bash("pwd")]]));
    tui.quit();
    stage.save("cd", "moved");
}

fn worktree(stage: &Stage) {
    let commit = "git init -q && git -c user.name=user -c user.email=user@example.com \
                  commit -q --allow-empty -m first";
    assert!(stage.command("sh", &["-c", commit]).status().unwrap().success());
    let replies = json!([[call("EnterWorktree", json!({ "name": "side" }))], [bash("pwd")]]);
    stage.headless(&["-p", "--allowedTools=EnterWorktree"], &stage.turn("move", replies), true);
    stage.save("worktree", "move");
}
