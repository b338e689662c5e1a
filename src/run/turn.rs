//! One turn with no interface: `run --on`, and the check of `doctor --live`.

use anyhow::{Context, Result, ensure};

use super::attempt::{self, Attempt};
use super::headless::{Answer, Output, answer, converse, with_scratch};
use super::launch::{self, Prepared, Purpose};
use super::second_try::Headless;
use super::tool_news::ToolNews;
use super::{claim, silence, tokens, working_state};
use crate::checkpoint::Recorder;
use crate::harness::{Program, Tokens};
use crate::participant::Participant;
use crate::problem::Problem;
use crate::session::Client;
use crate::session::announce_turn;
use crate::session::caller;
use crate::session::ensure_takes_part;
use crate::session::roster;
use crate::store::{Checkpoint, Replica, Seq, Session, Span};
use crate::sync::Engine;
use crate::sync::{self, Filling, Goal, Lease, News, Report, Targets, Watched, Watcher};
use crate::terminal;

/// Keeps the call of `doctor --live` small.
const LIVE_BUDGET: u64 = 4000;
const LIVE_PROMPT: &str = "This is a connection check. Use no tools, and reply with only: OK";

#[derive(Clone, Copy)]
pub struct TurnRequest<'a> {
    pub participant: Participant,
    pub prompt: &'a str,
    pub is_read_only: bool,
    /// The model for this turn alone, as the harness names it.
    pub model: Option<&'a str>,
    /// At a limit or in an outage, another harness takes the turn up.
    pub may_fail_over: bool,
    /// If every participant is limited, the failover waits for the first reset.
    pub may_wait: bool,
    /// Is called with one line when the harness starts, and with one for each tool that its model uses.
    pub on_progress: fn(&str),
}

pub struct TurnOutcome {
    /// The participant that was asked last, which after a failover is not the one in the request.
    pub participant: Participant,
    pub answer: Result<Answer>,
    /// What that participant's harness has recorded for the turn, if anything.
    pub tokens: Option<Tokens>,
    /// tandem was told to end meanwhile.
    pub is_terminated: bool,
    /// The sync that took the turn to the other harnesses.
    pub report: Report,
}

pub(super) fn take_turn(
    client: &Client,
    session: &Session,
    request: &TurnRequest,
) -> Result<TurnOutcome> {
    let TurnRequest { participant, prompt, .. } = *request;
    ensure!(!prompt.trim().is_empty(), Problem::invalid("the prompt is empty"));
    ensure_takes_part(client, session, participant)?;
    let earlier_exclusions = roster::exclusions(client, session)?;
    let choice = request.model.map(|model| ModelChoice::make(client, session, request, model));
    let choice = choice.transpose()?;
    let purpose = if request.is_read_only { Purpose::ReadOnlyTurn } else { Purpose::Turn };
    let Prepared { program, notes } = launch::prepare(client, session, participant, purpose)?;
    notes.iter().for_each(|sentence| (request.on_progress)(sentence));
    let mut taking = Taking {
        client,
        session,
        request,
        program,
        has_run: false,
        is_terminated: false,
        unsaved_warning: None,
        tokens: None,
    };
    let is_apart = request.is_read_only || choice.is_some();
    let answer = if is_apart { taking.on_scratch() } else { taking.on_own_side() };
    drop(choice);
    let answer = match answer {
        Err(error) if !taking.has_run => return Err(error),
        answer => answer,
    };
    client.store().note_use(&session.id, client.store().session(&session.id)?.active)?;
    let mut report = sync::sync(&client.engine, &session.id, Goal::default())?;
    announce_turn(client.installation(), session);
    report.warnings.extend(taking.unsaved_warning);
    let exclusions = roster::exclusions(client, &client.store().session(&session.id)?)?;
    report.warnings.extend(exclusions.into_iter().filter(|it| !earlier_exclusions.contains(it)));
    report.warnings.extend(sync::written_masks::take_warnings(
        client.store(),
        client.reader,
        &session.id,
    )?);
    let Taking { is_terminated, tokens, .. } = taking;
    Ok(TurnOutcome { participant, answer, tokens, is_terminated, report })
}

