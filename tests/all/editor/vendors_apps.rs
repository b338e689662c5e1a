//! The vendors' own extensions and desktop apps, which share the CLIs' files and hold a thread open.

use serde_json::json;

use crate::mcp_client::Client;
use crate::real::{Real, limit};
use crate::world::wait_until;

fn with_limit_in(harness: &str) -> Real {
    let real = Real::with(&["claude", "codex"]);
    let reset = jiff::Timestamp::now().as_second() + 3600;
    real.script("stop", &json!([limit(harness, reset)]));
    real
}

/// `say` has the app take a turn, and returns once that has ended.
fn continue_from(real: &Real, taker: &str, mut say: impl FnMut(&str)) {
    say("look at the wall #do:tools");
    say("paint the wall #do:stop");
    real.tandem(&["continue"]);
    let request = real.last_request(taker);
    request.assert_count("look at the wall", 1);
    request.assert_count("paint the wall", 1);

    // The app knows nothing of the taker's turn, and what is typed there is still not lost.
    say("typed in the app");
    wait_until("the turn is saved", || real.tandem(&["log"]).contains("typed in the app"));
    let request = real.run(taker, "and then?");
    request.assert_count("typed in the app", 1);
    request.assert_count("paint the wall", 1);
}

#[test]
fn real_continue_takes_a_thread_out_of_codexs_app_server() {
    let real = with_limit_in("codex");
    let mut app = Client::start(real.plain("codex", &["app-server"]));
    let call = |app: &mut Client, method, params| {
        let id = app.request(method, params);
        app.response(id)["result"].take()
    };
    let client = json!({ "name": "codex_vscode", "version": "1" });
    call(&mut app, "initialize", json!({ "clientInfo": client }));
    app.notify("initialized", json!({}));
    let started = call(&mut app, "thread/start", json!({ "cwd": real.project }));
    continue_from(&real, "claude", |text| {
        let input = json!([{ "type": "text", "text": text }]);
        call(
            &mut app,
            "turn/start",
            json!({ "threadId": started["thread"]["id"], "input": input }),
        );
        app.expect(|message| message["method"] == "turn/completed");
    });
}

#[test]
fn real_continue_takes_a_conversation_out_of_a_streaming_claude() {
    let real = with_limit_in("claude");
    let streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
    let mut claude = real.plain("claude", &streams);
    claude.env("CLAUDE_CODE_ENTRYPOINT", "claude-vscode");
    let mut app = Client::start(claude);
    continue_from(&real, "codex", |text| {
        let message = json!({ "type": "user", "message": { "role": "user", "content": text } });
        app.write(message.to_string().as_bytes());
        app.expect(|message| message["type"] == "result");
    });
}
