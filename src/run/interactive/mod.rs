//! The user's work in a session's harnesses, from entering one to quitting the last.

mod arguments;
mod bar_state;
mod driver;
mod errands;
mod launching;
mod menu;
mod prices;
mod prompt_queue;
mod restart;
mod switch_controller;
mod transcript_end;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};

use super::notify::Notification;
use super::second_try::Trouble;
use crate::checkpoint::Recorder;
use crate::config::Handover;
use crate::harness::Failure;
use crate::participant::Participant;
use crate::session::control::Listener;
use crate::session::first_choice::Leaving;
use crate::session::{Client, Route, plan};
use crate::store::{Content, Seq, Session};
use crate::sync::{self, Goal, Report};
use crate::terminal::{Bar, Ended, Interlude, TypeAhead};
use crate::{conversation, programs};
use arguments::Arguments;
pub use bar_state::{BarState, Notice, Side};
use driver::Message;
pub use errands::AfterErrand;
pub use menu::{Action, Errand, Menu, Page};
pub use prices::Prices;
pub use switch_controller::Loss;
use switch_controller::{Reason, Switch};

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
        leaving: None,
        type_ahead: None,
        not_started: None,
        interlude: None,
        build: Build::None,
        handover: None,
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
    /// How things stood when the last harness was left for another.
    leaving: Option<Leaving>,
    /// The keys that wait for a harness to start. `None` during the first launch: the user has only
    /// just asked for that, and does not expect a composer yet.
    type_ahead: Option<TypeAhead>,
    /// The participant that has just failed to start. Any keys that wait were typed for that one.
    not_started: Option<Participant>,
    /// Set from leaving a harness until the next one starts.
    interlude: Option<Interlude>,
    build: Build,
    /// The handover that the user has chosen for the switch that is under way.
    handover: Option<Handover>,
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
                    if let Err(error) = self.note_leaving(&switch) {
                        (self.front.warn)(&format!("{error:#}"));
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

    /// Keeps what the next launch needs in order to know the session's first choice.
    fn note_leaving(&mut self, switch: &Switch) -> Result<()> {
        let store = self.client.store();
        self.leaving = None;
        if switch.reason == Reason::Return {
            store.note_return(&self.session)?;
        }
        // A return must not make a first choice of the stand-in, which would lead back there.
        let is_named = switch.is_named || matches!(switch.reason, Reason::Build | Reason::Return);
        self.leaving = Some(Leaving::of(store, &store.session(&self.session)?, is_named)?);
        Ok(())
    }

    /// Does what has to come between leaving `here` and entering the next harness. `None` if tandem
    /// was told to end meanwhile.
    fn follow_switch(&mut self, here: Participant, switch: Switch) -> Option<Entry> {
        let Switch { route, prompt, is_unsettled, reason, stop, .. } = switch;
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
            Reason::Return => Some(Notification::Returns(route.to).to_string()),
            _ => None,
        };
        self.build = if reason == Reason::Build { Build::Wanted } else { Build::None };
        Some(Entry { route, prompt, from: Some(here), reason, remark })
    }

    /// The entry's harness has failed. Leads on to the next on its route, or else back to `from`.
    fn go_round(&mut self, entry: Entry, from: Participant, error: anyhow::Error) -> Result<Entry> {
        let here = entry.route.to;
        tracing::warn!("{} {here} did not start", self.session);
        self.not_started = Some(here);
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
        self.handover = None;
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
}
