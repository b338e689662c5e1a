//! The one gate between participants: the [`Converter`](crate::convert::Converter), and then the
//! masking of credentials.

use anyhow::Result;

use super::Host;
use crate::conversation::{Event, Message};
use crate::convert::attribution::TANDEM_TAG;
use crate::convert::{Party, Route};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::store::Session;

/// Tells a participant's children who it is.
pub const PARTICIPANT: &str = "TANDEM_PARTICIPANT";

/// Who has started this tandem, and reads what it prints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reader {
    User,
    /// An agent that takes no part in any session is `None`.
    Agent(Option<Participant>),
}

impl Reader {
    /// By what tandem, or else a harness, has put in the environment.
    pub(super) fn of(env: &Environment, all: &[Participant]) -> Self {
        if let Some(name) = env.get(PARTICIPANT) {
            return Self::Agent(all.iter().copied().find(|it| name == it.name()));
        }
        let found = plain(env, all, |it| env.get(it.spec().login.mark).is_some());
        found.map_or(Self::User, |it| Self::Agent(Some(it)))
    }
}

/// Of the participants that fit, the one whose home a harness without tandem is in.
fn plain(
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

fn party(participant: Option<Participant>) -> Party {
    participant.map_or(Party::UNKNOWN, |it| Party {
        name: it.name(),
        harness: it.harness.name(),
        tag: it.spec().tag,
    })
}

impl Host {
    /// For the MCP server, whose client is never the user.
    pub fn serve_client(&mut self, client: &str) {
        let is_it = |it: &Participant| it.spec().login.client == client;
        if !matches!(self.reader, Reader::Agent(Some(known)) if is_it(&known) || self.is_reader_named)
        {
            self.reader = Reader::Agent(plain(&self.env, &self.store.participants, is_it));
        }
    }

    /// What `target` gets of an event, and how many credentials were held back. The error is the
    /// converter's refusal.
    pub fn deliver(
        &self,
        event: Event,
        source: Participant,
        target: Participant,
        redacts: bool,
    ) -> Result<(Vec<Event>, u64), String> {
        let route =
            Route { source: party(Some(source)), target: party(Some(target)), is_delivery: true };
        self.convert(event, &route, redacts && source != target)
    }

    fn convert(
        &self,
        event: Event,
        route: &Route,
        redacts: bool,
    ) -> Result<(Vec<Event>, u64), String> {
        let mut events = self.converter.convert(event, route).map_err(|error| error.to_string())?;
        let withheld =
            events.iter_mut().filter(|_| redacts).map(|it| self.masks.mask_event(it)).sum();
        Ok((events, withheld))
    }

    /// The same on any route but a delivery.
    fn pass_event(
        &self,
        event: Event,
        source: Option<Participant>,
        target: Option<Participant>,
    ) -> Vec<Event> {
        if source.is_some() && source == target {
            return vec![event];
        }
        let route = Route { source: party(source), target: party(target), is_delivery: false };
        let refusal =
            || vec![Event::note(format!("{TANDEM_TAG} The user's converter has withheld this."))];
        self.convert(event, &route, self.config.redacts)
            .map_or_else(|_| refusal(), |(events, _)| events)
    }

    /// For text that `kind` makes an event of.
    pub fn pass(
        &self,
        kind: fn(Message) -> Event,
        text: &str,
        source: Option<Participant>,
        target: Option<Participant>,
    ) -> String {
        let events = self.pass_event(kind(Message::new(text)), source, target);
        events.iter().map(|event| &*event.message().text).collect::<Vec<_>>().join("\n")
    }

    /// What the reader may have of an event. The user has it all.
    pub fn event_to_reader(&self, event: Event, source: Participant) -> Vec<Event> {
        match self.reader {
            Reader::User => vec![event],
            Reader::Agent(reader) => self.pass_event(event, Some(source), reader),
        }
    }

    /// The same for text, of what `source` has seen.
    pub fn to_reader(
        &self,
        kind: fn(Message) -> Event,
        text: &str,
        source: Option<Participant>,
    ) -> String {
        match self.reader {
            Reader::User => text.to_owned(),
            Reader::Agent(reader) => self.pass(kind, text, source, reader),
        }
    }

    /// What `target` may have of the reader's prompt.
    pub fn prompt_for(&self, target: Participant, prompt: &str) -> String {
        match self.reader {
            Reader::User => prompt.to_owned(),
            Reader::Agent(reader) => self.pass(Event::Prompt, prompt, reader, Some(target)),
        }
    }

    /// Whether `[projects]` lets the reader know what was said in the folder.
    pub fn may_read_in(&self, folder: &std::path::Path) -> bool {
        let Reader::Agent(reader) = self.reader else { return true };
        let roster = super::Roster::of(
            &self.env,
            &self.config,
            &self.store.participants,
            &[folder.to_owned()],
            |_| false,
        );
        roster.is_ok_and(|it| it.may_know(party(reader).name))
    }

    /// Fails if `[projects]` keeps the session from the reader.
    pub fn ensure_may_read(&self, session: &Session) -> Result<()> {
        match self.reader {
            Reader::User => Ok(()),
            Reader::Agent(reader) => self.ensure_may_know(party(reader).name, Some(session)),
        }
    }
}
