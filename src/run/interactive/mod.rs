//! The user's work in a session's harnesses, from entering one to quitting the last.

mod arguments;
mod bar_state;
mod driver;
mod errands;
mod menu;
mod prompt_queue;
mod restart;
mod switch_controller;
mod transcript_end;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::launch::{self, Prepared, Purpose};
use crate::access::Audience;
use crate::access::Roster;
use crate::conversation;
use crate::problem::Problem;
use crate::programs;
use crate::session::control::Listener;
use crate::session::plan;
use crate::store::{Content, Provenance};
use crate::sync::Engine;

use super::second_try::{self, Trouble};
use super::{claim, takeover, working_state};
use crate::checkpoint::Recorder;
use crate::harness::{Failure, Launch, Launched, Program, StartMonitors};
use crate::participant::Participant;
use crate::platform::environment::own_program;
use crate::session::Client;
use crate::session::Route;
use crate::store::{Seq, Session};
use crate::sync::{self, Goal, Lease, Report, Targets, Watched, Watcher};
use crate::terminal::Remark;
use crate::terminal::{self, Bar, Departure, Ended, Frame, Input, Observer, Outcome, Remote};
use arguments::Arguments;
pub use bar_state::{BarState, Notice, Side};
use driver::{Driver, Message};
pub use errands::AfterErrand;
pub use menu::{Action, Errand, Menu, Page};
use restart::Opening;
pub use switch_controller::Loss;
use switch_controller::{Event, Reason, Switch};

/// A harness that fails later than this has started.
const STARTING: Duration = Duration::from_secs(30);

/// How a run counts that a signal has ended between two harnesses.
const TERMINATED: Ended = Ended { code: 143, terminated: true, interrupted: false };

pub type Draw = fn(&BarState) -> Bar;

/// What [`enter`] needs of the front end.
pub struct FrontEnd<'a> {
    pub draw: Draw,
    /// Is called just before each harness starts, with what was delivered to it and the launch's notes.
    pub on_ready: &'a dyn Fn(&Report, &[String]),
    /// Runs an errand on the session with this id.
    pub run_errand: &'a dyn Fn(Errand, &str) -> AfterErrand,
    pub say: fn(&str),
    pub warn: fn(&str),
}

pub struct Finished {
    /// The session that the user was in last. `/resume` may have taken them out of the one they entered.
    pub session: String,
    pub participant: Participant,
    pub ended: Ended,
    /// The sync after the harness had gone.
    pub last_sync: Result<Report>,
}

/// Runs the active harness, and any that the user switches to, until they quit one.
pub fn enter(
    client: &Client,
    session: &Session,
    args: &[String],
    prompt: Option<String>,
    front: &FrontEnd,
) -> Result<Finished> {
    client.store().set_awaited(&session.id, false)?;
    session.active.give_args(args)?;
    let (sender, messages) = channel();
    let remarks = sender.clone();
    let recorder = Recorder::start(client.installation(), move |text| {
        drop(remarks.send(Message::Advice(text.to_owned())))
    })?;
    let earlier_turns = client.store().turn_count(&session.id)?;
    let mut launcher = Launcher {
        client,
        recorder,
        front,
        session: session.id.clone(),
        args: Arguments::new(session.active, args),
        unsent: VecDeque::new(),
        messages: Some(messages),
        sender,
        listener: None,
        previous: None,
        is_unattended: false,
        stop: None,
        build: Build::None,
        departures: Vec::new(),
        broken: Vec::new(),
    };
    launcher.listen();
    let outcome = launcher.run(session.active, prompt);
    session.active.give_args(&[])?;
    launcher.await_departures(|_| true);
    for prompt in std::mem::take(&mut launcher.unsent) {
        (front.warn)(&format!("this prompt was never sent:\n{}", client.show(prompt)?));
    }
    let (participant, ended) = outcome?;
    let Launcher { session: id, recorder, .. } = launcher;
    let last_sync = sync::sync(&client.engine, &id, Goal::default()).and_then(|mut report| {
        report.warnings.extend(sync::written_masks::take_warnings(
            client.store(),
            client.reader,
            &id,
        )?);
        Ok(report)
    });
    if id != session.id || client.store().turn_count(&id)? > earlier_turns {
        recorder.look(&id, participant, false);
        recorder.wait();
    }
    Ok(Finished { participant, ended, last_sync, session: id })
}

