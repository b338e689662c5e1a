//! Keeps the bar up to date while a harness runs, and decides when to leave it for another.

mod requests;
mod switching;

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Draw;
use super::bar_state::{BarState, Notice};
use super::prompt_queue::PromptQueue;
use super::switch_controller::draft::Draft;
use super::switch_controller::turn_tracker::{LastTurn, TurnTracker};
use crate::harness::{Failure, HarnessRef, Monitor, Reported, StatusReport, Turn};
use crate::host::Host;
use crate::session::Route;
use crate::session::control::{self, Asker, Request};
use crate::sync::{self, News};
use crate::terminal::{Bar, Input, Remote};

const QUICK_TICK: Duration = Duration::from_millis(60);
const BUSY_TICK: Duration = Duration::from_millis(300);
/// Other sessions see limits too, and limits end.
const IDLE_TICK: Duration = Duration::from_secs(10);
/// The harness's state may change this soon after a key or a record.
const ATTENTION: Duration = Duration::from_secs(3);
/// An Enter that has started no turn by then was for a menu or a built-in command.
const AFTER_ENTER: Duration = Duration::from_secs(2);
/// The same for a prompt given at launch, which waits for the harness to start.
const AFTER_LAUNCH: Duration = Duration::from_secs(30);

pub enum Message {
    Started(Box<dyn Monitor>, Remote),
    Input(Input),
    Title(String),
    PasteMode(bool),
    Echo,
    Synced(News),
    Request(Request, Asker),
    /// The harness has ended, or has been left.
    Stop,
}

/// Where the conversation goes next.
pub struct Switch {
    pub route: Route,
    /// Has the next model take up a turn that was cut short.
    pub prompt: Option<String>,
    /// The harness that was left may yet write something that the next one needs.
    pub is_unsettled: bool,
}

struct Wish {
    route: Route,
    may_drop_draft: bool,
}

pub struct Driver {
    host: Host,
    session: String,
    draw: Draw,
    running: Option<(Remote, Box<dyn Monitor>)>,
    launched_at: Instant,
    has_started: bool,
    /// How long after that a prompt from its arguments may become a turn.
    launch_timeout: Option<Duration>,
    takes_pastes: bool,
    pub prompts: PromptQueue,
    /// The name of the control socket.
    pub socket: String,
    turn: TurnTracker,
    draft: Draft,
    bar_state: BarState,
    shown: Bar,
    status_report: StatusReport,
    attentive_until: Instant,
    wish: Option<Wish>,
    /// The last failure that `on_limit = "switch"` has dealt with.
    handled: Option<Failure>,
    refusal: Option<String>,
    /// The bar says this until the next Enter, if it has nothing more pressing.
    pub remark: Option<String>,
    pub switch: Option<Switch>,
    /// The user has sent something, so the harness did start.
    pub was_used: bool,
}

impl Driver {
    pub fn new(host: &Host, session: &str, harness: HarnessRef, draw: Draw) -> Result<Self> {
        let now = Instant::now();
        let mut driver = Self {
            host: host.reopen()?,
            session: session.to_owned(),
            draw,
            running: None,
            launched_at: now,
            has_started: false,
            launch_timeout: None,
            takes_pastes: false,
            prompts: PromptQueue::default(),
            socket: String::new(),
            turn: TurnTracker::new(last_turn(host, session, harness)?.0, now),
            draft: Draft::new(harness.has_palette()),
            bar_state: BarState::new(host, harness),
            shown: Bar::default(),
            status_report: StatusReport::default(),
            attentive_until: now + ATTENTION,
            wish: None,
            handled: None,
            refusal: None,
            remark: None,
            switch: None,
            was_used: false,
        };
        driver.read_store()?;
        Ok(driver)
    }

    pub fn expect_launch_prompt(&mut self, is_certain: bool) {
        self.launch_timeout = Some(if is_certain { AFTER_LAUNCH } else { ATTENTION });
        self.turn.expect_turn(Instant::now() + self.time_to_start());
    }

    /// The bar says this until the next Enter.
    pub fn refuse(&mut self, why: String) {
        self.refusal = Some(why);
        self.ring();
    }

