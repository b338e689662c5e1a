//! What the menu on the bar offers, and what each of its keys asks for.

use crate::config::Handover;
use crate::participant::Participant;

const BUILD_KEY: char = 'b';
const HANDOVER_KEY: char = 'h';
/// The keys that open a second page. The terminal gives tandem the key after these too, which says where.
pub const PAGE_KEYS: [char; 2] = [BUILD_KEY, HANDOVER_KEY];

/// A command of tandem's that needs the terminal. The harness is left for it, and opened again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Errand {
    Undo,
    Diff,
    Review,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    GoTo(Participant),
    /// Go to the participant that was open before this one.
    GoBack(Participant),
    /// Open the page that asks who is to build the plan.
    Build,
    BuildIn(Participant),
    /// Open the page that asks where to go with this handover.
    ChooseHandover(Handover),
    HandOver(Participant, Handover),
    Run(Errand),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Main,
    Builder,
    Handover,
}

#[derive(Default)]
pub struct Menu {
    /// `None` while the menu is closed.
    pub page: Option<Page>,
    /// Everyone who can be gone to, in the order of their numbers.
    pub participants: Vec<Participant>,
    /// The participant that was at work before the active one.
    pub previous: Option<Participant>,
    pub has_plan: bool,
    pub has_turns: bool,
    /// The handover that is not the configured one.
    pub other_handover: Handover,
    /// The two handovers differ in price for some participant.
    pub has_choice_of_handover: bool,
}

impl Menu {
    /// The keys of the open page, each with what it does.
    pub fn entries(&self) -> Vec<(char, Action)> {
        let numbered = |action: &dyn Fn(Participant) -> Action| {
            Vec::from_iter(('1'..='9').zip(self.participants.iter().copied().map(action)))
        };
        if self.page == Some(Page::Builder) {
            return if self.has_plan { numbered(&Action::BuildIn) } else { Vec::new() };
        }
        if self.page == Some(Page::Handover) {
            return numbered(&|to| Action::HandOver(to, self.other_handover));
        }
        let mut entries = numbered(&Action::GoTo);
        if let Some(previous) = self.previous {
            entries.push(('l', Action::GoBack(previous)));
        }
        if self.has_choice_of_handover {
            entries.push((HANDOVER_KEY, Action::ChooseHandover(self.other_handover)));
        }
        if self.has_plan {
            entries.push((BUILD_KEY, Action::Build));
        }
        if self.has_turns {
            entries.push(('u', Action::Run(Errand::Undo)));
            entries.push(('d', Action::Run(Errand::Diff)));
        }
        entries.push(('r', Action::Run(Errand::Review)));
        entries
    }

    /// Takes a key for the open page. Any key closes the menu, except the [`PAGE_KEYS`]. They lead to
    /// their pages even when not offered, since the terminal holds the next key back in any case.
    pub fn choose(&mut self, key: Option<char>) -> Option<Action> {
        let entry = self.entries().into_iter().find(|(own, _)| Some(*own) == key);
        let action = entry.map(|(_, action)| action);
        self.page = match (self.page, key) {
            (Some(Page::Main), Some(BUILD_KEY)) => Some(Page::Builder),
            (Some(Page::Main), Some(HANDOVER_KEY)) => Some(Page::Handover),
            _ => None,
        };
        action
    }
}
