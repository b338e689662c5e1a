//! The one place where content is released.
//!
//! The journal, a harness's output, a patch and a queued prompt are all [`Content`], which only this
//! module can open. The user gets it as it is. For an agent it passes three steps, in this order:
//!
//! 1. **Confine.** It is refused if `[projects]` keeps its folders from that agent.
//! 2. **Convert.** The user's [`Converter`] may change, drop or refuse it.
//! 3. **Mask.** Credentials are held back, unless the agent is their author.
//!
//! Callers cut text short only afterwards, since half a credential may no longer be recognised.
#![expect(clippy::disallowed_methods, reason = "this is the gate")]

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{Audience, rules, scope};
use crate::conversation::{Event, TANDEM_TAG, headline};
use crate::convert::credentials::Masks;
use crate::convert::{Converter, Party, Route};
use crate::harness::{Native, Title, TitleSource};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::store::{Content, Provenance, Scope};

pub struct Gate<'a> {
    pub installation: &'a Installation,
    pub converter: &'a dyn Converter,
    pub masks: &'a Masks,
    /// The last scope that was found open to an agent. A long delivery asks about the same one for
    /// each event. A session can enter a confined folder at any time, so no gate is kept for long.
    pub last_admitted: RefCell<Option<(Scope, Option<Participant>)>>,
}

/// What a native session gets of one event.
pub enum Delivered {
    Events {
        events: Vec<Event>,
        /// How many credentials were held back.
        withheld: u64,
    },
    /// The converter's reason.
    Refused(String),
}

/// Opens content for tandem's own work, such as comparing it or storing it again. It must not reach
/// any reader from there.
pub fn for_tandem<T>(content: Content<T>) -> T {
    content.unsealed()
}

fn party(participant: Option<Participant>) -> Party {
    participant.map_or(Party::UNKNOWN, |it| Party {
        name: it.name(),
        harness: it.harness.name(),
        tag: it.spec().tag,
    })
}

impl Gate<'_> {
    /// Releases an event for the target's native session. `masks` is false if an earlier try at the
    /// same append had none.
    pub fn deliver(
        &self,
        content: Content<Event>,
        target: Participant,
        masks: bool,
    ) -> Result<Delivered> {
        self.confine(&content.provenance, Audience::of(target))?;
        let source = content.provenance.author;
        let route = Route { source: party(source), target: party(Some(target)), is_delivery: true };
        Ok(self.convert_and_mask(content.unsealed(), &route, masks && source != Some(target)))
    }

    /// Releases an event on any route but a delivery. The converter may make any number of events
    /// out of one.
    pub fn events(&self, content: Content<Event>, audience: Audience) -> Result<Vec<Event>> {
        self.confine(&content.provenance, audience)?;
        let source = content.provenance.author;
        let target = audience.participant();
        let event = content.unsealed();
        if audience == Audience::User || (source.is_some() && source == target) {
            return Ok(vec![event]);
        }
        let route = Route { source: party(source), target: party(target), is_delivery: false };
        Ok(match self.convert_and_mask(event, &route, self.installation.config.redacts) {
            Delivered::Events { events, .. } => events,
            Delivered::Refused(_) => {
                vec![Event::note(format!("{TANDEM_TAG} The user's converter has withheld this."))]
            }
        })
    }

    pub fn text(&self, content: Content<Event>, audience: Audience) -> Result<String> {
        let events = self.events(content, audience)?;
        Ok(Vec::from_iter(events.iter().map(|event| &*event.message().text)).join("\n"))
    }

    /// Bytes that need not be text stay exactly as they are, unless something has to be held back.
    pub fn bytes(&self, content: Content<Vec<u8>>, audience: Audience) -> Result<Vec<u8>> {
        let provenance = content.provenance.clone();
        let bytes = content.unsealed();
        if audience == Audience::User {
            return Ok(bytes);
        }
        let text = String::from_utf8_lossy(&bytes);
        let released = self.text(provenance.note(&text), audience)?;
        Ok(if released == text { bytes } else { released.into_bytes() })
    }

    /// Releases a title as one line, of the length that pickers show.
    pub fn title(&self, content: Content<Title>, audience: Audience) -> Result<Title> {
        let provenance = content.provenance.clone();
        let Title { text, source } = content.unsealed();
        let length = if source == TitleSource::FirstPrompt { 80 } else { 200 };
        let text = self.text(provenance.note(&text), audience)?;
        Ok(Title { text: headline(&text, length), source })
    }

    /// Releases a prompt that `sender` gives to `target`. The user's own words pass unchanged. An agent's
    /// stay in the session that gets them, so `session::caller::ensure_may_tell` checks all in that.
    pub fn prompt(&self, text: &str, sender: Audience, target: Audience) -> Result<String> {
        if sender == Audience::User {
            return Ok(text.to_owned());
        }
        let provenance = Provenance { author: sender.participant(), ..Provenance::UNCONFINED };
        self.text(provenance.prompt(text), target)
    }

    /// Whether `[projects]` lets the audience know what was said in a folder.
    pub fn may_know_folder(&self, folder: &Path, audience: Audience) -> bool {
        let scope = Scope::Folder(folder.to_owned());
        self.confine(&Provenance { author: None, scope }, audience).is_ok()
    }

    /// The same for a native session that tandem has not paired, and that was started in `folder`.
    /// For an agent this reads all of it, and one that cannot be read is kept from the agent.
    pub fn may_know_native(
        &self,
        author: Participant,
        native: &Native,
        folder: &Path,
        audience: Audience,
    ) -> bool {
        let Installation { env, config, .. } = self.installation;
        if config.projects.is_empty() || !matches!(audience, Audience::Agent(_)) {
            return true;
        }
        let folders = scope::of_native(env, config, author, native, folder);
        let allowed = folders.and_then(|it| rules::allowed_in(env, config, &it));
        let name = party(audience.participant()).name;
        allowed.is_ok_and(|it| it.admits(name)) && self.may_know_folder(folder, audience)
    }

    fn confine(&self, provenance: &Provenance, audience: Audience) -> Result<()> {
        // `Participants` are by definition those whom the rules admit.
        let Audience::Agent(agent) = audience else { return Ok(()) };
        let Installation { env, config, store } = self.installation;
        let is_own = agent.is_some() && agent == provenance.author;
        if config.projects.is_empty() || is_own {
            return Ok(());
        }
        let question = Some((provenance.scope.clone(), agent));
        if *self.last_admitted.borrow() == question {
            return Ok(());
        }
        let allowed = match &provenance.scope {
            Scope::Conversation(conversation) => {
                let session = store.session_of(*conversation)?;
                let folders = scope::of_session(self.installation, &session)?;
                rules::allowed_in(env, config, &folders)?
            }
            Scope::Folder(folder) if folder.is_dir() => {
                rules::allowed_in(env, config, std::slice::from_ref(folder))?
            }
            Scope::Unconfined => return Ok(()),
            // It may have been a worktree of any project.
            Scope::Folder(_) => rules::allowed_everywhere(config)?,
        };
        let name = party(agent).name;
        ensure!(allowed.admits(name), rules::exclusion(name));
        self.last_admitted.replace(question);
        Ok(())
    }

    fn convert_and_mask(&self, event: Event, route: &Route, masks: bool) -> Delivered {
        let mut events = match self.converter.convert(event, route) {
            Ok(events) => events,
            Err(refusal) => return Delivered::Refused(refusal.to_string()),
        };
        let mut withheld = 0;
        if masks {
            withheld = events.iter_mut().map(|event| self.masks.mask_event(event)).sum();
        }
        Delivered::Events { events, withheld }
    }
}
