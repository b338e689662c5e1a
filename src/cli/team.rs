//! `spawn`, `send`, `wait` and `close`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::context::{Commands, prompt_from};
use super::options::{Format, participant_name};
use super::output;
use crate::problem::Kind;
use crate::run::{CallContext, Stated};
use crate::team::panes::{Address, Key, Layout};
use crate::team::{self, Spawn, Spawned};

#[derive(Args)]
pub struct SpawnArgs {
    /// The harness to start in
    #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
    active: Option<String>,
    /// A name to find the worker by
    #[arg(long)]
    name: Option<String>,
    /// Work in a new git worktree, on a new branch from HEAD
    #[arg(long)]
    worktree: bool,
    /// Give it the conversation so far, and in a worktree the uncommitted changes
    #[arg(long)]
    fork: bool,
    /// Split this pane, instead of opening a window
    #[arg(long, conflicts_with = "layout")]
    split: bool,
    /// Split this pane, and arrange the window's panes like this
    #[arg(long)]
    layout: Option<Layout>,
    /// The tmux server: a socket's path, or a name as for `tmux -L`
    #[arg(long)]
    server: Option<String>,
    /// Start the tmux server if it is not running
    #[arg(long)]
    start_server: bool,
    #[command(flatten)]
    format: Format,
    /// The first prompt; `-` as its last word stands for stdin
    prompt: Vec<String>,
}

#[derive(Args)]
pub struct SendArgs {
    /// The worker's id, the start of its id, or its name
    id: String,
    /// The prompt; `-` as its last word stands for stdin
    #[arg(required_unless_present = "key")]
    text: Vec<String>,
    /// Type it into the pane as it is, past the queue: to steer a turn, or to give a slash command
    #[arg(long)]
    now: bool,
    /// Press a key in the pane instead, as to answer a dialog; can be repeated
    #[arg(long, conflicts_with_all = ["text", "now"])]
    key: Vec<Key>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct WaitArgs {
    /// Return as soon as one has stopped working
    #[arg(long)]
    any: bool,
    /// Give up after this many seconds, and exit with 1
    #[arg(long, value_name = "S", default_value_t = team::DEFAULT_TIMEOUT)]
    timeout: u64,
    #[command(flatten)]
    format: Format,
    /// The workers' ids, the starts of their ids, or their names [default: this session's live ones]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

#[derive(Args)]
pub struct CloseArgs {
    /// The worker's or the fork's id, the start of its id, or its name
    id: String,
    /// Even if it is busy. Unmerged work is still kept
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: Format,
}

pub fn spawn(commands: &Commands, named: Option<&str>, args: SpawnArgs) -> Result<()> {
    let prompt = if args.prompt.is_empty() { None } else { Some(prompt_from(&args.prompt)?) };
    let SpawnArgs { active, fork, name, worktree, split, layout, server, start_server, .. } = args;
    let request =
        Spawn { prompt, fork, active, name, worktree, split, layout, server, start_server };
    let from =
        named.or(commands.chosen.as_deref()).map(|id| commands.session(Some(id))).transpose()?;
    let spawned = team::spawn(&commands.client, &request, from.as_ref(), CallContext::SILENT)?;
    spawned.warnings.iter().for_each(|warning| output::warn(warning));
    if args.format.json {
        return output::json(&spawned);
    }
    let Spawned { status, address, created, worktree, .. } = spawned;
    output::say(&format!("{} runs in pane {}", status.session.active, created.pane.id));
    if created.started_server
        && let Address::Tmux { server } = address
    {
        output::say(&format!(
            "started a tmux server; to see it: tmux -S {} attach",
            server.display()
        ));
    }
    if let Some(worktree) = worktree {
        output::say(&format!("it works in {}, on {}", worktree.path.display(), worktree.branch));
    }
    output::line(status.session.id)
}

pub fn send(commands: &Commands, args: &SendArgs) -> Result<()> {
    let client = &commands.client;
    let session = commands.session(Some(&args.id))?;
    let text = if args.key.is_empty() { Some(prompt_from(&args.text)?) } else { None };
    match &text {
        Some(text) if !args.now => team::send(client, &session, text)?,
        _ => team::type_now(client, &session, text.as_deref(), &args.key)?,
    }
    if args.format.json { output::json(&json!({ "id": session.id })) } else { Ok(()) }
}

pub fn wait(commands: &Commands, named: Option<&str>, args: &WaitArgs) -> Result<u8> {
    let sessions: Vec<_> =
        args.ids.iter().map(|id| commands.session(Some(id))).collect::<Result<_>>()?;
    let sessions = if sessions.is_empty() {
        team::workers_of(&commands.client, commands.find(named)?.as_ref())?
    } else {
        sessions
    };
    let timeout = Duration::from_secs(args.timeout);
    let waited = team::wait(
        commands.client.installation(),
        &sessions,
        args.any,
        timeout,
        CallContext::SILENT,
    )?;
    if args.format.json {
        let mut report = json!(waited);
        if waited.timed_out {
            report["error"] = json!(Stated::new(Kind::Busy, "the wait has timed out"));
        }
        output::json(&report)?;
        return Ok(waited.timed_out.into());
    }
    for session in &sessions {
        let state = match waited.needs_person.iter().find(|stalled| stalled.id == session.id) {
            Some(stalled) => format!("needs a person: {}", stalled.reason),
            None if waited.idle.contains(&session.id) => "idle".to_owned(),
            None => "working".to_owned(),
        };
        let name = session.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        output::line(format!("{}{name}  {state}", session.id))?;
    }
    let verb = if waited.timed_out { "timed out after" } else { "waited" };
    output::line(format!("{verb} {} s", waited.waited_seconds))?;
    Ok(waited.timed_out.into())
}

pub fn close(commands: &Commands, args: &CloseArgs) -> Result<()> {
    let session = commands.session(Some(&args.id))?;
    let closed = team::close(&commands.client, &session, args.force, CallContext::SILENT)?;
    closed.warnings.iter().for_each(|warning| output::warn(warning));
    if args.format.json {
        return output::json(&closed);
    }
    closed.unsent.iter().for_each(|prompt| output::warn(&format!("never sent: {prompt}")));
    let id = closed.id;
    output::line(format!("closed {id}; `tandem log --session {id}` has its conversation"))?;
    let Some(removal) = closed.worktree else { return Ok(()) };
    if let Some(folder) = &removal.saved_files {
        let folder = folder.display();
        output::line(format!(
            "what differs in its included files and submodules is saved in {folder}"
        ))?;
    }
    let path = removal.path.display();
    let branch = removal.branch;
    output::line(match removal.kept_because {
        None => format!("removed {path} and {branch}, which had no unmerged work"),
        Some(why) if removal.removed => format!("removed {path}, and kept {branch}: {why}"),
        Some(why) => format!(
            "kept {path}, on {branch}: {why}. To merge and remove it:\n  {}",
            closed.next_steps.join("\n  ")
        ),
    })
}
