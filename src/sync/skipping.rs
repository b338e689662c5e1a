//! The notices in a native session that events were left out: the turns before the compaction that it
//! starts at, or steps of a turn that is too long.
//!
//! Each is a note, whose first line every harness shows. It travels as another part of an event, under
//! the same key, so reading it back adds nothing to the journal.

use anyhow::Result;

use super::Engine;
use crate::access::Delivered;
use crate::conversation::{Event, TANDEM_TAG, counted};
use crate::harness::Outgoing;
use crate::store::{Header, Replica, Seq, Store};

const START: &str = "Not copied here, since the summary above stands for them: ";
const STEPS: &str = " steps of this turn are left out here; ";

/// Whether the compaction that follows `last_skipped` reaches the replica as one. The user's converter
/// may drop, split or refuse it, and then nothing would stand for the skipped turns.
pub fn summary_arrives(engine: &Engine, replica: &Replica, last_skipped: Seq) -> Result<bool> {
    let store = engine.store();
    let start = Replica { cursor: last_skipped, ..replica.clone() };
    let Some(compaction) = store.pending(&start, Seq::MAX, 1)?.pop() else { return Ok(false) };
    let event = store.event(&compaction)?;
    let delivered = engine.gate().deliver(event, replica.participant, engine.config().redacts)?;
    let Delivered::Events { events, .. } = delivered else { return Ok(false) };
    Ok(matches!(&events[..], [Event::Compaction(summary)] if !summary.is_blank()))
}

/// For a replica that has passed over everything between its cursor and `compaction`.
pub fn notice(store: &Store, replica: &Replica, compaction: &Header) -> Result<Outgoing> {
    let turns =
        store.turns_between(replica.conversation, replica.cursor, compaction.seq.before())?;
    let text = format!(
        "{TANDEM_TAG} {START}{}. `tandem log --session {}` has them.",
        counted(turns.max(1), "earlier turn"),
        replica.session
    );
    // In a turn of its own, the notice is known for the compaction's even if a harness's migration
    // strips the keys from a turn's later records.
    Ok(Outgoing { key: compaction.key, event: Event::note(text), opens_turn: true })
}

/// Whether a copy that was read from a native session is such a notice.
pub fn is_notice(copy: &Event) -> bool {
    matches!(copy, Event::Note(note) if note.text.starts_with(&format!("{TANDEM_TAG} {START}")))
}

/// For the `count` steps of a turn that are left out before the event `next`.
pub fn steps_notice(count: impl std::fmt::Display, next: &Header) -> Outgoing {
    let text = format!("{TANDEM_TAG} {count}{STEPS}`tandem log --turn {}` has them.", next.turn);
    Outgoing { key: next.key, event: Event::note(text), opens_turn: false }
}

pub fn is_steps_notice(copy: &Event) -> bool {
    matches!(copy, Event::Note(note) if note.text.contains(STEPS))
}

#[cfg(test)]
mod tests {
    use std::error::Error;
    use std::io::Write;
    use std::sync::Arc;

    use serde_json::json;

    use crate::conversation::Event;
    use crate::convert::{Converter, Route};
    use crate::harness::ALL;
    use crate::platform::private;
    use crate::session::Client;
    use crate::sync::test_session::TestSession;
    use crate::sync::{Goal, sync};

    /// Makes this many compactions of each, or refuses it.
    struct Copies(Option<usize>);

    impl Converter for Copies {
        fn convert(
            &self,
            event: Event,
            _: &Route,
        ) -> Result<Vec<Event>, Box<dyn Error + Send + Sync>> {
            match event {
                Event::Compaction(_) => Ok(vec![event; self.0.ok_or("refused")?]),
                _ => Ok(vec![event]),
            }
        }
    }

    #[test]
    fn turns_are_skipped_only_for_a_summary_that_the_converter_lets_through() {
        for copies in [Some(1), Some(0), Some(2), None] {
            let test = TestSession::new(&ALL[..2]);
            let mut file = private::open_to_append(&test.native(ALL[0]).path).unwrap();
            let long = format!("earlier {}", "word ".repeat(220_000));
            let prompt = json!({ "type": "user", "uuid": "p", "message": { "content": long } });
            let summary = json!({ "type": "user", "uuid": "s", "isCompactSummary": true,
                "message": { "content": "summary" } });
            writeln!(file, "{prompt}\n{summary}").unwrap();
            let client = Client::open(test.env.clone(), Arc::new(Copies(copies))).unwrap();
            sync(&client.engine, &test.session, Goal::default()).unwrap().complete().unwrap();
            let rollout = std::fs::read_to_string(test.native(ALL[1]).path).unwrap();
            assert_eq!(rollout.contains("earlier word"), copies != Some(1), "{copies:?}");
        }
    }
}
