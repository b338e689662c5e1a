use std::num::NonZeroU16;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::terminal::{Item, Tone};

const SIZE: Size = Size { rows: 7, columns: 12 };

fn bar(text: &str) -> Bar {
    Bar { items: vec![Item { forms: vec![text.into()], tone: Tone::Trouble, priority: 0 }] }
}

/// Output is written with `^` for the escape character.
fn bytes(output: &str) -> Vec<u8> {
    output.replace('^', "\x1b").into_bytes()
}

fn dimension(number: u16) -> NonZeroU16 {
    number.try_into().unwrap()
}

fn emulator(rows: u16) -> vt100::Parser {
    vt100::Parser::new(dimension(rows), dimension(SIZE.columns), 1000)
}

fn scrollback(emulator: &vt100::Parser) -> Vec<String> {
    let mut screen = emulator.screen().clone();
    screen.set_scrollback(usize::MAX);
    let first_row = |offset| {
        screen.set_scrollback(offset);
        screen.contents_between(0, 0, 0, SIZE.columns)
    };
    let mut oldest = emulator.screen().clone();
    oldest.set_scrollback(usize::MAX);
    (1..=oldest.scrollback()).rev().map(first_row).collect()
}

/// A terminal with the bar on it.
struct Framed {
    output: Output,
    terminal: vt100::Parser,
}

impl Framed {
    fn after(earlier: &str) -> Self {
        let output = Output::new(Some(bar("BAR")), true);
        let mut framed = Self { output, terminal: emulator(SIZE.rows) };
        framed.terminal.process(earlier.as_bytes());
        framed.act(|output| output.fit(SIZE));
        framed
    }

    fn act(&mut self, act: impl FnOnce(&mut Output)) -> String {
        act(&mut self.output);
        let written = self.output.take();
        self.terminal.process(&written);
        String::from_utf8_lossy(&written).replace('\x1b', "^")
    }

    fn feed(&mut self, text: &str) -> String {
        self.act(|output| output.feed(&bytes(text)))
    }

    fn resize(&mut self, rows: u16) {
        self.terminal.screen_mut().set_size(dimension(rows), dimension(SIZE.columns));
        self.act(|output| output.fit(Size { rows, ..SIZE }));
    }

    fn rows(&self) -> Vec<String> {
        self.terminal.screen().rows(0, SIZE.columns).collect()
    }

    /// Scrollback and screen, with `|` between rows.
    fn everything(&self) -> String {
        [scrollback(&self.terminal), self.rows()].concat().join("|")
    }
}

#[test]
fn the_bar_makes_room_and_leaves_nothing_behind() {
    let mut framed = Framed::after("1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n$ ");
    assert_eq!(framed.everything(), "1|2|3|4|5|6|$ |BAR");
    framed.feed("a\r\nb^[?1049hfull");
    framed.resize(5);
    framed.feed("^[?1049l");
    framed.resize(9);
    assert_eq!(framed.everything(), "1|2|3|4|5|6|$ a|b|BAR");
    framed.act(Output::withdraw);
    framed.feed("\r\nc\r\nd");
    assert_eq!(framed.everything(), "1|2|3|4|5|6|$ a|b|c|d");
}

#[test]
fn noise_leaves_no_trace_and_takes_nothing_else_with_it() {
    let noise = Noise { first: "Oops: x", last: "at end" };
    for bar in [Some(bar("BAR")), None] {
        let output = Output::new(bar, true).without(Some(noise));
        let mut framed = Framed { output, terminal: emulator(SIZE.rows) };
        framed.act(|output| output.fit(SIZE));
        let printed = "Oops: y\r\n^[31mOops^[m: x\r\ndump\r\n  at end:2\r\nmore\r\n";
        for character in printed.chars() {
            framed.feed(&character.to_string());
        }
        framed.act(Output::withdraw);
        assert_eq!(framed.everything(), "Oops: y|more|||||");
    }
}

#[test]
fn a_resize_moves_the_bar_and_keeps_what_is_below_the_cursor() {
    let mut framed = Framed::after("");
    framed.feed("prompt\r\nfooter^[A");
    framed.resize(9);
    assert_eq!(framed.everything(), "prompt|footer|||||||BAR");
    framed.resize(4);
    assert_eq!(framed.everything(), "prompt|footer||");
    framed.resize(5);
    assert_eq!(framed.everything(), "prompt|footer|||BAR");
}

/// opencode starts like this.
#[test]
fn the_bar_is_not_left_on_the_main_screen_behind_a_saved_cursor() {
    let mut framed = Framed::after("$ start\r\n");
    framed.feed("^[s^[?1049hfull");
    framed.resize(9);
    framed.feed("^[?1049l");
    framed.act(Output::withdraw);
    assert_eq!(framed.everything(), "$ start||||||||");
}

