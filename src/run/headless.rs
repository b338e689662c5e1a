//! Running a harness for one prompt: its streams, its answer, and scratch replicas to run it on.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::process::Command;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::own_server;
use super::stall::StallWatch;
use crate::config::Handover;
use crate::conversation::Event;
use crate::conversation::cut_middle;
use crate::harness::{Cause, DRIVE_FAILED, Failure, Launch, Program, Turn};
use crate::participant::Participant;
use crate::problem::{self, Problem};
use crate::programs;
use crate::session::Client;
use crate::store::{Content, Provenance};
use crate::store::{Replica, Session, State};
use crate::sync::Engine;
use crate::sync::{self, Filling, Lease, Purpose, Targets, Watched};
use crate::terminal::Ended;

/// What a harness has printed at the end of a turn.
pub type Answer = Content<Event>;

/// The provider ended the turn.
#[derive(Debug, derive_more::Display)]
#[display("{participant} did not answer: {failure}")]
pub struct Unanswered {
    pub participant: Participant,
    pub failure: Failure,
}

/// The harness ended for a reason of its own.
#[derive(Debug, derive_more::Display)]
#[display("{participant} ended with exit code {}\n{last_words}", ended.code)]
pub struct Crashed {
    participant: Participant,
    ended: Ended,
    last_words: String,
}

impl Crashed {
    /// Whether someone has ended it, or tandem, by a signal.
    pub fn was_stopped(&self) -> bool {
        let signal = i32::from(self.ended.code) - 128;
        self.ended.terminated
            || [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGTERM].contains(&signal)
    }
}

/// How a headless harness has ended, and what it has printed.
pub struct Output {
    started_at: Timestamp,
    pub ended: Ended,
    /// tandem has ended it, since it went on running after a lasting failure.
    has_stalled: bool,
    stdout: String,
    stderr: String,
}

/// Runs the harness for one prompt. Its streams are unnamed files: no pipe can fill up, or be held
/// open by a stray process. `run` is given the command, the file for its stderr, and a function to
/// poll for whether to end the harness.
pub fn converse(
    program: &Program,
    replica: &Replica,
    prompt: &str,
    run: impl FnOnce(Command, &File, &mut dyn FnMut() -> bool) -> Result<Ended>,
) -> Result<Output> {
    let participant = replica.participant;
    (participant.spec().check_prompt)(prompt)?;
    let scratch_file = || tempfile::tempfile().context("cannot create a temporary file");
    let mut stdin = scratch_file()?;
    let stdout = scratch_file()?;
    let stderr = scratch_file()?;
    stdin
        .write_all(prompt.as_bytes())
        .and_then(|()| stdin.rewind())
        .context("cannot write a temporary file")?;
    let launch = Launch { is_one_turn: true, ..Launch::default() };
    let mut command = participant.harness.launch(program, &replica.native, launch)?.command;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let started_at = Timestamp::now();
    let mut watch = StallWatch::new(replica)?;
    let mut has_stalled = false;
    let ended = run(command, &stderr, &mut || {
        has_stalled = has_stalled || watch.is_stalled();
        has_stalled
    })?;
    let text_of = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        anyhow::Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
    };
    let stdout = text_of(stdout)?;
    (participant.spec().check_answer)(prompt, &stdout)?;
    Ok(Output { started_at, ended, has_stalled, stdout, stderr: text_of(stderr)? })
}

fn interrupted(cause: String) -> Problem {
    Problem::new(problem::Kind::Interrupted, cause)
}

