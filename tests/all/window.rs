//! Compactions, the models' windows and the APIs' limits on a request.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, call, prompt, records, result, turns, untagged};
use crate::real::{Real, wait_for_bar};
use crate::world::append;

fn tokens(history: &[String]) -> usize {
    history.iter().map(String::len).sum::<usize>() / 4
}

fn long_turn(fake: &Fake, number: usize, output_bytes: usize) {
    let id = format!("call{number}");
    let output = format!("output-{number} {}", "x".repeat(output_bytes));
    fake.claude_writes(&[
        prompt(&format!("prompt-{number}.")),
        bash(&id),
        result(&id, &output),
        answer(&format!("answer-{number}.")),
    ]);
}

/// A turn whose bulk is a file that it writes, for which no stub can stand.
fn writing_turn(fake: &Fake, number: usize) {
    let id = format!("call{number}");
    let content = format!("content-{number} {}", "x".repeat(8000));
    fake.claude_writes(&[
        prompt(&format!("prompt-{number}.")),
        call(&id, "Write", json!({ "file_path": "/file", "content": content })),
        result(&id, "ok"),
        answer(&format!("answer-{number}.")),
    ]);
}

#[test]
fn a_history_that_stubs_cannot_fit_becomes_a_digest_and_its_newest_turns() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 20_000);
    let todos = json!({ "todos": [{ "content": "the open step", "status": "pending" }] });
    fake.claude_writes(&[
        prompt("the opening request"),
        call("w", "Write", json!({ "file_path": "/changed.rs", "content": "" })),
        result("w", "ok"),
        call("t", "TodoWrite", todos),
        result("t", "ok"),
    ]);
    (1..=20).for_each(|number| writing_turn(&fake, number));
    let told = String::from_utf8(fake.try_tandem(&["switch"]).stderr).unwrap();
    assert!(told.contains("19 older turns became a digest"), "{told}");

    let history = untagged(fake.history("codex"));
    let digest = &history[0];
    for part in [
        "the opening request",
        "prompt-1.",
        "answer-18.",
        "/changed.rs",
        "the open step",
        "tandem log",
    ] {
        assert!(digest.contains(part), "{part} is not in {digest}");
    }
    assert!(!digest.contains("content-") && !digest.contains("prompt-19."));
    assert_eq!(&*history[1], "prompt-19.");

    assert_eq!(history.len(), 9);
    assert!(fake.tandem(&["log", "--turn", "2"]).contains("content-1 xxx"));
}

#[test]
fn cuts_are_rare_and_the_window_is_never_passed() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 20_000);
    for number in 1..=24 {
        writing_turn(&fake, number);
        fake.tandem(&["sync"]);
        let history = fake.history("codex");
        assert!(history.iter().filter(|line| line.starts_with("call ")).count() * 2000 <= 20_000);
        assert_eq!(
            history.iter().filter(|line| line.contains(&format!("prompt-{number}."))).count(),
            1
        );
    }
    let cuts = std::fs::read_to_string(fake.native_file("codex"))
        .unwrap()
        .matches("\"compacted\"")
        .count();
    assert!((2..=3).contains(&cuts), "{cuts}");
    fake.tandem(&["doctor"]);
}

#[test]
fn one_turn_that_is_too_big_alone_is_shortened_and_says_so() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 10_000);
    let steps = (0..300)
        .flat_map(|n| [bash(&format!("c{n}")), result(&format!("c{n}"), &"x".repeat(3000))]);
    fake.claude_writes(
        &[vec![prompt("the request")], steps.collect(), vec![answer("the end")]].concat(),
    );
    fake.tandem(&["sync"]);
    let history = untagged(fake.history("codex"));
    assert!(tokens(&history) < 6000);
    assert_eq!(&*history[1], "the request");
    assert_eq!(&**history.last().unwrap(), "the end");
    assert!(history[2].contains("steps of this turn are left out"));
}

#[test]
fn a_small_delivery_onto_a_harnesss_own_long_history_cuts_nothing() {
    let fake = Fake::paired();
    fake.configure("claude", "context_budget", 10_000);
    long_turn(&fake, 1, 80_000);
    fake.tandem(&["sync"]);
    fake.turn("codex", "small");
    fake.tandem(&["sync"]);
    assert_eq!(fake.history("claude").len(), 6);
}

#[test]
fn an_unreadable_summary_becomes_a_note_and_the_history_stays() {
    let fake = Fake::paired();
    fake.turn("codex", "one");
    let history = json!([{ "type": "compaction", "encrypted_content": "opaque" }]);
    fake.codex_writes(&[("compacted", json!({ "message": "", "replacement_history": history }))]);
    fake.tandem(&["sync"]);
    let history = untagged(fake.history("claude"));
    assert_eq!(history[..2], turns(&["one"]));
    assert!(history[2].starts_with("[tandem] Codex compacted"));
}

