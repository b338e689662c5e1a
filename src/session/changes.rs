//! What `diff`, `undo`, `fork` and `export` share: a session whose latest turns are known.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use super::control::{Request, Running};
use crate::harness::Turn;
use crate::problem::Problem;
use crate::session::Client;
use crate::store::Store;
use crate::store::{ConversationId, Header, Session};
use crate::sync::Engine;
use crate::sync::{self, Goal};

/// A turn that has only just ended still counts as work for this long.
const TIME_TO_SETTLE: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq, Serialize)]
pub struct ChangedFile {
    pub path: String,
    pub change: Change,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

impl ChangedFile {
    pub(super) fn new(path: String, exists_before: bool, exists_after: bool) -> Self {
        let change = match (exists_before, exists_after) {
            (false, _) => Change::Added,
            (_, false) => Change::Deleted,
            _ => Change::Modified,
        };
        Self { path, change }
    }
}

pub(super) fn turn(
    store: &Store,
    session: &Session,
    number: u64,
) -> Result<(ConversationId, Vec<Header>)> {
    store.turn(&session.id, number)?.with_context(|| {
        Problem::missing(format!("there is no turn {number}"))
            .advise("`tandem log` shows their numbers")
    })
}

/// Whether the active participant's transcript ends in a running turn. What a harness says of itself
/// does not tell, since it also calls itself busy while it starts.
pub(super) fn is_in_turn(store: &Store, session: &Session) -> Result<bool> {
    let replica = store.replica_in(&session.id, session.active)?;
    Ok(replica.is_some_and(|it| it.open().is_ok_and(|it| *it.turn() == Turn::Running)))
}

/// Reads the latest turns, and waits until a running tandem has taken their checkpoints. A side that
/// cannot be read holds up nothing; the front end warns of it.
pub(super) fn catch_up(client: &Client, session: &Session) -> Result<Session> {
    client.ensure_may_read(session)?;
    let start = Instant::now();
    loop {
        let state =
            Running::of(client.installation(), session).and_then(|it| it.ask(&Request::State).ok());
        sync::sync(&client.engine, &session.id, Goal::reading())
            .context("the latest turns cannot be read")?;
        let is_at_work = state.as_ref().is_some_and(|it| it.activity.is_at_work());
        let is_settling = state
            .is_some_and(|it| it.is_recording || (it.has_work && start.elapsed() < TIME_TO_SETTLE));
        let session = client.store().session(&session.id)?;

        if !is_settling || (is_at_work && is_in_turn(client.store(), &session)?) {
            return Ok(session);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Fails if a side cannot be read in which the conversation may have gone on.
pub(super) fn ensure_last_turn_is_known(engine: &Engine, session: &Session) -> Result<()> {
    let mut report = sync::sync(engine, &session.id, Goal::reading())?;
    let last_author =
        engine.store().last_turns(session.conversation, 1)?.first().map(|it| it.author);
    for participant in last_author.into_iter().chain([session.active]) {
        if let Some(error) = report.take_failure(participant) {
            return Err(error.context(format!("{participant}'s latest turns cannot be read")));
        }
    }
    Ok(())
}
