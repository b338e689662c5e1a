//! What people type before they have read the help.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::builder::TypedValueParser;

use super::args::Cli;
use super::options::participant_name;
use super::prompt_words::after_options;

/// The commands that take a harness, with the option for it if they need one.
const TAKE_HARNESS: [(&str, Option<&str>); 4] = [
    ("new", Some("--active")),
    ("resume", Some("--active")),
    ("review", Some("--on")),
    ("continue", None),
];

/// The participant that the word names, in any letter case.
fn participant(word: Option<&OsString>) -> Option<OsString> {
    let (cli, word) = (Cli::command(), word?);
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

/// `tandem codex` is `tandem --active codex`, and `codex review` or `review codex` is `review --on codex`.
pub fn expand(mut words: Vec<OsString>) -> Vec<OsString> {
    let at = first_word(&words);
    let command = |word: Option<&OsString>| {
        TAKE_HARNESS.into_iter().find(|it| word.is_some_and(|word| word == it.0))
    };
    let (first, second) = (words.get(at), words.get(at + 1));
    let (start, name) = match (participant(first), command(first), command(second)) {
        (Some(name), _, Some((command, option))) => ([Some(command), option], name),
        (Some(name), ..) => {
            words.splice(at..=at, ["--active".into(), name]);
            return words;
        }
        (_, Some(("continue", _)), _)
            if second.is_some_and(|it| it == "--on" || it == "--active") =>
        {
            words.remove(at + 1);
            return words;
        }
        // After `resume`, it may be a session's name.
        (_, Some((command, option)), _)
            if command != "resume"
                && let Some(name) = participant(second) =>
        {
            ([Some(command), option], name)
        }
        _ => return words,
    };
    words.splice(at..at + 2, start.into_iter().flatten().map(Into::into).chain([name]));
    words
}

/// What to type instead, if the expanded words are no command.
pub fn advice(words: &[OsString]) -> Option<String> {
    let (cli, at) = (Cli::command(), first_word(words));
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
    advice.extend(meant.as_ref().map(|it| format!(" (did you mean `tandem {it}`?)")));
    if meant.is_none() || end > at + 1 {
        let prompt = words[at..end].join(" ");
        let [before, after] = [&words[1..at], &words[end..]].map(|it| it.iter().map(|it| &**it));
        let own = ["--prompt", &prompt];
        let command =
            shlex::try_join(["tandem"].into_iter().chain(before).chain(own).chain(after)).ok()?;
        advice += &format!("; to start with it as a prompt:\n  {command}");
    }
    Some(advice)
}
