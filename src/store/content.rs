//! What a participant has said or seen, sealed.
//!
//! A [`Content`] can be neither printed nor serialised. Only [`crate::access::Gate`] opens it, and
//! only for a named audience. So code that forgets the gate does not compile.

use std::path::PathBuf;

use super::ConversationId;
use crate::conversation::{Event, Message};
use crate::participant::Participant;

#[derive(Clone)]
pub struct Content<T> {
    value: T,
    pub provenance: Provenance,
}

/// Where content comes from, which decides who may have it.
#[derive(Clone)]
pub struct Provenance {
    /// The participant that said or saw the content. `None` if there is no single one, as for a
    /// title or a patch.
    pub author: Option<Participant>,
    pub scope: Scope,
}

/// Stands for the folders whose rules in `[projects]` hold for some content.
#[derive(Clone, PartialEq)]
pub enum Scope {
    /// All that the conversation's session has been in.
    Conversation(ConversationId),
    Folder(PathBuf),
    /// For what belongs to no session: the user's settings, an error, a prompt on its way in.
    Unconfined,
}

impl Provenance {
    pub fn by(author: Participant, conversation: ConversationId) -> Self {
        Self { author: Some(author), scope: Scope::Conversation(conversation) }
    }

    pub fn anonymous(conversation: ConversationId) -> Self {
        Self { author: None, scope: Scope::Conversation(conversation) }
    }

    pub const UNCONFINED: Self = Self { author: None, scope: Scope::Unconfined };

    pub fn seal<T>(&self, value: T) -> Content<T> {
        Content { value, provenance: self.clone() }
    }

    pub fn prompt(&self, text: &str) -> Content<Event> {
        self.seal(Event::Prompt(Message::new(text)))
    }

    pub fn answer(&self, text: &str) -> Content<Event> {
        self.seal(Event::Answer(Message::new(text)))
    }

    pub fn note(&self, text: &str) -> Content<Event> {
        self.seal(Event::Note(Message::new(text)))
    }
}

impl<T> Content<T> {
    /// Tests the content without revealing it to the caller.
    pub fn satisfies(&self, test: impl Fn(&T) -> bool) -> bool {
        test(&self.value)
    }

    /// Takes a size of the content without revealing it to the caller.
    pub fn measure(&self, size: impl Fn(&T) -> u64) -> u64 {
        size(&self.value)
    }

    pub fn map<U>(self, change: impl Fn(T) -> U) -> Content<U> {
        Content { value: change(self.value), provenance: self.provenance }
    }

    /// Opens the content. Only the gate may call this, and `clippy.toml` refuses any other caller.
    pub fn unsealed(self) -> T {
        self.value
    }
}