    /// Runs until [`Message::Stop`]. Nothing that fails here may end the harness.
    pub fn run(&mut self, messages: &Receiver<Message>) {
        loop {
            match messages.recv_timeout(self.tick()) {
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                Ok(message) => self.take(message),
                Err(RecvTimeoutError::Timeout) if self.tick() == IDLE_TICK => self.refresh(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.listen();
            self.heed_limit();
            self.feed();
            self.show();
            if let Some(to) = self.ripe_wish() {
                let prepared = self.prepare(to);
                // The user may have sent a prompt meanwhile.
                for message in messages.try_iter() {
                    match message {
                        Message::Stop => return,
                        message => self.take(message),
                    }
                }
                self.listen();
                match prepared {
                    Ok(is_unsettled) if self.ripe_wish() == Some(to) => self.leave(is_unsettled),
                    Ok(_) => {}
                    Err(error) => self.pass_over(to, error),
                }
                self.show();
            }
        }
    }

    pub fn harness(&self) -> HarnessRef {
        self.bar_state.active
    }

    fn time_to_start(&self) -> Duration {
        AFTER_LAUNCH * if self.harness().starts_slowly() { 3 } else { 1 }
    }

    fn tick(&self) -> Duration {
        let now = Instant::now();
        let is_live = self.turn.is_live(now);
        if self.wish.is_some() && (is_live || self.ripe_wish().is_some()) {
            QUICK_TICK
        } else if is_live || self.has_work() || now < self.attentive_until {
            BUSY_TICK
        } else {
            IDLE_TICK
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Started(monitor, remote) => self.running = Some((remote, monitor)),
            Message::Input(input) => self.see_input(input),
            Message::Title(title) => {
                self.running.iter_mut().for_each(|(_, monitor)| monitor.see_title(&title));
            }
            Message::PasteMode(is_on) => self.takes_pastes = is_on,
            Message::Echo => self.prompts.see_echo(),
            Message::Synced(News { session, trouble }) => {
                (self.session, self.bar_state.trouble) = (session, trouble);
                self.attentive_until = Instant::now() + ATTENTION;
                self.refresh();
            }
            Message::Request(request, asker) => {
                asker.answer(request, |it| self.answer(it).map_err(|error| format!("{error:#}")));
            }
            Message::Stop => {}
        }
    }

    fn see_input(&mut self, input: Input) {
        let now = Instant::now();
        match input {
            Input::Report => return,
            Input::SwitchKey => self.press_key(),
            Input::Enter => {
                let is_warming_up = self.harness().starts_slowly() && !self.turn.has_had_turn();
                self.turn.expect_turn(now + AFTER_ENTER * if is_warming_up { 5 } else { 1 });
                (self.refusal, self.remark, self.was_used) = (None, None, true);
            }
            _ => {}
        }
        if input != Input::SwitchKey {
            self.prompts.see_key(now);
        }
        if !self.turn.is_in_dialog() {
            self.draft.see(input);
            if input == Input::Escape && self.escape_may_clear(now) {
                self.draft.see_clearing_escape(now);
            }
            if matches!(input, Input::Enter | Input::Clear) {
                self.prompts.hand_over(input == Input::Enter, now);
            }
        }
        self.attentive_until = now + ATTENTION;
    }

    /// During a turn, Esc interrupts instead.
    fn escape_may_clear(&self, now: Instant) -> bool {
        self.draft.is_likely()
            && !self.turn.is_live(now)
            && self.running.as_ref().is_some_and(|(_, monitor)| monitor.clears_on_double_escape())
    }

    fn listen(&mut self) {
        if let Some((_, monitor)) = &mut self.running {
            let now = Instant::now();
            let mut said = monitor.said();
            if monitor.awaits_calls_when_idle()
                && matches!(said, Some(Reported::Idle | Reported::InDialog))
                && control::has_open_call(&self.host.env, &self.socket)
            {
                // The colleague's answer will start a turn.
                self.turn.expect_turn(now + AFTER_ENTER);
                said = said.filter(|&said| said == Reported::InDialog).or(Some(Reported::Busy));
            }
            self.turn.hear(said, now);
            let trouble = monitor.take_trouble();
            if !self.has_started && monitor.has_started() {
                self.has_started = true;
                self.launch_timeout
                    .iter()
                    .for_each(|&time| self.turn.revise_expectation(now + time));
            }
            let stall = monitor.stall();
            if stall != self.turn.stall {
                // The bar and the key work without the record.
                let note = |stall| drop(self.host.limits(self.harness()).note_failure(stall));
                stall.iter().for_each(note);
                self.turn.stall = stall;
                self.refresh();
            }
            trouble.into_iter().for_each(|why| self.refuse(why));
        }
    }

    fn refresh(&mut self) {
        if let Err(error) = self.read_store() {
            self.bar_state.trouble = Some(format!("{error:#}"));
        }
    }

    /// Says whether the transcript still waits for something from its harness.
    fn read_store(&mut self) -> Result<bool> {
        let (last, has_open_calls) = last_turn(&self.host, &self.session, self.harness())?;
        let is_unsettled = has_open_calls || last.state == Turn::Running;
        if last.number != self.turn.turn_number() {
            self.draft.see_turn();
        }
        self.turn.see_transcript(last, Instant::now());
        self.bar_state.read(&self.host, &self.host.store.session(&self.session)?)?;
        self.bar_state.context_percent =
            self.status_report.context_percent.or(self.bar_state.context_percent);
        Ok(is_unsettled)
    }

    fn ring(&self) {
        self.running.iter().for_each(|(remote, _)| remote.ring());
    }

    pub fn bar(&mut self) -> Bar {
        self.bar_state.activity = self.turn.activity();
        self.bar_state.notice = match (&self.wish, &self.refusal, self.stop()) {
            (Some(wish), ..) => {
                Some(Notice::Switching { to: wish.route.to, waits_for: self.blocker() })
            }
            (_, Some(why), _) => Some(Notice::Refusal(why.clone())),
            (.., Some(_)) => {
                Some(self.fallbacks().map_or(Notice::NoFallback, |route| Notice::Offer(route.to)))
            }
            _ => self.remark.clone().map(Notice::Remark),
        };
        (self.draw)(&self.bar_state)
    }

    fn show(&mut self) {
        let bar = self.bar();
        if let Some((remote, _)) = self.running.as_ref().filter(|_| bar != self.shown) {
            remote.show(bar.clone());
            self.shown = bar;
        }
    }
}

/// Also says whether any of its calls has no result yet.
fn last_turn(host: &Host, session: &str, harness: HarnessRef) -> Result<(LastTurn, bool)> {
    let conversation = host.store.session(session)?.conversation;
    let Some(replica) = host.store.current_replica(conversation, harness)? else {
        return Ok((LastTurn::default(), false));
    };
    let (mut transcript, mut open) = (sync::open_transcript(host, &replica)?, Vec::new());
    let number = replica.read.turn.map(|(number, _)| number);
    let last = LastTurn { number, state: transcript.turn().clone() };
    transcript.close_calls(&mut open);
    Ok((last, !open.is_empty()))
}
