//! Tells from a script's time whether one of its commands can still be running.
//!
//! A call returns when its command ends, or else after a set wait. So a script that was over sooner
//! than that has left nothing running.

use std::time::Duration;

use serde_json::Value;

const OPTION: &str = "yield_time_ms";
const USUAL: Duration = Duration::from_secs(10);
/// Codex keeps a wait between these two.
const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);
/// Codex rounds a script's time to tenths of a second.
const ROUNDING: Duration = Duration::from_millis(50);

/// The least time for which a call in `script` waits. `argument` is the call's, if that is known.
pub fn of_call(script: &str, argument: Option<&Value>) -> Duration {
    match argument.map(|argument| argument[OPTION].as_u64()) {
        Some(Some(milliseconds)) => Duration::from_millis(milliseconds).clamp(SHORTEST, LONGEST),
        None if script.contains(OPTION) => SHORTEST,
        Some(None) | None => USUAL,
    }
}

/// The longest that a script can have run, by the header of its output.
pub fn wall_time(header: &str) -> Option<Duration> {
    let line = header.lines().find_map(|line| line.strip_prefix("Wall time"))?;
    let seconds = line.trim_start_matches(':').split_whitespace().next()?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()?.checked_add(ROUNDING)
}

/// Whether the script's calls may overlap, so that their times do not add up.
pub fn may_overlap(script: &str) -> bool {
    script.contains("Promise") || script.matches("await").count() < script.matches("tools.").count()
}

/// How long the command of a `CommandExecution` item has run.
pub fn of_item(item: &Value) -> Duration {
    serde_json::from_value(item["duration"].clone()).unwrap_or_default()
}
