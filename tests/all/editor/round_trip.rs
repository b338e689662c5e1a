//! One conversation through the real adapters of all five harnesses.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::client::{Editor, value_of};
use crate::real::{Real, Request, limit, wait_for_tui};
use crate::world::{TANDEM, stdout_of, wait_until};

const RING: [&str; 5] = ["claude", "codex", "opencode", "copilot", "pi"];

#[test]
fn real_a_thread_can_begin_in_each_harness() {
    let real = Real::with_every_harness().with_adapters();
    for name in RING {
        let mut editor = Editor::start(real.command(TANDEM, &["acp", "--active", name]));
        let opened = editor.open("session/new", None).unwrap();
        assert_eq!(value_of(&opened, "harness"), name);
        editor.say(opened["sessionId"].as_str().unwrap(), &format!("hello {name}"));
        real.last_request(name).assert_count(&format!("hello {name}"), 1);
        assert!(real.tandem(&["log"]).contains(&format!("hello {name}")));
    }
}

/// The real client acpx. A process of its own keeps the connection between two commands.
struct Acpx<'a>(&'a Real);

impl Acpx<'_> {
    fn command(&self, args: &[&str]) -> Command {
        let agent = format!("'{TANDEM}' acp");
        let mut command = self.0.command("acpx", &["--agent", &agent, "--ttl", "300"]);
        command.args(args).stdin(Stdio::null());
        command
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        stdout_of(self.command(args).output().unwrap())
    }

    /// Ends the process that keeps the connection. acpx then connects anew, and sends its saved choices
    /// again. A short `--ttl` would end it too, but perhaps just as the next command reaches it.
    fn disconnect(&self) {
        let status: Value =
            serde_json::from_str(&self.run(&["--format", "json", "status"])).unwrap();
        let keeper = Pid::from_raw(status["pid"].as_i64().unwrap().try_into().unwrap()).unwrap();
        kill_process(keeper, Signal::TERM).unwrap();
        wait_until("acpx has let go", || !self.run(&["status"]).contains("status: running"));
    }
}

impl Drop for Acpx<'_> {
    fn drop(&mut self) {
        let _ = self.command(&["sessions", "close"]).output();
    }
}

#[track_caller]
fn assert_holds_once(request: &Request, prompts: &[String], users_of_tools: &[&str]) {
    for prompt in prompts {
        request.assert_count(prompt, 1);
    }
    let results = request.texts("result");
    for name in users_of_tools {
        let output = format!("{name}-ran-42");
        assert_eq!(
            results.iter().filter(|it| it.contains(&output)).count(),
            1,
            "{output} in {results:?}"
        );
    }
}

#[test]
fn real_acpx_takes_one_conversation_through_all_five_and_the_terminal() {
    let real = Real::with_every_harness().with_adapters();
    real.add_config("on_limit = 'switch'");
    let reset = jiff::Timestamp::now().as_second() + 3600;
    real.script("stop.responses", &json!([limit("codex", reset)]));
    let settings = json!({ "permissions": { "defaultMode": "default" } });
    std::fs::write(real.home().join(".claude/settings.json"), settings.to_string()).unwrap();
    let touch = json!({ "tool": "Bash", "input": { "command": "touch refused" } });
    real.script("touch", &json!([[touch], [{ "text": "Then I will not." }]]));
    real.script("wait", &json!([[{ "text": "Let me think." }, { "wait_for": "never" }]]));
    let acpx = Acpx(&real);
    acpx.run(&["sessions", "new"]);
    let mut prompts = Vec::new();
    let mut next_prompt = |script: &str| {
        prompts.push(format!("step {} of the tour", prompts.len() + 1));
        (format!("{} {script}", prompts.last().unwrap()), prompts.clone())
    };

    let (prompt, _) = next_prompt("#do:touch");
    acpx.command(&["--deny-all", "prompt", &prompt]).output().unwrap();
    assert!(!real.project.join("refused").exists());

    for (at, name) in RING.into_iter().enumerate() {
        acpx.run(&["set", "harness", name]);
        let (prompt, so_far) = next_prompt("#do:tools");
        acpx.run(&["--approve-all", "prompt", &prompt]);
        assert_holds_once(&real.last_request(name), &so_far, &RING[..=at]);
        let request = real.last_request(name);
        let calls = request.fields("call", "input");
        assert_eq!(calls.iter().filter(|it| it.contains("touch refused")).count(), 1, "{name}");
    }

    let (prompt, _) = next_prompt("#do:wait");
    let waiting = acpx.command(&["prompt", &prompt]).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("pi's model has the prompt", || real.last_request("pi").count(&prompt) == 1);
    acpx.run(&["cancel"]);
    assert!(stdout_of(waiting.wait_with_output().unwrap()).contains("cancelled"));

    acpx.run(&["set", "harness", "codex"]);
    // Another model than its last would make Codex compact the conversation.
    acpx.run(&["set", "model", real.last_request("codex").body["model"].as_str().unwrap()]);
    let (prompt, so_far) = next_prompt("#do:stop");
    let shown = acpx.run(&["prompt", &prompt]);
    let taker = real.json(&["status"])["active"].as_str().unwrap().to_owned();
    assert_ne!(taker, "codex");
    assert!(shown.contains(&taker), "{shown}");
    assert_holds_once(&real.last_request(&taker), &so_far, &RING);

    let terminal = real.terminal(&["-c"]);
    wait_for_tui(&terminal, &taker);
    let (prompt, so_far) = next_prompt("in the terminal");
    assert_holds_once(&real.say(&terminal, &taker, &prompt), &so_far, &RING);
    drop(terminal);

    acpx.disconnect();
    let requests_of_codex = real.requests("codex").len();
    let (prompt, so_far) = next_prompt("after connecting again");
    acpx.run(&["prompt", &prompt]);
    assert_eq!(real.requests("codex").len(), requests_of_codex);
    assert_holds_once(&real.last_request(&taker), &so_far, &RING);

    let mut editor = Editor::of(&real);
    editor.open("session/load", real.json(&["status"])["id"].as_str()).unwrap();
    let shown = json!(editor.passed).to_string();
    assert!(so_far.iter().all(|prompt| shown.matches(prompt).count() >= 1), "{shown}");
    assert_eq!(editor.updates("user_message_chunk").len(), so_far.len());
    assert!(!shown.contains("[via ") && !shown.contains("[tandem]"), "{shown}");
    assert_eq!(real.json(&["status"])["quarantined"], 0);
}
