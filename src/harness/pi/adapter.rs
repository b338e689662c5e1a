//! pi behind `pi-acp`, which is a third party's.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Pi, extension, lending, storage};
use crate::harness::adapter::Wrapped;
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Launch, Native, Program,
    Restriction, editor_servers,
};

const VARIABLE: &str = "PI_ACP_PI_COMMAND";

impl Adapter for Pi {
    fn kind(&self) -> AdapterKind {
        AdapterKind::Separate { variable: VARIABLE }
    }

    fn launch(
        &self,
        adapter: &AdapterProgram,
        program: &mut Program,
        native: &Native,
        servers: &[Value],
    ) -> Result<AdapterLaunch> {
        if !native.path.exists() {
            storage::start(native, &program.env.cwd)?;
        }
        let servers = editor_servers::by_name(servers, literal);
        let file = editor_servers::store(program, servers)?;
        extension::set(&mut program.env, extension::EDITOR, &file.to_string_lossy());
        // The variables that a launch of pi would get go to the adapter, from which pi inherits them.
        let mut pi = program.command();
        let start_monitors = extension::load(&mut pi, &program.env, Launch::default())?;
        let own = lending::arrange(&mut pi, program, native)?;
        let added = pi.get_args().map(|arg| arg.to_string_lossy().into_owned());
        let args = added.chain(own).collect();
        let variables =
            pi.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let mut launch =
            AdapterLaunch::new(adapter.command(&program.env.with_variables(variables)));
        if let Some(start_monitors) = start_monitors {
            launch.start_tracker = Some(Box::new(move |pid| start_monitors(pid).1));
        }
        let harness = super::SPEC.name.to_owned();
        Wrapped { harness, program: program.path.clone(), args }
            .add_to(&mut launch.command, VARIABLE)?;
        Ok(launch)
    }

    /// The adapter also asks pi for its version.
    fn wrapped_args(&self, given: Vec<String>, own: Vec<String>) -> Vec<String> {
        if given.iter().any(|arg| arg == "--mode") { [given, own].concat() } else { given }
    }

    /// pi has no modes. The extension's `/allow-edits` is read from the transcript.
    fn restriction(&self, _choices: &[Choice]) -> Option<Restriction> {
        None
    }

    fn way_out(&self) -> &'static str {
        "/allow-edits"
    }

    /// The adapter lists no command of an extension's, and some editors send only what is listed.
    fn unlisted_commands(&self) -> Vec<Value> {
        let description = "End the read-only mode that came from another agent";
        vec![json!({ "name": "allow-edits", "description": description })]
    }

    fn records_embedded_text(&self) -> bool {
        false
    }
}

/// In a server's settings, pi expands `$NAME`, and runs a value that starts with `!`.
fn literal(value: &str) -> String {
    let escaped = value.replace('$', "$$");
    if escaped.starts_with('!') { format!("${escaped}") } else { escaped }
}
