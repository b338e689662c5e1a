//! `diff`, `undo` and `redo`.

use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::process::Stdio;

use anyhow::{Context, Result};
use clap::Args;
use owo_colors::{OwoColorize, Style};
use serde_json::json;

use super::options::Format;
use super::{output, views};
use crate::host::Host;
use crate::platform::git::Git;
use crate::session::{self, Diff, Summary, Wish};
use crate::store::Session;
use crate::terminal::printable;

#[derive(Args)]
pub struct DiffArgs {
    /// The turn's number in `tandem log` [default: the last turn]
    #[arg(long, value_name = "N")]
    turn: Option<u64>,
    /// Only count the changed lines of each file
    #[arg(long)]
    stat: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct UndoArgs {
    /// How many turns
    #[arg(value_name = "N", default_value = "1")]
    count: NonZeroUsize,
    /// Take back only the conversation
    #[arg(long, conflicts_with = "keep_conversation")]
    keep_files: bool,
    /// Take back only the files, and tell the models
    #[arg(long)]
    keep_conversation: bool,
    /// Take back only the files of these turns, also of rewound ones, and tell the models
    #[arg(long, value_name = "N,...", value_delimiter = ',', conflicts_with_all = ["count", "keep_files"])]
    turn: Vec<u64>,
    #[command(flatten)]
    pub common: RedoArgs,
}

#[derive(Args)]
pub struct RedoArgs {
    /// Go ahead although later edits overlap, HEAD has moved or a checkpoint is not exact
    #[arg(long)]
    force: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    format: Format,
}

pub fn diff(host: &Host, session: &Session, args: &DiffArgs) -> Result<()> {
    let Diff { turn, files, patch, doubt, notes } =
        session::diff(host, session, args.turn, args.stat)?;
    doubt.iter().for_each(|doubt| output::warn(doubt));
    if args.format.json {
        let patch = String::from_utf8_lossy(&patch);
        return output::json(
            &json!({ "id": session.id, "turn": turn, "exact": doubt.is_none(), "files": files, "patch": patch, "notes": notes }),
        );
    }
    if files.is_empty() {
        output::say(&format!("turn {turn} changed no file"));
    } else if std::io::stdout().is_terminal() {
        page(host, &coloured(&String::from_utf8_lossy(&patch)))?;
    } else {
        std::io::stdout().write_all(&patch)?;
    }
    notes.iter().for_each(|note| output::say(note));
    Ok(())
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

/// Through the pager that git would use, which is a command for the shell.
fn page(host: &Host, text: &str) -> Result<()> {
    let pager = Git { env: &host.env, folder: &host.env.cwd }.run(&["var", "GIT_PAGER"])?;
    let program = shlex::split(&pager).unwrap_or_default().into_iter().next().unwrap_or_default();
    if !program.contains('=') && host.env.find_program(&program).is_none() {
        return Ok(std::io::stdout().write_all(text.as_bytes())?);
    }
    let mut command = host.env.command("/bin/sh");
    command.args(["-c", &pager]).env("LESS", host.env.get("LESS").unwrap_or("FRX".as_ref()));
    let mut child = command.stdin(Stdio::piped()).spawn().context("cannot start the pager")?;
    // The user may quit it early.
    let _ = child.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
    Ok(child.wait().map(drop)?)
}

pub fn undo(host: &Host, session: &Session, args: UndoArgs) -> Result<()> {
    let UndoArgs {
        count,
        keep_files: keeps_files,
        keep_conversation: keeps_conversation,
        turn,
        common,
    } = args;
    let last = Wish::Last { count: count.get(), keeps_files, keeps_conversation };
    carry_out(host, session, &if turn.is_empty() { last } else { Wish::FilesOf(turn) }, &common)?;
    output::say(
        "commits, ignored files and anything outside the folder stay as they are; `tandem redo` takes this back",
    );
    Ok(())
}

pub fn redo(host: &Host, session: &Session, args: &RedoArgs) -> Result<()> {
    carry_out(host, session, &Wish::Redo, args)
}

fn carry_out(host: &Host, session: &Session, wish: &Wish, args: &RedoArgs) -> Result<()> {
    let is_redo = matches!(wish, Wish::Redo);
    let confirm = |summary: &Summary| {
        summary.warnings.iter().for_each(|warning| output::warn(warning));
        // A redo loses nothing unless it is forced.
        if args.yes
            || summary.files.is_empty()
            || (is_redo && !args.force)
            || !output::is_interactive()
        {
            return Ok(true);
        }
        summary
            .files
            .iter()
            .for_each(|it| output::say(&format!("  to be {:<8}  {}", it.change, it.path)));
        let question = if is_redo {
            "overwrite these?"
        } else {
            "this includes any edit of yours during those turns; go ahead?"
        };
        output::confirm(question)
    };
    let (summary, report) = session::undo(host, session, wish, args.force, confirm)?;
    views::trouble(&report);
    if args.format.json {
        let mut fields = json!(summary);
        fields["id"] = json!(session.id);
        return output::json(&fields);
    }
    let verb = if is_redo { "brought back" } else { "took back" };
    let part = if summary.changes_conversation { "" } else { "the files of " };
    for it in &summary.turns {
        output::line(format!(
            "{verb} {part}turn {} ({}): {}",
            it.turn,
            it.harness,
            it.prompt.trim_end().replace('\n', "\n  ")
        ))?;
    }
    summary.files.iter().try_for_each(|it| output::line(format!("  {:<8}  {}", it.change, it.path)))
}