pub fn answer(client: &Client, replica: &Replica, output: &Output) -> Result<Answer> {
    let participant = replica.participant;
    let provenance = Provenance::by(participant, replica.conversation);
    let mut transcript = replica.open()?;
    transcript.findings().try_for_each(|decoded| decoded.map(drop))?;
    match (output.ended.code, transcript.turn()) {
        _ if output.ended.interrupted => {
            bail!(interrupted(format!(
                "{participant} was interrupted; what it did until then is kept"
            )))
        }
        (_, Turn::Failed(failure)) if output.has_stalled => {
            bail!(Unanswered { participant, failure: failure.clone() })
        }
        (0, Turn::Running) if output.stdout.is_empty() => {
            bail!(interrupted(format!("{participant} was interrupted")))
        }
        // The model was told to wrap up, and did.
        (0, Turn::Failed(limit)) if limit.is_lasting() && limit.at > Some(output.started_at) => {
            let last_words = client.show(provenance.answer(&output.stdout))?;
            let message = format!("{}. Its last words:\n{last_words}", limit.message);
            bail!(Unanswered { participant, failure: Failure { message, ..limit.clone() } })
        }
        // What Copilot prints for a refusal is no answer.
        (0, Turn::Failed(failure))
            if (output.stdout.is_empty() || failure.cause == Cause::Policy)
                && failure.at > Some(output.started_at) =>
        {
            bail!(Unanswered { participant, failure: failure.clone() })
        }
        (0, _) => Ok(provenance.answer(&output.stdout)),
        (DRIVE_FAILED, _) if let Ok(failure) = serde_json::from_str::<Failure>(&output.stdout) => {
            programs::limits(client.store(), participant).note_failure(&failure)?;
            bail!(Unanswered { participant, failure })
        }
        (_, Turn::Failed(failure)) => {
            bail!(Unanswered { participant, failure: failure.clone() })
        }
        _ => {
            let printed = [&*output.stderr, &*output.stdout].join("\n");
            let printed = client.show(provenance.note(printed.trim_matches('\n')))?;
            let said = Vec::from_iter(printed.lines());
            let mut last_words = said[said.len().saturating_sub(8)..].join("\n");
            // A harness may have repeated the whole prompt.
            cut_middle(&mut last_words, 2000, "this is how its output ended");
            bail!(Crashed { participant, ended: output.ended, last_words })
        }
    }
}

/// Runs `work` on a throwaway native session that has the conversation, so that no setting
/// sticks to a real one.
pub fn with_scratch<T>(
    engine: &Engine,
    session: &Session,
    program: &Program,
    participant: Participant,
    filling: &Filling,
    work: impl FnOnce(&Replica, Watched) -> Result<T>,
) -> Result<T> {
    let remove = |scratch: &Replica| {
        participant.harness.remove(program, &scratch.native)?;
        sync::remove_locks(engine.store(), &scratch.native.id);
        engine.store().delete_replica(scratch.id)
    };
    let is_abandoned = |replica: &Replica| {
        replica.state.is_scratch()
            && replica.participant == participant
            && !Lease::is_named_taken(engine.store(), &replica.native.id)
    };
    // Only the holder of this lease may reuse an id. So only it removes others' replicas, or one
    // might remove a new native session in the belief that it is the old one of that id.
    let first =
        Lease::take_named(engine.store(), &format!("{}.scratch.{participant}", session.id))?;
    let mut purpose = Purpose::FurtherScratch;
    if first.is_some() {
        purpose = Purpose::Scratch;
        for abandoned in engine.store().replicas_of(&session.id)?.into_iter().filter(is_abandoned) {
            // It is tried again next time, and is no reason to refuse this question.
            let _ = remove(&abandoned);
        }
    }
    // A colleague or a reviewer may have no shell either, and so no way to what a stub stands for.
    let needs_all = engine.config().handover == Handover::Light
        && !own_server::can_fetch(&engine.installation, session, participant)?;
    let native = sync::create_native(engine, session, participant, purpose, program)?;
    let lease =
        Lease::take_named(engine.store(), &native.id)?.context("the scratch session is in use")?;
    let mut scratch =
        engine.store().add_replica(session.conversation, participant, &native, State::SCRATCH)?;
    scratch.read.repeated.clone_from(&filling.repeated);
    scratch.context.scratch_prefix = filling.cached_prefix;
    scratch.context.chosen_handover = needs_all.then_some(Handover::Full);
    engine.store().save_replica(&scratch)?;
    let synced = sync::sync(engine, &session.id, filling.goal(Targets::Scratch(scratch.id)));
    let result = synced.and_then(|report| report.complete_for(participant)).and_then(|_| {
        work(
            &engine.store().replica(scratch.id)?,
            Watched { session: session.id.clone(), participant, native, lease },
        )
    });
    let _ = remove(&scratch);
    result
}
