//! Each model gets the instructions that were written for the other.

use std::fs;

use crate::fake::Fake;
use crate::on_both_versions;
use crate::real::{Real, Request, Versions, switch, wait_for_tui};
use crate::world::{TANDEM, append, stdout_of};

on_both_versions!(a_subfolder_gets_every_file_beside_the_users_own, the_interfaces_get_them_too);

#[track_caller]
fn assert_sent_once(request: &Request, marks: &[&str]) {
    let body = request.body.to_string();
    for mark in marks {
        assert_eq!(body.matches(mark).count(), 1, "{mark}");
    }
}

fn a_subfolder_gets_every_file_beside_the_users_own(real: &Real) {
    let middle = real.project.join("a");
    let inner = real.project.join("a/b");
    append(&real.project.join(".git/HEAD"), "");
    fs::create_dir_all(&inner).unwrap();
    let config = real.home().join(".codex/config.toml");
    let own = "project_doc_fallback_filenames = [\"TEAM.md\"]\n".to_owned();
    fs::write(&config, own + &fs::read_to_string(&config).unwrap()).unwrap();
    let args = toml_edit::Array::from_iter(["--append-system-prompt", "OWN-PROMPT"]);
    real.configure("claude", "args", args);
    stdout_of(real.command(TANDEM, &["new"]).current_dir(&inner).output().unwrap());
    let id = real.json(&["sessions"])[0]["id"].as_str().unwrap().to_owned();
    let turn = |harness| {
        real.tandem(&["--session", &id, "run", "--on", harness, "hello"]);
        real.last_request(harness)
    };

    append(&real.project.join("AGENTS.md"), "ROOT-RULE");
    assert_sent_once(&turn("claude"), &["ROOT-RULE", "OWN-PROMPT"]);

    // Codex would cut this file short, and it makes Claude ignore the AGENTS.md above it.
    append(&inner.join("CLAUDE.md"), "filler\n".repeat(5000) + "INNER-RULE");
    append(&middle.join("TEAM.md"), "TEAM-RULE");
    assert_sent_once(&turn("codex"), &["ROOT-RULE", "TEAM-RULE", "INNER-RULE"]);
    append(&real.project.join("AGENTS.md"), " LATER-RULE");
    assert_sent_once(&turn("claude"), &["LATER-RULE", "INNER-RULE", "OWN-PROMPT"]);
}

fn the_interfaces_get_them_too(real: &Real) {
    append(&real.project.join("CLAUDE.md"), "CLAUDE-RULE");
    let terminal = real.terminal(&["--active", "codex"]);
    wait_for_tui(&terminal, "codex");
    assert_sent_once(&real.say(&terminal, "codex", "first"), &["CLAUDE-RULE"]);

    // Claude's session begins with the turn that tandem delivered.
    fs::remove_file(real.project.join("CLAUDE.md")).unwrap();
    append(&real.project.join("AGENTS.md"), "AGENTS-RULE");
    switch(&terminal, "codex");
    assert_sent_once(&real.say(&terminal, "claude", "second"), &["AGENTS-RULE"]);
    assert!(!real.tandem(&["log"]).contains("-RULE"));
    assert!(!real.project.join("CLAUDE.md").exists());
}

#[test]
fn real_the_old_codex_gets_the_file_in_claudes_folder() {
    let real = Real::start(Versions::Oldest);
    append(&real.project.join(".claude/CLAUDE.md"), "HIDDEN-RULE");
    real.tandem(&["new"]);
    assert_sent_once(&real.run("codex", "hello"), &["HIDDEN-RULE"]);
}

#[test]
fn instructions_that_cannot_be_lent_are_warned_of() {
    let fake = Fake::new();
    append(&fake.project.join(".claude/CLAUDE.md"), "rules");
    let output = fake.try_tandem(&["--active", "codex"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot be given"), "{output:?}");
}

#[test]
fn the_users_own_names_for_instructions_come_first() {
    let fake = Fake::new();
    append(&fake.project.join(".claude/CLAUDE.md"), "rules");
    fake.tandem(&["new", "--active", "codex"]);
    append(&fake.project.join("CLAUDE.md"), "rules");
    append(&fake.home().join(".codex/p.config.toml"), "project_doc_fallback_filenames = ['P.md']");
    let untrusted = "project_doc_fallback_filenames = ['UNTRUSTED.md']";
    append(&fake.project.join(".codex/config.toml"), untrusted);
    for (own, expected) in [
        ("-cproject_doc_fallback_filenames=['C.md']", r#"=["C.md", "CLAUDE.md"]"#),
        ("--profile=p", r#"=["P.md", "CLAUDE.md"]"#),
    ] {
        let started = fake.tandem(&["resume", "--", own]);
        assert!(started.contains(expected), "{started}");
    }
    append(&fake.project.join("AGENTS.md"), "rules");
    assert!(!fake.tandem(&["resume"]).contains("project_doc"));
}

#[test]
fn a_file_in_utf_16_is_not_lent_and_the_warning_says_why() {
    let wide: Vec<u8> = "\u{feff}rules".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (harness, file, content) in
        [("codex", "CLAUDE.md", &wide[..]), ("claude", "AGENTS.md", &wide[2..])]
    {
        let fake = Fake::new();
        append(&fake.project.join(file), content);
        let output = fake.try_tandem(&["--active", harness]);
        let told = String::from_utf8_lossy(&output.stderr);
        assert!(told.contains(&format!("{file}: it is in UTF-16")), "{told}");
        assert!(!stdout_of(output).contains(".md"));
    }
}
