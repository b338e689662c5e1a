//! The real CLIs without their interfaces, judged by what they send to the model.

use std::fs;

use serde_json::json;

use crate::on_both_versions;
use crate::real::{Real, Versions, other, via};
use crate::world::{TANDEM, stdout_of, wait_until, with_stdin};

on_both_versions!(
    tools_arrive_in_the_targets_own_vocabulary,
    plain_turns_are_picked_up_and_nothing_repeats,
    plans_and_plain_tools_cross_in_both_directions,
    a_read_only_turn_joins_the_conversation_and_leaves_nothing_behind,
    the_probe_and_the_live_check_pass_and_add_nothing,
    an_open_harness_gets_no_appends,
    a_thread_in_the_other_history_mode_works_too,
    a_usage_limit_fails_the_run_and_the_other_model_sees_the_prompt,
);

fn tools_arrive_in_the_targets_own_vocabulary(real: &Real) {
    real.tandem(&["new", "--active", "codex"]);
    let output = real.try_tandem(&["run", "--on", "codex", "first #do:tools"]);
    let progress = String::from_utf8_lossy(&output.stderr);
    assert_eq!(progress.matches("$ echo codex-ran").count(), 1, "{progress}");
    let tools = progress.lines().skip_while(|line| !line.contains("asking")).skip(1);
    assert_eq!(tools.take_while(|line| !line.contains("codex used ")).count(), 4, "{progress}");
    assert_eq!(stdout_of(output), "Codex has used its tools.\n");

    let seen = real.run("claude", "second");
    assert_eq!(seen.texts("user"), [&via("codex", "first #do:tools"), "second"]);
    assert_eq!(seen.calls(), ["Bash", "Bash", "Write", "Edit"]);
    assert_eq!(seen.texts("result")[..2], ["codex-ran-42", "Exit code 3\ncodex-failed-42"]);
    assert_eq!(seen.history.iter().filter(|step| step["failed"] == true).count(), 1);
    seen.assert_count("tandem-marker", 1);
    seen.assert_count("tools.exec_command", 0);
    assert!(!seen.body.to_string().contains("private thought"));

    real.run("claude", "third #do:tools");
    let seen = real.run("codex", "fourth");
    assert_eq!(
        seen.calls()[3..],
        ["exec_command", "exec_command", "apply_patch", "exec_command", "apply_patch"]
    );
    assert_eq!(seen.count("-drafted by claude\\n+edited by claude"), 1);
    seen.assert_count("code 3\\nOutput:\\nclaude-failed-42", 1);
    seen.assert_count("tandem-marker", 1);
    real.tandem(&["doctor"]);
}

fn plain_turns_are_picked_up_and_nothing_repeats(real: &Real) {
    real.tandem(&["new"]);
    let piped =
        with_stdin(real.command(TANDEM, &["run", "--on", "claude", "-"]), "--yes $(x)\n'two'");
    stdout_of(piped);
    let mut expected = vec![("claude", "--yes $(x)\n'two'")];
    for harness in ["codex", "claude", "codex", "claude"] {
        real.plain_turn(harness, Some(&real.native_id(harness)), "yes");
        real.tandem(&["sync"]);
        expected.push((harness, "yes"));
    }
    for reader in ["codex", "claude"] {
        expected.push((reader, "last"));
        let as_seen = |&(author, text): &(&str, &str)| {
            if author == reader { text.to_owned() } else { via(author, text) }
        };
        let seen = real.run(reader, "last");
        assert_eq!(seen.texts("user"), expected.iter().map(as_seen).collect::<Vec<_>>());
        assert_eq!(seen.texts("assistant").len(), expected.len() - 1);
    }
}

