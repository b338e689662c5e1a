//! One agent asks another.

mod brief;
mod job;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::CallContext;
use super::headless::{Answer, answer, converse};
use super::launch::{self, Prepared, Purpose};
use super::second_try::Headless;
use crate::access::{Audience, Roster, scope};
use crate::conversation::{Event, Key};
use crate::harness::{Access, Change, Decoded, Found, Program, Tokens};
use crate::participant::Participant;
use crate::problem::Problem;
use crate::programs;
use crate::session::Client;
use crate::session::caller::callers_session;
use crate::session::{control, find, start};
use crate::store::Provenance;
use crate::store::{Replica, Session, SessionKind};
use crate::sync::{self, Goal, Lease};

/// The longest that the `wait` tool may be asked to take.
pub const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct Question<'a> {
    pub participant: Participant,
    pub prompt: &'a str,
    pub session_id: Option<&'a str>,
    pub new_session: bool,
    pub caller_is_read_only: bool,
}

#[derive(Serialize)]
pub struct Reply {
    pub reply: String,
    pub session_id: String,
    /// What the caller should know about the colleague's memory or bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// What the colleague's harness has recorded for the turn, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
}

impl Reply {
    fn noting(self, news: Option<String>) -> Self {
        let note = self.note.into_iter().chain(news).reduce(|old, new| format!("{old} {new}"));
        Self { note, ..self }
    }
}

pub fn tool_name(participant: Participant) -> String {
    format!("ask_{participant}")
}

/// A session by its id or name, or by the id of one of its native sessions.
pub fn named_session(client: &Client, word: &str) -> Result<Session> {
    match client.store().replica_with_native_id(word)? {
        Some(replica) => find(client, Some(&replica.session))?.context("no session was named"),
        None => find(client, Some(word))?.context("no session was named"),
    }
}

pub fn ask(client: &Client, question: &Question, context: CallContext) -> Result<Reply> {
    ensure!(!question.prompt.trim().is_empty(), "the prompt is empty");
    ensure!(
        !(question.new_session && question.session_id.is_some()),
        "give either `session_id` or `new_session`, not both"
    );
    let deadline = Instant::now() + client.config().mcp.timeout;
    let _at_work = control::Running::inherited(client.env()).and_then(|caller| caller.open_call());
    let callers = callers_session(client)?;
    Roster::of_or_here(client.installation(), callers.as_ref())?
        .ensure_may_know(question.participant.name())?;
    let project = callers.as_ref().map_or(&*client.env().cwd, Session::folder).to_owned();
    let call = Call { client, question, context, deadline, project, tokens: Cell::new(None) };
    let session = match question.session_id {
        Some(word) => Some(named_session(client, word)?),
        None => callers,
    };
    match session {
        None => call.ask_pinned(),
        Some(callers) if question.new_session => {
            call.ask_colleague(&call.new_colleague(callers.folder())?)
        }
        Some(session) if session.kind == SessionKind::Colleague => call.ask_colleague(&session),
        Some(session) => call.ask_aside(&session),
    }
}

struct Call<'a> {
    client: &'a Client,
    question: &'a Question<'a>,
    context: CallContext<'a>,
    deadline: Instant,
    /// The caller's project. Nothing outside it may be edited on the caller's behalf.
    project: PathBuf,
    /// What the last try has used.
    tokens: Cell<Option<Tokens>>,
}

