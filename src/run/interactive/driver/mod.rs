//! Runs beside a harness: gives the switch controller its events and carries out its effects, keeps
//! the bar, and answers other commands. Nothing that fails here may end the harness.
//!
//! The driver is one thread with one loop. It wakes for a message or a tick, polls the harness,
//! lets the controller decide, types any queued prompt and redraws the bar. Ticks come quickly only
//! while something is about to happen, so an idle session costs next to nothing.

mod display;
mod effects;
mod keys;
mod polling;
mod readiness;
mod requests;
mod startup;
mod typing;
mod unsaved;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::Draw;
use super::bar_state::BarState;
use super::prompt_queue::PromptQueue;
use super::switch_controller::{Event, Rules, Switch, SwitchController};
use super::transcript_end::TranscriptEnd;
use crate::checkpoint::Recorder;
use crate::config::Handover;
use crate::diagnostics;
use crate::harness::{Monitor, StatusReport};
use crate::participant::Participant;
use crate::run::attempt;
use crate::run::second_try::Trouble;
use crate::session::Client;
use crate::session::control::{Asker, Request};
use crate::store::{Seq, Session};
use crate::sync::News;
use crate::terminal::{Bar, Input, Remark, Remote};
use display::Wait;
use readiness::HeldKeys;
use startup::Startup;
use unsaved::Unsaved;

/// The time between polls while a switch waits for the end of a turn, or keys for the harness's start.
const QUICK_TICK: Duration = Duration::from_millis(60);
/// The time between polls while the harness's state may change.
const BUSY_TICK: Duration = Duration::from_millis(300);
/// Even an idle driver reads the store, since another session may meet a limit, and limits end.
const IDLE_TICK: Duration = Duration::from_secs(10);
/// The harness's state may change this soon after a key or a record.
const ATTENTION: Duration = Duration::from_secs(3);
/// A prompt given at launch becomes a turn at most this long after the harness has started.
const AFTER_LAUNCH: Duration = Duration::from_secs(30);

pub enum Message {
    /// The harness runs, with this process id.
    Started(u32, Box<dyn Monitor>, Remote),
    /// Input from the user's terminal, with the time at which it was typed.
    Input(Input, Timestamp),
    Remark(Remark),
    Synced(News),
    /// A remark to show on the bar.
    Advice(String),
    Request(Request, Asker),
    /// The harness has ended, or has been left.
    Stop,
}

/// The harness's process, and the means to act on it and to ask it.
struct Running {
    pid: u32,
    remote: Remote,
    monitor: Box<dyn Monitor>,
}

pub struct Driver {
    client: Client,
    session: String,
    /// The name of the control socket.
    pub socket: String,
    /// The working directory that the harness last reported.
    folder: PathBuf,
    /// The id of the active participant's native session in `session`.
    native_id: String,
    /// The background commands that the transcript shows as running.
    commands: Vec<String>,
    controller: SwitchController,
    /// `None` until [`Message::Started`].
    running: Option<Running>,
    startup: Startup,
    held_keys: HeldKeys,
    /// The last turn before this launch.
    turn_before_launch: Option<u64>,
    /// The journal's last event before this launch.
    head_at_launch: Seq,
    /// Set while a turn of this launch stands refused, and may get a second try.
    pub refused: Option<Trouble>,
    unsaved: Unsaved,
    pub prompts: PromptQueue,
    pub bar: BarState,
    draw: Draw,
    /// The bar as it was last sent to the terminal.
    shown: Bar,
    logged_wait: Option<Wait>,
    /// The harness's latest figures for its context and its limits.
    report: StatusReport,
    attentive_until: Instant,
    /// Where to go next, once the controller has decided to leave the harness.
    pub switch: Option<Switch>,
    /// The handover that the user has chosen with their last request to switch.
    pub handover: Option<Handover>,
    /// The user has sent something, so the harness did start.
    pub was_used: bool,
    pub has_had_key: bool,
    /// The harness has taken over unasked, and the user has pressed no key since.
    pub is_unattended: bool,
    /// The user has given this harness arguments, so no return may leave it before it has had a turn.
    pub stays_for_turn: bool,
    needs_person: bool,
    recorder: Recorder,
    /// Whether the recorder was last told that a turn is going on. `None` if the journal has grown
    /// since, so that the recorder has to be told again.
    recorded: Option<bool>,
}

