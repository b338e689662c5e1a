//! The words in the bar. Each item lists its forms from the longest to the shortest.

use jiff::Timestamp;

use super::output::{counted, short_time};
use crate::conversation::headline;
use crate::harness::{Activity, Cause, Failure, LimitWindow};
use crate::session::{BarState, Blocker, Notice, Side};
use crate::terminal::{Bar, Item, Tone};

// On a narrow terminal, the lowest gives way first.
const HINT: u8 = 1;
const WINDOWS: u8 = 2;
const CONTEXT: u8 = 3;
const BACKLOG: u8 = 4;
const ACTIVITY: u8 = 5;
const TROUBLE: u8 = 6;
const NOTICE: u8 = 7;
const STOP: u8 = 8;
const NAME: u8 = 9;

fn item<const N: usize>(priority: u8, tone: Tone, forms: [&str; N]) -> Item {
    Item { forms: forms.map(str::to_owned).into(), tone, priority }
}

fn sentence(priority: u8, tone: Tone, text: &str) -> Item {
    let forms = [200, 140, 100, 80, 60, 40, 20].map(|length| headline(text, length));
    Item { forms: forms.into(), tone, priority }
}

pub fn draw(bar_state: &BarState) -> Bar {
    let mut items: Vec<Item> =
        bar_state.sides.iter().flat_map(|side| side_items(bar_state, side)).collect();
    if let Some(trouble) = &bar_state.trouble {
        let long = format!("not in sync: {}", headline(trouble, 60));
        let forms = [&long, "not in sync; see tandem status", "not in sync"];
        items.push(item(TROUBLE, Tone::Trouble, forms));
    }
    if bar_state.quarantined > 0 {
        let text = format!("{} quarantined", bar_state.quarantined);
        items.push(item(BACKLOG, Tone::Notice, [&text, ""]));
    }
    items.push(notice(bar_state));
    Bar { items }
}

fn side_items(bar_state: &BarState, side: &Side) -> Vec<Item> {
    let (name, is_active) = (side.participant.name(), side.participant == bar_state.active);
    let mut items = Vec::new();
    if is_active {
        items.push(item(NAME, Tone::Active, [&format!("● {name}")]));
        if bar_state.activity != Activity::Limited || side.limit_status.stop.is_none() {
            items.push(item(ACTIVITY, Tone::Plain, [&bar_state.activity.to_string(), ""]));
        }
    } else {
        items.push(item(NAME, Tone::Plain, [&format!("○ {name}"), name]));
    }
    items.extend(side.limit_status.stop.as_ref().map(stop));
    if let Some(percent) = bar_state.context_percent.filter(|_| is_active) {
        let forms = [&format!("context {percent:.0}%"), &format!("ctx {percent:.0}%"), ""];
        items.push(item(CONTEXT, Tone::Dim, forms));
    }
    if side.pending_turns > 0 {
        let long = format!("{} waiting", counted(side.pending_turns, "turn"));
        items.push(item(BACKLOG, Tone::Notice, [&long, &format!("+{}", side.pending_turns), ""]));
    }
    items.extend(side.limit_status.windows.iter().map(window));
    items
}

fn stop(failure: &Failure) -> Item {
    let word = match failure.cause {
        Cause::UsageLimit => "limited",
        Cause::Blocked => "blocked",
        Cause::Outage | Cause::Request => "failing",
    };
    match failure.resets_at.map(|at| short_time(at, Timestamp::now())) {
        Some(time) => {
            let forms = [&format!("{word} until {time}"), &format!("until {time}"), word];
            item(STOP, Tone::Trouble, forms)
        }
        None => item(STOP, Tone::Trouble, [word]),
    }
}

fn window(window: &LimitWindow) -> Item {
    let length = match window.minutes {
        0 => "limit".to_owned(),
        minutes if minutes % 1440 == 0 => format!("{}d", minutes / 1440),
        minutes if minutes % 60 == 0 => format!("{}h", minutes / 60),
        minutes => format!("{minutes}m"),
    };
    let tone = if window.used_percent >= 90.0 { Tone::Notice } else { Tone::Dim };
    item(WINDOWS, tone, [&format!("{length} {:.0}%", window.used_percent), ""])
}

fn notice(bar_state: &BarState) -> Item {
    let key = bar_state.switch_key;
    let forms = match &bar_state.notice {
        None if let Some(text) = &bar_state.remark => return sentence(BACKLOG, Tone::Notice, text),
        None => return item(HINT, Tone::Dim, [&format!("{key} switches"), &key.to_string(), ""]),
        Some(Notice::Refusal(why)) => return sentence(NOTICE, Tone::Trouble, why),
        Some(Notice::Switching { to, waits_for: None }) => {
            vec![format!("switching to {to}…"), format!("→ {to}")]
        }
        Some(Notice::Switching { to, waits_for: Some(Blocker::Turn) }) => vec![
            format!("armed: {to} takes over when the turn ends; {key} cancels"),
            format!("armed for {to}; {key} cancels"),
            "armed".to_owned(),
        ],
        Some(Notice::Switching { to, waits_for: Some(Blocker::Draft) }) => vec![
            format!("unsent draft: send or clear it, or {key} drops it and goes to {to}"),
            format!("unsent draft: {key} drops it"),
            "draft?".to_owned(),
        ],
        Some(Notice::Offer(to)) => {
            vec![format!("{key} continues in {to}"), format!("{key} → {to}"), key.to_string()]
        }
        Some(Notice::NoFallback) => vec!["no harness can go on now".to_owned(), String::new()],
    };
    Item { forms, tone: Tone::Notice, priority: NOTICE }
}
