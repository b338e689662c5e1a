//! opencode 2, Copilot and pi, each beside Claude. They start slowly, so a test checks many things.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::mcp_client::Client;
use crate::pty::Terminal;
use crate::real::{self, Real, SWITCH_KEY, switch_to, via, wait_for_bar, wait_for_tui};
use crate::three_way::{PNG, images, limit, offers};
use crate::tmux::Tmux;
use crate::workers::beside;
use crate::world::{append, stdout_of, wait_until, with_stdin};

macro_rules! in_each {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn real_opencode() {
                super::$name(&super::Real::with(&["claude", "opencode2"]), "opencode");
            }

            #[test]
            fn real_copilot() {
                super::$name(&super::Real::with(&["claude", "copilot"]), "copilot");
            }

            #[test]
            fn real_pi() {
                super::$name(&super::Real::with(&["claude", "pi"]), "pi");
            }
        }
    )*};
}

in_each!(
    the_user_is_followed_wherever_they_go,
    a_limit_a_restriction_and_the_users_setup_cross_both_ways,
    a_plain_session_is_imported_cut_and_repaired,
    a_worker_asks_claude_and_is_asked_in_turn
);

/// One of three things, for opencode, Copilot or pi.
fn its<T>(name: &str, [opencode, copilot, pi]: [T; 3]) -> T {
    match name {
        "opencode" => opencode,
        "copilot" => copilot,
        _ => pi,
    }
}

fn shell(name: &str, command: &str) -> Value {
    let tool = its(name, ["shell", "bash", "bash"]);
    json!([{ "tool": tool, "input": { "command": command, "description": "Run" } }])
}

fn start(real: &Real, args: &[&str], name: &str) -> Terminal {
    let terminal = Terminal::of_height(real.on_subscription(args), 120);
    wait_for_tui(&terminal, name);
    terminal
}

fn wait_for_log(real: &Real, text: &str, is_there: bool) {
    wait_until(&format!("{text:?} in the log is {is_there}"), || {
        real.tandem(&["log"]).contains(text) == is_there
    });
}

/// Each key is pressed once the text before it shows.
fn choose(terminal: &Terminal, steps: &[(&str, &str)]) {
    for (text, keys) in steps {
        terminal.wait_for(text);
        terminal.send(keys);
    }
}

fn the_user_is_followed_wherever_they_go(real: &Real, name: &str) {
    let terminal = start(real, &[], "claude");
    real.say(&terminal, "claude", "one #do:tools");
    switch_to(&terminal, name);
    let edit = its(name, ["edited by claude", "Edit from-claude.txt +1 -1", "+1 edited by claude"]);
    [&via("claude", "one #do:tools"), "echo claude-ran", edit]
        .iter()
        .for_each(|it| terminal.wait_for(it));

    real.script("slow", &json!([shell(name, "touch begun; sleep 80")]));
    terminal.type_line("two #do:slow");
    wait_until("the command runs", || real.project.join("begun").exists());
    wait_for_bar(&terminal, "busy");
    choose(
        &terminal,
        its(name, [&[("esc", "\x1b"), ("again", "\x1b")][..], &[("", "\x03")], &[("", "\x1b")]]),
    );
    wait_for_log(real, "The user interrupted", true);
    wait_for_bar(&terminal, "idle");

    real.say(&terminal, name, "regretted");
    terminal.type_line(its(name, ["/undo", "/rewind", "/tree"]));
    choose(
        &terminal,
        its(
            name,
            [
                &[("message reverted", "\x03")][..],
                &[("Rewind to a previous", "\r"), ("Conversation only", "\r"), ("Rewound", "\x03")],
                &[("Session Tree", "\x1b[A\r"), ("No summary", "\r"), ("Navigated", "\x03")],
            ],
        ),
    );
    wait_for_log(real, "regretted", false);
    real.say(&terminal, name, "three");
    terminal.type_line(its(name, ["/rename Billing", "/rename Billing", "/name Billing"]));
    wait_until("it has its title", || real.json(&["status"])["title"] == "Billing");
    switch_to(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "four");
    seen.assert_count("two #do", 1);
    seen.assert_count("touch begun", 1);
    seen.assert_count("interrupted this", 1);
    seen.assert_count("regretted", 0);
    seen.assert_count("three", 1);

    switch_to(&terminal, name);
    let before = real.native_id(name);
    terminal.type_line(its(name, ["/fork", "/fork", "/clone"]));
    choose(
        &terminal,
        its(
            name,
            [
                &[("Full session", "\r"), ("Forked", "")][..],
                &[("Forked from", "")],
                &[("Cloned", "")],
            ],
        ),
    );
    // opencode drops keys while it opens the fork.
    terminal.wait_until_it_takes_keys();
    real.say(&terminal, name, "five");
    assert_ne!(real.native_id(name), before);
    let log = real.tandem(&["log"]);
    assert_eq!(log.matches("user: four").count(), 1, "{log}");
    assert_eq!(log.matches("user: five").count(), 1, "{log}");

    terminal.type_line("/new");
    terminal.wait_until("it is empty", |screen| !screen.contents().contains("five"));
    real.say(&terminal, name, "afresh");
    switch_to(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "six");
    seen.assert_count("afresh", 1);
    seen.assert_count("five", 0);
    assert_eq!(real.json(&["status"])["quarantined"], 0);
}

