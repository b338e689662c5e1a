//! `[projects."FOLDER"]`: who takes part where.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fake::{Fake, answer, call, chained, loaded_by_claude, prompt, result};
use crate::mcp_client::Client;
use crate::world::{TANDEM, World, append, stdout_of, wait_until};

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
    unpaired(
        &fake,
        &fake.project.with_file_name("gone"),
        &[prompt("confidential"), answer("noted")],
    );
    assert_confined(&fake);
}

/// A paired session in the folder above `client`, which has a file and no rule yet.
fn above_client() -> Fake {
    let fake = Fake::paired();
    append(&fake.project.join("client/file"), "confidential");
    fake
}

fn turn_with(tool: &str, input: Value, output: &str) -> [Value; 4] {
    [prompt("look"), call("c", tool, input), result("c", output), answer("it is confidential")]
}

fn shell_turn(command: &str, output: &str) -> [Value; 4] {
    turn_with("Bash", json!({ "command": command }), output)
}

fn reading_turn() -> [Value; 4] {
    turn_with("Read", json!({ "file_path": "client/file" }), "confidential")
}

/// Whether a turn of Claude's above a confined folder reaches Codex, whom the rule leaves out.
fn reaches_codex(rule: &str, turn: &[Value]) -> bool {
    let fake = above_client();
    let rollout = fake.native_file("codex");
    confine(&fake, "client", rule);
    fake.claude_writes(turn);
    fake.tandem(&["sync"]);
    fs::read_to_string(rollout).unwrap().contains("confidential")
}

#[test]
fn a_call_that_reaches_into_a_confined_folder_confines_the_session() {
    assert!(!reaches_codex(RULE, &reading_turn()));
    for command in [
        "cd client && ls",
        "cd .. && cat project/client/file",
        "cat */file",
        "git show HEAD:client/file",
        "cat client/removed",
    ] {
        assert!(!reaches_codex(RULE, &shell_turn(command, "text")), "{command}");
    }
}

#[test]
fn status_names_who_has_dropped_out_and_only_to_the_user_the_folder() {
    let fake = above_client();
    confine(&fake, "client", RULE);
    fake.claude_writes(&reading_turn());
    fake.tandem(&["sync"]);
    let said = fake.tandem(&["status"]);
    assert!(said.contains("going on without codex") && said.contains("/client, which"), "{said}");
    let mut status = fake.command(TANDEM, &["status"]);
    let said = stdout_of(status.env("TANDEM_PARTICIPANT", "work").output().unwrap());
    assert!(said.contains("going on without codex") && !said.contains("/client"), "{said}");
}

#[test]
fn a_search_that_finds_something_in_a_confined_folder_confines_the_session() {
    for turn in [
        shell_turn("grep -rn c .", "./client/file:1:text"),
        shell_turn("git diff", "--- a/client/file\n+text"),
        turn_with("Grep", json!({ "pattern": "c" }), "Found 1 file\nclient/file"),
        turn_with("Grep", json!({ "pattern": "c", "path": ".." }), "project/client/file"),
    ] {
        assert!(!reaches_codex(RULE, &turn), "{}", turn[1]);
    }
}

#[test]
fn a_listing_of_the_folder_above_confines_nothing() {
    for turn in [
        shell_turn("ls -d *", "client\nopen"),
        shell_turn("ls -F", "client/\nopen"),
        shell_turn("find . -maxdepth 1", ".\n./client\n./open"),
        shell_turn("grep -r c other", "other/client/file:text"),
    ] {
        assert!(reaches_codex(RULE, &turn), "{}", turn[1]);
    }
}

fn subagents_turn(report: &str) -> [Value; 4] {
    turn_with("Agent", json!({ "prompt": "look around" }), report)
}

#[test]
fn a_subagent_above_a_confined_folder_confines_the_session() {
    assert!(!reaches_codex(RULE, &subagents_turn("done")));
}

#[test]
fn a_subagent_beside_a_confined_folder_confines_nothing() {
    let fake = Fake::paired();
    elsewhere(&fake, "beside");
    confine(&fake, "../beside", RULE);
    fake.claude_writes(&subagents_turn("done"));
    fake.tandem(&["switch", "codex"]);
}

const WITHOUT_CLAUDE: &str = "harnesses = ['work']";

#[test]
fn a_subagent_shuts_its_own_agent_out_only_if_its_report_names_the_folder() {
    assert!(reaches_codex(WITHOUT_CLAUDE, &subagents_turn("done")));
    assert!(!reaches_codex(WITHOUT_CLAUDE, &subagents_turn("It is in `client/file`.")));
}

#[test]
fn what_an_agent_reads_against_the_rule_goes_only_to_those_whom_the_rule_names() {
    let fake = above_client();
    let rollout = fake.native_file("codex");
    confine(&fake, "client", WITHOUT_CLAUDE);
    fake.claude_writes(&reading_turn());
    fake.tandem(&["sync"]);
    assert!(!fs::read_to_string(rollout).unwrap().contains("confidential"));
    assert_confined(&fake);
    fake.tandem(&["switch", "work"]);
}

#[test]
fn a_rule_holds_for_calls_from_before_it_was_written() {
    let fake = above_client();
    elsewhere(&fake, "other");
    confine(&fake, "../other", RULE);
    fake.claude_writes(&reading_turn());
    fake.tandem(&["sync"]);
    assert!(finds(&fake, "codex"));
    confine(&fake, "client", RULE);
    assert_confined(&fake);
}

