//! Appends to a native session exactly once, whenever a crash may come.
//!
//! The intent is committed before the append and cleared after it. What is appended goes through
//! the decoder like any other record, so only decoding ever moves a replica's position.

use anyhow::Result;

use super::compose::{Composed, Intent, Work, compose};
use super::{event_log, ingest, locks};
use crate::harness::{Lock, Transcript, Written};
use crate::host::Host;
use crate::store::{NewQuarantine, Replica, Session};

/// The caller makes sure that the harness is out of the replica.
pub fn send(
    host: &Host,
    session: &Session,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
    intent: &Intent,
) -> Result<Composed> {
    let mut composed = host.store.read(|| compose(host, session, replica, intent))?;
    let bytes = transcript.encode(&composed.delivery)?;
    composed.delivery.steps = Vec::new();
    if bytes.is_empty() {
        settle(host, replica, intent, &composed)?;
        return Ok(composed);
    }
    let has_more = matches!(intent.work, Work::Events)
        && intent.cursor < host.store.head(replica.conversation)?;
    host.store.put_intent(replica, &serde_json::to_string(intent)?)?;
    host.store.write_lazily(|| {
        settle(host, replica, intent, &composed)?;
        append(host, replica, transcript, &bytes, !has_more)
    })?;
    Ok(composed)
}

fn append(
    host: &Host,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
    bytes: &[u8],
    is_last: bool,
) -> Result<()> {
    transcript.append(bytes, is_last, &mut |decoded| {
        event_log::record(replica, &decoded);
        ingest::take(host, replica, decoded)
    })?;
    ingest::commit(host, replica, transcript, Vec::new(), true)
}

/// Deals with an intent that was never cleared, by comparing the file with what it describes.
pub fn recover(
    host: &Host,
    session: &Session,
    replica: &mut Replica,
    transcript: &mut dyn Transcript,
) -> Result<()> {
    let Some(intent) = host.store.intent(replica)? else { return Ok(()) };
    let Ok(intent) = serde_json::from_str::<Intent>(&intent) else { return give_up(host, replica) };
    let composed = compose(host, session, replica, &intent)?;
    let bytes = transcript.encode(&composed.delivery)?;
    let is_whole = match transcript.written(&bytes)? {
        Written::Nothing => return host.store.clear_intent(replica),
        Written::Foreign => false,
        Written::All if bytes.is_empty() => false,
        Written::All => true,
        Written::Start if locks::holder(host, replica).is_some() => false,
        Written::Start => match replica.participant.lock(&replica.native)? {
            Lock::Taken(_held) => {
                return host.store.write_lazily(|| {
                    settle(host, replica, &intent, &composed)?;
                    append(host, replica, transcript, &bytes, true)
                });
            }
            Lock::Busy => false,
        },
    };
    if is_whole { settle(host, replica, &intent, &composed) } else { give_up(host, replica) }
}

/// Half an event may be there, which neither skipping nor repeating it would mend.
fn give_up(host: &Host, replica: &mut Replica) -> Result<()> {
    replica.state.mark_faulty("a delivery to it was interrupted");
    host.store.write(|| {
        host.store.save_replica(replica)?;
        host.store.clear_intent(replica)
    })
}

fn settle(host: &Host, replica: &mut Replica, intent: &Intent, composed: &Composed) -> Result<()> {
    let store = &host.store;
    replica.cursor = intent.cursor;
    replica.read.is_fork_unfinished &= composed.events == 0;
    replica.context.new_turns += composed.turns;
    replica.context.summarised_turns =
        composed.summarised_turns.or(replica.context.summarised_turns);
    replica.read.has_opening_note |= intent.opening_note.is_some();
    replica.read.was_rewound = matches!(intent.work, Work::Rewind { .. });
    store.write_lazily(|| {
        for (header, reason) in &composed.refused {
            let raw = serde_json::to_vec(&store.entry(header.seq)?.event)?;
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
