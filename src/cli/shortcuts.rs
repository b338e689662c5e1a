//! What people type before they have read the help.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::builder::TypedValueParser;
use clap::error::{ContextKind, ErrorKind};

use super::args::Cli;
use super::options::participant_name;

pub fn is_participant(word: &str) -> bool {
    let cli = Cli::command();
    cli.find_subcommand(word).is_none()
        && participant_name().parse_ref(&cli, None, word.as_ref()).is_ok()
}

/// `tandem codex` is `tandem --active codex`.
pub fn expand(mut words: Vec<OsString>) -> Vec<OsString> {
    let first = 1 + usize::from(words.get(1).is_some_and(|it| it == "-c" || it == "--continue"));
    if words.get(first).and_then(|it| it.to_str()).is_some_and(is_participant) {
        words.insert(first, "--active".into());
    }
    words
}

/// The command to give instead, if the words that are no command look like a prompt.
pub fn as_prompt(words: &[OsString], error: &clap::Error) -> Option<String> {
    let wrong = error
        .get(ContextKind::InvalidSubcommand)
        .filter(|_| error.kind() == ErrorKind::InvalidSubcommand)?
        .to_string();
    let words = Vec::from_iter(words.iter().skip(1).map(|it| it.to_string_lossy()));
    let (options, rest) = words.split_at(words.iter().position(|it| *it == wrong)?);
    let prompt = rest.join(" ");
    let is_typo =
        error.get(ContextKind::SuggestedSubcommand).is_some() && prompt.split(' ').count() < 3;
    if is_typo || options.iter().any(|it| Cli::command().find_subcommand(&**it).is_some()) {
        return None;
    }
    shlex::try_join(
        ["tandem"].into_iter().chain(options.iter().map(|it| &**it)).chain(["--", &prompt]),
    )
    .ok()
}
