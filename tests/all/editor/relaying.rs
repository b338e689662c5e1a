//! What passes between the editor and an adapter.

use serde_json::json;

use super::client::{Editor, value_of};
use super::stand_in::prints;
use crate::fake::Fake;

#[test]
fn an_unknown_request_reaches_the_adapter_and_its_answer_the_editor() {
    let fake = Fake::with_adapters();
    fake.adapter_does("claude", "future", r#"answer '{"novel":[1,{"b":2}]}'"#);
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    let answer = editor.call("_vendor/future", json!({ "sessionId": session, "odd": true }));
    assert_eq!(answer, Ok(json!({ "novel": [1, { "b": 2 }] })));
    let heard = fake.wait_until_heard("claude", "_vendor/future");
    assert_eq!(heard["params"], json!({ "sessionId": fake.native_id("claude"), "odd": true }));
}

#[test]
fn an_unknown_update_reaches_the_editor() {
    let fake = Fake::with_adapters();
    let update = json!({ "sessionUpdate": "future", "_meta": { "z": 1, "a": null } });
    let params = json!({ "sessionId": "SESSION", "update": update });
    fake.adapter_does(
        "claude",
        "_go",
        &prints(json!({ "method": "session/update", "params": params })),
    );
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    editor.notify("_go", json!({ "sessionId": session }));
    let seen = editor.expect(|it| it["params"]["update"]["sessionUpdate"] == "future");
    assert_eq!(seen["params"], json!({ "sessionId": session, "update": update }));
}

#[test]
fn two_threads_get_each_the_answer_to_their_own_request() {
    let fake = Fake::with_adapters();
    let params = json!({ "sessionId": "SESSION", "path": "/a" });
    let request = json!({ "id": 0, "method": "fs/read_text_file", "params": params });
    for name in ["claude", "codex"] {
        fake.adapter_does(name, "_go", &prints(request.clone()));
    }
    let mut editor = Editor::of(&fake);
    let threads = [("claude", editor.new_thread()), ("codex", editor.new_thread())];
    editor.choose(&threads[1].1, "harness", "codex");
    let requests = threads.each_ref().map(|(_, session)| {
        editor.notify("_go", json!({ "sessionId": session }));
        editor.expect(|it| it["method"] == "fs/read_text_file")
    });
    assert_ne!(requests[0]["id"], requests[1]["id"]);
    for ((name, session), request) in threads.iter().zip(&requests) {
        assert_eq!(request["params"]["sessionId"], **session);
        editor.reply(request, json!({ "content": name }));
        editor.call("_after", json!({ "sessionId": session })).unwrap();
        let answers = Vec::from_iter(fake.heard_by(name).into_iter().filter(|it| it["id"] == 0));
        assert_eq!(answers, [json!({ "jsonrpc": "2.0", "id": 0, "result": { "content": name } })]);
    }
}

#[test]
fn a_switch_during_a_turn_waits_for_its_end() {
    let fake = Fake::with_adapters();
    fake.adapter_holds_prompts("claude");
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    let turn = editor.begin(&session, "hello");
    fake.wait_until_heard("claude", "session/prompt");
    let choice = json!({ "sessionId": session, "configId": "harness", "value": "codex" });
    let switch = editor.request("session/set_config_option", choice);
    editor.call("_meanwhile", json!({ "sessionId": session })).unwrap();
    assert_eq!(fake.times_heard("codex", "session/resume"), 0);
    fake.turn("claude", "hello");
    editor.notify("_finish", json!({ "sessionId": session }));
    assert_eq!(editor.outcome(turn).unwrap()["stopReason"], "end_turn");
    assert_eq!(value_of(&editor.outcome(switch).unwrap(), "harness"), "codex");
    assert!(fake.history("codex").join("\n").contains("re: hello"));
}

#[test]
fn tandems_option_stands_beside_the_adapters_own() {
    let fake = Fake::with_adapters();
    let own = r#"answer '{"configOptions":[{"id":"effort","currentValue":"high"}]}'"#;
    fake.adapter_does("claude", "set_config_option", own);
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    let options = editor.choose(&session, "effort", "high");
    assert_eq!(value_of(&options, "harness"), "claude");
    assert_eq!(value_of(&options, "effort"), "high");
}

#[test]
fn a_login_goes_to_the_adapter_that_has_offered_it() {
    let fake = Fake::with_adapters();
    let mut editor = Editor::of(&fake);
    let methods = editor.introduction["authMethods"].as_array().unwrap();
    assert_eq!(Vec::from_iter(methods.iter().map(|it| &it["id"])), ["claude/key", "codex/key"]);
    editor.call("authenticate", json!({ "methodId": "codex/key" })).unwrap();
    assert_eq!(fake.wait_until_heard("codex", "authenticate")["params"]["methodId"], "key");
    assert_eq!(fake.times_heard("claude", "authenticate"), 0);
}

#[test]
fn an_adapters_demand_for_a_login_keeps_its_code() {
    let fake = Fake::with_adapters();
    let refuse = r#"echo "{\"id\":$id,\"error\":{\"code\":-32000,\"message\":\"Log in\"}}""#;
    fake.adapter_does("claude", "resume", refuse);
    assert_eq!(Editor::of(&fake).open("session/new", None).unwrap_err()["code"], -32000);
}