struct Launcher<'a> {
    client: &'a Client,
    front: &'a FrontEnd<'a>,
    session: String,
    args: Arguments,
    recorder: Recorder,
    /// Prompts from other commands follow the session to the next harness.
    unsent: VecDeque<Content<conversation::Event>>,
    /// Requests wait here between two harnesses. While one runs, the driver has this receiver.
    messages: Option<Receiver<Message>>,
    sender: Sender<Message>,
    listener: Option<Listener>,
    /// The participant that the user has last left for another.
    previous: Option<Participant>,
    /// A failover has chosen the present harness, and the user has pressed no key since.
    is_unattended: bool,
    /// The limit or the outage that the last failover was for.
    stop: Option<Failure>,
    build: Build,
    departures: Vec<Departing>,
    /// The participants that did not start when they were to take over unasked.
    broken: Vec<Participant>,
}

/// A harness that has been left, and keeps its lease until it is gone.
struct Departing {
    participant: Participant,
    gone: JoinHandle<()>,
}

/// How far the building of a plan has come.
#[derive(Clone, Copy, PartialEq)]
enum Build {
    /// No plan is on its way to a builder. One whose builder has started does not count.
    None,
    Wanted,
    /// Plan mode has been lifted, and has to come back if the builder does not start.
    Approved,
}

/// The next harness to enter, and why.
struct Entry {
    route: Route,
    prompt: Option<String>,
    /// Where to go back to if the harness does not start.
    from: Option<Participant>,
    reason: Reason,
    /// What the bar is to say at first.
    remark: Option<String>,
}

enum Exit {
    Quit(Ended),
    Switched(Switch),
    /// The harness was left because its provider has refused a turn, which may get a second try.
    Refused(Trouble),
    /// The harness was to take a task up unasked, and its provider has refused both tries.
    CannotTakeUp(Trouble),
    /// The harness has ended with an error before the user sent anything.
    DidNotStart {
        ended: Ended,
        last_words: String,
        /// The journal's end at its start, unless a key or a script may have made it end.
        untouched_since: Option<Seq>,
    },
}