#[test]
fn a_resize_that_was_over_before_it_was_seen_leaves_one_bar() {
    let mut framed = Framed::after("");
    framed.terminal.screen_mut().set_size(dimension(9), dimension(SIZE.columns));
    // Terminals forget their region at each resize.
    framed.terminal.process(b"\x1b7\x1b[r\x1b8");
    framed.resize(SIZE.rows);
    framed.feed("^[99Bend");
    assert_eq!(framed.everything(), "|||||end|BAR");
}

#[test]
fn lines_reach_the_scrollback_of_a_terminal_that_keeps_none_from_a_region() {
    let mut output = Output::new(Some(bar("BAR")), true);
    output.fit(SIZE);
    for number in 0..20 {
        output.feed(&bytes(&format!("^[1m{number}^[m wraps to the next row\r\n^[A^[B")));
    }
    let written = String::from_utf8(output.take()).unwrap();
    let mut terminal = emulator(SIZE.rows);
    let mut has_region = false;
    for piece in written.split_inclusive('r') {
        let before = scrollback(&terminal).len();
        terminal.process(piece.as_bytes());
        assert!(!has_region || scrollback(&terminal).len() == before, "{piece:?}");
        has_region = piece.ends_with("[1;6r") || (has_region && !piece.ends_with("[r"));
    }
    assert_eq!(scrollback(&terminal).len(), 35);
}

#[test]
fn an_unchanged_bar_is_not_written_again() {
    let mut framed = Framed::after("");
    assert_eq!(framed.act(|output| output.show(bar("BAR"))), "");
}

#[test]
fn nothing_is_written_into_a_string() {
    let mut framed = Framed::after("");
    for (start, end) in [("^]0;ti", "tle\x07"), ("^Ptmux;^^]9;a\x07^^\\", "^\\")] {
        assert_eq!(framed.feed(start), start);
        framed.output.show(bar(end));
        framed.output.alert("\x07");
        assert_eq!(framed.act(Output::force_paint), "");
        assert!(framed.feed(end).starts_with(&format!("{end}\x07^7")));
    }
}

/// The emulator does not know these sequences, or does not treat them as other terminals do.
#[test]
fn sequences_are_kept_from_the_bar() {
    for (before, output, expected) in [
        ("", "^[!p", "^[!p^7^[1;6r^8"),
        ("", "^[3;3r^[6;7r", ""),
        ("^[2H", "^[99e", "^[4B"),
        ("^[1;3r^[6H", "^D^E", "\r"),
        ("x^[J", "^[3b", "x^[2b"),
        ("^[2;3H^(0^[1m^[s^[J^(B", "^[u", "^[2;3H^[m^[1m^(0^)B\x0f"),
        (
            "",
            "^[?2026h^[2J^[?2026l",
            "^[?2026h^7^[9999;1H^[m^[2K^8^[2J^7^[9999;1H^[m^[2K^[?7l^[1;31mBAR^[m^[?7h^8^[?2026l",
        ),
    ] {
        let mut framed = Framed::after("");
        framed.feed(before);
        framed.act(Output::force_paint);
        assert_eq!(framed.feed(output), expected, "{output}");
    }
}

#[test]
fn a_saved_position_that_only_the_terminal_knows_is_kept() {
    for away in ["\r\n", "^[5;5H"] {
        let mut framed = Framed::after("1\r\n2\r\n");
        framed.feed(&format!("a^7{away}"));
        framed.output.show(bar("NEW"));
        framed.act(Output::force_paint);
        framed.feed("^8b");
        assert_eq!(framed.everything(), "1|2|ab||||NEW");
    }
}

#[test]
fn the_fresh_line_is_below_what_was_drawn() {
    for (drawn, expected) in [
        ("", "\r"),
        ("a\r\n", "\r"),
        ("a\r\nb\r\nc^[2A", "\x1b[2B\r\n"),
        ("^[5Ha^[2H^[Jb", "\r\n"),
        ("^[?1049h^[5Ha^[H", "\r"),
    ] {
        let mut output = Output::new(None, true);
        output.fit(SIZE);
        output.feed(&bytes(drawn));
        assert_eq!(output.fresh_line(), expected, "{drawn}");
    }
}

#[test]
fn titles_paste_mode_and_last_words_are_noticed() {
    let mut output = Output::new(None, true);
    output
        .feed(&bytes("^]0;é\x07^]2;é^\\^[?1;2004h^[?2004h^]1;b\x07^[31mNo^[4Gway\r\n\r\n^[2Hout"));
    assert_eq!(
        output.take_remarks(),
        [Remark::Title("é".into()), Remark::PasteMode(true), Remark::FirstWords]
    );
    assert_eq!(output.last_words(), "No way\nout");
}

#[test]
fn last_words_are_not_crowded_out_by_a_drawing() {
    let mut output = Output::new(None, true);
    output.feed(format!("│ Unable to connect │\n{}", " ░░▓██ * ……\n".repeat(20)).as_bytes());
    assert_eq!(output.last_words(), "Unable to connect");
}

