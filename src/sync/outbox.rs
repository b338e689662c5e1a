//! Appends to a native session exactly once, whenever a crash may come.
//!
//! The intent is committed before the append and cleared after it. What is appended goes through
//! the decoder like any other record, so only decoding ever moves a replica's position.

use std::panic::resume_unwind;

use anyhow::Result;

use super::compose::{Composed, Intent, Work, compose};
use super::{event_log, ingest, locks};
use crate::access::for_tandem;
use crate::harness::{Change, Lock, Transcript, Written};
use crate::installation::Installation;
use crate::store::Store;
use crate::store::{Fault, NewQuarantine, Replica, Session};
use crate::sync::Engine;

/// Carries out the intents in turn. The caller makes sure that the harness is out of the replica.
pub fn send(
    engine: &Engine,
    session: &Session,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
    intents: &[Intent],
    mut on_sent: impl FnMut(&Composed),
) -> Result<()> {
    let store = engine.store();
    let mut ready = None;
    let head = store.head(replica.conversation)?;
    for (at, intent) in intents.iter().enumerate() {
        // The harness may have written a last line, and reading back may have added an event.
        let is_as_read = matches!(transcript.change()?, Change::None | Change::NotYetCreated);
        if !is_as_read || store.head(replica.conversation)? != head {
            break;
        }
        let (composed, bytes) = match ready.take() {
            Some(ready) => ready,
            None => encode(transcript, store.read(|| compose(engine, session, replica, intent))?)?,
        };
        if bytes.is_empty() {
            settle(engine.store(), replica, intent, &composed)?;
        } else {
            let has_more = matches!(intent.work, Work::Events) && intent.cursor < head;
            store.put_intent(replica, &serde_json::to_string(intent)?)?;
            ready = store.write_lazily(|| {
                settle(engine.store(), replica, intent, &composed)?;
                match intents.get(at + 1) {
                    Some(next) => {
                        append_and_prepare(engine, session, replica, transcript, bytes, next)
                    }
                    None => append(&engine.installation, replica, transcript, &bytes, !has_more)
                        .map(|()| None),
                }
            })?;
        }
        on_sent(&composed);
    }
    Ok(())
}

fn encode(transcript: &dyn Transcript, mut composed: Composed) -> Result<(Composed, Vec<u8>)> {
    let bytes = transcript.encode(&composed.delivery)?;
    composed.delivery.steps = Vec::new();
    Ok((composed, bytes))
}

/// Keeps two cores busy: `next` is composed while `bytes` are decoded, and encoded while the journal
/// takes them in. If preparing it fails, it is tried again when its turn comes.
fn append_and_prepare(
    engine: &Engine,
    session: &Session,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
    bytes: Vec<u8>,
    next: &Intent,
) -> Result<Option<(Composed, Vec<u8>)>> {
    let mut composed = None;
    let mut decoded = Vec::new();
    transcript.append(&bytes, false, &mut |mut piece| {
        composed.get_or_insert_with(|| compose(engine, session, replica, next));
        decoded.append(&mut piece);
        Ok(())
    })?;
    drop(bytes);
    let position = transcript.save()?;
    std::thread::scope(|scope| {
        let encoder = scope.spawn(move || encode(transcript, composed?.ok()?).ok());
        ingest::commit(&engine.installation, replica, position, decoded, true)?;
        Ok(encoder.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn append(
    installation: &Installation,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
    bytes: &[u8],
    is_last: bool,
) -> Result<()> {
    transcript.append(bytes, is_last, &mut |decoded| {
        event_log::record(replica, &decoded);
        ingest::take(installation, replica, decoded)
    })?;
    ingest::commit(installation, replica, transcript.save()?, Vec::new(), true)
}

/// Deals with an intent that was never cleared, by comparing the file with what it describes.
pub fn recover(
    engine: &Engine,
    session: &Session,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
) -> Result<()> {
    let Some(intent) = engine.store().intent(replica)? else { return Ok(()) };
    let Ok(intent) = serde_json::from_str::<Intent>(&intent) else {
        return give_up(engine.store(), replica);
    };
    let composed = compose(engine, session, replica, &intent)?;
    let bytes = transcript.encode(&composed.delivery)?;
    let is_cut =
        matches!(intent.work, Work::Cut { .. } | Work::Restate) || intent.skips_through.is_some();
    let is_whole = match transcript.written(&bytes)? {
        // Another version may have written it under other ids. Copies are known when they are read,
        // but nothing would tell how far a summary reaches.
        Written::Nothing if is_cut && matches!(transcript.change()?, Change::Grown(_)) => false,
        Written::Nothing => return engine.store().clear_intent(replica),
        Written::Foreign => false,
        Written::All if bytes.is_empty() => false,
        Written::All => true,
        Written::Start if locks::holder(engine.store(), replica).is_some() => false,
        Written::Start => match replica.participant.lock(&replica.native)? {
            Lock::Taken(_held) => {
                return engine.store().write_lazily(|| {
                    settle(engine.store(), replica, &intent, &composed)?;
                    append(&engine.installation, replica, transcript, &bytes, true)
                });
            }
            Lock::Busy => false,
        },
    };
    if is_whole {
        settle(engine.store(), replica, &intent, &composed)
    } else {
        give_up(engine.store(), replica)
    }
}

/// Has the replica rebuilt. It may hold half an event, which neither skipping nor repeating the
/// append would mend.
fn give_up(store: &Store, replica: &mut Replica) -> Result<()> {
    replica.state.mark_faulty(Fault::InterruptedDelivery);
    store.write(|| {
        store.save_replica(replica)?;
        store.clear_intent(replica)
    })
}

/// Records in the replica that the intent has been carried out, and clears the intent.
fn settle(
    store: &Store,
    replica: &mut Replica,
    intent: &Intent,
    composed: &Composed,
) -> Result<()> {
    replica.cursor = intent.cursor;
    if composed.events > 0 {
        replica.read.phase.end_copy();
    }
    replica.context.new_turns += composed.turns;
    if matches!(intent.work, Work::Cut { .. } | Work::Restate) {
        replica.context.new_stubs = 0;
    }
    replica.context.new_stubs += composed.stubs;
    replica.read.masks.withheld += composed.withheld;
    replica.context.summarised_turns =
        composed.summarised_turns.or(replica.context.summarised_turns);
    if intent.opening_note.is_some() {
        replica.read.opening_note.is_written = true;
        replica.read.opening_note.explanation = composed.explanation;
    }
    replica.read.was_rewound = matches!(intent.work, Work::Rewind { .. });
    store.write_lazily(|| {
        for (header, reason) in &composed.refused {
            let raw = serde_json::to_vec(&for_tandem(store.event(header)?))?;
            let refusal = NewQuarantine {
                key: header.key.part(replica.participant),
                turn: header.turn,
                reason: &format!("the converter refused it: {reason}"),
                source: None,
                seq: Some(header.seq),
                length: raw.len() as u64,
                raw: Some(&raw),
            };
            store.quarantine(replica, &refusal)?;
        }
        store.save_replica(replica)?;
        store.clear_intent(replica)
    })
}