fn plans_and_plain_tools_cross_in_both_directions(real: &Real) {
    real.configure("codex", "args", toml_edit::Array::from_iter(["-m", "gpt-5.5"]));
    let todos =
        json!([{ "content": "Step of Claude", "status": "in_progress", "activeForm": "Stepping" }]);
    real.script("plan.messages", &json!([[{ "tool": "TodoWrite", "input": { "todos": todos } }]]));
    let plan = json!({ "plan": [{ "step": "Step of Codex", "status": "pending" }] });
    real.script(
        "plan.responses",
        &json!([[
            { "tool": "update_plan", "input": plan },
            { "tool": "exec_command", "input": { "cmd": "echo one" } },
            { "tool": "exec_command", "input": { "cmd": "echo two" } },
        ]]),
    );
    real.tandem(&["new"]);
    real.run("claude", "#do:plan");
    let seen = real.run("codex", "#do:plan");
    assert_eq!(
        seen.fields("call", "input")[0],
        r#"{"plan":[{"step":"Step of Claude","status":"in_progress"}]}"#
    );
    let seen = real.run("claude", "next");
    let mut calls = seen.calls()[1..].to_vec();
    calls.sort_unstable();
    assert_eq!(calls, ["Bash", "Bash", "TodoWrite"]);
    assert_eq!(seen.count(r#"\"content\":\"Step of Codex\""#), 1);
}

fn a_read_only_turn_joins_the_conversation_and_leaves_nothing_behind(real: &Real) {
    real.tandem(&["new"]);
    real.run("claude", "opening");
    for harness in ["claude", "codex"] {
        let file = real.project.join(format!("from-{harness}.txt"));
        real.tandem(&["run", "--on", harness, "--read-only", &format!("ask-{harness} #do:tools")]);
        assert_eq!(real.last_request(harness).count("opening"), 1);
        assert!(!file.exists());
        assert_eq!(real.run(other(harness), "next").count(&format!("ask-{harness}")), 1);
        assert_eq!(real.run(harness, "#do:tools").count(&format!("ask-{harness}")), 1);
        assert!(file.exists(), "read-only stuck to {harness}'s session");
        let native = real.native_file(harness);
        let is_transcript = |file: &fs::DirEntry| file.path().extension() == native.extension();
        assert_eq!(
            fs::read_dir(native.parent().unwrap()).unwrap().flatten().filter(is_transcript).count(),
            1
        );
    }
}

fn the_probe_and_the_live_check_pass_and_add_nothing(real: &Real) {
    real.tandem(&["new"]);
    real.run("claude", "opening");
    let log = real.tandem(&["log"]);
    let requests = real.requests("claude").len();
    assert_eq!(
        real.tandem(&["doctor", "--probe"]).matches("its model received every prompt").count(),
        2
    );
    assert_eq!(real.requests("claude").len(), requests, "the probe used the user's provider");
    assert_eq!(real.tandem(&["doctor", "--live"]).matches("answered: REPLY-").count(), 2);
    assert_eq!(real.tandem(&["log"]), log);
    assert_eq!(real.run("codex", "next").texts("user"), [&via("claude", "opening"), "next"]);
}

fn an_open_harness_gets_no_appends(real: &Real) {
    real.tandem(&["new"]);
    real.run("claude", "opening");
    for held in ["claude", "codex"] {
        real.script(held, &json!([[{ "wait_for": held }, { "text": "Released." }]]));
        let id = real.native_id(held);
        std::thread::scope(|scope| {
            scope.spawn(|| real.plain_turn(held, Some(&id), &format!("#do:{held}")));
            let is_waiting = || {
                real.requests(held)
                    .last()
                    .is_some_and(|last| last.texts("user").contains(&&*format!("#do:{held}")))
            };
            wait_until("the plain CLI is in its turn", is_waiting);
            real.run(other(held), &format!("beside-{held}"));
            assert!(
                !fs::read_to_string(real.native_file(held))
                    .unwrap()
                    .contains(&format!("beside-{held}"))
            );
            assert_eq!(real.side(held, "pending_events"), 2);
            assert!(real.tandem(&["status"]).contains("delivery waits while it is open in"));
            assert!(
                real.failure(&["run", "--on", held, "refused"]).contains("quit it and try again")
            );
            real.release(held);
        });
        let seen = real.run(held, "afterwards");
        seen.assert_count(&format!("beside-{held}"), 1);
        seen.assert_count("refused", 0);
    }
}

fn a_thread_in_the_other_history_mode_works_too(real: &Real) {
    real.tandem(&["new"]);
    let rollout = real.native_file("codex");
    let mut meta: serde_json::Value =
        serde_json::from_str(fs::read_to_string(&rollout).unwrap().lines().next().unwrap())
            .unwrap();
    assert_eq!(meta["payload"]["model_provider"], "scripted");
    let id = uuid::Uuid::new_v4().to_string();
    meta["payload"] = json!({ "id": id, "timestamp": meta["timestamp"], "cwd": real.project, "originator": "test",
        "cli_version": "0.1.0", "model_provider": "scripted", "history_mode": "legacy" });
    meta.as_object_mut().unwrap().remove("ordinal");
    if real.versions == Versions::Oldest {
        (meta["ordinal"], meta["payload"]["history_mode"]) = (json!(0), json!("paginated"));
    }
    fs::write(
        rollout.with_file_name(format!("rollout-2026-01-01T00-00-00-{id}.jsonl")),
        format!("{meta}\n"),
    )
    .unwrap();

    real.tandem(&["import", &id]);
    real.run("codex", "one #do:tools");
    assert_eq!(real.run("claude", "two").calls(), ["Bash", "Bash", "Write", "Edit"]);
    assert_eq!(
        real.run("codex", "three").texts("user"),
        ["one #do:tools", &via("claude", "two"), "three"]
    );
    assert_eq!(real.native_id("codex"), id);
    real.tandem(&["doctor"]);
}

fn a_usage_limit_fails_the_run_and_the_other_model_sees_the_prompt(real: &Real) {
    let error = json!({ "type": "usage_limit_reached", "message": "Limit reached", "resets_at": 1_900_000_000 });
    real.script("limit.responses", &json!([[{ "status": 429, "body": { "error": error } }]]));
    real.tandem(&["new"]);
    assert!(real.failure(&["run", "--on", "codex", "#do:limit"]).contains("usage limit"));
    let seen = real.run("claude", "go on");
    seen.assert_count("#do:limit", 1);
    seen.assert_count("usage limit", 0);
}
