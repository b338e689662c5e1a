//! The words in the bar. Each item lists its forms from the longest to the shortest.

use jiff::Timestamp;

use super::output::{counted, short_time};
use crate::conversation::{approximate, headline};
use crate::harness::{Cause, Failure, LimitWindow};
use crate::participant::Participant;
use crate::run::{Action, BarState, Loss, Notice, Page, Side};
use crate::sync::handover::Price;
use crate::terminal::{Bar, Item, Tone};

// The items' priorities. On a narrow terminal, the item with the lowest is shortened first.
const OTHER_KEY: u8 = 0;
const WINDOWS: u8 = 1;
const CONTEXT: u8 = 2;
const HINT: u8 = 3;
const BACKLOG: u8 = 4;
const ACTIVITY: u8 = 5;
const TROUBLE: u8 = 6;
const NOTICE: u8 = 7;
const STOP: u8 = 8;
const NAME: u8 = 9;

/// A price from this many tokens on stays on a narrow bar as long as the keys do.
const HIGH_PRICE_TOKENS: u64 = 30_000;

/// A price under this many tokens is not worth a place on the bar.
const LEAST_PRICE_TOKENS: u64 = 1000;

/// Where a message that has been cut can be read in full.
const MORE: &str = " (more: tandem status)";

fn item<const N: usize>(priority: u8, tone: Tone, forms: [&str; N]) -> Item {
    Item { forms: forms.map(str::to_owned).into(), tone, priority }
}

/// An item for a message of any length. The advice, which follows the last semicolon, is kept in
/// the shorter forms, and the cause before it is cut.
fn sentence(priority: u8, tone: Tone, text: &str) -> Item {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (cause, advice) = text.split_at(text.rfind("; ").unwrap_or(text.len()));
    let cut = |length, more| format!("{}{advice}{more}", headline(cause, length));
    let cuts = (3..=16)
        .rev()
        .map(|tens| cut(10 * tens, MORE))
        .chain((20..40).rev().map(|length| cut(length, "")));
    let mut forms = vec![text.clone()];
    forms.extend(cuts.filter(|form| form.len() < text.len()));
    forms.extend(advice.strip_prefix("; ").map(|advice| format!("…{advice}")));
    forms.push("see tandem status".to_owned());
    Item { forms, tone, priority }
}

fn menu(bar_state: &BarState) -> Bar {
    let menu = &bar_state.menu;
    let handover_title = format!("hand over {} to", menu.other_handover);
    let title = match menu.page {
        Some(Page::Handover) => &handover_title,
        Some(Page::Builder) if menu.has_plan => "build the plan in",
        Some(Page::Builder) => "only a plan made in plan mode can be built",
        _ => "go to",
    };
    let mut items = vec![item(HINT, Tone::Plain, [title, ""])];
    for (key, action) in menu.entries() {
        let (long, short) = match action {
            Action::GoTo(to) | Action::BuildIn(to) | Action::HandOver(to, _) => {
                (to.to_string(), format!("{:.3}", to.name()))
            }
            Action::GoBack(to) => (format!("last ({to})"), "last".to_owned()),
            Action::ChooseHandover(handover) => {
                (format!("{handover} handover"), handover.to_string())
            }
            Action::Build => ("build this plan".to_owned(), "build".to_owned()),
            Action::Run(errand) => (errand.to_string(), String::new()),
        };
        // An errand shrinks to its key before a price goes, and the names are shortened last.
        let priority = match action {
            _ if key.is_ascii_digit() => NAME,
            Action::Run(_) => NOTICE,
            _ => TROUBLE,
        };
        let short = format!("{key} {short}");
        items.push(item(priority, Tone::Notice, [&format!("{key} {long}"), short.trim_end()]));
        items.extend(menu_price(bar_state, action));
    }
    items.push(item(HINT, Tone::Dim, ["esc stays", ""]));
    Bar { items }
}

