//! `tandem log`: the conversation as text, Markdown or JSON.

use anyhow::{Result, bail};
use owo_colors::Style;
use serde_json::{Value, json};

use super::args::LogArgs;
use super::context::Commands;
use super::output::{self, counted, local_time};
use crate::conversation::{Event, Message, fold, headline};
use crate::problem::Problem;
use crate::query;
use crate::query::{LogEntry, Query};
use crate::session::Client;
use crate::session::{ChangedFile, FilesByTurn};
use crate::store::Session;
use crate::sync;

/// How many lines of each tool's call and output are shown, unless one turn is asked for.
const BRIEF_LINES: usize = 6;

/// `--grep` and `--result` search every session, unless one has been chosen.
pub fn sessions_to_print(
    commands: &Commands,
    named: Option<&str>,
    args: &LogArgs,
) -> Result<Vec<Session>> {
    let is_search = args.grep.is_some() || args.result.is_some();
    let is_everywhere = args.all || (is_search && !commands.is_chosen(named));
    let mut sessions = if is_everywhere {
        commands.client.store().sessions()?
    } else {
        vec![commands.session_to_show(named)?]
    };
    sessions.retain(|session| commands.client.ensure_may_read(session).is_ok());
    Ok(sessions)
}

pub fn print(client: &Client, sessions: &[Session], args: &LogArgs) -> Result<()> {
    if let Some(id) = &args.result {
        return print_result(query::find_result(client, sessions, id)?, args);
    }
    let query = Query {
        last: args.last,
        turn: args.turn,
        grep: args.grep.as_deref(),
        with_discarded: args.discarded,
    };
    let mut printer = Printer {
        args,
        files_by_turn: None,
        files: None,
        names_session: sessions.len() > 1,
        place: None,
        held_json: None,
    };
    for session in sessions {
        // The journal can be read even when a native session cannot.
        for problem in sync::catch_up_journal(&client.engine, &session.id) {
            output::warn(&format!("the latest turns of {} may be missing: {problem}", session.id));
        }
        printer.files_by_turn = Some(FilesByTurn::new(client.installation(), session));
        match query::read_log(client, session, &query, |entry| printer.entry(entry)) {
            Err(error) if sessions.len() > 1 && !output::is_closed_pipe(&error) => {
                output::warn(&format!("session {} was left out: {error:#}", session.id));
            }
            read => read?,
        }
    }
    printer.finish()
}

fn print_result(result: Message, args: &LogArgs) -> Result<()> {
    if args.format.json {
        let object = json!({ "text": result.text, "images": result.images });
        return line(output::inert(&object.to_string()));
    }
    let text = with_images_named(result);
    output::verbatim(text.strip_suffix('\n').unwrap_or(&text).as_bytes())
}

/// The turn to which an entry belongs.
#[derive(PartialEq)]
struct Place {
    session: String,
    conversation: usize,
    turn: u64,
}

struct Printer<'a> {
    args: &'a LogArgs,
    /// The changed files of the session that is being printed.
    files_by_turn: Option<FilesByTurn<'a>>,
    /// The files that the turn of the last entry changed.
    files: Option<Vec<ChangedFile>>,
    names_session: bool,
    /// Where the last entry was; `None` until one has been printed.
    place: Option<Place>,
    /// The last JSON object, which is printed once it is known whether a comma follows.
    held_json: Option<String>,
}