impl Driver {
    pub fn new(
        client: &Client,
        session: &Session,
        active: Participant,
        draw: Draw,
        recorder: Recorder,
    ) -> Result<Self> {
        let now = Instant::now();
        let interface = active.spec().interface;
        let rules = Rules {
            active,
            interface,
            on_limit: client.config().on_limit,
            has_bar: client.config().has_bar,
            waits_for_reset: client.config().waits_for_reset,
        };
        let deadline = now + interface.time_to_start;
        let last = TranscriptEnd::read(client.store(), &session.id, active)?.last;
        let mut driver = Self {
            client: client.reopen()?,
            session: session.id.clone(),
            socket: String::new(),
            folder: session.folder().to_owned(),
            native_id: String::new(),
            commands: Vec::new(),
            turn_before_launch: last.number,
            head_at_launch: client.store().head(session.conversation)?,
            controller: SwitchController::new(rules, last, now),
            refused: None,
            unsaved: Unsaved::default(),
            running: None,
            startup: Startup::new(deadline, now + interface.time_to_first_turn),
            held_keys: HeldKeys::new(),
            prompts: PromptQueue::default(),
            bar: BarState::new(client.installation(), active),
            draw,
            shown: Bar::default(),
            logged_wait: None,
            report: StatusReport::default(),
            attentive_until: now + ATTENTION,
            switch: None,
            handover: None,
            was_used: false,
            has_had_key: false,
            is_unattended: false,
            stays_for_turn: false,
            needs_person: false,
            recorder,
            recorded: None,
        };
        driver.read_store()?;
        Ok(driver)
    }

    /// Holds switches back for a prompt among the harness's arguments. `is_certain` is false if the
    /// arguments are the user's, and may hold no prompt.
    pub fn expect_launch_prompt(&mut self, is_certain: bool) {
        self.startup.prompt_delay = Some(if is_certain { AFTER_LAUNCH } else { ATTENTION });
        if is_certain {
            self.startup.await_prompt();
        }
        self.tell(Event::TurnExpected(self.startup.deadline));
    }

