//! Each model gets the instructions and the memories that the others load.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::fake::Fake;
use crate::on_both_versions;
use crate::real::{Real, Request, Versions, switch, wait_for_tui};
use crate::world::{TANDEM, World, append, stdout_of};

on_both_versions!(
    a_subfolder_gets_every_file_beside_the_users_own,
    the_interfaces_get_them_too,
    codex_and_a_second_account_get_what_claude_loads
);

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

/// Writes each file with its text. A name may start with `~/`, and is otherwise in the project.
pub fn write_all(world: &World, files: &[(&str, &str)]) {
    for (name, text) in files {
        match name.strip_prefix("~/") {
            Some(name) => append(&world.home().join(name), text),
            None => append(&world.project.join(name), text),
        }
    }
}

/// The name of a file in the first Claude account's memory of the project, for [`write_all`].
pub fn in_memory(world: &World, name: &str) -> String {
    let project = world.project.to_str().unwrap();
    let project = project.replace(|sign: char| !sign.is_ascii_alphanumeric(), "-");
    format!("~/.claude/projects/{project}/memory/{name}")
}

/// The words in the text that start with `MARK_`, in alphabetical order and with repetitions.
fn marks(text: &str) -> Vec<String> {
    let word = |rest: &str| rest.chars().take_while(char::is_ascii_lowercase).collect();
    let mut marks: Vec<String> = text.split("MARK_").skip(1).map(word).collect();
    marks.sort();
    marks
}

fn marks_sent(request: &Request) -> Vec<String> {
    marks(&request.body.to_string())
}

fn add_second_account(real: &Real) {
    real.copy_claudes_home("two");
    real.add_config(
        "harnesses = ['claude', 'codex', 'two']\n\
         [profiles.two]\nharness = 'claude'\nhome = '~/two'\nenv.CLAUDE_CODE_OAUTH_TOKEN = 'two'",
    );
}

fn codex_and_a_second_account_get_what_claude_loads(real: &Real) {
    add_second_account(real);
    let imports =
        "MARK_project @docs/one.md @~/outside.md `@code.md` @key.pem\n\n<!-- MARK_comment -->";
    write_all(
        real,
        &[
            ("~/.claude/CLAUDE.md", "MARK_home @~/mine.md"),
            ("~/mine.md", "MARK_mine"),
            ("~/outside.md", "MARK_outside"),
            ("~/.claude/rules/deep/rule.md", "MARK_homerule"),
            ("CLAUDE.md", imports),
            ("docs/one.md", "MARK_one @two.md"),
            ("docs/two.md", "MARK_two @one.md"),
            ("code.md", "MARK_code"),
            ("key.pem", "MARK_key"),
            (".claude/CLAUDE.md", "MARK_hidden"),
            ("CLAUDE.local.md", "MARK_local"),
            (".claude/rules/rule.md", "MARK_rule"),
            (".claude/rules/skip.md", "MARK_excluded"),
            (".claude/settings.local.json", r#"{"claudeMdExcludes":["**/skip.md"]}"#),
            (&in_memory(real, "MEMORY.md"), "MARK_memory"),
        ],
    );
    real.tandem(&["new"]);
    let own = marks_sent(&real.run("claude", "first"));
    assert_eq!(own.join(" "), "hidden home homerule local memory mine one project rule two");
    assert_eq!(marks_sent(&real.run("codex", "second")), own);
    real.tandem(&["run", "--on", "two", "third"]);
    assert_eq!(marks_sent(&real.last_request("claude")), own);
}

#[test]
fn real_a_change_is_appended_to_what_the_model_has_had() {
    let real = Real::start(Versions::Newest);
    let claudes = in_memory(&real, "MEMORY.md");
    let files = [("~/.claude/CLAUDE.md", "MARK_steady"), (&claudes, "MARK_old ")];
    write_all(&real, &files);
    write_all(&real, &[("~/.codex/AGENTS.md", "MARK_first ")]);
    real.tandem(&["new"]);
    let before_in_codex = real.run("codex", "first").body;
    let before_in_claude = real.run("claude", "second").body;
    write_all(&real, &[(&claudes, "MARK_new"), ("~/.codex/AGENTS.md", "MARK_later")]);

    let codex = real.run("codex", "third");
    let prefix = before_in_codex["input"].as_array().unwrap();
    assert_eq!(codex.body["input"].as_array().unwrap()[..prefix.len()], prefix[..]);
    assert_sent_once(&codex, &["MARK_new", "MARK_steady"]);
    let claude = real.run("claude", "fourth");
    assert_eq!(claude.body["system"], before_in_claude["system"]);
    assert!(!claude.body["messages"][0].to_string().contains("MARK_later"));
    assert_sent_once(&claude, &["MARK_later"]);
    assert_sent_once(&real.run("claude", "fifth"), &["MARK_later"]);
    assert!(!real.tandem(&["log"]).contains("MARK_"));
}

/// The texts of the request's messages, without the marks for the cache, which move.
fn history(request: &Request) -> Vec<String> {
    let mut texts = Vec::new();
    for message in request.body["messages"].as_array().unwrap() {
        let content = &message["content"];
        let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]);
        texts.push(blocks.chain([content]).filter_map(|text| text.as_str()).collect());
    }
    texts
}

