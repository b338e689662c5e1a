//! Finds a secret by its column: in CSV under a heading that names one, and in `.pgpass`.

use std::ops::Range;

use super::names::Promise;
use super::text::{self, after, before, leading, trailing};
use super::{Secret, looks};

const LONGEST_HEADINGS: usize = 200;
const LONGEST_ROW: usize = 2000;
/// Any row may look like headings too, so without a bound the work could grow with their square.
const MOST_ROWS: usize = 100;

/// What the port of a line in `.pgpass` usually is.
pub const PGPASS_PORTS: [&str; 5] = [":5432:", ":5433:", ":6432:", ":6543:", ":*:"];

/// `heading_end` is the end of a name, which may be a heading in the first line of CSV.
pub fn find_in_column(text: &str, heading_end: usize, found: &mut Vec<Secret>) {
    let is_in_headings = |c: char| c.is_ascii_alphanumeric() || " _-\",".contains(c);
    let right = leading(after(text, heading_end, LONGEST_HEADINGS), is_in_headings);
    // A list in code has a space after each comma, or ends its line with one.
    if right.contains(", ") || right.ends_with(',') {
        return;
    }
    let left = trailing(before(text, heading_end, LONGEST_HEADINGS), is_in_headings);
    let column = left.matches(',').count();
    let commas = column + right.matches(',').count();
    if commas == 0 || left.contains(", ") {
        return;
    }
    let Some(promise) = left.rsplit(',').next().and_then(Promise::of) else { return };
    let mut end = heading_end + right.len();
    for _ in 0..MOST_ROWS {
        let Some(start) = next_line_start(text, end) else { return };
        let row = leading(after(text, start, LONGEST_ROW), |c| c != '\n' && c != '\r');
        if row.matches(',').count() != commas {
            return;
        }
        let offset: usize = row.split(',').take(column).map(|cell| cell.len() + 1).sum();
        let cell = leading(&row[offset..], |c| c != ',');
        let value = cell.trim_start_matches('"');
        let value_start = start + offset + cell.len() - value.len();
        let value = value.trim_end_matches('"');
        if !value.contains(' ') && promise.is_kept_by(value) {
            let place = value_start..value_start + value.len();
            found.push(Secret { kind: promise.kind(), place });
        } else if !value.is_empty() {
            return;
        }
        end = start + row.len();
    }
}

fn next_line_start(text: &str, line_end: usize) -> Option<usize> {
    let ending = ["\n", "\r\n"].into_iter().find(|ending| text[line_end..].starts_with(ending))?;
    Some(line_end + ending.len())
}

/// A line of `.pgpass` is `host:port:database:user:password`.
pub fn find_in_pgpass(text: &str, port: Range<usize>, found: &mut Vec<Secret>) {
    let rest = leading(after(text, port.end, LONGEST_HEADINGS), |c| !text::ends_value(c));
    let is_name = |field: &str| {
        !field.is_empty() && field.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*@".contains(c))
    };
    let [database, user, password] = rest.splitn(3, ':').collect::<Vec<_>>()[..] else { return };
    // The groups of an IPv6 address have no more than four digits.
    let is_address = rest.split(':').all(|group| group.len() <= 4);
    if is_name(database) && is_name(user) && !is_address && looks::may_be_password(password) {
        let end = port.end + rest.len();
        found.push(Secret { kind: "password", place: end - password.len()..end });
    }
}
