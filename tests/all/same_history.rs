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
    "[tandem] No reply was given",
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
    // Copilot's.
    "<current_datetime>",
    "<shellId",
    "Command:",
    "Created file",
    "File /",
    "Here is a summary of the prior",
    "Some of the conversation history",
    "You were originally given",
    "The user executed a shell command",
    // opencode's and pi's.
    "<path>",
    "Command exited with code",
    "The conversation history before",
    "Edit applied",
    "Edited ",
    "Exited with code",
    "Ran `",
    "Successfully ",
    "The following ",
    "What did we do so far?",
    "Wrote file",
    "[Assistant tool call]",
    "[Tool result]: Edited",
    "[Tool result]: Read file",
    "[Tool result]: Wrote",
    "```",
    // What is left of scrubbed records.
    "[vendor text]",
    "undefined",
];

/// tandem's tag, and those of the steps that opencode 2 quotes beside its summary.
const LABELS: [&str; 4] = ["[via claude-code] ", "[User]: ", "[Assistant]: ", "[Tool result]: "];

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
            let line = LABELS.iter().fold(line, |line, label| line.trim_start_matches(label));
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
    let own = resumed(real, harness, id);
    let foreign = resumed(real, other(harness), &foreign_id);
    let sent: Vec<&str> = before_probe(&foreign).iter().map(|(_, text)| *text).collect();
    let sent = sent.join("\n");
    let mut rest = &sent[..];
    let mut differences = Vec::new();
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
            // A hook's words may stand before the prompt that they come with.
            let has_place = has_place && !phrase.starts_with("Words ");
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

/// Takes a turn with tools, a `!` command and a plain turn, and compares what the two models are
/// sent, before and after a compaction. Claude must get each of `from_hooks` too.
fn compare_a_days_work(real: &Real, harness: &str, from_hooks: &[&str]) {
    let boilerplate = boilerplate(real, harness);
    let compare = |when: &str| {
        let differences = differences(real, harness, &real.native_id(harness), &boilerplate);
        assert!(differences.is_empty(), "{when} the compaction: {differences:#?}");
    };
    let log = || real.tandem(&["log"]);
    real.tandem(&["new"]);
    real.run("claude", &"An earlier turn, long enough to be compacted. ".repeat(20));
    real.run(harness, "use them #do:tools");
    let terminal = enter(real, harness);
    // The sign opens a mode only if it comes as a key of its own.
    terminal.send("!");
    terminal.type_line("echo typed-$((6*7))");
    wait_until("the command has run", || log().contains("typed-42"));
    take_turn(real, &terminal, "after the command");
    leave(&terminal, harness);
    compare("before");
    let seen = real.last_request("claude");
    for words in from_hooks.iter().chain(&["typed-42"]) {
        assert!(seen.count(words) > 0, "{words}");
    }

    // The comparison has taken a turn on each side, with the prompt that it looks for.
    real.tandem(&["new"]);
    real.run("claude", &"An earlier turn, long enough to be compacted. ".repeat(20));
    real.run(harness, "before the summary #do:tools");
    let terminal = enter(real, harness);
    terminal.type_line("/compact");
    wait_until("the summary is there", || real.tandem(&["log", "--json"]).contains("compaction"));
    wait_until("it is idle", || real.json(&["status"])["state"] == "idle");
    take_turn(real, &terminal, "after the summary");
    leave(&terminal, harness);
    compare("after");
}

#[test]
fn real_copilots_hooks_commands_and_compactions_give_both_models_the_same() {
    let real = Real::with(&["claude", "copilot"]);
    let events = ["sessionStart", "userPromptSubmitted", "postToolUse"];
    let hook = |event: &str| {
        let output = json!({ "additionalContext": format!("Words of {event}.") });
        (event.to_owned(), json!([{ "type": "command", "bash": format!("echo '{output}'") }]))
    };
    let hooks = json!({ "version": 1, "hooks": serde_json::Map::from_iter(events.map(hook)) });
    append(&real.home().join(".copilot/hooks/words.json"), hooks.to_string());
    let words = events.map(|event| format!("Words of {event}."));
    compare_a_days_work(&real, "copilot", &words.each_ref().map(String::as_str));
}

#[test]
fn real_pis_extensions_commands_and_compactions_give_both_models_the_same() {
    let real = Real::with(&["claude", "pi"]);
    let extension = r#"export default function (pi) {
        const message = { customType: "words", content: "<system-reminder>Words before a turn.</system-reminder>", display: false };
        pi.on("before_agent_start", () => ({ message }));
        const added = { type: "text", text: "Words after a call." };
        pi.on("tool_result", ({ content }) => ({ content: [...content, added] }));
    }"#;
    append(&real.home().join(".pi/agent/extensions/words.js"), extension);
    let path = real.home().join(".pi/agent/settings.json");
    let mut all: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    all["compaction"] = json!({ "keepRecentTokens": 50 });
    fs::write(path, all.to_string()).unwrap();
    compare_a_days_work(&real, "pi", &["Words before a turn.", "Words after a call."]);
}

#[test]
fn real_opencode_1s_plugins_commands_and_compactions_give_both_models_the_same() {
    let real = Real::with(&["claude", "opencode"]);
    let plugin = r#"export const Words = async () => ({
        "chat.message": async (_, { message, parts }) => {
            const id = `${parts[0].id}z`;
            const about = { id, sessionID: message.sessionID, messageID: message.id };
            parts.push({ ...about, type: "text", text: "<system-reminder>Words before a turn.</system-reminder>", synthetic: true });
        },
        "tool.execute.after": async (_, result) => { result.output += "\nWords after a call."; },
    });"#;
    append(&real.home().join(".config/opencode/plugins/words.js"), plugin);
    compare_a_days_work(&real, "opencode", &["Words before a turn.", "Words after a call."]);
}

#[test]
fn real_opencode_2s_plugins_commands_and_compactions_give_both_models_the_same() {
    let real = Real::with(&["claude", "opencode2"]);
    let plugin = r#"export default { id: "words", setup: ({ tool }) => tool.hook("execute.after", ({ result }) => {
        const added = { type: "text", text: "Words after a call." };
        if (Array.isArray(result?.content)) result.content.push(added);
    }).then(() => {}) };"#;
    append(&real.home().join(".config/opencode/plugins/words.js"), plugin);
    // It asks again until the summary has its headings.
    real.script("summary", &json!([[{ "text": "## Objective\nTo compare the two." }]]));
    real.script_cue("The previous response did not fill", "summary");
    compare_a_days_work(&real, "opencode", &["Words after a call."]);
}
