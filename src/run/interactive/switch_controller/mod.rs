//! Decides when to leave a running harness for another: events and the time in, effects out.
//!
//! A switch is armed by the key, by a command or by a limit. It waits for a live turn and for the
//! user to accept what it would lose, is prepared, and then happens. A harness that pursues a goal is
//! never idle, so the switch also comes where it has finished an answer and sets out again by itself.

mod at_rest;
mod draft;
mod event;
mod loss;
mod second_try;
#[cfg(test)]
mod tests;
mod turn_tracker;
mod unattended;

use std::time::{Duration, Instant};

use crate::config::OnLimit;
use crate::harness::{Failure, Interface};
use crate::participant::Participant;
use crate::run::failover::{Failover, Policy};
use crate::run::notify::Notification;
use crate::run::takeover::{self, Outlook};
use crate::session::Route;
use crate::session::control::Blocker;
use crate::session::plan;
use crate::terminal::{Input, Quit};
use draft::Draft;
pub use event::{Effect, Event, Plan, Reason, Switch};
pub use loss::Loss;
pub use turn_tracker::{LastTurn, TurnTracker};

/// An Enter that has started no turn by then was for a menu or a built-in command.
const AFTER_ENTER: Duration = Duration::from_secs(2);

pub struct Rules {
    pub active: Participant,
    pub interface: Interface,
    pub on_limit: OnLimit,
    pub has_bar: bool,
    pub waits_for_reset: bool,
}

/// A switch that is wanted, and happens as soon as nothing blocks it.
struct Armed {
    reason: Reason,
    route: Route,
    is_named: bool,
    accepted: Vec<Loss>,
}

impl Armed {
    fn new(reason: Reason, route: Route, accepted: Vec<Loss>) -> Self {
        Self { reason, route, is_named: false, accepted }
    }
}

/// Whether the harness has gone on by itself since a switch was armed.
enum Restart {
    Awaited,
    /// The switch waits for the turn no longer.
    Seen,
    /// The harness went on while a loss had yet to be accepted. The user is asked at once, and the
    /// switch then waits for the next restart.
    Missed,
}

#[derive(PartialEq)]
enum Phase {
    Running,
    Preparing,
    Leaving,
}

pub struct SwitchController {
    rules: Rules,
    phase: Phase,
    armed: Option<Armed>,
    pub turn: TurnTracker,
    pub draft: Draft,
    has_held_keys: bool,
    commands: Vec<String>,
    is_rewound: bool,
    /// A prompt may have been sent since the last rewind. Only the turn of such a prompt saves the
    /// rewind; news of the turn before the rewind can come late, and saves nothing.
    may_have_prompted: bool,

    /// A key that changes the mode was pressed since the last turn began, in a harness that records
    /// its mode only with the next prompt.
    pub has_cycled_mode: bool,

    is_sending: bool,
    is_refused: bool,
    plan: Plan,
    has_waiting_turn: bool,
    due_return: Option<Participant>,
    has_failed_to_return: bool,
    is_menu_open: bool,
    last_key: Option<Instant>,
    /// The last turn for which a second try has been armed.
    tried_again: Option<u64>,
    restarts: u64,
    restart: Restart,
    /// How many prompts the user may have queued in the harness. Each gets a round before a switch.
    queued: usize,
    others: Vec<Participant>,
    able: Vec<Participant>,
    outlook: Outlook,
    pub failover: Failover,
    /// The last failure that has been dealt with unasked.
    handled: Option<Failure>,
    /// Why the last switch did not happen. It stands until the next Enter or the next try.
    pub refusal: Option<String>,
}