#[test]
fn real_pi_and_opencode_1_get_a_change_with_the_next_prompt() {
    let real = Real::with(&["claude", "opencode", "pi"]);
    real.add_config("harnesses = ['claude', 'opencode', 'pi']");
    let memory = in_memory(&real, "MEMORY.md");
    write_all(&real, &[("CLAUDE.local.md", "MARK_steady"), (&memory, "MARK_old ")]);
    real.tandem(&["new"]);
    let before = ["pi", "opencode"].map(|harness| (harness, real.run(harness, "first")));
    write_all(&real, &[(&memory, "MARK_new")]);

    for (harness, before) in before {
        let changed = real.run(harness, "second");
        assert_eq!(changed.body["system"], before.body["system"], "{harness}");
        assert!(history(&changed).starts_with(&history(&before)), "{harness}");
        assert_sent_once(&changed, &["MARK_new", "MARK_steady"]);
        let later = real.run(harness, "third");
        assert!(history(&later).starts_with(&history(&changed)), "{harness}");
        assert_sent_once(&later, &["MARK_new"]);
    }
    assert!(!real.tandem(&["log"]).contains("MARK_"));
}

#[test]
fn real_a_subagent_gets_the_loan_too() {
    let real = Real::start(Versions::Newest);
    let long = "filler\n".repeat(2000) + "MARK_codex";
    write_all(&real, &[("~/.codex/AGENTS.md", &long), ("~/.claude/CLAUDE.md", "MARK_claude")]);
    let task = json!({ "description": "Look", "prompt": "the-errand", "run_in_background": false });
    real.script("claudes", &json!([[{ "tool": "Agent", "input": task }]]));
    let call =
        |tool, input| json!([{ "tool": tool, "namespace": "collaboration", "input": input }]);
    let task = json!({ "task_name": "scout", "message": "the-errand", "fork_turns": "none" });
    let wait = call("wait_agent", json!({ "timeout_ms": 20_000 }));
    real.script("codexs", &json!([call("spawn_agent", task), wait]));
    real.tandem(&["new"]);
    for harness in ["claude", "codex"] {
        real.run(harness, &format!("#do:{harness}s"));
        let requests = real.requests(harness);
        assert!(requests.iter().any(|it| !it.body.to_string().contains("#do:")), "{harness}");
        for request in &requests {
            assert_eq!(marks_sent(request), ["claude", "codex"], "{harness}");
        }
    }
}

