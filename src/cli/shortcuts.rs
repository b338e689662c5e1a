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

/// What to type instead, if the words are no command.
pub fn advice(words: &[OsString], error: &clap::Error) -> Option<String> {
    let wrong = match error.kind() {
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        _ => None,
    };
    let wrong = wrong.map(ToString::to_string).filter(|it| !it.starts_with('-'))?;
    let words = Vec::from_iter(words.iter().skip(1).map(|it| it.to_string_lossy()));
    let (options, rest) = words.split_at(words.iter().position(|it| *it == wrong)?);
    let cli = Cli::command();
    if options.iter().any(|it| cli.find_subcommand(&**it).is_some()) {
        return None;
    }
    let mut commands = cli.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name());
    if let Some(meant) = commands.find(|it| it.len() > 3 && strsim::osa_distance(it, &wrong) == 1) {
        return Some(format!("that is no command; did you mean `tandem {meant}`?"));
    }
    let (start, prompt) = (options.iter().map(|it| &**it), rest.join(" "));
    let command = shlex::try_join(["tandem"].into_iter().chain(start).chain(["--prompt", &prompt]));
    Some(format!("that is no command; to start with it as a prompt:\n  {}", command.ok()?))
}