/// A model for one turn, until this is dropped. Every harness resumes a session with its last model,
/// so that turn is taken in a scratch replica.
struct ModelChoice {
    participant: Participant,
    /// Keeps the harness from being open on its own side, where it would not see the files change.
    _own_side: Option<Watched>,
}

impl ModelChoice {
    fn make(
        client: &Client,
        session: &Session,
        request: &TurnRequest,
        model: &str,
    ) -> Result<Self> {
        let participant = request.participant;
        let mut own_side = None;
        // This comes first, since a side that is made now must not be made for that model.
        if !request.is_read_only {
            own_side = Some(claim(client, session, participant, "", &Filling::default())?.0);
        }
        let option = participant.spec().flags.grammar.model.first();
        let option = option.with_context(|| format!("{participant} cannot be told its model"))?;
        participant.give_args(&[(*option).to_owned(), model.to_owned()])?;
        Ok(Self { participant, _own_side: own_side })
    }
}

impl Drop for ModelChoice {
    fn drop(&mut self) {
        // No arguments are never refused.
        let _ = self.participant.give_args(&[]);
    }
}

/// A turn in the course of its one or two tries.
struct Taking<'a> {
    client: &'a Client,
    session: &'a Session,
    request: &'a TurnRequest<'a>,
    program: Program,
    /// The harness has been started, and has ended.
    has_run: bool,
    is_terminated: bool,
    /// Set if the harness has answered, but the journal has not got the turn.
    unsaved_warning: Option<String>,
    tokens: Option<Tokens>,
}

