//! What was last seen of each account's limits, in any session.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::{Store, time};
use crate::harness::{Account, Failure, LimitWindow};
use crate::participant::Participant;
use crate::platform::clock;

/// The name under which limits are looked up when the model is not known.
pub const DEFAULT_MODEL: &str = "(default)";

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct LimitStatus {
    /// The windows that have not been reset since they were seen.
    pub windows: Vec<LimitWindow>,
    /// Other windows have been seen, and have been reset since.
    #[serde(skip)]
    pub has_reset_windows: bool,
    /// The failure that a turn would meet now, as far as is known.
    pub stop: Option<Failure>,
}

impl LimitStatus {
    pub fn fullest_window(&self) -> Option<&LimitWindow> {
        self.windows.iter().max_by(|one, other| one.used_percent.total_cmp(&other.used_percent))
    }

    /// The window whose limit is about to be reached, unless one has been reached already.
    pub fn near_limit(&self) -> Option<&LimitWindow> {
        if self.stop.is_some() {
            return None;
        }
        self.fullest_window().filter(|window| window.is_nearly_full())
    }
}

/// A recorded value, and when it was seen.
struct Sighting<T> {
    value: T,
    at: Timestamp,
}

/// Reads and records the limits of one account.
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
    /// The account's present limits. A limit on a single model counts only if it applies to
    /// `model`.
    pub fn limit_status(&self, model: Option<&str>) -> Result<LimitStatus> {
        let now = Timestamp::now();
        let (windows, reset): (Vec<_>, Vec<_>) =
            match self.sighting::<Vec<LimitWindow>>("windows")? {
                Some(Sighting { value, at }) => value.into_iter().partition(|it| it.end(at) > now),
                None => Default::default(),
            };

        let mut stops = Vec::new();
        for kind in self.stops_for(model)? {
            let Some(Sighting { value: stop, .. }) = self.sighting::<Failure>(&kind)? else {
                continue;
            };
            // A stop with no reset time ends a while after it began. If it began in the future, the
            // clock has been set back, and that end cannot be trusted.
            let is_of_unknown_age =
                stop.resets_at.is_none() && stop.at.is_some_and(|at| clock::is_in_future(at, now));
            if stop.end() > Some(now) && !is_of_unknown_age {
                stops.push(stop);
            }
        }
        let stop = stops.into_iter().max_by_key(Failure::end);
        Ok(LimitStatus { windows, has_reset_windows: !reset.is_empty(), stop })
    }

    /// A window of `status` that is nearly full, and of which no session has warned since its last
    /// reset. It counts as warned of from now on.
    pub fn take_warning(&self, status: &LimitStatus) -> Result<Option<LimitWindow>> {
        if status.near_limit().is_none() {
            return Ok(None);
        }
        let now = Timestamp::now();
        for window in status.windows.iter().filter(|window| window.is_nearly_full()) {
            let kind = format!("warned {}", window.minutes);
            if self.sighting::<Timestamp>(&kind)?.is_none_or(|until| until.value <= now) {
                self.note(&kind, &serde_json::to_string(&window.end(now))?, now)?;
                return Ok(Some(*window));
            }
        }
        Ok(None)
    }

    pub fn note_windows(&self, windows: &[LimitWindow], at: Timestamp) -> Result<()> {
        self.note("windows", &serde_json::to_string(windows)?, at)
    }

    /// Records a failure if it is a lasting one, such as a usage limit. Any other says nothing of
    /// the next turn.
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

    /// The `kind` of each row that can stop `model`: the whole account's `stop`, and each
    /// `stop PART` whose part is in the model's name. A part that ends in `/` is a provider, with
    /// which the name must start. Any other that has a digit must be the whole name, so that a
    /// limit on `gpt-5` does not stop `gpt-5-mini`.
    fn stops_for(&self, model: Option<&str>) -> Result<Vec<String>> {
        let sql = "SELECT 'stop' UNION SELECT kind FROM allowances
                   WHERE harness = ?1 AND kind LIKE 'stop %' AND CASE
                       WHEN kind LIKE '%/' THEN instr(lower(?2), substr(kind, 6)) = 1
                       WHEN kind GLOB '*[0-9]*' THEN lower(?2) = substr(kind, 6)
                       ELSE instr(lower(?2), substr(kind, 6)) > 0 END";
        self.store.all(sql, params![self.account, model.unwrap_or(DEFAULT_MODEL)])
    }

    /// The latest recorded value of this kind. An older tandem stored rows under the harness's bare
    /// name, and those count for any account.
    fn sighting<T: serde::de::DeserializeOwned>(&self, kind: &str) -> Result<Option<Sighting<T>>> {
        let sql = "SELECT value, at FROM allowances WHERE harness IN (?, ?) AND kind = ? ORDER BY at DESC";
        let rows = self.store.rows(sql, [&self.account, self.participant.name(), kind], |row| {
            Ok(Sighting { value: row.get::<_, String>(0)?, at: time(row.get(1)?) })
        })?;
        let Some(Sighting { value, at }) = rows.into_iter().next() else { return Ok(None) };
        Ok(serde_json::from_str(&value).ok().map(|value| Sighting { value, at }))
    }

    /// Records a value unless a newer one is stored, since an old transcript may be read late. A
    /// row dated in the future does not count as newer: the clock has been set back.
    fn note(&self, kind: &str, value: &str, at: Timestamp) -> Result<()> {
        let sql = "INSERT INTO allowances VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET value = ?3, at = ?4 WHERE at <= ?4 OR at > ?5";
        let now = Timestamp::now().as_millisecond();
        let at = at.as_millisecond().min(now);
        self.store.run(sql, params![self.account, kind, value, at, now]).map(drop)
    }
}
