//! Opens and closes a thread's adapter, and so switches between participants.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{News, Open, Switch, Thread};
use crate::acp::link::Link;
use crate::acp::{Mail, PROTOCOL_VERSION, options, rpc};
use crate::harness::{AdapterLaunch, Choice};
use crate::participant::Participant;
use crate::run::{Seat, Taker};
use crate::session::first_choice::Leaving;
use crate::session::{Route, ensure_takes_part};
use crate::sync::{self, Filling};
use crate::{adapters, programs};

impl Thread<'_> {
    /// Opens the active participant's adapter unless it is open. Returns what the adapter has answered
    /// to the opening of its session, if that has happened now.
    pub(super) fn ensure_open(&mut self) -> Result<Value> {
        if self.open.is_some() {
            return Ok(Value::Null);
        }
        let active = self.active()?;
        let result = self.open_in(active, &Filling::default())?;
        if active != self.session()?.active {
            self.client.store().note_use(&self.id, active)?;
        }
        Ok(result)
    }

    /// Call with no adapter open. After a failure none is.
    pub(super) fn open_in(&mut self, participant: Participant, filling: &Filling) -> Result<Value> {
        let opened = self.start(participant, filling).and_then(|launch| self.open_session(launch));
        if opened.is_err() {
            self.close();
        }
        opened
    }

    /// Takes the participant's side, and starts its adapter.
    fn start(&mut self, participant: Participant, filling: &Filling) -> Result<Opening> {
        let capability = adapters::capability(participant)?;
        let adapter = adapters::find(participant)?;
        self.await_departures(|departing| departing == participant);
        let mailbox = self.errand.mailbox.clone();
        let taker = Taker {
            socket: self.control.socket(),
            filling,
            recorder: &self.recorder,
            on_news: Box::new(move |news| {
                drop(mailbox.send(Mail::FromSession(News::Synced(news))))
            }),
        };
        let (mut seat, report, notes) =
            Seat::take(&self.client, &self.session()?, participant, taker)?;
        self.remarks.extend(report.problems().chain(notes));
        let servers = self.opened_with["mcpServers"].as_array().cloned().unwrap_or_default();
        // Turns from elsewhere are shown now. `show_news` skips what an open side holds, and this side
        // has just been given them.
        let shown = self.show_news();
        let start = || {
            shown?;
            let launch = capability.launch(&adapter, &mut seat.program, &seat.native, &servers)?;
            let AdapterLaunch { parameters, choices, preferences, .. } = launch;
            let link = Link::start(self.errand, participant, launch.command)?;
            if let Some(start_tracker) = launch.start_tracker {
                seat.track(start_tracker(link.pid()));
            }
            let opening = Opening { parameters, choices, preferences, servers: servers.clone() };
            anyhow::Ok((link, launch.notes, launch.look_for_stall, opening))
        };
        let (link, notes, look_for_stall, opening) = match start() {
            Ok(started) => started,
            Err(error) => return seat.leave().and(Err(error)),
        };
        self.remarks.extend(notes);
        self.open = Some(Open {
            native_id: seat.native.id.clone(),
            seat,
            link,
            is_ready: false,
            options: Vec::new(),
            commands: Vec::new(),
            restriction: None,
            stall: None,
            look_for_stall,
        });
        Ok(opening)
    }

    pub(super) fn opened(&mut self) -> Result<&mut Open> {
        self.open.as_mut().context("the adapter has been closed")
    }

    fn open_session(&mut self, opening: Opening) -> Result<Value> {
        let Opening { parameters, choices, preferences, mut servers } = opening;
        let participant = self.opened()?.seat.participant;
        let introduction = self.call("initialize", self.errand.editor.initialize_params())?;
        if introduction["protocolVersion"] != PROTOCOL_VERSION {
            return Err(self.opened()?.link.fault("does not speak version 1 of the protocol"));
        }
        self.opened()?.link.ping();
        if let Some(login) = self.errand.editor.login_of(participant) {
            self.call("authenticate", login)?;
        }
        let capabilities = &introduction["agentCapabilities"];
        servers.retain(|server| {
            server["type"]
                .as_str()
                .is_none_or(|it| it == "stdio" || capabilities["mcpCapabilities"][it] == true)
        });
        let can_resume = capabilities["sessionCapabilities"]["resume"].is_object();
        let mut params = self.opened_with.clone();
        let open = self.opened()?;
        rpc::set(&mut params, "sessionId", open.native_id.clone());
        rpc::set(&mut params, "cwd", open.seat.program.env.cwd.to_string_lossy());
        rpc::set(&mut params, "mcpServers", servers);
        rpc::merge(&mut params, parameters);
        let method = if can_resume { "session/resume" } else { "session/load" };
        let result = self
            .call(method, params)
            .with_context(|| format!("{participant} cannot open the session"))?;
        self.opened()?.take_options(&result);
        self.make_choices(participant, &choices, &preferences)?;
        let open = self.opened()?;
        open.restriction = open.restriction_in_options();
        open.is_ready = true;
        Ok(result)
    }

    /// Sets what the launch requires and prefers, and then what the user has chosen earlier in this thread.
    fn make_choices(
        &mut self,
        participant: Participant,
        required: &[Choice],
        preferred: &[Choice],
    ) -> Result<()> {
        for choice in required {
            let value = choice.value.as_str().unwrap_or_default();
            self.make_choice(choice).with_context(|| {
                format!("{participant} cannot be given the {} {value}", choice.option)
            })?;
        }
        for choice in [preferred, &self.choices_to_restore(participant)?].concat() {
            // The adapter may not offer it, and the editor is shown what holds instead.
            let _ = self.make_choice(&choice);
        }
        self.opened().map(drop)
    }

    fn make_choice(&mut self, choice: &Choice) -> Result<()> {
        let open = self.opened()?;
        if options::values(&open.options).contains(choice) {
            return Ok(());
        }
        let params = options::setting(&open.native_id, choice);
        let result = self.call("session/set_config_option", params)?;
        self.opened()?.take_options(&result);
        Ok(())
    }

    /// Makes a request of an adapter that is opening, and waits for the answer.
    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let open = self.opened()?;
        let deadline = Instant::now() + open.seat.participant.spec().interface.time_to_start;
        let id = open.link.request(method, params);
        loop {
            self.pump();
            ensure!(!self.is_closing, "the session has been closed");
            ensure!(!self.is_cancelled(), "the prompt has been cancelled");
            let link = &mut self.opened()?.link;
            if let Some(outcome) = link.take_answer(id) {
                return outcome;
            }
            link.check()?;
            if Instant::now() > deadline {
                return Err(link.fault(&format!("does not answer `{method}`")));
            }
        }
    }

    /// Has the adapter end in the background. Its participant's lease is held until it has.
    pub(super) fn close(&mut self) {
        if self.open.is_some() {
            // Only the open side tells which turns the editor has seen through its adapter.
            let _ = self.show_news();
        }
        let Some(Open { seat, link, .. }) = self.open.take() else { return };
        let participant = seat.participant;
        let departure = std::thread::spawn(move || {
            drop(link);
            drop(seat.leave());
        });
        self.departures.push((participant, departure));
        self.publish_state();
    }

    pub(super) fn await_departures(&mut self, is_awaited: impl Fn(Participant) -> bool) {
        for (_, departure) in self.departures.extract_if(.., |(it, _)| is_awaited(*it)) {
            let _ = departure.join();
        }
    }

    /// Goes to the first participant of the switch that starts. If none does, the active one stays.
    pub(super) fn switch(&mut self, switch: Switch) -> Result<Participant> {
        let mut route = Route::to(switch.order)?;
        let session = self.session()?;
        let leaving = Leaving::of(self.client.store(), &session, switch.is_named)?;
        loop {
            let to = route.to;
            let mut go = || {
                ensure_takes_part(&self.client, &session, to)?;
                if self.open.as_ref().is_some_and(|open| open.seat.participant == to) {
                    return Ok(());
                }
                // What can be known to fail does so before the present adapter is given up.
                programs::for_session(self.client.installation(), to, &session)?;
                adapters::find(to)?;
                if let Some(handover) = switch.handover {
                    sync::handover::choose(&self.client.engine, &self.id, to, handover)?;
                }
                self.leave_for_another()?;
                self.open_in(to, &Filling::default()).map(drop)
            };
            match go() {
                Ok(()) => break,
                Err(error) if route.is_at_last() => return Err(error),
                Err(error) => route = route.skip(error)?,
            }
        }
        leaving.arrive(self.client.store(), &self.id, route.to)?;
        if route.to != leaving.from {
            self.refuse_waiting_choices(route.to);
        }
        self.remarks.append(&mut route.skipped);
        self.show_options()?;
        self.show_commands();
        Ok(route.to)
    }

    /// Closes the adapter. If its harness may still write something that the next one needs, such as
    /// the end of a command, this waits until it is gone.
    fn leave_for_another(&mut self) -> Result<()> {
        let is_unsettled = match &self.open {
            Some(open) => open.seat.is_unsettled(&self.client)?,
            None => true,
        };
        self.close();
        self.await_departures(|_| is_unsettled);
        Ok(())
    }
}

/// What opening the session needs of an adapter's launch.
struct Opening {
    parameters: Value,
    choices: Vec<Choice>,
    preferences: Vec<Choice>,
    servers: Vec<Value>,
}
