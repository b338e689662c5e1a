//! What the menu on the bar offers, and what each of its keys asks for.

use crate::participant::Participant;

/// The key of [`Action::Build`]. The terminal gives tandem the key after it too, which says where.
pub const BUILD_KEY: char = 'b';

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
    Run(Errand),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Main,
    Builder,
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
}

impl Menu {
    /// The keys of the open page, each with what it does.
    pub fn entries(&self) -> Vec<(char, Action)> {
        let numbered = |action: fn(Participant) -> Action| {
            Vec::from_iter(('1'..='9').zip(self.participants.iter().copied().map(action)))
        };
        if self.page == Some(Page::Builder) {
            return if self.has_plan { numbered(Action::BuildIn) } else { Vec::new() };
        }
        let mut entries = numbered(Action::GoTo);
        if let Some(previous) = self.previous {
            entries.push(('l', Action::GoBack(previous)));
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

    /// Takes a key for the open page. Any key closes the menu, except the build key. That leads to the
    /// second page even with no plan, since the terminal holds the next key back in any case.
    pub fn choose(&mut self, key: Option<char>) -> Option<Action> {
        let entry = self.entries().into_iter().find(|(own, _)| Some(*own) == key);
        let action = entry.map(|(_, action)| action);
        let turns_page = self.page == Some(Page::Main) && key == Some(BUILD_KEY);
        self.page = if turns_page { Some(Page::Builder) } else { None };
        action
    }
}