#[test]
fn a_mirrored_summary_spares_the_turns_that_its_author_never_saw() {
    let fake = Fake::paired();
    fake.turn("claude", "summarised");
    fake.tandem(&["sync"]);
    fake.turn("codex", "unseen");
    let mut summary = prompt("the summary");
    summary["isCompactSummary"] = json!(true);
    fake.claude_writes(&[summary]);
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("codex")), ["the summary", "unseen", "re: unseen"]);
}

fn claude_answers_at(fake: &Fake, model: &str, tokens: u64) {
    let mut reply = answer("re: own");
    reply["message"]["model"] = json!(model);
    reply["message"]["usage"] = json!({ "input_tokens": tokens });
    fake.claude_writes(&[prompt("own"), reply]);
    fake.tandem(&["sync"]);
}

/// Whether a turn of 120 KB in Codex costs Claude its history.
fn is_cut_by_a_long_turn(fake: &Fake) -> bool {
    fake.turn("codex", &"word ".repeat(12_000));
    fake.tandem(&["sync"]);
    fake.history("claude")[0].starts_with("[tandem]")
}

#[test]
fn a_history_is_cut_only_near_its_models_true_window() {
    for (answers, is_cut) in [
        (&[("a-model", 260_000)][..], false),
        (&[("a-model", 260_000), ("a-model", 170_000)], false),
        (&[("a-model", 140_000)], false),
        (&[("claude-opus-5", 170_000)], false),
        (&[("a-model", 170_000)], true),
        (&[("a-model", 260_000), ("claude-haiku-4-5", 170_000)], true),
        (&[("a-model", 890_000)], true),
    ] {
        let fake = Fake::paired();
        answers.iter().for_each(|&(model, tokens)| claude_answers_at(&fake, model, tokens));
        assert_eq!(is_cut_by_a_long_turn(&fake), is_cut, "{answers:?}");
    }
}

#[test]
fn a_budget_that_the_user_set_holds_in_any_window() {
    let fake = Fake::paired();
    fake.configure("claude", "context_budget", 150_000);
    claude_answers_at(&fake, "a-model", 260_000);
    assert!(is_cut_by_a_long_turn(&fake));
}

#[test]
fn the_window_in_the_status_line_is_kept() {
    let fake = Fake::paired();
    claude_answers_at(&fake, "a-model", 170_000);
    let terminal = fake.terminal(&["resume"]);
    wait_for_bar(&terminal, "context 85%");
    let input =
        r#"{"model":{"id":"a-model[1m]"},"context_window":{"context_window_size":1000000}}"#;
    terminal.type_line(&format!("echo '{input}' | {} __report claude", crate::world::TANDEM));
    wait_for_bar(&terminal, "context 17%");
    terminal.type_line("exit");
    terminal.wait_for("tandem (claude)>");
    assert!(!is_cut_by_a_long_turn(&fake));
}

#[test]
fn real_the_windows_of_codex_and_opencode_come_from_their_settings() {
    let real = Real::with_three();
    let path = real.home().join(".config/opencode/opencode.json");
    let mut settings: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    settings["provider"]["scripted"]["models"]["opencode"]["limit"] =
        json!({ "context": 1_000_000, "output": 8000 });
    std::fs::write(path, settings.to_string()).unwrap();
    real.configure(
        "codex",
        "args",
        toml_edit::Array::from_iter(["-c", "model_context_window=100000"]),
    );
    real.tandem(&["new"]);
    let long = |number| [prompt(&format!("{number} {}", "word ".repeat(40_000))), answer("read")];
    let lines = crate::fake::chained(Value::Null, &(0..5).flat_map(long).collect::<Vec<_>>());
    append(&real.native_file("claude"), lines);
    let report = real.json(&["sync"]);
    let summarised = |harness: &str| {
        let mut deliveries = report["deliveries"].as_array().unwrap().iter();
        deliveries.find(|to| to["harness"] == harness).unwrap()["summarised_turns"].clone()
    };
    assert_eq!(summarised("codex"), json!(4));
    assert_eq!(summarised("opencode"), Value::Null);
}

/// A PNG with this many rows of noise, which does not compress.
fn screenshot(width: u32, height: u32, noisy_rows: usize) -> Vec<u8> {
    let mut pixels = vec![200; (width * height * 3) as usize];
    blake3::Hasher::new().finalize_xof().fill(&mut pixels[..noisy_rows * width as usize * 3]);
    let picture =
        image::DynamicImage::from(image::RgbImage::from_raw(width, height, pixels).unwrap());
    let mut file = std::io::Cursor::new(Vec::new());
    picture.write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}

