//! What a harness's own command line asks for, so that `tandem H ARGS` can stand in for `H ARGS`.
//!
//! A [`Grammar`] knows only the tested versions. An option that it lacks is passed on, and the word
//! after that option stays where it is. A word that might be a newer subcommand becomes a prompt only
//! once the program itself has shown that it is none.

mod subcommands;
#[cfg(test)]
mod tests;
mod words;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Flags;
use crate::harness::options;
use crate::platform::environment::Environment;
pub use subcommands::{Finding, ask_about_word};
use words::Item;

type Names = &'static [&'static str];

// tandem's own options, which have one meaning whatever the harness makes of them.
const NAME: &str = "--name";
const PROMPT: &str = "--prompt";
const SESSION: &str = "--session";
const PICK: &str = "--pick";
const CONTINUE: [&str; 2] = ["-c", "--continue"];

/// How a harness reads its command line.
pub struct Grammar {
    /// Options that take no value.
    pub switches: Names,
    /// Options that take one value.
    pub valued: Names,
    /// Options that take the next word, unless that is an option.
    pub optional: Names,
    /// Options that take every word up to the next option.
    pub lists: Names,
    pub operands: Operands,
    /// Subcommands that hold no conversation. One that is missing here costs a look at the help.
    pub commands: Names,
    /// Options that print something, and hold no conversation.
    pub informational: Names,
    /// Options and subcommands that take turns without the usual interface.
    pub headless: Names,
    /// The options of the interface are written before a subcommand, and not after it.
    pub has_options_before_commands: bool,
    /// The subcommand that resumes the session which its first operand names.
    pub resume_command: Option<&'static str>,
    /// Options that resume the session which they name, or with no value offer a choice.
    pub resume: Names,
    /// Options that resume the session which they name, or make one with that id.
    pub resume_or_create: Names,
    /// Options that resume the latest session, besides `-c` and `--continue`.
    pub resume_latest: Names,
    /// Options that change the folder before anything else is done.
    pub change_folder: Names,
    /// The spellings of the option that chooses the model. tandem writes the first.
    pub model: Names,
    /// The harness's own way to its latest session passes over the one in this file.
    pub is_passed_over: fn(&Path) -> bool,
    /// Adds what the plain program needs in order to keep to a profile's account.
    pub keep_to_account: fn(&Environment) -> Result<Environment>,
}

/// What the words are that belong to no option.
#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    OnePrompt,
    /// Prompts and attachments, as many as there are.
    Messages,
    Folder,
    Refused,
}

#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// No conversation, or none that tandem is sure of.
    Plain,
    /// Turns without tandem. Further options can be put in at the word `options_at`.
    Headless {
        options_at: usize,
    },
    /// A conversation that tandem cannot follow because of `option`.
    Unfollowed {
        option: String,
        why: &'static str,
        options_at: usize,
    },
    Conversation(Conversation),
    /// A prompt that lacks its quotes. These words say the same in a way that works.
    Unquoted(Vec<String>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Conversation {
    pub resumption: Option<Resumption>,
    pub name: Option<String>,
    pub prompt: Option<String>,
    /// Where to work, if not in the current folder.
    pub folder: Option<PathBuf>,
    /// What is left for the harness.
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Resumption {
    Latest,
    Choice,
    /// By whatever the harness or tandem calls it: an id or its start, a name, or a file.
    Named(String),
}

/// What only the machine can say about a word.
pub trait Surroundings {
    fn is_subcommand(&self, word: &str) -> Finding;
    fn is_folder(&self, word: &str) -> bool;
    fn has_session(&self, id: &str) -> bool;
}

impl Grammar {
    pub const USUAL: Self = Self {
        switches: &[],
        valued: &[],
        optional: &[],
        lists: &[],
        operands: Operands::OnePrompt,
        commands: &[],
        informational: &["-h", "--help", "-v", "--version"],
        headless: &[],
        has_options_before_commands: false,
        resume_command: None,
        resume: &[],
        resume_or_create: &[],
        resume_latest: &[],
        change_folder: &[],
        model: &["--model"],
        is_passed_over: |_| false,
        keep_to_account: |env| Ok(env.clone()),
    };

    pub fn knows_command(&self, word: &str) -> bool {
        self.commands.contains(&word)
            || self.headless.contains(&word)
            || self.resume_command == Some(word)
    }

    /// The configured arguments, and then the given ones. A harness may refuse to be told its model
    /// twice, so a given model replaces a configured one.
    pub fn combine(&self, configured: &[String], given: &[String]) -> Vec<String> {
        let mut all = configured.to_vec();
        if !options::values(given, self.model).is_empty() {
            options::remove_pairs(&mut all, self.model);
        }
        all.extend_from_slice(given);
        all
    }

    /// The arguments without these options, and without the messages that the first start has sent.
    pub(super) fn without(&self, args: &[String], options: &[&str]) -> Vec<String> {
        let (own, after_dashes) = split_at_dashes(args);
        let has_messages = self.operands == Operands::Messages;
        let mut kept = Vec::new();
        for item in words::items(self, own) {
            let is_message = has_messages && item.is_surely_operand();
            if !is_message && !item.is_among(options) {
                kept.extend(item.words);
            }
        }
        if !has_messages {
            kept.extend_from_slice(after_dashes);
        }
        kept
    }
}

/// The words before the first `--`, and the others with that `--`.
fn split_at_dashes(words: &[String]) -> (&[String], &[String]) {
    words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()))
}

/// Whether a subcommand could be spelt like this. No sentence is.
fn could_be_subcommand(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
}

