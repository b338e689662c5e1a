//! Carries out a parsed command, whether it came from the command line or from the prompt.

use anyhow::{Result, bail};

use super::args::Command;
use super::context::Commands;
use super::options::Format;
use super::{demo, diff, doctor, log, output, quarantine, reference, setup, team, undo, views};
use crate::query;
use crate::session;
use crate::store::Session;

/// What is left to do after a command.
pub enum Next {
    Done(u8),
    /// A new session. At tandem's prompt, later commands work on it.
    Adopt(Session),
    /// Another participant is active. tandem's prompt enters the session; the command line exits.
    Switched(Session),
    /// Enter the session, with these arguments for its harness.
    Enter(Session, Vec<String>),
    /// Enter the session with a first prompt.
    Continue(Session, String),
    Demo(Box<demo::Demo>),
    /// tandem was told to end.
    Terminate,
}

impl Commands {
    /// `named` is the value of `--session`.
    pub fn execute(&self, command: Command, named: Option<&str>) -> Result<Next> {
        let client = &self.client;
        match command {
            Command::New { active, name, format } => {
                self.check_all()?;
                let active = client.store().participant_if_named(active.as_deref())?;
                return self
                    .introduce(session::pair(client, active, name.as_deref(), true)?, format);
            }
            Command::Import { source, name, format } => {
                return self.import(source.as_deref(), name.as_deref(), format);
            }
            Command::Resume { id, pick, active, args } => {
                let id = if pick { self.pick_any()? } else { id };
                if pick && id.is_none() {
                    return Ok(Next::Done(0));
                }
                return Ok(Next::Enter(
                    self.resume(id.as_deref().or(named), active.as_deref())?,
                    args,
                ));
            }
            Command::Continue { harness, handover } => {
                return self.continue_task(named, harness.as_deref(), handover.chosen());
            }
            Command::Search { words, format } => return self.search(&words, format),
            Command::Rename { name, format } => self.rename(named, &name, format)?,
            Command::Move { folder, format } => self.move_to(named, &folder, format)?,
            Command::Export(args) => self.export(named, &args)?,
            Command::Names => self.names().iter().try_for_each(output::line)?,
            Command::Switch { harness, build, handover, format } => {
                let session = self.session_to_change(named)?;
                let to = client.store().participant_if_named(harness.as_deref())?;
                return if build {
                    self.build(&session, to, handover.chosen(), format)
                } else {
                    self.switch(&session, to, handover.chosen(), format)
                };
            }
            Command::Run(args) => return self.run(named, &args),
            Command::Doctor(args) => {
                return doctor::run(self, named, &args, Vec::new()).map(Next::Done);
            }
            Command::Demo { active, yes } => {
                let demo = demo::prepare(client.env(), &client.engine.converter, active, yes)?;
                return Ok(demo.map_or(Next::Done(0), Next::Demo));
            }
            Command::Report { .. }
            | Command::Drive { .. }
            | Command::Guard { .. }
            | Command::Remind { .. }
            | Command::Work { .. }
            | Command::Acp(_)
            | Command::Reap
            | Command::Mcp { .. } => {
                bail!("that command is for programs, and does not work at this prompt")
            }
            Command::Review { on, base, format, focus } => {
                return self.review(named, on, base, &focus, format);
            }
            Command::Wait(args) => return team::wait(self, named, &args).map(Next::Done),
            Command::Spawn(args) => team::spawn(self, named, args)?,
            Command::Send(args) => team::send(self, &args)?,
            Command::Close(args) => team::close(self, &args)?,
            Command::Sandbox { tested, harnesses } => {
                return demo::serve_tests(client.env(), tested, &harnesses).map(Next::Done);
            }
            Command::Status(format) => self.status(&self.session(named)?, format)?,
            Command::Sessions { limit, format } => {
                let sessions = query::list(client, limit.unwrap_or(usize::MAX))?;
                if format.json { output::json(&sessions)? } else { views::sessions(&sessions)? }
            }
            Command::Log(args) => {
                log::print(client, &log::sessions_to_print(self, named, &args)?, &args)?
            }
            Command::Diff(args) => {
                let session = self.session_to_show(named)?;
                self.warn_of_unread(&session);
                diff::diff(client, &session, &args)?;
            }
            Command::Undo(args) => {
                let session = self.session_of_last_turn(named, !args.common.yes)?;
                undo::undo(client, &session, args)?;
            }
            Command::Redo(args) => {
                undo::redo(client, &self.session_of_last_turn(named, !args.common.yes)?, &args)?;
            }
            Command::Fork { turn, name, worktree, format } => {
                let session = self.session_of_last_turn(named, true)?;
                self.warn_of_unread(&session);
                return self.introduce(
                    session::fork(client, &session, turn, name.as_deref(), worktree)?,
                    format,
                );
            }
            Command::Sync(format) => self.sync(&self.session(named)?, format)?,
            Command::Quarantine { action, format } => {
                quarantine::run(client, &self.session(named)?, action, format.json)?
            }
            Command::SyncMcp(args) => setup::sync_mcp(client.installation(), &args)?,
            Command::SyncMemory(args) => setup::sync_memory(self, named, &args)?,
            Command::Completions { shell } => reference::completions(shell)?,
            Command::Config(format) => setup::config(client, format)?,
            Command::Man => reference::man()?,
            Command::Where(args) => super::location::run(client, args)?,
            Command::Forget { id } => self.forget(&id)?,
        }
        Ok(Next::Done(0))
    }

    pub fn status(&self, session: &Session, format: Format) -> Result<()> {
        let status = query::status(&self.client, session)?;
        if format.json { output::json(&status) } else { views::status(&status) }
    }

    /// Has everyone join a new session, and says where it is.
    pub fn introduce(&self, session: Session, format: Format) -> Result<Next> {
        session::join_all(&self.client.engine, &session)
            .iter()
            .for_each(|warning| output::warn(warning));
        setup::keep_in_step(self.client.installation(), &session);
        if format.json {
            self.status(&session, format)?;
        } else {
            views::introduction(&session)?;
        }
        output::say(&format!("to enter this session: tandem resume {}", session.id));
        Ok(Next::Adopt(session))
    }
}