    /// Runs until [`Message::Stop`].
    pub fn run(&mut self, messages: &Receiver<Message>) {
        loop {
            match messages.recv_timeout(self.tick()) {
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                Ok(message) => self.handle(message),
                Err(RecvTimeoutError::Timeout) if self.is_refresh_due() => self.refresh(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.poll_monitor();
            self.tell_readiness();
            self.update_recorder();
            let mut to_prepare = if self.running.is_some() { self.tell(Event::Tick) } else { None };
            self.watch_unattended();
            self.watch_saving();
            self.send_prompts();
            self.show();
            while let Some(to) = to_prepare {
                let outcome = self.prepare(to);
                if let Err(error) = &outcome {
                    let cause = diagnostics::cause(error);
                    tracing::warn!("{} cannot switch to {to}: {cause}", self.session);
                }
                // Preparing takes a while, and a key that came meanwhile may hold the switch back.
                if self.handle_pending(messages).is_break() {
                    return;
                }
                self.poll_monitor();
                to_prepare = self.tell(Event::Prepared(to, outcome));
                self.show();
            }
        }
    }

    /// Handles the messages that have come already, and breaks at [`Message::Stop`].
    fn handle_pending(&mut self, messages: &Receiver<Message>) -> ControlFlow<()> {
        for message in messages.try_iter() {
            match message {
                Message::Stop => return ControlFlow::Break(()),
                message => self.handle(message),
            }
        }
        ControlFlow::Continue(())
    }

    /// Whether to read the store although no sync has reported news.
    fn is_refresh_due(&self) -> bool {
        self.tick() == IDLE_TICK
            || self.controller.waits_until().is_some_and(|reset| reset <= Timestamp::now())
    }

    fn watch_saving(&mut self) {
        if self.unsaved.is_newly_certain(self.startup.is_over, Instant::now()) {
            self.bar.remark = self.unsaved_warning();
        }
    }

    /// A warning, if the user has sent a prompt that has not reached the journal.
    pub fn unsaved_warning(&self) -> Option<String> {
        if !self.unsaved.has_lost_prompt(self.startup.is_over) {
            return None;
        }
        let replica = self.client.store().replica_in(&self.session, self.bar.active).ok()??;
        Some(attempt::not_saved(self.bar.active, &replica.native))
    }

    /// How long the loop may sleep.
    fn tick(&self) -> Duration {
        let now = Instant::now();
        let waits_for_turn =
            self.controller.armed(now).is_some() && self.controller.turn.is_live(now);
        if waits_for_turn || self.held_keys.wait_for_start() {
            QUICK_TICK
        } else if self.has_work()
            || self.held_keys.are_any
            || self.unsaved.is_waiting()
            || now < self.attentive_until
        {
            BUSY_TICK
        } else if let Some(reset) = self.controller.waits_until() {
            // By the wall clock, since the machine may have slept.
            Duration::try_from(reset.duration_since(Timestamp::now()))
                .unwrap_or_default()
                .clamp(BUSY_TICK, IDLE_TICK)
        } else {
            IDLE_TICK
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Started(pid, monitor, remote) => {
                self.running = Some(Running { pid, remote, monitor });
            }
            Message::Input(input, at) => self.see_input(input, at),
            Message::Remark(Remark::Title(title)) => {
                if let Some(running) = &mut self.running {
                    running.monitor.see_title(&title);
                }
            }
            Message::Remark(Remark::PasteMode(is_on)) => {
                self.startup.takes_pastes = is_on;
                self.controller.draft.see_paste_mode(is_on);
            }
            Message::Remark(Remark::Cursor(column)) => self.controller.draft.see_cursor(column),
            Message::Remark(Remark::FirstWords) => self.held_keys.has_words = true,
            Message::Remark(Remark::HeldKeys(are_any)) => {
                self.held_keys.are_any = are_any;
                self.is_unattended = false;
                self.tell(Event::HeldKeys(are_any));
            }
            Message::Remark(Remark::NumberedAnswer(number)) => {
                if let Some(running) = &mut self.running {
                    running.monitor.see_numbered_answer(number);
                }
                self.held_keys.see_answer();
            }
            Message::Remark(Remark::Echo) => self.prompts.see_echo(),
            Message::Synced(News { session, trouble }) => {
                self.session = session;
                self.bar.trouble = trouble;
                self.recorded = None;
                self.attentive_until = Instant::now() + ATTENTION;
                self.refresh();
            }
            Message::Request(request, asker) => {
                asker.answer(request, |it| self.answer(it).map_err(|error| format!("{error:#}")));
            }
            Message::Advice(text) => self.bar.remark = Some(text),
            Message::Stop => {}
        }
    }

    fn update_recorder(&mut self) {
        let is_at_work = self.controller.turn.activity().is_at_work();
        if self.recorded.replace(is_at_work) != Some(is_at_work) {
            self.recorder.look(&self.session, self.bar.active, is_at_work);
        }
    }

    /// Whether anything is going on, or about to, with no help from a person.
    fn has_work(&self) -> bool {
        let now = Instant::now();
        let prompts = &self.prompts;
        if self.startup.is_at_dialog() {
            return false;
        }
        self.controller.turn.is_live(now)
            || prompts.is_sending(now)
            || (!self.startup.is_over && now < self.startup.deadline)
            || self.controller.is_about_to_switch(now)
            || (!prompts.waiting.is_empty() && !prompts.is_stuck(now) && self.takes_prompt())
    }
}
