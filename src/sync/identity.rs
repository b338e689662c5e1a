//! Tells which event of the journal a record is, and enters it if it is none yet.

use anyhow::Result;

use super::sightings;
use crate::conversation::{Event, Key, Message, Origin};
use crate::convert::{attribution, stub};
use crate::harness::{Decoded, Found};
use crate::participant::Participant;
use crate::store::{Fault, Header, Kind, NewEntry, Replica, Seq, Store};

/// The event that the record is, or is a copy of.
pub fn recognise(store: &Store, replica: &Replica, found: &Found) -> Result<Option<Header>> {
    let conversation = replica.conversation;
    if let Some(header) = store.look_up(conversation, found.key)? {
        return Ok(Some(header));
    }
    let original = match (found.copy_of, replica.read.adopting) {
        (None, _) if let Some(former) = found.former_key => store.look_up(conversation, former)?,
        (None, _) | (Some(Found::OF_NEXT), Some(_)) => None,
        (Some(Found::OF_NEXT), None) => {
            let after = store.node(replica.read.tip)?.map_or(Seq::START, |last| last.seq);
            store.pending(&Replica { cursor: after, ..replica.clone() }, Seq::MAX, 1)?.pop()
        }
        (Some(original), adopting) if adopting == Some(original) => None,
        (Some(original), _) => store.look_up(conversation, original)?,
    };
    let original = original.map_or_else(|| repeated(store, replica, found), |it| Ok(Some(it)))?;
    if let Some(original) = &original {
        store.enter_key(conversation, found.key, Some(original.seq))?;
    }
    Ok(original)
}

/// The event of a failed turn that the record is the second try of.
fn repeated(store: &Store, replica: &Replica, found: &Found) -> Result<Option<Header>> {
    if found.copy_of.is_some() {
        return Ok(None);
    }
    for &seq in &replica.read.repeated {
        let header = store.header(seq)?;
        if header.kind != Kind::of(&found.event)
            || header.is_discarded
            || store.holds(replica, seq)?
        {
            continue;
        }
        // A harness may trim or wrap what is typed into it.
        let words = || found.event.message().text.split_whitespace();
        if store.event(&header)?.satisfies(|it| it.message().text.split_whitespace().eq(words())) {
            return Ok(Some(header));
        }
    }
    Ok(None)
}

/// The index of the last event in `decoded` that the journal has, in a rescan or a fork's copy.
pub fn last_known(store: &Store, replica: &Replica, decoded: &[Decoded]) -> Result<Option<usize>> {
    if replica.read.phase.repeats_records() {
        for (at, decoded) in decoded.iter().enumerate().rev() {
            if let Decoded::Event(found) = decoded
                && store.look_up(replica.conversation, found.key)?.is_some()
            {
                return Ok(Some(at));
            }
        }
    }
    Ok(None)
}

/// Appends the event to the journal. `is_old` says that known events follow it in its replica.
///
/// A copy whose original is unknown takes the original's place, and its key.
pub fn enter(
    store: &Store,
    replica: &mut Replica,
    found: &mut Found,
    kind: Option<Kind>,
    is_old: bool,
) -> Result<Header> {
    let conversation = replica.conversation;
    let is_first_part =
        |original: &Key| *original != Found::OF_NEXT && Some(*original) != replica.read.adopting;
    let key = found.copy_of.filter(is_first_part).unwrap_or(found.key);
    replica.read.adopting = found.copy_of;
    if let Some(original) = found.copy_of {
        stub::mark_unavailable(&mut found.event, original);
    }
    let author = found
        .copy_of
        .and_then(|_| untag(store, replica, &mut found.event))
        .unwrap_or(replica.participant);
    if (is_old || replica.read.phase.is_retry()) && kind.is_none() {
        label_if_late(store, replica, found, is_old)?;
    }
    let (turn, opens_turn) = match replica.read.turn {
        Some((turn, _)) if found.anchor.is_none() => (turn, false),
        _ => (store.next_turn_number(&replica.session)?, true),
    };
    let kind = kind.unwrap_or_else(|| Kind::of(&found.event));
    let mut kept = Vec::new();
    let mut is_complete = false;
    if kind == Kind::Compaction {
        let lacking = lacking(store, replica)?;
        is_complete = lacking.is_empty();
        kept = [kept_by(store, replica, found)?, lacking].concat();
    }
    let at = found.at;
    let origin = Origin::of(&found.event);
    let event = &mut found.event;
    let header = store.append(
        conversation,
        NewEntry { key, turn, opens_turn, kind, origin, author, at, event, kept: &kept },
    )?;
    if is_complete {
        replica.read.complete_at = Some(header.seq);
    }
    let is_new_turn = opens_turn && found.copy_of.is_none() && !is_old;
    if is_new_turn && let Some(at) = at {
        store.note_turn(&replica.session, at)?;
    }
    if key != found.key {
        store.enter_key(conversation, found.key, Some(header.seq))?;
    }
    Ok(header)
}

