//! Makes transcript text safe to print: it comes from models and tools, and must not drive the
//! user's terminal.

use std::borrow::Cow;

/// Removes escape sequences, control characters and bidirectional overrides.
///
/// Newlines and tabs stay, and a carriage return becomes a newline. A sequence that is never
/// terminated loses only its introducer.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(next) = chars.next() {
        let rest = chars.as_str();
        match next {
            '\x1b' => chars = after_escape(rest).chars(),
            '\u{9b}' => chars = after_control_sequence(rest).chars(),
            '\u{90}' | '\u{98}' | '\u{9d}'..='\u{9f}' => chars = after_string(rest).chars(),
            '\r' if !rest.starts_with(['\r', '\n']) => safe.push('\n'),
            _ if is_unsafe(next) => {}
            _ => safe.push(next),
        }
    }
    Cow::Owned(safe)
}

fn is_unsafe(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => character.is_control(),
    }
}

fn after_escape(text: &str) -> &str {
    if let Some(body) = text.strip_prefix('[') {
        after_control_sequence(body)
    } else if let Some(body) = text.strip_prefix([']', 'P', 'X', '^', '_']) {
        after_string(body)
    } else {
        text.trim_start_matches(|c| matches!(c, ' '..='/'))
            .strip_prefix(|c| matches!(c, '0'..='~'))
            .unwrap_or(text)
    }
}

fn after_control_sequence(body: &str) -> &str {
    body.trim_start_matches(|c| matches!(c, '0'..='?'))
        .trim_start_matches(|c| matches!(c, ' '..='/'))
        .strip_prefix(|c| matches!(c, '@'..='~'))
        .unwrap_or(body)
}

/// Skips a title, link or the like, provided that it ends before any other control character.
fn after_string(body: &str) -> &str {
    let end = body.trim_start_matches(|c: char| !c.is_control());
    end.strip_prefix(['\x07', '\u{9c}']).or_else(|| end.strip_prefix("\x1b\\")).unwrap_or(body)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ordinary_text_is_not_copied() {
        let text = "naïve\t日本語 👩‍💻\nשלום";
        assert!(matches!(printable(text), Cow::Borrowed(same) if same == text));
    }

    #[test]
    fn sequences_and_controls_are_removed() {
        for (text, expected) in [
            ("\x1b[1;31mred\x1b[0m", "red"),
            ("a\x1b[?1049h\x1b[2 qb", "ab"),
            ("a\x1b]52;c;aGk=\x07b", "ab"),
            ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\", "link"),
            ("a\x1bP+q544e\x1b\\b", "ab"),
            ("a\x1b(0\x1bcb", "ab"),
            ("a\u{9b}2J\u{9d}0;title\u{9c}\u{85}b", "ab"),
            ("a\0\x07\x08\x7fb", "ab"),
            ("a\u{202e}b\u{2066}c", "abc"),
            ("one\r\ntwo\rthree\r\r\n", "one\ntwo\nthree\n"),
        ] {
            assert_eq!(printable(text), expected, "{text:?}");
        }
    }

    #[test]
    fn an_unterminated_sequence_does_not_swallow_the_text() {
        for (text, expected) in [
            ("a\x1b]0;the rest", "a0;the rest"),
            ("a\x1b]0;one\ntwo\x07three", "a0;one\ntwothree"),
            ("a\x1b_one\x1b[1mtwo", "aonetwo"),
            ("a\x1b[12\nb", "a12\nb"),
            ("a\x1b日本", "a日本"),
            ("a\x1b", "a"),
        ] {
            assert_eq!(printable(text), expected, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn nothing_unsafe_gets_through(text in r"[\x00-\x1f\x7f-\x9f\x1b\[\]\\P0;m é\u{202e}]{0,40}") {
            prop_assert!(!printable(&text).contains(is_unsafe));
        }
    }
}