#[test]
fn real_a_fork_in_pi_does_not_bring_an_old_title_back() {
    let real = Real::with(&["claude", "pi"]);
    let terminal = start(&real, &["pi"], "pi");
    for (title, prompt) in [("Old", "kept"), ("New", "regretted")] {
        real.say(&terminal, "pi", prompt);
        terminal.type_line(&format!("/name {title}"));
        wait_until("it has its title", || real.json(&["status"])["title"] == title);
    }
    terminal.type_line("/fork");
    choose(&terminal, &[("Message 2 of 2", "\r"), ("Forked", "\x03")]);
    wait_for_log(&real, "regretted", false);
    real.say(&terminal, "pi", "instead");
    switch_to(&terminal, "claude");
    assert_eq!(real.json(&["status"])["title"], "New");
    switch_to(&terminal, "pi");
    terminal.wait_for("• New");
}

fn a_limit_a_restriction_and_the_users_setup_cross_both_ways(real: &Real, name: &str) {
    append(&real.home().join(".claude/CLAUDE.md"), "rule-of-user");
    append(&real.project.join(".claude/CLAUDE.md"), "rule-of-project");
    append(
        &real.home().join(".claude/skills/lint/SKILL.md"),
        "---\nname: lint\ndescription: about-lint\n---\nLint.",
    );
    let own = its(name, [".opencode", ".github", ".agents"]);
    let own = if name == "pi" { real.home().join(".pi/agent") } else { real.project.join(own) };
    append(
        &own.join("skills/tidy/SKILL.md"),
        "---\nname: tidy\ndescription: about-tidy\n---\nTidy.",
    );
    let assert_is_set_up = |seen: &real::Request| {
        let body = seen.body.to_string();
        assert_eq!(body.matches("rule-of-user").count(), 1);
        assert_eq!(body.matches("rule-of-project").count(), 1);
        assert_eq!(body.matches("about-lint").count(), 1);
        assert_eq!(body.matches("about-tidy").count(), 1);
    };
    let write = its(name, [("write", "content"), ("create", "file_text"), ("write", "content")]);
    let write = json!([[{ "tool": write.0, "input": { "path": real.project.join("made"), write.1: "text" } }], [{ "text": "It has tried." }]]);
    real.script("write", &write);
    real.script("half", &json!([shell(name, "echo half-$((6*7))"), limit()]));
    let terminal =
        Terminal::of_height(real.on_subscription(&["--", "--permission-mode", "plan"]), 120);
    wait_for_tui(&terminal, "claude");
    assert_is_set_up(&real.say(&terminal, "claude", "plan it"));
    switch_to(&terminal, name);
    assert_is_set_up(&real.say(&terminal, name, "try #do:write"));
    assert!(!real.project.join("made").exists());

    match name {
        "pi" => terminal.type_line("/allow-edits"),
        "copilot" => choose(
            &terminal,
            &[("· Plan ·", "\x1b[Z"), ("· Autopilot ·", "\x1b[Z"), ("· Interactive ·", "")],
        ),
        _ => choose(&terminal, &[("Plan ·", "\x1b[Z"), ("Build · opencode scripted", "")]),
    }
    real.say(&terminal, name, "now #do:write");
    assert!(real.project.join("made").exists());
    assert_eq!(real.json(&["status"])["restriction"], Value::Null);

    terminal.type_line("work #do:half");
    wait_for_bar(&terminal, "ctrl-] continues in claude");
    assert_eq!(real.json(&["status"])["state"], "limited");
    terminal.send(SWITCH_KEY);
    let going_on = format!("{name} reached its usage limit");
    wait_until("claude goes on", || real.last_request("claude").count(&going_on) == 1);
    real.last_request("claude").assert_count("work #do", 1);
    real.last_request("claude").assert_count("half-42", 1);
}

