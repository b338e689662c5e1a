//! `TANDEM_LOG_EVENTS=1`: a line for everything that a decoder finds.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::Subscriber;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, registry::LookupSpan};

use crate::conversation::{Event, headline};
use crate::diagnostics::EVENTS;
use crate::harness::Decoded;
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::store::{Kind, Replica};
use crate::terminal::printable;

/// Whether the event log is on. `tracing::enabled!` cannot be asked: with a filter for each log,
/// that would make the other log lose its next line.
static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn file(env: &Environment) -> PathBuf {
    env.tandem_home().join("events.log")
}

/// Writes to `events.log`, and to stderr unless a harness has the screen.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    env: &Environment,
) -> Option<impl Layer<S> + use<S>> {
    env.get("TANDEM_LOG_EVENTS").filter(|value| *value != "0")?;
    let file = private::open_to_append(&file(env)).ok()?;
    IS_ON.store(true, Ordering::Relaxed);
    let has_screen =
        |_: &tracing::Metadata| std::thread::current().name() != Some(super::watch::THREAD_NAME);
    let lines = tracing_subscriber::fmt::layer().with_level(false).with_target(false);
    let lines = lines.with_writer(file.and(std::io::stderr.with_filter(has_screen)));
    Some(lines.with_filter(Targets::new().with_target(EVENTS, tracing::Level::DEBUG)))
}

pub fn record(Replica { session, participant, .. }: &Replica, decoded: &[Decoded]) {
    if IS_ON.load(Ordering::Relaxed) {
        for what in decoded.iter().filter_map(describe) {
            tracing::debug!(target: EVENTS, "{session} {participant} {}", printable(&what).replace('\n', " "));
        }
    }
}

fn describe(decoded: &Decoded) -> Option<String> {
    Some(match decoded {
        Decoded::Event(found) | Decoded::StandIn(found) => {
            let text = match &found.event {
                Event::Tool(used) => used.tool.summary(),
                other => headline(&other.message().text, 200),
            };
            let copy =
                found.copy_of.map(|original| format!(" (copy of {original})")).unwrap_or_default();
            format!("{} {}{copy}: {text}", Kind::of(&found.event).name(), found.key)
        }
        Decoded::Unreadable(record) => {
            format!("unreadable at byte {}: {}", record.offset, record.reason)
        }
        Decoded::Cut { tokens, .. } => format!("budget cut to about {tokens} tokens"),
        Decoded::WorkingState(state, _) => format!("working state: {state:?}"),
        Decoded::Model(name) => format!("model: {name}"),
        Decoded::Usage { tokens, .. } => format!("usage: {tokens} tokens"),
        Decoded::Windows(windows, _) => format!("limits: {windows:?}"),
        Decoded::Failed(failure) => format!("failure: {}", headline(&failure.message, 200)),
        Decoded::OpeningNote(_) => "opening note".to_owned(),
        Decoded::Mark { .. }
        | Decoded::Branch(_)
        | Decoded::Shortened(_)
        | Decoded::RewindRecord
        | Decoded::Detour { .. }
        | Decoded::Skipped(_) => {
            return None;
        }
    })
}
