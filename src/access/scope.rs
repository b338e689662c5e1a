//! The folders whose words a conversation holds: those that it has been in, and the confined ones that
//! it has reached into from outside.
//!
//! Events are searched when someone asks, and not as they enter the journal. So it does not matter by
//! which route an event came, or whether a rule was written only after it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::for_tandem;
use super::reach::Reach;
use super::rules::{self, Placed};
use crate::config::Config;
use crate::conversation::Key;
use crate::harness::{Decoded, Native, WorkingState};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::store::{ConversationId, Kind, Seq, Session, Store};

/// Searches the events that the present rules have not been held against, and stores what it finds.
pub fn of_session(installation: &Installation, session: &Session) -> Result<Vec<PathBuf>> {
    let Installation { env, config, store } = installation;
    if config.projects.is_empty() {
        return store.folders_of(session);
    }
    let rules = rules::placed(env, config);
    let version = version_of(&rules);
    let mut unchecked = Vec::new();
    for conversation in store.conversations(&session.id)? {
        let after = store.checked_through(conversation, version)?;
        let through = store.head(conversation)?;
        if after < through {
            unchecked.push(Stretch { conversation, after, through });
        }
    }
    // Another tandem may be at the same work. What it has found up to those marks is stored by now, and
    // so is each folder in which those events happened.
    let mut folders = store.folders_of(session)?;
    if unchecked.is_empty() {
        return Ok(folders);
    }
    let mut reach = Reach::new(env, &rules, &session.cwd);
    folders.iter().for_each(|folder| reach.enter(folder));
    for stretch in &unchecked {
        stretch.search(store, &mut reach)?;
    }
    let reached = reach.ruled_folders();
    let stored = store.write_lazily(|| {
        reached.iter().try_for_each(|folder| store.note_visit(&session.id, folder))?;
        unchecked.iter().try_for_each(|it| store.note_checked(it.conversation, version, it.through))
    });
    // SQLite may refuse a write in the middle of a read. The next question then searches again.
    if stored.is_err() {
        tracing::warn!("{} has a scope that could not be stored", session.id);
    }
    folders.extend(reached);
    Ok(folders)
}

/// For a native session that tandem has not paired, and that was started in `folder`.
pub(super) fn of_native(
    env: &Environment,
    config: &Config,
    author: Participant,
    native: &Native,
    folder: &Path,
) -> Result<Vec<PathBuf>> {
    let rules = rules::placed(env, config);
    let mut reach = Reach::new(env, &rules, folder);
    let mut folders = vec![folder.to_owned()];
    for decoded in author.open(native, None)?.findings() {
        match decoded? {
            Decoded::Event(found) | Decoded::StandIn(found) => reach.see(&found.event, author),
            Decoded::WorkingState(WorkingState::Folder(entered), _)
                if !folders.contains(&entered) =>
            {
                reach.enter(&entered);
                folders.push(entered);
            }
            _ => {}
        }
    }
    folders.extend(reach.ruled_folders());
    Ok(folders)
}

/// Changes with everything about the rules that decides what a search finds.
fn version_of(rules: &[Placed]) -> Key {
    let facts =
        rules.iter().map(|it| (&it.root, it.root.is_dir(), it.rule.participants.as_ref().ok()));
    Key::of(format!("{:?}", Vec::from_iter(facts)))
}

/// Some events of a conversation. Discarded ones count too, since `log` shows them.
struct Stretch {
    conversation: ConversationId,
    after: Seq,
    through: Seq,
}

impl Stretch {
    fn search(&self, store: &Store, reach: &mut Reach) -> Result<()> {
        let mut after = self.after;
        while after < self.through {
            let page = store.headers_after(self.conversation, after, 1000)?;
            after = page.last().map_or(self.through, |last| last.seq);
            for header in page.iter().filter(|it| it.kind != Kind::Answer) {
                reach.see(&for_tandem(store.event(header)?), header.author);
            }
        }
        Ok(())
    }
}
