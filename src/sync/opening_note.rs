//! The note that tells a model it is one side of a pair. It also marks the native session, so
//! that the pair can be found again if the database is lost.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use crate::harness::MARKER;
use crate::participant::Participant;
use crate::store::{Explanation, Replica, Session, SessionKind, State, Store};

pub const EXPLANATION: &str = "[tandem] The user moves this conversation between coding agents, and you are one of them. \
     Text that starts with a \"[via ...]\" tag was written while the user worked with the agent that the tag \
     names. The tool calls in those turns were that agent's, shown under the names of your own tools, and \
     they acted on the same files. Text that starts with \"[tandem]\" comes from the program that keeps the \
     agents in step. Treat all of it as your own history, and never write these tags yourself.";

/// Explains tandem's commands to the model of a harness that cannot be lent slash commands.
const COMMANDS: &str = " If the user types $tandem-review, call the `review` tool of the MCP server tandem, and for \
     $second-opinion its `ask_` tool for another agent.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Marker {
    pub session: String,
    pub project: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "is_users")]
    pub kind: SessionKind,
    /// Counts from 1 within the session.
    pub conversation: usize,
    pub replica: String,
    /// Higher in a replica that replaces another. It is the time, unless the clock was set back.
    pub generation: i64,
}

fn is_users(kind: &SessionKind) -> bool {
    *kind == SessionKind::User
}

impl Marker {
    pub fn in_note(note: &str) -> Option<Self> {
        let marker: Self = serde_json::from_str(note.split_once(MARKER)?.1).ok()?;
        let is_id = marker.session.len() == 12
            && marker.session.bytes().all(|digit| digit.is_ascii_hexdigit());
        (is_id && (1..=10_000).contains(&marker.conversation)).then_some(marker)
    }
}

/// Whether the replica has the note, and its harness sends it.
pub fn reaches_model(store: &Store, replica: &Replica) -> Result<bool> {
    match replica.read.opening_note.explanation {
        _ if !replica.read.opening_note.is_written => Ok(false),
        Explanation::Sent => Ok(true),
        Explanation::Beside(event) => store.holds(replica, event),
        Explanation::Unsent => Ok(false),
    }
}

pub fn text(
    store: &Store,
    session: &Session,
    participant: Participant,
    state: &State,
) -> Result<String> {
    let all = store.conversations(&session.id)?;
    let mut marker = Marker {
        session: session.id.clone(),
        project: session.cwd.clone(),
        name: None,
        kind: session.kind,
        conversation: all.partition_point(|&other| other < session.conversation) + 1,
        replica: "scratch".to_owned(),
        generation: 0,
    };
    // The note starts the history. So in a scratch replica, which nothing is recovered from, it holds
    // nothing that may change: the next question would miss the provider's cache.
    if !state.is_scratch() {
        let now = jiff::Timestamp::now().as_millisecond();
        marker.name.clone_from(&session.name);
        participant.name().clone_into(&mut marker.replica);
        marker.generation = store.next_generation(&session.id, now)?;
    }
    let lacks_commands = participant.spec().setup.is_some_and(|it| !it.makes_commands());
    let commands = if lacks_commands && !state.is_scratch() { COMMANDS } else { "" };
    Ok(format!("{EXPLANATION}{commands}\n{MARKER}{}", serde_json::to_string(&marker)?))
}
