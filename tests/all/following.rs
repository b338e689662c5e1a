//! The user rewinds, clears, forks and compacts in the real TUIs, and the other model follows.

use std::fs;

use base64::Engine;
use serde_json::json;

use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{Real, Versions, leave, other, switch, via, wait_for_tui};
use crate::world::{World, stdout_of, wait_until, with_stdin};

on_both_versions!(
    a_rewind_past_the_other_sides_turns_is_followed_both_ways,
    a_fresh_conversation_in_claude_is_followed_and_can_be_left_again,
    a_fresh_conversation_in_codex_is_followed_and_can_be_left_again,
    a_compaction_is_mirrored_both_ways,
    an_image_crosses_both_ways,
    a_history_over_the_budget_gets_stubs_both_ways,
    a_plain_session_is_adopted_from_a_folder_with_any_name,
    a_change_of_folder_in_claude_is_followed,
    an_edited_prompt_in_codex_does_not_bring_its_folder_back,
);

/// A 1 by 1 PNG.
const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYPgPAAEDAQAIicLsAAAAAElFTkSuQmCC";

fn resume(real: &Real, harness: &str) -> Terminal {
    real.tandem(&["switch", harness]);
    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, harness);
    terminal
}

/// Presses a key, and waits for the screen to show its effect.
pub fn press(terminal: &Terminal, key: &str, shows: &str) {
    terminal.send(key);
    terminal.wait_for(shows);
}

/// Takes the choice that is marked in Claude's rewind menu.
pub fn restore_conversation(terminal: &Terminal, gone: &str) {
    press(terminal, "\r", "Restore conversation");
    // A dialog ignores keys at first.
    wait_until("the dialog is answered", || {
        terminal.send("\r");
        terminal.within_a_moment(|screen| !screen.contents().contains("Restore conversation"))
    });
    terminal.wait_until("the turns are gone", |screen| !screen.contents().contains(gone));
    terminal.send("\x15");
}

pub fn go_back_in_codex(real: &Real, terminal: &Terminal, prompt: &str) {
    let seen = real.last_request("codex");
    let is_newest = real.versions == Versions::Newest;
    press(terminal, "\x1b", "esc again");
    press(terminal, "\x1b", if is_newest { "Browsing" } else { "enter to edit message" });
    // A note of tandem's is a step too.
    let is_step = |text: &&&str| !text.starts_with("<environment_context>");
    for _ in seen.texts("user").iter().rev().filter(is_step).take_while(|it| !it.contains(prompt)) {
        terminal.send(if is_newest { "\x1b[D" } else { "\x1b[27u" });
    }
    press(terminal, "\r", "this point");
    terminal.wait_until("the prompt is back in the composer", |screen| {
        screen.contents().rsplit('›').next().is_some_and(|composer| composer.contains(prompt))
    });
    terminal.send("\x15");
}

fn a_rewind_past_the_other_sides_turns_is_followed_both_ways(real: &Real) {
    real.tandem(&["new"]);
    for (harness, prompt) in [("claude", "kept"), ("codex", "gone-1"), ("claude", "gone-2")] {
        real.run(harness, prompt);
    }
    let ids = [real.native_id("claude"), real.native_id("codex")];
    let terminal = resume(real, "claude");
    terminal.type_line("/rewind");
    terminal.wait_for("(current)");
    press(&terminal, "\x1b[A", "  ❯ gone-2");
    press(&terminal, "\x1b[A", "  ❯ [via codex] gone-1");
    restore_conversation(&terminal, "gone-2");
    real.say(&terminal, "claude", "gone-3");

    switch(&terminal, "claude");
    terminal.wait_for("gone-3");
    let seen = real.say(&terminal, "codex", "gone-4");
    assert_eq!(
        seen.prompts(real.versions),
        [&via("claude", "kept"), &via("claude", "gone-3"), "gone-4"]
    );
    assert!(!terminal.screen().rsplit("OpenAI Codex").next().unwrap().contains("gone-1"));
    assert_eq!(real.native_id("codex"), ids[1]);

    go_back_in_codex(real, &terminal, "gone-3");
    assert_eq!(real.say(&terminal, "codex", "instead").count("gone-"), 0);
    switch(&terminal, "codex");
    let seen = real.say(&terminal, "claude", "last");
    assert_eq!(seen.texts("user"), ["kept", &via("codex", "instead"), "last"]);
    seen.assert_count("gone-", 0);
    assert_eq!(real.native_id("claude"), ids[0]);
    assert!(
        !real.tandem(&["log"]).contains("gone-")
            && real.tandem(&["log", "--discarded"]).contains("gone-4")
    );
    real.tandem(&["doctor"]);
}