impl Printer<'_> {
    fn entry(&mut self, entry: &LogEntry) -> Result<()> {
        let place = Place {
            session: entry.session.id.clone(),
            conversation: entry.conversation,
            turn: entry.turn,
        };
        let before = self.place.replace(place);
        let opens_turn = before != self.place;
        if opens_turn {
            self.files = self.files_by_turn.as_mut().and_then(|files| files.of(entry.turn));
        }
        if self.args.format.json {
            let mut object = as_json(entry);
            if opens_turn {
                object["files"] = json!(self.files);
            }
            let earlier = self.held_json.replace(output::inert(&object.to_string()));
            return line(earlier.map_or_else(|| "[".to_owned(), |earlier| earlier + ","));
        }
        if opens_turn {
            if before.is_some() {
                line("")?;
            }
            let is_fresh = before.is_some_and(|before| {
                before.session == entry.session.id && before.conversation != entry.conversation
            });
            if is_fresh {
                line(
                    "--- a fresh conversation starts here; its models have not seen the above ---\n",
                )?;
            }
            self.heading(entry)?;
        }
        if self.args.markdown { markdown(entry) } else { self.text(entry) }
    }

    /// Closes the JSON list, or explains why nothing was printed.
    fn finish(self) -> Result<()> {
        let is_empty = self.place.is_none();
        let is_search = self.args.grep.is_some();
        if is_empty
            && !is_search
            && let Some(turn) = self.args.turn
        {
            bail!(
                Problem::missing(format!("there is no turn {turn}"))
                    .advise("without --turn, the log has their numbers")
            );
        }
        if let Some(last) = self.held_json {
            line(format!("{last}\n]"))?;
        } else if self.args.format.json {
            line("[]")?;
        } else if is_empty {
            output::say(if is_search { "nothing matches" } else { "nothing has been said yet" });
        }
        Ok(())
    }

    fn heading(&self, entry: &LogEntry) -> Result<()> {
        let session = if self.names_session {
            format!("Session {}, turn", entry.session.id)
        } else {
            "Turn".to_owned()
        };
        let state = if entry.is_discarded { ", rewound" } else { "" };
        let LogEntry { turn, participant: author, .. } = entry;
        let at = local_time(entry.at);
        let mark = if self.args.markdown { "## " } else { "" };
        let heading = format!("{mark}{session} {turn} ({author}, {at}{state})");
        output::released(&heading, Style::new().bold(), "")?;
        let names = self.files.iter().flatten().map(|it| format!("{} ({})", it.path, it.change));
        let names = Vec::from_iter(names).join("\n");
        if names.is_empty() {
            return Ok(());
        }
        let names = if self.args.markdown { names } else { self.brief(&names) };
        output::released("files: ", Style::new().dimmed(), &names.replace('\n', ", "))
    }

    fn text(&self, entry: &LogEntry) -> Result<()> {
        let style = if matches!(entry.event, Event::Prompt(_)) {
            Style::new().cyan()
        } else {
            Style::new().green()
        };
        let label = format!("{}: ", speaker(entry));
        let Some(call) = entry.call_text() else {
            let text =
                if self.args.grep.is_some() { self.brief(&body(entry)) } else { body(entry) };
            return output::released(&label, style, &text.trim_end().replace('\n', "\n  "));
        };
        let call = self.brief(&call).trim_end().replace('\n', "\n  ");
        output::released(&label, Style::new().dimmed(), &call)?;
        self.brief(&body(entry)).lines().try_for_each(|text| line(format!("  | {text}")))
    }

    /// The first lines, or when searching the first line and those that match.
    fn brief(&self, text: &str) -> String {
        if self.args.turn.is_some() {
            return text.to_owned();
        }
        let needle = self.args.grep.as_deref().map(fold);
        let matches =
            |line: &str| needle.as_ref().is_some_and(|needle| fold(line).contains(needle));
        let opening = if needle.is_some() { 1 } else { BRIEF_LINES };
        let shown = text.lines().enumerate().filter(|&(at, line)| at < opening || matches(line));
        let cut = |line: &str| {
            if matches(line) || line.len() <= 300 { line.to_owned() } else { headline(line, 300) }
        };
        let mut lines: Vec<String> = shown.map(|(_, line)| cut(line)).collect();
        let left_out = text.lines().count() - lines.len();
        if left_out > 0 {
            lines.push(format!("… {}", counted(left_out as u64, "more line")));
        }
        lines.join("\n")
    }
}

fn speaker(entry: &LogEntry) -> String {
    match &entry.event {
        Event::Prompt(_) => "user".to_owned(),
        Event::Answer(_) => entry.participant.to_string(),
        Event::Tool(used) if used.outcome.failed => "tool (failed)".to_owned(),
        Event::Tool(_) => "tool".to_owned(),
        Event::Note(_) => "note".to_owned(),
        Event::Compaction(_) => "summary".to_owned(),
    }
}

fn body(entry: &LogEntry) -> String {
    with_images_named(entry.event.message().clone())
}

fn with_images_named(mut message: Message) -> String {
    for image in std::mem::take(&mut message.images) {
        message.add_line(&format!("[{}]", image.media_type));
    }
    message.text
}

fn markdown(entry: &LogEntry) -> Result<()> {
    let fenced = |text: &str| {
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        if text.trim().is_empty() {
            String::new()
        } else {
            format!("\n\n{fence}\n{}\n{fence}", text.trim_end())
        }
    };
    let content = match entry.call_text() {
        Some(call) => fenced(&call) + &fenced(&body(entry)),
        None => format!("\n\n{}", body(entry).trim_end()),
    };
    line(format!("\n**{}**{content}", speaker(entry)))
}

fn as_json(entry: &LogEntry) -> Value {
    let (kind, role) = match &entry.event {
        Event::Prompt(_) => ("prompt", "user"),
        Event::Answer(_) => ("answer", "assistant"),
        Event::Tool(_) => ("tool", "assistant"),
        Event::Note(_) => ("note", "system"),
        Event::Compaction(_) => ("compaction", "system"),
    };
    let message = entry.event.message();
    let mut object = json!({ "session": entry.session.id, "conversation": entry.conversation, "turn": entry.turn,
        "harness": entry.participant.name(), "at": entry.at, "kind": kind, "role": role,
        "discarded": entry.is_discarded, "text": message.text, "images": message.images });
    if let Event::Tool(used) = &entry.event {
        object["call"] = json!(used.tool);
        object["failed"] = json!(used.outcome.failed);
        object["exit_code"] = json!(used.outcome.exit_code);
    }
    object
}

fn line(text: impl AsRef<str>) -> Result<()> {
    output::released("", Style::new(), text.as_ref())
}
