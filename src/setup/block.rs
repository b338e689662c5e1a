//! The shared block within one instructions file.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::harness::markdown::find_in_prose;
use crate::platform::user_file::{UserFile, line_at};
use crate::problem::Problem;

const BEGIN: &str = "<!-- tandem:shared:begin -->";
const END: &str = "<!-- tandem:shared:end -->";

/// Whether the file has anything like a marker. It parses nothing, and so is cheap enough for each
/// launch.
pub fn may_be_in(path: &Path) -> bool {
    let has_marker =
        |bytes: Vec<u8>| memchr::memmem::find(&bytes, b"<!-- tandem:shared:").is_some();
    std::fs::read(path).is_ok_and(has_marker)
}

/// What the file's block holds, if it has a sound one.
pub fn in_file(path: &Path) -> Option<String> {
    if !may_be_in(path) {
        return None;
    }
    MemoryFile::read(path).ok()?.shared()
}

/// The file's text without its block and the markers.
pub fn text_outside(path: &Path) -> Option<String> {
    let MemoryFile { file, block } = MemoryFile::read(path).ok()?;
    let block = block?;
    let before = file.text()[..block.start].trim_end().trim_end_matches(BEGIN);
    let after = file.text()[block.end..].trim_start().trim_start_matches(END);
    Some(format!("{before}{after}"))
}

pub struct MemoryFile {
    pub file: UserFile,
    /// The lines between the markers.
    block: Option<Range<usize>>,
}

impl MemoryFile {
    pub fn read(path: &Path) -> Result<Self> {
        let file = UserFile::read(path)?;
        Ok(Self { block: locate(path, file.text())?, file })
    }

    /// What the block holds, with plain line ends.
    pub fn shared(&self) -> Option<String> {
        Some(self.file.text()[self.block.clone()?].replace("\r\n", "\n"))
    }

    pub fn has_markers_only_in_code(&self) -> bool {
        self.block.is_none() && self.file.text().contains(BEGIN)
    }

    pub fn has_unshared_text(&self) -> bool {
        let text = self.file.text();
        let block = self.block.clone().unwrap_or_default();
        text[..block.start].trim() != BEGIN || text[block.end..].trim() != END
    }

    /// The text with `shared` in its block, which is added at the end if there is none.
    pub fn text_with(&self, shared: &str) -> Result<String> {
        let text = self.file.text();
        let lines = |lines: &str| self.file.with_own_line_ends(lines);
        let edited = match (&self.block, text.chars().next_back()) {
            (Some(block), _) => [&text[..block.start], &lines(shared), &text[block.end..]].concat(),
            (None, last) => {
                let gap = last.map_or("", |last| if last == '\n' { "\n" } else { "\n\n" });
                text.to_owned() + &lines(&format!("{gap}{BEGIN}\n{shared}{END}\n"))
            }
        };
        self.checked(edited)
    }

    /// The text with markers around all of it, and what that block holds.
    pub fn enclosed(&self) -> Result<(String, String)> {
        let text = self.file.text();
        let lines = |lines: &str| self.file.with_own_line_ends(lines);
        let is_open = !text.is_empty() && !text.ends_with('\n');
        let shared = text.to_owned() + &lines(if is_open { "\n" } else { "" });
        let edited = lines(&format!("{BEGIN}\n")) + &shared + &lines(&format!("{END}\n"));
        Ok((self.checked(edited)?, shared.replace("\r\n", "\n")))
    }

    fn checked(&self, edited: String) -> Result<String> {
        ensure!(
            matches!(locate(&self.file.path, &edited), Ok(Some(_))),
            Problem::invalid(format!(
                "a code fence that is never closed would hide the markers in {}",
                self.file.path.display()
            ))
            .advise("close it")
        );
        Ok(edited)
    }
}

fn locate(path: &Path, text: &str) -> Result<Option<Range<usize>>> {
    let place = |at| format!("{}:{}", path.display(), line_at(text, at));
    let line_of = |marker: &str| {
        let found = find_in_prose(text, marker);
        if let Some(&second) = found.get(1) {
            bail!(
                Problem::invalid(format!("{}: a second {marker}", place(second)))
                    .advise("keep one block in each file")
            );
        }
        let Some(&at) = found.first() else { return Ok(None) };
        let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let end = text[at..].find('\n').map_or(text.len(), |end| at + end + 1);
        ensure!(text[start..end].trim() == marker, "{}: give {marker} its own line", place(at));
        Ok(Some(start..end))
    };
    match (line_of(BEGIN)?, line_of(END)?) {
        (None, None) => Ok(None),
        (Some(begin), Some(end)) if begin.end <= end.start => Ok(Some(begin.end..end.start)),
        (Some(begin), _) => {
            bail!(
                Problem::invalid(format!("{}: no {END} follows", place(begin.start)))
                    .advise("put one there, outside any code fence")
            )
        }
        (None, Some(end)) => {
            bail!(
                Problem::invalid(format!("{}: no {BEGIN} precedes", place(end.start)))
                    .advise("put one there, outside any code fence")
            )
        }
    }
}
