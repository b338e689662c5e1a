//! The user's own arguments, wherever tandem starts a harness.

use std::fs;

use serde_json::json;

use crate::fake::Fake;
use crate::mcp_client::Client;
use crate::on_both_versions;
use crate::real::{Real, Versions, switch_to, wait_for_tui};
use crate::world::{World, append};

/// The options that `docs/arguments.md` puts in a class, or in any if that is empty.
fn classed(harness: &str, class: &str) -> Vec<&'static str> {
    let mut sections = include_str!("../../docs/arguments.md").split("\n## ");
    let section = sections.find(|section| section.starts_with(harness)).unwrap();
    let rows = section.lines().filter(|row| row.starts_with(&format!("| {class}")));
    rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect()
}

fn set_args(world: &World, harness: &str, args: &[&str]) {
    world.configure(harness, "args", toml_edit::Array::from_iter(args.iter().copied()));
}

/// The options that a command's `--help` lists.
fn listed(real: &Real, harness: &str, command: &[&str]) -> Vec<String> {
    let output = real.plain(harness, command).arg("--help").output().unwrap();
    let help = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let indent = if harness == "claude" { 2 } else { 6 };
    let entries = help.lines().filter(|line| line.len() - line.trim_start().len() <= indent);
    let words = entries.flat_map(|line| line.split_whitespace().take_while(|w| w.starts_with('-')));
    let options: Vec<String> = words.map(|word| word.trim_end_matches(',').to_owned()).collect();
    assert!(options.len() > 12, "{help}");
    options
}

#[test]
fn real_every_option_in_a_help_text_has_a_class() {
    for real in
        [Real::with_every_harness(), Real::with(&["opencode"]), Real::start(Versions::Oldest)]
    {
        for harness in real.programs.keys() {
            let mut options = listed(&real, harness, &[]);
            if harness == "codex" {
                // One that only the interface or only `exec` takes is not given to the other.
                let [interface, exec] =
                    ["resume", "exec"].map(|one| listed(&real, harness, &[one]));
                for option in ["Passed", "Widening"].into_iter().flat_map(|c| classed(harness, c)) {
                    let is_in = |all: &[String]| all.iter().any(|listed| listed == option);
                    assert!(is_in(&interface) == is_in(&exec) || option == "--search", "{option}");
                }
                options.extend([interface, exec].concat());
            }
            options.retain(|option| {
                option != "--" && !classed(harness, "").contains(&option.as_str())
            });
            assert!(options.is_empty(), "class {harness}'s {options:?} in docs/arguments.md");
        }
    }
}

#[test]
fn an_option_that_cannot_work_is_named_before_anything_starts() {
    let fake = Fake::new();
    for (name, version) in [("opencode", "1.19.5"), ("copilot", "1.0.102"), ("pi", "1.10.0")] {
        std::os::unix::fs::symlink("claude", fake.home().join("bin").join(name)).unwrap();
        fs::write(fake.home().join(format!("{name}.version")), version).unwrap();
    }
    let all = ["claude", "codex", "opencode", "copilot", "pi"];
    fake.write_config(&format!("harnesses = {all:?}"));
    for harness in all {
        let refused = classed(harness, "Refused");
        for option in [refused.clone(), classed(harness, "Once")].concat() {
            let attached = format!("{option}{}x", if option.starts_with("--") { "=" } else { "" });
            for form in [option, &attached] {
                set_args(&fake, harness, &["--model", "m", form]);
                let told = fake.failure(&["new", "--active", harness]);
                let named = format!("`{harness}.args` in config.toml: remove {option}:");
                assert!(told.contains(&named), "{told}");
            }
        }
        set_args(&fake, harness, &["a prompt"]);
        assert!(fake.failure(&["doctor"]).contains("remove \"a prompt\""));
        set_args(&fake, harness, &[]);
        for option in refused {
            let told = fake.failure(&["--active", harness, "--", option]);
            assert!(told.contains(&format!("remove {option}:")), "{told}");
        }
    }
    assert_eq!(fake.json(&["sessions"]), json!([]));
}

