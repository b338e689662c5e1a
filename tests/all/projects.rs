//! `[projects."FOLDER"]`: who takes part where.

use std::fs;

use serde_json::json;

use crate::fake::{Fake, answer, prompt};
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