impl Launcher<'_> {
    fn run(&mut self, first: Participant, prompt: Option<String>) -> Result<(Participant, Ended)> {
        let mut entry = Entry {
            route: Route::to(vec![first])?,
            prompt,
            from: None,
            reason: Reason::Asked,
            remark: None,
        };
        let wanted = self.client.store().session(&self.session)?.active;
        if wanted != first
            && let Err(why) = programs::find(self.client.store(), wanted)
        {
            entry.route.skipped.push(format!("{wanted} was skipped: {why:#}"));
        }
        loop {
            let here = entry.route.to;
            let switched = match self.enter(&entry) {
                Ok(Exit::Switched(switch)) => Ok(switch),
                Ok(Exit::DidNotStart { ended, last_words, .. }) if entry.from.is_some() => {
                    let said = last_words.split_whitespace().collect::<Vec<_>>().join(" ");
                    Err(anyhow!("{said} (exit code {})", ended.code))
                }
                Ok(Exit::Quit(ended) | Exit::DidNotStart { ended, .. }) => {
                    return Ok((here, ended));
                }
                Ok(Exit::Refused(trouble) | Exit::CannotTakeUp(trouble)) => {
                    Err(anyhow!("{trouble}"))
                }
                Err(error) => Err(error),
            };
            entry = match (switched, entry.from) {
                (Ok(switch), from) => {
                    if from.is_some() {
                        self.broken.clear();
                    }
                    match self.follow_switch(here, switch) {
                        Some(next) => next,
                        None => return Ok((here, TERMINATED)),
                    }
                }
                (Err(error), Some(from)) => self.go_round(entry, from, error)?,
                (Err(error), None) => return Err(error),
            };
        }
    }

    /// Does what has to come between leaving `here` and entering the next harness. `None` if tandem
    /// was told to end meanwhile.
    fn follow_switch(&mut self, here: Participant, switch: Switch) -> Option<Entry> {
        let Switch { route, prompt, is_unsettled, reason, stop } = switch;
        self.is_unattended = reason == Reason::Failover;
        self.stop = stop.map(|stop| *stop);
        // The planner's last records must be in before the plan is approved.
        let is_awaited = is_unsettled || reason == Reason::Build;
        self.await_departures(|participant| is_awaited && participant == here);
        for why in &route.skipped {
            (self.front.warn)(why);
        }
        if route.to != here {
            self.previous = Some(here);
        }
        let remark = match reason {
            Reason::Errand(errand) => match self.run_errand(errand) {
                AfterErrand::Reopen { remark } => remark,
                AfterErrand::Terminate => return None,
            },
            Reason::CatchUp => Some(format!("{here} was reopened with a turn from elsewhere")),
            _ => None,
        };
        self.build = if reason == Reason::Build { Build::Wanted } else { Build::None };
        Some(Entry { route, prompt, from: Some(here), reason, remark })
    }

    /// The entry's harness has failed. Leads on to the next on its route, or else back to `from`.
    fn go_round(&mut self, entry: Entry, from: Participant, error: anyhow::Error) -> Result<Entry> {
        let here = entry.route.to;
        tracing::warn!("{} {here} did not start", self.session);
        if entry.reason == Reason::Failover {
            self.broken.push(here);
        }
        if self.build == Build::Approved {
            plan::withdraw_approval(self.client.store(), &self.session)?;
            self.build = Build::Wanted;
        }
        let error = error.context(format!("{here} did not start"));
        (self.front.warn)(&format!("{error:#}"));
        let why = match entry.route.skip(error) {
            // A build that has begun is not asked for a second time.
            Ok(route) if entry.reason == Reason::Build && self.build == Build::None => {
                return Ok(Entry { route, prompt: None, reason: Reason::Asked, ..entry });
            }
            Ok(route) => return Ok(Entry { route, ..entry }),
            Err(why) => why,
        };
        self.build = Build::None;
        let mut route = Route::to(vec![from])?;
        route.skipped.push(why.to_string());
        let reason =
            if entry.reason == Reason::Failover { Reason::Failover } else { Reason::Asked };
        Ok(Entry { route, prompt: None, from: None, reason, remark: None })
    }

    fn await_departures(&mut self, is_awaited: impl Fn(Participant) -> bool) {
        for departing in
            self.departures.extract_if(.., |departing| is_awaited(departing.participant))
        {
            let _ = departing.gone.join();
        }
    }

    fn launch(&mut self, entry: &Entry, opening: &Opening) -> Result<Exit> {
        let client = self.client;
        let participant = entry.route.to;
        let is_quitting = |it: &Departing| it.participant == participant && !it.gone.is_finished();
        if self.departures.iter().any(is_quitting) {
            (self.front.say)(&format!("waiting for {participant} to finish quitting…"));
        }
        self.await_departures(|departing| departing == participant);
        let session = client.store().session(&self.session)?;
        // If the harness cannot run, nothing is to be written for it.
        programs::for_session(client.installation(), participant, &session)?;
        let socket = self.listener.as_ref().map_or("", |listener| &listener.name);
        let (watched, report) = claim(client, &session, participant, socket, &opening.filling)?;
        let start = client.store().head(session.conversation)?;
        let provenance = Provenance::by(participant, session.conversation);
        let mut prompt = opening.prompt.clone();
        if let Some(repeated) = &opening.repeated_prompt {
            let new = client.store().replica_in(&session.id, participant)?;
            if new.is_some_and(|new| second_try::has_prompt_already(&new, &opening.filling)) {
                prompt = Some(takeover::second_try(participant));
            } else {
                self.unsent.push_front(provenance.prompt(repeated));
            }
        }
        client.store().note_use(&session.id, participant)?;
        if self.build == Build::Wanted && plan::approve(client.store(), &session.id)? {
            self.build = Build::Approved;
        }
        let builds = self.build != Build::None;
        if builds {
            self.args.drop_plan_request();
        }
        // The claim has read the last harness's last records, which may change the mode or the folder.
        let session = client.store().session(&self.session)?;
        let args = self.args.for_launch(client.store(), &session, participant)?;
        let purpose = Purpose::Interface { args, socket, builds };
        let Prepared { program, mut notes } =
            launch::prepare(client, &session, participant, purpose)?;
        if let Some(remark) = opening.remark.as_ref().or(entry.remark.as_ref()) {
            notes.insert(0, remark.clone());
        }
        (self.front.on_ready)(&report, &notes);

        let wants_reports = client.config().has_bar && !socket.is_empty();
        let reporter = if wants_reports { reporter(participant) } else { None };
        let prompt = prompt.map(|prompt| match session.restriction {
            Some(it) => {
                format!("{prompt} Change no files: {}.", working_state::restriction_note(it))
            }
            None => prompt,
        });
        self.recorder.expect(&session.id);
        if let Some(advice) = crate::session::unfinished_undo(client.store(), &session)? {
            let _ = self.sender.send(Message::Advice(advice));
        }
        let prompt = prompt.as_deref();
        let launch = Launch { prompt, reporter: reporter.as_deref(), ..Launch::default() };
        let launched = participant.harness.launch(&program, &watched.native, launch)?;
        let mut driver =
            Driver::new(client, &session, participant, self.front.draw, self.recorder.clone())?;
        if prompt.is_some() || self.args.may_hold_prompt(participant) {
            driver.expect_launch_prompt(prompt.is_some());
        }
        let is_restart = opening.remark.is_some();
        if !entry.route.skipped.is_empty() && !is_restart {
            driver.tell(Event::Trouble(entry.route.skipped.join("; ")));
        }
        if entry.from.is_none() {
            // The harness's screen is about to hide the warnings that were printed at the start.
            notes.extend(client.config().warnings.iter().cloned());
        }
        driver.bar.menu.previous = self.previous_to(participant, &session)?;
        driver.is_unattended = self.is_unattended;
        if entry.reason == Reason::Failover
            && entry.from.is_none()
            && let Some(stop) = self.stop.take()
        {
            driver.adopt_stop(stop, self.broken.clone());
        }
        driver.bar.remark = (!notes.is_empty()).then(|| notes.join("; "));
        driver.bar.is_key_untried &= entry.from.is_none();
        socket.clone_into(&mut driver.socket);
        // Queued prompts were masked for the participant that was active when they came, so they pass
        // the gate again for this one.
        let release = |prompt| client.gate().text(prompt, Audience::of(participant));
        driver.prompts.waiting = self.unsent.iter().cloned().map(release).collect::<Result<_>>()?;
        let started = Instant::now();
        let version = program.version.as_ref().map(ToString::to_string);
        tracing::info!(version, restriction = ?session.restriction, "{} {participant} starts", session.id);
        let supervised = self.supervise(launched, watched, &mut driver);
        self.unsent = driver.prompts.unsent().map(|text| provenance.prompt(text)).collect();
        self.is_unattended = driver.is_unattended;
        let (outcome, lease) = supervised?;
        if matches!(outcome, Outcome::Left(_)) {
            self.build = Build::None;
        }
        self.recorder.look(&self.session, participant, false);

        if let Some(warning) = driver.unsaved_warning() {
            (self.front.warn)(&warning);
        }
        match (outcome, driver.switch) {
            (Outcome::Left(departure), Some(switch)) => {
                self.let_quit(participant, departure, program, lease);
                Ok(match driver.refused {
                    Some(trouble) if switch.reason == Reason::SecondTry => Exit::Refused(trouble),
                    _ => Exit::Switched(switch),
                })
            }
            (Outcome::Left(_), None) => Err(anyhow!("{participant} was left for no other harness")),
            (Outcome::Ended { ended, last_words }, _) => {
                tracing::info!("{} {participant} ended with exit code {}", session.id, ended.code);
                if ended.code == 0
                    || ended.terminated
                    || driver.was_used
                    || started.elapsed() > STARTING
                {
                    return Ok(Exit::Quit(ended));
                }
                let is_untouched = terminal::is_present() && !driver.has_had_key;
                Ok(Exit::DidNotStart {
                    ended,
                    last_words,
                    untouched_since: is_untouched.then_some(start),
                })
            }
        }
    }

    /// Whom the menu offers to go back to: the participant that was left for `active`, or in a
    /// session that has just been resumed, the last other one to have had a turn.
    fn previous_to(&self, active: Participant, session: &Session) -> Result<Option<Participant>> {
        let previous = match self.previous {
            Some(previous) if previous != active => Some(previous),
            _ => self.client.store().last_author_besides(session.conversation, active)?,
        };
        let choices = Roster::of(self.client.installation(), session)?.choices();
        Ok(previous.filter(|previous| choices.contains(previous)))
    }

    /// Runs the harness with the watcher and the driver beside it.
    fn supervise(
        &mut self,
        Launched { command, start_monitors }: Launched,
        watched: Watched,
        driver: &mut Driver,
    ) -> Result<(Outcome, Lease)> {
        let config = self.client.config();
        let frame = Frame {
            switch_key: config.switch_key,
            chooser_key: driver.bar.chooser_key,
            submenu_key: menu::BUILD_KEY,
            bar: config.has_bar.then(|| driver.draw()),
            noise: driver.bar.active.spec().interface.noise,
        };
        let news = self.sender.clone();
        let tell = Box::new(move |_: &Engine, what| drop(news.send(Message::Synced(what))));
        let watcher = Watcher::start(&self.client.engine, watched, Targets::All, tell)?;
        let messages = self
            .messages
            .take()
            .with_context(|| Problem::failed("the bar has stopped").advise("start tandem anew"))?;
        let (outcome, watched) = std::thread::scope(|scope| {
            let driving = scope.spawn(move || {
                driver.run(&messages);
                messages
            });
            let mut forwarder = Forwarder { watcher, start_monitors, driver: &self.sender };
            let outcome = terminal::run(command, frame, &mut forwarder);
            let watched = forwarder.watcher.stop();
            let _ = self.sender.send(Message::Stop);
            self.messages = driving.join().ok();
            (outcome, watched)
        });
        let Watched { session, lease, .. } = watched?;
        self.session = session;
        Ok((outcome?, lease))
    }

    fn let_quit(
        &mut self,
        participant: Participant,
        departure: Departure,
        program: Program,
        lease: Lease,
    ) {
        let gone = std::thread::spawn(move || {
            drop(departure);
            drop(program);
            drop(lease);
        });
        self.departures.push(Departing { participant, gone });
    }
}

/// The command through which a harness reports its status.
fn reporter(participant: Participant) -> Option<Vec<String>> {
    Some(vec![own_program()?, "__report".to_owned(), participant.harness.to_string()])
}

/// Passes on what the terminal sees.
struct Forwarder<'a> {
    watcher: Watcher,
    start_monitors: Option<StartMonitors>,
    driver: &'a Sender<Message>,
}

impl Observer for Forwarder<'_> {
    fn started(&mut self, pid: u32, remote: Remote) {
        let Some((monitor, tracker)) = self.start_monitors.take().map(|start| start(pid)) else {
            return;
        };
        self.watcher.track(tracker);
        let _ = self.driver.send(Message::Started(pid, monitor, remote));
    }

    fn input(&mut self, input: Input) {
        self.watcher.expect_move();
        if !matches!(input, Input::Report) {
            let _ = self.driver.send(Message::Input(input, jiff::Timestamp::now()));
        }
    }

    fn remark(&mut self, remark: Remark) {
        let _ = self.driver.send(Message::Remark(remark));
    }
}
