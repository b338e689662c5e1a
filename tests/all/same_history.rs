//! The real CLIs as the judge: what one model is sent, the other is sent too.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::fake::records;
use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{Real, Request, leave, other, wait_for_tui};
use crate::recorded::folder;
use crate::world::{append, wait_until};

on_both_versions!(
    claudes_recordings_give_both_models_the_same,
    codexs_recordings_give_both_models_the_same,
    claudes_commands_and_hooks_give_both_models_the_same,
    codexs_commands_give_both_models_the_same,
);

/// The prompt with which a session is resumed.
const PROBE: &str = "Go on from here.";

/// A message that holds one of these is about its harness or tandem, and is rightly not carried.
const FILLER: &[&str] = &[
    "# Auto Mode",
    "# Collaboration Mode",
    "# Exited Plan Mode",
    "# Plan Mode",
    "<command-args>clear<",
    "<command-name>/branch<",
    "<command-name>/cd<",
    "<command-name>/clear<",
    "<command-name>/compact<",
    "<command-name>/exit<",
    "<command-name>/plan</command-name>\n            <command-message>plan</command-message>\n            <command-args><",
    "<environment_context>",
    "<local-command-caveat>",
    "Continue from where",
    "Continue working toward",
    "No response requested.",
    "Plan mode is active",
    "[Image: source:",
    "agent types",
    "deferred tool",
    "multi_agent_v1:",
    "skills are available",
    "tandem-marker",
    "tools just became available",
    "working directory has changed",
];

/// A line that starts with one of these only wraps what is carried, or is carried in other words.
const WRAPPING: &[&str] = &[
    // Claude's.
    "<command-message>",
    "<local-command-stdout>",
    "<note>",
    "<output-file>",
    "<status>",
    "<task-id>",
    "<tool-use-id>",
    "<usage>",
    "Called the Read tool",
    "Do NOT interpret this",
    "Exit code",
    "File created",
    "No human input",
    "Result of calling",
    "Task #",
    "The file a.txt has been",
    "The user sent a new message",
    "This is an automated",
    "This is how Claude Code",
    "Updated task #",
    "[Plan written by",
    "[Request interrupted",
    "[SYSTEM NOTIFICATION",
    // Codex's.
    "<action>",
    "<context>User initiated a review",
    "A a.txt",
    "Chunk ID",
    "D b.txt",
    "M b.txt",
    "Original token count",
    "Output:",
    "Process exited",
    "Script ",
    "Success. Updated",
    "User set ",
    "Wall time",
    "aborted by user",
    // What is left of scrubbed records.
    "[vendor text]",
    "undefined",
];

/// Starts Codex's summary, which it sends after the prompts that it keeps, and Claude before.
const SUMMARY: &str = "Another language model";

/// The history up to the probe, as each step's kind and text.
fn before_probe(request: &Request) -> Vec<(&str, &str)> {
    let steps = request.history.iter().map(|step| {
        let text = ["text", "media_type"].iter().find_map(|field| step[field].as_str());
        (step["kind"].as_str().unwrap(), text.unwrap_or_default())
    });
    steps.take_while(|(_, text)| !text.contains(PROBE)).collect()
}

/// The pieces of a text that lie between its tags and line ends.
fn phrases(text: &str) -> Vec<String> {
    let of_line = |line: &str| match serde_json::from_str::<Value>(line) {
        // Codex wraps a script's output and the answer to a question.
        Ok(json) if json.is_object() || json.is_array() => {
            let fields = ["/output", "/content/0/text", "/0/answer"];
            fields
                .iter()
                .filter_map(|field| json.pointer(field)?.as_str())
                .flat_map(phrases)
                .collect()
        }
        _ => {
            // A label stands before a hook's output, and a number before a file's line.
            let line = line.rsplit("hook success: ").next().unwrap().rsplit('\t').next().unwrap();
            let pieces = line.split('<').map(|piece| piece.splitn(2, '>').last().unwrap());
            pieces.map(|piece| piece.trim().to_owned()).collect::<Vec<_>>()
        }
    };
    let is_wrapping = |line: &&str| WRAPPING.iter().any(|start| line.starts_with(start));
    text.lines().map(str::trim).filter(|line| !is_wrapping(line)).flat_map(of_line).collect()
}

