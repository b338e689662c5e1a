use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

/// Output is written with `^` for the escape character.
fn after(output: &str) -> ModeTracker {
    let mut tracker = ModeTracker::default();
    tracker.set_rows(50);
    tracker.observe(output.replace('^', "\x1b").as_bytes());
    tracker
}

fn undo_after(output: &str) -> String {
    after(output).undo().replace('\x1b', "^")
}

#[test]
fn exactly_what_is_left_on_is_undone() {
    for (output, undo) in [
        ("^[?1049h", "^[?1049l"),
        ("^[?47h", "^[?47l"),
        ("^[?1000;1006h^[?1002h^[?1002l", "^[?1000l^[?1006l"),
        ("^[?2004h^[?1004h", "^[?1004l^[?2004l"),
        ("^[?2031h^[?2026h", "^[?2026l^[?2031l"),
        ("^[?25l^[?7l", "^[?7h^[?25h"),
        ("^[?1h^=", "^[?1l^>"),
        ("^[5 q", "^[0 q"),
        ("^[1;20r", "^7^[r^8"),
        ("^[1;31m^[39m", "^[m"),
        ("^[38;2;0;0;0m", "^[m"),
        ("^[1m^[?1049h^[m", "^[?1049l^[m"),
        ("^[>4;2m", "^[>4m"),
        ("^[=5u", "^[=0u"),
        ("^[>1u^[>5u^[<u", "^[<1u"),
        ("^[>1u^[?1049h^[>7u^[>7u", "^[<2u^[?1049l^[<1u"),
        ("^[?1049h^[>7u^[?1049l", "^[?1049h^[<1u^[?1049l"),
        ("^]0;half a title", "\x18"),
    ] {
        assert_eq!(undo_after(output), undo, "{output}");
    }
}

#[test]
fn nothing_is_undone_after_a_clean_exit() {
    for output in [
        "plain [?1049h text ✓",
        "^[?1049h^[?25l^[>5u^[<u^[?25h^[?1049l",
        "^[1;4;38;5;1;48;2;1;3;7mtext^[22;24;39;49m",
        "^[4:3m^[58:2::1:2:3m^[4:0m^[59m",
        "^[>4;2m^[>4m^[5 q^[ q^=^>",
        "^[2;9r^[r",
        "^[2;9r^[1;50r",
        "^[<u^[?u^[>0q^[c^[6n^[?2026$p^[?9999h",
        "^]0;title\x07^]8;;^\\^P+q544e^\\",
        "^[?25l^[1m^[!p",
        "^[?1049h^[?1000h^[>1u^c",
    ] {
        assert_eq!(undo_after(output), "", "{output}");
    }
}

#[test]
fn redo_brings_back_what_a_suspension_undid() {
    let output = "^[>1u^[?1049h^[>5u^[?25l^[?1003h^=^[>4;2m^[5 q^7^[2;9r^8";
    assert_eq!(after(output).redo().replace('\x1b', "^"), output);
}

#[test]
fn an_endless_string_is_only_cancelled() {
    let tracker = after(&format!("^]52;c;{}", "A".repeat(100_000)));
    assert_eq!(tracker.undo(), "\x18");
}

#[test]
fn endless_keyboard_flags_are_not_stored() {
    let pop_all = format!("^[<{}u", keyboard::DEEPEST);
    assert_eq!(undo_after(&"^[>1u".repeat(10_000)), pop_all);
}

#[test]
fn modes_are_seen_after_a_long_string() {
    let output = format!("^]52;c;{}\x07^[?25l", "A".repeat(100_000));
    assert_eq!(undo_after(&output), "^[?25h");
}

fn any_output() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &str = "^[?1049h ^[?1049l ^[?47h ^[?25l ^[?25h ^[?1000;1006h ^[>5u ^[<u ^[=3;2u \
        ^[>4;2m ^[1;38;5;9m ^[m ^[2;9r ^[r ^= ^7 ^8 ^c ^[!p ^]0; ^P ^\\ ^[ ^ \x07 é ✓ 1 ;";
    let pieces: Vec<_> =
        (PIECES.split(' ')).map(|piece| piece.replace('^', "\x1b").into_bytes()).collect();
    let piece = prop_oneof![5 => select(pieces), 1 => any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn splitting_changes_nothing(output in any_output(), cuts in any::<[Index; 4]>()) {
        let mut whole = after("");
        let mut split = after("");
        whole.observe(&output);
        let mut rest = output.as_slice();
        for cut in cuts {
            let (piece, later) = rest.split_at(cut.index(rest.len() + 1));
            split.observe(piece);
            rest = later;
        }
        split.observe(rest);
        prop_assert_eq!((split.undo(), split.redo()), (whole.undo(), whole.redo()));
    }

    #[test]
    fn undoing_leaves_nothing_to_undo(output in any_output()) {
        let mut tracker = after("");
        tracker.observe(&output);
        tracker.observe(tracker.undo().as_bytes());
        prop_assert_eq!(tracker.undo(), "");
    }
}
