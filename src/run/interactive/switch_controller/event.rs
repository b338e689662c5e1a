//! What goes into the switch controller, and what comes out.

use std::time::Instant;

use super::LastTurn;
use crate::harness::{Failure, Reported};
use crate::participant::Participant;
use crate::run::takeover::Outlook;
use crate::session::Route;
use crate::terminal::{Input, Quit};

pub enum Event {
    /// Only time has passed.
    Tick,
    Key(Input),
    /// Esc, in a harness where a second one empties the composer.
    ClearingEscape,
    /// `tandem switch`.
    Request(Option<Participant>),
    /// Quit the harness once it is idle, and start it again. Every loss but a draft is accepted.
    Reopen,
    /// The harness may have been given a prompt, which would be a turn by this time.
    TurnExpected(Instant),
    /// The harness is up, so a prompt from its launch is a turn by this time.
    Started(Instant),
    Reported(Option<Reported>),
    /// Whether the harness knows of work that goes on even if its transcript ends in a failure.
    WorksOn(bool),
    /// The harness is idle only until another participant answers its MCP call.
    AwaitsColleague,
    /// The limit that the harness is waiting out, with its turn still open.
    Stalled(Option<Failure>),
    Transcript(LastTurn),
    /// Whether the provider has refused the last turn in a way that a rebuilt replica may mend.
    Refused(bool),
    /// How often the harness has gone on by itself where it could have stopped.
    Restarts(u64),
    /// The commands that the harness runs in the background.
    Commands(Vec<String>),
    /// The user has rewound the conversation, and the harness has not recorded that.
    Rewound,
    /// These participants were to take over unasked, and did not start.
    NotTaken(Vec<Participant>),
    /// Whether a prompt from another command is on its way into a turn.
    Sending(bool),
    /// `all` the participants that a switch may lead to, in order. The `able` among them are not
    /// known to be limited.
    Others {
        all: Vec<Participant>,
        able: Vec<Participant>,
        outlook: Outlook,
    },
    /// The outcome of [`Effect::Prepare`]: whether this harness may still write what the next needs.
    Prepared(Participant, anyhow::Result<bool>),
    Trouble(String),
}

pub enum Effect {
    Ring,
    /// Find out whether the participant can start, while staying in this harness is still possible.
    Prepare(Participant),
    Leave(Quit, Switch),
}

/// Where the conversation goes next.
pub struct Switch {
    pub route: Route,
    /// Asks the next model to take up a turn that was cut short.
    pub prompt: Option<String>,
    /// The harness that was left may yet write something that the next one needs.
    pub is_unsettled: bool,
    pub is_unasked: bool,
    /// The same harness is to take its last turn again.
    pub is_second_try: bool,
}
