//! `TANDEM_LOG_EVENTS=1`: a line for everything that a decoder finds.

use std::io::Write;

use crate::conversation::{Event, headline};
use crate::harness::Decoded;
use crate::host::Host;
use crate::platform::private;
use crate::store::{Kind, Replica};
use crate::terminal;

/// Writes to `events.log`, and to stderr unless a harness has the screen.
pub fn record(host: &Host, replica: &Replica, decoded: &[Decoded]) {
    if host.env.get("TANDEM_LOG_EVENTS").is_none_or(|value| value == "0") {
        return;
    }
    let now = jiff::Timestamp::now();
    let line = |what| format!("{now:.3} {} {} {what}\n", replica.session, replica.participant);
    let lines: String = decoded.iter().filter_map(describe).map(line).collect();
    let lines = terminal::printable(&lines);
    // A debugging aid must not be able to stop a sync.
    if let Ok(mut log) = private::open_to_append(&host.env.tandem_home().join("events.log")) {
        let _ = log.write_all(lines.as_bytes());
    }
    if std::thread::current().name() != Some(super::watch::THREAD_NAME) {
        let _ = std::io::stderr().write_all(lines.as_bytes());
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
