//! What every command works with: the client, and the session that is meant.

use std::cell::Cell;
use std::io::Read;

use anyhow::{Context, Result};

use super::{output, progress};
use crate::access::Audience;
use crate::access::Roster;
use crate::participant::Participant;
use crate::problem::Problem;
use crate::session;
use crate::session::Client;
use crate::store::Session;

pub struct Commands {
    pub client: Client,
    /// The session to work on, unless a command names another.
    pub chosen: Option<String>,
    pub is_demo: bool,
    /// The warning of an undo that was cut short has been given; once is enough.
    has_told_of_undo: Cell<bool>,
}

impl Commands {
    pub fn new(mut client: Client, chosen: Option<String>) -> Self {
        if client.reader != Audience::User && client.config().redacts {
            output::mask_with(&client.engine.masks);
        }
        client.config().warnings.iter().for_each(|warning| output::warn(warning));
        client.engine.progress = Some(Box::new(progress::Bar::default()));
        Self { client, chosen, is_demo: false, has_told_of_undo: Cell::new(false) }
    }

    /// Whether a session has been chosen, by `--session` or as `chosen`, so that none need be guessed.
    pub fn is_chosen(&self, named: Option<&str>) -> bool {
        named.is_some() || self.chosen.is_some()
    }

    pub fn find(&self, named: Option<&str>) -> Result<Option<Session>> {
        let found = session::find(&self.client, named.or(self.chosen.as_deref()))?;
        if let Some(session) = &found
            && let Some(advice) = session::unfinished_undo(self.client.store(), session)?
            && !self.has_told_of_undo.replace(true)
        {
            output::warn(&advice);
        }
        Ok(found)
    }

    pub fn session(&self, named: Option<&str>) -> Result<Session> {
        self.find(named)?.with_context(|| {
            let mut problem = Problem::missing("this folder has no session").advise(
                "`tandem` starts one, `tandem import` adopts a native one, and `tandem sessions` \
                 lists those elsewhere",
            );
            if let Some(lost) = session::without_folder(&self.client).unwrap_or_default().first() {
                let project = lost.cwd.display();
                problem =
                    problem.advise(format!("if {project} has moved here, run `tandem move .`"));
            }
            problem
        })
    }

    /// The names of the sessions that the reader may see, for completion.
    pub fn names(&self) -> Vec<String> {
        let all = self.client.store().sessions().unwrap_or_default().into_iter();
        all.filter(|it| self.client.ensure_may_read(it).is_ok()).filter_map(|it| it.name).collect()
    }

    pub fn check_programs(&self, participants: &[Participant]) -> Result<()> {
        session::check_programs(self.client.store(), participants)?
            .iter()
            .for_each(|warning| output::warn(warning));
        Ok(())
    }

    /// Fails if no harness is installed, and says how to add a second if there is only one.
    pub fn check_roster(&self) -> Result<()> {
        session::ensure_any(self.client.installation())?;
        if let Some(lack) = session::lack_of_second(self.client.installation()) {
            output::say(&lack.to_string());
        }
        Ok(())
    }

    pub fn check_all(&self) -> Result<()> {
        self.check_roster()?;
        self.warn_of_absences(None)?;
        self.check_programs(&Roster::here(self.client.installation()).participants())
    }

    pub fn warn_of_absences(&self, session: Option<&Session>) -> Result<()> {
        session::absences(&self.client, session)?.iter().for_each(|warning| output::warn(warning));
        Ok(())
    }
}

/// The words as one text; `-` as the last stands for stdin.
pub fn prompt_from(words: &[String]) -> Result<String> {
    let mut words = words.to_vec();
    let mut piped = Vec::new();
    if words.pop_if(|last| last == "-").is_some() {
        std::io::stdin().read_to_end(&mut piped).context("cannot read the prompt from stdin")?;
    }
    let parts = [words.join(" "), String::from_utf8_lossy(&piped).into_owned()];
    let prompt = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
    Ok(prompt)
}
