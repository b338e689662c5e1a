//! The notes that stand for things which each harness records in its own way.

use crate::conversation::{Event, Message};

pub fn interruption() -> Event {
    Event::note("The user interrupted this turn.")
}

pub fn withdrawal() -> Event {
    Event::note(
        "This turn has no recorded answer; the user may have stopped it and withdrawn the request.",
    )
}

pub fn unanswered(reason: &str) -> Event {
    Event::note(format!("This turn has no answer: {reason}."))
}

pub fn user_command(command: &str, output: &str) -> Event {
    Event::note(format!("{USER_COMMAND} {command}\n{}", output.trim_end()))
}

/// If [`user_command`] made the event: the command, and then its output.
pub fn command_of_user(event: &Event) -> Option<&str> {
    let Event::Note(note) = event else { return None };
    note.text.strip_prefix(USER_COMMAND)
}

pub fn hook_context(context: &str) -> Event {
    Event::note(format!("A hook added:\n{context}"))
}

pub fn orphan_result(mut output: Message) -> Event {
    output.text.insert_str(0, "The result of an earlier tool call:\n");
    Event::Note(output)
}

const USER_COMMAND: &str = "The user ran a shell command:";
const REPORT: &str = "A background task reported:";

pub fn background_report(report: &str) -> Event {
    Event::note(format!("{REPORT}\n{}", report.trim()))
}

pub fn is_background_report(event: &Event) -> bool {
    matches!(event, Event::Note(note) if note.text.starts_with(REPORT))
}

pub fn stopped(commands: &[String]) -> Event {
    Event::note(format!(
        "These background commands no longer run, and no report of them will come. Start again any \
         that is still needed:\n{}",
        commands.join("\n")
    ))
}

/// The text between `<tag>` and the last `</tag>`.
pub fn within<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.rsplit_once(&format!("</{tag}>")).map_or(rest, |(inside, _)| inside))
}

/// `word` as a shell would need it. The command is only shown to a model, never run.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into)
}
