//! How text gets into the composer of any harness, unchanged.

use std::time::Duration;

/// The pause between a paste and its Enter. A harness takes an Enter that comes sooner for a part
/// of the paste.
pub const BEFORE_ENTER: Duration = Duration::from_millis(400);
/// A harness folds a longer paste away, and tells its model that it was pasted.
const PIECE_BYTES: usize = 500;
/// A composer with more than this loses text or crawls, so such a prompt is left to be folded.
const INLINE_BYTES: usize = 8000;
/// A harness takes a paste that ends in a name with one of these extensions for a dropped file.
const ATTACHMENT_EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "gif", "webp", "svg", "pdf"];
/// A harness may quit at a prompt that is only one of these words.
const QUIT_COMMANDS: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];

/// The pastes that put `text` into a composer as a prompt, and as nothing else.
pub fn pieces(text: &str) -> Vec<String> {
    let text = as_plain_prompt(text);
    let is_inline = text.len() <= INLINE_BYTES;
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, character) in text.char_indices() {
        let end = at + character.len_utf8();
        let is_piece_full = is_inline && (character == '\n' || end - start >= PIECE_BYTES);
        // Cutting a file's name after its dot keeps the harness from attaching the file.
        let is_before_extension = character == '.' && starts_with_extension(&text[end..]);
        if end == text.len() || is_piece_full || is_before_extension {
            pieces.push(text[start..end].to_owned());
            start = end;
        }
    }
    pieces
}

/// `text` with whatever it needs at either end so that Enter sends it to the model.
fn as_plain_prompt(text: &str) -> String {
    // Some versions run a command even after a leading space, so a word goes before it.
    let is_command =
        text.trim_start().starts_with(['/', '!']) || QUIT_COMMANDS.contains(&text.trim());
    let prefix = if is_command { "Prompt: " } else { "" };
    // Directly after such a word, Enter would accept a completion or add a line.
    let last_word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    let is_open = last_word.starts_with(['@', '$', '/', '#', ':']) || last_word.ends_with('\\');
    let suffix = if is_open { " " } else { "" };
    format!("{prefix}{text}{suffix}")
}

fn starts_with_extension(text: &str) -> bool {
    ATTACHMENT_EXTENSIONS.iter().any(|extension| {
        text.get(..extension.len()).is_some_and(|start| start.eq_ignore_ascii_case(extension))
    })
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
            for piece in pieces {
                assert!(piece.len() <= PIECE_BYTES, "would be folded: {piece}");
                assert!(!piece.contains(".png"), "would be attached: {piece}");
            }
        }
    }
}
