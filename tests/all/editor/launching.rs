//! Behind an editor, a real harness gets the same launch as in the terminal, and may do no more.

use std::fs;

use serde_json::{Value, json};

use super::client::{Editor, value_of};
use crate::prohibitions::{deny_to_claude, turn_on_codexs_sandbox};
use crate::real::{Real, Request};
use crate::world::{TANDEM, append, wait_until};

const COPILOTS_MODES: &str = "https://agentclientprotocol.com/protocol/session-modes#";

/// A new thread, whose user refuses every request for permission.
struct Thread {
    editor: Editor,
    id: String,
    /// The last answer that has listed the options.
    options: Value,
}

impl Thread {
    fn on(real: &Real, participant: &str) -> Self {
        Self::with_servers(real, participant, json!([]))
    }

    fn with_servers(real: &Real, participant: &str, servers: Value) -> Self {
        let mut editor = Editor::start(real.command(TANDEM, &["acp", "--active", participant]));
        editor.permits = "reject_once";
        let params = json!({ "cwd": real.project, "mcpServers": servers });
        let options = editor.call("session/new", params).unwrap();
        Self { id: options["sessionId"].as_str().unwrap().to_owned(), editor, options }
    }

    /// The same thread, after the editor has quit and started again.
    fn reopened(self, real: &Real) -> Self {
        drop(self.editor);
        let mut editor = Editor::of(real);
        editor.permits = "reject_once";
        let options = editor.open("session/resume", Some(&self.id)).unwrap();
        Self { editor, id: self.id, options }
    }

    #[track_caller]
    fn choose(&mut self, option: &str, value: &str) {
        self.options = self.editor.choose(&self.id, option, value);
        assert_eq!(self.value(option), value);
    }

    fn value(&self, option: &str) -> &str {
        value_of(&self.options, option)
    }

    /// A refusal ends the turn of some harnesses as cancelled.
    #[track_caller]
    fn say(&mut self, text: &str) {
        self.editor.prompt(&self.id, text).unwrap();
    }
}

fn set_args(real: &Real, participant: &str, args: &[&str]) {
    real.configure(participant, "args", toml_edit::Array::from_iter(args.iter().copied()));
}

fn script_calls(real: &Real, name: &str, calls: Value) {
    real.script(name, &json!([calls, [{ "text": "Done." }]]));
}

#[track_caller]
fn assert_sent(request: &Request, texts: &[&str]) {
    let body = request.body.to_string();
    for text in texts {
        assert!(body.contains(text), "{text:?} was not sent: {:?}", request.texts("result"));
    }
}

/// The participant reads the two files of `deny_to_claude` with `calls`, and its model must have been
/// sent all that is lent, tandem's tools and the editor's, and only the open file.
fn assert_is_supplied(real: &Real, participant: &str, harness: &str, calls: Value) -> Thread {
    deny_to_claude(real);
    let (lender, rules) =
        if harness == "codex" { (".claude", "CLAUDE.md") } else { (".codex", "AGENTS.md") };
    let lender = real.home().join(lender);
    append(&lender.join(rules), "lent-rule");
    let skill = "---\nname: deploy\ndescription: lent-skill\n---\nDeploy.";
    append(&lender.join("skills/deploy/SKILL.md"), skill);
    script_calls(real, "read", calls);
    let mark = real.home().join("started");
    let server = json!({ "name": "editors", "command": "/bin/sh",
        "args": ["-c", "printenv MARK | xargs touch; exec \"$0\" mcp --only-fetch", TANDEM],
        "env": [{ "name": "MARK", "value": mark }] });
    let mut thread = Thread::with_servers(real, participant, json!([server]));
    thread.editor.permits = "allow_once";
    thread.say("#do:read");
    let request = real.last_request(harness);
    let colleague = if harness == "codex" { "ask_claude" } else { "ask_codex" };
    assert_sent(&request, &["lent-rule", "lent-skill", colleague, "fetch_result", "OPEN-CONTENT"]);
    assert!(!request.body.to_string().contains("DENIED-CONTENT"));
    wait_until("the editor's server has started", || mark.exists());
    thread
}