fn a_fresh_conversation_in_claude_is_followed_and_can_be_left_again(real: &Real) {
    fork_clear_and_return(real, "claude", "/branch", "/clear");
}

fn a_fresh_conversation_in_codex_is_followed_and_can_be_left_again(real: &Real) {
    fork_clear_and_return(real, "codex", "/fork", "/new");
}

fn fork_clear_and_return(real: &Real, harness: &str, fork: &str, clear: &str) {
    let shadow = other(harness);
    real.tandem(&["new"]);
    real.run(shadow, "early");
    let original = real.native_id(harness);
    let shadow_id = real.native_id(shadow);
    let terminal = resume(real, harness);
    real.say(&terminal, harness, "before the fork");
    terminal.type_line(fork);
    wait_until("tandem is in the fork", || real.native_id(harness) != original);
    real.say(&terminal, harness, "in the fork");
    let forked = real.native_id(harness);
    // Another terminal's session in the same project is none of this one's business.
    real.plain_turn(harness, None, "a stranger");
    assert_eq!(real.native_id(shadow), shadow_id);

    let is_old_codex = (harness, real.versions) == ("codex", Versions::Oldest);
    terminal.type_line(clear);
    if is_old_codex {
        terminal.wait_for(&format!("({forked})"));
    } else {
        wait_until("tandem is in the fresh one", || real.native_id(harness) != forked);
    }
    wait_for_tui(&terminal, harness);
    real.say(&terminal, harness, "afresh");
    assert_eq!(real.run(shadow, "ask").prompts(real.versions), [&via(harness, "afresh"), "ask"]);
    assert!(real.tandem(&["log"]).contains("in the fork"));
    // The shadow's turn has the harness reopened.
    terminal.wait_for(&via(shadow, "ask"));
    wait_for_tui(&terminal, harness);

    terminal.type_line(&format!("/resume {forked}"));
    terminal.wait_until("the fork is back", |screen| {
        let text = screen.contents();
        text.rfind("in the fork") > text.rfind("afresh")
    });
    real.say(&terminal, harness, "back again");
    leave(&terminal, harness);
    let own = ["before the fork", "in the fork", "back again"].map(|prompt| via(harness, prompt));
    assert_eq!(
        real.run(shadow, "last").prompts(real.versions),
        ["early", &own[0], &own[1], &own[2], "last"]
    );
    assert_eq!(real.native_id(shadow), shadow_id);
}

fn a_compaction_is_mirrored_both_ways(real: &Real) {
    for harness in ["claude", "codex"] {
        real.tandem(&["new"]);
        real.run(harness, "old #do:tools");
        real.run(harness, "newer");
        let terminal = resume(real, harness);
        terminal.type_line("/compact");
        let summary = || {
            real.json(&["log"])
                .as_array()
                .unwrap()
                .iter()
                .find(|event| event["kind"] == "compaction")
                .cloned()
        };
        wait_until("it has compacted", || {
            summary().is_some() && real.json(&["status"])["state"] == "idle"
        });
        real.say(&terminal, harness, "after the summary");

        let seen = real.run(other(harness), "next");
        let text = summary().unwrap()["text"].as_str().unwrap().to_owned();
        assert!(seen.texts("user")[0].contains(text.trim()), "{seen:?}");
        seen.assert_count("-ran-42", 0);
        seen.assert_count("after the summary", 1);
        real.tandem(&["doctor"]);
    }
}

fn an_image_crosses_both_ways(real: &Real) {
    fs::write(
        real.project.join("pixel.png"),
        base64::prelude::BASE64_STANDARD.decode(PIXEL).unwrap(),
    )
    .unwrap();
    real.script(
        "look",
        &json!([[{ "tool": "Read", "input": { "file_path": real.project.join("pixel.png") } }]]),
    );
    real.tandem(&["new"]);
    let id = real.native_id("codex");
    let args = ["exec", "--skip-git-repo-check", "resume", &id, "--image", "pixel.png", "--", "-"];
    stdout_of(with_stdin(real.plain("codex", &args), "in a prompt"));
    assert_eq!(real.run("claude", "next").fields("image", "media_type"), ["image/png"]);
    real.run("claude", "#do:look");
    let seen = real.run("codex", "last");
    assert_eq!(seen.calls(), ["view_image"]);
    assert_eq!(seen.fields("image", "media_type").len(), 2);
}

