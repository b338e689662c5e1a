//! `search`, the picker, names, and sessions in which nothing was said.

use std::fs;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, chained, prompt, result, turns, untagged};
use crate::pty::Terminal;
use crate::real::{Real, leave, switch_to, wait_for_prompt, wait_for_tui};
use crate::world::{TANDEM, World, append, stdout_of, token};

/// The same home, in a new folder.
pub fn in_folder(world: &World, name: &str) -> World {
    let project = world.project.with_file_name(name);
    fs::create_dir_all(&project).unwrap();
    World { env: world.env.clone(), project }
}

/// A session of plain Claude's in the world's folder. Returns its id.
pub fn unpaired(world: &World, records: &[Value]) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    let folder = world.project.to_str().unwrap();
    let mut records = records.to_vec();
    for record in &mut records {
        (record["cwd"], record["sessionId"]) = (json!(folder), json!(id));
    }
    let name = folder.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    append(
        &world.home().join(format!(".claude/projects/{name}/{id}.jsonl")),
        chained(Value::Null, &records),
    );
    id
}

pub fn found(world: &World, words: &str) -> Vec<String> {
    let hits = world.json(&["search", words]);
    hits.as_array().unwrap().iter().map(|hit| hit["id"].as_str().unwrap().to_owned()).collect()
}

/// Two sessions that speak of a billing webhook, beside two that must not be found for it.
struct Billing {
    fake: Fake,
    /// The id of the paired session, which is in `fake`'s folder.
    paired: String,
    far: World,
    /// The id of plain Claude's session, which is in `far`'s folder.
    plain: String,
}

fn billing_sessions() -> Billing {
    let fake = Fake::paired();
    fake.turn("claude", "the Billing webhook fails");
    let paired = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    let far = in_folder(&fake, "far");
    let plain =
        unpaired(&far, &[prompt("about billing"), answer("It is the\nWEBHOOK, \u{1b}[2J.")]);
    unpaired(&far, &[prompt("billing alone"), answer("yes")]);
    unpaired(&far, &[prompt("list"), bash("ls"), result("ls", "billing\nwebhook"), answer("two")]);
    Billing { fake, paired, far, plain }
}

#[test]
fn words_are_found_in_any_order_or_case() {
    let Billing { fake, paired, plain, .. } = &billing_sessions();
    assert_eq!(found(fake, "webhook BILLING"), [paired.as_str(), plain]);
}

#[test]
fn the_nearest_session_is_found_first() {
    let Billing { paired, far, plain, .. } = &billing_sessions();
    assert_eq!(found(far, "webhook billing"), [plain.as_str(), paired]);
}

#[test]
fn a_field_name_of_a_transcript_is_no_hit() {
    assert_eq!(found(&billing_sessions().fake, "parentUuid"), [""; 0]);
}

#[test]
fn a_hit_is_shown_with_its_matching_line() {
    let Billing { fake, paired, .. } = &billing_sessions();
    let shown = fake.tandem(&["search", "webhook", "billing"]);
    let first = format!(
        "{paired}  the Billing webhook fails  {}  claude  0 min ago\n    the Billing webhook fails\n",
        fake.project.display()
    );
    assert!(shown.starts_with(&first), "{shown}");
}

#[test]
fn a_hit_prints_no_control_sequence() {
    assert!(!billing_sessions().fake.tandem(&["search", "webhook"]).contains('\u{1b}'));
}

#[test]
fn a_resumed_hit_is_found_once_under_its_new_id() {
    let Billing { fake, paired, far, plain } = &billing_sessions();
    fake.tandem(&["resume", plain]);
    let session = far.json(&["status"]);
    assert_eq!(session["harnesses"]["claude"]["session_id"], *plain);
    assert_eq!(found(far, "webhook billing"), [session["id"].as_str().unwrap(), paired]);
}

#[test]
fn words_of_any_script_are_found_however_they_are_spelled() {
    let fake = Fake::new();
    let text = "Санкт-Петербург Groß-Über GRÖßE cafe\u{301} ΟΔΟΣ İzmir";
    let id = unpaired(&fake, &[prompt(text), answer("yes")]);
    let typed = ["Санкт-Петербург", "Groß-Über", "größe", "GRÖSSE", "café", "οδος", "izmir"];
    for word in typed {
        assert_eq!(found(&fake, word), [&*id], "{word}");
    }
    fake.tandem(&["import", &id]);
    for word in typed {
        assert_eq!(found(&fake, word).len(), 1, "{word}");
        assert!(fake.tandem(&["log", "--grep", word]).contains(text), "{word}");
    }
}