impl<'a> Taking<'a> {
    fn headless(&self) -> Headless<'a> {
        let TurnRequest { participant, prompt, ref on_progress, .. } = *self.request;
        Headless { client: self.client, session: self.session, participant, prompt, on_progress }
    }

    fn on_own_side(&mut self) -> Result<Answer> {
        let Self { client, session, request, .. } = *self;
        let participant = request.participant;
        let recorder = Recorder::start(client.installation(), request.on_progress)?;
        let set_headless = |is_headless| {
            sync::update_replica(client.store(), &session.id, participant, |it| {
                it.read.is_headless = is_headless
            })
        };
        // What fails for the others is told by the sync after the turn.
        let (answer, _report) = self.headless().on_own_side(&mut |replica, watched, prompt| {
            let mut program = self.program.clone();
            working_state::lift(client.store(), session, participant, &mut program)?;
            set_headless(true)?;
            let start = client.store().head(replica.conversation)?;
            let tools =
                ToolNews::from_now(client.store(), client.reader, &watched, request.on_progress)?;
            recorder.expect(&session.id);
            recorder.wait();
            let (output, _lease) = self.watch(
                &program,
                watched,
                Targets::All,
                prompt,
                &tools,
                Some(recorder.clone()),
            )?;
            sync::sync(&client.engine, &session.id, Goal::reading())?;
            recorder.look(&session.id, participant, false);
            recorder.wait();
            set_headless(false)?;
            tools.tell(&client.engine);
            let replica =
                client.store().replica_in(&session.id, participant)?.with_context(Replica::gone)?;
            self.conclude(&replica, start, prompt, &output)
        })?;
        answer
    }

    fn on_scratch(&mut self) -> Result<Answer> {
        let Self { client, session, request, .. } = *self;
        let program = self.program.clone();
        let earlier_turns = client.store().turn_count(&session.id)?;
        let mut recorder = None;
        if !request.is_read_only {
            recorder = Some(Recorder::start(client.installation(), request.on_progress)?);
        }
        self.headless().on_scratch(&program, &mut |scratch, watched, prompt| {
            if request.is_read_only && caller::is_called_from(client, session) {
                let output = self.converse(&program, scratch, prompt)?;
                return answer(client, scratch, &output);
            }
            let start = client.store().head(scratch.conversation)?;
            let targets = Targets::ReadScratch(scratch.id);
            let tools =
                ToolNews::from_now(client.store(), client.reader, &watched, request.on_progress)?;
            if let Some(recorder) = &recorder {
                recorder.expect(&session.id);
                recorder.wait();
            }
            let (output, _lease) =
                self.watch(&program, watched, targets, prompt, &tools, recorder.clone())?;
            sync::take_in_scratch(&client.engine, scratch)?;
            let scratch = client.store().replica(scratch.id)?;
            if let Some(recorder) = &recorder {
                recorder.look(&session.id, request.participant, false);
                recorder.wait();
            } else if let Some((turn, _)) = scratch.read.turn.filter(|it| it.0 > earlier_turns) {
                let checkpoint =
                    Checkpoint { span: Span::without_files(), ..Checkpoint::default() };
                client.store().put_checkpoint(&session.id, turn, &checkpoint)?;
            }
            tools.tell(&client.engine);
            self.conclude(&scratch, start, prompt, &output)
        })
    }

    /// Runs the turn while a watcher syncs it, and returns with the lease still held.
    fn watch(
        &mut self,
        program: &Program,
        watched: Watched,
        targets: Targets,
        prompt: &str,
        tools: &ToolNews,
        recorder: Option<Recorder>,
    ) -> Result<(Output, Lease)> {
        let participant = self.request.participant;
        (self.request.on_progress)(&format!("asking {participant}…"));
        let replica = self.client.store().replica_with_native_id(&watched.native.id)?;
        let replica = replica.with_context(Replica::gone)?;
        let tools = tools.clone();
        let after_sync = move |engine: &Engine, news: News| {
            tools.tell(engine);
            if let Some(recorder) = &recorder {
                recorder.look(&news.session, participant, true);
            }
        };
        let watcher = Watcher::start(&self.client.engine, watched, targets, Box::new(after_sync))?;
        let output = self.converse(program, &replica, prompt);
        let lease = watcher.stop()?.lease;
        Ok((output?, lease))
    }

    fn converse(&mut self, program: &Program, replica: &Replica, prompt: &str) -> Result<Output> {
        let on_progress = self.request.on_progress;
        let output = converse(program, replica, prompt, |command, errors, should_end| {
            silence::run_and_tell(self.client, replica, command, errors, should_end, on_progress)
        })?;
        self.has_run = true;
        self.tokens = tokens::since(replica);
        self.is_terminated |= output.ended.terminated;
        Ok(output)
    }

    /// Returns the answer, having checked that the journal holds the turn which began after `start`.
    fn conclude(
        &mut self,
        replica: &Replica,
        start: Seq,
        prompt: &str,
        output: &Output,
    ) -> Result<Answer> {
        let answer = answer(self.client, replica, output)?;
        // A harness's own command need not be a turn.
        if prompt.trim_start().starts_with('/') {
            return Ok(answer);
        }
        let attempt = Attempt::since(self.client.store(), replica, start)?;
        if attempt.has_step {
            return Ok(answer);
        }
        let participant = replica.participant;
        ensure!(
            answer.satisfies(|it| !it.message().text.is_empty()) || attempt.events.is_empty(),
            Problem::failed(format!("{participant} ended the turn with no answer"))
                .advise("if its model's window is small, see `context_budget` in the docs")
        );
        self.unsaved_warning = Some(attempt::not_saved(participant, &replica.native));
        Ok(answer)
    }
}

/// Asks the real model a trivial question, in a way that adds nothing to the conversation.
pub fn check_live(client: &Client, session: &Session, participant: Participant) -> Result<Answer> {
    let program = launch::prepare(client, session, participant, Purpose::Check)?.program;
    let filling = Filling { budget: Some(LIVE_BUDGET), ..Filling::default() };
    with_scratch(&client.engine, session, &program, participant, &filling, |scratch, _lease| {
        let output = converse(&program, scratch, LIVE_PROMPT, |command, _errors, should_end| {
            terminal::run_headless(command, should_end)
        })?;
        answer(client, scratch, &output)
    })
}
