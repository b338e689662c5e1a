//! The engine, at work for a reader: the user at a terminal, or an agent that has run tandem.
//!
//! Only work whose outcome depends on who asks takes a [`Client`]. The rest takes the engine, the
//! installation or the store.

use std::sync::Arc;

use anyhow::Result;

use crate::access::{Audience, Gate, PARTICIPANT, Roster, rules};
use crate::config::Config;
use crate::conversation::Event;
use crate::convert::{Converter, Party};
use crate::installation::{Installation, database_path};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::store::{Content, Session, Store};
use crate::sync::Engine;

pub struct Client {
    pub engine: Engine,
    /// Who has started this tandem, and reads what it prints.
    pub reader: Audience,
    /// tandem itself has started the reader, and has put the reader's name in its environment.
    is_reader_named: bool,
}

impl Client {
    /// Reads the configuration and opens the database. Fails in a folder whose `[projects]` rule has
    /// a mistake.
    pub fn open(inherited: Environment, converter: Arc<dyn Converter>) -> Result<Self> {
        let mut env = inherited.clone().restored();
        env.unset(PARTICIPANT);
        let config = rules::load_config(&env)?;
        rules::allowed_in(&env, &config, std::slice::from_ref(&env.cwd))?;
        let participants = Participant::all(&env, &config);
        let reader = Audience::of_process(&inherited, &participants);
        let store = Store::open(&database_path(&env), participants)?;
        Ok(Self {
            engine: Engine::new(Installation { env, config, store }, converter),
            reader,
            is_reader_named: inherited.get(PARTICIPANT).is_some(),
        })
    }

    /// A copy for another thread.
    pub fn reopen(&self) -> Result<Self> {
        Ok(Self { engine: self.engine.reopen()?, ..*self })
    }

    /// Makes the MCP client of this name the reader, unless tandem has itself said who that is.
    pub fn identify_as(&mut self, name: &str) {
        let is_known = self
            .reader
            .participant()
            .is_some_and(|known| self.is_reader_named || known.spec().login.client == name);
        if !is_known {
            self.reader = Audience::of_client(self.env(), &self.store().participants, name);
        }
    }

    pub fn installation(&self) -> &Installation {
        &self.engine.installation
    }

    pub fn env(&self) -> &Environment {
        self.engine.env()
    }

    pub fn config(&self) -> &Config {
        self.engine.config()
    }

    pub fn store(&self) -> &Store {
        self.engine.store()
    }

    pub fn gate(&self) -> Gate<'_> {
        self.engine.gate()
    }

    /// As much of the content as the gate releases to the reader, as text.
    pub fn show(&self, content: Content<Event>) -> Result<String> {
        self.gate().text(content, self.reader)
    }

    /// Fails if `[projects]` keeps the session from the reader. The gate would refuse its words, but
    /// the reader is not to learn of the session or to change it either.
    pub fn ensure_may_read(&self, session: &Session) -> Result<()> {
        let Audience::Agent(agent) = self.reader else { return Ok(()) };
        let name = agent.map_or(Party::UNKNOWN.name, Participant::name);
        Roster::of(self.installation(), session)?.ensure_may_know(name)
    }
}
