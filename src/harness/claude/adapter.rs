//! Claude Code behind `claude-agent-acp`.

use anyhow::{Result, ensure};
use semver::Version;
use serde_json::{Value, json};

use super::{Claude, flags, lending, modes, registry, settings};
use crate::harness::adapter::Wrapped;
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Native, Program, Restriction,
    options,
};
use crate::problem::Problem;

const VARIABLE: &str = "CLAUDE_CODE_EXECUTABLE";
const MODEL: &str = "ANTHROPIC_MODEL";
const MODE: &str = "mode";
const ALWAYS_OFFERED: [&str; 3] = ["default", "acceptEdits", "plan"];
const BYPASS_MODE: &str = "bypassPermissions";
/// The adapter gives these a value of its own, to which the user's would only be added.
const LISTS: [&str; 2] = ["--tools", "--setting-sources"];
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
        program: &mut Program,
        native: &Native,
        _servers: &[Value],
    ) -> Result<AdapterLaunch> {
        ensure!(
            program.version.as_ref().is_none_or(|version| *version >= OLDEST),
            Problem::refused(format!("claude's adapter needs claude {OLDEST} or later"))
                .advise("run `claude update`")
        );
        let mut args = flags::without_streams(lending::arguments(program, native)?);
        let mut env = program.env.clone();
        if let Some(model) = named_model(program) {
            env.save(MODEL);
            env.set(MODEL, model);
        }
        let mut launch = AdapterLaunch::new(adapter.command(&env));
        launch.command.env_remove(super::CHILD_SESSION);
        // The adapter would go on in the mode of the transcript's last prompt, however wide that was.
        let mode = opening_mode(program);
        if ALWAYS_OFFERED.contains(&&*mode) {
            launch.choices.push(Choice::new(MODE, &mode));
        } else {
            launch.choices.push(Choice::new(MODE, "default"));
            launch.preferences.push(Choice::new(MODE, &mode));
        }
        // The adapter would put bypassing within reach, which in the terminal takes an argument.
        let may_bypass =
            mode == BYPASS_MODE || options::find(&args, &[modes::ALLOW_BYPASS]).is_some();
        let sdk_options = json!({ "allowDangerouslySkipPermissions": may_bypass });
        launch.parameters = json!({ "_meta": { "claudeCode": { "options": sdk_options } } });
        options::remove_pairs(&mut args, &[modes::OPTION]);
        options::remove_switches(&mut args, &[modes::BYPASS, modes::ALLOW_BYPASS]);
        if !native.path.exists() {
            args.insert(0, format!("{IS_NEW}={}", native.path.display()));
        }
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
        for list in LISTS {
            if options::find(&own, &[list]).is_some() {
                options::remove_pairs(&mut given, &[list]);
            }
        }
        [given, own].concat()
    }

    fn restriction(&self, choices: &[Choice]) -> Option<Restriction> {
        let mode = choices.iter().find(|choice| choice.option == MODE)?;
        modes::restriction(mode.value.as_str()?)
    }
}

/// The mode that the launch asks for, or else the user's settings.
fn opening_mode(program: &Program) -> String {
    match options::values(&program.args, &[modes::OPTION]).pop() {
        Some(named) => named,
        None if options::find(&program.args, &[modes::BYPASS]).is_some() => BYPASS_MODE.to_owned(),
        None => modes::configured(program),
    }
}

/// The model that the arguments name. The adapter does not see them, and would set that of the files.
fn named_model(program: &Program) -> Option<String> {
    if let Some(model) = options::values(&program.args, &["--model"]).pop() {
        return Some(model);
    }
    options::find(&program.args, &[settings::OPTION])?;
    let layers = settings::Layers::of(&program.env, &program.args);
    layers.variable(MODEL).or_else(|| layers.text("model"))
}