impl Call<'_> {
    fn why_read_only(&self, session: &Session) -> Option<&'static str> {
        if self.client.config().mcp.is_read_only {
            Some("`mcp.read_only` is set in tandem's config.toml")
        } else if self.question.caller_is_read_only {
            Some("you count as a read-only caller, by your permissions or `tandem mcp --read-only`")
        } else if !self.can_confine_edits() {
            Some("tandem cannot keep its edits inside the project")
        } else if !session.folder().starts_with(&self.project) {
            Some("its session is outside your folder")
        } else {
            None
        }
    }

    fn can_confine_edits(&self) -> bool {
        let participant = self.question.participant;
        let both = participant
            .consulting()
            .ok()
            .zip(programs::find(self.client.store(), participant).ok());
        both.is_some_and(|(consulting, program)| consulting.can_confine_edits(&program))
    }

    fn access(&self, session: &Session) -> Access {
        self.why_read_only(session).map_or(Access::Edit, |_| Access::Read)
    }

    fn reply(&self, session: &Session, answer: Answer) -> Result<Reply> {
        let reply = self.client.show(answer)?;
        let note =
            self.why_read_only(session).map(|why| format!("It could not edit, because {why}."));
        Ok(Reply { reply, session_id: session.id.clone(), note, tokens: self.tokens.get() })
    }

    fn program(&self, session: &Session) -> Result<Program> {
        let participant = self.question.participant;
        let purpose = Purpose::Colleague(self.access(session));
        let Prepared { program, notes } =
            launch::prepare(self.client, session, participant, purpose)?;
        notes.iter().for_each(|note| (self.context.on_progress)(note));
        Ok(program)
    }

    /// Asks on a scratch replica of the session. The caller's harness records the answer as its tool's
    /// result, so reading the scratch replica into the journal would enter the answer twice.
    fn ask_aside(&self, session: &Session) -> Result<Reply> {
        let program = self.program(session)?;
        let prompt = self.prompt(session)?;
        let reply =
            self.turn(session, &prompt).on_scratch(&program, &mut |scratch, _lease, prompt| {
                self.converse(&program, scratch, prompt)
            })?;
        self.reply(session, reply)
    }

    /// Answers a caller that is in no session. For such callers each folder has one lasting session per
    /// participant, the *pinned* colleague, which remembers the earlier questions.
    fn ask_pinned(&self) -> Result<Reply> {
        let store = self.client.store();
        let participant = self.question.participant;
        let folder = &self.client.env().cwd;
        let pin = format!("pin-{}.{participant}", Key::of(folder.to_string_lossy().as_ref()));
        let one_at_a_time = self.queue(&pin)?;
        let pinned = if self.question.new_session {
            None
        } else {
            store.pinned_colleague(folder, participant)?
        };
        let found = pinned.as_ref().map(|id| store.sessions_called(id)).transpose()?;
        let (session, lost) = match found.and_then(|mut found| found.pop()) {
            Some(session) => (session, None),
            None => (self.new_colleague(folder)?, pinned),
        };
        store.pin_colleague(folder, participant, &session.id)?;
        drop(one_at_a_time);
        let Some(lost) = lost else { return self.ask_colleague(&session) };
        let note = format!(
            "The pinned session {lost} no longer exists. A new one has replaced it, and remembers \
             nothing from before."
        );
        let reply = self.ask_colleague(&session).with_context(|| note.clone())?;
        Ok(reply.noting(Some(note)))
    }

    fn new_colleague(&self, folder: &Path) -> Result<Session> {
        let client = self.client;
        let participant = self.question.participant;
        start(client, participant, None, SessionKind::Colleague, folder, |session| {
            sync::add_current(&client.engine, session, participant, &self.program(session)?)
        })
    }

    fn ask_colleague(&self, session: &Session) -> Result<Reply> {
        let client = self.client;
        let participant = self.question.participant;
        let _one_at_a_time = self.queue(&format!("{}.asked", session.id))?;
        // The question stays in that session, so the rules of the caller's folders go with it.
        let scope_of = |caller| scope::of_session(client.installation(), &caller);
        let folders = callers_session(client)?.map(scope_of).transpose()?;
        for folder in folders.iter().flatten().chain([&client.env().cwd]) {
            client.store().note_visit(&session.id, folder)?;
        }
        let program = self.program(session)?;
        let prompt = self.prompt(session)?;
        let (reply, mut report) = self
            .turn(session, &prompt)
            .on_own_side(&mut |replica, _lease, prompt| self.converse(&program, replica, prompt))?;
        let rebuilt = report.of(participant).rebuilt_because.take();
        // The native session has the turn, so a later sync makes up for a failure here.
        let _ = sync::sync(&client.engine, &session.id, Goal::reading());
        client.store().note_use(&session.id, participant)?;
        let note = rebuilt.map(|why| {
            format!(
                "Its native session was replaced, because {why}. tandem restored what was said."
            )
        });
        let id = &session.id;
        let reply =
            reply.map_err(|error| anyhow::anyhow!("{error:#}\nSession {id} keeps its memory."))?;
        Ok(self.reply(session, reply)?.noting(note))
    }

    /// Waits until no other call holds `name`.
    fn queue(&self, name: &str) -> Result<Lease> {
        loop {
            if let Some(lease) = Lease::take_named(self.client.store(), name)? {
                return Ok(lease);
            }
            self.pause()?;
        }
    }

    fn pause(&self) -> Result<()> {
        self.context.pause()?;
        ensure!(
            Instant::now() < self.deadline,
            Problem::failed(format!(
                "{} timed out after {} s and was ended",
                self.question.participant,
                self.client.config().mcp.timeout.as_secs()
            ))
            .advise("`mcp.timeout` in tandem's config.toml sets that")
        );
        Ok(())
    }

    fn prompt(&self, session: &Session) -> Result<String> {
        let colleague = Audience::of(self.question.participant);
        let question =
            self.client.gate().prompt(self.question.prompt, self.client.reader, colleague)?;
        Ok(brief::around(&question, session, self.access(session)))
    }

    fn turn<'a>(&'a self, session: &'a Session, prompt: &'a str) -> Headless<'a> {
        Headless {
            client: self.client,
            session,
            participant: self.question.participant,
            prompt,
            on_progress: self.context.on_progress,
        }
    }

    fn converse(&self, program: &Program, replica: &Replica, prompt: &str) -> Result<Answer> {
        let participant = self.question.participant;
        let provenance = Provenance::by(participant, replica.conversation);
        let mut transcript = replica.open()?;
        let watch = || {
            let mut found = Vec::new();
            // Progress is not worth failing for.
            if matches!(transcript.change(), Ok(Change::Grown(_))) {
                let _ = transcript.read(&mut found);
            }
            for decoded in found {
                let Decoded::Event(Found { event, .. }) = decoded else { continue };
                for event in
                    self.client.gate().events(provenance.seal(event), self.client.reader)?
                {
                    if let Event::Tool(used) = event {
                        (self.context.on_progress)(&used.summary());
                    }
                }
            }
            self.pause()
        };
        self.pause()?;
        (self.context.on_progress)(&format!("asking {participant}"));
        let run = |command, _errors: &_, should_end: &mut dyn FnMut() -> bool| {
            job::run(command, watch, should_end)
        };
        let output = converse(program, replica, prompt, run)?;
        self.tokens.set(super::tokens::since(replica));
        answer(self.client, replica, &output)
    }
}
