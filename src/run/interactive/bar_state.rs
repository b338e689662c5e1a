//! What the bar has to tell, as plain data.

use anyhow::Result;
use jiff::Timestamp;

use super::Loss;
use super::{Errand, Menu, Prices};
use crate::access::Roster;
use crate::config::{Config, SwitchKey};
use crate::harness::{Activity, LimitWindow, Restriction};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::programs;
use crate::session::plan;

use crate::store::{Kind, LimitStatus, Seq, Session};

pub struct BarState {
    pub switch_key: SwitchKey,
    /// The key that opens the menu; `None` if there is no menu.
    pub chooser_key: Option<SwitchKey>,
    pub menu: Menu,
    /// Nothing shows yet that the user's keyboard can send the switch key.
    pub is_key_untried: bool,
    pub active: Participant,
    pub activity: Activity,
    /// The conversation has moved to a project in which the active participant takes no part.
    pub is_excluded: bool,
    pub restriction: Option<Restriction>,
    /// Where the switch key leads.
    pub next: Option<Participant>,
    pub context_percent: Option<f64>,
    pub sides: Vec<Side>,
    /// A window of the active participant's that has become nearly full. Shown until the next Enter.
    pub near_limit: Option<LimitWindow>,
    /// The participant that the session has left at a limit, once that is over.
    pub free_again: Option<Participant>,
    pub prices: Prices,
    pub quarantined: u64,
    /// The number and the author of the last prompt.
    pub last_turn: Option<(u64, Participant)>,
    /// Why the last sync failed.
    pub trouble: Option<String>,
    pub notice: Option<Notice>,
    /// Shown until the next Enter, unless there is a notice.
    pub remark: Option<String>,
}

pub struct Side {
    pub participant: Participant,
    pub pending_turns: u64,
    pub limit_status: LimitStatus,
}

#[derive(Clone)]
pub enum Notice {
    Switching {
        to: Participant,
        waits_for_turn: bool,
    },
    /// The plan is approved, and goes to this participant.
    Building(Participant),
    /// The harness is about to make way for an errand.
    Errand {
        errand: Errand,
        waits_for_turn: bool,
    },
    /// The harness is about to reopen with a turn from elsewhere.
    CatchingUp,
    /// A turn from elsewhere cannot reach the harness, since reopening that would lose this.
    TurnHeldUp(Loss),
    /// The harness asks whether to build its plan.
    PlanProposed,
    /// The switch waits for the user to accept a loss.
    Warning {
        to: Participant,
        /// Set if the harness is left only for this errand.
        errand: Option<Errand>,
        loss: Loss,
    },
    /// The active harness stopped in mid-task, and this participant can take over.
    Offer(Participant),
    /// The active harness stopped in mid-task, and every other participant is limited too.
    NoFallback,
    /// The harness asks something before it takes the prompt that it was started with.
    StartupDialog,
    /// The user has typed ahead of the harness's start.
    KeysHeld,
    /// tandem continues the task when a limit resets, at this time.
    Waiting(Timestamp),
    Refusal(String),
}

impl BarState {
    pub fn new(installation: &Installation, active: Participant) -> Self {
        Self {
            switch_key: installation.config.switch_key,
            chooser_key: None,
            menu: Menu::default(),
            is_key_untried: installation.config.switch_key == SwitchKey::default()
                && installation.store.sessions().is_ok_and(|all| all.len() == 1),
            active,
            activity: Activity::Idle,
            is_excluded: false,
            restriction: None,
            next: None,
            context_percent: None,
            sides: Vec::new(),
            near_limit: None,
            free_again: None,
            prices: Prices::default(),
            quarantined: 0,
            last_turn: None,
            trouble: None,
            notice: None,
            remark: None,
        }
    }

    /// Renews what comes from the database. `reported` is the active harness's own figure for its
    /// context, in percent.
    pub fn read(
        &mut self,
        installation: &Installation,
        session: &Session,
        reported: Option<f64>,
    ) -> Result<()> {
        let store = &installation.store;
        let roster = Roster::of(installation, session)?;
        let mut shown = roster.participants();

        let Config { has_bar, switch_key, chooser_key, .. } = installation.config;
        let has_menu = has_bar && chooser_key != switch_key;
        self.chooser_key = has_menu.then_some(chooser_key);
        self.menu.participants = roster.choices();
        // In a fixed order, so that a participant keeps its number when it joins.
        if installation.config.harnesses.is_empty() {
            let place = |it: &Participant| store.participants.iter().position(|other| other == it);
            self.menu.participants.sort_by_key(place);
        }
        if !shown.contains(&self.active) {
            shown.insert(0, self.active);
        }
        let mut sides = Vec::new();
        for participant in shown {
            let replica = store.current_replica(session.conversation, participant)?;
            let pending_turns = match &replica {
                Some(replica) => store.pending_turns(replica)?,
                None => 0,
            };
            let context = replica.map(|replica| replica.context).unwrap_or_default();
            let model = programs::model(&installation.store, participant, session, &context);
            let limits = programs::limits(&installation.store, participant);
            let limit_status = limits.limit_status(model.name.as_deref())?;
            if participant == self.active && has_bar {
                let is_near = limit_status.near_limit().is_some();
                let standing = if is_near { self.near_limit } else { None };
                self.near_limit = limits.take_warning(&limit_status)?.or(standing);
            }
            sides.push(Side { participant, pending_turns, limit_status });
            if participant == self.active {
                let share = context.tokens as f64 / model.window.max(1) as f64;
                // The harness goes by its model's last count, which lacks what was delivered since.
                self.context_percent = match reported {
                    Some(percent) if context.delivered_tokens == 0 => Some(percent),
                    _ => Some(100.0 * share.min(1.0)),
                };
            }
        }
        self.restriction = session.restriction;
        self.last_turn = store
            .last_of(session.conversation, Kind::Prompt, Seq::MAX)?
            .map(|it| (it.turn, it.author));
        self.menu.has_turns = self.last_turn.is_some();
        self.menu.has_plan = plan::ensure_has_plan(store, session).is_ok();
        self.quarantined = store.quarantine_count(&session.id)?;
        self.sides = sides;
        self.read_prices(installation, session)
    }

    fn read_prices(&mut self, installation: &Installation, session: &Session) -> Result<()> {
        let is_menu_open = self.menu.page.is_some();
        let mut others = if is_menu_open {
            self.menu.participants.clone()
        } else {
            self.sides.iter().map(|side| side.participant).collect()
        };
        others.retain(|&other| other != self.active);
        let can_wait = self.activity.is_at_work() && !is_menu_open;
        self.prices.renew(installation, session, &others, can_wait)?;
        self.menu.other_handover = installation.config.handover.other();
        self.menu.has_choice_of_handover = self.prices.differ_by_handover();
        Ok(())
    }
}
