//! Changes that tandem itself makes to a conversation. The next sync takes them to every replica.
//! Call each under the session's lock.

use std::collections::HashMap;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::access::for_tandem;
use crate::conversation::{Event, Key, Origin};
use crate::store::{ConversationId, Header, Kind, NewEntry, Seq, Session, Store};

pub fn set_discarded(
    store: &Store,
    session: &Session,
    events: &[Seq],
    is_discarded: bool,
) -> Result<()> {
    let Some(&first) = events.iter().min() else { return Ok(()) };
    for &seq in events {
        store.set_discarded(seq, is_discarded)?;
    }
    if is_discarded {
        store.note_divergence(session.conversation, None, first)
    } else {
        store.note_revival(session.conversation, None, first)
    }
}

/// The key of a note of tandem's own. No harness's record has such a key.
fn note_key(text: &str, at: Timestamp) -> Key {
    Key::of(format!("{} {text}", at.as_millisecond()))
}

/// Whether the event is a note that [`add_note`] has made.
pub fn is_note(store: &Store, header: &Header) -> Result<bool> {
    Ok(header.kind == Kind::Note
        && store
            .event(header)?
            .satisfies(|it| header.key == note_key(&it.message().text, header.at)))
}

/// Adds a note to the last turn. With no turn, no model knows anything that a note could correct,
/// so none is added.
pub fn add_note(store: &Store, session: &Session, text: &str) -> Result<()> {
    let last = store.backwards(session.conversation, Seq::MAX).next().transpose()?;
    last.map_or(Ok(()), |last| add_note_to_turn_of(store, session, &last, None, text))
}

/// Like [`add_note`], for a note that has to be found again by its origin. If no turn is left, it joins
/// the turn of the event `discarded`, if one is given.
pub fn add_note_with_origin(
    store: &Store,
    session: &Session,
    origin: Origin,
    discarded: Option<Seq>,
    text: &str,
) -> Result<()> {
    let last = store.backwards(session.conversation, Seq::MAX).next().transpose()?;
    let neighbour = match (last, discarded) {
        (Some(last), _) => last,
        (None, Some(discarded)) => store.header(discarded)?,
        (None, None) => return Ok(()),
    };
    add_note_to_turn_of(store, session, &neighbour, Some(origin), text)
}

fn add_note_to_turn_of(
    store: &Store,
    session: &Session,
    event: &Header,
    origin: Option<Origin>,
    text: &str,
) -> Result<()> {
    let &Header { turn, author, .. } = event;
    let at = Timestamp::now();
    let event = &mut Event::note(text);
    let key = note_key(text, at);
    let note = NewEntry {
        key,
        turn,
        opens_turn: false,
        kind: Kind::Note,
        origin,
        author,
        at: Some(at),
        event,
        kept: &[],
    };
    store.append(session.conversation, note).map(drop)
}

/// Gives a new session the events up to `through`, with their turns' numbers.
pub fn copy(
    store: &Store,
    source: &Session,
    from: ConversationId,
    through: Seq,
    to: &Session,
) -> Result<()> {
    // The folders that the source has worked in decide who may know the copy too.
    for folder in store.folders_of(source)?.iter() {
        store.note_visit(&to.id, folder)?;
    }
    store.write(|| copy_events(store, from, through, to))
}

fn copy_events(store: &Store, from: ConversationId, through: Seq, to: &Session) -> Result<()> {
    let headers: Vec<Header> = store.backwards(from, through).collect::<Result<_>>()?;
    store.set_turn_count(&to.id, headers.iter().map(|it| it.turn).max().unwrap_or(0))?;
    let mut copies = HashMap::new();
    for header in headers.iter().rev() {
        let Header { seq, key, turn, opens_turn, kind, origin, author, at, .. } = *header;
        let entry = store.entry(header).context("cannot copy the conversation")?;
        let kept = Vec::from_iter(entry.kept.iter().filter_map(|seq| copies.get(seq).copied()));
        let new = NewEntry {
            key,
            turn,
            opens_turn,
            kind,
            origin,
            author,
            at: Some(at),
            event: &mut for_tandem(entry.event),
            kept: &kept,
        };
        copies.insert(seq, store.append(to.conversation, new)?.seq);
    }
    Ok(())
}
