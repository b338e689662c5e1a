//! One launch of a harness's interface: its side is claimed, and it runs with a watcher and a driver
//! beside it.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::driver::{Driver, Message};
use super::restart::Opening;
use super::switch_controller::{Event, Reason};
use super::{Build, Departing, Entry, Exit, Launcher, menu};
use crate::access::{Audience, Roster};
use crate::harness::{Launch, Launched, Program, StartMonitors};
use crate::participant::Participant;
use crate::platform::environment::own_program;
use crate::problem::Problem;
use crate::programs;
use crate::run::launch::{self, Prepared, Purpose};
use crate::run::{claim, second_try, takeover, working_state};
use crate::session::{ensure_takes_part, plan};
use crate::store::{Provenance, Session};
use crate::sync::{self, Engine, Lease, Targets, Watched, Watcher};
use crate::terminal::{
    self, Departure, Frame, Input, Interlude, Observer, Outcome, Remark, Remote,
};

/// A harness that fails later than this has started.
const STARTING: Duration = Duration::from_secs(30);

impl Launcher<'_> {
    /// Starts the entry's harness once, and returns when the user has left it or it has ended.
    pub(super) fn launch(&mut self, entry: &Entry, opening: &Opening) -> Result<Exit> {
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
        if let Some(handover) = self.handover {
            ensure_takes_part(client, &session, participant)?;
            sync::handover::choose(&client.engine, &session.id, participant, handover)?;
        }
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
        match &self.leaving {
            Some(leaving) if session.active != participant => {
                leaving.arrive(client.store(), &session.id, participant)?;
            }
            _ => client.store().note_use(&session.id, participant)?,
        }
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
        let has_args = !args.is_empty();
        let purpose = Purpose::Interface { args, socket, builds, is_in_editor: false };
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
        driver.stays_for_turn = has_args;
        if entry.reason == Reason::Failover
            && entry.from.is_none()
            && let Some(stop) = self.stop.take()
        {
            driver.adopt_stop(stop, self.broken.clone());
        }
        let side = client.store().replica_in(&session.id, participant)?;
        notes.extend(side.and_then(|it| sync::handover::remark(client.config(), &it.context)));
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
                let is_asked = matches!(switch.reason, Reason::Asked | Reason::Build);
                self.handover = if is_asked { driver.handover } else { None };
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
            submenu_keys: &menu::PAGE_KEYS,
            bar: config.has_bar.then(|| driver.draw()),
            noise: driver.bar.active.spec().interface.noise,
            type_ahead: self.type_ahead.as_mut(),
            were_keys_for_another: self
                .not_started
                .take()
                .is_some_and(|it| it != driver.bar.active),
            interlude: self.interlude.take(),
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
            if matches!(outcome, Ok(Outcome::Left(_))) {
                self.interlude = Interlude::begin();
            }
            let watched = forwarder.watcher.stop();
            let _ = self.sender.send(Message::Stop);
            self.messages = driving.join().ok();
            (outcome, watched)
        });
        self.type_ahead.get_or_insert_default();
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
