//! Which events each replica holds, and in what order.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{FromRow, NodeId, Replica, Seq, Store};
use crate::conversation::Key;

/// A point in a replica: just after a node, or `None` for its start.
pub type Place = Option<NodeId>;

pub struct Node {
    pub place: NodeId,
    pub previous: Place,
    pub seq: Seq,
    /// For a node that begins a turn, the harness's name for the point before it, which a rewind
    /// needs.
    pub anchor: Option<String>,
    pub is_held: bool,
}

const NODE: &str = "SELECT place, previous, holdings.seq, anchor, state = 'held' FROM holdings";

impl FromRow for Node {
    fn from_row(_store: &Store, row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            place: row.get(0)?,
            previous: row.get(1)?,
            seq: row.get(2)?,
            anchor: row.get(3)?,
            is_held: row.get(4)?,
        })
    }
}

impl Store {
    /// Puts an event at the replica's tip, and returns the new tip.
    pub fn hold(&self, replica: &Replica, seq: Seq, anchor: Option<&str>) -> Result<Place> {
        let sql = "INSERT INTO holdings (replica, previous, seq, anchor, state) VALUES (?, ?, ?, ?, 'held')";
        self.insert(sql, params![replica.id, replica.read.tip, seq, anchor]).map(Some)
    }

    pub fn holds(&self, replica: &Replica, seq: Seq) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM holdings WHERE replica = ? AND seq = ? AND state = 'held')";
        self.value(sql, params![replica.id, seq])
    }

    pub fn node(&self, place: Place) -> Result<Option<Node>> {
        self.one(&format!("{NODE} WHERE place = ?"), [place])
    }

    /// The replica's nodes on any branch, oldest first.
    pub fn nodes_of(&self, replica: &Replica) -> Result<Vec<Node>> {
        self.all(&format!("{NODE} WHERE replica = ? ORDER BY place"), [replica.id])
    }

    pub fn held_after(&self, replica: &Replica, place: Place) -> Result<Vec<Node>> {
        // The plus keeps SQLite on the short range of places, and off the replica's index.
        let sql = format!(
            "{NODE} WHERE place > coalesce(?, 0) AND +replica = ? AND state = 'held' ORDER BY place"
        );
        self.all(&sql, params![place, replica.id])
    }

    pub fn set_held(&self, place: NodeId, is_held: bool) -> Result<()> {
        let state = if is_held { "held" } else { "left" };
        self.run("UPDATE holdings SET state = ? WHERE place = ?", params![state, place]).map(drop)
    }

    /// Lets go of every copy of an event, also one behind a compaction.
    pub fn release(&self, replica: &Replica, seq: Seq) -> Result<()> {
        let sql =
            "UPDATE holdings SET state = 'left' WHERE replica = ? AND seq = ? AND state = 'held'";
        self.run(sql, params![replica.id, seq]).map(drop)
    }

    /// The discarded events that the replica still holds, in its order.
    pub fn held_but_discarded(&self, replica: &Replica) -> Result<Vec<Node>> {
        let sql = format!(
            "{NODE} JOIN events USING (seq) WHERE replica = ? AND state = 'held' AND is_discarded ORDER BY place"
        );
        self.all(&sql, [replica.id])
    }

    /// The start of the turn in which `place` lies.
    pub fn turn_start(&self, replica: &Replica, place: NodeId) -> Result<Option<Node>> {
        let sql = format!(
            "{NODE} WHERE place <= ? AND +replica = ? AND state = 'held' AND anchor IS NOT NULL
             ORDER BY place DESC LIMIT 1"
        );
        self.one(&sql, params![place, replica.id])
    }

    /// The events after `after` that the cursor of `before` had passed, and that `now` lacks.
    pub fn passed_over(&self, before: &Replica, now: &Replica, after: Seq) -> Result<Vec<Seq>> {
        self.all(
            "SELECT seq FROM events WHERE conversation = ? AND seq > ? AND seq <= ? AND NOT is_discarded
             AND NOT EXISTS
                 (SELECT 1 FROM holdings WHERE replica = ? AND holdings.seq = events.seq AND state = 'held')",
            params![now.conversation, after, before.cursor, now.id])
    }

    /// The last place in `one` whose event `other` holds too.
    pub fn last_shared(&self, one: &Replica, other: &Replica) -> Result<Place> {
        self.value(
            "SELECT max(one.place) FROM holdings one JOIN holdings other USING (seq)
             WHERE one.replica = ? AND other.replica = ? AND one.state = 'held' AND other.state = 'held'",
            [one.id, other.id],
        )
    }

    pub fn mark(&self, replica: &Replica, name: Key, place: Place) -> Result<()> {
        self.run("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", params![replica.id, name, place])
            .map(drop)
    }

    pub fn marked(&self, replica: &Replica, name: Key) -> Result<Option<Place>> {
        self.one(
            "SELECT place FROM marks WHERE replica = ? AND name = ?",
            params![replica.id, name],
        )
    }

    /// Sets the nodes aside, to be compared with what reading the replica again finds.
    pub fn doubt_tree(&self, replica: &Replica) -> Result<()> {
        self.run("DELETE FROM marks WHERE replica = ?", [replica.id])?;
        self.run("DELETE FROM holdings WHERE replica = ? AND state = 'left'", [replica.id])?;
        self.run("UPDATE holdings SET state = 'unconfirmed' WHERE replica = ?", [replica.id])
            .map(drop)
    }

    /// Ends the comparison that [`Store::doubt_tree`] began, and returns the events that were not found again.
    pub fn take_unconfirmed(&self, replica: &Replica) -> Result<Vec<Seq>> {
        let missing = self.all(
            "SELECT DISTINCT seq FROM holdings old WHERE replica = ?1 AND state = 'unconfirmed' AND NOT EXISTS
                 (SELECT 1 FROM holdings WHERE replica = ?1 AND seq = old.seq AND state = 'held') ORDER BY seq",
            [replica.id])?;
        self.run("DELETE FROM holdings WHERE replica = ? AND state = 'unconfirmed'", [replica.id])?;
        Ok(missing)
    }
}
