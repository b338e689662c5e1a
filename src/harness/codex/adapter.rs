//! Codex behind `codex-acp`.
//!
//! The adapter sets a sandbox and an approval policy of its own for every turn, and by default lets
//! Codex write unasked. So each launch names the mode that [`prohibitions::pin`] finds.

use anyhow::Result;
use serde_json::Value;

use super::modes::READ_ONLY;
use super::prohibitions::{self, Pinned};
use super::{Codex, config, lending, profile, tracker};
use crate::harness::adapter::Wrapped;
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Native, Program, Restriction,
};

const VARIABLE: &str = "CODEX_PATH";
const MODE: &str = "mode";
const SETTINGS: &str = "CODEX_CONFIG";
const FIRST_MODE: &str = "INITIAL_AGENT_MODE";
/// It could outrank the permissions that have been pinned.
const SANDBOX_MODE: &str = "sandbox_mode";

impl Adapter for Codex {
    fn kind(&self) -> AdapterKind {
        AdapterKind::Separate { variable: VARIABLE }
    }

    fn launch(
        &self,
        adapter: &AdapterProgram,
        program: &mut Program,
        native: &Native,
        _servers: &[Value],
    ) -> Result<AdapterLaunch> {
        prohibitions::finish_cleanups(&program.env);
        let Pinned { mode, notes } = prohibitions::pin(program, native)?;
        // If this fails, the hook adds what is lent with the first turn.
        let _ = lending::bring_up_to_date(program, native);
        // The app server takes no profile, so its settings go with the thread. So do the arguments',
        // since a table that the adapter sends there, such as the editor's MCP servers, would replace
        // theirs.
        let mut settings = match profile::settings(program)? {
            Some(settings) => settings,
            None => config::given_settings(program)?,
        };
        if let Some(settings) = settings.as_object_mut() {
            settings.remove(SANDBOX_MODE);
        }
        let mut env = program.env.clone();
        env.save(SETTINGS);
        env.set(SETTINGS, settings.to_string());
        // The adapter takes its widest confined mode for one that it does not know, so it starts in
        // the narrowest.
        env.save(FIRST_MODE);
        env.set(FIRST_MODE, READ_ONLY);
        let mut launch = AdapterLaunch::new(adapter.command(&env));
        launch.choices.push(Choice::new(MODE, &mode));
        launch.notes = notes;
        let mut args = Vec::new();
        for (key, value) in config::overrides(program)? {
            if key != SANDBOX_MODE {
                args.extend(["-c".to_owned(), format!("{key}={value}")]);
            }
        }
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
        let mode = choices.iter().find(|choice| choice.option == MODE)?;
        prohibitions::is_read_only_mode(mode.value.as_str()?).then_some(Restriction::ReadOnly)
    }
}