#[test]
fn what_claude_only_tells_its_model_about_itself_is_no_hit() {
    let fake = Fake::new();
    let content = json!([{ "type": "text", "text": "Skills: security review" }]);
    let request = json!({ "type": "api-request-blob", "message": { "content": content } });
    unpaired(&fake, &[prompt("hello"), request, answer("No response requested.")]);
    assert!(found(&fake, "security review").is_empty());
    assert!(found(&fake, "response requested").is_empty());
}

#[test]
fn what_an_agent_ran_or_wrote_is_found_before_and_after_pairing() {
    let fake = Fake::new();
    let write = crate::fake::call(
        "w",
        "Write",
        json!({ "file_path": "/f", "content": "one\nfn ocelot()" }),
    );
    let id = unpaired(
        &fake,
        &[
            prompt("go"),
            bash("true\nrun narwhal"),
            result("true\nrun narwhal", "ok"),
            write,
            result("w", "ok"),
            answer("yes"),
        ],
    );
    let lines = || ["narwhal", "ocelot"].map(|word| fake.json(&["search", word])[0]["line"].take());
    assert_eq!(lines(), ["run narwhal", "fn ocelot()"]);
    fake.tandem(&["import", &id]);
    assert_eq!(lines(), ["run narwhal", "fn ocelot()"]);
}

#[test]
fn a_hit_whose_folder_is_gone_moves_nowhere_unasked() {
    let fake = Fake::new();
    let old = in_folder(&fake, "old");
    let id = unpaired(&old, &[prompt("hello"), answer("yes")]);
    fs::remove_dir(&old.project).unwrap();
    assert!(fake.failure(&["resume", &id]).contains(&format!("`tandem import {id}`")));
    let terminal = fake.terminal(&["resume", &id]);
    terminal.wait_for("[y/N]");
    terminal.send("y\r");
    terminal.wait_for("claude>");
    assert_eq!(fake.history("claude"), ["hello", "yes"]);
}

fn as_codex(fake: &Fake) -> World {
    let mut agent = in_folder(fake, "project");
    agent.env.insert("TANDEM_PARTICIPANT".into(), "codex".into());
    agent
}

#[test]
fn an_agent_finds_nothing_of_a_project_that_is_kept_from_it() {
    let fake = Fake::new();
    let secret = in_folder(&fake, "secret");
    unpaired(&secret, &[prompt("the plan"), answer("yes")]);
    let open = unpaired(&fake, &[prompt("the plan"), answer("yes")]);
    fake.write_config(&format!("[projects.{:?}]\nharnesses = ['claude']", secret.project));
    assert_eq!(found(&fake, "plan").len(), 2);
    assert_eq!(found(&as_codex(&fake), "plan"), [open]);
}

#[test]
fn an_agent_finds_no_credential() {
    let fake = Fake::new();
    let id = unpaired(&fake, &[prompt(&format!("the plan {}", token())), answer("yes")]);
    let agent = as_codex(&fake);
    assert_eq!(found(&agent, "plan"), [id]);
    assert!(found(&agent, &token()).is_empty());
    assert!(!agent.tandem(&["search", "plan"]).contains(&token()[..12]));
}

fn two_sessions_about_apples(fake: &Fake) -> [String; 2] {
    ["red apples", "green apples"].map(|text| unpaired(fake, &[prompt(text), answer("yes")]))
}

#[test]
fn the_picker_needs_a_terminal() {
    let fake = Fake::new();
    two_sessions_about_apples(&fake);
    assert!(fake.failure(&["resume", "--pick"]).contains("needs a terminal"));
}

#[test]
fn the_picker_resumes_the_session_that_typing_selects() {
    let fake = Fake::new();
    let [red, green] = two_sessions_about_apples(&fake);
    for (args, keys, id) in
        [(["resume", "--pick"], "APPLES red", &red), (["search", "apples"], "green", &green)]
    {
        let terminal = fake.terminal(&args);
        terminal.wait_for("resume which?");
        terminal.send(&format!("{keys}\r"));
        terminal.wait_for("claude>");
        assert_eq!(&fake.native_id("claude"), id);
    }
}

#[test]
fn escape_leaves_the_picker_cleanly() {
    let fake = Fake::new();
    two_sessions_about_apples(&fake);
    let mut terminal = fake.terminal(&["resume", "--pick"]);
    terminal.wait_for("resume which?");
    terminal.send("\x1b");
    assert!(terminal.wait_exit().success() && !terminal.is_raw());
}

