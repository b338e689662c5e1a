//! Runs the commands in `docs/recipes.md`, and compares what they print with the page.

use std::fs;
use std::path::Path;

use regex_lite::Regex;
use serde_json::json;

use crate::real::{Real, limit};
use crate::world::{TANDEM, stdout_of};

const PAGE: &str = include_str!("../../docs/recipes.md");

/// The text of the first code block in that language under the heading.
fn block(heading: &str, language: &str) -> Option<&'static str> {
    let (_, below) = PAGE.split_once(&format!("\n## {heading}\n")).expect("the recipe is there");
    let section = below.split("\n## ").next()?;
    let (_, code) = section.split_once(&format!("```{language}\n"))?;
    Some(code.split_once("```")?.0)
}

/// The output with the page's stand-ins for what differs from run to run.
fn as_on_the_page(real: &Real, printed: &str) -> String {
    let mut text = printed.replace(real.project.to_str().unwrap(), "~/project");
    text = text.replace(real.home().to_str().unwrap(), "~");
    for (pattern, stand_in) in [
        (r"\b[0-9a-f]{12}\b", "a1b2c3d4e5f6"),
        (r"-[0-9a-f]{4,8}\b", "-0f1e2d"),
        (
            r"[\d,]+ input tokens \([\d,]+ cached\) and [\d,]+ output",
            "12,000 input tokens (9,000 cached) and 400 output",
        ),
        (r"(?m)^.* has not finished after .*\n", ""),
    ] {
        text = Regex::new(pattern).unwrap().replace_all(&text, stand_in).into_owned();
    }
    text
}

fn follow(real: &Real, heading: &str) {
    if let Some(config) = block(heading, "toml") {
        real.add_config(&config.replace("~/project", real.project.to_str().unwrap()));
    }
    let expected = block(heading, "console").expect("the recipe has commands");
    let folder = Path::new(TANDEM).parent().unwrap().display();
    let mut seen = String::new();
    for line in expected.lines().filter(|line| line.starts_with("$ ")) {
        let mut shell = real.command("sh", &["-fc", &format!("{} 2>&1 </dev/null", &line[2..])]);
        shell.env("PATH", format!("{folder}:{}", real.env["PATH"])).env("TZ", "UTC");
        let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        seen.push_str(&format!("{line}\n{}", as_on_the_page(real, &printed)));
    }
    assert!(seen == expected, "under {heading:?}, the page should have:\n{seen}");
}

fn answers(real: &Real, prompt: &str, answer: &str) {
    let name = prompt.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    real.script(&name, &json!([[{ "text": answer }]]));
    real.script_cue(prompt, &name);
}

fn in_repository() -> Real {
    let real = Real::with(&["claude", "codex"]);
    fs::write(real.project.join("wall"), "white\n").unwrap();
    real.commit_all(&real.project);
    stdout_of(real.command("git", &["branch", "-M", "main"]).output().unwrap());
    real
}

/// A session called `main`, with one turn.
fn in_session() -> Real {
    let real = in_repository();
    real.tandem(&["new", "--name", "main"]);
    real.run("claude", "look at the wall");
    real
}

#[test]
fn the_settings_of_every_recipe_are_valid() {
    let fake = crate::fake::Fake::new();
    fs::create_dir(fake.home().join("project")).unwrap();
    for below in PAGE.split("```toml\n").skip(1) {
        fake.write_config(below.split_once("```").unwrap().0);
        assert_eq!(fake.json(&["config"])["warnings"], json!([]), "{below}");
    }
}

#[test]
fn real_two_accounts() {
    let real = in_session();
    // The sandbox names its harnesses, which would leave a profile out.
    real.add_config("harnesses = []");
    follow(&real, "Use two accounts");
}

#[test]
fn real_plan_and_build() {
    let real = in_repository();
    let planning = ["-p", "--permission-mode", "plan", "plan the painting"];
    stdout_of(real.plain("claude", &planning).stdin(std::process::Stdio::null()).output().unwrap());
    real.tandem(&["import"]);
    answers(&real, "[tandem] The user has approved", "The wall is painted.");
    follow(&real, "Plan here, build there");
}

#[test]
fn real_two_models() {
    let real = in_session();

    let paint = json!({ "tool": "exec_command", "input": { "cmd": "echo red >wall" } });
    real.script("paint.responses", &json!([[paint], [{ "text": "It is red now." }]]));
    real.script("paint.messages", &json!([[{ "text": "White suits it, so I left it." }]]));
    real.script_cue("paint the wall", "paint");
    follow(&real, "Give one task to two models");
}

#[test]
fn real_overnight() {
    let mut real = in_repository();
    real.set_variable("ANTHROPIC_AUTH_TOKEN", "");
    real.set_variable("CLAUDE_CODE_OAUTH_TOKEN", "scripted");
    real.script("migrate", &json!([limit("claude", 1_900_000_000)]));
    real.script_cue("migrate the tests", "migrate");
    answers(&real, "[tandem] claude reached", "All 212 tests are migrated.");
    follow(&real, "Work overnight");
}

#[test]
fn real_a_clients_project() {
    follow(&in_repository(), "Keep a client's project with one vendor");
}

#[test]
fn real_ci() {
    let real = in_repository();
    stdout_of(real.command("git", &["switch", "-c", "paint"]).output().unwrap());
    fs::write(real.project.join("wall"), "red\n").unwrap();
    real.commit_all(&real.project);
    answers(&real, "[tandem] The user asks for a review", "I found no fault.");
    answers(&real, "summarise this branch", "It paints the wall red.");
    follow(&real, "Review in CI");
}

#[test]
fn real_another_machine() {
    follow(&in_session(), "Work over SSH, in a container or in WSL");
}

#[test]
fn real_uninstall() {
    let real = in_session();
    let fork = real.json(&["fork", "--worktree", "--name", "spare"]);
    fs::write(Path::new(fork["cwd"].as_str().unwrap()).join("wall"), "red\n").unwrap();
    follow(&real, "Uninstall");
}
