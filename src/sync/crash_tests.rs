//! A crash at every step of a sync and at every byte of its appends, then a second sync.

use super::test_session::TestSession;
use crate::harness::ALL;
use crate::platform::crash;

/// A pair with an unsynced turn on each side, which can be put back as it was.
fn new_session() -> TestSession {
    let mut test = TestSession::new(&ALL[..2]);
    // The opening notes are long, and no different from any other bytes.
    test.turn(ALL[0], "zero");
    test.sync();
    test.turn(ALL[0], "one");
    test.turn(ALL[1], "two");
    test.remember();
    test
}

#[test]
fn a_crash_anywhere_is_completed_in_the_same_native_sessions() {
    let test = new_session();
    let before = test.natives();
    let mut steps = 0;
    while crash::after(steps, || test.sync()) {
        test.sync();
        test.check(&["one", "two", "zero"], &format!("after a crash at step {steps}"));
        assert_eq!(test.natives(), before);
        test.restore();
        steps += 1;
    }
    assert!(steps > 1000, "only {steps} steps were tried");
}

#[test]
fn plain_turns_after_a_crash_and_a_second_crash_lose_and_repeat_nothing() {
    let test = new_session();
    let mut steps = 0;
    while crash::after(steps, || test.sync()) {
        test.turn(ALL[0], "plain");
        test.turn(ALL[1], "plainer");
        crash::after(steps * 7919 % 1500, || test.sync());
        test.sync();
        let when = format!("after a crash at step {steps}");
        test.check(&["one", "plain", "plainer", "two", "zero"], &when);
        test.restore();
        steps += 5;
    }
    assert!(steps > 1000, "only {steps} steps were tried");
}

#[test]
fn a_crash_between_or_within_the_appends_of_a_long_delivery_loses_and_repeats_nothing() {
    let mut test = TestSession::new(&ALL[..2]);
    let budgets = "claude.context_budget = 9000000000\ncodex.context_budget = 9000000000";
    std::fs::write(test.host().env.tandem_home().join("config.toml"), budgets).unwrap();
    // Two of these fill an append.
    let words = ["a", "b", "c", "d", "e"].map(|letter| letter.repeat(400_000));
    words.iter().for_each(|word| test.turn(ALL[0], word));
    test.remember();
    let (before, mut steps) = (test.natives(), 0);
    while crash::after(steps, || test.sync()) {
        test.sync();
        assert!(test.words(ALL[1]) == words, "after a crash at step {steps}");
        assert_eq!(test.natives(), before);
        test.restore();
        steps += 400_003;
    }
    assert!(steps > 2_000_000, "only {steps} steps were tried");
}
