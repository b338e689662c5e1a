//! `export`, its import, `move` and `forget`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, prompt, result, turns, untagged};
use crate::finding::in_folder;
use crate::real::{Real, leave, wait_for_tui};
use crate::world::{TANDEM, World, token};

/// Version 1, which every later release must open.
const FIRST_VERSION: &str = include_str!("../fixtures/export-1.jsonl");

fn said(world: &World) -> Vec<String> {
    let log = world.json(&["log"]);
    let entries = log.as_array().unwrap().iter().filter(|it| it["kind"] != "note");
    entries
        .map(|it| format!("{} {} {}", it["turn"], it["harness"], it["text"]).replace('"', ""))
        .collect()
}

fn saved(fake: &Fake, text: &str) -> String {
    let path = fake.home().join("export.jsonl");
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn real_a_plain_conversation_is_found_resumed_exported_and_continued_elsewhere() {
    let real = Real::with(&["claude", "codex"]);
    real.plain_turn("codex", None, "the billing webhook drops events #do:tools");
    let elsewhere = in_folder(&real, "elsewhere");
    let hit = elsewhere.json(&["search", "Webhook", "billing"])[0].take();
    assert_eq!(hit["harness"], "codex");
    assert_eq!(hit["project"], json!(real.project));
    let resume = ["resume", hit["id"].as_str().unwrap(), "--active", "claude"];
    let terminal = crate::pty::Terminal::spawn(elsewhere.command(TANDEM, &resume));
    wait_for_tui(&terminal, "claude");
    let before = real.say(&terminal, "claude", "then retry them");
    leave(&terminal, "claude");
    let file = real.tandem(&["export", "-o", "../taken.jsonl"]);

    let fresh = Real::with(&["codex", "pi"]);
    fresh.add_config("harnesses = ['codex', 'pi']");
    fresh.tandem(&["import", real.project.join(file.trim()).to_str().unwrap()]);
    let terminal = fresh.terminal(&["resume"]);
    wait_for_tui(&terminal, "codex");
    let seen = fresh.say(&terminal, "codex", "and log them");
    seen.assert_count("drops events", 1);
    seen.assert_count("then retry them", 1);
    seen.assert_count("and log them", 1);
    assert!(!before.calls().is_empty());
    assert_eq!(seen.calls().len(), before.calls().len());
    assert_eq!(seen.texts("assistant").len(), before.texts("assistant").len() + 1);
    assert_eq!(said(&fresh)[..said(&real).len()], said(&real));
}

fn with_a_token_in_two_events() -> Fake {
    let fake = Fake::paired();
    fake.claude_writes(&[prompt(&token()), bash("env"), result("env", &token()), answer("seen")]);
    fake
}

#[test]
fn an_export_masks_credentials_unless_asked() {
    let fake = with_a_token_in_two_events();
    assert!(!fake.tandem(&["export"]).contains(&token()[..12]));
    assert_eq!(fake.tandem(&["export", "--keep-credentials"]).matches(&token()).count(), 2);
    assert_eq!(fake.json(&["export", "-o", "out"])["masked"], 2);
}

#[test]
fn an_export_overwrites_no_file() {
    let fake = with_a_token_in_two_events();
    fake.tandem(&["export", "-o", "out"]);
    assert!(fake.failure(&["export", "-o", "out"]).contains("choose another file"));
}

#[test]
fn importing_an_export_twice_gives_one_session() {
    let fake = with_a_token_in_two_events();
    fake.tandem(&["export", "-o", "out"]);
    let other = Fake::new();
    let import =
        || other.json(&["import", fake.project.join("out").to_str().unwrap()])["id"].take();
    assert_eq!(import(), import());
    assert_eq!(said(&other).len(), 3);
}

#[test]
fn the_first_version_opens_however_it_was_saved() {
    let windows = format!("\u{feff}{}\r\n", FIRST_VERSION.replace('\n', "\r\n\r\n"));
    for text in [FIRST_VERSION, &windows, FIRST_VERSION.trim_end()] {
        let fake = Fake::new();
        let status = fake.json(&["import", &saved(&fake, text)]);
        assert_eq!(status["cwd"], json!(fake.project));
        assert_eq!(status["title"], "Retries");
        assert_eq!(
            said(&fake),
            [
                "1 claude before the clear",
                "2 codex add retries",
                "2 codex built",
                "2 codex done",
                "2 claude retries were added"
            ]
        );
        let again = fake.tandem(&["export"]);
        FIRST_VERSION
            .lines()
            .filter(|it| !it.starts_with("{\"end"))
            // A line may have gained a field at its end.
            .map(|line| line.trim_end_matches('}'))
            .for_each(|line| assert!(again.contains(line), "{line}"));
    }
}

/// Runs a line of bash in which `tandem` is a command, and returns its stderr.
fn in_shell(fake: &Fake, line: &str) -> String {
    let script = format!(r#"tandem() {{ "$0" "$@"; }}; {line}"#);
    let output = fake.command("bash", &["-c", &script, TANDEM]).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn an_export_opens_compressed_piped_or_laid_out_anew() {
    let values = FIRST_VERSION.lines().map(|line| serde_json::from_str(line).unwrap());
    let values: Vec<Value> = values.collect();
    let indented: String = values.iter().map(|value| format!("{value:#}\n")).collect();
    let packed = zstd::encode_all(FIRST_VERSION.as_bytes(), 0).unwrap();
    for (bytes, line) in [
        (FIRST_VERSION.into(), "gzip file; tandem import file.gz"),
        (FIRST_VERSION.into(), "gzip <file | tandem import -"),
        (FIRST_VERSION.into(), "tandem import <(cat file)"),
        (FIRST_VERSION.into(), "tandem import file; tandem export | tandem import -"),
        (packed, "tandem import file"),
        (indented.into_bytes(), "tandem import file"),
        (format!("{:#}", json!(values)).into_bytes(), "tandem import file"),
    ] {
        let fake = Fake::new();
        fs::write(fake.project.join("file"), bytes).unwrap();
        let told = in_shell(&fake, line);
        assert!(!told.contains("error"), "{line}: {told}");
        assert_eq!(said(&fake).len(), 5, "{line}");
    }
}

#[test]
fn a_transcript_that_is_piped_outlasts_its_pipe() {
    for (author, other) in [("claude", "codex"), ("codex", "claude")] {
        let source = Fake::paired();
        source.turn(author, "one");
        let fake = Fake::new();
        fs::copy(source.native_file(author), fake.project.join("file")).unwrap();
        in_shell(&fake, "gzip <file | tandem import -");
        fake.tandem(&["doctor"]);
        for harness in [author, other] {
            assert_eq!(untagged(fake.history(harness)), turns(&["one"]));
        }
    }
}

#[test]
fn a_form_that_cannot_be_imported_is_named() {
    let fake = Fake::new();
    let wide = "\u{feff}{\"tandem_export\":1}".encode_utf16().flat_map(u16::to_le_bytes);
    for (bytes, cause) in [
        (wide.collect(), "in UTF-16"),
        (b"\xfd7zXZ\0".to_vec(), "compressed with xz"),
        (b"PK\x03\x04".to_vec(), "a zip archive"),
        (b"\x1f\x8b\x08".to_vec(), "cannot read file"),
        (format!("{:#}", prompt("one")).into_bytes(), "pretty-printed"),
        (Vec::new(), "is empty"),
    ] {
        fs::write(fake.project.join("file"), bytes).unwrap();
        let error = fake.failure(&["import", "file"]);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_call_with_millions_of_values_is_refused_before_it_is_parsed() {
    let fake = Fake::new();
    let tool = json!({ "other": { "name": "sum", "input": "NUMBERS" } });
    let outcome = json!({ "output": { "text": "" }, "failed": false });
    let entry = json!({ "entry": { "harness": "claude", "at": "2026-01-01T00:00:00Z",
        "opens_turn": true, "event": { "tool": { "tool": tool, "outcome": outcome } } } });
    let numbers = format!("[{}1]", "1,".repeat(4_000_000));
    let entry = entry.to_string().replace(r#""NUMBERS""#, &numbers);
    let file = saved(&fake, &format!("{{\"tandem_export\":1}}\n{entry}\n{{\"end\":1}}"));
    assert!(fake.failure(&["import", &file]).contains("line 2 has more values"));
    assert_eq!(fake.json(&["sessions"]), json!([]));
}

#[test]
fn a_conversation_from_before_a_clear_is_a_hit_of_its_own() {
    let fake = Fake::new();
    fake.tandem(&["import", &saved(&fake, FIRST_VERSION)]);
    assert_eq!(fake.json(&["search", "clear", "retries"]), json!([]));
    fake.tandem(&[
        "resume",
        fake.json(&["search", "clear"])[0]["id"].as_str().unwrap(),
        "--active",
        "claude",
    ]);
    assert_eq!(fake.history("claude")[0], "before the clear");
}

#[test]
fn a_damaged_export_is_refused_whole() {
    let fake = Fake::new();
    let lines = Vec::from_iter(FIRST_VERSION.lines());
    for (text, cause) in [
        (lines[..4].join("\n"), "its end is missing"),
        ([&lines[..4], &lines[5..]].concat().join("\n"), "added to it or removed"),
        (FIRST_VERSION.repeat(2), "added to it or removed"),
        (FIRST_VERSION.replacen("\"at\"", "at", 1), "line 3 is damaged"),
        (FIRST_VERSION.replacen(":1}", ":2}", 1), "upgrade tandem"),
    ] {
        let error = fake.failure(&["import", &saved(&fake, &text)]);
        assert!(error.contains(cause), "{error}");
    }
    let huge = saved(&fake, FIRST_VERSION);
    fs::File::options().write(true).open(&huge).unwrap().set_len(3 << 30).unwrap();
    assert!(fake.failure(&["import", &huge]).contains("over 2 GiB"));
    assert_eq!(fake.json(&["sessions"]), json!([]));
}

#[test]
fn a_session_follows_its_project_and_resume_offers_that() {
    let mut fake = Fake::paired();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    fake.turn("codex", "two");
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    let mut rename = |name: &str| {
        let new = fake.project.with_file_name(name);
        fs::rename(&fake.project, &new).unwrap();
        fake.world.project = new;
        World { env: fake.env.clone(), project: fake.project.clone() }
    };
    let second = rename("second");
    assert!(second.failure(&["resume"]).contains(&format!("`tandem move --session {id} .`")));
    second.tandem(&["move", "."]);
    assert_eq!(second.json(&["status"])["cwd"], json!(second.project));
    rename("third");
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("[y/N]");
    terminal.send("y\r");
    terminal.wait_for("claude>");
    assert!(fake.native_file("claude").parent().unwrap().to_str().unwrap().ends_with("third"));
    for harness in ["claude", "codex"] {
        let mut history = untagged(fake.history(harness));
        history.retain(|line| !line.starts_with("[tandem]"));
        assert_eq!(history, turns(&["one", "two"]));
    }
}

#[test]
fn real_each_harness_works_in_the_folder_that_the_project_has_moved_to() {
    let real = Real::with_three();
    real.tandem(&["new"]);
    real.run("claude", "before the move");
    let new = real.project.with_file_name("renamed");
    fs::rename(&real.project, &new).unwrap();
    let moved = in_folder(&real, "renamed");
    moved.tandem(&["move", "."]);
    for harness in ["claude", "codex", "opencode"] {
        moved.tandem(&["run", "--on", harness, "where?"]);
        let seen = real.last_request(harness);
        seen.assert_count("before the move", 1);
        seen.assert_count("has moved from", 1);
        assert!(seen.body.to_string().matches(new.to_str().unwrap()).count() > 1, "{harness}");
    }
    assert!(!real.project.exists());
}

#[test]
fn forget_names_the_native_sessions_that_stay() {
    let fake = Fake::paired();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    let files = ["claude", "codex"].map(|it| fake.native_file(it));
    let told = fake.tandem(&["forget", fake.json(&["status"])["id"].as_str().unwrap()]);
    assert!(files.iter().all(|it| Path::exists(it) && told.contains(it.to_str().unwrap())));
}

#[test]
fn forget_leaves_no_word_in_the_database_beside_other_sessions() {
    let fake = Fake::new();
    let mut ids = Vec::new();
    for number in 0..8 {
        ids.push(fake.json(&["new"])["id"].as_str().unwrap().to_owned());
        fake.turn("claude", &format!("zanzibar{number} {}", "and so on ".repeat(300)));
        fake.tandem(&["sync"]);
    }
    for (number, id) in ids.iter().enumerate() {
        fake.tandem(&["forget", id]);
        let mut grep = fake.command("grep", &["-rl", &format!("zanzibar{number}")]);
        let holders = grep.arg(fake.home().join(".tandem")).output().unwrap().stdout;
        assert_eq!(String::from_utf8_lossy(&holders), "");
    }
}

#[test]
fn forget_names_a_damaged_database_that_was_kept_with_the_session() {
    let fake = Fake::paired();
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    std::fs::write(fake.home().join(".tandem/tandem.damaged-1.db"), &id).unwrap();
    let warned = String::from_utf8(fake.try_tandem(&["forget", &id]).stderr).unwrap();
    assert!(warned.contains("tandem.damaged-1.db may still hold"), "{warned}");
}
