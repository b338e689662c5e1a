//! Reads when a limit resets, from a message for people or from named fields.
//!
//! Every provider words this in its own way, so no sentence is known here. A message is searched
//! for a verb of waiting or renewing that leads up to a time. A field counts if its name has such
//! a word. In both, a time is a duration, a date with or without a clock and a zone, or a count
//! since 1970.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use regex_lite::Regex;

use super::moment::Moment;
use super::parts::Field;
use super::words::{number, pattern};

/// A time follows its verb directly, or follows one of these words. That keeps "wait until your 5
/// hour window ends" from being read as five hours.
const PREPOSITIONS: [&str; 13] = [
    "in",
    "at",
    "on",
    "after",
    "for",
    "until",
    "by",
    "about",
    "around",
    "approximately",
    "than",
    "under",
    "is",
];
/// How many words may stand between the verb and its time.
const REACH: usize = 8;
/// A smaller number is a count of seconds from now, and not from 1970.
const EPOCH_SECONDS: f64 = 1e9;
const EPOCH_MILLISECONDS: f64 = 1e12;

static VERB: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?: reset | again | retry | wait | regain | renew | refresh | resum | restor | replenish
              | available | until | cool\ ?down | server\ requested )[a-z-]*
        | 将[在于]",
    )
});
static AMOUNT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?: (?<count>\d+(?:\.\d+)?)\ ? | (?:an?|one)\  ) (?<unit>[a-z]+)"));

/// The first time after `written_at` that the message names for a reset. `zone` applies to a time
/// that is given without one.
pub fn in_message(message: &str, written_at: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let message = message.to_lowercase().replace(char::is_whitespace, " ");
    VERB.find_iter(&message).find_map(|verb| after_verb(&message[verb.end()..], written_at, zone))
}

fn after_verb(mut rest: &str, written_at: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let mut may_be_time = true;
    for _ in 0..=REACH {
        rest = rest.trim_start_matches([' ', ':', '=', '~']);
        if may_be_time && let Some(time) = time_at_start(rest, written_at, zone) {
            return Some(time);
        }
        let (word, after) = rest.split_once([' ', ':'])?;
        if !word.chars().all(|it| it.is_alphabetic() || it == '\'') {
            return None;
        }
        may_be_time = PREPOSITIONS.contains(&word);
        rest = after;
    }
    None
}

/// The time in a field that speaks of this refusal, such as `retry-after` or `resets_at`.
pub fn in_fields(fields: &[Field], written_at: Timestamp) -> Option<Timestamp> {
    let own = fields.iter().filter(|field| is_reset(field) && !is_of_window(field));
    own.filter_map(|field| in_field(field, written_at)).max()
}

/// When the last of the full windows resets. Providers describe each of their windows in the
/// headers of every response, so most of those times have nothing to do with the refusal.
pub fn of_full_windows(fields: &[Field], written_at: Timestamp) -> Option<Timestamp> {
    let windows = fields.iter().filter(|field| is_reset(field) && is_of_window(field));
    // Anthropic's overage is paid for on top of a plan, whose own reset is enough.
    let full = windows.filter(|reset| !reset.has_word("overage") && !has_room(reset, fields));
    full.filter_map(|field| in_field(field, written_at)).max()
}

fn is_reset(field: &Field) -> bool {
    ["reset", "resets", "retry after", "retry delay", "retry in", "retry at"]
        .iter()
        .any(|word| field.has_word(word))
}

/// Whether the field describes one of the provider's rate-limit windows, and not this refusal.
fn is_of_window(field: &Field) -> bool {
    ["x", "ratelimit", "rate limit"].iter().any(|word| field.has_word(word))
        && !field.has_word("retry")
}

/// Whether another field of the same window as `reset` says that the window is not used up.
fn has_room(reset: &Field, fields: &[Field]) -> bool {
    const MEASURES: [&str; 9] = [
        "reset",
        "at",
        "after",
        "seconds",
        "remaining",
        "status",
        "used",
        "percent",
        "utilization",
    ];
    // Without the words for what it measures, the name of a field is the name of its window.
    let window = |field: &Field| -> String {
        field.name.split(' ').filter(|word| !MEASURES.contains(word)).collect()
    };
    let own = window(reset);
    fields.iter().filter(|field| window(field) == own).any(|field| {
        let number = field.value.parse::<f64>().ok();
        (field.has_word("remaining") && number.is_some_and(|left| left > 0.0))
            || (field.has_word("percent") && number.is_some_and(|used| used < 100.0))
            || (field.has_word("status") && field.value.starts_with("allowed"))
    })
}

fn in_field(field: &Field, written_at: Timestamp) -> Option<Timestamp> {
    let value = field.value.trim().to_lowercase();
    match value.parse::<f64>() {
        Ok(count) if count < EPOCH_SECONDS || field.has_word("after") => {
            let unit = field.name.rsplit(' ').next().and_then(seconds_in);
            later_by(count * unit.unwrap_or(1.0), written_at)
        }
        _ => time_at_start(&value, written_at, &TimeZone::UTC),
    }
}