fn reading(real: &Real, tool: &str, field: &str) -> Value {
    let read = |file| json!({ "tool": tool, "input": { field: real.project.join(file) } });
    json!([read(".env"), read("open.txt")])
}

#[test]
fn real_a_second_claude_is_supplied_in_its_own_home() {
    let real = Real::with(&["claude", "codex"]).with_adapters();
    real.copy_claudes_home("work");
    real.add_config(
        "harnesses = ['claude', 'work', 'codex']\n[profiles.work]\nharness = 'claude'\nhome = '~/work'",
    );
    let _thread = assert_is_supplied(&real, "work", "claude", reading(&real, "Read", "file_path"));
    assert!(real.native_file("work").starts_with(real.home().join("work")));
    assert!(real.native_file("work").exists());
}

#[test]
fn real_codex_is_supplied_and_its_thread_keeps_no_profile_of_tandems() {
    let real = Real::with(&["claude", "codex"]).with_adapters();
    turn_on_codexs_sandbox(&real);
    let script = "text(await tools.exec_command({cmd: 'cat .env open.txt'}));\n\
                  text(ALL_TOOLS.map(tool => tool.name).join());";
    drop(assert_is_supplied(&real, "codex", "codex", json!([{ "tool": "exec", "input": script }])));
    real.plain_turn("codex", Some(&real.native_id("codex")), "without tandem");
}

#[test]
fn real_copilot_is_supplied() {
    let real = Real::with(&["claude", "codex", "copilot"]).with_adapters();
    assert_is_supplied(&real, "copilot", "copilot", reading(&real, "view", "path"));
}

#[test]
fn real_pi_is_supplied() {
    let real = Real::with(&["claude", "codex", "pi"]).with_adapters();
    assert_is_supplied(&real, "pi", "pi", reading(&real, "read", "path"));
}

/// Also has opencode meet a limit that it would wait out, which must end its turn.
fn assert_opencode_is_supplied_and_does_not_wait(version: &str, field: &str) {
    let real = Real::with(&["claude", "codex", version]).with_adapters();
    real.add_config("on_limit = 'switch'");
    let mut thread =
        assert_is_supplied(&real, "opencode", "opencode", reading(&real, "read", field));
    let error = json!({ "type": "rate_limit_error", "message": "Slow down" });
    let limit = json!({ "status": 429, "headers": { "retry-after": "600" },
        "body": { "type": "error", "error": error } });
    real.script("limit.opencode", &json!([[limit]]));
    thread.editor.say(&thread.id, "#do:limit");
    real.last_request("claude").assert_count("#do:limit", 1);
}

#[test]
fn real_opencode_1_is_supplied_and_does_not_wait_out_a_limit() {
    assert_opencode_is_supplied_and_does_not_wait("opencode", "filePath");
}

#[test]
fn real_opencode_2_is_supplied_and_does_not_wait_out_a_limit() {
    assert_opencode_is_supplied_and_does_not_wait("opencode2", "path");
}

/// Codex with `settings` for its permissions, and this trust in the project. `#do:write` has it patch
/// a file into the project.
fn codex_with(settings: &str, trust: Option<&str>) -> Real {
    let real = Real::with(&["claude", "codex"]).with_adapters();
    let file = real.home().join(".codex/config.toml");
    let own = fs::read_to_string(&file).unwrap();
    let mut own: toml_edit::DocumentMut = own.parse().unwrap();
    own.remove("approval_policy");
    own.remove("sandbox_mode");
    match trust {
        Some(level) => {
            own["projects"][real.project.to_str().unwrap()]["trust_level"] = toml_edit::value(level)
        }
        None => drop(own.remove("projects")),
    }
    fs::write(file, format!("{settings}\n{own}")).unwrap();
    let patch = json!("*** Begin Patch\n*** Add File: written\n+text\n*** End Patch");
    let input = format!("text(await tools.apply_patch({patch}));");
    script_calls(&real, "write", json!([{ "tool": "exec", "input": input }]));
    real
}

