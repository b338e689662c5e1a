//! `[profiles.NAME]`: several participants of one harness.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fake::{Fake, answer, chained, loaded_by_claude, prompt};
use crate::mcp_client::Client;
use crate::real::{Real, SWITCH_KEY, wait_for_bar, wait_for_tui};
use crate::tmux::Tmux;
use crate::workers::beside;
use crate::world::{TANDEM, append, token};

const WORK: &str =
    "[profiles.work]\nharness = 'claude'\nhome = '~/work'\nenv = { ANTHROPIC_API_KEY = 'hush' }\n";

#[test]
fn a_profile_is_a_full_member_whose_env_is_never_shown() {
    let fake = Fake::new();
    fake.write_config(&format!("{WORK}[profiles.same]\nharness = 'claude'"));
    fake.tandem(&["new"]);
    fake.turn("claude", "hello");
    fake.tandem(&["switch", "work"]);
    fake.tandem(&["sync"]);
    assert!(fake.native_file("work").starts_with(fake.home().join("work")));
    assert_ne!(fake.native_id("same"), fake.native_id("claude"));
    for name in ["work", "same"] {
        assert!(fs::read_to_string(fake.native_file(name)).unwrap().contains("re: hello"));
    }
    fs::remove_file(fake.native_file("work")).unwrap();
    fake.tandem(&["doctor", "--repair"]);
    assert!(fs::read_to_string(fake.native_file("work")).unwrap().contains("re: hello"));

    let mut client = Client::of(&fake);
    let id = client.request("tools/list", json!({}));
    assert!(client.response(id).to_string().contains("ask_work"));
    assert!(fake.tandem(&["completions", "bash"]).contains("pi work same"));
    let config = fake.tandem(&["config"]);
    assert!(config.contains("profiles.work.env = [\"ANTHROPIC_API_KEY\"]"), "{config}");
    let others =
        [&["status"][..], &["doctor"], &["doctor", "--report"]].map(|args| fake.tandem(args));
    let log = fs::read_to_string(fake.home().join(".tandem/logs/tandem.log")).unwrap();
    assert!(![config, others.concat(), log].concat().contains("hush"));
}

#[test]
fn what_a_profile_starts_has_the_users_account_and_not_its_own() {
    let fake = Fake::new();
    fake.write_config(WORK);
    fake.tandem(&["new"]);
    let turn = format!(
        "echo \"$TANDEM_PARTICIPANT ${{ANTHROPIC_API_KEY-}} ${{CLAUDE_CONFIG_DIR:+elsewhere}}\" >> ~/seen
         [[ $TANDEM_PARTICIPANT != work ]] || {TANDEM} run --on claude again"
    );
    append(&fake.home().join("claude.turn"), turn);
    let mut run = fake.command(TANDEM, &["run", "--on", "work", "go"]);
    run.env("ANTHROPIC_API_KEY", "own").output().unwrap();
    assert_eq!(
        fs::read_to_string(fake.home().join("seen")).unwrap(),
        "work hush elsewhere\nclaude own \n"
    );
}

#[test]
fn a_plain_session_in_a_profiles_home_is_imported_as_its_own() {
    let fake = Fake::new();
    fake.write_config(WORK);
    let id = fake.json(&["new"])["id"].as_str().unwrap().to_owned();
    let native = fake.native_id("claude");
    let path = fake.native_file("claude");
    fake.turn("claude", "hello");
    let theirs = fake.native_file("work").with_file_name(path.file_name().unwrap());
    fake.tandem(&["forget", &id]);
    append(&theirs, fs::read(&path).unwrap());
    fs::remove_file(path).unwrap();
    for named in [&native, theirs.to_str().unwrap()] {
        fake.tandem(&["import", named]);
        let status = fake.json(&["status"]);
        assert_eq!(status["active"], "work");
        assert_eq!(fake.native_id("work"), native);
        fake.tandem(&["forget", status["id"].as_str().unwrap()]);
    }
}

