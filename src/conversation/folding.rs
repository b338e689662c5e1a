//! One form for all the spellings that a search takes for the same word.
//!
//! Letter case is folded as Unicode has it, so `ß` is `ss`. Accents are composed, and ligatures and
//! wide letters become plain ones. Turkish has two kinds of `i`, which count as one, since the
//! text does not say its language. Line ends stay as they are.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

pub(crate) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut rest = text;
    // Most text is ASCII, which needs no tables.
    while let Some(other) = first_non_ascii(rest.as_bytes()) {
        // An accent may belong to the letter before it.
        let start = other.saturating_sub(1);
        let length = rest.as_bytes()[other..].iter().take_while(|byte| !byte.is_ascii()).count();
        folded.push_str(&rest[..start]);
        fold_by_tables(&rest[start..other + length], &mut folded);
        rest = &rest[other + length..];
    }
    folded.push_str(rest);
    folded.make_ascii_lowercase();
    folded
}

fn first_non_ascii(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 64;
    let start = BLOCK * bytes.chunks(BLOCK).position(|block| !block.is_ascii())?;
    Some(start + bytes[start..].iter().position(|byte| !byte.is_ascii())?)
}

fn fold_by_tables(text: &str, folded: &mut String) {
    const DOT_ABOVE: char = '\u{307}';
    let mut is_after_i = false;
    let letters = text.nfkd().default_case_fold().filter_map(|letter| {
        let letter = if letter == 'ı' { 'i' } else { letter };
        let is_dot_of_i = is_after_i && letter == DOT_ABOVE;
        is_after_i = letter == 'i';
        (!is_dot_of_i).then_some(letter)
    });
    folded.extend(letters.nfkc());
}

/// The place in `text` that the place `offset` in its folded form comes from.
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
        assert_ne!(fold("schön"), fold("schon"));
    }

    #[test]
    fn a_match_is_found_again_in_the_text_as_it_was() {
        let text = "ＡＢ e\u{301} İß \u{1112}\u{1161} Needle";
        let offset = unfolded_offset(text, fold(text).find("needle").unwrap());
        assert_eq!(&text[offset..], "Needle");
    }
}
