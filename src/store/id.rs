//! The ids of rows, each a type of its own. A later row has a higher one.

use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(i64);

        impl ToSql for $name {
            fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(slot)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}

ids!(
    ConversationId,
    ReplicaId,
    NodeId,
    /// An event's place in the journal.
    Seq
);

impl ReplicaId {
    /// The id of no row.
    pub(super) const NONE: Self = Self(0);
}

impl Seq {
    /// A position before every event.
    pub const START: Self = Self(0);
    pub const FIRST: Self = Self(1);
    pub const MAX: Self = Self(i64::MAX);

    pub fn before(self) -> Self {
        Self(self.0 - 1)
    }

    pub fn distance_to(self, other: Self) -> u64 {
        self.0.abs_diff(other.0)
    }
}
