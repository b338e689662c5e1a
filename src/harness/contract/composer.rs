//! How text gets into the composer of any harness, unchanged.

use std::time::Duration;

/// A harness takes an Enter that comes sooner for a part of the paste.
pub const BEFORE_ENTER: Duration = Duration::from_millis(400);
/// A harness folds a longer paste away, and tells its model that it was pasted.
const PIECE_BYTES: usize = 500;
/// A composer with more than this loses text or crawls, so such a prompt is left to be folded.
const INLINE_BYTES: usize = 8000;
/// A paste that ends a name with one of these is taken for a dropped file.
const ATTACHED: [&str; 7] = ["png", "jpg", "jpeg", "gif", "webp", "svg", "pdf"];
const QUITTING: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];

/// The pastes that put `text` into a composer as a prompt, and as nothing else.
pub fn pieces(text: &str) -> Vec<String> {
    // A leading space does not keep every version from running these as commands.
    let is_command = text.trim_start().starts_with(['/', '!']) || QUITTING.contains(&text.trim());
    let lead = if is_command { "Prompt: " } else { "" };
    // After these, Enter would take a completion or add a line.
    let last_word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    let is_open = last_word.starts_with(['@', '$', '/', '#', ':']) || last_word.ends_with('\\');
    let text = format!("{lead}{text}{}", if is_open { " " } else { "" });
    let is_inline = text.len() <= INLINE_BYTES;
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (at, c) in text.char_indices() {
        let end = at + c.len_utf8();
        let is_next = |ending: &&str| {
            text[end..].get(..ending.len()).is_some_and(|next| next.eq_ignore_ascii_case(ending))
        };
        if end == text.len()
            || (is_inline && (c == '\n' || end - start >= PIECE_BYTES))
            || (c == '.' && ATTACHED.iter().any(is_next))
        {
            pieces.push(text[start..end].to_owned());
            start = end;
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_add_up_to_a_prompt_that_is_no_command() {
        let long = "é".repeat(1200);
        for (text, expected) in [
            ("one\n\n/a.png\ntwo", "one\n\n/a.png\ntwo"),
            (&long, &long),
            (" !rm x", "Prompt:  !rm x"),
            ("/clear", "Prompt: /clear "),
            ("exit", "Prompt: exit"),
            ("see @src", "see @src "),
        ] {
            let pieces = pieces(text);
            assert_eq!(pieces.concat(), expected);
            assert!(
                pieces.iter().all(|piece| piece.len() <= PIECE_BYTES && !piece.contains(".png"))
            );
        }
    }
}
