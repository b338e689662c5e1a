//! Finds what may be a path in a command, in a tool's arguments and in a prompt.
//!
//! A word counts by where it stands. `secret` is a folder after `ls`, and text after `git commit -m`.
//! Where tandem does not know the program or the tool, the word is a [`Role::Guess`].

use std::path::Path;

use serde_json::Value;

use super::shell::{Command, Word, commands_in};

/// These come before the program in a command.
const LEADS: &str =
    "if then elif else while until do ! { time sudo env command exec nohup nice timeout xargs";
/// Each operand of these is a path.
const FILE_PROGRAMS: &str =
    "cat bat head tail less more nl wc ls tree du stat diff cp mv ln rsync tar zip source . for";
/// The first operand of these is a pattern, and the others are paths.
const SEARCHES: &str = "grep egrep fgrep rg ag ack";
/// The words of these are text, unless another command reads what they print.
const PRINTERS: &str = "echo printf";
/// The same holds for the input of these.
const COPIERS: &str = "cat tee git gh";
const SHELLS: &str = "sh bash zsh dash";

/// The value of these options is text or a filter, in any program that has them.
const TEXT_OPTIONS: &str = "--message --title --body --grep --include --glob --iglob --regexp \
                            -name -iname -path -ipath -wholename -regex -iregex";
/// The value of these options is the folder in which the program works.
const FOLDER_OPTIONS: &str = "-C --cwd --chdir --dir --directory --prefix --work-tree";
/// A tool's argument with one of these at the end of its name is a path.
const PATH_ARGUMENTS: &str = "path file filename dir directory folder cwd root uri url";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is surely a path, even if nothing is there any more.
    Path,
    /// The command works there, so later paths may start from there.
    Workdir,
    /// A path from the top of the repository. An empty one says that git has run, and so may have
    /// searched from there.
    InRepository,
    /// It may be any text.
    Guess,
    /// A search's pattern. It tells only where the search may have started.
    Filter,
}

pub struct Mention {
    pub text: String,
    pub role: Role,
    /// Its wildcards stand for the files that match.
    pub is_pattern: bool,
}

impl Mention {
    pub fn new(text: &str, role: Role) -> Self {
        Self { text: text.to_owned(), role, is_pattern: false }
    }

    fn of_word(word: &Word, role: Role) -> Self {
        Self { text: word.text.clone(), role, is_pattern: word.is_pattern }
    }
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// A harness attaches the file that the user mentions as `@file`.
pub fn in_prompt(prompt: &str) -> Vec<Mention> {
    let mut mentions = Vec::new();
    for (at, _) in prompt.match_indices('@') {
        // A mail address.
        if prompt[..at].ends_with(char::is_alphanumeric) {
            continue;
        }
        let rest = &prompt[at + 1..];
        let name = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split(['"', '\n']).next(),
            None => rest.split(|c: char| c.is_whitespace() || "#\"'`".contains(c)).next(),
        };
        let name = name.unwrap_or_default().trim_end_matches([',', '.', '?', '!', ':', ';', ')']);
        mentions.push(Mention::new(name, Role::Path));
    }
    mentions
}

/// `may_run_text` says that any argument may be a script or a task, which names files in its own way.
pub fn in_arguments(name: &str, value: &Value, may_run_text: bool, home: &Path) -> Vec<Mention> {
    let within = |name: &str, value: &Value| in_arguments(name, value, may_run_text, home);
    let name = name.to_ascii_lowercase();
    let is_path = PATH_ARGUMENTS.split(' ').any(|it| name.trim_end_matches('s').ends_with(it));
    match value {
        _ if is_exclusion(&name) => Vec::new(),
        Value::Object(fields) => fields.iter().flat_map(|(name, it)| within(name, it)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| within(&name, item)).collect(),
        Value::String(text) if is_path => {
            let text = text.strip_prefix("file://").unwrap_or(text).to_owned();
            vec![Mention { is_pattern: text.contains(['*', '?']), text, role: Role::Path }]
        }
        Value::String(text) if is_among(&name, "command cmd") => in_script(text, home),
        Value::String(text) if is_among(&name, "pattern glob") => {
            vec![Mention::new(text, Role::Filter)]
        }
        Value::String(text) if may_run_text => in_text(text),
        _ => Vec::new(),
    }
}

fn is_exclusion(name: &str) -> bool {
    name.starts_with("exclude") || name.starts_with("ignore")
}

/// The paths in text of an unknown language, such as `open('dir/file')` or `name=@dir/file`.
fn in_text(text: &str) -> Vec<Mention> {
    let is_separator = |c: char| c.is_whitespace() || ";&|<>(){}[]'\"`=,:@\\".contains(c);
    let is_path = |piece: &&str| piece.trim_start_matches('/').contains('/') || *piece == "..";
    // A name in quotes may have spaces.
    let quoted = text.split(['"', '\'']).filter(|it| it.contains(' ') && !it.contains('\n'));
    let pieces = text.split(is_separator).chain(quoted).filter(is_path);
    pieces.map(|piece| Mention::new(piece, Role::Guess)).collect()
}

pub fn in_script(script: &str, home: &Path) -> Vec<Mention> {
    commands_in(script, home).iter().flat_map(|command| in_command(command, home)).collect()
}