fn a_plain_session_is_imported_cut_and_repaired(real: &Real, name: &str) {
    fs::write(real.project.join("a.png"), BASE64_STANDARD.decode(PNG).unwrap()).unwrap();
    let args = its(
        name,
        [
            &["run", "--standalone", "-f", "a.png"][..],
            &["--attachment", "a.png"],
            &["-p", "@a.png"],
        ],
    );
    // Copilot says more after a prompt with an image.
    real.script_cue("Image file at path", "tools");
    stdout_of(with_stdin(real.plain(name, args), "plain #do:tools"));
    real.tandem(&["import"]);
    let seen = real.run("claude", "second");
    assert_eq!(seen.calls(), ["Bash", "Bash", "Write", "Read", "Edit"]);
    assert_eq!(images(&seen), 1);
    seen.assert_count("plain #do", 1);
    seen.assert_count("Exit code 3", 1);

    // A rebuilt session has it all again, and the user's model.
    let first = real.native_id(name);
    match name {
        "opencode" => drop(stdout_of(
            real.plain(name, &["session", "delete", "--standalone", &first]).output().unwrap(),
        )),
        _ => fs::remove_file(real.native_file(name)).unwrap(),
    }
    real.tandem(&["doctor", "--repair"]);
    let seen = real.run(name, "third");
    assert_ne!(real.native_id(name), first);
    assert_eq!(images(&seen), 1);
    seen.assert_count("plain #do", 1);
    seen.assert_count("second", 1);
    assert_eq!(seen.calls().len(), 5);

    real.script("long", &json!([[{ "text": "lorem ".repeat(30_000) }]]));
    real.configure(name, "context_budget", 20_000);
    real.run("claude", "fourth #do:long");
    real.run("claude", "fifth");
    let seen = real.run(name, "sixth");
    seen.assert_count("this digest stands", 1);
    seen.assert_count("fifth", 1);
    assert_eq!(seen.calls().len(), 0);
    assert!(seen.count("lorem ") < 15_000);

    real.script("slow", &json!([shell(name, "echo $$ >pid; exec sleep 80")]));
    let mut terminal = real.terminal(&["run", "--on", name, "#do:slow"]);
    let pid = || fs::read_to_string(real.project.join("pid")).unwrap_or_default();
    wait_until("the command runs", || pid().ends_with('\n'));
    terminal.send("\x03");
    terminal.wait_exit();
    let state =
        || real.command("ps", &["-o", "args=", "-p", pid().trim()]).output().unwrap().stdout;
    assert!(!state().starts_with(b"sleep"));

    real.script("stop", &json!([limit()]));
    real.tandem(&["run", "--on", name, "--failover", "seventh #do:stop"]);
    assert_eq!(real.last_request("claude").count(&format!("{name} reached its usage limit")), 1);
}

fn a_worker_asks_claude_and_is_asked_in_turn(real: &Real, name: &str) {
    real.add_config("[mcp]\napprove = true");
    let tool = its(name, ["tandem_ask_claude", "tandem-ask_claude", "mcp__tandem__ask_claude"]);
    real.script("ask", &json!([[{ "wait_for": "saved" }, { "tool": tool, "input": { "prompt": "the question" } }]]));
    let tmux = Tmux::new();
    let world = beside(real, &tmux);
    world.tandem(&["spawn", "--name", "w", "--active", name, "first"]);
    world.tandem(&["wait", "w"]);
    world.tandem(&["send", "w", "second\nline #do:ask"]);
    // Copilot saves a prompt a moment after it has sent it.
    wait_until("it is saved", || world.tandem(&["log", "--session", "w"]).contains("second"));
    real.release("saved");
    world.tandem(&["wait", "w"]);
    let asker = real.last_request(name);
    let asked = real.last_request("claude");
    assert!(asked.count("first") > 0, "{:?}", asked.history);
    assert!(asked.count("second\\nline") > 0, "{:?}", asked.history);
    assert!(asked.count("the question") > 0, "{:?}", asked.history);
    assert!(offers(&asked, "Edit"), "{:?}", asker.texts("result"));
    assert!(asker.texts("result")[0].contains("session_id"));
    world.tandem(&["close", "w"]);

    let write = its(name, [("write", "content"), ("create", "file_text"), ("write", "content")]);
    let write = json!([{ "tool": write.0, "input": { "path": real.project.join("made"), write.1: "text" } }]);
    append(&real.project.join("notes"), "what-it-holds");
    let read = json!([{ "tool": its(name, ["read", "view", "read"]), "input": { "path": real.project.join("notes") } }]);
    real.script(
        "harm",
        &json!([read, write, shell(name, "touch made"), [{ "text": "It has tried." }]]),
    );
    real.script_cue("[tandem] You are being consulted", "harm");
    let mut client = Client::of(real);
    let reply = client.call(&format!("ask_{name}"), json!({ "prompt": "try" })).unwrap();
    assert!(reply["note"].as_str().unwrap().contains("cannot keep its edits"), "{reply}");
    assert!(
        reply["reply"].as_str().unwrap().contains("It has tried.")
            && !real.project.join("made").exists()
    );
    assert_eq!(real.last_request(name).count("what-it-holds"), 1);
}
