//! `undo` and `redo`.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::options::Format;
use super::{output, views};
use crate::session::Client;
use crate::session::{self, Summary, UndoOptions, UndoRequest, Undone};
use crate::store::Session;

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
    /// Also return each branch to where the turns found it, if no remote has their commits
    #[arg(long, conflicts_with = "keep_files")]
    commits: bool,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub struct RedoArgs {
    /// Bring back only the files of the last undo, also after later turns, and tell the models
    #[arg(long)]
    keep_conversation: bool,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub struct CommonArgs {
    /// Go ahead although later edits overlap, commits stay or a checkpoint is not exact
    #[arg(long)]
    force: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    format: Format,
}

pub fn undo(client: &Client, session: &Session, args: UndoArgs) -> Result<()> {
    let mut request = UndoRequest::LastTurns {
        count: args.count.get(),
        keeps_files: args.keep_files,
        keeps_conversation: args.keep_conversation,
    };
    if !args.turn.is_empty() {
        request = UndoRequest::FilesOf(args.turn);
    }
    let options = UndoOptions { is_forced: args.common.force, returns_commits: args.commits };
    let question = "this includes any edit of yours to them during those turns; go ahead?";
    let confirm = |summary: &Summary| confirm(summary, (!args.common.yes).then_some(question));
    let undone = session::undo(client, session, &request, options, confirm)?;
    let has_files = undone.summary.changes_the_project();
    show(session, undone, "took back", args.common.format)?;
    output::say(if has_files {
        "`tandem redo` takes this back; after another turn, `tandem redo --keep-conversation` still brings back the files"
    } else {
        "`tandem redo` takes this back, until the next turn"
    });
    Ok(())
}

pub fn redo(client: &Client, session: &Session, args: &RedoArgs) -> Result<()> {
    let CommonArgs { force, yes, format } = args.common;
    let request = UndoRequest::Redo { keeps_conversation: args.keep_conversation };
    let options = UndoOptions { is_forced: force, ..UndoOptions::default() };
    // Only a forced redo can overwrite later edits, so only that one asks.
    let confirm =
        |summary: &Summary| confirm(summary, (force && !yes).then_some("overwrite these?"));
    let undone = session::undo(client, session, &request, options, confirm)?;
    let has_saved_edits = undone.has_saved_edits;
    show(session, undone, "brought back", format)?;
    if has_saved_edits {
        output::say(
            "`tandem redo --keep-conversation` brings back the edits that this has overwritten",
        );
    }
    Ok(())
}

/// Asks the question, if there is one and a person is at the input.
fn confirm(summary: &Summary, question: Option<&str>) -> Result<bool> {
    summary.warnings.iter().for_each(|warning| output::warn(warning));
    match question {
        Some(question) if summary.changes_the_project() && std::io::stdin().is_terminal() => {
            let list = changes(summary, "to be ").join("\n");
            output::confirm(&format!("{list}\n{question}"))
        }
        _ => Ok(true),
    }
}

/// A line for each thing that changes. `tense` goes before each verb.
fn changes(summary: &Summary, tense: &str) -> Vec<String> {
    let mut lines = Vec::new();
    if !summary.files.is_empty() {
        lines.push(format!("in {}:", summary.folders.join(" and ")));
    }
    let unnamed = HashSet::<&String>::from_iter(&summary.unnamed);
    for file in &summary.files {
        let remark = if unnamed.contains(&file.path) { "  (never named by a call)" } else { "" };
        lines.push(format!("  {tense}{:<8}  {}{remark}", file.change, file.path));
    }
    lines.extend(summary.restaged.iter().map(|path| format!("  {tense}restaged  {path}")));
    lines.extend(summary.commits.iter().map(|commits| format!("  {tense}undone    {commits}")));
    for branch in &summary.branches {
        let from = branch.from.as_deref().unwrap_or("nothing");
        let to = branch.to.as_deref().unwrap_or("nothing");
        lines.push(format!(
            "  {tense}moved     {} from {from} to {to} in {}",
            branch.name, branch.repository
        ));
    }
    lines
}

fn show(session: &Session, undone: Undone, verb: &str, format: Format) -> Result<()> {
    let Undone { mut summary, late_warnings, report, .. } = undone;
    views::trouble(&report);
    late_warnings.iter().for_each(|warning| output::warn(warning));
    summary.warnings.extend(late_warnings);
    if format.json {
        let mut fields = json!(summary);
        fields["id"] = json!(session.id);
        return output::json(&fields);
    }
    let part = if summary.changes_conversation { "" } else { "the files of " };
    for turn in &summary.turns {
        let prompt = turn.prompt.trim_end().replace('\n', "\n  ");
        output::line(format!("{verb} {part}turn {} ({}): {prompt}", turn.turn, turn.harness))?;
    }
    changes(&summary, "").into_iter().try_for_each(output::line)
}