/// The tokens that the participant of a menu's entry would read uncached.
fn menu_price(bar_state: &BarState, action: Action) -> Option<Item> {
    let (price, handover) = match action {
        Action::GoTo(to) | Action::BuildIn(to) => {
            bar_state.prices.of(to).map(|price| (price, price.in_force))?
        }
        Action::HandOver(to, handover) => (bar_state.prices.of(to)?, handover),
        Action::ChooseHandover(handover) => (bar_state.prices.of(bar_state.next?)?, handover),
        _ => return None,
    };
    let tokens = price.of(handover);
    (tokens >= LEAST_PRICE_TOKENS).then(|| item(STOP, Tone::Dim, [&approximate(tokens), ""]))
}

/// The bar's item for how many tokens a side would read uncached; `None` if they are too few to matter.
fn price(price: Price) -> Option<Item> {
    let highest = price.full.max(price.light);
    if highest < LEAST_PRICE_TOKENS {
        return None;
    }
    let own = approximate(price.of(price.in_force));
    let other = price.in_force.other();
    let mut forms = vec![format!("{own} uncached")];
    if price.light != price.full {
        let besides = format!("{other} {}", approximate(price.of(other)));
        forms[0] = format!("{own}, {besides}");
        forms.insert(0, format!("{own} uncached, {besides}"));
    }
    if price.of(price.in_force) >= LEAST_PRICE_TOKENS {
        forms.push(own);
    }
    forms.push(String::new());
    let priority = if highest >= HIGH_PRICE_TOKENS { HINT } else { OTHER_KEY };
    Some(Item { forms, tone: Tone::Dim, priority })
}

pub fn draw(bar_state: &BarState) -> Bar {
    if bar_state.menu.page.is_some() {
        return menu(bar_state);
    }
    let mut items: Vec<Item> =
        bar_state.sides.iter().flat_map(|side| side_items(bar_state, side)).collect();
    if let Some(trouble) = &bar_state.trouble {
        let mut trouble = sentence(TROUBLE, Tone::Trouble, &format!("not in sync: {trouble}"));
        trouble.forms.retain(|form| form.starts_with("not in sync"));
        trouble.forms.extend(["not in sync; see tandem status", "not in sync"].map(Into::into));
        items.push(trouble);
    }
    if bar_state.is_excluded {
        let text =
            format!("{} takes no part in this project; switch, or quit it", bar_state.active);
        items.push(item(NOTICE, Tone::Trouble, [&text, "not allowed here"]));
    }
    if let Some(window) = &bar_state.near_limit {
        let forms = [&near_limit(bar_state.active, window), "near its limit", ""];
        items.push(item(ACTIVITY, Tone::Notice, forms));
    }
    if bar_state.quarantined > 0 {
        let text = format!("{} quarantined", bar_state.quarantined);
        items.push(item(BACKLOG, Tone::Notice, [&text, ""]));
    }
    if bar_state.notice.is_none()
        && let Some(remark) = &bar_state.remark
    {
        items.push(sentence(BACKLOG, Tone::Notice, remark));
    }
    items.push(notice(bar_state));
    if bar_state.notice.is_none()
        && let Some(key) = bar_state.chooser_key
    {
        let menu = format!("{key} menu");
        // A plan that is still being written cannot be approved.
        let longest = if bar_state.menu.has_plan && !bar_state.activity.is_at_work() {
            format!("{menu}, b builds the plan")
        } else {
            menu.clone()
        };
        items.push(item(HINT, Tone::Dim, [&longest, &menu, ""]));
    }
    if bar_state.is_key_untried {
        let forms = ["for other keys, see tandem --help", "other keys: tandem --help", ""];
        items.push(item(OTHER_KEY, Tone::Dim, forms));
    }
    Bar { items }
}

