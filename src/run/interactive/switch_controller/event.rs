//! What goes into the switch controller, and what comes out.

use std::time::Instant;

use super::LastTurn;
use crate::harness::{Failure, Reported};
use crate::participant::Participant;
use crate::run::interactive::Errand;
use crate::run::takeover::Outlook;
use crate::session::Route;
use crate::terminal::{Input, Quit};

pub enum Event {
    /// Only time has passed.
    Tick,
    Key(Input),
    /// Whether the terminal holds keys back until the harness has started.
    HeldKeys(bool),
    /// Esc, in a harness where a second one empties the composer.
    ClearingEscape,
    /// `tandem switch`.
    Request(Option<Participant>),
    /// The user approves the plan. This participant, or else the next, is to build it.
    Build(Option<Participant>),
    Errand(Errand),
    /// The user has opened tandem's menu, or has pressed a key in it.
    Menu {
        is_open: bool,
    },
    /// How the conversation's plan stands.
    Plan(Plan),
    /// Whether a finished turn from elsewhere waits to be delivered to this harness.
    TurnWaits(bool),
    /// The first choice, if it is time to go back to that.
    ReturnDue(Option<Participant>),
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
    /// This harness has been opened again after its `stop`, since the `skipped` participants could
    /// not take the task up.
    NotTaken {
        skipped: Vec<Participant>,
        stop: Failure,
    },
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

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Plan {
    /// The conversation is not in plan mode.
    #[default]
    None,
    /// The conversation is in plan mode.
    Open,
    /// The model's only open call asks the user to approve its plan.
    Proposed,
}

/// Why a harness is left.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    /// The user has asked for a switch, or an undo needs the harness out of the way.
    Asked,
    /// The user has approved the plan, and the next harness is to build it.
    Build,
    /// The failover has decided on the switch.
    Failover,
    /// The first choice's limit is over.
    Return,
    /// The same harness is to take its last turn again.
    SecondTry,
    /// The same harness is to get a turn that waits for it.
    CatchUp,
    /// The same harness opens again after the errand.
    Errand(Errand),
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
    /// Asks the next model to take up a turn that was cut short, or to build the plan.
    pub prompt: Option<String>,
    /// The harness that was left may yet write something that the next one needs.
    pub is_unsettled: bool,
    pub reason: Reason,
    /// The user has named the participant, and has not left the choice to tandem.
    pub is_named: bool,
    /// The limit or the outage at which the harness is left.
    pub stop: Option<Box<Failure>>,
}