/// What `harness` sends its model in a session that has no history.
fn boilerplate(real: &Real, harness: &str) -> String {
    real.plain_turn(harness, None, PROBE);
    let request = real.last_request(harness);
    request.texts("system").join("\n")
}

/// Resumes a native session in the plain CLI.
fn resumed(real: &Real, harness: &str, id: &str) -> Request {
    // Reading every earlier request again would take most of the time.
    for request in fs::read_dir(real.model.join("requests")).unwrap() {
        fs::remove_file(request.unwrap().path()).unwrap();
    }
    real.plain_turn(harness, Some(id), PROBE);
    real.last_request(harness)
}

/// Resumes the native session `id`, and the other side of tandem's current session. Lists what
/// only the first sent, or sent in another order.
fn differences(real: &Real, harness: &str, id: &str, boilerplate: &str) -> Vec<String> {
    let foreign_id = real.native_id(other(harness));
    let (own, foreign) = (resumed(real, harness, id), resumed(real, other(harness), &foreign_id));
    let sent: Vec<&str> = before_probe(&foreign).iter().map(|(_, text)| *text).collect();
    let sent = sent.join("\n");
    let (mut rest, mut differences) = (&sent[..], Vec::new());
    for (kind, text) in before_probe(&own) {
        if FILLER.iter().any(|filler| text.contains(filler)) {
            continue;
        }
        // Claude moves its own messages about, and results come in the order of their calls.
        // Codex may record a change of goal before an answer that it has shown already.
        let has_place = matches!(kind, "user" | "assistant")
            && !text.starts_with(SUMMARY)
            && !text.contains("\"user_goal\"");
        for phrase in phrases(text) {
            match rest.find(&phrase) {
                _ if kind == "system" && boilerplate.contains(&phrase) => {}
                Some(at) if has_place => rest = &rest[at..],
                _ if !has_place && sent.contains(&phrase) => {}
                _ => differences.push(format!("{kind}: {phrase}")),
            }
        }
    }
    differences
}

/// Puts a recording where its harness finds it, and returns its id.
fn install(real: &Real, harness: &str, recording: &Path) -> Option<String> {
    let first = &records(recording)[0];
    // Scrubbing has moved the byte at which Codex would join it to its base.
    if first["payload"]["history_base"].is_object() {
        return None;
    }
    let id = first["sessionId"].as_str().or(first["payload"]["id"].as_str()).unwrap();
    let path = if harness == "claude" {
        let folder = real.project.to_str().unwrap().replace(|c: char| !c.is_alphanumeric(), "-");
        format!(".claude/projects/{folder}/{id}.jsonl")
    } else {
        format!(".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{id}.jsonl")
    };
    append(&real.home().join(path), fs::read(recording).unwrap());
    Some(id.to_owned())
}

