//! Tells the words of a prompt for `send` and `spawn` from the options before and after them.

use std::ffi::OsString;
use std::ops::Range;

use clap::{Command, CommandFactory};

use super::args::Cli;

/// The command line with such a prompt moved behind a `--`, where no word of it is an option.
pub fn set_apart(mut words: Vec<OsString>) -> Vec<OsString> {
    if let Some(place) = prompt_in(&words) {
        let prompt: Vec<OsString> = words.drain(place).collect();
        words.push("--".into());
        words.extend(prompt);
    }
    words
}

/// The prompt runs from its first word up to the options, if any, that end the line.
fn prompt_in(words: &[OsString]) -> Option<Range<usize>> {
    let cli = Cli::command();
    let mut at = after_options(&[&cli], words, 1);
    let name = words.get(at).filter(|&name| name == "send" || name == "spawn")?;
    let command = cli.find_subcommand(name)?;
    let after = |from| after_options(&[&cli, command], words, from);
    // The prompt is the last of the command's positional arguments.
    for _ in command.get_positionals() {
        at = after(at + 1);
        words.get(at).filter(|&word| word == "-" || !word.as_encoded_bytes().starts_with(b"-"))?;
    }
    let end = (at + 1..=words.len()).find(|&end| after(end) == words.len())?;
    Some(at..end)
}

/// Where the run of options that begins at `at` ends. Only long options count, so that a prompt
/// which ends in `-h` is sent, and does not print the help.
pub fn after_options(commands: &[&Command], words: &[OsString], mut at: usize) -> usize {
    while let Some(word) = words.get(at).and_then(|word| word.to_str()?.strip_prefix("--")) {
        let name = word.split('=').next();
        let mut options = commands.iter().flat_map(|command| command.get_arguments());
        let Some(option) = options.find(|option| option.get_long() == name) else { break };
        let length = 1 + usize::from(option.get_action().takes_values() && !word.contains('='));
        if at + length > words.len() {
            break;
        }
        at += length;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_options_around_the_prompt_are_options() {
        for (typed, expected) in [
            ("send W what does --json print", "send W -- what does --json print"),
            (
                "send --json W --now run it -- -x --json",
                "send --json W --now --json -- run it -- -x",
            ),
            ("spawn explain ls -h", "spawn -- explain ls -h"),
            ("spawn what is --version", "spawn -- what is --version"),
            ("spawn --name n fix --name", "spawn --name n -- fix --name"),
            ("spawn fix it - --name n --split", "spawn --name n --split -- fix it -"),
            ("--session s spawn a --name=n b", "--session s spawn -- a --name=n b"),
        ]
        .into_iter()
        .chain(
            ["send W -h", "send W --key enter", "spawn -- -a b", "wait a --any b"].map(|x| (x, x)),
        ) {
            let words =
                |line: &str| format!("tandem {line}").split(' ').map(OsString::from).collect();
            assert_eq!(set_apart(words(typed)), words(expected), "{typed}");
        }
    }
}