impl SwitchController {
    pub fn new(rules: Rules, last: LastTurn, now: Instant) -> Self {
        let failover = Failover::new(Policy {
            may_switch: rules.on_limit == OnLimit::Switch,
            may_wait: rules.waits_for_reset,
        });
        Self {
            draft: Draft::new(rules.interface.has_palette),
            rules,
            phase: Phase::Running,
            armed: None,
            turn: TurnTracker::new(last, now),
            has_held_keys: false,
            is_sending: false,
            is_refused: false,
            plan: Plan::None,
            has_waiting_turn: false,
            due_return: None,
            has_failed_to_return: false,
            is_menu_open: false,
            last_key: None,
            tried_again: None,
            restarts: 0,
            restart: Restart::Awaited,
            queued: 0,
            commands: Vec::new(),
            is_rewound: false,
            may_have_prompted: false,
            has_cycled_mode: false,

            others: Vec::new(),
            able: Vec::new(),
            handled: None,
            outlook: Outlook::default(),
            failover,
            refusal: None,
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Option<Effect> {
        self.may_have_prompted |= matches!(event, Event::Key(Input::Enter) | Event::Sending(true));
        match event {
            Event::Tick => return self.advance(now),
            Event::Key(Input::SwitchKey) => return self.press_key(now),
            Event::Key(input) => self.see_key(input, now),
            Event::HeldKeys(are_any) => self.has_held_keys = are_any,
            // During a turn, Esc interrupts instead.
            Event::ClearingEscape if self.turn.is_live(now) || self.turn.is_in_dialog() => {}
            Event::ClearingEscape => self.draft.see_clearing_escape(now),
            Event::Request(to) => return self.request(Reason::Asked, to, now),
            // The user cannot approve a plan that is still being written.
            Event::Build(_) if self.turn.activity().is_at_work() && !self.is_at_plan_approval() => {
                return self.refuse("the plan is not ready; ask again once it is".to_owned());
            }
            Event::Build(to) => return self.request(Reason::Build, to, now),
            Event::Errand(errand) => {
                return self.request(Reason::Errand(errand), Some(self.rules.active), now);
            }
            Event::Plan(plan) => self.see_plan(plan),
            Event::Menu { is_open } => {
                self.is_menu_open = is_open;
                self.last_key = Some(now);
            }
            Event::TurnWaits(waits) => self.has_waiting_turn = waits,
            Event::ReturnDue(to) => self.due_return = to,
            Event::Reopen => {
                let accepted = vec![Loss::Rewind, Loss::Commands(Vec::new()), Loss::Mode];
                let route = Route::to(vec![self.rules.active]).ok()?;
                self.armed = Some(Armed::new(Reason::Asked, route, accepted));
            }
            Event::Commands(commands) => self.commands = commands,
            Event::NotTaken { skipped, stop } => {
                self.turn.adopt_stop(stop);
                self.go_on_without(skipped);
            }
            Event::Rewound => {
                self.is_rewound = true;
                self.may_have_prompted = false;
            }
            Event::TurnExpected(by) => self.turn.expect_turn(by),
            Event::Started(by) => self.turn.revise_expectation(by),
            Event::Reported(reported) => self.turn.hear(reported, now),
            Event::WorksOn(works_on) => self.turn.works_on = works_on,
            Event::AwaitsColleague => self.turn.expect_turn(now + AFTER_ENTER),
            Event::Stalled(limit) => self.turn.stall = limit,
            Event::Transcript(last) => {
                if last.number != self.turn.turn_number() {
                    // The new turn may change the plan that the user has approved.
                    self.armed.take_if(|armed| armed.reason == Reason::Build);
                    self.draft.see_turn();
                    self.failover.see_new_turn();
                    self.is_rewound &= !self.may_have_prompted;
                    self.has_cycled_mode = false;
                }
                self.turn.see_transcript(last, now);
            }
            Event::Refused(is_refused) => self.is_refused = is_refused,
            Event::Restarts(restarts) => self.see_restarts(restarts),
            Event::Sending(is_sending) => self.is_sending = is_sending,
            Event::Others { all, able, outlook } => {
                self.others = all;
                self.able = able;
                self.outlook = outlook;
            }
            Event::Prepared(to, outcome) => return self.finish_preparing(to, outcome, now),
            Event::Trouble(why) => return self.refuse(why),
        }
        None
    }

    /// Where an armed switch leads, and what it waits for.
    pub fn armed(&self, now: Instant) -> Option<(Participant, Option<Blocker>)> {
        self.armed.as_ref().map(|armed| (armed.route.to, self.blocker(now)))
    }

    /// Why the armed switch is wanted.
    pub fn reason(&self) -> Option<Reason> {
        self.armed.as_ref().map(|armed| armed.reason)
    }

    /// Whether the harness shows its plan for approval, and does nothing else.
    pub fn is_at_plan_approval(&self) -> bool {
        self.plan == Plan::Proposed && self.turn.is_in_dialog()
    }

    pub fn has_waiting_turn(&self) -> bool {
        self.has_waiting_turn
    }

    /// What an armed switch waits for the user to accept.
    pub fn warning(&self, now: Instant) -> Option<Loss> {
        let (_, blocker) = self.armed(now)?;
        if blocker == Some(Blocker::Draft) { self.loss() } else { None }
    }

    /// Where the switch key leads, followed by where else to go if that fails.
    pub fn next(&self) -> &[Participant] {
        self.fallbacks().filter(|able| !able.is_empty()).unwrap_or(&self.others)
    }

    /// Whether a switch will happen with no help from a person.
    pub fn is_about_to_switch(&self, now: Instant) -> bool {
        match self.armed(now) {
            Some((_, blocker)) => blocker != Some(Blocker::Draft),
            None if self.wants_second_try() || self.wanted_at_rest(now).is_some() => true,
            None => {
                self.unhandled_stop().is_some()
                    && self.failover.would_hand_on(self.rules.active, &self.outlook)
            }
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.phase == Phase::Leaving
    }

    /// If the harness has stopped in mid-task, the participants that can take over.
    pub fn fallbacks(&self) -> Option<&[Participant]> {
        self.stop().map(|_| &self.able[..])
    }

    fn stop(&self) -> Option<&Failure> {
        if self.rules.on_limit == OnLimit::Ignore {
            return None;
        }
        self.turn.stop()
    }

    fn unhandled_stop(&self) -> Option<&Failure> {
        if self.rules.on_limit == OnLimit::Ignore {
            return None;
        }
        self.turn.own_stop().filter(|&stop| Some(stop) != self.handled.as_ref())
    }

    /// What a switch would have to wait for. [`Blocker::Draft`] stands for any loss.
    fn blocker(&self, now: Instant) -> Option<Blocker> {
        // Either answer to the dialog would be wrong: one has this harness build, and the other tells the
        // next model that the plan was rejected.
        let leaves_plan_unanswered = self.is_at_plan_approval()
            && matches!(self.reason(), Some(Reason::Asked | Reason::Build | Reason::Errand(_)));
        let waits_for_turn = match self.restart {
            _ if leaves_plan_unanswered => false,
            Restart::Awaited => true,
            Restart::Seen => false,
            Restart::Missed => self.loss().is_none(),
        };
        if (waits_for_turn && self.turn.is_live(now)) || self.is_sending {
            return Some(Blocker::Turn);
        }
        self.loss().map(|_| Blocker::Draft)
    }

    /// A build that is armed ends with plan mode: the user has approved the plan in the harness instead.
    fn see_plan(&mut self, plan: Plan) {
        self.plan = plan;
        if plan == Plan::None && self.phase != Phase::Leaving {
            self.armed.take_if(|armed| armed.reason == Reason::Build);
        }
    }

    fn see_restarts(&mut self, restarts: u64) {
        if restarts <= std::mem::replace(&mut self.restarts, restarts) {
            return;
        }
        if self.queued > 0 {
            self.queued -= 1;
        } else if self.armed.is_some() {
            self.restart = if self.loss().is_none() { Restart::Seen } else { Restart::Missed };
        }
    }

    /// The first loss that a switch would cause and the user has not accepted.
    pub fn loss(&self) -> Option<Loss> {
        let will_save_mode =
            self.rules.interface.saves_mode_on_exit && self.turn.turn_number().is_some();
        let all = [
            self.is_rewound.then_some(Loss::Rewind),
            (!self.commands.is_empty()).then(|| Loss::Commands(self.commands.clone())),
            (self.has_cycled_mode && !will_save_mode).then_some(Loss::Mode),
            (self.draft.is_likely() || self.has_held_keys).then_some(Loss::Draft),
        ];
        let accepted = self.armed.as_ref().map_or(&[][..], |armed| &armed.accepted);
        all.into_iter().flatten().find(|loss| !accepted.iter().any(|it| it.is_like(loss)))
    }

    fn accept_loss(&mut self) {
        if let Some(loss) = self.loss()
            && let Some(armed) = &mut self.armed
        {
            armed.accepted.push(loss);
        }
    }

    fn see_key(&mut self, input: Input, now: Instant) {
        self.last_key = Some(now);
        // A user who goes on in this harness after a warning has declined the switch. Left armed,
        // the switch could come hours later, when a background command ends.
        if matches!(input, Input::Enter | Input::Escape)
            && self.warning(now).is_some_and(|loss| loss != Loss::Draft)
        {
            self.armed = None;
        }
        if matches!(input, Input::Enter | Input::Tab) && self.draft.is_likely() {
            self.restart = Restart::Awaited;
            self.queued = if self.turn.is_live(now) { self.queued + 1 } else { 0 };
        }
        self.has_cycled_mode |=
            self.rules.interface.unrecorded_mode_keys.contains(&input) && !self.turn.is_in_dialog();
        if input == Input::Enter {
            let first = self.rules.interface.time_to_first_turn;
            self.turn.expect_turn(now + if self.turn.has_had_turn() { AFTER_ENTER } else { first });
            self.refusal = None;
        }
        if !self.turn.is_in_dialog() {
            self.draft.see(input);
        }
    }

    /// The switch key arms a switch. Pressed again, it accepts a loss or cancels the wait for a
    /// turn.
    fn press_key(&mut self, now: Instant) -> Option<Effect> {
        self.armed.take_if(|armed| {
            matches!(armed.reason, Reason::SecondTry | Reason::CatchUp | Reason::Return)
        });
        match (self.blocker(now), &self.armed) {
            (_, None) => return self.arm(Reason::Asked, None, now),
            (Some(Blocker::Draft), Some(_)) => self.accept_loss(),
            (Some(Blocker::Turn), Some(_)) => self.armed = None,
            (None, Some(_)) => {}
        }
        self.refusal = None;
        None
    }

    /// Repeating a request accepts a loss, but never that of a draft, which the asker cannot see.
    fn request(&mut self, reason: Reason, to: Option<Participant>, now: Instant) -> Option<Effect> {
        let is_again = self.reason() == Some(reason)
            && self.armed(now).is_some_and(|(armed, _)| to.is_none_or(|to| to == armed));
        if is_again && self.warning(now).is_some_and(|loss| loss != Loss::Draft) {
            self.accept_loss();
            return None;
        }
        self.arm(reason, to, now)
    }

    /// Arms a switch to `to`, or to the next participant. A plain switch to the running participant
    /// disarms instead.
    fn arm(&mut self, reason: Reason, to: Option<Participant>, now: Instant) -> Option<Effect> {
        let route = match Route::to(to.map_or_else(|| self.next().to_vec(), |to| vec![to])) {
            Ok(route) => route,
            Err(nowhere) => return self.refuse(nowhere.to_string()),
        };
        self.refusal = None;
        self.restart = Restart::Awaited;
        let stays = reason == Reason::Asked && route.to == self.rules.active;
        let armed = Armed { is_named: to.is_some(), ..Armed::new(reason, route, Vec::new()) };
        self.armed = if stays { None } else { Some(armed) };
        let (_, blocker) = self.armed(now)?;
        // With no bar, only the bell can tell the user that the switch has to wait.
        (blocker.is_some() && !self.rules.has_bar).then_some(Effect::Ring)
    }

    fn advance(&mut self, now: Instant) -> Option<Effect> {
        match self.restart {
            _ if self.armed.is_none() => self.restart = Restart::Awaited,
            Restart::Seen if self.loss().is_some() => self.restart = Restart::Missed,
            _ => {}
        }
        self.act_unasked(now);
        self.try_again(now);
        self.act_at_rest(now);
        let (to, blocker) = self.armed(now)?;
        if blocker.is_some() || self.phase != Phase::Running {
            return None;
        }
        self.phase = Phase::Preparing;
        Some(Effect::Prepare(to))
    }

    /// Checks the switch anew, since the user may have sent a prompt or changed their mind while it
    /// was being prepared.
    fn finish_preparing(
        &mut self,
        to: Participant,
        outcome: anyhow::Result<bool>,
        now: Instant,
    ) -> Option<Effect> {
        self.phase = Phase::Running;
        let (_, blocker) = self.armed(now).filter(|&(wanted, _)| wanted == to)?;
        let route = self.armed.as_ref()?.route.clone();
        let error = match outcome {
            Ok(_) if blocker.is_some() => return None,
            Ok(is_unsettled) => return self.leave(route, is_unsettled),
            Err(error) => error,
        };
        match route.skip(error) {
            Ok(next) => {
                self.armed.as_mut()?.route = next;
                self.advance(now)
            }
            Err(error) => {
                match self.armed.take()?.reason {
                    Reason::Failover => {
                        self.go_on_without([self.other_takers(), vec![to]].concat())
                    }
                    Reason::Return => self.has_failed_to_return = true,
                    _ => {}
                }
                self.refuse(format!("cannot switch to {to}: {error:#}"))
            }
        }
    }

    fn leave(&mut self, route: Route, is_unsettled: bool) -> Option<Effect> {
        self.phase = Phase::Leaving;
        let Armed { reason, is_named, .. } = *self.armed.as_ref()?;
        let stop = self.stop().cloned().map(Box::new);
        let prompt = match &stop {
            _ if reason == Reason::Build => Some(plan::build_prompt()),
            Some(stop) if reason == Reason::Failover || self.able.contains(&route.to) => {
                Some(takeover::continuation(self.rules.active, stop))
            }
            _ => None,
        };
        // The next launch waits for an unsettled harness, so delaying its end would gain nothing.
        let quit = match self.rules.interface.quit {
            Quit::TerminateSoon if is_unsettled => Quit::Terminate,
            quit => quit,
        };
        let is_unsettled =
            is_unsettled || (self.has_cycled_mode && self.rules.interface.saves_mode_on_exit);
        match reason {
            Reason::Failover => self.failover.hand_over(self.rules.active, route.to),
            Reason::Return => self.failover.notifications.push(Notification::Returns(route.to)),
            _ => {}
        }
        Some(Effect::Leave(quit, Switch { route, prompt, is_unsettled, reason, is_named, stop }))
    }

    fn refuse(&mut self, why: String) -> Option<Effect> {
        self.refusal = Some(why);
        Some(Effect::Ring)
    }
}
