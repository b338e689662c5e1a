//! Keeps one title in every harness's picker. Nothing that fails here holds up a turn.

use anyhow::Result;

use super::{Open, Run, holder};
use crate::access::Audience;
use crate::conversation::headline;
use crate::harness::{Lock, ShownTitle, Title, TitleSource};
use crate::programs;
use crate::store::{Replica, Session, SessionKind};
use crate::sync::Engine;

/// The name of a native session that is no conversation of the user's. The first release gave it
/// to all.
pub fn placeholder(session: &Session) -> String {
    format!("tandem {}", session.name.as_ref().unwrap_or(&session.id))
}

/// A session's name gives way only to the user's own `/rename`.
pub fn wanted(engine: &Engine, session: &Session) -> Option<Title> {
    let source = TitleSource::User;
    if session.kind == SessionKind::Colleague {
        return Some(Title { text: placeholder(session), source });
    }
    let title = engine.store().title(session.conversation).ok().flatten();
    let title = title.and_then(|it| engine.gate().title(it, Audience::Participants).ok());
    let name = session.name.clone().map(|text| Title { text, source });
    [name, title].into_iter().flatten().filter(|it| !it.text.is_empty()).max_by_key(|it| it.source)
}

impl Run<'_> {
    /// Reads every replica's title, and writes the session's to the first replica that lacks it.
    /// Says whether it wrote one.
    pub(super) fn share_title(&self, session: &Session, open: &[Open]) -> Result<bool> {
        let store = self.engine.store();
        let mut behind = Vec::new();
        for Open { replica, .. } in open.iter().filter(|open| open.replica.state.is_current()) {
            let mut replica = store.replica(replica.id)?;
            let shown = self.read_title(session, &mut replica)?;
            behind.push((replica, shown));
        }
        let Some(title) = wanted(self.engine, session) else { return Ok(false) };
        behind.retain(|(replica, shown)| {
            let is_wanted = |text: &Option<String>| text.as_ref() == Some(&title.text);
            self.is_target(replica.participant)
                && !(is_wanted(shown) || is_wanted(&replica.read.title.refused))
                && !replica.read.is_foreign
                && replica.state.fault().is_none()
        });
        for (mut replica, _) in behind {
            let participant = replica.participant;
            let native = replica.native.clone();
            let Some(titles) = participant.spec().titles else { continue };
            if self.report.has_failed(participant)
                || !titles.wants(&native, &title)
                || holder(self.engine.store(), &replica).is_some()
                || !matches!(participant.lock(&native), Ok(Lock::Taken(_)))
            {
                continue;
            }
            let program = programs::for_session(&self.engine.installation, participant, session);
            // Whether it has worked shows in what is read back.
            let _ = program.and_then(|program| titles.write(&program, &native, &title));
            let found = titles.read(&participant.env, &native, None);
            replica.read.title.record = found.as_ref().and_then(|it| it.record);
            let shown = found.map(|it| tidy(&it.title.text));
            let is_taken = shown.as_ref() == Some(&title.text);
            replica.read.title.refused = if is_taken { None } else { Some(title.text.clone()) };
            replica.read.title.shown = shown;
            return store.save_replica(&replica).map(|()| true);
        }
        Ok(false)
    }

    /// Returns the replica's title, which is the conversation's if it is new.
    fn read_title(&self, session: &Session, replica: &mut Replica) -> Result<Option<String>> {
        let store = self.engine.store();
        let participant = replica.participant;
        let before = replica.read.title.shown.as_deref();
        let found = participant
            .spec()
            .titles
            .and_then(|titles| titles.read(&participant.env, &replica.native, before));
        let Some(ShownTitle { title, record }) = found else { return Ok(None) };
        let source = title.source;
        let title = Title { text: tidy(&title.text), source };
        let last_record = replica.read.title.record;
        let is_named_again = last_record.zip(record).is_some_and(|(last, now)| last != now);
        if before != Some(&title.text) || is_named_again {
            let is_better = |known: Title| {
                known.text != title.text && (known.source < source || source == TitleSource::User)
            };
            let is_real = !title.text.is_empty() && title.text != placeholder(session);
            replica.read.title.shown = Some(title.text.clone());
            replica.read.title.record = record;
            store.write_lazily(|| {
                if is_real && wanted(self.engine, session).is_none_or(is_better) {
                    store.set_title(session.conversation, &title)?;
                }
                store.save_replica(replica)
            })?;
        }
        Ok(Some(title.text))
    }
}

fn tidy(title: &str) -> String {
    headline(title, 200)
}
