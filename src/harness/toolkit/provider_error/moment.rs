//! Reads a point in time as people write it, such as `Jan 2 at 9am (UTC)` or `Monday 09:00`.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};
use regex_lite::Regex;

use super::words::{number, pattern};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

static WEEKDAY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:next\ )? (mon|tue|wed|thu|fri|sat|sun) (?:day|s|sday|nesday|rs|rsday|urday)?\b")
});
static DATES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"^(?<year>\d{4}) [-/] (?<month>\d\d?) [-/] (?<day>\d\d?) (?:t|\b)",
        r"^(?<month>\d\d?) / (?<day>\d\d?) / (?<year>\d{4})",
        r"^(?<month>[a-z]{3})[a-z]*\.?\ (?<day>\d\d?)(?:st|nd|rd|th)?\b (?:,?\ (?<year>\d{4}))?",
        r"^(?<day>\d\d?)(?:st|nd|rd|th)?\ (?<month>[a-z]{3})[a-z]* (?:,?\ (?<year>\d{4}))?",
    ]
    .map(pattern)
});
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?<hour>\d\d?) (?: :(?<minute>\d\d) (?: :(?<second>\d\d) (?:\.\d+)? )? )?
          (?:\ ?(?<half>[ap])\.?m\b\.?)?",
    )
});
static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:utc|gmt)? (?<sign>[+-]) (?<hours>\d\d?) (?: :?(?<minutes>\d\d) )?\b")
});
static ZONE_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z]+ (?:/[a-z_-]+)*"));

/// A day, a clock and a zone, in any order, of which some may be left out.
#[derive(Default)]
pub struct Moment {
    day: Option<Day>,
    clock: Option<Time>,
    zone: Option<TimeZone>,
}

#[derive(Clone, Copy)]
enum Day {
    Date {
        year: Option<i16>,
        month: i8,
        day: i8,
    },
    /// Counted from Monday.
    OfWeek(usize),
    Tomorrow,
}

impl Moment {
    /// Reads the moment at the start of `text`, which is in lower case.
    pub fn read(mut text: &str) -> Option<Self> {
        let mut moment = Self::default();
        loop {
            // A date that follows its day of the week replaces the day of the week.
            let lacks_date = matches!(moment.day, None | Some(Day::OfWeek(_)));
            if lacks_date && let Some((day, rest)) = day(text) {
                moment.day = Some(day);
                text = rest;
            } else if moment.clock.is_none()
                && let Some((clock, rest)) = clock(text)
            {
                moment.clock = Some(clock);
                text = rest;
            } else if moment.zone.is_none()
                && let Some((name, rest)) = zone_name(text)
            {
                // In a zone that is not known, the time could be out by most of a day.
                moment.zone = Some(TimeZone::get(name).ok()?);
                text = rest;
            } else if moment.zone.is_none()
                && let Some((offset, rest)) = offset(text)
            {
                moment.zone = Some(TimeZone::fixed(offset));
                text = rest;
            } else {
                return (moment.day.is_some() || moment.clock.is_some()).then_some(moment);
            }
            text = text.trim_start_matches([' ', ',', '(', ')']);
            text = text.trim_start_matches("today ").trim_start_matches("at ");
            text = text.trim_start_matches("on ");
        }
    }

    /// The times that the moment may stand for, earliest first.
    pub fn times_from(self, now: Timestamp, usual_zone: &TimeZone) -> Vec<Timestamp> {
        let zone = self.zone.as_ref().unwrap_or(usual_zone);
        let today = zone.to_datetime(now).date();
        let coming = (0..=7).filter_map(|days| today.checked_add(days.days()).ok());
        let dates: Vec<Date> = match self.day {
            None => coming.collect(),
            Some(Day::Tomorrow) => coming.skip(1).collect(),
            Some(Day::OfWeek(nth)) => coming
                .filter(|date| date.weekday().to_monday_zero_offset() as usize == nth)
                .collect(),
            Some(Day::Date { year, month, day }) => {
                let years = year.map_or(today.year()..=today.year() + 1, |year| year..=year);
                years.filter_map(|year| Date::new(year, month, day).ok()).collect()
            }
        };
        let clock = self.clock.unwrap_or_default();
        dates.iter().filter_map(|date| zone.to_timestamp(date.to_datetime(clock)).ok()).collect()
    }
}

// Each function below reads one part of a moment at the start of the text, and also returns the
// rest of the text.

fn day(text: &str) -> Option<(Day, &str)> {
    if let Some(rest) = text.strip_prefix("tomorrow") {
        return Some((Day::Tomorrow, rest));
    }
    if let Some(found) = WEEKDAY.captures(text) {
        let nth = WEEKDAYS.iter().position(|name| *name == &found[1])?;
        return Some((Day::OfWeek(nth), &text[found[0].len()..]));
    }
    let found = DATES.iter().find_map(|form| form.captures(text))?;
    let by_name = MONTHS.iter().zip(1..).find(|(name, _)| **name == &found["month"]);
    let month = number(&found, "month").or(by_name.map(|(_, month)| month))?;
    let date = Day::Date { year: number(&found, "year"), month, day: number(&found, "day")? };
    Some((date, &text[found[0].len()..]))
}

fn clock(text: &str) -> Option<(Time, &str)> {
    for (word, hour) in [("midnight", 0), ("noon", 12)] {
        if let Some(rest) = text.strip_prefix(word) {
            return Some((Time::constant(hour, 0, 0, 0), rest));
        }
    }
    let found = CLOCK.captures(text)?;
    let hour: i8 = number(&found, "hour")?;
    let minute = number(&found, "minute");
    let hour = match found.name("half").map(|half| half.as_str()) {
        Some("a") => hour % 12,
        Some(_) => hour % 12 + 12,
        None if minute.is_some() => hour,
        None => return None,
    };
    let second = number(&found, "second").unwrap_or(0);
    Some((Time::new(hour, minute.unwrap_or(0), second, 0).ok()?, &text[found[0].len()..]))
}

fn zone_name(text: &str) -> Option<(&str, &str)> {
    if OFFSET.is_match(text) {
        return None;
    }
    let word = ZONE_NAME.find(text)?.as_str();
    let name = match word {
        "z" | "utc" | "gmt" => "UTC",
        "pt" | "pst" | "pdt" | "pacific" => "America/Los_Angeles",
        "et" | "est" | "edt" | "eastern" => "America/New_York",
        "cet" | "cest" => "Europe/Berlin",
        _ if word.contains('/') => word,
        _ => return None,
    };
    Some((name, &text[word.len()..]))
}

fn offset(text: &str) -> Option<(Offset, &str)> {
    let found = OFFSET.captures(text)?;
    let hours: i32 = number(&found, "hours")?;
    let seconds = hours * 3600 + number(&found, "minutes").unwrap_or(0) * 60;
    let offset = Offset::from_seconds(if &found["sign"] == "-" { -seconds } else { seconds });
    Some((offset.ok()?, &text[found[0].len()..]))
}