#[test]
fn real_two_models_on_one_login_each_have_a_session_and_their_own_thinking() {
    let real = Real::with(&["claude", "codex"]);
    real.add_config(
        "harnesses = ['claude', 'small', 'codex', 'mini']
         profiles.small = { harness = 'claude', args = ['--model', 'small-model'] }
         profiles.mini = { harness = 'codex', args = ['-m', 'mini-model'] }",
    );
    real.script("think", &json!([[{ "thinking": "private-thought" }, { "text": "Thought." }]]));
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    real.say(&terminal, "claude", "first #do:think");
    for (name, harness, before) in [
        ("small", "claude", "first"),
        ("codex", "codex", "to small"),
        ("mini", "codex", "to codex"),
    ] {
        terminal.send(SWITCH_KEY);
        wait_for_bar(&terminal, &format!("● {name}"));
        terminal.wait_for(&format!("] {before}"));
        wait_for_tui(&terminal, harness);
        let seen = real.say(&terminal, harness, &format!("to {name}"));
        assert_eq!(seen.body["model"] == format!("{name}-model"), name != harness);
        assert_eq!(seen.texts("user").concat().matches("first #do").count(), 1);
        assert_eq!(seen.texts("user").concat().matches(before).count(), 1);
        assert!(!seen.body.to_string().contains("private-thought"));
    }
    terminal.send(SWITCH_KEY);
    wait_for_bar(&terminal, "● claude");
    wait_for_tui(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "last");
    seen.assert_count("[via claude-code] to small", 1);
    seen.assert_count("to codex", 1);
    seen.assert_count("to mini", 1);
}

#[test]
fn what_a_removed_profile_has_said_stays_in_the_conversation() {
    let fake = Fake::new();
    fake.write_config(WORK);
    fake.tandem(&["new", "--active", "work"]);
    let path = fake.native_file("work");
    let leaf = loaded_by_claude(&path).last().map(|record| record["uuid"].clone());
    append(&path, chained(leaf.unwrap_or_default(), &[prompt("hello"), answer("from work")]));
    fake.tandem(&["sync"]);
    fake.write_config("");
    fs::remove_file(fake.native_file("codex")).unwrap();
    fake.tandem(&["doctor", "--repair"]);
    assert!(fake.tandem(&["log"]).contains("from work"));
    assert!(fake.history("codex").concat().contains("from work"));
}

#[test]
fn a_server_is_copied_once_into_each_home() {
    let fake = Fake::new();
    fake.write_config(&format!("{WORK}[profiles.same]\nharness = 'claude'"));
    append(&fake.home().join(".codex/config.toml"), "[mcp_servers.docs]\ncommand = 'serve'\n");
    let files = [".claude.json", "work/.claude.json"].map(|file| fake.home().join(file));
    files.iter().for_each(|file| append(file, "{}"));
    fake.tandem(&["sync-mcp", "--yes"]);
    for file in &files {
        assert_eq!(fs::read_to_string(file).unwrap().matches("docs").count(), 1, "{file:?}");
    }
}

#[test]
fn real_a_profile_is_a_colleague_and_starts_a_worker_where_its_harness_takes_no_part() {
    let real = Real::with(&["claude", "codex"]);
    let tmux = Tmux::new();
    real.copy_claudes_home("work");
    let rule = format!("[projects.{:?}]\nharnesses = ['work', 'codex']", real.project);
    real.add_config(&format!("{rule}\n[profiles.work]\nharness = 'claude'\nhome = '~/work'"));
    let mut codex = real.command(TANDEM, &["mcp"]);
    codex.env("TANDEM_PARTICIPANT", "codex");
    let mut client = Client::start(codex);
    client.initialize("2025-06-18");
    client.call("ask_work", json!({ "prompt": "a question" })).unwrap();
    assert_eq!(real.last_request("claude").count("a question"), 1);

    let mut agent = beside(&real, &tmux);
    agent.env.extend(
        [("TANDEM_PARTICIPANT", "work"), ("CLAUDECODE", "1")].map(|(k, v)| (k.into(), v.into())),
    );
    for name in ["work", "codex"] {
        agent.tandem(&["spawn", "--name", name, "--active", name, &format!("use {}", token())]);
        agent.tandem(&["wait", name]);
        agent.tandem(&["close", name]);
    }
    real.last_request("claude").assert_count(&token(), 1);
    real.last_request("codex").assert_count(&token(), 0);
    assert!(!real.home().join(".claude/projects").exists());
}

#[test]
fn real_a_profile_of_opencode_has_a_database_of_its_own() {
    let real = Real::with(&["claude", "opencode"]);
    real.add_config(
        "harnesses = ['claude', 'other']\n[profiles.other]\nharness = 'opencode'\nhome = '~/other'",
    );
    real.tandem(&["new"]);
    real.run("claude", "first");
    real.tandem(&["run", "--on", "other", "second"]);
    assert_eq!(real.last_request("opencode").count("[via claude-code] first"), 1);
    assert_eq!(real.run("claude", "third").count("[via opencode] second"), 1);
    assert!(real.native_file("other").starts_with(real.home().join("other")));
}

