//! Why a replica cannot go on, and has to be rebuilt.

use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};

/// A fault is stored as its sentence, which an older tandem that is still running shows and
/// compares. To reword one, keep the released sentence beside it as `serialize = "…"`.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Fault {
    #[strum(to_string = "it has been deleted")]
    Deleted,
    /// The harness would not find the native session.
    #[strum(to_string = "it lies in the home of another account")]
    InOtherHome,
    #[strum(to_string = "the imported file belongs elsewhere")]
    Foreign,
    #[strum(to_string = "the project has moved")]
    ProjectMoved,
    #[strum(to_string = "its harness would resume it from an earlier file")]
    FallenBack,
    #[strum(to_string = "its harness would resume it without some of its turns")]
    Detour,
    #[strum(
        to_string = "it went on without some turns that nobody had rewound, as in a stale window"
    )]
    SkippedTurns,
    /// The transcript has branched, but its record of a rewind has not been read yet. Reading that
    /// record clears the fault.
    #[strum(to_string = "it went on without some turns, and has no record of a rewind")]
    UnconfirmedRewind,
    #[strum(to_string = "part of it has gone")]
    Shortened,
    #[strum(to_string = "a line in it is corrupt")]
    CorruptLine,
    #[strum(to_string = "a delivery to it was interrupted")]
    InterruptedDelivery,
    #[strum(to_string = "the conversation was rewound")]
    Rewound,
    #[strum(to_string = "its harness did not take back the turns that were to be sent lightly")]
    NotTakenBack,
    #[strum(to_string = "its summary covers turns that were rewound")]
    SummaryOfRewound,
    #[strum(to_string = "events that it lacked are being translated again")]
    Retranslating,
    /// Any other reason, which is shown but never compared. It comes from a harness, a trial,
    /// `doctor` or another release.
    #[strum(default)]
    Other(String),
}

impl Fault {
    fn from_stored(sentence: &str) -> Self {
        sentence.parse().ok().unwrap_or_else(|| Self::Other(sentence.to_owned()))
    }
}

impl ToSql for Fault {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.to_string().to_sql(slot)
    }
}

impl FromSql for Fault {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str().map(Self::from_stored)
    }
}

#[cfg(test)]
mod tests {
    use super::Fault;

    const RELEASED: [(&str, Fault); 14] = [
        ("it has been deleted", Fault::Deleted),
        ("it lies in the home of another account", Fault::InOtherHome),
        ("the imported file belongs elsewhere", Fault::Foreign),
        ("the project has moved", Fault::ProjectMoved),
        ("its harness would resume it from an earlier file", Fault::FallenBack),
        ("its harness would resume it without some of its turns", Fault::Detour),
        (
            "it went on without some turns that nobody had rewound, as in a stale window",
            Fault::SkippedTurns,
        ),
        ("it went on without some turns, and has no record of a rewind", Fault::UnconfirmedRewind),
        ("part of it has gone", Fault::Shortened),
        ("a line in it is corrupt", Fault::CorruptLine),
        ("a delivery to it was interrupted", Fault::InterruptedDelivery),
        ("the conversation was rewound", Fault::Rewound),
        ("its summary covers turns that were rewound", Fault::SummaryOfRewound),
        ("events that it lacked are being translated again", Fault::Retranslating),
    ];

    #[test]
    fn each_sentence_that_a_release_stored_is_read_as_its_fault() {
        for (sentence, fault) in RELEASED {
            assert_eq!(Fault::from_stored(sentence), fault, "{sentence}");
        }
    }

    #[test]
    fn each_fault_comes_back_from_the_database() {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        for (_, fault) in RELEASED {
            let stored: Fault = database.query_row("SELECT ?", [&fault], |row| row.get(0)).unwrap();
            assert_eq!(stored, fault);
        }
    }

    #[test]
    fn an_unknown_sentence_is_shown_as_it_was_stored() {
        let sentence = "it holds an image too large for a request with so many";
        assert_eq!(Fault::from_stored(sentence).to_string(), sentence);
    }
}
