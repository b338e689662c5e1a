//! `[projects."FOLDER"]`: who takes part where.

use std::fs;

use serde_json::json;

use crate::fake::{Fake, answer, call, prompt, result};
use crate::mcp_client::Client;
use crate::world::{TANDEM, World, append, stdout_of};

fn confine(fake: &Fake, folder: &str, rule: &str) {
    let folder = fake.project.join(folder);
    fake.write_config(&format!("profiles.work.harness = 'claude'\n[projects.{folder:?}]\n{rule}"));
}

fn elsewhere(fake: &Fake, name: &str) -> World {
    let project = fake.project.with_file_name(name);
    fs::create_dir_all(&project).unwrap();
    World { env: fake.env.clone(), project }
}

#[test]
fn no_route_takes_a_word_to_one_who_is_left_out() {
    let fake = Fake::paired();
    let (id, rollout) =
        (fake.json(&["status"])["id"].as_str().unwrap().to_owned(), fake.native_file("codex"));
    confine(&fake, "", "harnesses = ['claude', 'work']");
    append(&fake.project.join("file"), "one\n");
    fake.commit_all(&fake.project);
    append(&fake.project.join("file"), "two\n");
    fake.turn("claude", "confidential");
    fake.tandem(&["sync"]);
    for args in [
        &["switch", "codex"][..],
        &["run", "--on", "codex", "go"],
        &["review", "--on", "codex"],
        &["new", "--active", "codex"],
    ] {
        assert!(fake.failure(args).contains("takes no part in that project"), "{args:?}");
    }
    let mut client = Client::of(&fake);
    let tools = client.request("tools/list", json!({}));
    assert!(!client.response(tools).to_string().contains("ask_codex"));

    let outside = elsewhere(&fake, "outside");
    let read_as = |name: &str, args: &[&str]| {
        let output =
            outside.command(TANDEM, args).env("TANDEM_PARTICIPANT", name).output().unwrap();
        String::from_utf8_lossy(&output.stdout).contains("confidential")
    };
    for args in [&["log", "--session", &id][..], &["log", "--grep", "confid"], &["sessions"]] {
        assert_eq!(["work", "codex"].map(|name| read_as(name, args)), [true, false], "{args:?}");
    }
    let found =
        Client::of(&outside).call("search_history", json!({ "query": "confid", "session_id": id }));
    assert!(found.unwrap_err().contains("takes no part"));
    assert!(!fs::read_to_string(rollout).unwrap().contains("confidential"));
}

#[test]
fn a_rule_holds_in_worktrees_and_from_the_moment_that_a_conversation_enters_its_folder() {
    let fake = Fake::paired();
    let (rollout, inner) = (fake.native_file("codex"), fake.project.join("client"));
    confine(&fake, "client", "harnesses = ['claude', 'work']");
    append(&inner.join("file"), "one\n");
    fake.commit_all(&inner);
    let tree = elsewhere(&fake, "tree");
    let add = ["-C", "client", "worktree", "add", tree.project.to_str().unwrap()];
    stdout_of(fake.command("git", &add).output().unwrap());
    assert!(tree.failure(&["new", "--active", "codex"]).contains("takes no part"));

    for folder in [&inner, &fake.project] {
        let moved = json!({ "type": "relocated", "relocatedCwd": folder });
        append(&fake.native_file("claude"), format!("{moved}\n"));
        fake.claude_writes(&[prompt("confidential"), answer("noted")]);
    }
    fake.tandem(&["sync"]);
    assert!(fake.failure(&["switch", "codex"]).contains("takes no part"));
    assert!(!fs::read_to_string(rollout).unwrap().contains("confidential"));
}

#[test]
fn a_mistake_in_a_rule_stops_tandem_there_and_nowhere_else() {
    let fake = Fake::new();
    for (rule, advice) in
        [("harneses = ['claude']", "`harnesses`"), ("harnesses = ['wrok']", "\"work\"")]
    {
        confine(&fake, "", rule);
        let said = fake.failure(&["new"]);
        assert!(
            said.contains("config.toml:3") && said.contains(&format!("did you mean {advice}")),
            "{said}"
        );
        elsewhere(&fake, "outside").tandem(&["new"]);
    }
    fake.write_config(&format!("[project.{:?}]\nharnesses = ['claude']", fake.project));
    assert!(fake.failure(&["new"]).contains("did you mean `projects`"));
}

const RULE: &str = "harnesses = ['claude', 'work']";

fn sh(world: &World, script: &str) {
    stdout_of(world.command("sh", &["-ec", script]).output().unwrap());
}

/// Whether an agent in another folder finds the conversation.
fn finds(fake: &Fake, agent: &str) -> bool {
    let mut search = elsewhere(fake, "outside").command(TANDEM, &["search", "confidential"]);
    !search.env("TANDEM_PARTICIPANT", agent).output().unwrap().stdout.is_empty()
}

#[track_caller]
fn assert_confined(fake: &Fake) {
    assert!(finds(fake, "work"), "it cannot be found at all");
    assert!(!finds(fake, "codex"), "codex can find it");
}

