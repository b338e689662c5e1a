//! What pi's tree comes to on the other side.

use serde_json::json;

use super::Pi;
use crate::harness::simulator::add_lines;
use crate::harness::{ALL, HarnessRef};
use crate::sync::test_session::TestSession;

const PI: HarnessRef = &Pi;

#[test]
fn a_compaction_keeps_what_it_names() {
    let test = TestSession::new(&[ALL[0], PI]);
    ["first", "second"].iter().for_each(|word| test.turn(PI, word));
    let compaction = json!({ "type": "compaction", "id": "c", "parentId": "second",
        "summary": "summary", "firstKeptEntryId": "second?" });
    add_lines(&test.native(PI), &[compaction]);
    test.sync();
    assert_eq!(test.words(ALL[0]), ["summary", "second"]);
    let side = std::fs::read_to_string(test.native(ALL[0]).path).unwrap();
    assert!(
        side.lines()
            .any(|it| it.contains("The user moves this") && it.contains("[via pi] summary"))
    );
}

#[test]
fn a_file_of_version_1_is_read_and_nothing_repeats_when_pi_migrates_it() {
    let test = TestSession::new(&[ALL[1], PI]);
    let native = test.native(PI);
    let message = |role, text| json!({ "type": "message", "message": { "role": role, "content": [{ "type": "text", "text": text }] } });
    let mut lines = vec![
        json!({ "type": "session", "id": native.id }),
        message("user", "first"),
        message("assistant", "second"),
        message("user", "first"),
    ];
    add_lines(&native, &lines);
    test.sync();
    assert_eq!(test.words(ALL[1]), ["first", "second", "first"]);

    lines[0]["version"] = json!(3);
    lines.push(message("assistant", "third"));
    for (position, line) in lines.iter_mut().enumerate().skip(1) {
        line["id"] = json!(position.to_string());
        line["parentId"] = json!((position > 1).then(|| (position - 1).to_string()));
    }
    std::fs::write(&native.path, "").unwrap();
    add_lines(&native, &lines);
    test.sync();
    assert_eq!(test.words(ALL[1]), ["first", "second", "first", "third"]);
}

#[test]
fn a_prompt_after_a_change_of_model_under_an_earlier_entry_is_a_rewind() {
    let test = TestSession::new(&[ALL[1], PI]);
    ["first", "undone"].iter().for_each(|word| test.turn(PI, word));
    test.sync();
    let change = json!({ "type": "model_change", "id": "m", "parentId": "first", "provider": "p", "modelId": "m" });
    add_lines(&test.native(PI), &[change]);
    test.turn(PI, "second");
    test.sync();
    test.check(&["first", "second"], "after the rewind");
}

#[test]
fn a_prompt_with_no_parent_is_a_restart_if_the_first_had_one() {
    let test = TestSession::new(&[ALL[1], PI]);
    test.turn(ALL[1], "first");
    test.sync();
    test.turn(PI, "second");
    PI.simulator().prompt_under(&test.native(PI), "", "third");
    test.sync();
    test.check(&["first", "second", "third"], "after the restart");
}

#[test]
fn a_rebuilt_session_keeps_the_users_model() {
    let test = TestSession::new(&[ALL[1], PI]);
    test.turn(PI, "first");
    let old = test.native(PI);
    let change = json!({ "type": "model_change", "id": "m", "parentId": null, "provider": "local", "modelId": "small" });
    add_lines(&old, &[change]);
    test.turn(ALL[1], "second");
    test.sync();
    assert_ne!(test.native(PI), old);
    assert_eq!(super::model::chosen_in(&test.native(PI)).unwrap().provider, "local");
    test.check(&["first", "second"], "after the rebuild");
}
