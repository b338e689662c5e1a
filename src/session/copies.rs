//! One native id in several homes: a transcript was copied to a profile's, and may have gone on there.
//!
//! Which copy is the newer is told by what they hold. A file's time does not tell, since copying it
//! renews that, and so does tandem's own writing. Only where each has something that the other lacks
//! do the times of those turns decide.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use crate::access::Roster;
use crate::conversation::{Event, Key};
use crate::harness::{Decoded, Native};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::programs;
use crate::store::Store;
use crate::store::{ConversationId, Kind, Replica, Seq};
use crate::sync;
use crate::sync::Engine;

/// A native session in one home.
#[derive(Clone)]
pub struct Stored {
    pub participant: Participant,
    pub native: Native,
    /// Set if tandem has paired this native session.
    pub replica: Option<Replica>,
}

pub enum Standing {
    Newest,
    /// The given copy has all of this copy's turns.
    Within(Box<Stored>),
    /// Another copy has gone on later, and lacks some of this copy's turns.
    Diverged,
}

struct Content {
    events: Events,
    /// The last thing that was said or done in it.
    last: Option<Key>,
    last_at: Option<Timestamp>,
}

enum Events {
    Journal(ConversationId),
    Native(HashSet<Key>),
}

impl Stored {
    pub fn new(store: &Store, participant: Participant, native: Native) -> Result<Self> {
        let replicas = store.replicas_with_native_id(&native.id)?;
        let mut stored = Self { participant, native, replica: None };
        stored.replica = replicas.into_iter().find(|it| stored.is_same(store, &Self::paired(it)));
        Ok(stored)
    }

    fn paired(replica: &Replica) -> Self {
        let Replica { participant, native, .. } = replica.clone();
        Self { participant, native, replica: Some(replica.clone()) }
    }

