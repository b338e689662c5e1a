//! Looks at the text around a position, within bounds and never inside a character.

/// Up to `length` bytes from `at` on.
pub fn after(text: &str, at: usize, length: usize) -> &str {
    &text[at..text.floor_char_boundary(at + length)]
}

/// Up to `length` bytes that end at `at`.
pub fn before(text: &str, at: usize, length: usize) -> &str {
    &text[text.ceil_char_boundary(at.saturating_sub(length))..at]
}

/// The characters at the start of the text that are `wanted`.
pub fn leading(text: &str, wanted: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !wanted(c)).unwrap_or(text.len())]
}

/// The characters at the end of the text that are `wanted`.
pub fn trailing(text: &str, wanted: impl Fn(char) -> bool) -> &str {
    &text[text.trim_end_matches(wanted).len()..]
}

pub fn is_base64(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '=')
}

pub fn is_quote(c: char) -> bool {
    matches!(c, '"' | '\'' | '`')
}

/// Whether the character cannot be in a URL, or in a value without quotes.
pub fn ends_value(c: char) -> bool {
    c.is_whitespace() || c.is_control() || is_quote(c) || matches!(c, '<' | '>' | '\\')
}

/// The length of the terminal's colour code that the text starts with.
pub fn colour_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("\x1b[")?;
    let numbers = leading(after(rest, 0, 24), |c| c.is_ascii_digit() || c == ';');
    rest[numbers.len()..].starts_with(['m', 'K']).then_some("\x1b[".len() + numbers.len() + 1)
}

/// The text without the spaces and colour codes at its start.
pub fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches([' ', '\t']);
        match colour_length(text) {
            Some(length) => text = &text[length..],
            None => return text,
        }
    }
}

/// Whether a word can start at `at`. The last letter of an escape, such as `\n` or a colour code,
/// does not join what follows it.
pub fn is_word_start(text: &str, at: usize) -> bool {
    const ESCAPES: [&str; 7] = ["\\n", "\\t", "\\r", "%3D", "%3A", "%20", "%22"];
    let before = before(text, at, 24);
    let Some(stem) = before.strip_suffix(|c: char| c.is_ascii_alphanumeric()) else { return true };
    let is_colour = before.ends_with(['m', 'K'])
        && stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == ';').ends_with('[');
    is_colour || ESCAPES.iter().any(|escape| before.ends_with(escape))
}
