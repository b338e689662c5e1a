//! How sessions and syncs read on a terminal.

use anyhow::Result;
use jiff::Timestamp;
use owo_colors::Style;

use super::bar;
use super::output::{self, counted, local_time};
use crate::conversation::{approximate, headline};
use crate::query::{Listed, Side, Status};
use crate::store::{Session, SessionKind};
use crate::sync::{Delivered, Report};

pub fn field(name: &str, value: &str) -> Result<()> {
    output::labelled(&format!("{name:<12} "), Style::new().bold(), value)
}

/// What a user needs of a session that has just been made. `status` has the rest.
pub fn introduction(session: &Session) -> Result<()> {
    let name = session.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    field("session", &format!("{}{name}", session.id))?;
    field("folder", &session.folder().display().to_string())?;
    field("active", session.active.name())
}

pub fn status(status: &Status) -> Result<()> {
    let Listed { id, name, title, cwd, folder, restriction, created_at, last_synced_at, .. } =
        &status.session;
    field("session", &name.as_ref().map_or_else(|| id.clone(), |name| format!("{id} ({name})")))?;
    if let Some(title) = title {
        field("title", title)?;
    }
    field("project", &cwd.display().to_string())?;
    if folder != cwd {
        field("folder", &folder.display().to_string())?;
    }
    field("state", &status.state.to_string())?;
    if let Some(restriction) = restriction {
        field("mode", &restriction.to_string())?;
    }
    status.messages.iter().try_for_each(|message| field("message", message))?;
    field("created", &local_time(*created_at))?;
    field("last synced", &last_synced_at.map_or_else(|| "never".to_owned(), local_time))?;
    let hint = if status.quarantined > 0 { "; see `tandem quarantine`" } else { "" };
    field("quarantined", &format!("{}{hint}", counted(status.quarantined, "record")))?;
    if status.withheld > 0 {
        field("withheld", &counted(status.withheld, "credential"))?;
    }
    status.participants.iter().try_for_each(side_status)
}

fn side_status(side: &Side) -> Result<()> {
    let version = side.version.as_ref().map_or_else(|| "unknown".to_owned(), ToString::to_string);
    output::line("")?;
    let harness = if side.participant.config.is_profile() { side.harness } else { "version" };
    field(side.participant.name(), &format!("{}, {harness} {version}", side.role))?;
    field("  native id", side.session_id.as_deref().unwrap_or("not created yet"))?;
    if let Some(path) = &side.path {
        let remark = if path.exists() { "" } else { " (not written)" };
        field("  file", &format!("{}{remark}", path.display()))?;
    }
    let mut pending = counted(side.pending_events, "event");
    if side.pending_events > 0
        && let Some(who) = &side.held_by
    {
        pending += &format!("; delivery waits while it is open in {who}");
    }
    field("  pending", &pending)?;
    if let Some((full, light)) = side.uncached_tokens_full.zip(side.uncached_tokens_light) {
        let price = format!("{} tokens in full, {} light", approximate(full), approximate(light));
        field("  uncached", &format!("{price} (estimates for its next request)"))?;
    }
    if let Some(who) = &side.held_by {
        field("  open in", who)?;
    }
    let until = |words, at: Option<Timestamp>| {
        at.map(|at| format!("{words} {}", local_time(at))).unwrap_or_default()
    };
    if let Some(stop) = &side.limits.stop {
        let word = bar::stop_word(stop);
        let until = until(" until", stop.resets_at);
        field("  limit", &format!("{word}{until}: {}", headline(&stop.message, 200)))?;
    }
    for window in &side.limits.windows {
        let warning = if window.is_nearly_full() { ", little is left" } else { "" };
        let reset = until(", resets", window.resets_at);
        field("  limit", &format!("{window} used{warning}{reset}"))?;
    }
    if side.has_unread {
        field("  unread", "it has more than was read just now; `tandem sync` catches up")?;
    }
    if let Some(problem) = &side.problem {
        field("  problem", problem)?;
    }
    Ok(())
}

pub fn sessions(sessions: &[Listed]) -> Result<()> {
    if sessions.is_empty() {
        output::say("no sessions yet; `tandem` starts one, and `tandem import` adopts one");
    }
    for session in sessions {
        let name = session.name.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
        let name = match session.kind {
            SessionKind::User => name,
            SessionKind::Worker => {
                format!("({} worker) {name}", if session.running { "live" } else { "closed" })
            }
            other => format!("({other}) {name}"),
        };
        let title = headline(session.title.as_deref().unwrap_or("(no prompt yet)"), 50);
        let used = local_time(session.last_used_at);
        let cwd = session.cwd.display();
        let rest = format!("  {used}  {:<8}  {name}{title}  {cwd}", session.active);
        output::labelled(&session.id, Style::new().bold(), &rest)?;
    }
    Ok(())
}

/// What a sync did for one harness, a sentence each.
pub fn delivery(to: &Delivered) -> Vec<String> {
    let participant = to.participant;
    let mut sentences = Vec::new();
    if let Some(why) = &to.rebuilt_because {
        sentences.push(format!("{participant} continues in a new native session, because {why}"));
    } else if to.was_rewound {
        sentences.push(format!("{participant} was rewound to match"));
    }
    if to.events > 0 {
        let turns = counted(to.turns, "turn");
        sentences.push(format!("{participant} received {turns} ({})", counted(to.events, "event")));
    }
    if let Some(turns) = to.summarised_turns {
        sentences.push(summarised(participant, turns));
    }
    if to.stubs > 0 {
        sentences.push(stubbed(participant, to.stubs));
    }
    if to.pending_events > 0
        && let Some(who) = &to.waits_for
    {
        sentences.push(format!(
            "{participant} lacks {} while the session is open in {who}; tandem reopens its own \
             harness once that is idle, and any other has to be quit",
            counted(to.pending_turns, "turn")
        ));
    }
    sentences
}

pub fn stubbed(participant: &str, results: u64) -> String {
    let results = counted(results, "bulky result");
    format!("{participant} has stubs for {results}, which its model can fetch")
}

pub fn summarised(participant: &str, turns: u64) -> String {
    let what = match turns {
        0 => "the last turn was shortened".to_owned(),
        _ => format!(
            "{} became a digest, with their tool output left out",
            counted(turns, "older turn")
        ),
    };
    format!("to fit {participant}'s window, {what}; `tandem log` has everything")
}

/// For a sync that was only a step of another command: tells of rebuilds, waits and failures, and
/// not of routine deliveries.
pub fn trouble(report: &Report) {
    for to in &report.deliveries {
        // A harness that cannot be rewound in place gets a new native session each time, which is routine.
        let rebuilt_because = if to.was_rewound { None } else { to.rebuilt_because.clone() };
        let notable = Delivered {
            events: 0,
            was_rewound: false,
            summarised_turns: None,
            stubs: 0,
            rebuilt_because,
            ..to.clone()
        };
        delivery(&notable).iter().for_each(|sentence| output::say(sentence));
    }
    problems(report);
}

pub fn problems(report: &Report) {
    report.problems().for_each(|problem| output::warn(&problem));
}

/// Tells on stderr what a sync delivered.
pub fn deliveries(report: &Report) {
    report.deliveries.iter().flat_map(delivery).for_each(|sentence| output::say(&sentence));
}
