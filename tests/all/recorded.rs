//! Transcripts that the real CLIs wrote. `cargo test --test record` records them anew.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::on_both_versions;
use crate::real::{Real, Versions, other};
use Step::*;

on_both_versions!(
    every_recording_reads_as_the_conversation_that_took_place,
    every_recording_resumes_in_the_other_harness,
    a_rollout_without_its_base_says_what_is_missing,
);

/// An event that `tandem log` must show. In a text, `*` stands for anything.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// The prompt that plays a turn's script.
    Asked(&'static str),
    /// The answer that ends that script.
    Done(&'static str),
    Prompt(&'static str),
    Answer(&'static str),
    Note(&'static str),
    Summary(&'static str),
    /// A tool's kind and arguments as JSON without quotes, and its output.
    Tool(&'static str, &'static str),
    Failed(&'static str, &'static str),
}

const INTERRUPTED: Step = Note("The user interrupted this turn.");
/// What the model says where no script plays.
const UNSCRIPTED: Step = Answer("REPLY-*");
/// From a rewound turn, an API error and reasoning.
const NOT_CONVERSATION: [&str; 3] = ["regretted", "Refused", "private thought"];

/// Written from the scenarios in `tests/record`.
fn expected(harness: &str, versions: Versions, fixture: &str) -> Vec<Step> {
    // This version asks for a summary without offering tools, and then no script plays.
    let is_old_codex = (harness, versions) == ("codex", Versions::Oldest);
    let summary = |text| Summary(if is_old_codex { "*Scripted conversation*" } else { text });
    match (harness, fixture) {
        (_, "before-rewind") => turns(&["first", "regretted"]),
        (_, "rewind") => turns(&["first", "instead"]),
        (_, "fork") => turns(&["first", "instead", "forked"]),
        (_, "fresh") => turns(&["fresh"]),
        (_, "errors") => vec![
            Asked("limit"),
            Tool("{shell:{command:echo before,*", "before"),
            Asked("outage"),
            Asked("after"),
            Done("after"),
        ],
        (_, "compaction") => {
            let summary = vec![summary("*Done with summary.*")];
            [turns(&["first", "second"]), summary, turns(&["after"])].concat()
        }
        (_, "full-window") => vec![
            Asked("first"),
            Done("first"),
            Asked("full"),
            Tool("{shell:{command:echo one,*", "one"),
            summary("*REPLY-*"),
            UNSCRIPTED,
        ],
        ("claude", _) => expected_of_claude(fixture),
        _ => expected_of_codex(versions, fixture),
    }
}

fn turns(names: &[&'static str]) -> Vec<Step> {
    names.iter().flat_map(|name| [Asked(name), Done(name)]).collect()
}

fn expected_of_claude(fixture: &str) -> Vec<Step> {
    match fixture {
        "tools" => vec![
            Asked("work"),
            Answer("Two at once."),
            Tool("{shell:{command:echo one,*", "one"),
            Failed("{shell:{command:echo two; exit 3,*", "two [exit 3]"),
            Tool("{write:{path:*a.txt,content:old\\n}}", "*"),
            Tool("{edit:{path:*a.txt,*[-old,+new]*", "*"),
            Failed("*a.txt*absent*", "*not found*"),
            Tool("{read:{path:*pixel.png,*", "*[image]"),
            Done("work"),
        ],
        "services" => vec![
            Asked("services"),
            Tool("{plan:{steps:[{text:Look,status:pending}]}}", "*"),
            Tool("{plan:{steps:[{text:Look,status:completed}]}}", "*"),
            Tool("{other:{name:mcp__demo__shout,input:{text:hello}}}", "HELLO"),
            Tool("{other:{name:WebSearch,*", "*Done with search.*"),
            Tool("{other:{name:Agent,*", "*Done with scout.*"),
            Done("services"),
        ],
        "input" => vec![
            Prompt("@notes.txt Now #do:file."),
            Note("/project/notes.txt*Words in the notes."),
            Done("file"),
            Prompt("[Image #1]*Look at this. [image]"),
            UNSCRIPTED,
            Prompt("/greet Ada"),
            Note("*Greet Ada #do:greet."),
            Done("greet"),
            Note("The user ran*echo typed-$((6*7))\ntyped-42"),
            UNSCRIPTED,
        ],
        "interrupts" => vec![
            Asked("stopped"),
            Failed("{shell:{command:touch running; sleep 60,*", "*"),
            INTERRUPTED,
            Asked("denied"),
            Failed("{write:{path:*a.txt,*", "The user doesn't want to proceed*"),
            INTERRUPTED,
            Asked("held"),
            Tool("{shell:{command:touch started;*", "released"),
            Asked("queued"),
            Done("queued"),
        ],
        "questions" => vec![
            Asked("question"),
            Tool("{other:{name:AskUserQuestion,*Which colour?*", "*Which colour?*Red*"),
            Done("question"),
            Asked("think"),
            Done("think"),
            Asked("plan"),
            Tool("{write:{path:/project/plans/*,content:Paint it red.}}", "*"),
            Tool("{other:{name:ExitPlanMode,*", "*approved*Paint it red."),
            Answer("*"),
        ],
        "background" => vec![
            Asked("command"),
            Tool("{shell:{command:touch started;*", "*background*"),
            Done("command"),
            Note("A background task reported:*completed*"),
            UNSCRIPTED,
            Asked("agent"),
            Tool("{other:{name:Agent,*", "*launched*"),
            Done("agent"),
            Note("A background task reported:*The scout's report."),
            UNSCRIPTED,
        ],
        "cd" => vec![
            Asked("first"),
            Done("first"),
            Note("*working directory is now /project/sub."),
            Asked("moved"),
            Tool("{shell:{command:pwd,*", "/project/sub"),
            Done("moved"),
        ],
        "worktree" => vec![
            Asked("move"),
            Tool("{other:{name:EnterWorktree,*", "*"),
            Note("*working directory is now /project/.claude/worktrees/side."),
            Tool("{shell:{command:pwd,*", "/project/.claude/worktrees/side"),
            Done("move"),
        ],
        _ => panic!("Claude's recording {fixture:?} has no expectation"),
    }
}

fn expected_of_codex(versions: Versions, fixture: &str) -> Vec<Step> {
    match fixture {
        "tools-code" | "tools-plain" => vec![
            Asked("work"),
            Answer("Two at once."),
            Tool("{shell:{command:echo one,*", "one"),
            Failed("{shell:{command:sleep 1; echo two; exit 3,*", "two [exit 3]"),
            Tool("{write:{path:/project/a.txt,content:old\\n}}", "*"),
            Tool("{edit:{path:/project/a.txt,*[-old,+new]*moved_to:/project/b.txt}}", "*"),
            Failed("*b.txt*absent*", "*verification failed*"),
            Tool("{delete:{path:/project/b.txt}}", "*"),
            Tool("*/project/pixel.png*", "*[image]"),
            Done("work"),
        ],
        "services" => vec![
            Asked("services"),
            Tool("{plan:{steps:[{text:Look,status:completed}]}}", "*"),
            Tool("{other:{name:mcp__demo__shout,input:{text:hello}}}", "HELLO"),
            Tool("{other:*rust pty*", "*"),
            Tool("{other:{name:spawn_agent,*", "*"),
            Tool("{other:{name:wait_agent,*", "*"),
            Note("A background task reported:*Sender: /root/scout*REPLY-*"),
            Done("services"),
        ],
        "refused-script" => vec![
            Asked("imitate"),
            Failed("*echo one*echo two*", "unsupported custom tool call: exec"),
            Tool("{shell:{command:echo three,*", "three"),
            Done("imitate"),
        ],
        "migrated" => vec![
            Asked("legacy"),
            Tool("{shell:{command:echo one,*", "one"),
            Tool("{write:{path:/project/a.txt,content:old\\n}}", "*"),
            Done("legacy"),
            Asked("after"),
            Done("after"),
        ],
        "input" => vec![
            Prompt("[Image #1]*Now #do:image. [image]"),
            Done("image"),
            Prompt("Use $greet please."),
            Note("The user invoked a skill:*Greet Ada."),
            UNSCRIPTED,
            Note("The user ran*echo typed-$((6*7))\n*typed-42"),
        ],
        "interrupts" => vec![
            Asked("stopped"),
            Answer("Starting."),
            INTERRUPTED,
            Asked("denied"),
            Failed("{shell:{command:touch a.txt,*", "*"),
            INTERRUPTED,
            Asked("held"),
            Answer("Holding."),
            Asked("steered"),
            Done("steered"),
        ],
        "questions" => vec![
            Asked("question"),
            Tool("{other:{name:request_user_input,*Which colour?*", "*Red*"),
            Answer("*Paint it red.*"),
            Prompt("Implement the plan."),
            UNSCRIPTED,
        ],
        "async-question" => vec![
            Asked("question"),
            Answer("*Which colour?*Red*Blue*"),
            Prompt("Which colour? Red"),
            UNSCRIPTED,
        ],
        // This version records nothing when a command ends unobserved.
        "background" if versions == Versions::Oldest => vec![
            Asked("command"),
            Tool("{shell:{command:touch started;*", "*had not finished*"),
            Done("command"),
            Asked("later"),
            Tool("{shell:{command:touch go; sleep 1,*", ""),
            Done("later"),
            Note("These background commands no longer run*touch started;*"),
        ],
        "background" => vec![
            Asked("command"),
            Tool("{shell:{command:touch started;*", "*had not finished*"),
            Done("command"),
            Asked("later"),
            Note("An earlier command has ended with exit code 0: touch started;*\nreleased"),
            Tool("{shell:{command:touch go; sleep 1,*", ""),
            Done("later"),
        ],
        _ => panic!("Codex's recording {fixture:?} has no expectation"),
    }
}

impl Step {
    fn pattern(self) -> String {
        match self {
            Asked(name) => format!("prompt: Now #do:{name}."),
            Done(name) => format!("answer: Done with {name}."),
            Prompt(text) => format!("prompt: {text}"),
            Answer(text) => format!("answer: {text}"),
            Note(text) => format!("note: {text}"),
            Summary(text) => format!("compaction: {text}"),
            Tool(call, output) => format!("tool {call}: {output}"),
            Failed(call, output) => format!("failed tool {call}: {output}"),
        }
    }

    /// The pattern of its text, if the next model must get it once in the user's role.
    fn as_prompt(self) -> Option<String> {
        match self {
            Asked(name) => Some(format!("Now #do:{name}.")),
            Prompt(text) | Summary(text) => Some(text.trim_end_matches(" [image]").to_owned()),
            _ => None,
        }
    }
}

/// An event of the log, in the form of [`Step::pattern`].
fn describe(event: &Value) -> String {
    let failed = if event["failed"] == true { "failed " } else { "" };
    let call = event.get("call").map(|call| format!(" {call}").replace('"', ""));
    let kind = event["kind"].as_str().unwrap();
    let text = event["text"].as_str().unwrap().trim();
    let images = " [image]".repeat(event["images"].as_array().unwrap().len());
    let exit = event["exit_code"].as_i64().filter(|&code| code != 0);
    let exit = exit.map(|code| format!(" [exit {code}]")).unwrap_or_default();
    format!("{failed}{kind}{}: {text}{images}{exit}", call.unwrap_or_default())
}

fn fits(text: &str, pattern: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return text == pattern };
    text.strip_prefix(start).is_some_and(|rest| {
        (0..=rest.len()).any(|skipped| rest.get(skipped..).is_some_and(|rest| fits(rest, pattern)))
    })
}

pub fn folder(real: &Real, harness: &str) -> PathBuf {
    let compat: toml_edit::DocumentMut = include_str!("../../compat.toml").parse().unwrap();
    let version = compat[harness]["tested"][real.versions as usize].as_str().unwrap();
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(format!("tests/fixtures/recorded/{harness}-{version}"))
}

/// Imports each recording of these versions, and gathers the faults that `check` finds.
fn faults(real: &Real, check: impl Fn(&str, &[Step]) -> Option<String>) -> Vec<String> {
    let mut faults = Vec::new();
    for harness in ["claude", "codex"] {
        for file in fs::read_dir(folder(real, harness)).unwrap() {
            let file = file.unwrap().path();
            let steps =
                expected(harness, real.versions, file.file_stem().unwrap().to_str().unwrap());
            real.tandem(&["import", file.to_str().unwrap()]);
            let fault = check(harness, &steps);
            faults.extend(fault.map(|fault| format!("{}: {fault}", file.display())));
        }
    }
    faults
}

fn every_recording_reads_as_the_conversation_that_took_place(real: &Real) {
    let faults = faults(real, |_, steps| {
        let log = real.json(&["log"]);
        let read: Vec<String> = log.as_array().unwrap().iter().map(describe).collect();
        let wanted: Vec<String> = steps.iter().map(|step| step.pattern()).collect();
        let quarantine = real.json(&["quarantine"]);
        let is_right = read.len() == wanted.len()
            && read.iter().zip(&wanted).all(|(text, pattern)| fits(text, pattern))
            && quarantine.as_array().unwrap().is_empty();
        (!is_right)
            .then(|| format!("expected {wanted:#?}, read {read:#?}, quarantined {quarantine}"))
    });
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn every_recording_resumes_in_the_other_harness(real: &Real) {
    let faults = faults(real, |harness, steps| {
        // This also fails on a broken rule of the API.
        let seen = real.run(other(harness), "next");
        let summary = steps.iter().rposition(|step| matches!(step, Summary(_)));
        let kept = &steps[summary.unwrap_or(0)..];
        let prompts = seen.texts("user");
        let is_sent_once = |pattern: String| {
            prompts.iter().filter(|prompt| fits(prompt, &format!("*{pattern}*"))).count() == 1
        };
        let images = kept.iter().filter(|step| step.pattern().ends_with("[image]")).count();
        let is_left_out = |text: &&str| {
            seen.count(text) == 0 || steps.iter().any(|step| step.pattern().contains(text))
        };
        let is_right = kept.iter().filter_map(|step| step.as_prompt()).all(is_sent_once)
            && seen.fields("image", "media_type").len() == images
            && NOT_CONVERSATION.iter().all(is_left_out);
        let sent = seen.history.iter().filter(|step| step["kind"] != "system");
        let sent: Vec<String> = sent.map(Value::to_string).collect();
        (!is_right).then(|| format!("expected {kept:?}, sent\n{}", sent.join("\n")))
    });
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn a_rollout_without_its_base_says_what_is_missing(real: &Real) {
    fs::copy(folder(real, "codex").join("rewind.jsonl"), real.project.join("alone.jsonl")).unwrap();
    if real.versions == Versions::Newest {
        assert!(real.failure(&["import", "alone.jsonl"]).contains("put that file beside it"));
    } else {
        // This version copies the history, and so needs no base.
        real.tandem(&["import", "alone.jsonl"]);
        assert_eq!(real.json(&["log"])[0]["text"], "Now #do:first.");
    }
}
