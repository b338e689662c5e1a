//! Tells of each tool that a turn uses, once, as it reaches the journal.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::conversation::Event;
use crate::host::Host;
use crate::participant::Participant;
use crate::store::Kind;
use crate::store::{ConversationId, Seq};
use crate::sync::Watched;

const PAGE: usize = 1000;

/// A clone shares what has been told: the watcher may stop before it has seen a turn's end.
#[derive(Clone)]
pub struct ToolNews {
    conversation: ConversationId,
    participant: Participant,
    told: Arc<Mutex<Seq>>,
    on_progress: fn(&str),
}

impl ToolNews {
    pub fn from_now(host: &Host, watched: &Watched, on_progress: fn(&str)) -> Result<Self> {
        let conversation = host.store.session(&watched.session)?.conversation;
        let told = Arc::new(Mutex::new(host.store.head(conversation)?));
        Ok(Self { conversation, participant: watched.participant, told, on_progress })
    }

    /// Progress is not worth failing a turn for.
    pub fn tell(&self, host: &Host) {
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        while let Ok(headers) = host.store.headers_after(self.conversation, *told, PAGE)
            && let Some(last) = headers.last()
        {
            *told = last.seq;
            for header in headers {
                if header.author == self.participant
                    && matches!(header.kind, Kind::Tool | Kind::Plan)
                    && let Ok(call) = host.store.event(&header)
                {
                    for event in host.gate().events(call, host.reader).unwrap_or_default() {
                        if let Event::Tool(used) = event {
                            (self.on_progress)(&used.summary());
                        }
                    }
                }
            }
        }
    }
}