fn transcript_in(fake: &Fake, folder: &Path, id: &str) -> PathBuf {
    let name = folder.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    fake.home().join(format!(".claude/projects/{name}/{id}.jsonl"))
}

/// Writes a session of the plain Claude, and returns its id.
fn unpaired(fake: &Fake, folder: &Path, records: &[Value]) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    let mut records = records.to_vec();
    for record in &mut records {
        record["cwd"] = json!(folder);
        record["sessionId"] = json!(id);
    }
    append(&transcript_in(fake, folder, &id), chained(json!(null), &records));
    id
}

fn unpaired_above_client(turn: &[Value]) -> (Fake, String) {
    let fake = Fake::new();
    append(&fake.project.join("client/file"), "confidential");
    confine(&fake, "client", RULE);
    let id = unpaired(&fake, &fake.project, turn);
    (fake, id)
}

#[test]
fn an_unpaired_session_that_has_read_in_a_confined_folder_is_confined() {
    let (fake, _) = unpaired_above_client(&reading_turn());
    assert_confined(&fake);
}

#[test]
fn an_unpaired_session_that_has_stayed_above_a_confined_folder_is_open() {
    let (fake, _) = unpaired_above_client(&shell_turn("ls", "client"));
    assert!(finds(&fake, "codex"));
}

#[test]
fn an_imported_session_is_confined_by_what_it_has_read() {
    let (fake, id) = unpaired_above_client(&reading_turn());
    fake.tandem(&["import", &id]);
    assert!(fake.failure(&["switch", "codex"]).contains("takes no part"));
    assert_confined(&fake);
}

#[test]
fn an_export_is_as_confined_as_its_session() {
    let (fake, tree) = in_worktree();
    let free = elsewhere(&fake, "free");
    tree.tandem(&["export", "-o", "../free/exported"]);
    sh(&fake, "git worktree remove ../tree");
    free.tandem(&["import", "exported"]);
    assert!(free.failure(&["switch", "codex"]).contains("takes no part"));
    assert_confined(&fake);
}

#[test]
fn an_export_is_confined_by_the_same_rule_in_another_home() {
    let rule = "projects.'~/client'.harnesses = ['claude']";
    let first = Fake::new();
    let client = World { env: first.env.clone(), project: first.home().join("client") };
    fs::create_dir(&client.project).unwrap();
    client.tandem(&["new"]);
    client.claude_writes(&[prompt("confidential"), answer("noted")]);
    let second = Fake::new();
    second.write_config(rule);
    client.tandem(&["export", "-o", second.project.join("exported").to_str().unwrap()]);
    second.tandem(&["import", "exported"]);
    assert!(second.failure(&["switch", "codex"]).contains("takes no part"));
}

/// Has the running Claude go to its session in `client`, as `/resume` does, and take a turn there.
fn resume_in_claude(fake: &Fake, id: &str) {
    let mut terminal = fake.terminal(&["resume", "--active", "claude"]);
    terminal.wait_for("claude>");
    let entry = format!(r#"{{"pid":'$$',"sessionId":"{id}","cwd":"'$PWD/client'"}}"#);
    let registry = "~/.claude/sessions";
    terminal.type_line(&format!("mkdir -p {registry}; echo '{entry}' >{registry}/$$.json"));
    let transcript = transcript_in(fake, &fake.project.join("client"), id);
    let leaf = loaded_by_claude(&transcript).last().unwrap()["uuid"].clone();
    append(&transcript, chained(leaf, &[prompt("confidential too"), answer("noted")]));
    wait_until("tandem has followed, and has given the turn to work", || {
        let mut search = fake.command("grep", &["-rl", "confidential too", ".claude"]);
        let found = search.current_dir(fake.home()).output().unwrap().stdout;
        String::from_utf8_lossy(&found).lines().count() == 2
    });
    terminal.type_line("exit");
    terminal.wait_for("tandem (claude)>");
    terminal.type_line("exit");
    terminal.wait_exit();
}

#[test]
fn resume_into_an_unpaired_session_of_a_confined_project_takes_its_rule_along() {
    let fake = above_client();
    confine(&fake, "client", RULE);
    let turn = [prompt("confidential"), answer("noted")];
    let id = unpaired(&fake, &fake.project.join("client"), &turn);
    resume_in_claude(&fake, &id);
    assert_eq!(fake.native_id("claude"), id);
    assert!(fake.failure(&["switch", "codex"]).contains("takes no part"));
    assert_confined(&fake);
    sh(&fake, "! grep -r confidential ~/.codex");
}

#[test]
fn resume_into_a_paired_session_of_a_confined_project_gives_nothing_to_the_one_it_left() {
    let fake = above_client();
    confine(&fake, "client", RULE);
    fake.turn("claude", "open");
    let left = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    let client = elsewhere(&fake, "project/client");
    client.tandem(&["new"]);
    client.claude_writes(&[prompt("confidential"), answer("noted")]);
    resume_in_claude(&fake, &client.native_id("claude"));
    assert!(client.tandem(&["log"]).contains("confidential too"));
    fake.tandem(&["switch", "codex", "--session", &left]);
    assert_confined(&fake);
    sh(&fake, "! grep -r confidential ~/.codex");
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