#[test]
fn an_option_goes_only_to_the_launches_that_take_it() {
    let fake = Fake::paired();
    for (harness, class) in [("claude", "Interface"), ("codex", "Interface"), ("codex", "Headless")]
    {
        fake.tandem(&["switch", harness]);
        fs::write(fake.home().join(format!("{harness}.turn")), "echo \"$*\"").unwrap();
        // tandem gives these two itself.
        let is_own = |option: &&str| ["--no-daemon", "--skip-git-repo-check"].contains(option);
        for option in classed(harness, class).into_iter().filter(|option| !is_own(option)) {
            set_args(&fake, harness, &[option, "value"]);
            let has_it = |args: &[&str]| fake.tandem(args).contains(&format!(" {option} value"));
            let got = [has_it(&["resume"]), has_it(&["run", "--on", harness, "hello"])];
            assert_eq!(got, [class == "Interface", class == "Headless"], "{option}");
        }
    }
}

/// A profile with a provider, instructions and an MCP server that only it has.
fn add_profile(real: &Real) {
    let home = real.home().join(".codex");
    let base: toml_edit::DocumentMut =
        fs::read_to_string(home.join("config.toml")).unwrap().parse().unwrap();
    let provider = &base["model_providers"]["scripted"];
    append(&home.join("work.md"), "the-profiles-own");
    let profile = format!(
        "model_provider = 'work'\nmodel_instructions_file = 'work.md'\nsandbox_mode = 'read-only'\n\
         mcp_servers.extra.command = 'true'\n[model_providers.work]\n{provider}"
    );
    append(&home.join("work.config.toml"), profile);
}

/// Whether Codex's last request was made under the profile.
fn used_profile(real: &Real) -> bool {
    real.last_request("codex").body.to_string().contains("the-profiles-own")
}

on_both_versions!(a_profile_applies_to_every_launch);

fn a_profile_applies_to_every_launch(real: &Real) {
    add_profile(real);
    set_args(real, "codex", &["--profile", "work"]);
    real.tandem(&["new"]);
    let thread = real.native_id("codex");
    real.run("claude", "first words");
    assert_eq!(real.run("codex", "second words").count("first words"), 1);
    assert!(used_profile(real));
    real.tandem(&["run", "--on", "codex", "--read-only", "third words"]);
    assert!(used_profile(real));
    Client::of(real).call("ask_codex", json!({ "prompt": "aside" })).unwrap();
    assert!(used_profile(real));
    let colleague = real.last_request("codex").body.to_string();
    assert!(colleague.contains("`sandbox_mode` is `read-only`"), "{colleague}");

    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, "claude");
    switch_to(&terminal, "codex");
    assert_eq!(real.say(&terminal, "codex", "fourth words").count("first words"), 1);
    assert!(used_profile(real));
    assert_eq!(real.native_id("codex"), thread);
}

#[test]
fn real_the_conversation_follows_a_change_of_provider() {
    let real = Real::start(Versions::Newest);
    add_profile(&real);
    real.tandem(&["new", "--active", "codex"]);
    real.run("codex", "first words");
    for (args, is_used) in [(&["-pwork"][..], true), (&[], false)] {
        set_args(&real, "codex", args);
        assert_eq!(real.run("codex", "again").count("first words"), 1);
        assert_eq!(used_profile(&real), is_used);
    }
    for args in [&["resume", "--", "--profile=work"][..], &["--active=codex", "--", "-p", "work"]] {
        let terminal = real.terminal(args);
        wait_for_tui(&terminal, "codex");
        real.say(&terminal, "codex", &format!("after {}", args[0]));
        assert!(used_profile(&real));
    }
}

#[test]
fn real_claudes_minimal_modes_do_not_let_a_colleague_out_of_the_project() {
    let real = Real::start(Versions::Newest);
    let outside = real.home().join("outside");
    let input = json!({ "file_path": outside, "old_string": "", "new_string": "new" });
    real.script("out", &json!([[{ "tool": "Edit", "input": input }], [{ "text": "Done." }]]));
    real.script_cue("[tandem] You are being consulted", "out");
    for mode in ["--bare", "--safe-mode"] {
        set_args(&real, "claude", &[mode, "--allowedTools", "Edit"]);
        let question = json!({ "prompt": "edit it", "new_session": true });
        assert_eq!(Client::of(&real).call("ask_claude", question).unwrap()["reply"], "Done.");
        assert!(!outside.exists(), "{mode}");
    }
}
