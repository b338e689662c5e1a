//! Printing. Everything passes through here, so no text reaches the terminal raw.
//!
//! A warning, an error or a status may quote a harness or its provider. So when an agent has run
//! tandem, all that is printed is masked here, but for what the gate has just released for that agent.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use anyhow::Result;
use owo_colors::{OwoColorize, Style};
use serde::Serialize;
use serde_json::Value;

pub(crate) use crate::conversation::counted;
use crate::convert::credentials::Masks;
pub(crate) use crate::terminal::is_present as is_interactive;
use crate::terminal::printable;

static MASKS: OnceLock<Masks> = OnceLock::new();

/// Masks all later output. It is never turned off, since a process has only one reader.
pub fn mask_with(masks: &Masks) {
    MASKS.get_or_init(|| masks.clone());
}

fn masked(text: &str) -> String {
    let mut text = text.to_owned();
    if let Some(masks) = MASKS.get() {
        masks.mask_text(&mut text);
    }
    text
}

fn mask_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = masked(text),
        Value::Array(items) => items.iter_mut().for_each(mask_strings),
        Value::Object(fields) => fields.values_mut().for_each(mask_strings),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// A line of a result, on stdout.
pub fn line(text: impl AsRef<str>) -> Result<()> {
    labelled("", Style::new(), text.as_ref())
}

/// A line of a result that starts with a styled label.
pub fn labelled(label: &str, style: Style, text: &str) -> Result<()> {
    released(&masked(label), style, &masked(text))
}

/// Like [`labelled`], for text that has passed the gate. It is not masked again, since the gate
/// lets an agent see its own credentials.
pub fn released(label: &str, style: Style, text: &str) -> Result<()> {
    let label = paint(label, style, &io::stdout());
    Ok(writeln!(io::stdout(), "{label}{}", printable(text))?)
}

/// A result that has passed the gate, and that a program may need byte for byte. A terminal still gets
/// only text.
pub fn verbatim(bytes: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() {
        return released("", Style::new(), &String::from_utf8_lossy(bytes));
    }
    Ok(io::stdout().write_all(&[bytes, b"\n"].concat())?)
}

/// Hands over the command's report, which [`super::json_result`] prints when the command has ended.
pub fn json(value: &impl Serialize) -> Result<()> {
    super::json_result::set_report(serde_json::to_value(value)?);
    Ok(())
}

pub fn document(mut value: Value) -> Result<()> {
    mask_strings(&mut value);
    Ok(writeln!(io::stdout(), "{}", inert(&serde_json::to_string_pretty(&value)?))?)
}

/// Escapes the control characters that JSON allows unescaped, so that none acts on a terminal.
pub fn inert(json: &str) -> String {
    let is_control =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let escape = |piece: &str| match piece.chars().next_back().filter(|&c| is_control(c)) {
        Some(c) => format!("{}\\u{:04x}", piece.trim_end_matches(c), u32::from(c)),
        None => piece.to_owned(),
    };
    json.split_inclusive(is_control).map(escape).collect()
}

/// A remark on stderr. If that is closed there is nobody to tell.
pub fn say(text: &str) {
    remark("", Style::new(), text);
}

pub fn progress(text: &str) {
    remark(&format!("  {text}"), Style::new().dimmed(), "");
}

pub fn warn(text: &str) {
    remark("warning: ", Style::new().yellow().bold(), text);
}

pub fn error(error: &anyhow::Error) {
    remark("error: ", Style::new().red().bold(), &format!("{error:#}"));
}

fn remark(label: &str, style: Style, text: &str) {
    let label = paint(&masked(label), style, &io::stderr());
    let _ = writeln!(io::stderr(), "{label}{}", printable(&masked(text)));
}

/// Asks on stderr, and returns the line typed; `None` at the end of input.
pub fn ask(question: &str) -> Result<Option<String>> {
    // With stderr in a pipe or a file, the person at the input would never see the question.
    let is_out_of_sight = io::stdin().is_terminal() && !io::stderr().is_terminal();
    if is_out_of_sight && let Ok(mut terminal) = File::options().write(true).open("/dev/tty") {
        write!(terminal, "{}", printable(question))?;
    } else {
        write!(io::stderr(), "{}", printable(question))?;
    }
    let mut answer = String::new();
    Ok((io::stdin().read_line(&mut answer)? > 0).then(|| answer.trim().to_owned()))
}

pub fn confirm(question: &str) -> Result<bool> {
    Ok(ask(&format!("{question} [y/N] "))?
        .is_some_and(|it| ["y", "yes"].contains(&&*it.to_lowercase())))
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

fn paint(text: &str, style: Style, stream: &impl IsTerminal) -> String {
    let text = printable(text);
    if !text.is_empty() && has_colour(stream) {
        text.style(style).to_string()
    } else {
        text.into_owned()
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub fn local_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// A coming time, with its weekday or its date only if it is too far from `now` to be clear without.
pub fn short_time(at: jiff::Timestamp, now: jiff::Timestamp) -> String {
    let format = match at.duration_since(now).as_hours() {
        ..20 => "%H:%M",
        20..144 => "%a %H:%M",
        _ => "%b %-d %H:%M",
    };
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}