/// A session with a turn in a worktree of a confined project, outside that project's folder.
fn in_worktree() -> (Fake, World) {
    let fake = Fake::new();
    confine(&fake, "", RULE);
    append(&fake.project.join("file"), "one\n");
    fake.commit_all(&fake.project);
    sh(&fake, "git worktree add -q ../tree");
    let tree = elsewhere(&fake, "tree");
    tree.tandem(&["new"]);
    tree.claude_writes(&[prompt("confidential"), answer("noted")]);
    tree.tandem(&["sync"]);
    (fake, tree)
}

#[test]
fn a_session_stays_confined_once_its_worktree_is_removed() {
    let (fake, _) = in_worktree();
    sh(&fake, "git worktree remove ../tree");
    assert_confined(&fake);
}

#[test]
fn a_session_stays_confined_after_a_move_and_the_loss_of_the_database() {
    let (fake, tree) = in_worktree();
    let free = elsewhere(&fake, "free");
    tree.tandem(&["move", "../free"]);
    sh(&fake, "git worktree remove ../tree; rm ~/.tandem/tandem.db*");
    free.try_tandem(&["doctor", "--repair"]);
    assert!(free.failure(&["switch", "codex"]).contains("takes no part"));
}

#[test]
fn an_unpaired_session_whose_folder_has_gone_is_under_every_rule() {
    let fake = Fake::new();
    confine(&fake, "", RULE);
    let mut opening = prompt("confidential");
    opening["cwd"] = json!(fake.project.with_file_name("gone"));
    let id = uuid::Uuid::new_v4().to_string();
    opening["sessionId"] = json!(id);
    let transcript = fake.home().join(format!(".claude/projects/gone/{id}.jsonl"));
    append(&transcript, crate::fake::chained(json!(null), &[opening, answer("noted")]));
    assert_confined(&fake);
}

#[test]
fn a_call_that_reaches_into_a_confined_folder_confines_the_session() {
    let reads = [
        ("Read", json!({ "file_path": "client/file" })),
        ("Bash", json!({ "command": "cd client && ls" })),
        ("Bash", json!({ "command": "cd .. && cat project/client/file" })),
        ("Bash", json!({ "command": "cat */file" })),
    ];
    for (tool, input) in reads {
        let fake = Fake::paired();
        let rollout = fake.native_file("codex");
        append(&fake.project.join("client/file"), "confidential");
        confine(&fake, "client", RULE);
        fake.claude_writes(&[
            prompt("look"),
            call("c", tool, input),
            result("c", "confidential"),
            answer("noted"),
        ]);
        fake.tandem(&["sync"]);
        assert!(!fs::read_to_string(rollout).unwrap().contains("confidential"), "{tool}");
        assert!(fake.tandem(&["status"]).contains("going on without codex"), "{tool}");
    }
}

#[test]
fn a_pattern_in_a_rule_stops_tandem_where_it_was_meant_to_hold() {
    let fake = Fake::new();
    confine(&fake, "*", RULE);
    let said = fake.failure(&["new"]);
    assert!(said.contains("config.toml:2") && said.contains("a pattern matches nothing"), "{said}");
}

#[test]
fn a_rule_for_no_folder_gets_a_warning_with_its_line() {
    let fake = Fake::new();
    confine(&fake, "mistyped", RULE);
    let said = String::from_utf8(fake.try_tandem(&["new"]).stderr).unwrap();
    assert!(said.contains("config.toml:2") && said.contains("is no folder"), "{said}");
}

#[test]
fn a_call_that_reaches_out_to_a_rule_further_up_ends_no_session() {
    let fake = Fake::new();
    let around = fake.project.parent().unwrap();
    let rules = [(around, "['work', 'codex']"), (&fake.project, "['claude', 'work']")];
    let tables =
        rules.map(|(folder, names)| format!("[projects.{folder:?}]\nharnesses = {names}\n"));
    fake.write_config(&format!("profiles.work.harness = 'claude'\n{}", tables.concat()));
    fake.tandem(&["new"]);
    let look = call("c", "Bash", json!({ "command": "ls ../home" }));
    fake.claude_writes(&[prompt("look"), look, result("c", "bin"), answer("noted")]);
    fake.tandem(&["switch", "work"]);
    fake.tandem(&["switch", "claude"]);
}

#[test]
fn a_review_from_above_has_nothing_of_a_confined_folder() {
    let fake = Fake::paired();
    append(&fake.project.join("client/tracked"), "one\n");
    fake.commit_all(&fake.project);
    confine(&fake, "client", RULE);
    sh(&fake, "echo confidential | tee client/tracked >client/new; echo public >open");
    fs::write(fake.home().join("claude.turn"), "cat >~/asked; echo fine").unwrap();
    fake.try_tandem(&["review", "--on", "claude"]);
    let asked = fs::read_to_string(fake.home().join("asked")).unwrap();
    assert!(asked.contains("+public") && !asked.contains("confidential"), "{asked}");
}