#[test]
fn real_a_reviewer_on_claude_can_read_the_notes_of_another_accounts_memory() {
    let real = Real::start(Versions::Newest);
    add_second_account(&real);
    let index = in_memory(&real, "MEMORY.md");
    let note = in_memory(&real, "note.md");
    write_all(&real, &[("file", "old\n"), (&index, "- [A](note.md)"), (&note, "MARK_note")]);
    real.commit_all(&real.project);
    real.tandem(&["new"]);
    real.tandem(&["run", "--on", "two", "first"]);
    let first = real.last_request("claude").body.to_string();
    let (_, folder) = first.split_once("The notes that it names are in ").unwrap();
    let copy = format!("{}/note.md", folder.split('\\').next().unwrap());
    real.script("read", &json!([[{ "tool": "Read", "input": { "file_path": copy } }]]));
    real.script_cue("[tandem] The user asks for a review", "read");
    append(&real.project.join("file"), "changed\n");
    real.tandem(&["review", "--on", "two"]);
    assert_eq!(marks_sent(&real.last_request("claude")), ["note"]);
}

#[test]
fn real_every_harness_gets_what_each_other_loads_once() {
    let real = Real::with_every_harness();
    real.add_config("harnesses = ['claude', 'codex', 'opencode', 'copilot', 'pi']");
    write_all(
        &real,
        &[
            ("CLAUDE.md", "MARK_a @b.md"),
            ("b.md", "MARK_b"),
            (".claude/rules/c.md", "MARK_c"),
            ("AGENTS.md", "MARK_d"),
            ("AGENTS.override.md", "MARK_e"),
            ("opencode.json", r#"{"instructions":["rules/*.md"]}"#),
            ("rules/f.md", "MARK_f"),
            (".github/copilot-instructions.md", "MARK_g"),
            (".github/instructions/h.instructions.md", "---\napplyTo: '**'\n---\nMARK_h"),
            ("~/.pi/agent/APPEND_SYSTEM.md", "MARK_i"),
            ("~/.claude/CLAUDE.md", "MARK_j"),
        ],
    );
    real.tandem(&["new"]);
    for harness in ["claude", "codex", "opencode", "copilot", "pi"] {
        assert_eq!(marks_sent(&real.run(harness, "hello")).concat(), "abcdefghij", "{harness}");
    }
}

/// Launches the harness, and returns the texts that tandem has stored for it.
fn lent_to(fake: &Fake, harness: &str) -> String {
    fake.tandem(&["--active", harness]);
    let mut texts = String::new();
    for loan in fs::read_dir(fake.home().join(".tandem/instructions")).into_iter().flatten() {
        let stored = fs::read(loan.unwrap().path().join("passages.json")).unwrap();
        let passages: Vec<serde_json::Value> = serde_json::from_slice(&stored).unwrap();
        texts.extend(passages.iter().map(|passage| passage["text"].as_str().unwrap()));
    }
    texts
}

#[test]
fn a_rule_for_some_files_comes_with_its_condition() {
    let fake = Fake::new();
    write_all(&fake, &[(".claude/rules/api.md", "---\npaths:\n  - src/api/**\n---\nMARK_rule")]);
    let lent = lent_to(&fake, "codex");
    assert!(lent.contains("files that match src/api/**") && lent.contains("MARK_rule"), "{lent}");
}

#[test]
fn an_import_from_outside_is_lent_once_the_user_has_approved_it() {
    let fake = Fake::new();
    write_all(&fake, &[("CLAUDE.md", "@~/outside.md @link.md"), ("~/outside.md", "MARK_outside")]);
    append(&fake.home().join("linked.md"), "MARK_linked");
    symlink(fake.home().join("linked.md"), fake.project.join("link.md")).unwrap();
    assert_eq!(lent_to(&fake, "codex"), "");
    let project = fake.project.to_str().unwrap();
    let approval =
        json!({ "projects": { project: { "hasClaudeMdExternalIncludesApproved": true } } });
    append(&fake.home().join(".claude.json"), approval.to_string());
    assert_eq!(marks(&lent_to(&fake, "codex")), ["linked", "outside"]);
}

#[test]
fn what_was_lent_goes_with_a_folders_last_session() {
    let fake = Fake::paired();
    write_all(&fake, &[("CLAUDE.md", "MARK_rule")]);
    fake.turn("claude", "work");
    let session = fake.json(&["status"])["id"].take();
    fake.tandem(&["resume", "--active", "codex"]);
    let loans = || fs::read_dir(fake.home().join(".tandem/instructions")).unwrap().count();
    assert_ne!(loans(), 0);
    fake.tandem(&["forget", session.as_str().unwrap()]);
    assert_eq!(loans(), 0);
}

#[test]
fn a_denied_file_is_not_lent() {
    let fake = Fake::new();
    let settings = (".claude/settings.json", r#"{"permissions":{"deny":["Read(./.env)"]}}"#);
    write_all(&fake, &[("CLAUDE.md", "MARK_rule @.env"), (".env", "MARK_secret"), settings]);
    assert_eq!(marks(&lent_to(&fake, "codex")), ["rule"]);
}

#[test]
fn without_share_setup_only_a_folders_missing_main_file_is_lent() {
    let fake = Fake::new();
    fake.write_config("share_setup = false");
    write_all(
        &fake,
        &[
            ("CLAUDE.md", "MARK_main @more.md"),
            ("more.md", "MARK_import"),
            ("CLAUDE.local.md", "MARK_local"),
            (".claude/rules/rule.md", "MARK_rule"),
            (&in_memory(&fake, "MEMORY.md"), "MARK_memory"),
        ],
    );
    assert_eq!(marks(&lent_to(&fake, "codex")), ["main"]);
    write_all(&fake, &[("AGENTS.md", "Its own.")]);
    assert_eq!(marks(&lent_to(&fake, "codex")), [""; 0]);
}

#[test]
fn what_the_target_has_in_a_file_of_its_own_is_not_lent() {
    let fake = Fake::new();
    let block = "<!-- tandem:shared:begin -->\nMARK_shared\n<!-- tandem:shared:end -->\n";
    write_all(
        &fake,
        &[
            ("CLAUDE.md", &format!("{block}\nMARK_unshared")),
            ("AGENTS.md", block),
            ("~/.claude/CLAUDE.md", "MARK_copied"),
            ("~/.codex/AGENTS.md", "MARK_copied\n"),
        ],
    );
    assert_eq!(marks(&lent_to(&fake, "codex")), ["unshared"]);
}

#[test]
fn memory_that_is_turned_off_is_not_lent() {
    let fake = Fake::new();
    let settings = ("~/.claude/settings.json", r#"{"autoMemoryEnabled":false}"#);
    let codexs = ("~/.codex/memories/memory_summary.md", "MARK_codex");
    write_all(&fake, &[(&in_memory(&fake, "MEMORY.md"), "MARK_claude"), settings, codexs]);
    assert_eq!(lent_to(&fake, "codex") + &lent_to(&fake, "claude"), "");
}

#[test]
fn a_global_memory_is_kept_from_an_agent_that_any_project_excludes() {
    let fake = Fake::new();
    write_all(
        &fake,
        &[
            ("~/.codex/config.toml", "[features]\nmemories = true"),
            ("~/.codex/memories/memory_summary.md", "MARK_memory"),
            ("~/client/file", ""),
        ],
    );
    assert_eq!(marks(&lent_to(&fake, "claude")), ["memory"]);
    fake.write_config("[projects.'~/client']\nharnesses = ['codex']");
    assert_eq!(lent_to(&fake, "claude"), "");
    let doctor = String::from_utf8(fake.try_tandem(&["doctor"]).stdout).unwrap();
    assert!(doctor.contains("claude lacks memory: "), "{doctor}");
}

#[test]
fn a_file_in_utf_16_is_not_lent_and_the_warning_says_why() {
    let wide: Vec<u8> = "\u{feff}rules".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [&wide[..], &wide[2..]] {
        let fake = Fake::new();
        append(&fake.project.join("CLAUDE.md"), content);
        let output = fake.try_tandem(&["--active", "codex"]);
        let told = String::from_utf8_lossy(&output.stderr);
        assert!(told.contains("CLAUDE.md: it is in UTF-16"), "{told}");
        assert_eq!(lent_to(&fake, "codex"), "");
    }
}
