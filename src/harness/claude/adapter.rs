//! Claude Code behind `claude-agent-acp`.

use anyhow::{Result, ensure};
use semver::Version;
use serde_json::Value;

use super::{Claude, flags, lending, modes, registry};
use crate::harness::adapter::Wrapped;
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Native, Program, Restriction,
    options,
};
use crate::problem::Problem;

const VARIABLE: &str = "CLAUDE_CODE_EXECUTABLE";
const MODE: &str = "mode";
/// The adapter gives Claude its settings over stdin, which an older one cannot take.
const OLDEST: Version = Version::new(2, 1, 328);
/// Stands among the launch's arguments for a session that has no transcript yet.
const IS_NEW: &str = "--tandem-new-session";

impl Adapter for Claude {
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
        ensure!(
            program.version.as_ref().is_none_or(|version| *version >= OLDEST),
            Problem::refused(format!("claude's adapter needs claude {OLDEST} or later"))
                .advise("run `claude update`")
        );
        let mut args = flags::without_streams(lending::arguments(program, native)?);
        let mut launch = AdapterLaunch::new(adapter.command(&program.env));
        launch.command.env_remove(super::CHILD_SESSION);
        // The adapter keeps the mode and the model itself, and would set its own again.
        let mut mode = options::values(&args, &[modes::OPTION]).pop();
        if options::find(&args, &[modes::BYPASS]).is_some() {
            mode.get_or_insert("bypassPermissions".to_owned());
        }
        launch.choices.extend(mode.map(|mode| Choice::new(MODE, &mode)));
        if let Some(model) = options::values(&args, &["--model"]).pop() {
            launch.command.env("ANTHROPIC_MODEL", model);
        }
        options::remove_pairs(&mut args, &[modes::OPTION]);
        options::remove_switches(&mut args, &[modes::BYPASS]);
        if !native.path.exists() {
            args.insert(0, format!("{IS_NEW}={}", native.path.display()));
        }
        let env = program.env.clone();
        let tracked_args = args.clone();
        launch.start_tracker = Some(Box::new(move |pid| {
            Box::new(registry::RegistryTracker::new(&env, &tracked_args, pid))
        }));
        let harness = super::SPEC.name.to_owned();
        Wrapped { harness, program: program.path.clone(), args }
            .add_to(&mut launch.command, VARIABLE)?;
        Ok(launch)
    }

    /// The adapter can only resume a session of a given id, and Claude cannot resume one that it has
    /// not begun. So for a session with no transcript, the resumption becomes a beginning.
    fn wrapped_args(&self, mut given: Vec<String>, mut own: Vec<String>) -> Vec<String> {
        // The adapter also runs Claude's subcommands, as to ask for the login.
        if options::find(&given, &["--input-format"]).is_none() {
            return given;
        }
        let transcript = options::values(&own, &[IS_NEW]).pop();
        options::remove_pairs(&mut own, &[IS_NEW]);
        if let Some(transcript) = transcript
            && !std::path::Path::new(&transcript).exists()
            && let Some(id) = options::values(&given, &["--resume"]).pop()
        {
            options::substitute(&mut given, &["--resume"], "--session-id", &id);
        }
        [given, own].concat()
    }

    fn restriction(&self, choices: &[Choice]) -> Option<Restriction> {
        let mode = choices.iter().find(|choice| choice.option == MODE)?;
        modes::restriction(mode.value.as_str()?)
    }
}
