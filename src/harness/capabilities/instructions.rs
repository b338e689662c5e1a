//! What a harness loads unasked as instructions or memory.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use yaml_rust2::{Yaml, YamlLoader};

use crate::harness::Program;
use crate::platform::git::{in_main_checkout, top_of_repository};

/// In bytes. Claude skips a larger file, and no model has room for one.
const LARGEST_FILE: u64 = 4 << 20;

pub trait Instructions {
    /// The harness's main files in a folder of the project. The first is the usual one.
    fn names(&self) -> &'static [&'static str];

    /// The other files that the harness reads because `file` names them.
    fn imports(&self, _file: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Everything that this program loads by itself, the most general first.
    fn loaded(&self, program: &Program) -> Vec<RuleFile>;

    /// Whether the user's settings keep such a file from this program, whoever has it.
    fn declines(&self, _program: &Program, _file: &RuleFile) -> bool {
        false
    }
}

/// A file of instructions or memory, as a harness gives it to its model.
#[derive(Clone, Debug)]
pub struct RuleFile {
    pub path: PathBuf,
    pub kind: RuleKind,
    pub text: String,
    /// Patterns for the files that the text is about. With none it always holds.
    pub applies_to: Vec<String>,
    /// The model gets the text only when its work leads there.
    pub is_on_demand: bool,
    /// Why the file cannot be read.
    pub fault: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RuleKind {
    /// A file in the harness's own home, for every project.
    User,
    /// A file in or above the project, or one that another file names.
    Project,
    /// What a model has noted down while it worked anywhere under a folder.
    Memory { gathered_in: PathBuf },
}

impl RuleKind {
    pub(in crate::harness) fn global_memory() -> Self {
        Self::Memory { gathered_in: PathBuf::from("/") }
    }
}

impl RuleFile {
    pub(in crate::harness) fn new(path: PathBuf, kind: RuleKind, text: String) -> Self {
        Self { path, kind, text, applies_to: Vec::new(), is_on_demand: false, fault: None }
    }

    /// `None` if there is no such file.
    pub(in crate::harness) fn read(path: PathBuf, kind: RuleKind) -> Option<Self> {
        let size = path.metadata().ok().filter(|about| about.is_file())?.len();
        let text = if size > LARGEST_FILE {
            Err("it is larger than 4 MiB".to_owned())
        } else {
            std::fs::read(&path).map_err(|error| error.to_string()).and_then(|it| decoded(&it))
        };
        Some(match text {
            Ok(text) => Self::new(path, kind, text),
            Err(fault) => Self { fault: Some(fault), ..Self::new(path, kind, String::new()) },
        })
    }

    /// Takes the YAML header off the text, and the patterns from its field `key`.
    pub(in crate::harness) fn with_condition(mut self, key: &str) -> Self {
        let parts = self.text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---"));
        let Some((header, body)) = parts else { return self };
        self.applies_to = patterns_in(header, key);
        if self.applies_to.iter().any(|pattern| pattern == "**" || pattern == "**/*") {
            self.applies_to.clear();
        }
        self.text = body.to_owned();
        self
    }
}

/// Fails for UTF-16 and UTF-32, which a harness would read as UTF-8 and so garble whole. A stray
/// byte is let through, since it spoils only one character.
fn decoded(bytes: &[u8]) -> Result<String, String> {
    let is_wide = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || bytes.iter().take(4).any(|&byte| byte == 0);
    if is_wide {
        return Err("it is in UTF-16 or UTF-32; save it as UTF-8".to_owned());
    }
    Ok(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn patterns_in(header: &str, key: &str) -> Vec<String> {
    let documents = YamlLoader::load_from_str(header).unwrap_or_default();
    match documents.first().map(|document| &document[key]) {
        Some(Yaml::String(pattern)) => vec![pattern.clone()],
        Some(Yaml::Array(all)) => all.iter().filter_map(Yaml::as_str).map(str::to_owned).collect(),
        Some(_) => Vec::new(),
        // A pattern that starts with `*` and has no quotes is no YAML, but the harnesses take it.
        None => {
            let mut lines = header.lines();
            let first = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
            let items = lines.map_while(|line| line.trim_start().strip_prefix("- "));
            let patterns = first.into_iter().chain(items).map(str::trim);
            patterns.filter(|pattern| !pattern.is_empty()).map(str::to_owned).collect()
        }
    }
}

/// The files below `folder` that match the pattern, in order. A pattern may be absolute.
pub(in crate::harness) fn files_matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = PathBuf::from(Pattern::escape(&folder.to_string_lossy()));
    let mut files = Vec::new();
    for pattern in without_braces(pattern) {
        let found = glob::glob(&folder.join(pattern).to_string_lossy());
        files.extend(found.into_iter().flatten().flatten().filter(|path| path.is_file()));
    }
    files
}

pub(in crate::harness) fn matches_pattern(path: &Path, pattern: &str) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let patterns = without_braces(pattern);
    let mut patterns = patterns.iter().filter_map(|pattern| Pattern::new(pattern).ok());
    patterns.any(|pattern| pattern.matches_path_with(path, options))
}

/// One pattern for each choice in `{a,b}`, which the `glob` crate does not know.
fn without_braces(pattern: &str) -> Vec<String> {
    let innermost =
        pattern.split_once('}').and_then(|(start, after)| Some((start.rsplit_once('{')?, after)));
    let Some(((before, choices), after)) = innermost else { return vec![pattern.to_owned()] };
    choices.split(',').flat_map(|it| without_braces(&format!("{before}{it}{after}"))).collect()
}

/// The folders from the repository's root down to `cwd`; outside a repository, only `cwd`.
pub fn project_folders(cwd: &Path) -> Vec<&Path> {
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut folders: Vec<&Path> = cwd.ancestors().take(depth + 1).collect();
    folders.reverse();
    folders
}

/// The folders from the file system's root down to `cwd`.
pub(in crate::harness) fn folders_down_to(cwd: &Path) -> Vec<&Path> {
    let mut folders: Vec<&Path> = cwd.ancestors().collect();
    folders.reverse();
    folders
}

/// Whether `cwd` is in a worktree inside its main checkout, and `folder` is the main checkout's.
/// The worktree then has its own copy of what is committed in `folder`.
pub(in crate::harness) fn is_shadowed_by_worktree(folder: &Path, cwd: &Path) -> bool {
    let Some(top) = top_of_repository(cwd) else { return false };
    in_main_checkout(top).is_some_and(|main| folder.starts_with(main) && !folder.starts_with(top))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn condition(header: &str) -> Vec<String> {
        let text = format!("---\n{header}\n---\nrule");
        let file = RuleFile::new("r.md".into(), RuleKind::Project, text).with_condition("paths");
        assert_eq!(file.text.trim(), "rule");
        file.applies_to
    }

    #[test]
    fn a_condition_is_read_as_people_write_it() {
        for header in ["paths: '*.rs'", "paths: *.rs", "paths:\n  - \"*.rs\"", "paths:\n- *.rs"] {
            assert_eq!(condition(header), ["*.rs"], "{header}");
        }
    }

    #[test]
    fn a_pattern_for_every_file_is_no_condition() {
        assert!(condition("paths: ['**']").is_empty());
    }

    #[test]
    fn a_pattern_may_have_choices() {
        assert!(matches_pattern(Path::new("/a/.b/c.md"), "**/{x,{c,d}}.md"));
        assert!(!matches_pattern(Path::new("/a/b/c.md"), "/a/*.md"));
    }
}