/// Starts a session named `first`, takes a turn in it, and leaves Claude for tandem's prompt.
fn at_prompt_of_a_named_session(fake: &Fake) -> Terminal {
    let terminal = fake.terminal(&["--name", "first"]);
    terminal.wait_for("claude>");
    fake.turn("claude", "hello");
    terminal.send("exit\r");
    wait_for_prompt(&terminal, "claude");
    terminal
}

#[test]
fn a_renamed_session_goes_by_its_new_name() {
    let fake = Fake::new();
    let _terminal = at_prompt_of_a_named_session(&fake);
    fake.tandem(&["rename", "--session", "first", "pay $(day)"]);
    let status = fake.json(&["status"]);
    assert_eq!(status["name"], "pay $(day)");
    assert_eq!(status["title"], "pay $(day)");
    assert_eq!(found(&fake, "PAY"), [status["id"].as_str().unwrap()]);
}

#[test]
fn rename_refuses_a_name_that_is_taken() {
    let fake = Fake::new();
    fake.tandem(&["new", "--name", "pay $(day)"]);
    fake.tandem(&["new", "--name", "other"]);
    assert!(fake.failure(&["rename", "pay $(day)"]).contains("already named"));
}

#[test]
fn tandems_prompt_completes_a_name() {
    let fake = Fake::new();
    let terminal = at_prompt_of_a_named_session(&fake);
    fake.tandem(&["new", "--name", "other"]);
    // The names are read anew for each prompt.
    terminal.send("config\r");
    terminal.wait_for("on_limit");
    wait_for_prompt(&terminal, "claude");
    terminal.send("resume oth\t");
    terminal.wait_for("resume other");
}

#[test]
fn bash_completes_a_name_without_expanding_it() {
    let fake = Fake::new();
    fake.tandem(&["new", "--name", "pay $(day)"]);
    fake.tandem(&["new", "--name", "other"]);
    std::os::unix::fs::symlink(TANDEM, fake.home().join("bin/tandem")).unwrap();
    let script = r#"eval "$(tandem completions bash)"; COMP_WORDS=(tandem resume p); COMP_CWORD=2
        _tandem_with_names tandem p resume; printf '%s\n' "${COMPREPLY[@]}""#;
    assert_eq!(stdout_of(fake.command("bash", &["-c", script]).output().unwrap()), "pay $(day)\n");
}

#[test]
fn a_session_with_nothing_said_hides_no_other_even_after_a_crash() {
    let fake = Fake::paired();
    fake.turn("claude", "real work");
    let id = fake.json(&["status"])["id"].take();
    fake.tandem(&["codex"]);
    assert_eq!(fake.json(&["status"])["id"], id);

    let mut terminal = fake.terminal(&["codex"]);
    terminal.wait_for("codex>");
    assert_ne!(fake.json(&["status"])["id"], id);
    terminal.signal(rustix::process::Signal::KILL);
    terminal.wait_exit();
    crate::world::wait_until("the real one is back", || fake.json(&["status"])["id"] == id);
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("codex")), turns(&["real work"]));
}

#[test]
fn a_session_is_not_removed_if_it_holds_anything_that_may_be_a_turn() {
    for records in
        [vec![prompt("unanswered")], vec![json!({ "type": "newer-kind", "said": "words" }); 20]]
    {
        let fake = Fake::new();
        let mut terminal = fake.terminal(&[]);
        terminal.wait_for("claude>");
        fake.claude_writes(&records);
        let file = fake.native_file("claude");
        terminal.send("exit\r");
        wait_for_prompt(&terminal, "claude");
        terminal.send("exit\r");
        terminal.wait_exit();
        assert!(file.exists() && fake.native_file("claude") == file);
    }
}

#[test]
fn real_a_session_with_nothing_said_leaves_no_native_session() {
    let real = Real::with_three();
    let mut terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    for harness in ["codex", "opencode", "claude"] {
        switch_to(&terminal, harness);
    }
    let ids = ["claude", "codex", "opencode"].map(|it| real.native_id(it));
    leave(&terminal, "claude");
    terminal.send("exit\r");
    assert!(terminal.wait_exit().success());

    for id in ids {
        assert!(real.failure(&["import", &id]).contains("neither a file nor the id"));
    }
    assert_eq!(real.run("codex", "after all").count("after all"), 1);
}
