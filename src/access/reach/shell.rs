//! Splits a shell script into its commands, and those into the words that their programs get.
//!
//! It takes any text, and knows no grammar beyond that: `if` and `do` are words like the others.
//! `shlex` would not do, since it knows no operators and forgets what stood in quotes.

use std::collections::HashMap;
use std::path::Path;

use super::LONGEST_PATH;

/// A `$(` inside more than these is taken for text.
const DEEPEST_NESTING: usize = 16;
/// How many words the braces of one word may give.
const MOST_ALTERNATIVES: usize = 64;

#[derive(Clone, Default)]
pub struct Word {
    pub text: String,
    /// It has a wildcard outside quotes, so the shell looks for the files that match.
    pub is_pattern: bool,
    /// It has a brace outside quotes.
    has_brace: bool,
}

#[derive(Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// The files after `<` and `>`.
    pub redirections: Vec<Word>,
    /// The text after `<<` and `<<<`.
    pub input: String,
    /// Another command reads what it prints.
    pub is_piped: bool,
}

/// A here-document, whose text starts on the next line.
struct Document {
    last_line: String,
    /// Its place among the commands.
    command: usize,
}

struct Reader<'a> {
    rest: &'a str,
    variables: HashMap<String, String>,
    commands: Vec<Command>,
    documents: Vec<Document>,
    nesting: usize,
}

/// Also gives the commands inside `$(…)`. A variable that the script has not set stays as it is written.
pub fn commands_in(script: &str, home: &Path) -> Vec<Command> {
    let variables = HashMap::from([
        ("HOME".to_owned(), home.to_string_lossy().into_owned()),
        ("PWD".to_owned(), ".".to_owned()),
    ]);
    let mut reader =
        Reader { rest: script, variables, commands: Vec::new(), documents: Vec::new(), nesting: 0 };
    reader.read_commands(None);
    reader.commands
}

impl Word {
    /// The name and the value, if the word is `NAME=value`.
    pub fn assignment(&self) -> Option<(&str, &str)> {
        let (name, value) = self.text.split_once('=')?;
        (!name.is_empty() && name.chars().all(is_name_character)).then_some((name, value))
    }

    /// The words that `{one,other}` stands for.
    fn alternatives(self) -> Vec<Self> {
        if !self.has_brace || self.text.len() > LONGEST_PATH {
            return vec![self];
        }
        let mut words = Vec::new();
        let mut pending = vec![self.text.clone()];
        while let Some(text) = pending.pop() {
            let braces = text.split_once('}').and_then(|(start, after)| {
                let (before, list) = start.rsplit_once('{')?;
                Some((before, list, after))
            });
            match braces {
                Some((before, list, after)) if words.len() + pending.len() < MOST_ALTERNATIVES => {
                    pending.extend(list.rsplit(',').map(|it| [before, it, after].concat()));
                }
                _ => words.push(Self { text, is_pattern: self.is_pattern, has_brace: false }),
            }
        }
        words
    }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl Reader<'_> {
    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn take_character(&mut self) -> Option<char> {
        let next = self.peek()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn skip(&mut self, start: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(start) else { return false };
        self.rest = rest;
        true
    }

    /// Takes the text before `end`, and skips `end` too.
    fn take_until(&mut self, end: char) -> &str {
        let (text, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        text
    }

    fn start_command(&mut self) -> usize {
        self.commands.push(Command::default());
        self.commands.len() - 1
    }

    /// Reads up to `closer`, or to the end of the script.
    fn read_commands(&mut self, closer: Option<char>) {
        let mut current = self.start_command();
        let mut open_parentheses = 0_usize;
        while let Some(next) = self.peek() {
            if Some(next) == closer && open_parentheses == 0 {
                self.take_character();
                return;
            }
            match next {
                '\\' if self.skip("\\\n") => {}
                '#' => self.rest = self.rest.trim_start_matches(|c| c != '\n'),
                '<' | '>' => self.read_redirection(current, closer),
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    self.take_character();
                    match next {
                        '\n' => self.read_documents(),
                        '|' => self.commands[current].is_piped = !self.skip("|"),
                        '(' => open_parentheses += 1,
                        ')' => open_parentheses = open_parentheses.saturating_sub(1),
                        _ => {}
                    }
                    current = self.start_command();
                }
                _ if next.is_whitespace() => {
                    self.take_character();
                }
                _ => {
                    let word = self.read_word(closer);
                    if let Some((name, value)) = word.assignment()
                        && value.len() <= LONGEST_PATH
                    {
                        self.variables.insert(name.to_owned(), value.to_owned());
                    }
                    self.commands[current].words.extend(word.alternatives());
                }
            }
        }
    }

    fn read_redirection(&mut self, command: usize, closer: Option<char>) {
        let is_string = self.skip("<<<");
        let is_document = !is_string && (self.skip("<<-") || self.skip("<<"));
        self.rest = self.rest.trim_start_matches(['<', '>', '&', ' ']);
        let word = self.read_word(closer);
        if is_string {
            self.commands[command].input += &word.text;
        } else if is_document {
            self.documents.push(Document { last_line: word.text, command });
        } else {
            self.commands[command].redirections.push(word);
        }
    }

    fn read_documents(&mut self) {
        for Document { last_line, command } in std::mem::take(&mut self.documents) {
            while !self.rest.is_empty() {
                let line = format!("{}\n", self.take_until('\n'));
                if line.trim() == last_line {
                    break;
                }
                self.commands[command].input += &line;
            }
        }
    }

    fn read_word(&mut self, closer: Option<char>) -> Word {
        let mut word = Word::default();
        let mut is_quoted = false;
        while let Some(next) = self.peek() {
            let ends_word =
                next.is_whitespace() || ";&|<>()".contains(next) || Some(next) == closer;
            if ends_word && !is_quoted {
                break;
            }
            self.take_character();
            match next {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => word.text += self.take_until('\''),
                '\\' if self.skip("\n") => {}
                '\\' if !is_quoted || self.rest.starts_with(['"', '\\', '$', '`']) => {
                    word.text.extend(self.take_character());
                }
                '$' if self.skip("(pwd)") => word.text.push('.'),
                '$' if self.skip("(") => self.read_substitution(')', &mut word),
                '`' => self.read_substitution('`', &mut word),
                '$' => self.read_variable(&mut word),
                _ => {
                    word.is_pattern |= !is_quoted && matches!(next, '*' | '?');
                    word.has_brace |= !is_quoted && next == '{';
                    word.text.push(next);
                }
            }
        }
        word
    }

    fn read_substitution(&mut self, closer: char, word: &mut Word) {
        // What the commands print is unknown, and the rest of the word must not pass for a whole path.
        word.text.push('$');
        if self.nesting < DEEPEST_NESTING {
            self.nesting += 1;
            self.read_commands(Some(closer));
            self.nesting -= 1;
        }
    }

    fn read_variable(&mut self, word: &mut Word) {
        let start = self.rest.strip_prefix('{').unwrap_or(self.rest);
        let after_name = start.trim_start_matches(is_name_character);
        let name = &start[..start.len() - after_name.len()];
        let rest = if self.rest.starts_with('{') {
            after_name.strip_prefix('}')
        } else {
            Some(after_name)
        };
        match (self.variables.get(name), rest) {
            (Some(value), Some(rest)) => {
                word.text += value;
                self.rest = rest;
            }
            _ => word.text.push('$'),
        }
    }
}
