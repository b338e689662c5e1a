//! Changed lines of a file.

use std::fmt;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

/// One stretch of changed lines, as in a unified diff.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hunk {
    /// The number of its first line before the change; 1 when that is unknown.
    pub old_start: u64,
    /// The number of its first line after the change.
    pub new_start: u64,
    /// Each starts with a space, `-` or `+`, and has no line ending.
    pub lines: Vec<String>,
}

impl Hunk {
    pub(crate) fn new(old_start: u64, new_start: u64, mut lines: Vec<String>) -> Self {
        // "\ No newline at end of file" is no line of the file.
        lines.retain(|line| !line.starts_with('\\'));
        Self { old_start, new_start, lines }
    }

    /// The hunk that turns one snippet into another.
    pub(crate) fn between(old: &str, new: &str) -> Self {
        let old: Vec<_> = old.lines().collect();
        let new: Vec<_> = new.lines().collect();
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_millis(100))
            .diff_slices(&old, &new);
        let lines =
            diff.iter_all_changes().map(|change| format!("{}{}", change.tag(), change.value()));
        Self::new(1, 1, lines.collect())
    }

    /// Reads the hunks of a unified diff, whose `@@` lines may lack their numbers.
    pub(crate) fn parse_all<'a>(diff: impl IntoIterator<Item = &'a str>) -> Vec<Self> {
        let mut hunks: Vec<Self> = Vec::new();
        for line in diff {
            if let Some(header) = line.strip_prefix("@@") {
                let start = |sign| {
                    let range = header.split(' ').find_map(|word| word.strip_prefix(sign))?;
                    range.split(',').next()?.parse().ok()
                };
                hunks.push(Self::new(start('-').unwrap_or(1), start('+').unwrap_or(1), Vec::new()));
            } else if line.is_empty() || line.starts_with([' ', '-', '+']) {
                if hunks.is_empty() {
                    hunks.push(Self::new(1, 1, Vec::new()));
                }
                if let Some(hunk) = hunks.last_mut() {
                    hunk.lines.push(if line.is_empty() { " " } else { line }.to_owned());
                }
            }
        }
        hunks.retain(|hunk| !hunk.lines.is_empty());
        hunks
    }

    pub(crate) fn old_lines(&self) -> Vec<&str> {
        self.lines_without('+')
    }

    pub(crate) fn new_lines(&self) -> Vec<&str> {
        self.lines_without('-')
    }

    fn lines_without(&self, sign: char) -> Vec<&str> {
        let kept = self.lines.iter().filter(|line| !line.starts_with(sign));
        kept.map(|line| line.get(1..).unwrap_or(line)).collect()
    }
}

/// Formats the hunk as in a unified diff.
impl fmt::Display for Hunk {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let old = self.old_lines().len();
        let new = self.new_lines().len();
        writeln!(out, "@@ -{},{old} +{},{new} @@", self.old_start, self.new_start)?;
        self.lines.iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_survives_reading_and_writing() {
        let diff = "@@ -3,2 +3,2 @@\n one\n-two\n+2\n@@ -9,1 +9,0 @@\n-gone\n";
        let hunks = Hunk::parse_all(diff.lines());
        assert_eq!(hunks[0].old_lines(), ["one", "two"]);
        assert_eq!(hunks[0].new_lines(), ["one", "2"]);
        assert_eq!(hunks.iter().map(Hunk::to_string).collect::<String>(), diff);
    }

    #[test]
    fn shared_lines_of_two_snippets_become_context() {
        assert_eq!(Hunk::between("a\nb", "a\nc").lines, [" a", "-b", "+c"]);
    }
}
