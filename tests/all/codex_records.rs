//! Codex's less common records, and what the other side gets of them.

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, prompt, records, result, turns, untagged};
use crate::regressions::fork_before;
use crate::world::append;

type Line = (&'static str, Value);

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

fn message(role: &str, text: &str) -> Line {
    let content = json!([{ "type": "input_text", "text": text }]);
    ("response_item", json!({ "type": "message", "role": role, "content": content }))
}

fn labelled(role: &str, kind: &str, text: &str) -> Line {
    let mut line = message(role, text);
    line.1["internal_chat_message_metadata_passthrough"] = json!({ "content_item_kinds": [kind] });
    line
}

fn shown(kind: &str, text: &str) -> Line {
    ("event_msg", json!({ "type": kind, "message": text }))
}

fn asked(text: &str) -> Vec<Line> {
    vec![message("user", text), shown("user_message", text)]
}

fn said(text: &str) -> Vec<Line> {
    vec![shown("agent_message", text), message("assistant", text)]
}

fn named_output(name: &str, text: &str) -> Line {
    ("response_item", json!({ "type": "function_call_output", "name": name, "output": text }))
}

fn started(id: &str) -> Line {
    ("event_msg", json!({ "type": "task_started", "turn_id": id }))
}

fn rolled_back(turns: u64) -> Line {
    ("event_msg", json!({ "type": "thread_rolled_back", "num_turns": turns }))
}

fn turn(fake: &Fake, parts: &[Vec<Line>]) {
    let start = started(&uuid::Uuid::new_v4().to_string());
    let end = json!({ "type": "task_complete" });
    fake.codex_writes(&[vec![start], parts.concat(), vec![("event_msg", end)]].concat());
}

/// Each event as its turn, kind and text. Nothing may be in quarantine.
fn log(fake: &Fake) -> Vec<String> {
    fake.tandem(&["sync"]);
    assert_eq!(fake.json(&["status"])["quarantined"], 0);
    let line = |event: &Value| {
        let [kind, text] = ["kind", "text"].map(|field| event[field].as_str().unwrap());
        format!("{} {kind}: {text}", event["turn"])
    };
    fake.json(&["log"]).as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_goal_is_asked_for_once_and_each_turn_toward_it_says_so() {
    let context = |source: &str, text: &str| {
        message(
            "user",
            &format!(
                "<codex_internal_context source=\"{source}\">\n{text}\n</codex_internal_context>"
            ),
        )
    };
    let repeated = context("goal", "Continue working.\n<objective>\na &lt; b\n</objective>");
    let bare = context("goal", "Continue working.");
    for (first, later) in [
        (vec![named_output("goal_objective", "a < b"), bare.clone()], bare),
        (vec![repeated.clone()], repeated),
    ] {
        let fake = Fake::paired();
        fake.turn("claude", "before");
        fake.tandem(&["sync"]);
        fake.codex_writes(&[context("user_goal", "User set the goal: \"a < b\"")]);
        turn(&fake, &[first, said("one")]);
        turn(&fake, &[vec![later], said("two")]);
        fake.codex_writes(&[context("user_goal", "User cleared the goal.")]);
        let expected = [
            "2 prompt: /goal a < b",
            "2 answer: one",
            "3 note: Codex went on toward the goal. a < b",
            "3 answer: two",
            "3 note: Codex told its model:\nUser cleared the goal.",
        ];
        assert_eq!(log(&fake)[2..], expected);
    }
}

#[test]
fn what_the_model_is_told_is_carried_unless_it_is_filler() {
    let fake = Fake::paired();
    let set_up = vec![
        message("developer", "You are an agent."),
        message("user", "<environment_context>\nx\n</environment_context>"),
        labelled("developer", "hooks.additional_context", "at the start"),
    ];
    let told = vec![
        message("developer", "from a hook"),
        message("developer", "<permissions instructions>x</permissions instructions>"),
        labelled("developer", "current_time.reminder", "It is noon."),
        message("user", "<novelty>new</novelty>"),
        named_output("board", "a post"),
        message("assistant", "never shown"),
    ];
    let blocked = message("user", "<hook_prompt hook_run_id=\"1\">test &amp; lint</hook_prompt>");
    turn(&fake, &[set_up, asked("go"), told, vec![blocked], said("done")]);
    let expected = [
        "1 note: A hook told the model:\nat the start",
        "1 prompt: go",
        "1 note: Codex told its model:\nfrom a hook",
        "1 note: Codex told its model:\n<novelty>new</novelty>",
        "1 note: Codex gave its model this from board:\na post",
        "1 answer: never shown",
        "1 note: Stop hook feedback:\ntest & lint",
        "1 answer: done",
    ];
    assert_eq!(log(&fake), expected);
}

#[test]
fn a_generated_image_and_a_search_arrive_once_with_or_without_an_event() {
    let fake = Fake::paired();
    let image =
        json!({ "type": "image_generation_call", "revised_prompt": "a dot", "result": PIXEL });
    let call = |query| {
        ("response_item", json!({ "type": "web_search_call", "action": { "query": query } }))
    };
    let event = |query| ("event_msg", json!({ "type": "web_search_end", "query": query }));
    let searches = vec![event("a"), call("a"), call("b"), event("b"), call("c")];
    turn(&fake, &[asked("draw"), vec![("response_item", image)], searches]);
    assert_eq!(log(&fake).len(), 5);
    let log = fake.json(&["log"]);
    assert_eq!(log[1]["call"]["other"]["input"]["prompt"], "a dot");
    assert_eq!(
        [2, 3, 4].map(|at| log[at]["call"]["other"]["input"]["query"].clone()),
        ["a", "b", "c"]
    );
    assert!(std::fs::read_to_string(fake.native_file("claude")).unwrap().contains(PIXEL));
}

#[test]
fn a_plan_stands_where_the_model_put_it() {
    for (before, after, expected) in [
        ("Lead.\n", "", &["Lead.", "Plan."][..]),
        ("", "Then.", &["Plan.", "Then."]),
        ("Lead.\n", "Then.", &["Lead.", "Plan.", "Then."]),
    ] {
        let fake = Fake::paired();
        let plan = json!({ "type": "item_completed", "item": { "type": "Plan", "text": "Plan." } });
        let reply = vec![
            ("event_msg", plan),
            shown("agent_message", &format!("{before}{after}")),
            message(
                "assistant",
                &format!("{before}<proposed_plan>\nPlan.\n</proposed_plan>\n{after}"),
            ),
        ];
        turn(&fake, &[asked("plan"), reply]);
        let texts: Vec<String> =
            log(&fake).iter().map(|line| line.replace("1 answer: ", "").trim().into()).collect();
        assert_eq!(texts[1..], *expected);
    }
}

#[test]
fn a_reviews_request_comes_once_and_a_repeated_prompt_twice() {
    let fake = Fake::paired();
    let review = vec![
        shown("user_message", "review"),
        shown("user_message", "review"),
        message("user", "<user_action>\n<results>fine</results>\n</user_action>\n"),
        message("assistant", "fine"),
        shown("agent_message", "fine"),
    ];
    turn(&fake, &[review]);
    turn(&fake, &[asked("yes"), asked("yes")]);
    assert_eq!(
        log(&fake),
        ["1 prompt: review", "1 answer: fine", "2 prompt: yes", "2 prompt: yes"]
    );
}

#[test]
fn answers_written_for_codex_have_a_phase() {
    let fake = Fake::paired();
    let work = [prompt("go"), answer("Looking."), bash("ls"), result("ls", "a"), answer("Done.")];
    fake.claude_writes(&work);
    fake.turn("claude", "again");
    fake.tandem(&["sync"]);
    let lines = records(&fake.native_file("codex"));
    let answers =
        lines.iter().map(|line| &line["payload"]).filter(|item| item["role"] == "assistant");
    let phases: Vec<&Value> = answers.map(|item| &item["phase"]).collect();
    assert_eq!(phases, ["commentary", "final_answer", "final_answer"]);
}

#[test]
fn a_rollback_drops_only_what_codex_drops() {
    let fake = Fake::paired();
    fake.turn("codex", "one");
    fake.codex_writes(&[message("user", "put in by a client"), rolled_back(1)]);
    fake.turn("codex", "gone");
    fake.codex_writes(&[rolled_back(1)]);
    turn(&fake, &[vec![named_output("goal_objective", "aim")], said("re: /goal aim")]);
    fake.codex_writes(&[rolled_back(0)]);
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("claude")), turns(&["one", "/goal aim"]));
}

