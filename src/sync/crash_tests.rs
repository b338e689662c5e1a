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
