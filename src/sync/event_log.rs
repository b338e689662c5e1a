//! `TANDEM_LOG_EVENTS=1`: a line for everything that a decoder finds.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::conversation::{Event, headline};
use crate::harness::Decoded;
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::store::{Kind, Replica};
use crate::terminal::printable;

/// Writes to `events.log` from now on, and to stderr unless a harness has the screen.
pub fn start(env: &Environment) {
    let is_wanted = env.get("TANDEM_LOG_EVENTS").is_some_and(|value| value != "0");
    let open = || private::open_to_append(&env.tandem_home().join("events.log")).ok();
    let Some(file) = is_wanted.then(open).flatten() else { return };
    let has_screen =
        |_: &tracing::Metadata| std::thread::current().name() != Some(super::watch::THREAD_NAME);
    let lines = tracing_subscriber::fmt::layer().with_level(false).with_target(false);
    let lines = lines.with_writer(file.and(std::io::stderr.with_filter(has_screen)));
    let own = Targets::new().with_target(module_path!(), tracing::Level::DEBUG);
    // A program with its own converter may have a subscriber already, which then gets them.
    let _ = tracing_subscriber::registry().with(lines).with(own).try_init();
}

pub fn record(Replica { session, participant, .. }: &Replica, decoded: &[Decoded]) {
    if tracing::enabled!(tracing::Level::DEBUG) {
        for what in decoded.iter().filter_map(describe) {
            tracing::debug!("{session} {participant} {}", printable(&what));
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
        Decoded::WorkingState(state) => format!("working state: {state:?}"),
        Decoded::Model(name) => format!("model: {name}"),
        Decoded::Usage { tokens, .. } => format!("usage: {tokens} tokens"),
        Decoded::Windows(windows, _) => format!("limits: {windows:?}"),
        Decoded::Failed(failure) => format!("failure: {}", headline(&failure.message, 200)),
        Decoded::OpeningNote(_) => "opening note".to_owned(),
        Decoded::Mark { .. } | Decoded::Branch(_) | Decoded::Detour { .. } | Decoded::Skipped => {
            return None;
        }
    })
}