#[test]
fn a_turn_that_starts_twice_loses_nothing() {
    let fake = Fake::paired();
    let again = || vec![started("t")];
    fake.codex_writes(&[again(), asked("go"), said("first"), again(), said("second")].concat());
    assert_eq!(log(&fake), ["1 prompt: go", "1 answer: first", "1 answer: second"]);
}

#[test]
fn an_index_that_names_an_earlier_file_is_no_rewind() {
    let fake = Fake::paired();
    ["one", "gone"].iter().for_each(|text| fake.turn("codex", text));
    let id = fake.native_id("codex");
    let first = fake.native_file("codex");
    fork_before(&fake, "gone");
    fake.turn("codex", "two");
    fake.turn("claude", "three");
    fake.tandem(&["sync"]);
    let index = rusqlite::Connection::open(fake.home().join(".codex/state_5.sqlite")).unwrap();
    index.execute("UPDATE threads SET rollout_path = ?", [first.to_str()]).unwrap();
    fake.tandem(&["sync"]);
    for harness in ["claude", "codex"] {
        let mut history = untagged(fake.history(harness));
        history.sort();
        assert_eq!(history, ["one", "re: one", "re: three", "re: two", "three", "two"]);
    }
    assert_ne!(fake.native_id("codex"), id, "Codex would resume that thread from its first file");
}