#[test]
fn real_many_wide_screenshots_from_codex_all_reach_claudes_model() {
    let real = Real::with(&["claude", "codex"]);
    real.tandem(&["new"]);
    std::fs::write(real.project.join("wide.png"), screenshot(2048, 60, 0)).unwrap();
    let id = real.native_id("codex");
    let mut args = vec!["exec", "--skip-git-repo-check", "resume", &id, "look"];
    args.extend(["-i", "wide.png"].repeat(22));
    crate::world::stdout_of(
        real.plain("codex", &args).stdin(std::process::Stdio::null()).output().unwrap(),
    );
    assert_eq!(real.run("claude", "and you?").fields("image", "kind").len(), 22);
}

fn claude_is_shown(fake: &Fake, images: usize, file: &[u8]) {
    let source = json!({ "type": "base64", "media_type": "image/png", "data": BASE64_STANDARD.encode(file) });
    let mut shown = prompt("");
    shown["message"]["content"] = vec![json!({ "type": "image", "source": source }); images].into();
    fake.claude_writes(&[shown, answer("seen")]);
    fake.tandem(&["sync"]);
}

/// The images that Codex would send, and their bytes.
fn images_in_codex(fake: &Fake) -> (usize, usize) {
    let mut sizes = Vec::new();
    for record in records(&fake.native_file("codex")) {
        if record["type"] == "compacted" {
            sizes.clear();
        }
        let parts = record["payload"]["content"].as_array().into_iter().flatten();
        sizes.extend(parts.filter_map(|part| part["image_url"].as_str()).map(str::len));
    }
    (sizes.len(), sizes.iter().sum())
}

#[test]
fn heavy_images_are_scaled_until_the_whole_request_fits() {
    let fake = Fake::paired();
    let file = screenshot(1000, 700, 700);
    (0..4).for_each(|_| claude_is_shown(&fake, 3, &file));
    let (count, bytes) = images_in_codex(&fake);
    assert!(12 * file.len() / 3 * 4 > 32_000_000);
    assert!(count == 12 && bytes < 28_000_000, "{count} images of {bytes} bytes");
}

#[test]
fn images_are_counted_over_all_deliveries() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 10_000_000);
    let file = screenshot(4, 4, 0);
    (0..10).for_each(|_| claude_is_shown(&fake, 50, &file));
    assert_eq!(images_in_codex(&fake).0, 500);
    claude_is_shown(&fake, 50, &file);
    assert_eq!(images_in_codex(&fake).0, 50);
}

#[test]
fn a_summary_from_a_smaller_window_replaces_nothing_that_fits() {
    for (tokens, first) in [(260_000, "own"), (1000, "the summary")] {
        let fake = Fake::paired();
        claude_answers_at(&fake, "a-model", tokens);
        fake.turn("codex", "long");
        fake.codex_writes(&[(
            "compacted",
            json!({ "message": "the summary", "replacement_history": [] }),
        )]);
        fake.tandem(&["sync"]);
        let history = untagged(fake.history("claude"));
        let summaries = history.iter().filter(|line| line.contains("the summary")).count();
        assert!(history.contains(&first.to_owned()) && summaries == 1, "{history:?}");
        fake.tandem(&["doctor"]);
    }
}

#[test]
fn nor_does_one_that_claude_makes_well_within_its_million() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 900_000);
    fake.turn("claude", &"word ".repeat(200_000));
    claude_answers_at(&fake, "a-model", 370_000);
    let mut summary = prompt("the summary");
    summary["isCompactSummary"] = json!(true);
    fake.claude_writes(&[summary]);
    fake.tandem(&["sync"]);
    let history = untagged(fake.history("codex"));
    assert!(history.contains(&"own".to_owned()) && history.last().unwrap().contains("the summary"));
}

#[test]
fn a_rebuilt_session_keeps_the_window_that_its_model_has_proved() {
    let fake = Fake::paired();
    fake.turn("claude", &"word ".repeat(160_000));
    claude_answers_at(&fake, "a-model", 260_000);
    fake.configure("claude", "args", toml_edit::Array::from_iter(["--model", "a-model"]));
    std::fs::remove_file(fake.native_file("claude")).unwrap();
    fake.tandem(&["sync"]);
    assert_eq!(fake.history("claude").len(), 4);
}

#[test]
fn real_a_pdf_reaches_the_models_that_take_one() {
    let real = Real::with_three();
    real.tandem(&["new"]);
    let data = BASE64_STANDARD.encode("%PDF-1.4 a paper");
    let mut shown = prompt("");
    shown["message"]["content"] = json!([{ "type": "text", "text": "read" }, { "type": "document",
        "source": { "type": "base64", "media_type": "application/pdf", "data": data } }]);
    let path = real.native_file("claude");
    append(&path, crate::fake::chained(Value::Null, &[shown, answer("read")]));
    real.tandem(&["sync"]);
    std::fs::remove_file(path).unwrap();
    assert!(real.run("claude", "again").body.to_string().contains(&data));
    assert_eq!(real.run("codex", "and you").count("The attached PDF was left out"), 1);
    assert!(real.run("opencode", "and you").body.to_string().contains(&data));
}
