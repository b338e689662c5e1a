//! What the bar says, and how that is fitted into one row.

use unicode_width::UnicodeWidthStr;

use super::printable;

const GAP: &str = "  ";
/// Bounds the work on text that has no width, such as a run of combining marks.
const LONGEST_FORM: usize = 1024;

/// The content of the bottom row, from left to right.
#[derive(Debug, Clone, PartialEq, Default)]
pub(crate) struct Bar {
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Item {
    /// The ways to word the item, longest first. A last form of `""` lets the item vanish.
    pub forms: Vec<String>,
    pub tone: Tone,
    /// The item with the lowest priority is shortened first, and among equals the rightmost.
    pub priority: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Dim,
    Active,
    Notice,
    Trouble,
}

impl Tone {
    fn attributes(self, has_colour: bool) -> &'static str {
        match (self, has_colour) {
            (Self::Plain, _) => "0",
            (Self::Dim, _) => "2",
            (Self::Active, true) => "1;36",
            (Self::Active, false) => "7",
            (Self::Notice, true) => "33",
            (Self::Notice, false) => "1",
            (Self::Trouble, true) => "1;31",
            (Self::Trouble, false) => "1;7",
        }
    }
}

impl Bar {
    /// Styled text of at most `width` columns.
    pub(super) fn render(&self, width: usize, has_colour: bool) -> String {
        let mut row = String::new();
        let mut left = width;
        for (text, tone) in self.shortened(width) {
            if !row.is_empty() {
                if left <= GAP.len() {
                    break;
                }
                row += GAP;
                left -= GAP.len();
            }
            let shown = truncated(&text, left);
            row += &format!("\x1b[{}m{shown}\x1b[m", tone.attributes(has_colour));
            left = left.saturating_sub(text.width());
        }
        row
    }

    fn shortened(&self, width: usize) -> Vec<(String, Tone)> {
        let mut chosen = vec![0; self.items.len()];
        loop {
            let shown: Vec<_> = (self.items.iter().zip(&chosen))
                .filter_map(|(item, &form)| Some((one_line(item.forms.get(form)?), item.tone)))
                .filter(|(text, _)| !text.is_empty())
                .collect();
            let needed: usize = shown.iter().map(|(text, _)| text.width() + GAP.len()).sum();
            let next_to_shorten = (self.items.iter().zip(&mut chosen).rev())
                .filter(|(item, form)| **form + 1 < item.forms.len())
                .min_by_key(|(item, _)| item.priority);
            match next_to_shorten {
                Some((_, form)) if needed > width + GAP.len() => *form += 1,
                _ => return shown,
            }
        }
    }
}

fn one_line(text: &str) -> String {
    let text = printable(text);
    text.chars().take(LONGEST_FORM).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn truncated(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let starts = text.char_indices().map(|(end, _)| &text[..end]);
    let start = starts.take_while(|start| start.width() < width).last();
    start.map(|start| format!("{start}…")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(forms: &[&str], priority: u8) -> Item {
        Item {
            forms: forms.iter().map(|&form| form.into()).collect(),
            tone: Tone::Active,
            priority,
        }
    }

    #[test]
    fn items_shorten_by_priority_and_then_the_row_is_cut() {
        let items = vec![
            item(&["claude", "cl"], 9),
            item(&["context 5%", "5%", ""], 1),
            item(&["日本語"], 5),
        ];
        let bar = Bar { items };
        for (width, expected) in [
            (26, "claude  context 5%  日本語"),
            (25, "claude  5%  日本語"),
            (17, "claude  日本語"),
            (13, "cl  日本語"),
            (9, "cl  日本…"),
            (8, "cl  日…"),
            (4, "cl"),
            (0, ""),
        ] {
            assert_eq!(printable(&bar.render(width, true)), expected);
        }
    }

    #[test]
    fn text_cannot_drive_the_terminal() {
        let bar = Bar { items: vec![item(&[], 0), item(&["a\x1b[2J\nb\tc"], 0)] };
        assert_eq!(bar.render(80, false), "\x1b[7ma b c\x1b[m");
    }

    #[test]
    fn without_colour_the_active_item_is_in_reverse_video() {
        let bar = Bar { items: vec![item(&["a"], 0)] };
        assert_eq!(bar.render(80, false), "\x1b[7ma\x1b[m");
    }
}