/// Turns an old record that has only now been translated into a note that says where it belongs.
/// The journal grows only at its end, where a model would take an old prompt for a new one.
fn label_if_late(store: &Store, replica: &Replica, found: &mut Found, is_old: bool) -> Result<()> {
    let turn = replica.read.turn.map_or(0, |(turn, _)| turn);
    let last = store.backwards(replica.conversation, Seq::MAX).next().transpose()?;
    if (is_old && found.copy_of.is_none()) || last.is_some_and(|last| last.turn > turn) {
        let what = match &found.event {
            Event::Tool(used) => format!("tool call ({})", used.tool.summary()),
            other => Kind::of(other).name().to_owned(),
        };
        let Message { text, images } = std::mem::take(found.event.message_mut());
        let text = format!(
            "This {what} belongs after the start of turn {turn}, and was only now translated:\n{text}"
        );
        found.event = Event::Note(Message { text, images });
        found.anchor = None;
    }
    Ok(())
}

/// Takes the tag off a copy, and returns the harness that it named. A tool has no tag, so it
/// goes with the event before it.
fn untag(store: &Store, replica: &Replica, event: &mut Event) -> Option<Participant> {
    let (source, text) = match &*event {
        Event::Tool(_) => (None, None),
        Event::Note(note) => (None, Some(attribution::without_tandem_tag(&note.text))),
        other => {
            let (tag, text) = attribution::split_source(&other.message().text);
            (
                tag.map_or(Some(replica.participant), |tag| {
                    store.participants.iter().copied().find(|it| it.spec().tag == tag)
                }),
                Some(text),
            )
        }
    };
    if let Some(text) = text.map(str::to_owned) {
        event.message_mut().text = text;
    }
    let before = || store.node(replica.read.tip).ok()?.map(|node| node.seq);
    source.or_else(|| Some(store.header(before()?).ok()?.author))
}

/// What a compaction leaves verbatim, and what the replica holds but its author has not seen.
fn kept_by(store: &Store, replica: &mut Replica, compaction: &Found) -> Result<Vec<Seq>> {
    let mut kept = Vec::new();
    for &key in &compaction.kept {
        kept.extend(store.look_up(replica.conversation, key)?.map(|header| header.seq));
    }
    if compaction.copy_of.is_none() {
        let missed = sightings::missed_by_compaction(store, replica, compaction.at)?;
        if !missed.is_empty() {
            replica.state.mark_faulty(Fault::SkippedTurns);
        }
        kept.extend(missed);
    }
    kept.extend(&replica.read.doubts.skipped);
    kept.extend(&replica.read.doubts.unconfirmed);
    Ok(kept)
}

/// The events that wait for the replica. A long transcript has many compactions, and looking through the
/// whole journal at each would take quadratic time.
fn lacking(store: &Store, replica: &Replica) -> Result<Vec<Seq>> {
    let cursor = match replica.read.complete_at {
        Some(compaction) if store.holds(replica, compaction)? => compaction.max(replica.cursor),
        _ => replica.cursor,
    };
    let pending = store.pending(&Replica { cursor, ..replica.clone() }, Seq::MAX, 1000)?;
    Ok(pending.iter().map(|header| header.seq).collect())
}
