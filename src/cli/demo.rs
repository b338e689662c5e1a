//! The two commands that open a sandbox: `demo` for people, `__sandbox` for the tests.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::context::Commands;
use super::output;
use crate::access::rules;
use crate::convert::Converter;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::problem::{Hint, Problem};
use crate::run::BarState;
use crate::sandbox::{Installed, MEET_LIMIT, Sandbox, TestedSet, USE_TOOLS, check_runs};
use crate::store::Session;
use crate::terminal::{Bar, Item, Tone};
use crate::{harness, session};

pub struct Demo {
    pub commands: Commands,
    pub session: Session,
    _sandbox: Sandbox,
}

/// `None` if the user ends the input instead of starting the demo.
pub fn prepare(
    user: &Environment,
    converter: &Arc<dyn Converter>,
    active: Option<String>,
    may_install: bool,
) -> Result<Option<Box<Demo>>> {
    let config = rules::load_config(user)?;
    let mut programs: Vec<_> =
        Participant::all(user, &config).into_iter().filter_map(|it| users_own(user, it)).collect();
    if programs.len() < 2 {
        programs = install(user, may_install)?.programs();
    }
    if !output::is_interactive() {
        let probe = Hint::Probe { effect: "runs without one" };
        bail!(Problem::missing("the demo needs a terminal").with_hint(probe));
    }
    let sandbox = Sandbox::start(user, &programs)?;
    let client = sandbox.client(converter)?;
    let session = session::pair(
        &client,
        client.store().participant_if_named(active.as_deref())?,
        None,
        false,
    )?;
    output::say(
        "These are the real harnesses, in a scratch project, on a scripted model that tells you what history\n\
         it received. No account is used, and nothing is kept. Codex will say \"YOLO mode\": its sandbox\n\
         is off here, where only tandem's own script runs. Your own Codex keeps its settings.\n\n\
         The bottom row always shows your next step. /exit and then `exit` end the demo.\n",
    );
    if !may_install && output::ask("Press Enter to start. ")?.is_none() {
        return Ok(None);
    }
    let mut commands = Commands::new(client, None);
    commands.is_demo = true;
    Ok(Some(Box::new(Demo { commands, session, _sandbox: sandbox })))
}

/// The user's own installation of a harness, if it runs. A profile is not used.
fn users_own(user: &Environment, participant: Participant) -> Option<Installed> {
    if participant.config.is_profile() {
        return None;
    }
    let harness = participant.harness;
    let path = participant.program_path().ok()?;
    match check_runs(user, &path) {
        Ok(version) => Some(Installed { harness, path, version: Some(version) }),
        Err(error) => {
            output::warn(&format!("going on without your {harness}: {error:#}"));
            None
        }
    }
}

/// The bar, with the next step in it.
pub fn draw(state: &BarState) -> Bar {
    let mut bar = super::bar::draw(state);
    let key = state.switch_key;
    let step = match state.last_turn {
        _ if state.notice.is_some() || state.menu.page.is_some() || state.activity.is_at_work() => {
            return bar;
        }
        None => format!("1/4 type {USE_TOOLS} to see tools used"),
        _ if state.sides.iter().any(|it| it.limit_status.stop.is_some()) => {
            "the work went on; /exit ends".to_owned()
        }
        Some((_, author)) if author != state.active => {
            "3/4 type anything: see what it knows".to_owned()
        }
        Some((turn, _)) if turn == 1 || state.menu.participants.first() == Some(&state.active) => {
            format!("2/4 press {key} to switch")
        }
        _ => format!("4/4 type {MEET_LIMIT} to hit a limit"),
    };
    bar.items.push(Item { forms: vec![step], tone: Tone::Notice, priority: u8::MAX });
    bar
}

fn install(user: &Environment, may_install: bool) -> Result<TestedSet> {
    let tested = TestedSet::new(user, 0, TestedSet::pair())?;
    if !tested.is_installed(user) {
        let offer =
            format!("{} from npm into {}", tested.packages.join(" and "), tested.folder.display());
        if !may_install {
            ensure!(
                output::is_interactive(),
                Problem::missing("a harness is missing")
                    .advise(format!("`tandem demo --yes` installs {offer}"))
            );
            ensure!(
                output::confirm(&format!("A harness is missing. Install {offer}?"))?,
                "the demo needs the harnesses"
            );
        }
        output::say(&format!("installing {offer}"));
        tested.install(user)?;
    }
    Ok(tested)
}

/// Prints how to run in the sandbox, as one line of JSON, and keeps the sandbox until stdin ends.
pub fn serve_tests(user: &Environment, tested: usize, named: &[String]) -> Result<u8> {
    let mut words: Vec<&str> = named.iter().map(String::as_str).collect();
    if words.is_empty() {
        words.extend(TestedSet::pair().iter().map(|it| it.name()));
    }
    let mut programs = Vec::new();
    for word in words {
        // `NAME@N` gives one harness its own index among the tested versions.
        let (name, tested) =
            word.split_once('@').map_or((word, Ok(tested)), |(name, own)| (name, own.parse()));
        let harness = &harness::by_name(name).context("that is no harness")?;
        let tested = tested?;
        let in_pair = TestedSet::pair().contains(harness);
        let members = if in_pair { TestedSet::pair() } else { std::slice::from_ref(harness) };
        let set = TestedSet::new(user, tested, members)?;
        set.install(user)?;
        programs.extend(set.programs().into_iter().filter(|it| it.harness == *harness));
    }
    let sandbox = Sandbox::start(user, &programs)?;
    let variables = sandbox.env.variables().map(|(name, it)| (name.to_string_lossy(), it.to_str()));
    let programs = programs.iter().map(|it| (it.harness.name(), it.path.to_str()));
    let description = json!({ "env": Value::from_iter(variables), "project": sandbox.env.cwd,
        "model": sandbox.model_folder(), "programs": Value::from_iter(programs) });
    output::line(description.to_string())?;
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(0)
}
