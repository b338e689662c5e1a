//! Tells of each tool that a turn uses, once, as it reaches the journal.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::access::Audience;
use crate::conversation::Event;
use crate::participant::Participant;
use crate::store::Kind;
use crate::store::Store;
use crate::store::{ConversationId, Seq};
use crate::sync::Engine;
use crate::sync::Watched;

const PAGE: usize = 1000;

/// A clone shares what has been told: the watcher may stop before it has seen a turn's end.
#[derive(Clone)]
pub struct ToolNews {
    conversation: ConversationId,
    participant: Participant,
    told: Arc<Mutex<Seq>>,
    reader: Audience,
    on_progress: fn(&str),
}

impl ToolNews {
    pub fn from_now(
        store: &Store,
        reader: Audience,
        watched: &Watched,
        on_progress: fn(&str),
    ) -> Result<Self> {
        let conversation = store.session(&watched.session)?.conversation;
        let told = Arc::new(Mutex::new(store.head(conversation)?));
        Ok(Self { conversation, participant: watched.participant, told, reader, on_progress })
    }

    /// Tells of the calls that are new in the journal. Errors are ignored, since they must not fail
    /// the turn.
    pub fn tell(&self, engine: &Engine) {
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        while let Ok(headers) = engine.store().headers_after(self.conversation, *told, PAGE)
            && let Some(last) = headers.last()
        {
            *told = last.seq;
            for header in headers {
                if header.author == self.participant
                    && matches!(header.kind, Kind::Tool | Kind::Plan)
                    && let Ok(call) = engine.store().event(&header)
                {
                    for event in engine.gate().events(call, self.reader).unwrap_or_default() {
                        if let Event::Tool(used) = event {
                            (self.on_progress)(&used.summary());
                        }
                    }
                }
            }
        }
    }
}