#[test]
fn last_words_are_bounded() {
    let mut output = Output::new(None, true);
    output.feed(format!("{}\n", "x".repeat(1000)).repeat(20).as_bytes());
    assert!(output.last_words().len() < 4000);
}

/// Each piece ends where terminals agree on the cursor and the region, which the emulator does not
/// after `DECSTBM`, a change of screen, or a relative move with a wrap pending.
fn any_drawing() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &str = "a 0123456789ab 日本語 e\u{301} \r \r\n \r\n\n\n\n \r^M \r\t x\r^[2C^[D \
        ^[H ^[6;9H ^[7;2H ^[99;99H ^[3;4f \r^[A \r^[B \r^[E \r^[F ^[r\r^[99B ^[r^[?6l^[99d \
        ^[J ^[1J ^[2J ^[3J ^[K \r^[2L \r^[M ^[2S ^[T ^[1m ^[7;38;5;9m ^[48;2;1;2;3m ^[22;39m ^[m \
        ^[?6l^7 ^8 ^8 ^c ^[r ^[1;3r^[H ^[2;5r^[H ^[3;99r^[H ^[1;3r^[5H^[9B ^[?6h ^[?6l \
        ^[?2026h ^[?2026l ^]0;title\x07 ^P+q^\\";
    let piece = || select(PIECES.split(' ').map(bytes).collect::<Vec<_>>());
    let pieces = move |most| prop::collection::vec(piece(), 0..most).prop_map(|all| all.concat());
    let full_screen = pieces(12).prop_map(|drawing| {
        [bytes("^[r^[?6l^[?1049h^[H^[m^7"), drawing, bytes("^[r^[?1049l^[m^[H^7")].concat()
    });
    let part = prop_oneof![4 => pieces(12), 1 => full_screen];
    prop::collection::vec(part, 1..6).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_child_draws_as_on_a_shorter_terminal(
        drawing in any_drawing(),
        earlier_lines in 0..6usize,
        cuts in prop::collection::vec((1..12usize, any::<bool>()), 1..8),
    ) {
        let earlier = "$\r\n".repeat(earlier_lines);
        // Returning twice to one saved position needs a known row.
        let restores = drawing.windows(2).filter(|pair| pair == b"\x1b8").count();
        let drawing = [bytes(if restores > 1 { "^[H" } else { "" }), drawing].concat();
        let mut bare = emulator(SIZE.rows - 1);
        bare.process(earlier.as_bytes());
        bare.process(&drawing);

        let mut framed = Framed::after(&earlier);
        let mut rest = drawing.as_slice();
        for (turn, &(length, is_silent)) in cuts.iter().cycle().enumerate() {
            let (piece, later) = rest.split_at(length.min(rest.len()));
            framed.act(|output| output.feed(piece));
            framed.act(|output| output.show(bar(&format!("BAR {turn}"))));
            if is_silent {
                framed.act(Output::force_paint);
            }
            rest = later;
            if rest.is_empty() {
                break;
            }
        }
        framed.act(|output| output.show(bar("BAR")));
        framed.act(Output::force_paint);

        let shown = String::from_utf8_lossy(&drawing);
        let bare_screen = bare.screen();
        let screen = framed.terminal.screen();
        for row in 0..SIZE.rows - 1 {
            for column in 0..SIZE.columns {
                prop_assert_eq!(screen.cell(row, column), bare_screen.cell(row, column), "{:?}", shown);
            }
        }
        prop_assert_eq!(screen.cursor_position(), bare_screen.cursor_position(), "{:?}", shown);
        prop_assert_eq!(screen.attributes_formatted(), bare_screen.attributes_formatted(), "{:?}", shown);
        prop_assert_eq!(scrollback(&framed.terminal), scrollback(&bare), "{:?}", shown);
        let last_row = framed.rows().pop().unwrap();
        let is_held_back = framed.output.is_stale() && framed.output.screen.shadow.saved().is_awaited;
        prop_assert!(last_row == "BAR" || is_held_back, "{:?}", shown);
    }

    #[test]
    fn any_bytes_are_survived_and_pass_unchanged_without_a_bar(
        noise in r"(\x1b\[|\x1b|[0-9]{1,6}|[;?:!(#\]P\\\x07\n\x18é日A-Za-z]){0,60}",
        invalid in any::<[u8; 3]>(),
        size in select(vec![(0, 0), (1, 1), (5, 10), (u16::MAX, u16::MAX)]),
    ) {
        let noise = [noise.as_bytes(), &invalid, noise.as_bytes()].concat();
        for bar in [None, Some(bar("BAR"))] {
            let mut output = Output::new(bar.clone(), true);
            output.fit(Size { rows: size.0, columns: size.1 });
            noise.chunks(3).for_each(|piece| output.feed(piece));
            output.withdraw();
            prop_assert!(bar.is_some() || output.take() == noise);
        }
    }
}
