//! The `ARGS` of `tandem -- ARGS`. Options hold for each return to their harness, but a prompt
//! among them must not come twice. Only the harness knows which is which, so the journal tells.

use anyhow::Result;

use crate::access::for_tandem;
use crate::participant::Participant;
use crate::store::{ConversationId, Kind, Seq, Session, Store};

pub struct Arguments {
    participant: Participant,
    words: Vec<String>,
    /// The end of the journal at the last launch with them.
    launched_at: Option<(ConversationId, Seq)>,
    is_prompt_spent: bool,
}

impl Arguments {
    pub fn new(participant: Participant, words: &[String]) -> Self {
        Self { participant, words: words.to_vec(), launched_at: None, is_prompt_spent: false }
    }

    /// Call once the journal has all that the harness wrote in its last launch.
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
            // A harness may put the labels of images before it.
            let is_labels = |before: &str| before.is_empty() || before.trim_end().ends_with(']');
            let is_it = |word: &String| {
                !word.trim().is_empty()
                    && prompt.trim().strip_suffix(word.trim()).is_some_and(is_labels)
            };
            self.words = participant.spec().flags.lasting(std::mem::take(&mut self.words));
            if let Some(at) = self.words.iter().rposition(is_it) {
                self.words.remove(at);
            }
            self.is_prompt_spent = true;
        }
        self.launched_at = Some((session.conversation, store.head(session.conversation)?));
        Ok(&self.words)
    }

    /// Whether the harness might start a turn by itself.
    pub fn may_hold_prompt(&self, participant: Participant) -> bool {
        let has_value = self.words.iter().any(|word| !word.starts_with('-'));
        participant == self.participant && has_value && !self.is_prompt_spent
    }

    fn first_prompt(&self, store: &Store) -> Result<Option<String>> {
        let Some((conversation, head)) = self.launched_at.filter(|_| !self.is_prompt_spent) else {
            return Ok(None);
        };
        let since = store.headers_after(conversation, head, 100)?;
        let first = since
            .iter()
            .find(|header| header.kind == Kind::Prompt && header.author == self.participant);
        first.map(|first| Ok(for_tandem(store.event(first)?).message().text.clone())).transpose()
    }
}
