//! Words lent files for a model. Their text leaves tandem only here, and through the gate.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::access::Audience;
use crate::conversation::Key;
use crate::harness::{Passage, RuleFile, RuleKind};
use crate::participant::Participant;
use crate::platform::private;
use crate::store::Provenance;
use crate::sync::Engine;

/// Returns a passage for each file that the model always needs. Each other file is copied into
/// `copies`, and a passage says where it is.
pub(super) fn write(
    engine: &Engine,
    target: Participant,
    files: &[RuleFile],
    copies: &Path,
) -> Result<Vec<Passage>> {
    let gate = engine.gate();
    let release = |text: &str| gate.text(Provenance::UNCONFINED.note(text), Audience::of(target));
    let mut written = Vec::new();
    let mut passages = Vec::new();
    for file in files {
        let text = release(&file.text)?;
        if file.is_on_demand {
            let copy = place_of_copy(copies, &file.path);
            private::replace(&copy, &text)?;
            written.push(copy);
        } else {
            let text = format!("{}\n\n{}", heading(file, files, copies), fenced(&text));
            let source = Key::of(file.path.as_os_str().as_encoded_bytes()).to_string();
            passages.push(Passage { source, text });
        }
    }
    private::remove_all_but(copies, &written)?;
    Ok(passages)
}

/// Copies keep their places relative to each other, so that the links between them work.
fn place_of_copy(copies: &Path, original: &Path) -> PathBuf {
    let names = original.components().filter(|it| matches!(it, std::path::Component::Normal(_)));
    copies.join(PathBuf::from_iter(names))
}

fn heading(file: &RuleFile, all: &[RuleFile], copies: &Path) -> String {
    let path = file.path.display();
    let mut heading = match file.kind {
        RuleKind::User => format!("The user's instructions for every project, from {path}."),
        RuleKind::Project => format!("The user's instructions, from {path}."),
        RuleKind::Memory { .. } => return heading_of_memory(file, all, copies),
    };
    if file.applies_to.is_empty() {
        heading += " Follow them.";
    } else {
        let patterns = file.applies_to.join(", ");
        heading += &format!(" Follow them when you work on files that match {patterns}");
    }
    heading
}

/// It does not name the original, which the model should neither change nor read unmasked.
fn heading_of_memory(index: &RuleFile, all: &[RuleFile], copies: &Path) -> String {
    let mut heading = "Another of the user's agents remembers this from earlier work. Use it as \
                       your own memory, but do not edit it."
        .to_owned();
    if let Some(folder) = index.path.parent()
        && all.iter().any(|note| note.is_on_demand && note.path.starts_with(folder))
    {
        let folder = place_of_copy(copies, folder);
        heading += &format!(" The notes that it names are in {}", folder.display());
    }
    heading
}

/// Inside a fence no harness takes an `@` for an import, which would load a file past the gate.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|sign| sign != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}markdown\n{}\n{fence}\n", text.trim_matches('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::markdown::find_in_prose;

    #[test]
    fn no_text_can_close_its_fence() {
        assert!(find_in_prose(&fenced("```\n@a.md\n`````\n@b.md"), "@").is_empty());
    }
}
