//! Codex behind `codex-acp`.
//!
//! The adapter sets a sandbox and an approval policy of its own for every turn, and by default lets
//! Codex write unasked. So each launch names the mode that the user's own settings come to.

use anyhow::Result;
use serde_json::Value;

use super::prohibitions::{self, Permissions};
use super::{Codex, config, lending, profile, tracker};
use crate::harness::adapter::Wrapped;
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Native, Program, Restriction,
};

const VARIABLE: &str = "CODEX_PATH";
const MODE: &str = "mode";
const READ_ONLY: &str = "read-only";

impl Adapter for Codex {
    fn kind(&self) -> AdapterKind {
        AdapterKind::Separate { variable: VARIABLE }
    }

    fn launch(
        &self,
        adapter: &AdapterProgram,
        program: &Program,
        native: &Native,
        _servers: &[Value],
    ) -> Result<AdapterLaunch> {
        prohibitions::finish_cleanups(&program.env);
        // If this fails, the hook adds what is lent with the first turn.
        let _ = lending::bring_up_to_date(program, native);
        let mut launch = AdapterLaunch::new(adapter.command(&program.env));
        let mode = match prohibitions::permissions(program, native)? {
            Permissions::ReadOnly => READ_ONLY.to_owned(),
            Permissions::Workspace => "workspace-write".to_owned(),
            Permissions::Unconfined => "agent-full-access".to_owned(),
            Permissions::Profile(name) => format!("permission-profile:{name}"),
        };
        // The adapter takes its widest confined mode for one that it does not know, so it starts in
        // the narrowest.
        launch.command.env("INITIAL_AGENT_MODE", READ_ONLY);
        launch.choices.push(Choice::new(MODE, &mode));
        let mut args = Vec::new();
        match profile::settings(program)? {
            Some(settings) => drop(launch.command.env("CODEX_CONFIG", settings.to_string())),
            None => {
                for (key, value) in config::overrides(program)? {
                    args.extend(["-c".to_owned(), format!("{key}={value}")]);
                }
            }
        }
        let env = program.env.clone();
        let native = native.clone();
        launch.start_tracker =
            Some(Box::new(move |pid| Box::new(tracker::OpenFileTracker::new(&env, &native, pid))));
        let harness = super::SPEC.name.to_owned();
        Wrapped { harness, program: program.path.clone(), args }
            .add_to(&mut launch.command, VARIABLE)?;
        Ok(launch)
    }

    fn wrapped_args(&self, given: Vec<String>, own: Vec<String>) -> Vec<String> {
        [own, given].concat()
    }

    fn restriction(&self, choices: &[Choice]) -> Option<Restriction> {
        if choices.contains(&Choice::new("collaboration_mode", "plan")) {
            return Some(Restriction::Plan);
        }
        choices.contains(&Choice::new(MODE, READ_ONLY)).then_some(Restriction::ReadOnly)
    }
}
