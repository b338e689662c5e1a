//! Copilot as its own adapter: `copilot --acp`.

use anyhow::Result;
use serde_json::Value;

use super::{Copilot, encode, gh};
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Native, Program, Restriction,
    options,
};

const MODE: &str = "mode";
/// Comes before the name of each mode.
const MODES: &str = "https://agentclientprotocol.com/protocol/session-modes#";

impl Adapter for Copilot {
    fn kind(&self) -> AdapterKind {
        AdapterKind::BuiltIn(&["--acp"])
    }

    fn launch(
        &self,
        adapter: &AdapterProgram,
        program: &Program,
        native: &Native,
        _servers: &[Value],
    ) -> Result<AdapterLaunch> {
        if !native.path.exists() {
            encode::start(native, &program.env.cwd, None)?;
        }
        let path = super::unwrapped(&adapter.path).unwrap_or(adapter.path.clone());
        let adapter = AdapterProgram { path, args: adapter.args.clone() };
        let mut launch = AdapterLaunch::new(adapter.command(&gh::without_its_login(&program.env)?));
        launch.command.args(&program.args);
        if let Some(mode) = options::values(&program.args, &["--mode"]).pop() {
            let name = if mode == "interactive" { "agent" } else { &mode };
            launch.choices.push(Choice::new(MODE, &format!("{MODES}{name}")));
        }
        Ok(launch)
    }

    fn restriction(&self, choices: &[Choice]) -> Option<Restriction> {
        choices.contains(&Choice::new(MODE, &format!("{MODES}plan"))).then_some(Restriction::Plan)
    }

    /// It saves the text to a temporary file, and records only that file's path.
    fn records_embedded_text(&self) -> bool {
        false
    }
}
