//! Proves the installed harnesses: a round trip with tools, judged by what each sends to its model.

use anyhow::{Context, Result, bail, ensure};

use super::Check;
use super::editor::Editor;
use crate::access::Roster;
use crate::adapters;
use crate::participant::Participant;
use crate::programs;
use crate::run;
use crate::run::TurnRequest;
use crate::sandbox::model::{Request, Step};
use crate::sandbox::{Installed, Sandbox, USE_TOOLS};
use crate::session;
use crate::session::Client;
use crate::store::Session;
use crate::store::Store;
use crate::sync::Engine;

const QUESTION: &str = "What happened so far? #quiet";

/// `on_step` is told what is being tried. A pass is remembered for the versions that ran.
pub fn probe(engine: &Engine, on_step: fn(&str)) -> Result<Vec<Check>> {
    session::ensure_any(&engine.installation)?;
    // A round trip takes two.
    session::lack_of_second(&engine.installation).map_or(Ok(()), Err)?;
    // No conversation is at stake, so the harnesses that take no part yet are probed too.
    let roster = Roster::here(&engine.installation);
    let mut participants = [roster.one_per_harness(), roster.uninvited()].concat();
    participants.retain(|participant| participant.spec().sandbox.is_some());
    let programs = participants.iter().map(|&participant| {
        let program = programs::find(engine.store(), participant)?;
        Ok(Installed { harness: participant.harness, path: program.path, version: program.version })
    });
    let sandbox = Sandbox::start(engine.env(), &programs.collect::<Result<Vec<_>>>()?)?;
    let adapted = with_adapters(&sandbox, &participants)?;
    let inside = sandbox.client(&engine.converter)?;
    let session = session::pair(&inside, None, None, true)?;
    let participants = Roster::here(inside.installation()).participants();
    let probe = Probe { sandbox: &sandbox, client: &inside, session: &session };
    for &participant in &participants {
        on_step(&format!("{participant} uses its tools"));
        probe.turn(participant, &format!("{} {USE_TOOLS}", first_prompt(participant)))?;
    }
    let mut checks = Vec::new();
    for &participant in &participants {
        on_step(&format!("{participant} takes up the conversation"));
        let request = probe.turn(participant, QUESTION);
        checks.push(probe.judge(&format!("{participant} probe"), participant, request));
    }
    if checks.iter().all(|check| check.status == super::Verdict::Ok) {
        for participant in participants {
            if let Some(version) = programs::find(inside.store(), participant)?.version {
                engine.store().remember_probe(participant.harness, &version)?;
            }
        }
    }
    if !adapted.is_empty() {
        let mut editor = Editor::open(&sandbox.env, &session.id)?;
        for name in adapted {
            on_step(&format!("{name} takes up the conversation in an editor"));
            let participant = inside.store().participant_named(name)?;
            let request = probe.request_of(participant, || editor.take_turn(participant, QUESTION));
            checks.push(probe.judge(&format!("{name} adapter probe"), participant, request));
        }
    }
    Ok(checks)
}

/// Gives the sandbox the user's adapters, and returns the names of the harnesses that have one. A harness
/// that is its own adapter counts only if another has one, since the user has no editor otherwise.
fn with_adapters(sandbox: &Sandbox, participants: &[Participant]) -> Result<Vec<&'static str>> {
    let mut names = Vec::new();
    let mut has_separate = false;
    for &participant in participants {
        let Ok(adapter) = adapters::find(participant) else { continue };
        names.push(participant.harness.name());
        if adapters::package(participant).is_some() {
            has_separate = true;
            sandbox.use_adapter(participant.harness, &adapter)?;
        }
    }
    Ok(if has_separate { names } else { Vec::new() })
}

struct Probe<'a> {
    sandbox: &'a Sandbox,
    client: &'a Client,
    session: &'a Session,
}

impl Probe<'_> {
    /// Returns the turn's last request.
    fn turn(&self, participant: Participant, prompt: &str) -> Result<Request> {
        let request = TurnRequest {
            participant,
            prompt,
            is_read_only: false,
            model: None,
            may_fail_over: false,
            may_wait: false,
            on_progress: |_| {},
        };
        self.request_of(participant, || {
            let outcome = run::run_turn(self.client, self.session, &request)?;
            outcome.answer?;
            outcome.report.complete().map(drop)
        })
    }

    /// Whether the reader's request has all that every harness has done.
    fn judge(&self, name: &str, reader: Participant, request: Result<Request>) -> Check {
        let judge = || {
            let history = request?.history;
            for author in Roster::here(self.client.installation()).participants() {
                check_history(self.client.store(), &history, reader, author)?;
            }
            Ok("its model received every prompt, answer and tool call, once".to_owned())
        };
        Check::of(name, judge())
    }

    /// Returns the last request of the turn that `take_turn` takes.
    fn request_of(
        &self,
        participant: Participant,
        take_turn: impl FnOnce() -> Result<()>,
    ) -> Result<Request> {
        let before = self.sandbox.model.requests()?.len();
        let outcome = take_turn();
        let mut requests = self.sandbox.model.requests()?.split_off(before);
        if let Some(rule) = requests.iter().find_map(|request| request.broken_rules.first()) {
            bail!("{participant} sent a history that the real API would refuse: {rule}");
        }
        outcome?;
        requests.retain(|request| !request.side);
        requests.pop().with_context(|| format!("{participant} did not call the scripted model"))
    }
}

fn first_prompt(participant: Participant) -> String {
    format!("Probe of {participant}.")
}

/// Checks what `reader`'s model was sent of `author`'s tool script.
fn check_history(
    store: &Store,
    history: &[Step],
    reader: Participant,
    author: Participant,
) -> Result<()> {
    let script_of = |it: Participant| {
        Some((it.spec().sandbox?.tool_script)(programs::find(store, it).ok()?.version.as_ref()))
    };
    let (own, theirs) = script_of(reader).zip(script_of(author)).context("there is no script")?;
    let name = author.harness;
    let mut found = Vec::new();
    for step in history {
        let call = |tool: &str, input: &str| matches!(step, Step::Call { name, input: given } if name == tool && given.contains(input));
        found.push(match step {
            Step::User { text } if text.contains(&first_prompt(author)) => "prompt",
            Step::Assistant { text } if text.contains(theirs.answer) => "answer",
            Step::Result { text, .. } if text.contains(&format!("{name}-ran-42")) => {
                "command output"
            }
            _ if call(own.shell_tool, &format!("echo {name}-ran")) => "command",
            _ if call(own.edit_tool, &format!("edited by {name}")) => "edit",
            _ => continue,
        });
    }
    let mut expected = vec!["prompt", "answer", "command output"];
    // Only another harness's calls have been translated into the reader's tools.
    if reader != author {
        expected.extend(["command", "edit"]);
    }
    for what in expected {
        let count = found.iter().filter(|&&step| step == what).count();
        ensure!(count == 1, "{reader}'s model received {author}'s {what} {count} times, not once");
    }
    Ok(())
}
