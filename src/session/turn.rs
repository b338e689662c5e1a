//! One turn with no interface: `run --on`, and the check of `doctor --live`.

use anyhow::{Context, Result, ensure};

use super::headless::{Output, answer, converse, with_scratch};
use super::recorder::Recorder;
use super::tool_news::ToolNews;
use super::{claim, consult, ensure_takes_part, working_state};
use crate::harness::{Access, Program};
use crate::host::Host;
use crate::participant::Participant;
use crate::store::{Checkpoint, Session, Span};
use crate::sync::{self, Goal, Lease, News, Report, Targets, Watched, Watcher};
use crate::{setup, terminal};

/// Keeps the call of `doctor --live` small.
const LIVE_BUDGET: u64 = 4000;
const LIVE_PROMPT: &str = "This is a connection check. Use no tools, and reply with only: OK";

#[derive(Clone, Copy)]
pub struct TurnRequest<'a> {
    pub participant: Participant,
    pub prompt: &'a str,
    pub is_read_only: bool,
    /// At a limit or in an outage, another harness takes the turn up.
    pub may_fail_over: bool,
    /// If all are limited then, it waits for the first reset.
    pub may_wait: bool,
    /// Told of the start, and of each tool that the model has used, in one line.
    pub on_progress: fn(&str),
}

pub struct TurnOutcome {
    /// The one that was asked last.
    pub participant: Participant,
    pub answer: Result<String>,
    /// tandem was told to end meanwhile.
    pub is_terminated: bool,
    /// The sync that took the turn to the other harnesses.
    pub report: Report,
}

pub(super) fn take_turn(
    host: &Host,
    session: &Session,
    request: &TurnRequest,
) -> Result<TurnOutcome> {
    let TurnRequest { participant, prompt, .. } = *request;
    ensure!(!prompt.trim().is_empty(), "the prompt is empty");
    ensure_takes_part(host, session, participant)?;
    let mut program = host.program_in(participant, session)?;
    let mut notes =
        if request.is_read_only { Vec::new() } else { setup::keep_in_step(host, session.folder()) };
    notes.extend(setup::supply(host, session, participant, &mut program));
    notes.iter().for_each(|sentence| (request.on_progress)(sentence));
    let earlier_turns = host.store.turn_count(&session.id)?;
    let (answer, ended) = if request.is_read_only {
        participant.consulting()?.confine(&mut program, Access::Read)?;
        with_scratch(host, session, &program, participant, None, |scratch, watched| {
            if consult::is_called_from(host, session) {
                let output = converse(
                    participant,
                    &program,
                    &watched.native,
                    prompt,
                    terminal::run_headless,
                )?;
                return Ok((answer(host, scratch, &output), output.ended));
            }
            let targets = Targets::ReadScratch(scratch.id);
            let tools = ToolNews::from_now(host, &watched, request.on_progress)?;
            let (output, _lease) =
                watch_turn(host, &program, watched, targets, request, &tools, None)?;
            sync::take_in_scratch(host, scratch)?;
            let span = Span { after: Some(String::new()), ..Span::default() };
            if let Some((turn, _)) =
                host.store.replica(scratch.id)?.read.turn.filter(|it| it.0 > earlier_turns)
            {
                host.store.put_checkpoint(
                    &session.id,
                    turn,
                    &Checkpoint { span, is_late: false },
                )?;
            }
            tools.tell(host);
            Ok((answer(host, &host.store.replica(scratch.id)?, &output), output.ended))
        })?
    } else {
        consult::register_server(host, participant, &mut program);
        // What fails for the others is told by the sync after the turn.
        let (watched, _) = claim(host, session, participant, "")?;
        working_state::lift(host, session, participant, &mut program)?;
        let mark = |is_headless| {
            sync::update_replica(host, &session.id, participant, |it| {
                it.read.is_headless = is_headless
            })
        };
        mark(true)?;
        let tools = ToolNews::from_now(host, &watched, request.on_progress)?;
        let recorder = Recorder::start(host, request.on_progress)?;
        recorder.expect(&session.id);
        recorder.wait();
        let (output, _lease) = watch_turn(
            host,
            &program,
            watched,
            Targets::All,
            request,
            &tools,
            Some(recorder.clone()),
        )?;
        sync::sync(host, &session.id, Goal::reading())?;
        recorder.look(&session.id, participant, false);
        recorder.wait();
        mark(false)?;
        tools.tell(host);
        let replica =
            host.store.replica_in(&session.id, participant)?.context("the replica has gone")?;
        (answer(host, &replica, &output), output.ended)
    };
    host.store.note_use(&session.id, host.store.session(&session.id)?.active)?;
    let report = sync::sync(host, &session.id, Goal::default())?;
    Ok(TurnOutcome { participant, answer, is_terminated: ended.terminated, report })
}

/// Asks the real model a trivial question, in a way that adds nothing to the conversation.
pub fn check_live(host: &Host, session: &Session, participant: Participant) -> Result<String> {
    let mut program = host.program_in(participant, session)?;
    participant.consulting()?.confine(&mut program, Access::Read)?;
    with_scratch(host, session, &program, participant, Some(LIVE_BUDGET), |scratch, watched| {
        let output =
            converse(participant, &program, &watched.native, LIVE_PROMPT, terminal::run_headless)?;
        answer(host, scratch, &output)
    })
}

/// Runs the turn while a watcher syncs it, and returns with the lease still held.
fn watch_turn(
    host: &Host,
    program: &Program,
    watched: Watched,
    targets: Targets,
    request: &TurnRequest,
    tools: &ToolNews,
    recorder: Option<Recorder>,
) -> Result<(Output, Lease)> {
    let TurnRequest { participant, prompt, on_progress, .. } = *request;
    on_progress(&format!("asking {participant}…"));
    let native = watched.native.clone();
    let tools = tools.clone();
    let after_sync = move |host: &Host, news: News| {
        tools.tell(host);
        recorder.iter().for_each(|it| it.look(&news.session, participant, true));
    };
    let watcher = Watcher::start(host, watched, targets, Box::new(after_sync))?;
    let output = converse(participant, program, &native, prompt, terminal::run_headless);
    let lease = watcher.stop()?.lease;
    Ok((output?, lease))
}
