use super::Input::*;
use super::{Decoder, Input};

/// Input is written with `^` for the escape character. The bar is on row 24.
fn decode_in_pieces(key: &str, input: &str, piece: usize) -> (String, Vec<Input>) {
    let mut decoder = Decoder::new(key.parse().unwrap());
    decoder.bar_row = Some(24);
    let input = input.replace('^', "\x1b");
    let mut parts: Vec<_> = input.as_bytes().chunks(piece).map(|part| decoder.feed(part)).collect();
    parts.push(decoder.give_up());
    let mut all = super::Decoded::default();
    for part in parts {
        all.for_child.extend(part.for_child);
        part.inputs.into_iter().for_each(|input| all.forward(&[], input));
    }
    (String::from_utf8(all.for_child).unwrap().replace('\x1b', "^"), all.inputs)
}

fn decode(key: &str, input: &str) -> (String, Vec<Input>) {
    let whole = decode_in_pieces(key, input, usize::MAX);
    for piece in 1..input.len() {
        assert_eq!(decode_in_pieces(key, input, piece), whole, "{input:?} in pieces of {piece}");
    }
    whole
}

#[test]
fn the_switch_key_is_taken_out_in_every_encoding() {
    for (key, encodings) in [
        ("ctrl-]", "\x1d ^[93;5u ^[93;133u ^[93;69:1u ^[27;5;93~ ^[1098::93;5u ^[57:93;6u"),
        ("ctrl-]", "^[93;5u^[93;5:2u^[93;5:3u ^[93;5u^[93;1:3u ^[93;1:3u\x1d ^[93;5:3u\x1d"),
        ("ctrl-t", "\x14 ^[116;5u ^[27;5;116~ ^[27;5;84~"),
        ("ctrl-space", "\0 ^[32;5u"),
        ("ctrl-^", "\x1e ^[54:94;6u ^[54;5u ^[27;6;94~"),
        ("ctrl-_", "\x1f ^[45:95;6u"),
        ("f1", "^OP ^[P ^[11~ ^[1;129P^[1;129:3P ^[[A"),
        ("f3", "^OR ^[13~"),
        ("f6", "^[17~"),
        ("f12", "^[24~ ^[24;1:1~^[24;1:3~"),
    ] {
        for encoding in encodings.split(' ') {
            let expected = ("ab".to_owned(), vec![Text(1), SwitchKey, Text(1)]);
            assert_eq!(decode(key, &format!("a{encoding}b")), expected, "{encoding:?}");
        }
    }
}

#[test]
fn everything_else_is_forwarded_and_named() {
    let cases: &[(&str, &[Input])] = &[
        ("\r ^[13u ^[13;129u ^[57414u ^OM", &[Enter]),
        ("\n ^\r ^[13;2u ^[27;2;13~ é ^[97;2u ^[106;5u", &[Text(1)]),
        ("\x7f \x08 ^[127u ^[127;1:2u", &[Erase]),
        ("\x03 \x15 ^[99;5u ^[27;5;117~ ^[1089::99;5u", &[Clear]),
        ("^[A ^OA ^[1;129A", &[Up]),
        ("^[B ^OB", &[Down]),
        ("^[Z ^[9;2u", &[BackTab]),
        ("? ! ^[47:63;2u", &[Sign]),
        ("\x19 \x16 \x07 \x12 ^[114;5u", &[Recall]),
        ("\x10 ^[112;5u", &[CtrlP]),
        ("^ ^[27u", &[Escape]),
        ("\t ^[9u", &[Tab]),
        ("\x17 ^\x7f ^[127;3u", &[EraseWord]),
        ("^[C ^[3~ ^b ^[ ^] ^O ^[93;5 ^\x1d ^[93;7u ^[93;6u ^[61::93;5u", &[OtherKey]),
        ("^[<0;3;4M ^[<18;3;4M", &[Click]),
        ("^[<0;3;4m ^[<35;3;4M ^[<64;3;4M", &[Report]),
        ("^[I ^[M#!! ^[?7u ^[?62;4c ^[3;1R ^[97;1:3u ^[57442;5u ^[?1;2$y", &[Report]),
        ("^]11;\x1d\r\x07 ^]11;a^\\ ^P>|\x1d^[93;5u^\\", &[Report]),
        ("^^[93;5u", &[Escape, OtherKey]),
        ("]^[93;1:3u", &[Text(1), Report]),
        ("^[200~é\r\x1d^[93;5u^^[201~\r", &[Text(11), Enter]),
        ("^[200~^[201~", &[]),
    ];
    for (inputs, expected) in cases {
        for input in inputs.split(' ') {
            assert_eq!(decode("ctrl-]", input), (input.into(), expected.to_vec()), "{input:?}");
        }
    }
}

#[test]
fn reports_leave_the_bar_out() {
    for (report, expected) in [
        ("^[8;24;80t", "^[8;23;80t"),
        ("^[4;480;800t", "^[4;460;800t"),
        ("^[48;30;80;600;800t", "^[48;29;80;580;800t"),
        ("^[<0;5;24M", ""),
        ("^[<0;5;24m", "^[<0;5;23m"),
        ("^[<64;5;24M", "^[<64;5;23M"),
        ("^[M#!8", "^[M#!7"),
    ] {
        assert_eq!(decode("ctrl-]", report), (expected.into(), vec![Report]));
    }
}

#[test]
fn only_an_unfinished_sequence_waits() {
    let mut decoder = Decoder::new(super::SwitchKey::default());
    assert_eq!((decoder.feed(b"a\x1b[A").for_child.len(), decoder.timeout()), (4, None));
    assert_eq!(decoder.feed(b"\x1b").for_child, b"");
    assert_eq!(decoder.give_up().inputs, [Escape]);
    assert_eq!(decoder.feed(b"\x1d").inputs, [SwitchKey]);
}

#[test]
fn an_endless_sequence_is_not_held_back() {
    let mut decoder = Decoder::new(super::SwitchKey::default());
    let endless = format!("\x1b[{}", "1".repeat(10_000));
    assert_eq!(decoder.feed(endless.as_bytes()).for_child, endless.as_bytes());
}

#[test]
fn keys_are_named_in_several_ways() {
    for (name, shown) in [
        ("Ctrl+X", "ctrl-x"),
        ("C-]", "ctrl-]"),
        ("^^", "ctrl-^"),
        ("ctrl-\\", "ctrl-\\"),
        ("ctrl-SPACE", "ctrl-space"),
        ("F12", "f12"),
    ] {
        assert_eq!(name.parse::<super::SwitchKey>().unwrap().to_string(), shown);
    }
}

#[test]
fn a_key_that_cannot_switch_is_refused_with_advice() {
    let parse = |name: &str| name.parse::<super::SwitchKey>().map(|key| key.to_string());
    for name in ",x,^,f0,f13,alt-x,ctrl-é,ctrl-1,^m,^j,^i,^[,^h,^c,^d,^z".split(',') {
        assert!(parse(name).unwrap_err().to_string().contains("f1 to f12"), "{name}");
    }
}
