//! Understands what people type before they have read the help, such as `tandem codex`, and
//! suggests a command for what cannot be understood.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::builder::TypedValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::args::Cli;
use super::options::participant_name;
use super::prompt_words::after_options;

/// A command that takes a harness.
#[derive(Clone, Copy)]
struct HarnessCommand {
    name: &'static str,
    /// The option that names the harness; `None` if the harness is a positional argument.
    option: Option<&'static str>,
}

const HARNESS_COMMANDS: [HarnessCommand; 4] = [
    HarnessCommand { name: "new", option: Some("--active") },
    HarnessCommand { name: "resume", option: Some("--active") },
    HarnessCommand { name: "review", option: Some("--on") },
    HarnessCommand { name: "continue", option: None },
];

fn harness_command(word: Option<&OsString>) -> Option<HarnessCommand> {
    let word = word?;
    HARNESS_COMMANDS.into_iter().find(|command| word == command.name)
}

/// The participant that the word names, in any letter case.
fn participant(word: Option<&OsString>) -> Option<OsString> {
    let word = word?;
    let cli = Cli::command();
    let is_name = |it: &OsString| {
        cli.find_subcommand(it).is_none() && participant_name().parse_ref(&cli, None, it).is_ok()
    };
    [word.clone(), word.to_ascii_lowercase()].into_iter().find(is_name)
}

/// Where the first word stands that is none of tandem's own options.
fn first_word(words: &[OsString]) -> usize {
    let cli = Cli::command();
    let mut at = after_options(&[&cli], words, 1);
    while words.get(at).is_some_and(|it| it == "-c") {
        at = after_options(&[&cli], words, at + 1);
    }
    at
}

/// The place and the name of the participant that stands where a command would.
pub fn leading_participant(words: &[OsString]) -> Option<(usize, String)> {
    let at = first_word(words);
    Some((at, participant(words.get(at))?.into_string().ok()?))
}

/// Whether the word is a command of tandem's that a harness's name may stand before.
pub fn takes_harness(word: &str) -> bool {
    harness_command(Some(&word.into())).is_some()
}

/// `tandem codex` is `tandem --active codex`, and `pi review` or `review pi` is `review --on pi`.
pub fn expand(mut words: Vec<OsString>) -> Vec<OsString> {
    let at = first_word(&words);
    let first = words.get(at);
    let second = words.get(at + 1);
    let with_harness = |command: HarnessCommand, harness: OsString| {
        std::iter::once(command.name).chain(command.option).map(OsString::from).chain([harness])
    };
    if let Some(harness) = participant(first) {
        if let Some(command) = harness_command(second) {
            words.splice(at..at + 2, with_harness(command, harness));
        } else {
            words.splice(at..=at, ["--active".into(), harness]);
        }
    } else if let Some(command) = harness_command(first) {
        // `resume` is left alone, since the word after it may be a session's name.
        if command.name == "continue" && second.is_some_and(|it| it == "--on" || it == "--active") {
            words.remove(at + 1);
        } else if command.name != "resume"
            && let Some(harness) = participant(second)
        {
            words.splice(at..at + 2, with_harness(command, harness));
        }
    }
    words
}

/// clap advises `-- --option` for an option that `run` lacks, which would make that the prompt.
pub fn correct_tip(error: &mut clap::Error, words: &[OsString]) {
    let is_run = words.get(first_word(words)).is_some_and(|command| command == "run");
    if is_run && error.kind() == ErrorKind::UnknownArgument {
        let tip = "a harness's own options go in its `args` in config.toml; a prompt that starts \
                   with a dash goes after `--`";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
}

/// What to type instead, if the expanded words are no command.
pub fn advice(words: &[OsString]) -> Option<String> {
    let cli = Cli::command();
    let at = first_word(words);
    let words = Vec::from_iter(words.iter().map(|it| it.to_string_lossy()));
    let wrong = words.get(at).filter(|it| {
        !it.starts_with('-') && *it != "help" && cli.find_subcommand(&***it).is_none()
    })?;
    let end = (at..words.len()).find(|&it| words[it] == "--").unwrap_or(words.len());
    let commands =
        cli.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name().to_owned());
    let harnesses = crate::harness::ALL.iter().map(|it| it.spec().name.to_owned());
    let meant =
        commands.chain(harnesses).find(|it| it.len() > 3 && strsim::osa_distance(it, wrong) == 1);
    let mut advice = "that is no command".to_owned();
    if let Some(meant) = &meant {
        advice += &format!(" (did you mean `tandem {meant}`?)");
    }
    if meant.is_none() || end > at + 1 {
        let prompt = words[at..end].join(" ");
        let before = words[1..at].iter().map(|it| &**it);
        let after = words[end..].iter().map(|it| &**it);
        let own = ["--prompt", &prompt];
        let command =
            shlex::try_join(["tandem"].into_iter().chain(before).chain(own).chain(after)).ok()?;
        advice += &format!("; to start with it as a prompt:\n  {command}");
    }
    Some(advice)
}
