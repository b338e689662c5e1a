//! What was last seen of each account's limits, in any session.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::Store;
use crate::harness::{Account, Failure, LimitWindow};
use crate::participant::Participant;
use crate::platform::clock;

/// Stands for the name of a model that nothing has named.
pub const DEFAULT_MODEL: &str = "(default)";

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct LimitStatus {
    /// The windows that have not been reset since they were seen.
    pub windows: Vec<LimitWindow>,
    /// The failure that a turn would meet now, as far as is known.
    pub stop: Option<Failure>,
}

/// The rows of one account.
pub struct Limits<'a> {
    store: &'a Store,
    participant: Participant,
    account: String,
}

impl Store {
    pub fn limits(&self, participant: Participant, account: &Account) -> Limits<'_> {
        Limits {
            store: self,
            participant,
            account: format!("{} {}", participant.harness, account.key()),
        }
    }
}

impl Limits<'_> {
    /// A limit on one model holds only if that is known to be `model`.
    pub fn limit_status(&self, model: Option<&str>) -> Result<LimitStatus> {
        let now = Timestamp::now();
        let mut windows: Vec<LimitWindow> = self.sighting("windows")?.unwrap_or_default();
        windows.retain(|window| window.resets_at.is_none_or(|at| at > now));

        let mut stops = Vec::new();
        for kind in self.stops_for(model)? {
            let Some(stop) = self.sighting::<Failure>(&kind)? else { continue };
            // A stop with no reset time ends a while after it began. If it began in the future, the
            // clock has been set back, and that end cannot be trusted.
            let is_of_unknown_age =
                stop.resets_at.is_none() && stop.at.is_some_and(|at| clock::is_in_future(at, now));
            if stop.end() > Some(now) && !is_of_unknown_age {
                stops.push(stop);
            }
        }
        Ok(LimitStatus { windows, stop: stops.into_iter().max_by_key(Failure::end) })
    }

    pub fn note_windows(&self, windows: &[LimitWindow], at: Timestamp) -> Result<()> {
        self.note("windows", &serde_json::to_string(windows)?, at)
    }

    /// Only a lasting failure says anything of the next turn.
    pub fn note_failure(&self, failure: &Failure) -> Result<()> {
        let kind = failure.model.as_ref().map(|model| format!("stop {}", model.to_lowercase()));
        let at = failure.at.unwrap_or_else(Timestamp::now);
        if failure.is_lasting() {
            self.note(kind.as_deref().unwrap_or("stop"), &serde_json::to_string(failure)?, at)?;
        }
        Ok(())
    }

    pub fn note_answer(&self, model: Option<&str>, at: Timestamp) -> Result<()> {
        self.stops_for(model)?.iter().try_for_each(|kind| self.note(kind, "null", at))
    }

    /// The kinds of row that can stop `model`: the account's, and those with a part of its name.
    /// A part that ends in `/` is a provider, with which the name starts. Any other that has a digit
    /// is a whole name, so that a limit on `gpt-5` does not stop `gpt-5-mini`.
    fn stops_for(&self, model: Option<&str>) -> Result<Vec<String>> {
        let sql = "SELECT 'stop' UNION SELECT kind FROM allowances
                   WHERE harness = ?1 AND kind LIKE 'stop %' AND CASE
                       WHEN kind LIKE '%/' THEN instr(lower(?2), substr(kind, 6)) = 1
                       WHEN kind GLOB '*[0-9]*' THEN lower(?2) = substr(kind, 6)
                       ELSE instr(lower(?2), substr(kind, 6)) > 0 END";
        self.store.all(sql, params![self.account, model.unwrap_or(DEFAULT_MODEL)])
    }

    /// A row under the harness's bare name is an older tandem's, and of any account.
    fn sighting<T: serde::de::DeserializeOwned>(&self, kind: &str) -> Result<Option<T>> {
        let sql =
            "SELECT value FROM allowances WHERE harness IN (?, ?) AND kind = ? ORDER BY at DESC";
        let value: Option<String> =
            self.store.one(sql, [&self.account, self.participant.name(), kind])?;
        Ok(value.and_then(|value| serde_json::from_str(&value).ok()))
    }

    /// An old transcript that is read late does not overwrite what is newer. A row from the future
    /// is not newer: the clock has been set back.
    fn note(&self, kind: &str, value: &str, at: Timestamp) -> Result<()> {
        let sql = "INSERT INTO allowances VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET value = ?3, at = ?4 WHERE at <= ?4 OR at > ?5";
        let now = Timestamp::now().as_millisecond();
        let at = at.as_millisecond().min(now);
        self.store.run(sql, params![self.account, kind, value, at, now]).map(drop)
    }
}