    /// The newest copy with this id, or the copy that `PARTICIPANT:ID` names.
    pub fn called(engine: &Engine, word: &str) -> Result<Option<Self>> {
        let (owner, id) = match word.split_once(':') {
            Some((name, id)) => (Some(name), id),
            None => (None, word),
        };
        if owner.is_none()
            && let Some(replica) = engine.store().replicas_with_native_id(id)?.first()
        {
            return Self::paired(replica).newest(engine).map(Some);
        }
        // Anything else could lead out of a harness's folder.
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
            return Ok(None);
        }
        for participant in in_order(&engine.installation) {
            if owner.is_none_or(|name| name == participant.name())
                && let Some(found) = Self::in_home_of(engine.store(), participant, id)?
            {
                return Ok(Some(if owner.is_some() { found } else { found.newest(engine)? }));
            }
        }
        Ok(None)
    }

    fn in_home_of(store: &Store, participant: Participant, id: &str) -> Result<Option<Self>> {
        let Some(found) = participant.locate(id, None) else { return Ok(None) };
        Self::new(store, participant, Native { id: id.to_owned(), path: found.into_path() })
            .map(Some)
    }

    /// Whether both are the same native session, and not copies. Paths do not tell: participants
    /// may share a home, and a harness may move a transcript within it.
    fn is_same(&self, store: &Store, other: &Self) -> bool {
        let path = &other.native.path;
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if *path == self.native.path || real(path) == real(&self.native.path) {
            return true;
        }
        let account = programs::account(store, self.participant);
        (account.has(path) && account.has(&self.native.path))
            || (other.participant == self.participant && !path.exists())
    }

    /// This native session and its copies in other homes, the paired ones first.
    fn with_copies(&self, installation: &Installation) -> Result<Vec<Self>> {
        let id = &self.native.id;
        let mut found = vec![self.clone()];
        found.extend(installation.store.replicas_with_native_id(id)?.iter().map(Self::paired));
        for participant in in_order(installation) {
            let is_own_home = participant == self.participant && self.replica.is_none();
            if participant.harness == self.participant.harness && !is_own_home {
                found.extend(Self::in_home_of(&installation.store, participant, id)?);
            }
        }
        found.sort_by_key(|it| it.replica.is_none());
        let mut all: Vec<Self> = Vec::new();
        for copy in found {
            if !all.iter().any(|known| known.is_same(&installation.store, &copy)) {
                all.push(copy);
            }
        }
        Ok(all)
    }

    /// The newest copy of this native session. Among equally new copies, a paired one wins.
    pub fn newest(self, engine: &Engine) -> Result<Self> {
        let all = self.with_copies(&engine.installation)?;
        if all.len() == 1 {
            return Ok(self);
        }
        Ok(newest_of(engine, all)?.map_or(self, |(newest, _)| newest))
    }

    pub fn standing(&self, engine: &Engine) -> Result<Standing> {
        let mut all = self.with_copies(&engine.installation)?;
        if all.len() == 1 {
            return Ok(Standing::Newest);
        }
        let own = self.content(engine)?;
        for paired in all.iter().filter(|it| it.replica.is_some()) {
            if paired.content(engine)?.has_end_of(engine.store(), &own)? {
                return Ok(Standing::Within(Box::new(paired.clone())));
            }
        }
        // In this order a copy that is just as new wins if its participant comes first, whoever asks.
        let order = in_order(&engine.installation);
        all.sort_by_key(|it| order.iter().position(|other| *other == it.participant));
        Ok(match newest_of(engine, all)? {
            Some((newest, content)) if !newest.is_same(engine.store(), self) => {
                if content.has_end_of(engine.store(), &own)? {
                    Standing::Within(Box::new(newest))
                } else {
                    Standing::Diverged
                }
            }
            _ => Standing::Newest,
        })
    }

    fn content(&self, engine: &Engine) -> Result<Content> {
        if let Some(Replica { session, conversation, .. }) = &self.replica {
            sync::catch_up_journal(engine, session);
            let last = engine.store().last_of(*conversation, Kind::Prompt, Seq::MAX)?;
            return Ok(Content {
                events: Events::Journal(*conversation),
                last: last.as_ref().map(|prompt| prompt.key),
                last_at: last.map(|prompt| prompt.at),
            });
        }
        let mut keys = HashSet::new();
        let mut last = None;
        let mut last_at = None;
        for decoded in self.participant.open(&self.native, None)?.findings() {
            let Decoded::Event(found) = decoded? else { continue };
            keys.insert(found.key);
            keys.extend(found.copy_of);
            if !matches!(found.event, Event::Note(_)) {
                last = Some(found.key);
                last_at = found.at;
            }
        }
        let modified = || self.participant.modified(&self.native)?.try_into().ok();
        Ok(Content { events: Events::Native(keys), last, last_at: last_at.or_else(modified) })
    }
}

impl Content {
    fn has_end_of(&self, store: &Store, other: &Self) -> Result<bool> {
        let Some(key) = other.last else { return Ok(true) };
        Ok(match &self.events {
            Events::Journal(conversation) => store.look_up(*conversation, key)?.is_some(),
            Events::Native(keys) => keys.contains(&key),
        })
    }
}

/// All participants, beginning with those that take part in the current folder.
fn in_order(installation: &Installation) -> Vec<Participant> {
    let mut all = installation.store.participants.clone();
    let here = Roster::here(installation).participants();
    all.sort_by_key(|it| here.iter().position(|other| other == it).unwrap_or(usize::MAX));
    all
}

/// The newest of the copies, or the first of several that are as new. Unreadable copies are left out.
fn newest_of(engine: &Engine, copies: Vec<Stored>) -> Result<Option<(Stored, Content)>> {
    let now = Timestamp::now();
    let recency = |content: &Content| content.last_at.map(|at| Recency::of(at, now));
    let mut newest: Option<(Stored, Content)> = None;
    for copy in copies {
        let Ok(content) = copy.content(engine) else { continue };
        let is_newer = match &newest {
            None => true,
            Some((_, best)) if best.has_end_of(engine.store(), &content)? => false,
            Some((_, best)) => {
                content.has_end_of(engine.store(), best)? || recency(&content) > recency(best)
            }
        };
        if is_newer {
            newest = Some((copy, content));
        }
    }
    Ok(newest)
}
