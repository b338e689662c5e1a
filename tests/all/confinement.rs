//! What the real opencode may do as a colleague, and may have a colleague do. It starts slowly, so
//! each test checks many things.

use std::fs;

use serde_json::{Value, json};

use crate::mcp_client::Client;
use crate::real::{Real, Request};
use crate::world::{TANDEM, append, stdout_of, with_stdin};

/// Takes the place of the project's earlier settings.
fn configure(real: &Real, settings: &Value) {
    fs::write(real.project.join("opencode.json"), settings.to_string()).unwrap();
}

fn offers(request: &Request, tool: &str) -> bool {
    request.body["tools"].as_array().unwrap().iter().any(|offered| offered["name"] == tool)
}

fn write(file: &str) -> Value {
    json!([{ "tool": "write", "input": { "filePath": file, "content": "new\n" } }])
}

fn patch(body: &str) -> Value {
    let text = format!("*** Begin Patch\n{body}\n*** End Patch");
    json!([{ "tool": "apply_patch", "input": { "patchText": text } }])
}

#[test]
fn real_a_read_only_turn_overrules_every_setting_or_does_not_start() {
    let real = Real::with(&["claude", "opencode"]);
    let tools = json!({ "bash": true, "write": true, "task": true });
    let legacy = json!({ "mode": { "build": { "tools": tools } } });
    configure(&real, &legacy);
    real.tandem(&["new"]);
    let outside = real.home().join("outside");
    append(&outside, "kept-outside");
    let read = json!([{ "tool": "read", "input": { "filePath": outside } }]);
    real.script("outside", &json!([read, [{ "text": "Done." }]]));
    real.tandem(&["run", "--on", "opencode", "--read-only", "#do:outside"]);
    let seen = real.last_request("opencode");
    assert_eq!(["kept-outside", "is outside the project"].map(|text| seen.count(text)), [0, 1]);

    let args = ["run", "--on", "opencode", "--read-only", "#do:tools"];
    real.tandem(&args);
    let seen = real.last_request("opencode");
    assert!(!["bash", "edit", "write", "task"].iter().any(|tool| offers(&seen, tool)));

    fs::remove_file(real.project.join("opencode.json")).unwrap();
    let (managed, mut command) = (real.home().join("managed"), real.command(TANDEM, &args));
    append(&managed.join("opencode.json"), legacy.to_string());
    command.env("OPENCODE_TEST_MANAGED_CONFIG_DIR", managed);
    let said = String::from_utf8(with_stdin(command, "").stderr).unwrap();
    assert!(said.contains("rule for `bash` comes after those that confine"), "{said}");
    assert!(!real.project.join("from-opencode.txt").exists());
}

#[test]
fn real_a_colleague_edits_only_the_files_of_its_folder() {
    let real = Real::with(&["claude", "opencode"]);
    let folder = real.project.join("sub");
    append(&folder.join("old"), "old\n");
    append(&folder.join("large"), format!("{}\n", "x".repeat(2 << 20)));
    append(&real.project.join("above"), "old\n");
    std::os::unix::fs::symlink(real.home(), folder.join("out")).unwrap();
    real.commit_all(&real.project);
    real.script_cue("[tandem] You are being consulted", "colleague");
    let mut server = real.command(TANDEM, &["mcp"]);
    server.current_dir(&folder);
    let mut client = Client::start(server);
    client.initialize("2025-06-18");
    let mut play = |mut replies: Vec<Value>| {
        replies.push(json!([{ "text": "Done." }]));
        real.script("colleague", &replies.into());
        let answer = client.call("ask_opencode", json!({ "prompt": "go", "new_session": true }));
        assert_eq!(answer.unwrap()["reply"], "Done.");
    };
    let text = |file: &str| fs::read_to_string(folder.join(file)).ok();

    let rules = json!({ "*": "allow", "edit": { "sub/*.lock": "ask", "sub/secret": "deny" } });
    configure(&real, &json!({ "permission": rules }));
    let refused =
        ["../x", "../.git/x", "out/x", "opencode.json", ".opencode/tools/x.ts", "a.lock", "secret"];
    let input = json!({ "filePath": "../above", "oldString": "old", "newString": "new" });
    let edit = json!([{ "tool": "edit", "input": input }]);
    let at_once = json!([write("../x")[0], write("out/x")[0], write("beside")[0]]);
    std::os::unix::fs::symlink(&folder, real.home().join("alias")).unwrap();
    let aliased = write(real.home().join("alias/aliased").to_str().unwrap());
    let more = [edit, at_once, aliased, write("made/file"), write("large")];
    play([&refused.map(write)[..], &more].concat());
    for file in ["made/file", "large", "beside"] {
        assert_eq!(text(file).as_deref(), Some("new\n"), "{file}");
    }
    let seen = real.last_request("opencode");
    assert!(seen.count("a colleague may edit only files in") > 0);
    assert_eq!(seen.count(&format!("by their paths under {}", folder.display())), 1);

    // Only a model with such a name is offered `apply_patch`.
    let provider = json!({ "scripted": { "models": { "gpt-5": {} } } });
    configure(
        &real,
        &json!({ "permission": rules, "model": "scripted/gpt-5", "provider": provider }),
    );
    let moved = |to| patch(&format!("*** Update File: old\n*** Move to: {to}\n@@\n-old\n+new"));
    let mixed = patch("*** Add File: fine\n+new\n*** Delete File: ../above");
    play([&refused.map(moved)[..], &[mixed, moved("moved")]].concat());
    assert_eq!([text("old"), text("fine"), text("moved")], [None, None, Some("new\n".into())]);
    assert_eq!(refused.map(text), [const { None }; 7]);
    assert_eq!(text("../above").unwrap(), "old\n");
}

#[test]
fn real_a_colleague_edits_only_if_its_caller_could_unasked() {
    let real = Real::with(&["claude", "opencode"]);
    let call = json!({ "tool": "tandem_ask_claude", "input": { "prompt": "well?" } });
    real.script("ask.opencode", &json!([[call], [{ "text": "Asked." }]]));
    real.script("colleague.messages", &json!([[{ "text": "Claude agrees." }]]));
    real.script_cue("[tandem] You are being consulted", "colleague");
    let define_build = |edit: &str| {
        let path = real.home().join(".config/opencode/agents/build.md");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("---\npermission:\n  edit:\n    \"*\": {edit}\n---\n")).unwrap();
    };
    let mut asked = 0;
    let mut colleague_may_edit = || {
        asked += 1;
        assert_eq!(real.requests("claude").len(), asked);
        offers(&real.last_request("claude"), "Edit")
    };
    real.tandem(&["new"]);
    define_build("ask");
    real.run("opencode", "#do:ask");
    assert!(!colleague_may_edit());

    // Without tandem, opencode has no port at which to ask for its rules.
    let server = json!({ "type": "local", "command": [TANDEM, "mcp"], "timeout": 300_000 });
    configure(&real, &json!({ "mcp": { "tandem": server } }));
    for (edit, expected) in [("deny", false), ("allow", true)] {
        define_build(edit);
        stdout_of(with_stdin(real.plain("opencode", &["run"]), "#do:ask"));
        assert_eq!(colleague_may_edit(), expected, "{edit}");
    }
}
