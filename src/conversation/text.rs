//! Shortens and words text for a screen or for a model.

/// The first line that is not blank, in at most `width` characters.
pub(crate) fn headline(text: &str, width: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    match line.char_indices().nth(width) {
        Some(_) => line.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        None => line.to_owned(),
    }
}

/// A note in one line, for a screen. A line that ends in a colon only introduces the next, so the
/// two are joined.
pub(crate) fn caption(note: &str) -> String {
    let mut caption = String::new();
    for line in note.lines().map(str::trim).filter(|line| !line.is_empty()).take(4) {
        caption.push_str(&headline(line, 200));
        if !line.ends_with(':') {
            break;
        }
        caption.push(' ');
    }
    headline(caption.trim_end_matches([':', ' ']), 200)
}

/// Shortens `text` to about `bytes`, keeping its start and end, and says so with `remark`.
pub(crate) fn cut_middle(text: &mut String, bytes: usize, remark: &str) {
    if text.len() > bytes.saturating_add(100) {
        let start = text.floor_char_boundary(bytes / 2);
        let end = text.ceil_char_boundary(text.len() - bytes / 2);
        let notice = format!("\n[tandem] {} bytes left out here; {remark}.\n", end - start);
        *text = [&text[..start], &notice, &text[end..]].concat();
    }
}

/// Such as "1 turn" and "2 turns".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An estimated number, as short as its precision warrants: `~800`, `~4.2k`, `~77k`, `~1.2M`.
pub(crate) fn approximate(number: u64) -> String {
    match number {
        0..100 => format!("~{number}"),
        100..950 => format!("~{}", (number + 50) / 100 * 100),
        950..9950 => format!("~{:.1}k", number as f64 / 1e3),
        9950..999_500 => format!("~{:.0}k", number as f64 / 1e3),
        _ => format!("~{:.1}M", number as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_has_at_most_three_digits() {
        let shown = [0, 840, 949, 4240, 9950, 77_400, 999_500].map(approximate);
        assert_eq!(shown, ["~0", "~800", "~900", "~4.2k", "~10k", "~77k", "~1.0M"]);
    }

    #[test]
    fn a_headline_is_one_short_line() {
        assert_eq!(headline("\n größer als\nmore", 6), "größe…");
        assert_eq!(headline("fits", 4), "fits");
    }
}
