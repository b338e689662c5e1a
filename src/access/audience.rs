//! Who gets to read something.

use crate::participant::Participant;
use crate::platform::environment::Environment;

/// Tells a participant's children who it is.
pub const PARTICIPANT: &str = "TANDEM_PARTICIPANT";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    User,
    /// An agent that takes no part in any session is `None`.
    Agent(Option<Participant>),
    /// Whoever takes part in the session, as for the title in each harness's picker.
    Participants,
}

impl Audience {
    pub fn of(participant: Participant) -> Self {
        Self::Agent(Some(participant))
    }

    /// Who has started a process, by what tandem or a harness has put in its environment.
    pub fn of_process(env: &Environment, all: &[Participant]) -> Self {
        if let Some(name) = env.get(PARTICIPANT) {
            return Self::Agent(all.iter().copied().find(|it| name == it.name()));
        }
        let found = by_home(env, all, |it| env.get(it.spec().login.mark).is_some());
        found.map_or(Self::User, Self::of)
    }

    /// The client of an MCP server, by the name that it gives itself. That is never the user.
    pub fn of_client(env: &Environment, all: &[Participant], client: &str) -> Self {
        Self::Agent(by_home(env, all, |it| it.spec().login.client == client))
    }

    pub fn participant(self) -> Option<Participant> {
        match self {
            Self::Agent(participant) => participant,
            Self::User | Self::Participants => None,
        }
    }
}

/// Of the participants that fit, the one whose home a harness without tandem is in.
fn by_home(
    env: &Environment,
    all: &[Participant],
    fits: impl Fn(&Participant) -> bool,
) -> Option<Participant> {
    let is_at_home = |it: &Participant| {
        let home = it.config.home.as_ref().map(|home| env.expanded(home));
        home.is_some() && home == env.get(it.spec().login.home).map(Into::into)
    };
    let fitting = || all.iter().copied().filter(&fits);
    fitting().find(is_at_home).or_else(|| fitting().next())
}
