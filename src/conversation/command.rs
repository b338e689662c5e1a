//! The words in a shell command that may name a file.
//!
//! This is no parser. It gives too many words rather than too few, for callers to whom a missed file
//! is the worse mistake.

use std::path::PathBuf;

pub struct Word {
    pub path: PathBuf,
    pub role: Role,
    /// Where the `cd`s before it in the command lead, from the command's folder.
    pub after_cd: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It follows `>`, `-o` or `mkdir`, so the command has made it.
    Output,
    /// It follows a program that only looks at a file, such as `cat`.
    LookedAt,
    /// It follows `cd` or `pushd`.
    Workdir,
    Other,
}

/// `path_of` says which path a word stands for, and so expands `~`.
pub fn words_in(command: &str, path_of: impl Fn(&str) -> PathBuf) -> Vec<Word> {
    let mut words = unquoted_words(command, &path_of);
    // Quotes may hold a name with spaces, or a whole command. So both readings count.
    let quoted = shlex::split(command).unwrap_or_default();
    for word in quoted.iter().filter(|word| word.contains(' ') && !word.contains('\n')) {
        words.push(Word { path: path_of(word), role: Role::Other, after_cd: None });
    }
    words
}

fn unquoted_words(command: &str, path_of: impl Fn(&str) -> PathBuf) -> Vec<Word> {
    let is_separator = |c: char| c.is_whitespace() || ";&|<>()'\"`=,".contains(c);
    let mut words = Vec::new();
    let mut role = Role::Other;
    let mut after_cd: Option<PathBuf> = None;
    for piece in command.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let is_option = word.starts_with('-') && !matches!(word, "-o" | "--output" | "-e" | "-f");
        if !word.is_empty() && !is_option {
            let path = path_of(word);
            words.push(Word { path: path.clone(), role, after_cd: after_cd.clone() });
            if role == Role::Workdir {
                after_cd = Some(after_cd.unwrap_or_default().join(path));
            }
            role = match word {
                "-o" | "--output" | "mkdir" => Role::Output,
                "cd" | "pushd" => Role::Workdir,
                "cat" | "head" | "tail" | "ls" | "stat" | "test" | "[" => Role::LookedAt,
                "-e" | "-f" if role == Role::LookedAt => Role::LookedAt,
                _ => Role::Other,
            };
        }
        if piece.ends_with([';', '&', '|', '\n']) {
            role = Role::Other;
        }
        if piece.ends_with('>') {
            role = Role::Output;
        }
    }
    words
}