fn compare_recordings(real: &Real, harness: &str) {
    let boilerplate = boilerplate(real, harness);
    let mut faults = Vec::new();
    for file in fs::read_dir(folder(real, harness)).unwrap() {
        let file = file.unwrap().path();
        let Some(id) = install(real, harness, &file) else { continue };
        real.tandem(&["import", file.to_str().unwrap()]);
        let name = file.file_name().unwrap().display();
        let differences = differences(real, harness, &id, &boilerplate);
        faults.extend(differences.iter().map(|line| format!("{name}: {line}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn claudes_recordings_give_both_models_the_same(real: &Real) {
    compare_recordings(real, "claude");
}

fn codexs_recordings_give_both_models_the_same(real: &Real) {
    compare_recordings(real, "codex");
}

/// Types a line into a TUI, and waits until the turn that it starts has ended.
fn take_turn(real: &Real, terminal: &Terminal, line: &str) {
    let answers = || real.tandem(&["log"]).matches("REPLY-").count();
    let before = answers();
    terminal.type_line(line);
    wait_until(&format!("{line} is answered"), || {
        answers() > before && real.json(&["status"])["state"] == "idle"
    });
}

fn enter(real: &Real, harness: &str) -> Terminal {
    real.tandem(&["switch", harness]);
    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, harness);
    terminal
}

/// Picks "Summarize from here" at the last prompt.
fn summarise_last_turn(terminal: &Terminal) {
    terminal.type_line("/rewind");
    terminal.wait_for("(current)");
    terminal.send("\x1b[A");
    terminal.wait_for("  ❯ a detour");
    terminal.send("\r");
    terminal.wait_for("2. Summarize from here");
    // A dialog ignores keys at first.
    wait_until("the choice is made", || {
        terminal.send("\x1b[B");
        terminal.within_a_moment(|screen| screen.contents().contains("❯ 2. Summarize"))
    });
    terminal.send("\r");
    terminal.wait_for("Summarized conversation");
    terminal.send("\x15");
}

fn claudes_commands_and_hooks_give_both_models_the_same(real: &Real) {
    let boilerplate = boilerplate(real, "claude");
    let write = |path: &str, text: &str| append(&real.project.join(".claude").join(path), text);
    let hook = |command| json!([{ "hooks": [{ "type": "command", "command": command }] }]);
    let hooks = json!({ "SessionStart": hook("echo Hello from a hook."),
        "UserPromptSubmit": hook("echo Mind the tests."), "PreToolUse": hook("echo Unsent.") });
    write("settings.json", &json!({ "hooks": hooks }).to_string());
    write("commands/greet.md", "Greet $ARGUMENTS.");
    write("skills/audit/SKILL.md", "---\ndescription: x\ncontext: fork\n---\nAudit $ARGUMENTS.");
    let advice = json!({ "type": "advisor_result", "text": "Test first." });
    let advised = json!([[
        { "item": { "type": "server_tool_use", "id": "srvtoolu_1", "name": "advisor", "input": {} } },
        { "item": { "type": "advisor_tool_result", "tool_use_id": "srvtoolu_1", "content": advice } },
        { "tool": "Bash", "input": { "command": "echo advised" } }]]);
    real.script("advised", &advised);
    real.tandem(&["new"]);
    for prompt in ["#do:advised", "/greet Ada", "/audit the parser", "/init"] {
        real.tandem(&["run", "--on", "claude", prompt]);
    }
    let terminal = enter(real, "claude");
    take_turn(real, &terminal, "/goal make it fast");
    terminal.type_line("/goal clear");
    terminal.wait_for("Goal cleared");
    take_turn(real, &terminal, "/plan a bridge");
    take_turn(real, &terminal, "a detour");
    summarise_last_turn(&terminal);
    leave(&terminal, "claude");
    let differences = differences(real, "claude", &real.native_id("claude"), &boilerplate);
    assert!(differences.is_empty(), "{differences:#?}");
    let seen = real.last_request("codex");
    let counts = ["Test first.", "Mind the tests.", "Unsent.", "a detour"]
        .map(|text| seen.count(text).min(1));
    assert_eq!(counts, [1, 1, 0, 0]);
}

fn codexs_commands_give_both_models_the_same(real: &Real) {
    let boilerplate = boilerplate(real, "codex");
    real.tandem(&["new"]);
    let terminal = enter(real, "codex");
    for line in ["/init", "/review the parser"] {
        take_turn(real, &terminal, line);
    }
    // Codex goes on by itself until the goal is cleared.
    terminal.type_line("/goal make it fast");
    wait_until("the goal is worked on", || real.last_request("codex").count("make it fast") > 0);
    terminal.type_line("/goal clear");
    terminal.wait_for("Goal cleared");
    wait_until("Codex is idle", || real.json(&["status"])["state"] == "idle");
    take_turn(real, &terminal, "/plan a bridge");
    leave(&terminal, "codex");
    let differences = differences(real, "codex", &real.native_id("codex"), &boilerplate);
    assert!(differences.is_empty(), "{differences:#?}");
    assert_eq!(real.last_request("claude").count("/goal make it fast"), 1);
}