impl Flags {
    pub fn meaning_of(&self, words: &[String], surroundings: &dyn Surroundings) -> Meaning {
        let grammar = &self.grammar;
        let (own, after_dashes) = split_at_dashes(words);
        let mut items = words::items(grammar, own);
        if items.iter().any(|item| item.is_among(grammar.informational)) {
            return Meaning::Plain;
        }
        let leading = words::leading_operands(&items);
        let command = leading.iter().find(|it| grammar.knows_command(&it.words[0])).cloned();
        let first_option = items.iter().find(|item| item.option().is_some());
        let options_at = first_option.map_or(0, |item| item.at);
        match &command {
            Some(it) if grammar.commands.contains(&it.words[0].as_str()) => return Meaning::Plain,
            Some(it) if grammar.headless.contains(&it.words[0].as_str()) => {
                let options_at = if grammar.has_options_before_commands { 0 } else { it.at + 1 };
                return Meaning::Headless { options_at };
            }
            Some(resume) => items.retain(|item| item != resume),
            None if items.iter().any(|item| item.is_among(grammar.headless)) => {
                return Meaning::Headless { options_at };
            }
            None => {
                let mut unknown = leading.iter().map(|item| item.words[0].as_str());
                if unknown.any(|word| {
                    could_be_subcommand(word) && surroundings.is_subcommand(word) != Finding::No
                }) {
                    return Meaning::Plain;
                }
            }
        }

        let mut conversation = Conversation::default();
        items.retain(|item| !conversation.take_option(grammar, item, surroundings));
        for item in &items {
            let refusal = self.refused.iter().find(|(spellings, _)| item.is_among(spellings));
            if let (Some(option), Some((_, why))) = (item.option(), refusal) {
                return Meaning::Unfollowed { option: option.to_owned(), why, options_at };
            }
        }
        if command.is_some() && conversation.resumption.is_none() {
            let id = items.iter().position(Item::is_surely_operand).map(|at| items.remove(at));
            let named = id.map(|id| Resumption::Named(id.words.concat()));
            conversation.resumption = Some(named.unwrap_or(Resumption::Choice));
        }
        if grammar.operands != Operands::Messages {
            let operands = Vec::from_iter(items.extract_if(.., |item| item.is_surely_operand()));
            match &operands[..] {
                [] => {}
                [only] if conversation.take_operand(grammar, &only.words[0], surroundings) => {}
                [_, _, ..] if grammar.operands == Operands::OnePrompt => {
                    return Meaning::Unquoted(with_one_prompt(words, &operands));
                }
                _ => return Meaning::Plain,
            }
        }
        conversation.args.extend(items.into_iter().flat_map(|item| item.words));
        // The dashes may have ended an option's list of values, which would swallow an operand after it.
        let unread = after_dashes.get(1..).unwrap_or_default();
        let starts_with_operand = unread.first().is_some_and(|word| !word.starts_with('-'));
        let goes_first = starts_with_operand && !unread.iter().any(|word| word == "--");
        let place = if goes_first { 0 } else { conversation.args.len() };
        conversation.args.splice(place..place, unread.iter().cloned());
        Meaning::Conversation(conversation)
    }
}

/// The words, with the operands joined in the place of the first.
fn with_one_prompt(words: &[String], operands: &[Item]) -> Vec<String> {
    let prompt = Vec::from_iter(operands.iter().map(|it| it.words.concat())).join(" ");
    let mut joined = Vec::new();
    for (at, word) in words.iter().enumerate() {
        match operands.iter().position(|operand| operand.at == at) {
            Some(0) => joined.push(prompt.clone()),
            Some(_) => {}
            None => joined.push(word.clone()),
        }
    }
    joined
}

impl Conversation {
    /// Returns whether the item is an option that tandem carries out itself.
    fn take_option(
        &mut self,
        grammar: &Grammar,
        item: &Item,
        surroundings: &dyn Surroundings,
    ) -> bool {
        let is_latest = item.is_among(&CONTINUE) || item.is_among(grammar.resume_latest);
        let is_resume = item.is_among(&[SESSION, PICK]) || item.is_among(grammar.resume);
        match item.value() {
            None if is_latest => {
                self.resumption.get_or_insert(Resumption::Latest);
            }
            None if is_resume => self.resumption = Some(Resumption::Choice),
            Some(id) if is_resume => self.resumption = Some(Resumption::Named(id)),
            Some(id)
                if item.is_among(grammar.resume_or_create) && surroundings.has_session(&id) =>
            {
                self.resumption = Some(Resumption::Named(id));
            }
            Some(name) if item.is_among(&[NAME]) => self.name = Some(name),
            Some(prompt) if item.is_among(&[PROMPT]) => self.prompt = Some(prompt),
            Some(folder) if item.is_among(grammar.change_folder) => {
                self.folder = Some(folder.into());
            }
            _ => return false,
        }
        true
    }

    /// Returns whether the word can be the folder or the prompt.
    fn take_operand(
        &mut self,
        grammar: &Grammar,
        word: &str,
        surroundings: &dyn Surroundings,
    ) -> bool {
        // A harness that takes no prompt gets a sentence all the same, but not a mistyped folder.
        let is_prompt =
            grammar.operands == Operands::OnePrompt || word.contains(char::is_whitespace);
        if grammar.operands == Operands::Folder && surroundings.is_folder(word) {
            self.folder = Some(word.into());
        } else if is_prompt && self.prompt.is_none() {
            self.prompt = (!word.is_empty()).then(|| word.to_owned());
        } else {
            return false;
        }
        true
    }
}