fn side_items(bar_state: &BarState, side: &Side) -> Vec<Item> {
    let name = side.participant.name();
    let is_active = side.participant == bar_state.active;
    let mut items = Vec::new();
    if is_active {
        items.push(item(NAME, Tone::Active, [&format!("● {name}")]));
        if bar_state.activity.is_at_work() || side.limit_status.stop.is_none() {
            items.push(item(ACTIVITY, Tone::Plain, [&bar_state.activity.to_string(), ""]));
        }
        if let Some(restriction) = bar_state.restriction {
            let word = restriction.to_string();
            items.push(item(STOP, Tone::Notice, [&format!("{word} mode"), &word]));
        }
    } else {
        // With many participants, the names of the inactive ones would leave no room for a notice.
        let is_crowded = bar_state.sides.len() > 3
            && side.limit_status.stop.is_none()
            && bar_state.free_again != Some(side.participant);
        let marked = format!("○ {name}");
        items.push(if is_crowded {
            item(ACTIVITY, Tone::Plain, [&marked, name, ""])
        } else {
            item(NAME, Tone::Plain, [&marked, name])
        });
    }
    items.extend(side.limit_status.stop.as_ref().map(stop));
    if bar_state.free_again == Some(side.participant) {
        items.push(item(BACKLOG, Tone::Notice, ["limit is over", "free", ""]));
    }
    if is_active && let Some(percent) = bar_state.context_percent {
        let forms = [&format!("context {percent:.0}%"), &format!("ctx {percent:.0}%"), ""];
        items.push(item(CONTEXT, Tone::Dim, forms));
    }
    items.extend(bar_state.prices.of(side.participant).and_then(price));
    if side.pending_turns > 0 {
        let long = format!("{} waiting", counted(side.pending_turns, "turn"));
        items.push(item(BACKLOG, Tone::Notice, [&long, &format!("+{}", side.pending_turns), ""]));
    }
    items.extend(side.limit_status.windows.iter().map(window));
    items
}

pub fn stop_word(failure: &Failure) -> &'static str {
    match failure.cause {
        Cause::UsageLimit => "limited",
        Cause::Blocked => "blocked",
        Cause::Outage | Cause::TooLong | Cause::Policy | Cause::Request => "failing",
    }
}

fn stop(failure: &Failure) -> Item {
    let word = stop_word(failure);
    match failure.resets_at.map(|at| short_time(at, Timestamp::now())) {
        Some(time) => {
            let forms = [&format!("{word} until {time}"), &format!("until {time}"), word];
            item(STOP, Tone::Trouble, forms)
        }
        None => item(STOP, Tone::Trouble, [word]),
    }
}

/// The warning of a window that is nearly full.
pub fn near_limit(participant: Participant, window: &LimitWindow) -> String {
    let reset = window.resets_at.map(|at| format!(" until {}", short_time(at, Timestamp::now())));
    format!("{participant} is near its limit: {window}{}", reset.unwrap_or_default())
}

fn window(window: &LimitWindow) -> Item {
    let tone = if window.is_nearly_full() { Tone::Notice } else { Tone::Dim };
    item(WINDOWS, tone, [&window.to_string(), ""])
}

