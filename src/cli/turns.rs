//! The commands that take one turn without an interface: `run`, `review`, and `continue` in a pipe.

use anyhow::{Result, bail};
use serde_json::json;

use super::args::RunArgs;
use super::commands::Next;
use super::context::{Commands, prompt_from};
use super::options::Format;
use super::{output, views};
use crate::access::Audience;
use crate::participant::Participant;
use crate::platform::git::Git;
use crate::run::{self, Review, TurnOutcome, TurnRequest};
use crate::session::Client;
use crate::store::{Provenance, Session};

impl Commands {
    pub fn review(
        &self,
        named: Option<&str>,
        on: Option<String>,
        mut base: Option<String>,
        focus: &[String],
        format: Format,
    ) -> Result<Next> {
        let client = &self.client;
        let session = self.session_of_last_turn(named, true)?;
        if base.is_none()
            && output::is_interactive()
            && let Some(branch) =
                run::base_branch(&Git { env: client.env(), folder: session.folder() })
            && output::confirm(&format!(
                "Nothing is uncommitted. Review this branch against {branch}?"
            ))?
        {
            base = Some(branch.to_owned());
        }
        let review = Review { on, base, focus: Some(focus.join(" ")).filter(|it| !it.is_empty()) };
        let outcome = run::review(client, &session, &review, output::progress)?;
        conclude(client, &session, outcome, format)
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
            may_fail_over: false,
            may_wait: false,
            on_progress: output::progress,
        };
        conclude(&self.client, session, run::run_turn(&self.client, session, &request)?, format)
    }

    pub fn run(&self, named: Option<&str>, args: &RunArgs) -> Result<Next> {
        let prompt = prompt_from(&args.prompt)?;
        let session = self.session_to_change(named)?;
        let participant = self.client.store().participant_named(&args.on)?;
        self.check_programs(&[participant])?;
        self.warn_of_absences(Some(&session))?;
        let request = TurnRequest {
            participant,
            prompt: &prompt,
            is_read_only: args.read_only,
            may_fail_over: args.failover,
            may_wait: args.wait || self.client.config().waits_for_reset,
            on_progress: output::progress,
        };
        conclude(
            &self.client,
            &session,
            run::run_turn(&self.client, &session, &request)?,
            args.format,
        )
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
    if outcome.is_terminated {
        return Ok(Next::Terminate);
    }
    // An error may quote the harness or its provider, so an agent gets it only through the gate.
    let answer = match outcome.answer {
        Ok(answer) => client.show(answer)?,
        Err(error) if client.reader == Audience::User => return Err(error),
        Err(error) => {
            let provenance = Provenance::by(outcome.participant, session.conversation);
            bail!(client.show(provenance.note(&format!("{error:#}")))?)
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
