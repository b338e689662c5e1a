//! Fetching what a stub stands for: `fetch_result` and `log --result`.

use std::fs;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, call, prompt, result};
use crate::mcp_client::Client;
use crate::on_both_versions;
use crate::real::{Real, Request, Versions, wait_for_tui};
use crate::stubs::bulky_turns;
use crate::three_way::PNG;
use crate::world::{TANDEM, World, append, stdout_of};

/// The ids of the journal's events of one kind, oldest first.
pub fn keys(world: &World, kind: &str) -> Vec<String> {
    let database = rusqlite::Connection::open(world.home().join(".tandem/tandem.db")).unwrap();
    let sql = "SELECT printf('%015x', key) FROM events WHERE kind = ? ORDER BY seq";
    let mut query = database.prepare(sql).unwrap();
    query.query_map([kind], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

const OUTPUT: &str = "a \"quoted\"\tline\nand another\n";

/// A session in which Claude has made this call, and the id of its result.
fn after(call: Value, result: Value) -> (Fake, String) {
    let fake = Fake::paired();
    fake.claude_writes(&[prompt("go"), call, result, answer("done")]);
    fake.tandem(&["sync"]);
    let id = keys(&fake, "tool").remove(0);
    (fake, id)
}

fn after_a_command() -> (Fake, String) {
    after(bash("one"), result("one", OUTPUT))
}

/// The server that Codex has in this session, or else in the folder's latest.
fn codexs_server(fake: &Fake, session: Option<&str>) -> Client {
    let latest = fake.json(&["status"])["id"].take();
    let mut server = fake.command(TANDEM, &["mcp", "--only-fetch"]);
    server.env("TANDEM_PARTICIPANT", "codex");
    server.env("TANDEM_SESSION", session.or(latest.as_str()).unwrap());
    let mut client = Client::start(server);
    client.initialize("2025-06-18");
    client
}

fn fetch(client: &mut Client, id: &str) -> Value {
    let request = client.begin("fetch_result", json!({ "id": id }));
    client.response(request)["result"]["content"].take()
}

#[track_caller]
fn refusal(client: &mut Client, id: &str) -> String {
    client.call("fetch_result", json!({ "id": id })).unwrap_err()
}

#[test]
fn a_result_comes_as_plain_text_and_images() {
    let image = json!({ "type": "base64", "media_type": "image/png", "data": PNG });
    let mut returned = result("one", "");
    returned["message"]["content"][0]["content"] =
        json!([{ "type": "text", "text": OUTPUT }, { "type": "image", "source": image }]);
    let (fake, id) = after(call("one", "mcp__camera__shoot", json!({})), returned);
    let content = fetch(&mut codexs_server(&fake, None), &id);
    let image = json!({ "type": "image", "data": PNG, "mimeType": "image/png" });
    assert_eq!(content, json!([{ "type": "text", "text": OUTPUT }, image]));
}

#[test]
fn the_command_finds_a_result_in_any_session_unless_one_is_chosen() {
    let (fake, id) = after_a_command();
    fake.tandem(&["new", "--name", "later"]);
    assert_eq!(fake.tandem(&["log", "--result", &id]), OUTPUT);
    assert_eq!(fake.json(&["log", "--result", &id]), json!({ "text": OUTPUT, "images": [] }));
    let said = fake.failure(&["log", "--session", "later", "--result", &id]);
    assert!(said.contains("no result has the id"), "{said}");
}

#[test]
fn another_conversations_result_is_refused() {
    let (fake, id) = after_a_command();
    fake.tandem(&["new", "--name", "later"]);
    let said = refusal(&mut codexs_server(&fake, Some("later")), &id);
    assert!(said.contains("this conversation has no result"), "{said}");
}

#[test]
fn an_agent_that_tandem_has_not_started_is_sent_to_the_command() {
    let (fake, id) = after_a_command();
    let said = refusal(&mut Client::of(&fake), &id);
    assert!(said.contains(&format!("tandem log --result {id}")), "{said}");
}

#[test]
fn a_prompt_cannot_be_fetched() {
    let (fake, _) = after_a_command();
    let said = refusal(&mut codexs_server(&fake, None), &keys(&fake, "prompt")[0]);
    assert!(said.contains("has no result"), "{said}");
}

#[test]
fn a_discarded_result_is_refused() {
    let (fake, id) = after_a_command();
    fake.tandem(&["undo", "--force", "--keep-files"]);
    let said = refusal(&mut codexs_server(&fake, None), &id);
    assert!(said.contains("taken back"), "{said}");
}

#[test]
fn the_text_of_a_file_that_is_denied_by_now_is_refused() {
    let read = call("one", "Read", json!({ "file_path": "keys/one" }));
    let (fake, id) = after(read, result("one", OUTPUT));
    let settings = json!({ "permissions": { "deny": ["Read(keys/**)"] } });
    append(&fake.home().join(".claude/settings.json"), settings.to_string());
    let said = refusal(&mut codexs_server(&fake, None), &id);
    assert!(said.contains("rules deny reading"), "{said}");
}

#[test]
fn a_headless_turn_fetches_from_its_own_conversation_whatever_session_is_inherited() {
    let (fake, id) = after_a_command();
    fs::write(fake.home().join("claude.turn"), "echo $TANDEM_CONVERSATION").unwrap();
    let conversation = fake.tandem(&["run", "--on", "claude", "--read-only", "which?"]);
    fake.tandem(&["new", "--name", "later"]);
    let mut world = World { env: fake.env.clone(), project: fake.project.clone() };
    world.env.insert("TANDEM_CONVERSATION".into(), conversation.trim().into());
    world.env.insert("TANDEM_SESSION".into(), "later".into());
    world.env.insert("TANDEM_PARTICIPANT".into(), "claude".into());
    assert_eq!(fetch(&mut Client::of(&world), &id)[0]["text"], OUTPUT);
}

const LINE: &str = "of a long log, which is alike in every line";

/// Gives the conversation a result of so many lines that is old enough to cross as a stub, and has
/// `#do:fetch` and a reviewer fetch it.
fn script_fetching(real: &Real, harness: &str, lines: usize) {
    real.add_config("handover = 'light'");
    real.tandem(&["new"]);
    let log = String::from_iter((0..lines).map(|at| format!("{at:05} {LINE}\n")));
    real.claude_writes(&[prompt("go"), bash("one"), result("one", &log), answer("done")]);
    bulky_turns(real, 1..=9);
    real.tandem(&["sync"]);
    let id = keys(real, "tool").remove(0);
    let input = json!({ "id": id });
    let call = match harness {
        "codex" => {
            let script = format!("text(await tools.mcp__tandem__fetch_result({input}))");
            json!({ "tool": "exec", "input": script })
        }
        "opencode" => json!({ "tool": "tandem_fetch_result", "input": input }),
        "copilot" => json!({ "tool": "tandem-fetch_result", "input": input }),
        _ => json!({ "tool": "mcp__tandem__fetch_result", "input": input }),
    };
    real.script("fetch", &json!([[call], [{ "text": "Fetched." }]]));
    real.script_cue("[tandem] The user asks for a review", "fetch");
    stdout_of(real.command("git", &["init"]).output().unwrap());
    append(&real.project.join("changed"), "to be reviewed");
}

fn review(real: &Real, harness: &str) -> Request {
    real.tandem(&["review", "--on", harness]);
    real.last_request(harness)
}

/// The model had only a stub, called the tool with the id in that, and got so many lines.
#[track_caller]
fn assert_fetched(seen: &Request, lines: usize) {
    let results = seen.texts("result");
    let (_, from_id) = results[0].split_once("with the id ").expect("the first result is a stub");
    let input = seen.fields("call", "input").pop().unwrap();
    assert!(input.contains(&from_id[..15]), "{input}");
    let fetched = results[results.len() - 1];
    assert_eq!(fetched.matches(LINE).count(), lines, "{}", fetched.replace(LINE, ""));
}

/// The model could not fetch the result, and had been given it in full instead of a stub.
#[track_caller]
fn assert_refused(seen: &Request) {
    let results = seen.texts("result");
    assert!(results[0].contains(LINE), "{}", results[0]);
    assert!(!results[results.len() - 1].contains(LINE));
}

on_both_versions!(
    claude_fetches_with_no_dialog_in_plan_mode_and_as_a_reviewer,
    codex_fetches_in_a_read_only_sandbox_and_as_a_reviewer,
);

fn claude_fetches_with_no_dialog_in_plan_mode_and_as_a_reviewer(real: &Real) {
    let settings = json!({ "permissions": { "defaultMode": "plan" } });
    fs::write(real.home().join(".claude/settings.json"), settings.to_string()).unwrap();
    script_fetching(real, "claude", 1500);
    assert_fetched(&review(real, "claude"), 1500);
    // Claude's own side has the result in full. One that is made anew gets the stub.
    fs::remove_file(real.native_file("claude")).unwrap();
    let terminal = real.terminal(&["resume", "--active", "claude"]);
    wait_for_tui(&terminal, "claude");
    assert_fetched(&real.say(&terminal, "claude", "#do:fetch"), 1500);
}

fn codex_fetches_in_a_read_only_sandbox_and_as_a_reviewer(real: &Real) {
    real.configure("codex", "args", toml_edit::Array::from_iter(["-s", "read-only"]));
    script_fetching(real, "codex", 780);
    assert_fetched(&review(real, "codex"), 780);
    assert_fetched(&real.run("codex", "#do:fetch"), 780);
}

#[test]
fn real_a_deny_rule_wins_in_claude() {
    let real = Real::start(Versions::Newest);
    script_fetching(&real, "claude", 100);
    let settings = json!({ "permissions": { "deny": ["mcp__tandem"] } });
    fs::write(real.home().join(".claude/settings.json"), settings.to_string()).unwrap();
    assert_refused(&review(&real, "claude"));
}

#[test]
fn real_a_deny_rule_wins_in_codex() {
    let real = Real::start(Versions::Newest);
    script_fetching(&real, "codex", 100);
    let denial = "\n[mcp_servers.tandem]\ncommand = 'tandem'\ndisabled_tools = ['fetch_result']\n";
    append(&real.home().join(".codex/config.toml"), denial);
    assert_refused(&review(&real, "codex"));
}

fn opencode_fetches_though_it_asks_about_all_else_unless_that_is_denied(version: &str) {
    let real = Real::with(&["claude", version]);
    let set_rules = |rules: Value| {
        let settings = json!({ "permission": rules }).to_string();
        fs::write(real.project.join("opencode.json"), settings).unwrap();
    };
    set_rules(json!({ "*": "ask" }));
    script_fetching(&real, "opencode", 1000);
    assert_fetched(&review(&real, "opencode"), 1000);
    assert_fetched(&real.run("opencode", "#do:fetch"), 1000);
    set_rules(json!({ "tandem_*": "deny" }));
    assert_refused(&review(&real, "opencode"));
}

#[test]
fn real_opencode_1_fetches() {
    opencode_fetches_though_it_asks_about_all_else_unless_that_is_denied("opencode");
}

#[test]
fn real_opencode_2_fetches() {
    opencode_fetches_though_it_asks_about_all_else_unless_that_is_denied("opencode2");
}

#[test]
fn real_copilot_fetches_unless_that_is_denied() {
    let mut real = Real::with(&["claude", "copilot"]);
    real.set_variable("COPILOT_ALLOW_ALL", "false");
    script_fetching(&real, "copilot", 405);
    assert_fetched(&review(&real, "copilot"), 405);
    assert_fetched(&real.run("copilot", "#do:fetch"), 405);
    real.configure(
        "copilot",
        "args",
        toml_edit::Array::from_iter(["--deny-tool=tandem(fetch_result)"]),
    );
    assert_refused(&review(&real, "copilot"));
}

#[test]
fn real_pi_fetches_unless_that_is_denied() {
    let real = Real::with(&["claude", "pi"]);
    script_fetching(&real, "pi", 1000);
    assert_fetched(&review(&real, "pi"), 1000);
    assert_fetched(&real.run("pi", "#do:fetch"), 1000);
    real.configure(
        "pi",
        "args",
        toml_edit::Array::from_iter(["--exclude-tools", "mcp__tandem__*"]),
    );
    assert_refused(&review(&real, "pi"));
}
