//! One form for all the spellings that a search takes for the same word.
//!
//! Letter case is folded as Unicode has it, so `ß` is `ss`. Accents are composed, and ligatures and
//! wide letters become plain ones. Turkish has two kinds of `i`, which count as one, since the
//! text does not say its language. Line ends stay as they are.

use std::sync::atomic::{AtomicU64, Ordering};

use caseless::Caseless;
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// The folded UTF-8 of each letter that has been met, padded with zeros. Unicode's tables are too slow
/// for a search through gigabytes.
static KNOWN: [AtomicU64; 0x20000] = [const { AtomicU64::new(UNKNOWN) }; 0x20000];
const UNKNOWN: u64 = 0;
/// In [`KNOWN`]: the letter may join the letter before it, or its folded form is too long for a
/// slot.
const NEEDS_TABLES: u64 = u64::MAX;

pub(crate) fn fold(text: &str) -> String {
    String::from_utf8_lossy(&fold_to_bytes(text)).into_owned()
}

/// Like [`fold`], for a caller that only looks for bytes and need not pay for a `String`.
pub(crate) fn fold_to_bytes(text: &str) -> Vec<u8> {
    let mut folded = Vec::with_capacity(text.len() + size_of::<u64>());
    let mut rest = text;
    // Most text is ASCII, which needs no tables.
    while let Some(other) = first_non_ascii(rest.as_bytes()) {
        let length = rest.as_bytes()[other..].iter().take_while(|byte| !byte.is_ascii()).count();
        folded.extend_from_slice(&rest.as_bytes()[..other]);
        let before = folded.len();
        if !rest[other..other + length].chars().all(|letter| push_known(letter, &mut folded)) {
            // An accent may belong to the ASCII letter before it.
            let start = other.saturating_sub(1);
            folded.truncate(before - (other - start));
            folded.extend(by_tables(&rest[start..other + length]).bytes());
        }
        rest = &rest[other + length..];
    }
    folded.extend_from_slice(rest.as_bytes());
    folded.make_ascii_lowercase();
    folded
}

/// Appends the letter's folded form from [`KNOWN`]. Returns false, and appends nothing, if the
/// letter must be folded [`by_tables`] together with its neighbours.
fn push_known(letter: char, folded: &mut Vec<u8>) -> bool {
    let Some(slot) = KNOWN.get(letter as usize) else { return false };
    let mut known = slot.load(Ordering::Relaxed);
    if known == UNKNOWN {
        known = slot_value(letter);
        slot.store(known, Ordering::Relaxed);
    }
    if known == NEEDS_TABLES {
        return false;
    }
    // All eight bytes are copied, and the padding is cut off, to keep the copy's length fixed.
    let padding = known.leading_zeros() as usize / 8;
    folded.extend_from_slice(&known.to_le_bytes());
    folded.truncate(folded.len() - padding);
    true
}

/// What [`KNOWN`] holds for `letter`.
fn slot_value(letter: char) -> u64 {
    let form = by_tables(letter.encode_utf8(&mut [0; 4]));
    let stands_alone = form.chars().next().is_none_or(|first| {
        canonical_combining_class(first) == 0
            && is_nfc_quick(std::iter::once(first)) == IsNormalized::Yes
    });
    let mut bytes = [0; 8];
    if !stands_alone || form.len() > bytes.len() {
        return NEEDS_TABLES;
    }
    bytes[..form.len()].copy_from_slice(form.as_bytes());
    u64::from_le_bytes(bytes)
}

fn first_non_ascii(bytes: &[u8]) -> Option<usize> {
    const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]);
    let (blocks, tail) = bytes.as_chunks::<16>();
    for (index, block) in blocks.iter().enumerate() {
        let high = u128::from_le_bytes(*block) & HIGH_BITS;
        if high != 0 {
            return Some(16 * index + high.trailing_zeros() as usize / 8);
        }
    }
    Some(16 * blocks.len() + tail.iter().position(|byte| !byte.is_ascii())?)
}

/// Folds `text` the slow way, with Unicode's tables.
fn by_tables(text: &str) -> String {
    const DOT_ABOVE: char = '\u{307}';
    let mut is_after_i = false;
    let letters = text.nfkd().default_case_fold().filter_map(|letter| {
        let letter = if letter == 'ı' { 'i' } else { letter };
        let is_dot_of_i = is_after_i && letter == DOT_ABOVE;
        is_after_i = letter == 'i';
        (!is_dot_of_i).then_some(letter)
    });
    letters.nfkc().collect()
}

/// Maps an `offset` in the folded form of `text` back to an offset in `text`.
pub(crate) fn unfolded_offset(text: &str, offset: usize) -> usize {
    let mut passed = 0;
    let mut start = 0;
    while start < text.len() {
        let mut end = text.ceil_char_boundary(start + 1);
        // Accents, and the parts of a Hangul syllable, are folded with the letter before them.
        let joins = |letter: &char| {
            unicode_normalization::char::is_combining_mark(*letter)
                || ('\u{1160}'..='\u{11ff}').contains(letter)
        };
        end += text[end..].chars().take_while(joins).map(char::len_utf8).sum::<usize>();
        let letter = &text[start..end];
        passed += if letter.is_ascii() { 1 } else { fold(letter).len() };
        if passed > offset {
            break;
        }
        start = end;
    }
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_word_fold_alike() {
        for (one, other) in [
            ("größe", "GRÖSSE"),
            ("GRÖßE", "GRÖẞE"),
            ("café", "CAFE\u{301}"),
            ("οδος", "ΟΔΟΣ"),
            ("istanbul ılık", "İSTANBUL ILIK"),
            ("한글", "\u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}"),
            ("file abc ガ", "ﬁle ＡＢＣ ｶﾞ"),
        ] {
            assert_eq!(fold(one), fold(other));
        }
    }

    #[test]
    fn an_accent_makes_another_word() {
        assert_ne!(fold("schön"), fold("schon"));
    }

    #[test]
    fn letters_that_are_remembered_fold_as_the_tables_have_it() {
        for letter in ('\u{80}'..='\u{3400}').chain('\u{fb00}'..='\u{ffff}') {
            for text in [format!("I{letter}"), format!("Éか{letter}"), format!("가{letter}")] {
                assert_eq!(fold(&text), by_tables(&text), "{letter:?}");
            }
        }
    }

    #[test]
    fn a_match_is_found_again_in_the_text_as_it_was() {
        let text = "ＡＢ e\u{301} İß \u{1112}\u{1161} Needle";
        let offset = unfolded_offset(text, fold(text).find("needle").unwrap());
        assert_eq!(&text[offset..], "Needle");
    }
}
