//! Proves the installed harnesses: a round trip with tools, judged by what each sends to its model.

use anyhow::{Context, Result, bail, ensure};

use super::Check;
use crate::access::Roster;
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
        let seen = probe.turn(participant, "What happened so far? #quiet").and_then(|request| {
            participants.iter().try_for_each(|&author| {
                check_history(inside.store(), &request.history, participant, author)
            })
        });
        let detail = "its model received every prompt, answer and tool call, once";
        checks.push(Check::of(format!("{participant} probe"), seen.map(|()| detail.to_owned())));
    }
    if checks.iter().all(|check| check.status == super::Verdict::Ok) {
        for participant in participants {
            if let Some(version) = programs::find(inside.store(), participant)?.version {
                engine.store().remember_probe(participant.harness, &version)?;
            }
        }
    }
    Ok(checks)
}

struct Probe<'a> {
    sandbox: &'a Sandbox,
    client: &'a Client,
    session: &'a Session,
}

impl Probe<'_> {
    /// Returns the turn's last request.
    fn turn(&self, participant: Participant, prompt: &str) -> Result<Request> {
        let before = self.sandbox.model.requests()?.len();
        let request = TurnRequest {
            participant,
            prompt,
            is_read_only: false,
            model: None,
            may_fail_over: false,
            may_wait: false,
            on_progress: |_| {},
        };
        let outcome = run::run_turn(self.client, self.session, &request)?;
        let mut requests = self.sandbox.model.requests()?.split_off(before);
        if let Some(rule) = requests.iter().find_map(|request| request.broken_rules.first()) {
            bail!("{participant} sent a history that the real API would refuse: {rule}");
        }
        outcome.answer?;
        outcome.report.complete()?;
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
