//! The `ARGS` of `tandem -- ARGS`.
//!
//! Options hold for each return to their harness, but a prompt among them must not be sent twice.
//! Only the harness can tell a prompt from an option's value. So the argument that turns up in the
//! journal as the launch's first prompt is dropped from later launches.

use anyhow::Result;

use crate::access::for_tandem;
use crate::participant::Participant;
use crate::store::{ConversationId, Kind, Seq, Session, Store};

pub struct Arguments {
    participant: Participant,
    words: Vec<String>,
    /// The end of the journal at the last launch with these arguments.
    launched_at: Option<(ConversationId, Seq)>,
    is_prompt_spent: bool,
}

impl Arguments {
    pub fn new(participant: Participant, words: &[String]) -> Self {
        Self { participant, words: words.to_vec(), launched_at: None, is_prompt_spent: false }
    }

    /// The arguments for the next launch of `participant`. Call this once the journal has all that
    /// the harness wrote in its last launch.
    pub fn for_launch(
        &mut self,
        store: &Store,
        session: &Session,
        participant: Participant,
    ) -> Result<&[String]> {
        if participant != self.participant {
            return Ok(&[]);
        }
        if let Some(prompt) = self.first_prompt(store)? {
            // A harness may put the labels of images before the prompt's text.
            let is_labels = |before: &str| before.is_empty() || before.trim_end().ends_with(']');
            let is_the_prompt = |word: &String| {
                !word.trim().is_empty()
                    && prompt.trim().strip_suffix(word.trim()).is_some_and(is_labels)
            };
            self.words = participant.spec().flags.lasting(&self.words);
            if let Some(at) = self.words.iter().rposition(is_the_prompt) {
                self.words.remove(at);
            }
            self.is_prompt_spent = true;
        }
        self.launched_at = Some((session.conversation, store.head(session.conversation)?));
        Ok(&self.words)
    }

    /// The plan has been approved, so a return to the harness must not ask for plan mode again.
    pub fn drop_plan_request(&mut self) {
        if let Some(modes) = self.participant.spec().modes {
            modes.drop_plan_request(&mut self.words);
        }
    }

    /// Whether the harness might start a turn by itself.
    pub fn may_hold_prompt(&self, participant: Participant) -> bool {
        let has_value = self.words.iter().any(|word| !word.starts_with('-'));
        participant == self.participant && has_value && !self.is_prompt_spent
    }

    fn first_prompt(&self, store: &Store) -> Result<Option<String>> {
        if self.is_prompt_spent {
            return Ok(None);
        }
        let Some((conversation, head)) = self.launched_at else {
            return Ok(None);
        };
        let since = store.headers_after(conversation, head, 100)?;
        let first = since
            .iter()
            .find(|header| header.kind == Kind::Prompt && header.author == self.participant);
        first.map(|first| Ok(for_tandem(store.event(first)?).message().text.clone())).transpose()
    }
}
