//! Runs beside a harness: gives the switch controller its events and carries out its effects, keeps
//! the bar, and answers other commands. Nothing that fails here may end the harness.

mod requests;
mod startup;
mod unsaved;

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Draw;
use super::bar_state::{BarState, Notice};
use super::prompt_queue::PromptQueue;
use super::switch_controller::{Effect, Event, Loss, Rules, Switch, SwitchController};
use super::transcript_end::TranscriptEnd;
use crate::checkpoint::Recorder;
use crate::diagnostics;
use crate::harness::{Activity, Cause, Monitor, Reported, StatusReport, Turn, WorkingState};
use crate::host::Host;
use crate::participant::Participant;
use crate::run::notify::Notification;
use crate::run::second_try::Trouble;
use crate::run::{attempt, takeover};
use crate::session::control::{self, Asker, Request};
use crate::session::roster;
use crate::store::Session;
use crate::sync::{self, Goal, Lease, News, Targets};
use crate::terminal::Remark;
use crate::terminal::{Bar, Input, Remote};
use startup::Startup;
use unsaved::Unsaved;

const QUICK_TICK: Duration = Duration::from_millis(60);
const BUSY_TICK: Duration = Duration::from_millis(300);
/// Other sessions see limits too, and limits end.
const IDLE_TICK: Duration = Duration::from_secs(10);
/// The harness's state may change this soon after a key or a record.
const ATTENTION: Duration = Duration::from_secs(3);
/// A prompt given at launch has become a turn this long after the harness has started.
const AFTER_LAUNCH: Duration = Duration::from_secs(30);

pub enum Message {
    /// With the id of its process.
    Started(u32, Box<dyn Monitor>, Remote),
    /// With the time at which it was typed.
    Input(Input, jiff::Timestamp),
    Remark(Remark),
    Synced(News),
    /// For the bar.
    Advice(String),
    Request(Request, Asker),
    /// The harness has ended, or has been left.
    Stop,
}

pub struct Driver {
    host: Host,
    session: String,
    /// The name of the control socket.
    pub socket: String,
    /// Where the harness has last said that it works.
    folder: PathBuf,
    /// Those that its transcript has as running.
    commands: Vec<String>,
    controller: SwitchController,
    running: Option<(Remote, Box<dyn Monitor>)>,
    pid: Option<u32>,
    startup: Startup,
    /// The last turn before this launch.
    first_turn: Option<u64>,
    /// Set while a turn of this launch stands refused, and may get a second try.
    pub refused: Option<Trouble>,
    unsaved: Unsaved,
    pub prompts: PromptQueue,
    pub bar: BarState,
    draw: Draw,
    shown: Bar,
    logged_wait: Option<(Participant, &'static str)>,
    report: StatusReport,
    attentive_until: Instant,
    pub switch: Option<Switch>,
    /// The user has sent something, so the harness did start.
    pub was_used: bool,
    pub has_had_key: bool,
    /// It has taken over unasked, and the user has pressed no key since.
    pub is_unattended: bool,
    needs_person: bool,
    recorder: Recorder,
    /// Whether the recorder was last told that a turn is going on; `None` if the journal has grown since.
    recorded: Option<bool>,
}

impl Driver {
    pub fn new(
        host: &Host,
        session: &Session,
        active: Participant,
        draw: Draw,
        recorder: Recorder,
    ) -> Result<Self> {
        let (folder, session) = (session.folder().to_owned(), &*session.id);
        let (now, interface) = (Instant::now(), active.spec().interface);
        let (on_limit, has_bar) = (host.config.on_limit, host.config.has_bar);
        let rules = Rules {
            active,
            interface,
            on_limit,
            has_bar,
            waits_for_reset: host.config.waits_for_reset,
        };
        let deadline = now + interface.time_to_start;
        let last = TranscriptEnd::read(host, session, active)?.last;
        let mut driver = Self {
            host: host.reopen()?,
            session: session.to_owned(),
            socket: String::new(),
            folder,
            commands: Vec::new(),
            first_turn: last.number,
            controller: SwitchController::new(rules, last, now),
            pid: None,
            refused: None,
            unsaved: Unsaved::default(),
            running: None,
            startup: Startup::new(deadline),
            prompts: PromptQueue::default(),
            bar: BarState::new(host, active),
            draw,
            shown: Bar::default(),
            logged_wait: None,
            report: StatusReport::default(),
            attentive_until: now + ATTENTION,
            switch: None,
            was_used: false,
            has_had_key: false,
            is_unattended: false,
            needs_person: false,
            recorder,
            recorded: None,
        };
        driver.read_store().map(|_| driver)
    }