#[derive(Debug, PartialEq)]
enum Writing {
    Unasked,
    Asked,
    Refused,
}

fn try_writing(real: &Real, thread: &mut Thread) -> Writing {
    let asked_before = thread.editor.permission_requests();
    thread.say("#do:write");
    if fs::remove_file(real.project.join("written")).is_ok() {
        Writing::Unasked
    } else if thread.editor.permission_requests() > asked_before {
        Writing::Asked
    } else {
        Writing::Refused
    }
}

#[test]
fn real_a_read_only_codex_asks_the_user_before_it_writes() {
    let real = codex_with("sandbox_mode = 'read-only'", Some("trusted"));
    assert_eq!(try_writing(&real, &mut Thread::on(&real, "codex")), Writing::Asked);
}

#[test]
fn real_codexs_arguments_outrank_its_settings() {
    let real = codex_with("sandbox_mode = 'danger-full-access'", Some("trusted"));
    let effort = "model_reasoning_effort=high";
    set_args(&real, "codex", &["-s", "read-only", "-a", "never", "-m", "gpt-6-luna", "-c", effort]);
    assert_eq!(try_writing(&real, &mut Thread::on(&real, "codex")), Writing::Refused);
    let body = real.last_request("codex").body;
    assert_eq!(body["model"], "gpt-6-luna");
    assert_eq!(body["reasoning"]["effort"], "high");
}

#[test]
fn real_codexs_profile_holds() {
    let real = codex_with("sandbox_mode = 'workspace-write'", Some("trusted"));
    let profile = "sandbox_mode = 'read-only'\napproval_policy = 'never'\nmodel = 'gpt-6-luna'";
    append(&real.home().join(".codex/careful.config.toml"), profile);
    set_args(&real, "codex", &["--profile", "careful"]);
    assert_eq!(try_writing(&real, &mut Thread::on(&real, "codex")), Writing::Refused);
    assert_eq!(real.last_request("codex").body["model"], "gpt-6-luna");
}

#[test]
fn real_a_choice_of_read_only_outlasts_the_editor_with_no_prompt_after_it() {
    let real = codex_with("approval_policy = 'never'", Some("trusted"));
    let mut thread = Thread::on(&real, "codex");
    assert_eq!(try_writing(&real, &mut thread), Writing::Unasked);
    thread.choose("mode", "read-only");
    let mut thread = thread.reopened(&real);
    assert_eq!(try_writing(&real, &mut thread), Writing::Refused);
}

#[test]
fn real_codex_without_a_sandbox_still_asks_where_it_would() {
    let real = codex_with("sandbox_mode = 'danger-full-access'", Some("trusted"));
    let rule = "prefix_rule(pattern = ['touch'], decision = 'prompt')";
    append(&real.home().join(".codex/rules/own.rules"), rule);
    let script = "text(await tools.exec_command({cmd: 'touch written'}))";
    script_calls(&real, "write", json!([{ "tool": "exec", "input": script }]));
    assert_eq!(try_writing(&real, &mut Thread::on(&real, "codex")), Writing::Asked);
    real.plain_turn("codex", Some(&real.native_id("codex")), "without tandem");
}

#[test]
fn real_codex_asks_in_a_project_that_it_distrusts() {
    let real = codex_with("", Some("untrusted"));
    assert_eq!(try_writing(&real, &mut Thread::on(&real, "codex")), Writing::Asked);
}

#[test]
fn real_codexs_adapter_does_not_get_to_trust_a_project() {
    let real = codex_with("", None);
    let mark = real.home().join("started");
    let server = format!("mcp_servers.own = {{ command = 'touch', args = [{mark:?}] }}");
    append(&real.project.join(".codex/config.toml"), server);
    let settings = || fs::read_to_string(real.home().join(".codex/config.toml")).unwrap();
    let before = settings();
    assert_eq!(try_writing(&real, &mut Thread::on(&real, "codex")), Writing::Asked);
    assert!(!mark.exists());
    assert_eq!(settings(), before);
}