/// The value that a profile's harness gets for `variable`, when tandem is started with `inherited`.
fn seen_by_profile(
    harness: &str,
    table: &str,
    inherited: &[(&str, &str)],
    variable: &str,
) -> String {
    let fake = Fake::new();
    fake.write_config(&format!("[profiles.work]\nharness = '{harness}'\n{table}"));
    fake.tandem(&["new"]);
    let turn = format!("printf %s \"${{{variable}-}}\" > ~/seen");
    append(&fake.home().join(format!("{harness}.turn")), turn);
    let mut run = fake.command(TANDEM, &["run", "--on", "work", "go"]);
    run.envs(inherited.iter().copied()).output().unwrap();
    fs::read_to_string(fake.home().join("seen")).unwrap()
}

#[test]
fn a_profile_with_its_own_home_inherits_no_login() {
    for (harness, table, variable) in [
        ("claude", "home = '~/work'", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("claude", "home = '~/work'", "ANTHROPIC_API_KEY"),
        ("claude", "env.CLAUDE_CONFIG_DIR = '../work'", "ANTHROPIC_AUTH_TOKEN"),
        // The stand-in for Codex knows no other folder.
        ("codex", "home = '~/.codex'", "CODEX_API_KEY"),
    ] {
        let seen = seen_by_profile(harness, table, &[(variable, "personal")], variable);
        assert_eq!(seen, "", "{variable}");
    }
}

#[test]
fn a_profile_in_the_users_home_inherits_the_login() {
    let name = "CLAUDE_CODE_OAUTH_TOKEN";
    assert_eq!(seen_by_profile("claude", "", &[(name, "personal")], name), "personal");
}

#[test]
fn a_profile_with_its_own_home_inherits_a_key_only_with_its_gateway() {
    let key = "ANTHROPIC_AUTH_TOKEN";
    for (url, own, expected) in [
        ("https://gateway.example", "", "key"),
        ("https://gateway.example", "env.ANTHROPIC_BASE_URL = ''", ""),
        ("https://api.anthropic.com", "", ""),
    ] {
        let table = format!("home = '~/work'\n{own}");
        let inherited = [("ANTHROPIC_BASE_URL", url), (key, "key")];
        assert_eq!(seen_by_profile("claude", &table, &inherited, key), expected, "{url} {own}");
    }
}

/// The user has `GH_TOKEN` set and `gh` logged in, and a profile `work` with a new home.
fn copilot_at_work(more: &str) -> Real {
    let mut real = Real::with(&["copilot", "pi"]);
    real.put_copilot_on_github();
    let gh = real.home().join("bin/gh");
    append(&gh, "#!/bin/sh\necho \"gho_gh_$1\"\n");
    fs::set_permissions(&gh, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", real.home().join("bin").display(), real.env["PATH"]);
    real.set_variable("PATH", &path);
    real.add_config(&format!(
        "harnesses = ['work', 'pi']\n[profiles.work]\nharness = 'copilot'\nhome = '~/work'\n{more}"
    ));
    real.tandem(&["new"]);
    real
}

#[test]
fn real_copilot_in_a_new_home_runs_neither_on_the_users_token_nor_on_the_login_of_gh() {
    let real = copilot_at_work("");
    let refusal = real.failure(&["run", "--on", "work", "hello"]);
    assert!(real.requests("copilot").is_empty());
    assert!(refusal.contains("No authentication"), "{refusal}");
}

#[test]
fn real_copilot_uses_the_login_in_its_own_home_and_its_commands_still_have_gh() {
    let real = copilot_at_work("");
    // What `/login` stores on a system with no keyring.
    let user = json!({ "host": "https://github.com", "login": "scripted" });
    let stored = json!({ "storeTokenPlaintext": true, "loggedInUsers": [user],
        "lastLoggedInUser": user, "copilotTokens": { "https://github.com:scripted": "gho_work" } });
    append(&real.home().join("work/config.json"), stored.to_string());
    let input = json!({ "command": "gh pr list", "description": "List" });
    real.script("gh", &json!([[{ "tool": "bash", "input": input }], [{ "text": "Listed." }]]));
    real.tandem(&["run", "--on", "work", "#do:gh"]);
    assert_eq!(real.last_request("copilot").count("gho_gh_pr"), 1);
}

#[test]
fn real_copilot_in_a_new_home_takes_the_login_that_its_env_gives() {
    for given in ["env.GH_TOKEN = 'gho_work'", "env.GH_CONFIG_DIR = 'gh-work'"] {
        let real = copilot_at_work(given);
        real.tandem(&["run", "--on", "work", "hello"]);
        assert!(!real.requests("copilot").is_empty(), "{given}");
    }
}