#[test]
fn repeated_ordinals_do_not_move_the_point_of_an_edit() {
    let fake = Fake::new();
    let line = |ordinal: u64, (kind, payload): Line| {
        format!("{}\n", json!({ "ordinal": ordinal, "type": kind, "payload": payload }))
    };
    let meta = |base: Value| {
        ("session_meta", json!({ "id": "t", "cwd": fake.project, "history_base": base }))
    };
    let prompts = [(1, "one"), (2, "two"), (3, "three"), (2, "four")];
    let prompts = prompts.map(|(ordinal, text)| line(ordinal, shown("user_message", text)));
    let kept = line(0, meta(Value::Null)) + &prompts.concat();
    let base =
        json!({ "thread_id": "t", "end_ordinal_exclusive": 3, "end_byte_offset": kept.len() });
    append(&fake.project.join("base.jsonl"), kept + &line(3, shown("user_message", "gone")));
    append(&fake.project.join("edit.jsonl"), line(3, meta(base)));
    fake.tandem(&["import", "edit.jsonl"]);
    assert_eq!(log(&fake), ["1 prompt: one", "2 prompt: two", "3 prompt: three", "4 prompt: four"]);
}

#[test]
fn an_old_goal_that_a_fork_brings_to_light_is_no_new_request() {
    let fake = Fake::paired();
    turn(&fake, &[vec![("passed_over", named_output("goal_objective", "aim").1)], said("done")]);
    ["two", "gone"].iter().for_each(|text| fake.turn("codex", text));
    fake.tandem(&["sync"]);
    // As if an earlier version had not read that record.
    let (fork, _) = fork_before(&fake, "gone");
    let lines = std::fs::read_to_string(&fork).unwrap();
    std::fs::write(&fork, lines.replace("passed_over", "response_item")).unwrap();
    fake.turn("codex", "three");
    let log = log(&fake);
    assert!(log[3].contains("note: This prompt belongs") && log[3].ends_with("aim"), "{log:?}");
    assert!(log.len() == 6 && log[4].ends_with("prompt: three"), "{log:?}");
}

/// What `log` has of the last command of a script that prints only its output, and took this long.
fn refused_command(script: &str, seconds: f64, items: &[Line]) -> Value {
    let fake = Fake::paired();
    let call =
        json!({ "type": "custom_tool_call", "call_id": "c", "name": "exec", "input": script });
    let header = format!("Script completed\nWall time {seconds:.1} seconds\nOutput:\n");
    let parts =
        [&header, "Read-only file system"].map(|it| json!({ "type": "input_text", "text": it }));
    let output = json!({ "type": "custom_tool_call_output", "call_id": "c", "output": parts });
    let steps = [&[("response_item", call)], items, &[("response_item", output)]].concat();
    turn(&fake, &[asked("commit"), steps, said("done")]);
    let log = fake.json(&["log"]);
    log.as_array().unwrap().iter().rfind(|event| event["kind"] == "tool").unwrap().clone()
}

#[test]
fn a_command_that_was_over_before_its_wait_and_left_no_item_has_failed() {
    let commit = "text((await tools.exec_command({cmd: 'git commit'})).output);";
    let item = json!({ "type": "CommandExecution", "id": "exec-1", "command": ["sh", "-c", "make"],
        "status": "completed", "exit_code": 0, "duration": { "secs": 20, "nanos": 0 } });
    let make = ("event_msg", json!({ "type": "item_completed", "item": item }));
    let both = format!("await tools.exec_command({{cmd: 'make', yield_time_ms: 30000}}); {commit}");
    for event in [refused_command(commit, 0.3, &[]), refused_command(&both, 20.4, &[make])] {
        assert_eq!(event["text"], "Read-only file system");
        assert_eq!(event["failed"], true);
    }
}

#[test]
fn a_command_that_has_used_up_its_wait_is_unfinished() {
    for (options, seconds) in [("", 10.2), (", yield_time_ms: 500", 0.7)] {
        let script = format!("text((await tools.exec_command({{cmd: 'serve'{options}}})).output);");
        let event = refused_command(&script, seconds, &[]);
        assert!(event["text"].as_str().unwrap().contains("had not finished"), "{event}");
    }
}
