//! Carries out a parsed command, whether it came from the command line or from the prompt.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::args::{Command, RunArgs};
use super::context::{Commands, prompt_from};
use super::options::Format;
use super::output::{self, counted, local_time};
use super::{demo, diff, doctor, log, reference, setup, team, undo, views};
use crate::access::Audience;
use crate::host::Host;
use crate::participant::Participant;
use crate::platform::git::Git;
use crate::query;
use crate::run;
use crate::run::{Review, TurnOutcome, TurnRequest};
use crate::session::{self, Blocker, Candidate, RemoteSwitch, Source};
use crate::store::Provenance;
use crate::store::Session;
use crate::sync::{Report, written_masks};

/// What is left to do after a command.
pub enum Next {
    Done(u8),
    /// The session is new, and a shell takes it for its own.
    Adopt(Session),
    /// A shell enters the session; the command line has done its part.
    Switched(Session),
    Enter(Session, Vec<String>),
    /// Enters it with a first prompt.
    Continue(Session, String),
    Demo(Box<demo::Demo>),
    /// tandem was told to end.
    Terminate,
}

impl Commands {
    /// `named` is the value of `--session`.
    pub fn execute(&self, command: Command, named: Option<&str>) -> Result<Next> {
        let host = &self.host;
        match command {
            Command::New { active, name, format } => {
                self.check_all()?;
                let active = host.named(active.as_deref())?;
                return self.introduce(session::pair(host, active, name.as_deref(), true)?, format);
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
            Command::Continue { harness } => return self.take_up(named, harness.as_deref()),
            Command::Search { words, format } => return self.search(&words, format),
            Command::Rename { name, format } => self.rename(named, &name, format)?,
            Command::Move { folder, format } => self.move_to(named, &folder, format)?,
            Command::Export(args) => self.export(named, &args)?,
            Command::Names => self.names().iter().try_for_each(output::line)?,
            Command::Switch { harness, format } => {
                let session = self.session_to_change(named)?;
                return self.switch(&session, host.named(harness.as_deref())?, format);
            }
            Command::Run(args) => return self.run(named, &args),
            Command::Doctor(args) => {
                return doctor::run(self, named, &args, Vec::new()).map(Next::Done);
            }
            Command::Demo { active, yes } => {
                let demo = demo::prepare(&host.env, &host.converter, active, yes)?;
                return Ok(demo.map_or(Next::Done(0), Next::Demo));
            }
            Command::Report { .. }
            | Command::Drive { .. }
            | Command::Guard { .. }
            | Command::Work { .. }
            | Command::Mcp { .. } => {
                bail!("that command is for programs, and does not work at this prompt")
            }
            Command::Review { on, mut base, format, focus } => {
                let session = self.session_of_last_turn(named, true)?;
                if base.is_none()
                    && output::is_interactive()
                    && let Some(branch) =
                        run::base_branch(&Git { env: &host.env, folder: session.folder() })
                {
                    let question =
                        format!("Nothing is uncommitted. Review this branch against {branch}?");
                    base = output::confirm(&question)?.then(|| branch.to_owned());
                }
                let review =
                    Review { on, base, focus: Some(focus.join(" ")).filter(|it| !it.is_empty()) };
                let outcome = run::review(host, &session, &review, output::progress)?;
                return conclude(&self.host, &session, outcome, format);
            }
            Command::Wait(args) => return team::wait(self, named, &args).map(Next::Done),
            Command::Spawn(args) => team::spawn(self, named, args)?,
            Command::Send(args) => team::send(self, &args)?,
            Command::Close(args) => team::close(self, &args)?,
            Command::Sandbox { tested, harnesses } => {
                return demo::serve_tests(&host.env, tested, &harnesses).map(Next::Done);
            }
            Command::Status(format) => self.status(&self.session(named)?, format)?,
            Command::Sessions { limit, format } => {
                let sessions = query::list(host, limit.unwrap_or(usize::MAX))?;
                if format.json { output::json(&sessions)? } else { views::sessions(&sessions)? }
            }
            Command::Log(args) => {
                let is_chosen = named.is_some() || self.chosen.is_some();
                let is_everywhere = args.all || (args.grep.is_some() && !is_chosen);
                let sessions = if is_everywhere {
                    host.store.sessions()?
                } else {
                    vec![self.session_to_show(named)?]
                };
                let sessions: Vec<_> =
                    sessions.into_iter().filter(|it| host.ensure_may_read(it).is_ok()).collect();
                log::print(host, &sessions, &args)?;
            }
            Command::Diff(args) => {
                let session = self.session_to_show(named)?;
                self.warn_of_unread(&session);
                diff::diff(host, &session, &args)?;
            }
            Command::Undo(args) => {
                let session = self.session_of_last_turn(named, !args.common.yes)?;
                undo::undo(host, &session, args)?;
            }
            Command::Redo(args) => {
                undo::redo(host, &self.session_of_last_turn(named, !args.common.yes)?, &args)?;
            }
            Command::Fork { turn, name, worktree, format } => {
                let session = self.session_of_last_turn(named, true)?;
                self.warn_of_unread(&session);
                return self.introduce(
                    session::fork(host, &session, turn, name.as_deref(), worktree)?,
                    format,
                );
            }
            Command::Sync(format) => self.sync(&self.session(named)?, format)?,
            Command::Quarantine { action, format } => {
                doctor::quarantine(host, &self.session(named)?, action, format.json)?
            }
            Command::SyncMcp(args) => setup::sync_mcp(host, &args)?,
            Command::SyncMemory(args) => setup::sync_memory(self, named, &args)?,
            Command::Completions { shell } => reference::completions(shell)?,
            Command::Config(format) => setup::config(host, format)?,
            Command::Man => reference::man()?,
            Command::Where(args) => super::location::run(host, args)?,
            Command::Forget { id } => self.forget(&id)?,
        }
        Ok(Next::Done(0))
    }

    pub fn status(&self, session: &Session, format: Format) -> Result<()> {
        let status = query::status(&self.host, session)?;
        if format.json { output::json(&status) } else { views::status(&status) }
    }

    fn introduce(&self, session: Session, format: Format) -> Result<Next> {
        session::join_all(&self.host, &session).iter().for_each(|warning| output::warn(warning));
        setup::keep_in_step(&self.host, &session);
        self.status(&session, format)?;
        output::say(&format!("\nto enter this session: tandem resume {}", session.id));
        Ok(Next::Adopt(session))
    }

    fn import(&self, source: Option<&str>, name: Option<&str>, format: Format) -> Result<Next> {
        self.check_all()?;
        let source = match source {
            Some(word) => Source::Named(word),
            None => Source::Chosen(Box::new(pick(
                session::candidates(&self.host, &self.host.env.cwd)?,
                !format.json && output::is_interactive(),
            )?)),
        };
        let (session, report) = session::import(&self.host, source, name)?;
        tell(&report);
        let report = report.complete_for(session.active);
        views::problems(
            &report.with_context(|| format!("imported as {}, but not synced", session.id))?,
        );
        self.introduce(session, format)
    }

    /// These are no failure of the command, so they stay out of its report.
    fn warn_of_written_masks(&self, session: &Session) -> Result<()> {
        for warning in written_masks::take_warnings(&self.host, &session.id)? {
            output::warn(&warning);
        }
        Ok(())
    }

    fn sync(&self, session: &Session, format: Format) -> Result<()> {
        self.warn_of_absences(Some(session))?;
        let report = session::catch_up(&self.host, session)?;
        self.warn_of_written_masks(session)?;
        if !report.failures.is_empty() || !report.warnings.is_empty() {
            tell(&report);
            bail!(report.problems().collect::<Vec<_>>().join("\n"));
        }
        let quarantined = self.host.store.quarantine_count(&session.id)?;
        if format.json {
            return output::json(
                &json!({ "id": session.id, "deliveries": report.deliveries, "quarantined": quarantined }),
            );
        }
        let sentences: Vec<String> = report.deliveries.iter().flat_map(views::delivery).collect();
        for participant in self.host.participants_in(session)? {
            if self.host.store.current_replica(session.conversation, participant)?.is_none() {
                output::say(&format!("{participant} gets the conversation when it is first used"));
            }
        }
        if quarantined > 0 {
            let records = counted(quarantined, "record");
            output::warn(&format!("{records} in quarantine; see `tandem quarantine`"));
        }
        output::line(if sentences.is_empty() { "up to date".into() } else { sentences.join("\n") })
    }

    fn switch(&self, session: &Session, to: Option<Participant>, format: Format) -> Result<Next> {
        if let Some(switch) = session::switch_running(&self.host, session, to)? {
            let RemoteSwitch { to, waits_for, warning, skipped } = switch;
            skipped.iter().for_each(|why| output::warn(why));
            let sentence = match waits_for {
                None => format!("{to} is active in the terminal that runs this session"),
                Some(Blocker::Turn) => format!("armed: {to} takes over when the turn ends"),
                Some(Blocker::Draft) if let Some(warning) = warning => {
                    format!("armed: {warning}; the same command again goes to {to} anyway")
                }
                Some(Blocker::Draft) => {
                    format!("armed: {to} takes over once the unsent draft is sent or cleared")
                }
            };
            if format.json {
                output::say(&sentence);
                self.status(session, format)?;
            } else {
                output::line(sentence)?;
            }
            return Ok(Next::Done(0));
        }
        let handover = session::switch(&self.host, session, to)?;
        self.warn_of_absences(Some(session))?;
        views::problems(&handover.report);
        self.warn_of_written_masks(session)?;
        let session = self.host.store.session(&session.id)?;
        let is_held_up = handover.report.deliveries.iter().any(|to| to.pending_events > 0);
        for mut to in handover.report.deliveries {
            to.summarised_turns = None;
            // The total below covers what was delivered just now.
            to.events = 0;
            views::delivery(&to).iter().for_each(|sentence| output::say(sentence));
        }
        let (active, new) = (session.active, counted(handover.new_turns, "turn"));
        if let Some(turns) = handover.summarised_turns {
            output::say(&views::summarised(active.name(), turns));
        }
        if format.json {
            self.status(&session, format)?;
        } else if is_held_up {
            output::line(format!("{active} is active, and gets the rest once it has been left"))?;
        } else {
            output::line(format!("{active} is active, with {new} new to it"))?;
        }
        Ok(Next::Switched(session))
    }

    /// `continue`, where there is no terminal for an interface.
    pub fn take_turn(
        &self,
        session: &Session,
        participant: Participant,
        prompt: &str,
    ) -> Result<Next> {
        let request = TurnRequest {
            participant,
            prompt,
            is_read_only: session.restriction.is_some(),
            may_fail_over: false,
            may_wait: false,
            on_progress: output::progress,
        };
        conclude(
            &self.host,
            session,
            run::run_turn(&self.host, session, &request)?,
            Format { json: false },
        )
    }

    fn run(&self, named: Option<&str>, args: &RunArgs) -> Result<Next> {
        let prompt = prompt_from(&args.prompt)?;
        let session = self.session_to_change(named)?;
        let participant = self.host.participant(&args.on)?;
        self.check_programs(&[participant])?;
        self.warn_of_absences(Some(&session))?;
        let request = TurnRequest {
            participant,
            prompt: &prompt,
            is_read_only: args.read_only,
            may_fail_over: args.failover,
            may_wait: args.wait || self.host.config.waits_for_reset,
            on_progress: output::progress,
        };
        conclude(&self.host, &session, run::run_turn(&self.host, &session, &request)?, args.format)
    }
}

fn conclude(host: &Host, session: &Session, outcome: TurnOutcome, format: Format) -> Result<Next> {
    views::trouble(&outcome.report);
    if outcome.is_terminated {
        return Ok(Next::Terminate);
    }
    // An error may quote the harness or its provider.
    let answer = match outcome.answer {
        Ok(answer) => host.show(answer)?,
        Err(error) if host.reader == Audience::User => return Err(error),
        Err(error) => {
            let provenance = Provenance::by(outcome.participant, session.conversation);
            bail!(host.show(provenance.note(&format!("{error:#}")))?)
        }
    };
    if format.json {
        output::json(
            &json!({ "id": session.id, "harness": outcome.participant.name(), "answer": answer }),
        )?;
    } else {
        output::verbatim(answer.as_bytes())?;
    }
    Ok(Next::Done(u8::from(outcome.report.has_failed(outcome.participant))))
}

/// Tells on stderr what a sync delivered.
pub fn tell(report: &Report) {
    report.deliveries.iter().flat_map(views::delivery).for_each(|sentence| output::say(&sentence));
}

fn pick(mut candidates: Vec<Candidate>, may_ask: bool) -> Result<Candidate> {
    ensure!(
        !candidates.is_empty(),
        "this folder has no native session; name one by its id or its file"
    );
    if candidates.len() == 1 || !may_ask {
        return Ok(candidates.remove(0));
    }
    for (index, Candidate { stored, modified, title }) in candidates.iter().enumerate() {
        let participant = stored.participant;
        let time = local_time(Timestamp::try_from(*modified).unwrap_or_default());
        output::say(&format!("{:>3}  {time}  {participant:<8}  {title}", index + 1));
    }
    loop {
        let Some(answer) = output::ask("import which? [1] ")? else {
            bail!("nothing was imported")
        };
        match if answer.is_empty() { Ok(1) } else { answer.parse::<usize>() } {
            Ok(number) if (1..=candidates.len()).contains(&number) => {
                return Ok(candidates.remove(number - 1));
            }
            _ => output::say(&format!("type a number from 1 to {}", candidates.len())),
        }
    }
}
