//! `diff`.

use std::io::{IsTerminal, Write};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use clap::Args;
use owo_colors::{OwoColorize, Style};
use serde_json::json;

use super::options::Format;
use super::output;
use crate::platform::environment::Environment;
use crate::platform::git::Git;
use crate::session::Client;
use crate::session::{self, Diff, Turns};
use crate::store::Session;
use crate::terminal::{ignoring_ctrl_c, printable};

#[derive(Args)]
pub struct DiffArgs {
    /// A turn's number in `tandem log`, or the first and the last of several [default: the last turn]
    #[arg(long, value_name = "N|A..B", value_parser = parse_turns)]
    turn: Option<Turns>,
    /// Every turn of the session
    #[arg(long, conflicts_with = "turn")]
    all: bool,
    /// Only count the changed lines of each file
    #[arg(long)]
    stat: bool,
    #[command(flatten)]
    format: Format,
}

fn parse_turns(text: &str) -> Result<Turns> {
    let number = |text: &str| text.trim().parse().ok().context("give a number, or two as in 3..5");
    let Some((first, last)) = text.split_once("..") else { return number(text).map(Turns::One) };
    let range = number(first)?..=number(last)?;
    ensure!(!range.is_empty(), "the earlier turn comes first, as in 3..5");
    Ok(Turns::Range(range))
}

pub fn diff(client: &Client, session: &Session, args: &DiffArgs) -> Result<()> {
    let turns = args.turn.clone().unwrap_or(if args.all { Turns::All } else { Turns::Last });
    let diff = session::diff(client, session, &turns, args.stat)?;
    let why_empty = nothing_to_show(&diff);
    let patch = client.gate().bytes(diff.patch, client.reader)?;
    diff.doubts.iter().for_each(|doubt| output::warn(doubt));
    if args.format.json {
        return output::json(&json!({
            "id": session.id,
            "turn": diff.turns.last(),
            "turns": diff.turns,
            "exact": diff.doubts.is_empty(),
            "files": diff.files,
            "patch": String::from_utf8_lossy(&patch),
            "notes": diff.notes,
        }));
    }
    if diff.files.is_empty() {
        output::say(&why_empty);
    } else if std::io::stdout().is_terminal() {
        page(client.env(), &coloured(&String::from_utf8_lossy(&patch)))?;
    } else {
        std::io::stdout().write_all(&patch)?;
    }
    diff.notes.iter().for_each(|note| output::say(note));
    Ok(())
}

fn nothing_to_show(diff: &Diff) -> String {
    let turns = match diff.turns[..] {
        [first, .., last] => format!("turns {first} to {last}"),
        _ => format!("turn {}", diff.turns.first().unwrap_or(&0)),
    };
    if diff.is_partial {
        format!("checkpoints hold no change of {turns}")
    } else if diff.turns.len() > 1 {
        format!("{turns} left the files that checkpoints hold as they were")
    } else if diff.ran_commands {
        format!("{turns} changed no file in the project, as far as checkpoints show")
    } else {
        format!("{turns} changed no file")
    }
}

fn coloured(patch: &str) -> String {
    let has_colour = output::has_colour(&std::io::stdout());
    let line = |line: &str| {
        let style = match line.as_bytes() {
            _ if !has_colour => Style::new(),
            _ if ["diff ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => {
                Style::new().bold()
            }
            [b'+', ..] => Style::new().green(),
            [b'-', ..] => Style::new().red(),
            [b'@', ..] => Style::new().cyan(),
            _ => Style::new(),
        };
        format!("{}\n", printable(line).style(style))
    };
    patch.lines().map(line).collect()
}

/// Shows the text in the pager that git would use. git's setting is a command line for the shell.
fn page(env: &Environment, text: &str) -> Result<()> {
    let pager = Git { env, folder: &env.cwd }.run(&["var", "GIT_PAGER"])?;
    let program = shlex::split(&pager).unwrap_or_default().into_iter().next().unwrap_or_default();
    if !program.contains('=') && env.find_program(&program).is_none() {
        return Ok(std::io::stdout().write_all(text.as_bytes())?);
    }
    let mut command = env.command("/bin/sh");
    command.args(["-c", &pager]).env("LESS", env.get("LESS").unwrap_or("FRX".as_ref()));
    let mut child = command.stdin(Stdio::piped()).spawn().context("cannot start the pager")?;
    ignoring_ctrl_c(|| {
        if let Some(mut input) = child.stdin.take() {
            // The write fails if the user quits the pager early.
            let _ = input.write_all(text.as_bytes());
        }
        child.wait()
    })?;
    Ok(())
}