fn time_at_start(text: &str, written_at: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    if let Some(seconds) = duration(text) {
        return later_by(seconds, written_at);
    }
    let times = match since_1970(text) {
        Some(time) => vec![time],
        None => Moment::read(text)?.times_from(written_at, zone),
    };
    // A message often leaves out the seconds.
    let earliest = written_at.checked_sub(1.minute()).ok()?;
    times.into_iter().find(|&time| time > earliest)
}

fn later_by(seconds: f64, written_at: Timestamp) -> Option<Timestamp> {
    if seconds <= 0.0 {
        return None;
    }
    written_at.checked_add(SignedDuration::try_from_secs_f64(seconds.ceil()).ok()?).ok()
}

fn since_1970(text: &str) -> Option<Timestamp> {
    let count: f64 = text.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()?;
    match count {
        EPOCH_MILLISECONDS.. => Timestamp::from_millisecond(count as i64).ok(),
        EPOCH_SECONDS.. => Timestamp::from_second(count as i64).ok(),
        _ => None,
    }
}

/// The seconds in `3 hours and 49 minutes`, `12d 4h` or `6m0.5s`.
fn duration(mut text: &str) -> Option<f64> {
    let mut total = None;
    while let Some(amount) = AMOUNT.captures(text)
        && let Some(unit) = seconds_in(&amount["unit"])
    {
        let count: f64 = number(&amount, "count").unwrap_or(1.0);
        total = Some(total.unwrap_or(0.0) + count * unit);
        text = text[amount[0].len()..].trim_start_matches("(s)").trim_start_matches([' ', ',']);
        text = text.trim_start_matches("and ");
    }
    total
}

fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "ms" | "millis" | "millisecond" | "milliseconds" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        "w" | "week" | "weeks" => 604_800.0,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use jiff::tz::Offset;

    use super::*;

    /// A Friday.
    const WRITTEN_AT: &str = "2026-12-25T15:00:30Z";

    #[track_caller]
    fn assert_times(rows: &[(&str, &str)]) {
        let tokyo = TimeZone::fixed(Offset::constant(9));
        for (message, expected) in rows {
            let found = in_message(message, WRITTEN_AT.parse().unwrap(), &tokyo);
            assert_eq!(found, Some(expected.parse().unwrap()), "{message}");
        }
    }

    fn fields(pairs: &[(&str, &str)]) -> Vec<Field> {
        pairs.iter().map(|(name, value)| Field::new(name, value)).collect()
    }

    #[test]
    fn a_duration_counts_from_when_it_was_written() {
        assert_times(&[
            ("wait for your limit to reset in 3 hours 49 minutes. More", "2026-12-25T18:49:30Z"),
            ("Resets in 12d 4h.", "2027-01-06T19:00:30Z"),
            ("allowance reached (resets in 7m). Use a key", "2026-12-25T15:07:30Z"),
            ("Try again in ~90 min.", "2026-12-25T16:30:30Z"),
            ("Please try again in 1h2m3.5s. Visit", "2026-12-25T16:02:34Z"),
            ("try again in 20ms", "2026-12-25T15:00:31Z"),
            ("try again in 2 days, 1 hour and 5 minutes", "2026-12-27T16:05:30Z"),
            ("Please retry after 86400 seconds.", "2026-12-26T15:00:30Z"),
            ("Please wait 30 seconds before retrying", "2026-12-25T15:01:00Z"),
            ("It will reset in less than a minute", "2026-12-25T15:01:30Z"),
            ("Your quota will refresh in about an hour", "2026-12-25T16:00:30Z"),
            ("Server requested 3600s retry delay (max: 60s).", "2026-12-25T16:00:30Z"),
            ("Retry-After: 2 hour(s) 1 minute(s)", "2026-12-25T17:01:30Z"),
        ]);
    }

    #[test]
    fn a_time_with_a_zone_is_the_next_that_fits() {
        assert_times(&[
            ("5-hour limit · resets 5:46pm (UTC)", "2026-12-25T17:46:00Z"),
            ("resets 12am (UTC)", "2026-12-26T00:00:00Z"),
            ("resets 3pm (UTC)", "2026-12-25T15:00:00Z"),
            ("resets 3pm (Europe/Berlin)", "2026-12-26T14:00:00Z"),
            ("resets Jan 2 at 9am (UTC)", "2027-01-02T09:00:00Z"),
            ("resets Mar 17, 2030, 5:46pm (UTC)", "2030-03-17T17:46:00Z"),
            ("Try again at Mar 17th, 2030 5:46\u{202f}PM (UTC).", "2030-03-17T17:46:00Z"),
            ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01T00:00:00Z"),
            ("Limit resets at: 2027-01-01T08:30:00.123+05:30", "2027-01-01T03:00:00Z"),
            ("blocked until 2027-01-01T08:30:00Z", "2027-01-01T08:30:00Z"),
            ("will reset at 2026-12-26 08:23:14 +0800 CST", "2026-12-26T00:23:14Z"),
            ("retry after Sat, 02 Jan 2027 07:27:00 GMT", "2027-01-02T07:27:00Z"),
            ("Quotas reset at midnight Pacific Time", "2026-12-26T08:00:00Z"),
            ("renews Monday 09:00 UTC+1", "2026-12-28T08:00:00Z"),
            ("available again at 5 p.m. UTC on 3 January", "2027-01-03T17:00:00Z"),
            ("resets tomorrow at 18:00 UTC", "2026-12-26T18:00:00Z"),
            ("resets at 1798880899", "2027-01-02T09:08:19Z"),
        ]);
    }

    #[test]
    fn a_time_without_a_zone_is_in_the_writers() {
        assert_times(&[
            ("to reset on January 2, 2027 at 7:27 AM or switch", "2027-01-01T22:27:00Z"),
            ("or try again at 9:10 AM.", "2026-12-26T00:10:00Z"),
            ("Reached for 5 hour. It will reset at 2026-12-26 08:23:14", "2026-12-25T23:23:14Z"),
            ("您的限额将在 2026-12-26 08:23:14 重置。", "2026-12-25T23:23:14Z"),
            ("Your usage will reset on 2/1/2027.", "2027-01-31T15:00:00Z"),
        ]);
    }

    #[test]
    fn what_is_no_coming_reset_gives_no_time() {
        for message in [
            "resets 5pm (Nowhere/Land)",
            "resets soon",
            "Limit of 50 in 1 minute reached. Try again later. Plans last for 30 days",
            "wait until your 5 hour window ends",
            "retried 5 times (total retry wait time: 5.00 seconds)",
            "It reset on 2020-01-01",
            "retry in 0s",
            "resets on February 31, 2027",
            "retry in 99999999999999999999999 weeks",
        ] {
            let found = in_message(message, WRITTEN_AT.parse().unwrap(), &TimeZone::UTC);
            assert_eq!(found, None, "{message}");
        }
    }

    #[test]
    fn a_field_is_read_by_its_name_and_the_form_of_its_value() {
        for (name, value, expected) in [
            ("retry-after", "3600", Some("2026-12-25T16:00:30Z")),
            ("Retry-After", "Sat, 02 Jan 2027 07:27:00 GMT", Some("2027-01-02T07:27:00Z")),
            ("x-ms-retry-after-ms", "90000", Some("2026-12-25T15:02:00Z")),
            ("retryAfterMs", "1728000000", Some("2027-01-14T15:00:30Z")),
            ("retryDelay", "3412s", Some("2026-12-25T15:57:22Z")),
            ("quotaResetTimeStamp", "2027-01-02T07:27:00Z", Some("2027-01-02T07:27:00Z")),
            ("resets_at", "1798880899", Some("2027-01-02T09:08:19Z")),
            ("resetAt", "1798880899000", Some("2027-01-02T09:08:19Z")),
            ("resets_in_seconds", "60", Some("2026-12-25T15:01:30Z")),
            ("retry-after", "0", None),
            ("retry-after", "NaN", None),
            ("preset", "60", None),
            ("x-ratelimit-reset-tokens", "6m0s", None),
        ] {
            let found = in_fields(&fields(&[(name, value)]), WRITTEN_AT.parse().unwrap());
            assert_eq!(found, expected.map(|it| it.parse().unwrap()), "{name}: {value}");
        }
    }

    #[test]
    fn only_a_full_window_gives_its_reset() {
        const SOON: &str = "1798214400";
        const LATE: &str = "1798880899";
        for headers in [
            &[
                ("x-ratelimit-remaining-tokens", "0"),
                ("x-ratelimit-reset-tokens", "59m30s"),
                ("x-ratelimit-remaining-requests", "12"),
                ("x-ratelimit-reset-requests", "20h"),
            ][..],
            &[
                ("anthropic-ratelimit-unified-5h-status", "rejected"),
                ("anthropic-ratelimit-unified-5h-reset", SOON),
                ("anthropic-ratelimit-unified-7d-status", "allowed_warning"),
                ("anthropic-ratelimit-unified-7d-reset", LATE),
                ("anthropic-ratelimit-unified-overage-reset", LATE),
            ],
            &[
                ("x-codex-primary-used-percent", "100"),
                ("x-codex-primary-reset-at", SOON),
                ("x-codex-secondary-used-percent", "31.5"),
                ("x-codex-secondary-reset-at", LATE),
            ],
            &[("X-RateLimit-Reset", "1798214400000")],
        ] {
            let found = of_full_windows(&fields(headers), WRITTEN_AT.parse().unwrap());
            assert_eq!(found, "2026-12-25T16:00:00Z".parse().ok(), "{headers:?}");
        }
    }
}
