//! The notice in a native session that starts at a compaction, without the turns before it.
//!
//! It is a note, whose first line every harness shows. It travels as a second part of the compaction,
//! under the same key, so reading it back adds nothing to the journal.

use anyhow::Result;

use crate::conversation::{Event, TANDEM_TAG, counted};
use crate::harness::Outgoing;
use crate::store::{Header, Replica, Store};

const START: &str = "Not copied here, since the summary above stands for them: ";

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
