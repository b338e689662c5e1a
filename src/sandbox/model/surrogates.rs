//! Finds the halves of UTF-16 pairs that JavaScript writes into JSON and the APIs refuse.

const ESCAPE_LENGTH: usize = r"\ud83d".len();

/// `json` with U+FFFD for each lone surrogate, so that it parses; `None` if it has none.
pub(super) fn replace_lone(json: &[u8]) -> Option<Vec<u8>> {
    let mut repaired = None;
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', json) {
        if at < next {
            continue;
        }
        next = at + 2;
        match code_unit(json, at) {
            Some(0xd800..=0xdbff)
                if matches!(code_unit(json, at + ESCAPE_LENGTH), Some(0xdc00..=0xdfff)) =>
            {
                next = at + 2 * ESCAPE_LENGTH;
            }
            Some(0xd800..=0xdfff) => {
                let copy = repaired.get_or_insert_with(|| json.to_vec());
                copy[at..at + ESCAPE_LENGTH].copy_from_slice(br"\ufffd");
            }
            _ => {}
        }
    }
    repaired
}

fn code_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_LENGTH)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let cases = [
            (r"x\ud83d", Some(r"x\ufffd")),
            (r"\uDE00\ud83d", Some(r"\ufffd\ufffd")),
            (r"\ud83d\ud83d\ude00", Some(r"\ufffd\ud83d\ude00")),
            (r"\\\ud83d", Some(r"\\\ufffd")),
            (r"\ud83d\ude00 \u00e9", None),
            (r"\\ud83d", None),
            (r"\ud8", None),
            (r"\", None),
        ];
        for (json, expected) in cases {
            assert_eq!(
                replace_lone(json.as_bytes()).as_deref(),
                expected.map(str::as_bytes),
                "{json}"
            );
        }
    }
}
