//! The commands that take one turn without an interface: `run`, `review`, and `continue` in a pipe.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::args::RunArgs;
use super::commands::Next;
use super::context::{Commands, prompt_from};
use super::options::Format;
use super::{bar, output, views};
use crate::access::Audience;
use crate::diagnostics;
use crate::participant::Participant;
use crate::platform::git::Git;
use crate::problem::Problem;
use crate::programs;
use crate::run::{self, Review, Stated, TurnOutcome, TurnRequest};
use crate::session::{self, Client};
use crate::store::{Provenance, Session, SessionKind};

impl Commands {
    pub fn review(
        &self,
        named: Option<&str>,
        on: Option<String>,
        base: Option<String>,
        focus: &[String],
        format: Format,
    ) -> Result<Next> {
        let review = Review { on, base, focus: Some(focus.join(" ")).filter(|it| !it.is_empty()) };
        if self.find(named)?.is_some() {
            return self.review_in(&self.session_of_last_turn(named, true)?, review, format);
        }
        let first = session::first_participant(self.client.installation())?;
        self.in_new_session(first, SessionKind::User, |it| self.review_in(it, review, format))
    }

    /// Starts a session for one turn, and keeps it only if something is said in it.
    fn in_new_session(
        &self,
        active: Participant,
        kind: SessionKind,
        take_turn: impl FnOnce(&Session) -> Result<Next>,
    ) -> Result<Next> {
        let session = session::start_bare(&self.client, active, kind)?;
        let next = take_turn(&session);
        if let Err(error) = session::forget_if_empty(&self.client.engine, &session) {
            tracing::warn!("an empty session was not removed: {}", diagnostics::cause(&error));
        }
        if self.client.store().session(&session.id).is_ok() {
            output::say(&format!("to continue this new session: tandem resume {}", session.id));
        }
        next
    }

    fn review_in(&self, session: &Session, mut review: Review, format: Format) -> Result<Next> {
        let client = &self.client;
        if review.base.is_none()
            && output::is_interactive()
            && let Some(branch) =
                run::base_branch(&Git { env: client.env(), folder: session.folder() })
            && output::confirm(&format!(
                "Nothing is uncommitted. Review this branch against {branch}?"
            ))?
        {
            review.base = Some(branch.to_owned());
        }
        let outcome = run::review(client, session, &review, output::progress)?;
        conclude(client, session, outcome, format)
    }

    /// `continue` and `switch --build`, where there is no terminal for an interface.
    pub fn take_turn(
        &self,
        session: &Session,
        participant: Participant,
        prompt: &str,
        format: Format,
    ) -> Result<Next> {
        let request = TurnRequest {
            participant,
            prompt,
            is_read_only: session.restriction.is_some(),
            model: None,
            may_fail_over: false,
            may_wait: false,
            on_progress: output::progress,
        };
        conclude(&self.client, session, run::run_turn(&self.client, session, &request)?, format)
    }

    pub fn run(&self, named: Option<&str>, args: &RunArgs) -> Result<Next> {
        ensure!(
            !args.new || named.is_none(),
            Problem::invalid("--new makes a session, and --session names one")
                .advise("give only one")
        );
        let prompt = prompt_from(&args.prompt)?;
        let participant = self.client.store().participant_named(&args.on)?;
        let request = TurnRequest {
            participant,
            prompt: &prompt,
            is_read_only: args.read_only,
            model: args.model.as_deref(),
            may_fail_over: args.failover,
            may_wait: args.wait || self.client.config().waits_for_reset,
            on_progress: output::progress,
        };
        let take_turn = |session: &Session| {
            self.check_programs(&[participant])?;
            self.warn_of_absences(Some(session))?;
            let outcome = run::run_turn(&self.client, session, &request)?;
            conclude(&self.client, session, outcome, args.format)
        };
        if args.new {
            self.in_new_session(participant, SessionKind::Script, take_turn)
        } else if self.find(named)?.is_none() {
            self.in_new_session(participant, SessionKind::User, take_turn)
        } else {
            take_turn(&self.session_to_change(named)?)
        }
    }
}

/// Prints a turn's answer, or fails with its error.
fn conclude(
    client: &Client,
    session: &Session,
    outcome: TurnOutcome,
    format: Format,
) -> Result<Next> {
    views::trouble(&outcome.report);
    // The answer counts for more than this warning, so a failure to look is passed over.
    if let Ok(limits) = programs::limit_status(client.store(), outcome.participant, session)
        && let Some(window) = limits.near_limit()
    {
        output::warn(&bar::near_limit(outcome.participant, window));
    }
    let harness = outcome.participant.name();
    let mut report = json!({ "id": session.id, "harness": harness, "tokens": outcome.tokens });
    // A turn that has failed has cost tokens too, and a script may want to go on in its session.
    if format.json {
        output::json(&report)?;
    } else if let Some(tokens) = outcome.tokens {
        output::progress(&format!("{harness} used {tokens}"));
    }
    if outcome.is_terminated {
        return Ok(Next::Terminate);
    }
    // An error may quote the harness or its provider, so an agent gets it only through the gate.
    let answer = match outcome.answer {
        Ok(answer) => client.show(answer)?,
        Err(error) if client.reader == Audience::User => return Err(error),
        Err(error) => {
            let provenance = Provenance::by(outcome.participant, session.conversation);
            let stated = Stated::of(&error);
            bail!(Stated { message: client.show(provenance.note(&stated.message))?, ..stated })
        }
    };
    if format.json {
        report["answer"] = json!(answer);
        output::json(&report)?;
    } else {
        output::verbatim(answer.as_bytes())?;
    }
    Ok(Next::Done(u8::from(outcome.report.has_failed(outcome.participant))))
}