fn a_history_over_the_budget_gets_stubs_both_ways(real: &Real) {
    let command = "seq 100000 103500";
    real.script("long.messages", &json!([[{ "tool": "Bash", "input": { "command": command } }]]));
    real.script(
        "long.responses",
        &json!([[{ "tool": "exec_command", "input": { "cmd": command } }]]),
    );
    for (harness, reader) in [("claude", "codex"), ("codex", "claude")] {
        real.configure(harness, "context_budget", 1_000_000);
        real.configure(reader, "context_budget", 16_000);
        real.tandem(&["new"]);
        for number in 1..=3 {
            real.run(harness, &format!("request-{number} #do:long"));
        }
        let seen = real.run(reader, "next");
        let prompts = seen.texts("user");
        for number in 1..=3 {
            seen.assert_count(&format!("request-{number}"), 1);
        }
        let results = seen.texts("result");
        assert_eq!(results.len(), 3, "{reader}");
        assert!(results[0].contains("fetch_result"), "{reader}");
        assert!(results[2].ends_with("103500"), "{reader}");
        assert_eq!(real.run(reader, "again").texts("user").len(), prompts.len() + 1);
        assert_eq!(real.run(harness, "home").count("fetch_result tool with the id"), 0);
        real.tandem(&["doctor"]);
    }
}

fn a_plain_session_is_adopted_from_a_folder_with_any_name(real: &Real) {
    let folder = real.project.join("größe 🙂.x_".repeat(12)).join("b".repeat(120));
    fs::create_dir_all(&folder).unwrap();
    let link = real.project.join("link");
    std::os::unix::fs::symlink(&folder, &link).unwrap();
    let inside = World { env: real.env.clone(), project: link };
    for (harness, args) in
        [("claude", &["-p"][..]), ("codex", &["exec", "--skip-git-repo-check", "-"])]
    {
        stdout_of(with_stdin(inside.command(&real.programs[harness], args), "before tandem"));
        let status = inside.json(&["import"]);
        assert_eq!(status["active"], json!(harness));
        assert_eq!(status["cwd"], json!(folder));
        for (on, prompts) in [(other(harness), 2), (harness, 3)] {
            inside.tandem(&["run", "--on", on, "next"]);
            let seen = real.last_request(on);
            seen.assert_count("before tandem", 1);
            assert_eq!(seen.texts("user").len(), prompts);
        }
    }
}

fn a_change_of_folder_in_claude_is_followed(real: &Real) {
    fs::create_dir(real.project.join("inner")).unwrap();
    real.tandem(&["new"]);
    let terminal = resume(real, "claude");
    real.say(&terminal, "claude", "before the move");
    let file = real.native_file("claude");
    terminal.type_line("/cd inner");
    wait_until("the file has moved", || !file.exists());
    real.say(&terminal, "claude", "after the move");
    leave(&terminal, "claude");
    assert_eq!(real.run("codex", "next").count("the move"), 2);
    let seen = real.run("claude", "last");
    seen.assert_count("the move", 2);
    seen.assert_count("[via codex] next", 1);
}

fn an_edited_prompt_in_codex_does_not_bring_its_folder_back(real: &Real) {
    let inner = real.project.join("inner");
    fs::create_dir(&inner).unwrap();
    fs::write(inner.join("README"), "text").unwrap();
    real.commit_all(&real.project);
    real.tandem(&["new"]);
    let terminal = resume(real, "codex");
    real.say(&terminal, "codex", "kept");
    real.say(&terminal, "codex", "regretted");
    switch(&terminal, "codex");
    real.say(&terminal, "claude", "before the move");
    terminal.type_line("/cd inner");
    wait_until("tandem has followed", || real.json(&["status"])["folder"] == json!(inner));
    switch(&terminal, "claude");
    real.say(&terminal, "codex", "after the move");
    go_back_in_codex(real, &terminal, "regretted");
    wait_until("tandem is in the fork", || !real.tandem(&["log"]).contains("regretted"));
    assert_eq!(real.json(&["status"])["folder"], json!(inner));
}
