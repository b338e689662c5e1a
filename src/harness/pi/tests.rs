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
fn a_pi_that_was_open_all_along_takes_back_no_turn() {
    let test = TestSession::new(&[ALL[1], PI]);
    test.turn(PI, "first");
    test.sync();
    test.turn(ALL[1], "second");
    test.sync();
    let unaware = [
        json!({ "type": "message", "id": "q", "parentId": "first", "message": { "role": "user", "content": "third" } }),
        json!({ "type": "message", "id": "a", "parentId": "q", "message": { "role": "assistant" } }),
    ];
    add_lines(&test.native(PI), &unaware);
    test.sync();
    test.check(&["first", "second", "third"], "after its turn");
}
