//! The session that a command works on when none is named, and how the user hears of that choice.

use std::io::IsTerminal;

use anyhow::{Result, bail};
use inquire::{InquireError, Select};

use super::context::Commands;
use super::output;
use crate::conversation::headline;
use crate::session;
use crate::store::Session;
use crate::sync;
use crate::terminal::printable;

impl Commands {
    /// The session for a command that shows turns. If the folder has several, it says which was chosen.
    pub fn session_to_show(&self, named: Option<&str>) -> Result<Session> {
        let session = self.session(named)?;
        if self.is_chosen(named) {
            return Ok(session);
        }
        let session = session::with_last_turn(&self.client, session)?;
        if self.client.store().sessions_in(session.folder())?.len() > 1 {
            output::say(&format!("session {}", self.describe(&session)));
        }
        Ok(session)
    }

    /// The session for a command that changes one.
    pub fn session_to_change(&self, named: Option<&str>) -> Result<Session> {
        self.confirm_session(named, self.session(named)?, true)
    }

    /// The session for a command that takes turns back, or acts on the last.
    pub fn session_of_last_turn(&self, named: Option<&str>, may_ask: bool) -> Result<Session> {
        let mut session = self.session(named)?;
        if !self.is_chosen(named) {
            session = session::with_last_turn(&self.client, session)?;
        }
        self.confirm_session(named, session, may_ask)
    }

    /// Says which session was guessed. If others are open in the same folder and a person is at the
    /// input, asks which is meant instead.
    pub fn confirm_session(
        &self,
        named: Option<&str>,
        likely: Session,
        may_ask: bool,
    ) -> Result<Session> {
        if self.is_chosen(named) {
            return Ok(likely);
        }
        let others = session::open_beside(&self.client, &likely)?;
        if !others.is_empty() && may_ask && std::io::stdin().is_terminal() {
            return self.ask_for_session([vec![likely], others].concat());
        }
        output::say(&format!("session {}", self.describe(&likely)));
        for other in others {
            output::say(&format!("also open here, for --session: {}", self.describe(&other)));
        }
        Ok(likely)
    }

    /// Brings the journal up to date, and only warns if a native session cannot be read.
    pub fn warn_of_unread(&self, session: &Session) {
        for problem in sync::catch_up_journal(&self.client.engine, &session.id) {
            output::warn(&format!("the latest turns of {} may be missing: {problem}", session.id));
        }
    }

    fn ask_for_session(&self, mut sessions: Vec<Session>) -> Result<Session> {
        let row = |session| printable(&self.describe(session)).into_owned();
        let picker = Select::new("which session?", sessions.iter().map(row).collect())
            .with_help_message("enter chooses; esc leaves");
        match picker.raw_prompt() {
            Err(InquireError::OperationCanceled | InquireError::OperationInterrupted) => {
                bail!("nothing was changed")
            }
            chosen => Ok(sessions.swap_remove(chosen?.index)),
        }
    }

    /// The session's id, and its name or its title.
    fn describe(&self, session: &Session) -> String {
        let title = self.client.store().title(session.conversation).ok().flatten();
        let title = title.and_then(|it| self.client.gate().title(it, self.client.reader).ok());
        match session.name.clone().or(title.map(|it| it.text)) {
            Some(name) => format!("{} ({})", session.id, headline(&name, 50)),
            None => session.id.clone(),
        }
    }
}
