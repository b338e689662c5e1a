//! The user's deny rules, in a form that belongs to no harness.
//!
//! An exception to a rule is a permission, and permissions do not follow. So a rule has none here,
//! and may deny a little more than it does in its own harness.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use regex_lite::Regex;

use crate::harness::{Native, Program};
use crate::platform::{resolved, spelling};

pub trait Prohibitions {
    /// The deny rules in all of the program's settings and arguments. A faulty file has none, since
    /// its harness reports the fault itself.
    fn read(&self, program: &Program) -> Vec<Prohibition>;

    /// Holds one launch to `rules`, as far as that is possible without allowing anything new. It is
    /// called once the program has all of its other arguments. An error leaves the program as it was.
    fn enforce<'a>(
        &self,
        program: &mut Program,
        rules: &[&'a Prohibition],
        start: Start,
    ) -> Result<Enforcement<'a>>;

    /// Has a second account open in no freer a mode than the `first` is configured to, unless its own
    /// settings or arguments choose a mode.
    fn match_first_account(&self, _program: &mut Program, _first: &Program) {}
}

/// The circumstances of a launch that decide which permissions it starts with.
#[derive(Clone, Copy, Default)]
pub struct Start<'a> {
    pub is_interface: bool,
    /// The native session that goes on with the settings that it was left with, if any does.
    pub resumed: Option<&'a Native>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prohibition {
    /// The rule as its own harness spells it.
    pub wording: String,
    pub denied: Denied,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Denied {
    Reading(Paths),
    Editing(Paths),
    /// The command lines that match. `*` is any text, and a final ` *` also matches nothing.
    Command(String),
    /// Only the harness of this name understands the rule's wording.
    Other {
        harness: &'static str,
    },
}

#[derive(Default)]
pub struct Enforcement<'a> {
    pub unenforced: Vec<&'a Prohibition>,
    /// What the user should know of how the harness enforces rules, or of why it cannot. It follows
    /// the participant's name in a sentence.
    pub caveat: Option<&'static str>,
}

impl Enforcement<'_> {
    /// For a harness that checks a path only in the tools that read or edit one file.
    pub(in crate::harness) fn of_file_tools(rules: &[&Prohibition]) -> Self {
        let mut enforcement = Self::default();
        if rules.iter().any(|rule| matches!(rule.denied, Denied::Reading(_) | Denied::Editing(_))) {
            enforcement.caveat = Some(
                "keeps to your deny rules when it reads or edits a file, but a command or a \
                 search can still reach one",
            );
        }
        enforcement
    }
}

/// Files and folders, with all that is in those folders.
#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    /// An absolute path without wildcards.
    pub base: PathBuf,
    /// What has to match below `base`, or `None` for `base` itself. Only `**` matches a slash.
    pub glob: Option<Pattern>,
}

impl Paths {
    pub fn at(base: impl Into<PathBuf>) -> Self {
        Self { base: base.into(), glob: None }
    }

    /// What `glob` matches, starting from `folder`. A malformed part of it is taken literally.
    pub fn matching(folder: &Path, glob: &str) -> Self {
        let mut parts = Vec::from_iter(glob.split('/').filter(|part| !matches!(*part, "" | ".")));
        while parts.last() == Some(&"**") {
            parts.pop();
        }
        let mut base = folder.to_owned();
        let mut wild_parts = Vec::new();
        for part in parts {
            if !wild_parts.is_empty() || part.contains(['*', '?', '[']) {
                wild_parts.push(well_formed(part));
            } else if part == ".." {
                base.pop();
            } else {
                base.push(part);
            }
        }
        if wild_parts.is_empty() {
            return Self::at(base);
        }
        Self { base, glob: Pattern::new(&wild_parts.join("/")).ok() }
    }

    /// Whether the absolute `path` is among these, by its own name or by where its links lead.
    pub fn contains(&self, path: &Path) -> bool {
        let bases = [self.base.clone(), resolved(&self.base)];
        [path, &resolved(path)].into_iter().any(|path| {
            let path = spelling(path);
            let mut below = bases.iter().filter_map(|base| path.strip_prefix(spelling(base)).ok());
            below.any(|below| below.ancestors().any(|it| self.matches_below_base(it)))
        })
    }

    /// Case is ignored, as Claude Code and some file systems ignore it.
    pub fn matches_below_base(&self, relative: &Path) -> bool {
        let options = MatchOptions {
            case_sensitive: false,
            require_literal_separator: true,
            require_literal_leading_dot: false,
        };
        let Some(glob) = &self.glob else { return true };
        let relative = relative.to_string_lossy();
        !relative.is_empty() && glob.matches_with(&relative, options)
    }

    /// The glob with `?` in place of each class of characters, for a harness that knows no classes.
    pub fn simple_glob(&self) -> Option<String> {
        static CLASS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[!?.[^\]]*\]").expect("the expression is valid"));
        Some(CLASS.replace_all(self.glob.as_ref()?.as_str(), "?").into_owned())
    }

    /// One absolute glob. `escape` makes the base stand for itself in the caller's syntax.
    pub fn spelled(&self, escape: impl Fn(&str) -> String) -> String {
        let base = escape(&self.base.to_string_lossy());
        match &self.glob {
            Some(glob) => format!("{}/{glob}", base.trim_end_matches('/')),
            None => base,
        }
    }
}

/// One part of a path's glob, in a form that [`Pattern`] accepts.
fn well_formed(part: &str) -> String {
    let mut part = part.replace("[^", "[!");
    while part != "**" && part.contains("**") {
        part = part.replace("**", "*");
    }
    if Pattern::new(&part).is_ok() { part } else { Pattern::escape(&part) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contains(glob: &str, path: &str) -> bool {
        Paths::matching(Path::new("/no/project"), glob).contains(Path::new(path))
    }

    #[test]
    fn a_glob_covers_what_it_matches_and_all_below_that() {
        for (glob, path) in [
            ("**/.env", "/no/project/.env"),
            ("**/.env", "/no/project/a/.ENV"),
            ("**/keys/**", "/no/project/a/keys/b/c"),
            ("../other", "/no/other/file"),
            ("a**.pem", "/no/project/ab.pem"),
            ("[odd", "/no/project/[odd"),
        ] {
            assert!(contains(glob, path), "{glob} {path}");
        }
    }

    #[test]
    fn a_glob_covers_nothing_else() {
        for (glob, path) in [
            ("**/.env", "/no/.env"),
            ("**/.env", "/no/project/.envrc"),
            ("*.pem", "/no/project/a/b.pem"),
            ("keys", "/no/project/keys2"),
        ] {
            assert!(!contains(glob, path), "{glob} {path}");
        }
    }

    #[test]
    fn a_link_to_a_denied_file_is_denied() {
        let folder = tempfile::TempDir::new().unwrap();
        let link = folder.path().join("CLAUDE.md");
        std::fs::write(folder.path().join(".env"), "").unwrap();
        std::os::unix::fs::symlink(".env", &link).unwrap();
        assert!(Paths::matching(folder.path(), "**/.env").contains(&link));
    }
}