fn in_command(command: &Command, home: &Path) -> Vec<Mention> {
    let is_lead = |word: &&Word| {
        is_among(&word.text, LEADS)
            || word.assignment().is_some()
            || word.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let (leads, words) = command.words.split_at(command.words.iter().take_while(is_lead).count());
    let mut mentions = Vec::from_iter(leads.iter().flat_map(|word| in_text(&word.text)));
    mentions.extend(command.redirections.iter().map(|word| Mention::of_word(word, Role::Path)));
    let Some((first, arguments)) = words.split_first() else { return mentions };
    mentions.push(Mention::of_word(first, Role::Guess));
    let program = first.text.rsplit('/').next().unwrap_or_default();

    if is_among(program, SHELLS) {
        mentions.extend(in_script(&command.input, home));
        let has_script = |pair: &&[Word]| is_short_option(&pair[0].text, 'c');
        if let Some(pair) = arguments.windows(2).find(has_script) {
            mentions.extend(in_script(&pair[1].text, home));
            return mentions;
        }
    } else if command.is_piped || !is_among(program, COPIERS) {
        mentions.extend(in_text(&command.input));
    }
    if command.is_piped || !is_among(program, PRINTERS) {
        mentions.extend(Invocation::new(program, arguments).mentions());
    }
    mentions
}

/// Whether the word is `-x`, or a run of options such as `-abx`.
fn is_short_option(word: &str, letter: char) -> bool {
    let others = word.strip_prefix('-').and_then(|it| it.strip_suffix(letter));
    others.is_some_and(|it| it.chars().all(|c| c.is_ascii_alphabetic()))
}

/// A program's arguments, as they are read from left to right.
struct Invocation<'a> {
    program: &'a str,
    arguments: std::slice::Iter<'a, Word>,
    /// What the next operand is.
    operand: Role,
    found: Vec<Mention>,
}

impl<'a> Invocation<'a> {
    fn new(program: &'a str, arguments: &'a [Word]) -> Self {
        let operand = match program {
            "cd" | "pushd" => Role::Workdir,
            "find" => Role::Path,
            _ if is_among(program, FILE_PROGRAMS) => Role::Path,
            _ if is_among(program, SEARCHES) => Role::Filter,
            _ => Role::Guess,
        };
        Self { program, arguments: arguments.iter(), operand, found: Vec::new() }
    }

    fn mentions(mut self) -> Vec<Mention> {
        while let Some(word) = self.arguments.next() {
            if word.text.starts_with('-') {
                self.read_option(&word.text);
            } else {
                self.read_operand(word);
            }
        }
        if self.program == "git" {
            self.found.push(Mention::new("", Role::InRepository));
        }
        self.found
    }

    fn read_operand(&mut self, word: &Word) {
        let text = &word.text;
        // These leave a path out of what git or a search looks at.
        if ["!", ":!", ":^", ":(exclude"].iter().any(|it| text.starts_with(it)) {
            return;
        }
        match self.operand {
            // A number is as a rule the value of an option, as in `grep -A 3`.
            Role::Filter if text.parse::<u32>().is_ok() => {}
            Role::Filter => self.operand = Role::Path,
            Role::Guess if self.program == "git" && text == "grep" => self.operand = Role::Filter,
            Role::Guess => {
                self.found.push(Mention::of_word(word, Role::Guess));
                self.found.extend(in_text(text));
                // As in `HEAD:path`.
                if self.program == "git"
                    && let Some((_, path)) = text.split_once(':')
                {
                    self.found.push(Mention::new(path, Role::Path));
                    self.found.push(Mention::new(path, Role::InRepository));
                }
            }
            role => self.found.push(Mention::of_word(word, role)),
        }
    }

    fn read_option(&mut self, text: &'a str) {
        let (name, attached) = match text.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (text, None),
        };
        let is_search = is_among(self.program, SEARCHES) || self.operand == Role::Filter;
        if is_search && is_among(name, "-e --regexp -f --file --files") {
            self.operand = Role::Path;
        }
        // Only the words before its first option are where `find` starts.
        if self.program == "find" {
            self.operand = Role::Guess;
        }
        if self.takes_text(name, is_search) {
            if attached.is_none() {
                self.arguments.next();
            }
        } else if !is_search && is_among(name, FOLDER_OPTIONS) {
            let folder = attached.or_else(|| Some(&self.arguments.next()?.text));
            self.found.extend(folder.map(|it| Mention::new(it, Role::Workdir)));
        } else {
            // The value may follow the letter directly, as in `-fdir/file`.
            self.found.extend(in_text(attached.or(text.get(2..)).unwrap_or_default()));
        }
    }

    fn takes_text(&self, option: &str, is_search: bool) -> bool {
        let is_own = match self.program {
            _ if is_search => is_among(option, "-e -g -t -T --type --type-not"),
            "git" => is_among(option, "-m -am -sm -qm -S -G"),
            "gh" => is_among(option, "-t -b"),
            "ls" | "tree" => option == "-I",
            "diff" | "zip" => option == "-x",
            _ => false,
        };
        let leaves_out = is_among(option, "--exclude --exclude-dir --ignore --ignore-dir");
        is_own || leaves_out || is_among(option, TEXT_OPTIONS)
    }
}