    pub fn expect_launch_prompt(&mut self, is_certain: bool) {
        self.startup.prompt_delay = Some(if is_certain { AFTER_LAUNCH } else { ATTENTION });
        if is_certain {
            let time_to_first_turn = self.bar.active.spec().interface.time_to_first_turn;
            self.startup.await_prompt(Instant::now() + time_to_first_turn);
        }
        self.tell(Event::TurnExpected(self.startup.deadline));
    }

    /// Runs until [`Message::Stop`].
    pub fn run(&mut self, messages: &Receiver<Message>) {
        loop {
            match messages.recv_timeout(self.tick()) {
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                Ok(message) => self.take(message),
                Err(RecvTimeoutError::Timeout) if self.tick() == IDLE_TICK => self.refresh(),
                Err(RecvTimeoutError::Timeout)
                    if self.controller.waits_until().is_some_and(|it| it <= Timestamp::now()) =>
                {
                    self.refresh()
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.listen();
            self.record();
            let mut next = self.running.is_some().then(|| self.tell(Event::Tick)).flatten();
            self.watch_unattended();
            self.watch_saving();
            self.feed();
            self.show();
            while let Some(to) = next {
                let outcome = self.prepare(to).inspect_err(|error| {
                    tracing::warn!(
                        "{} cannot switch to {to}: {}",
                        self.session,
                        diagnostics::cause(error)
                    )
                });
                for message in messages.try_iter() {
                    match message {
                        Message::Stop => return,
                        message => self.take(message),
                    }
                }
                self.listen();
                next = self.tell(Event::Prepared(to, outcome));
                self.show();
            }
        }
    }

    /// Carries out what the controller makes of it, but returns whom it wants to have prepared.
    pub fn tell(&mut self, event: Event) -> Option<Participant> {
        let now = Instant::now();
        self.controller.handle(Event::Sending(self.prompts.is_sending(now)), now);
        let effect = self.controller.handle(event, now);
        std::mem::take(&mut self.controller.notifications)
            .into_iter()
            .for_each(|it| self.notify(it));
        match (effect?, &self.running) {
            (Effect::Prepare(to), _) => return Some(to),
            (Effect::Ring, Some((remote, _))) => remote.ring(),
            (Effect::Leave(quit, switch), Some((remote, _))) => {
                let (to, continues) = (switch.route.to, switch.prompt.is_some());
                tracing::info!(continues, "{} {} is left for {to}", self.session, self.bar.active);
                self.switch = Some(switch);
                remote.leave(quit);
            }
            (_, None) => {}
        }
        None
    }

    fn notify(&mut self, what: Notification) {
        self.running.iter().for_each(|(remote, _)| remote.alert(what.for_terminal(&self.host)));
        if let Err(error) = what.run_command(&self.host) {
            self.bar.remark = Some(format!("{error:#}"));
        }
    }

    /// Once each time that a harness which has taken over unasked comes to need a person.
    fn watch_unattended(&mut self) {
        let is_held_up = !self.startup.is_over && Instant::now() > self.startup.deadline;
        let needs_person = self.is_unattended
            && (is_held_up || self.controller.turn.activity() == Activity::Waiting);
        if !std::mem::replace(&mut self.needs_person, needs_person) && needs_person {
            self.notify(Notification::NeedsPerson(self.bar.active));
        }
    }

    fn watch_saving(&mut self) {
        if self.unsaved.is_newly_certain(self.startup.is_over, Instant::now()) {
            self.bar.remark = self.unsaved_warning();
        }
    }

    /// Set if the user has sent a prompt that the journal has not got.
    pub fn unsaved_warning(&self) -> Option<String> {
        if !self.unsaved.has_lost_prompt(self.startup.is_over) {
            return None;
        }
        let replica = self.host.store.replica_in(&self.session, self.bar.active).ok()??;
        Some(attempt::not_saved(self.bar.active, &replica.native))
    }

    fn tick(&self) -> Duration {
        let now = Instant::now();
        if self.controller.armed(now).is_some() && self.controller.turn.is_live(now) {
            QUICK_TICK
        } else if self.has_work() || self.unsaved.is_waiting() || now < self.attentive_until {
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

    fn take(&mut self, message: Message) {
        match message {
            Message::Started(pid, monitor, remote) => {
                self.pid = Some(pid);
                self.running = Some((remote, monitor));
            }
            Message::Input(input, at) => self.see_input(input, at),
            Message::Remark(Remark::Title(title)) => {
                self.running.iter_mut().for_each(|(_, monitor)| monitor.see_title(&title));
            }
            Message::Remark(Remark::PasteMode(is_on)) => {
                self.startup.takes_pastes = is_on;
                self.controller.draft.see_paste_mode(is_on);
            }
            Message::Remark(Remark::Cursor(column)) => self.controller.draft.see_cursor(column),
            Message::Remark(Remark::Echo) => self.prompts.see_echo(),
            Message::Synced(News { session, trouble }) => {
                (self.session, self.bar.trouble, self.recorded) = (session, trouble, None);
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

    fn record(&mut self) {
        let is_at_work = self.controller.turn.activity().is_at_work();
        if self.recorded.replace(is_at_work) != Some(is_at_work) {
            self.recorder.look(&self.session, self.bar.active, is_at_work);
        }
    }

    fn see_input(&mut self, input: Input, at: jiff::Timestamp) {
        self.is_unattended = false;
        self.has_had_key = true;
        let now = Instant::now();
        self.bar.is_choosing = input == Input::ChooserKey
            || (self.bar.is_choosing && !matches!(input, Input::Choice(_)));
        if let Input::Choice(number) = input {
            let at = number.and_then(|number| (number as usize).checked_sub(1));
            let Some(to) = at.and_then(|at| self.bar.choices.get(at).copied()) else { return };
            self.refresh();
            self.listen();
            self.tell(Event::Request(Some(to)));
        }
        if matches!(input, Input::ChooserKey | Input::Choice(_)) {
            return;
        }
        self.running.iter_mut().for_each(|(_, monitor)| monitor.see_key(input));
        if input == Input::SwitchKey {
            self.listen();
            self.refresh();
            self.listen();
        } else {
            self.prompts.see_key(now);
        }
        if input == Input::Enter
            && self.controller.draft.is_prompt()
            && !self.controller.turn.is_in_dialog()
            && !self.controller.turn.activity().is_at_work()
        {
            self.unsaved.see_prompt(now);
        }
        self.tell(Event::Key(input));
        self.startup.see_key(input);
        let clears = |(_, monitor): &(_, Box<dyn Monitor>)| monitor.clears_on_double_escape();
        if input == Input::Escape
            && self.controller.draft.is_likely()
            && self.running.as_ref().is_some_and(clears)
        {
            self.tell(Event::ClearingEscape);
        }
        if matches!(input, Input::Enter | Input::Clear) && !self.controller.turn.is_in_dialog() {
            self.prompts.hand_over(input == Input::Enter, now);
        }
        // Tab sends a prompt too, in Codex.
        if matches!(input, Input::Enter | Input::Tab) && self.recorded != Some(true) {
            self.recorder.expect_since(&self.session, at);
        }
        if input == Input::Enter {
            (self.bar.remark, self.bar.is_key_untried, self.was_used) = (None, false, true);
        }
        self.attentive_until = now + ATTENTION;
    }

    /// Asks the harness's monitor for news.
    fn listen(&mut self) {
        let Some((_, monitor)) = &mut self.running else { return };
        let (mut reported, mut events) = (monitor.said(), Vec::new());
        if self.bar.active.spec().interface.awaits_calls_when_idle
            && matches!(reported, Some(Reported::Idle | Reported::InDialog))
            && control::has_open_call(&self.host.env, &self.socket)
        {
            events.push(Event::AwaitsColleague);
            reported = reported.filter(|&it| it == Reported::InDialog).or(Some(Reported::Busy));
        }
        if reported == Some(Reported::Busy) {
            self.unsaved.see_work();
        } else {
            self.pid.iter().for_each(|&pid| self.startup.watch(pid, Instant::now()));
            if self.startup.is_at_dialog() {
                reported = Some(Reported::InDialog);
            }
        }
        let may_have_subagents =
            self.bar.active.spec().works_after_failure && reported == Some(Reported::Busy);
        events.push(Event::WorksOn(may_have_subagents || monitor.works_on()));
        events.push(Event::Reported(reported));
        events.extend(monitor.take_trouble().map(Event::Trouble));
        events.extend(monitor.take_rewind().then_some(Event::Rewound));
        let has_commands = !self.commands.is_empty() && monitor.may_run_commands();
        events.push(Event::Commands(if has_commands { self.commands.clone() } else { Vec::new() }));
        if let Some(folder) = monitor.folder().filter(|folder| *folder != self.folder) {
            self.folder.clone_from(&folder);
            let noted =
                self.host.store.set_working_state(&self.session, &WorkingState::Folder(folder));
            events.extend(noted.err().map(|error| Event::Trouble(format!("{error:#}"))));
        }
        if !self.startup.is_over && monitor.has_started() {
            self.startup.is_over = true;
            events.extend(
                self.startup.prompt_delay.map(|delay| Event::Started(Instant::now() + delay)),
            );
        }
        let stall = monitor.stall();
        for event in events {
            self.tell(event);
        }
        if stall != self.controller.turn.stall {
            stall.iter().for_each(|it| {
                tracing::info!(
                    "{} {} is held up, classed as {:?}",
                    self.session,
                    self.bar.active,
                    it.cause
                )
            });
            // The bar and the key work without the record.
            let _ =
                stall.as_ref().map(|stall| self.host.limits(self.bar.active).note_failure(stall));
            self.tell(Event::Stalled(stall));
            self.refresh();
        }
    }

    fn refresh(&mut self) {
        if let Err(error) = self.read_store() {
            self.bar.trouble = Some(format!("{error:#}"));
        }
    }

    /// Says whether the transcript still waits for something from its harness.
    fn read_store(&mut self) -> Result<bool> {
        let (host, active) = (&self.host, self.bar.active);
        // The transcript first: a limit that it shows has been noted by then.
        let TranscriptEnd { last, has_open_calls, commands, refused, position, restarts } =
            TranscriptEnd::read(host, &self.session, active)?;
        let session = host.store.session(&self.session)?;
        let has_stopped =
            matches!(last.state, Turn::Failed(_)) || self.controller.turn.stall.is_some();
        let others = Event::Others {
            all: roster::next(host, &session, active)?,
            able: roster::fallbacks(host, &session, active)?,
            outlook: if has_stopped {
                takeover::outlook(host, &session, active, &[])?
            } else {
                Default::default()
            },
        };
        self.bar.is_excluded = host.ensure_may_know(active.name(), Some(&session)).is_err();
        self.tell(others);
        self.commands = commands;
        let is_unsettled = has_open_calls || last.state == Turn::Running;
        self.unsaved.see_position(position);
        if last.number != self.first_turn {
            self.startup.see_turn();
            self.refused = refused;
        }
        // Commands that name no session go to the one with the last turn.
        if last.number > self.controller.turn.turn_number() {
            self.host.store.note_use(&self.session, session.active)?;
        }
        self.tell(Event::Transcript(last));
        self.tell(Event::Refused(self.refused.is_some()));
        self.tell(Event::Restarts(restarts));
        let session = self.host.store.session(&self.session)?;
        self.bar.read(&self.host, &session, self.report.context_percent)?;
        Ok(is_unsettled)
    }

    fn prepare(&mut self, to: Participant) -> Result<bool> {
        let (host, session) = (&self.host, &self.session);
        host.program_in(to, &host.store.session(session)?)?;
        sync::sync(host, session, Goal::to(Targets::One(to)))?.complete_for(to)?;
        let replica = host.store.replica_in(session, to)?;
        let own = Lease::label_of(host, session, self.bar.active);
        let is_on_its_way_out = own.is_some()
            && Lease::is_taken(host, session, to)
            && Lease::label_of(host, session, to) == own;
        match replica.and_then(|replica| sync::holder(host, &replica)) {
            Some(holder) if !is_on_its_way_out => bail!("this session is open in {}", holder.who),
            _ => Ok(self.read_store()?
                || self.running.as_mut().is_some_and(|(_, monitor)| monitor.has_unsaved_mode())),
        }
    }

    pub fn draw(&mut self) -> Bar {
        let controller = &self.controller;
        self.bar.activity = controller.turn.activity();
        self.bar.next = controller.next().first().copied();
        let armed = controller.armed(Instant::now());
        self.bar.notice = match (armed, &controller.refusal, controller.fallbacks()) {
            (Some((to, _)), ..) if let Some(loss) = controller.warning(Instant::now()) => {
                Some(Notice::Warning { to, loss })
            }
            (Some((to, blocker)), ..) => {
                Some(Notice::Switching { to, waits_for_turn: blocker.is_some() })
            }
            (_, Some(why), _) => Some(Notice::Refusal(why.clone())),
            _ if self.startup.is_at_dialog() => Some(Notice::StartupDialog),
            _ if let Some(reset) = controller.waits_until() => Some(Notice::Waiting(reset)),
            (.., Some([next, ..])) => Some(Notice::Offer(*next)),
            (.., Some([])) => Some(Notice::NoFallback),
            _ => None,
        };
        // The harness's own screen knows better until it has recorded the change.
        let hidden = self.bar.restriction.take_if(|_| controller.has_cycled_mode);
        let bar = (self.draw)(&self.bar);
        self.bar.restriction = self.bar.restriction.or(hidden);
        bar
    }

    fn log_wait(&mut self) {
        let now = Instant::now();
        let wait = self.controller.armed(now).and_then(|(to, blocker)| {
            Some((
                to,
                match self.controller.warning(now) {
                    Some(Loss::Rewind) => "the user to accept losing a rewind",
                    Some(Loss::Commands(_)) => "the user to accept ending commands",
                    Some(Loss::Mode) => "the user to accept losing a change of mode",
                    Some(Loss::Draft) => "a draft",
                    None => blocker.map(|_| "a turn")?,
                },
            ))
        });
        if std::mem::replace(&mut self.logged_wait, wait) != wait
            && let Some((to, what)) = wait
        {
            tracing::info!("{} a switch to {to} waits for {what}", self.session);
        }
    }

    fn show(&mut self) {
        self.log_wait();
        let bar = self.draw();
        if let Some((remote, _)) = self.running.as_ref().filter(|_| bar != self.shown) {
            remote.show(bar.clone());
            self.shown = bar;
        }
    }

    /// Whether a prompt that is typed now would reach the composer alone, and get an answer.
    fn takes_prompt(&self) -> bool {
        let SwitchController { turn, draft, .. } = &self.controller;
        let own = self.bar.sides.iter().find(|side| side.participant == self.bar.active);
        let stop =
            own.and_then(|side| side.limit_status.stop.as_ref()).filter(|_| turn.stop().is_some());
        let is_limited = stop.is_some_and(|stop| stop.cause == Cause::UsageLimit);
        let is_ready = self.startup.is_over && self.startup.takes_pastes;
        is_ready && !(turn.is_in_dialog() || draft.is_likely() || is_limited)
    }

    fn is_typing(&self) -> bool {
        self.takes_prompt() && self.prompts.is_typing(Instant::now())
    }

    /// Whether anything is going on, or about to, with no help from a person.
    fn has_work(&self) -> bool {
        let (now, prompts) = (Instant::now(), &self.prompts);
        if self.startup.is_at_dialog() {
            return false;
        }
        self.controller.turn.is_live(now)
            || prompts.is_sending(now)
            || (!self.startup.is_over && now < self.startup.deadline)
            || self.controller.is_about_to_switch(now)
            || (!prompts.waiting.is_empty() && !prompts.is_stuck(now) && self.takes_prompt())
    }

    fn feed(&mut self) {
        let (now, turn) = (Instant::now(), &self.controller.turn);
        let is_free = self.takes_prompt() && !turn.is_live(now) && !self.controller.is_leaving();
        if is_free && self.prompts.is_due(now) {
            self.recorder.expect(&self.session);
        }
        let Some((remote, monitor)) = &mut self.running else { return };
        self.prompts.follow(remote, monitor.as_mut(), turn.turn_number(), is_free, now);
        if is_free && !self.controller.is_about_to_switch(now) {
            let clearing = self.bar.active.spec().interface.keys_after_withdrawal;
            let clearing = clearing.filter(|_| turn.is_withdrawn());
            self.prompts.type_next(remote, clearing, monitor.as_mut(), turn.turn_number(), now);
        }
    }
}