fn notice(bar_state: &BarState) -> Item {
    let key = bar_state.switch_key;
    let forms = match &bar_state.notice {
        None => {
            let Some(to) = bar_state.next else { return item(HINT, Tone::Dim, [""]) };
            let forms = [
                &format!("{key} switches to {to}"),
                &format!("{key} → {to}"),
                &key.to_string(),
                "",
            ];
            return item(HINT, Tone::Dim, forms);
        }
        Some(Notice::Refusal(why)) => return sentence(NOTICE, Tone::Trouble, why),
        Some(Notice::Switching { to, waits_for_turn: false }) => {
            vec![format!("switching to {to}…"), format!("→ {to}")]
        }
        Some(Notice::Switching { to, waits_for_turn: true }) => vec![
            format!("armed: {to} takes over when the turn ends; {key} cancels"),
            format!("armed for {to}; {key} cancels"),
            format!("armed for {to}"),
            "armed".to_owned(),
        ],
        Some(Notice::Building(to)) => {
            vec![format!("approved: {to} builds the plan…"), format!("→ {to}")]
        }

        Some(Notice::Errand { errand, waits_for_turn: false }) => vec![format!("{errand}…")],
        Some(Notice::Errand { errand, waits_for_turn: true }) => vec![
            format!("armed: {errand} when the turn ends; {key} cancels"),
            format!("armed: {errand}"),
        ],
        Some(Notice::CatchingUp) => {
            vec!["reopening for a turn from elsewhere…".to_owned(), "reopening…".to_owned()]
        }
        Some(Notice::TurnHeldUp(Loss::Draft)) => vec![
            "a turn from elsewhere waits: clear the draft to let it in".to_owned(),
            "clear the draft to let it in".to_owned(),
            String::new(),
        ],
        Some(Notice::TurnHeldUp(_)) => vec![
            "a turn waits: reopening would lose work; it comes at the next switch".to_owned(),
            "it comes at the next switch".to_owned(),
            String::new(),
        ],
        Some(Notice::PlanProposed) => match bar_state.chooser_key {
            Some(menu) => vec![
                format!("{menu} then b builds this plan in any agent; {key} only switches"),
                format!("{menu} then b builds this plan in any agent"),
                format!("{menu} b builds"),
            ],
            None => vec![format!("{key} switches and goes on planning"), String::new()],
        },
        Some(Notice::Warning { to, errand: None, loss }) => {
            loss_warning(bar_state, &to.to_string(), loss)
        }
        Some(Notice::Warning { errand: Some(errand), loss, .. }) => {
            loss_warning(bar_state, &format!("the {errand}"), loss)
        }
        Some(Notice::Offer(to)) => {
            vec![format!("{key} continues in {to}"), format!("{key} → {to}"), key.to_string()]
        }
        Some(Notice::Waiting(reset)) => {
            let time = short_time(*reset, Timestamp::now());
            vec![
                format!("waiting until {time}, then going on; type to cancel"),
                format!("waiting until {time}"),
                "waiting".to_owned(),
            ]
        }
        Some(Notice::StartupDialog) => vec![
            "it needs you: the task goes on once you have answered".to_owned(),
            "it needs you".to_owned(),
        ],
        Some(Notice::KeysHeld) => vec![
            format!("your keys wait until {} is ready", bar_state.active),
            "keys wait".to_owned(),
        ],
        Some(Notice::NoFallback) => vec!["no harness can go on now".to_owned(), String::new()],
    };
    Item { forms, tone: Tone::Notice, priority: NOTICE }
}

/// The forms of a warning that a switch would lose something.
fn loss_warning(bar_state: &BarState, to: &str, loss: &Loss) -> Vec<String> {
    let key = bar_state.switch_key;
    match loss {
        Loss::Rewind => vec![
            format!("{loss}; {key} undoes it and goes to {to}"),
            format!("rewind not saved: send a prompt, or {key} undoes it"),
            format!("rewind not saved: {key} undoes it"),
            "rewind?".to_owned(),
        ],
        Loss::Commands(_) => {
            let mut forms = vec![format!("{loss}; {key} again goes to {to}, esc stays")];
            let cut =
                |tens: usize| format!("{}; {key} again", headline(&loss.to_string(), 10 * tens));
            forms.extend((2..=16).rev().map(cut));
            forms
        }
        Loss::Mode => vec![
            format!("{loss}; {key} goes to {to} without it"),
            format!("mode not saved: {key} goes on without it"),
            "mode?".to_owned(),
        ],
        Loss::Draft => vec![
            format!("unsent draft: send or clear it, or {key} drops it and goes to {to}"),
            format!("unsent draft: {key} drops it"),
            "draft?".to_owned(),
        ],
    }
}
