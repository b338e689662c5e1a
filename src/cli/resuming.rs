//! A harness's own ways of resuming, such as `claude --continue`, carried out through tandem.

use anyhow::Result;

use super::context::Commands;
use super::output;
use crate::harness::Native;
use crate::harness::command_line::Resumption;
use crate::participant::Participant;
use crate::session::{self, Source, resuming};
use crate::store::Session;

impl Commands {
    /// The session to enter, with `active` made active. `None` if the user has left the picker.
    pub fn resume_as(
        &self,
        active: Participant,
        resumption: Resumption,
    ) -> Result<Option<Session>> {
        let word = match resumption {
            Resumption::Named(word) => Some(self.id_for(active, word)?),
            Resumption::Choice if output::is_interactive() => {
                let Some(id) = self.pick_any()? else { return Ok(None) };
                Some(id)
            }
            Resumption::Latest | Resumption::Choice if self.is_chosen(None) => None,
            Resumption::Latest | Resumption::Choice => {
                let paired = self.find(None)?;
                let later = resuming::later_unpaired(&self.client, active, paired.as_ref())?;
                later.map(|native| qualified_id(active, &native))
            }
        };
        self.resume(word.as_deref(), Some(active.name())).map(Some)
    }

    /// What `tandem resume` calls the session that the harness, or tandem, knows by this word.
    fn id_for(&self, participant: Participant, word: String) -> Result<String> {
        let client = &self.client;
        if !client.store().sessions_called(&word)?.is_empty()
            || session::folder_of_native(&client.engine, &word).is_some()
        {
            return Ok(word);
        }
        if let Some(native) = resuming::native_called(client, participant, &word)? {
            return Ok(qualified_id(participant, &native));
        }
        if participant.spec().identify(&client.env().cwd.join(&word)).is_some() {
            return Ok(self.adopt(Source::Named(&word))?.id);
        }
        Ok(word)
    }
}

/// The native id with the participant's name in front, since several accounts' homes may each hold a
/// session with that id.
fn qualified_id(participant: Participant, native: &Native) -> String {
    format!("{participant}:{}", native.id)
}