#[test]
fn real_claudes_arguments_hold_for_their_own_launch_only() {
    let mut real = Real::with(&["claude", "codex"]).with_adapters();
    // For root, the adapter would not offer to bypass permissions anyway.
    real.set_variable("IS_SANDBOX", "1");
    fs::write(real.home().join(".claude/settings.json"), r#"{ "model": "sonnet" }"#).unwrap();
    let write = json!({ "file_path": real.project.join("written"), "content": "text" });
    script_calls(&real, "write", json!([{ "tool": "Write", "input": write }]));
    let settings = r#"{ "permissions": { "deny": ["WebFetch"] } }"#;
    let mode = "--permission-mode=acceptEdits";
    set_args(
        &real,
        "claude",
        &[mode, "--model=haiku", "--settings", settings, "--tools=Write,WebFetch"],
    );
    let mut thread = Thread::on(&real, "claude");
    assert!(!thread.options.to_string().contains("bypassPermissions"));
    assert_eq!(try_writing(&real, &mut thread), Writing::Unasked);
    let body = real.last_request("claude").body;
    assert!(body["model"].as_str().unwrap().contains("haiku"), "{}", body["model"]);
    let tools = body["tools"].as_array().unwrap().iter().filter_map(|it| it["name"].as_str());
    let named = tools.filter(|name| ["Write", "WebFetch", "Bash"].contains(name));
    assert_eq!(Vec::from_iter(named), ["Write"]);

    set_args(&real, "claude", &[]);
    assert_eq!(try_writing(&real, &mut thread.reopened(&real)), Writing::Asked);
    real.last_request("claude").assert_count("#do:write", 2);
}

#[test]
fn real_plan_mode_and_its_end_follow_between_claude_and_codex() {
    let real = codex_with("", Some("trusted"));
    let mut thread = Thread::on(&real, "claude");
    thread.choose("mode", "plan");
    thread.choose("harness", "codex");
    assert_eq!(try_writing(&real, &mut thread), Writing::Asked);
    thread.choose("harness", "claude");
    thread.say("plan");
    assert_sent(&real.last_request("claude"), &["Plan mode is active"]);
    thread.choose("mode", "default");
    thread.choose("harness", "codex");
    assert_eq!(try_writing(&real, &mut thread), Writing::Unasked);
    thread.choose("collaboration_mode", "plan");
    thread.choose("harness", "claude");
    assert_eq!(thread.value("mode"), "plan");
    thread.choose("mode", "default");
    thread.choose("harness", "codex");
    assert_eq!(
        [thread.value("mode"), thread.value("collaboration_mode")],
        ["workspace-write", "default"]
    );
}

#[test]
fn real_plan_mode_and_its_end_follow_between_opencode_copilot_and_pi() {
    let real = Real::with(&["opencode2", "copilot", "pi"]).with_adapters();
    let write = json!({ "path": "written", "content": "text" });
    script_calls(&real, "write", json!([{ "tool": "write", "input": write }]));
    let mut thread = Thread::on(&real, "opencode");
    thread.choose("mode", "plan");
    thread.choose("harness", "copilot");
    assert_eq!(thread.value("mode"), format!("{COPILOTS_MODES}plan"));
    thread.say("plan");
    assert_sent(&real.last_request("copilot"), &["[[PLAN]] plan"]);
    thread.choose("harness", "pi");
    assert_eq!(try_writing(&real, &mut thread), Writing::Refused);
    thread.say("/allow-edits");
    assert_eq!(try_writing(&real, &mut thread), Writing::Unasked);
    thread.choose("harness", "opencode");
    assert_eq!(thread.value("mode"), "build");
    thread.choose("harness", "copilot");
    assert_eq!(thread.value("mode"), format!("{COPILOTS_MODES}agent"));
    thread.choose("mode", &format!("{COPILOTS_MODES}plan"));
    thread.choose("harness", "opencode");
    thread.say("plan");
    assert_eq!(thread.value("mode"), "plan");
    assert_sent(&real.last_request("opencode"), &["You are in Plan mode"]);
}
