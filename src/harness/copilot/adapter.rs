//! Copilot as its own adapter: `copilot --acp`.

use anyhow::Result;
use serde_json::{Value, json};

use super::consulting::SERVERS;
use super::working_state::SHORT_FORMS;
use super::{Copilot, encode, gh};
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Native, Program, Restriction,
    editor_servers, options,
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
        program: &mut Program,
        native: &Native,
        servers: &[Value],
    ) -> Result<AdapterLaunch> {
        if !native.path.exists() {
            encode::start(native, &program.env.cwd, None)?;
        }
        let path = super::unwrapped(&adapter.path).unwrap_or(adapter.path.clone());
        let adapter = AdapterProgram { path, args: adapter.args.clone() };
        let mut launch = AdapterLaunch::new(adapter.command(&gh::without_its_login(&program.env)?));
        launch.command.args(&program.args);
        // Of the editor's servers, it starts only those that it reaches over HTTP.
        let mut local = editor_servers::by_name(servers, str::to_owned);
        local.retain(|_, server| server.get("command").is_some());
        for server in local.values_mut() {
            server["type"] = json!("local");
            server["tools"] = json!(["*"]);
        }
        if !local.is_empty() {
            let file = editor_servers::store(program, local)?;
            launch.command.arg(SERVERS).arg(format!("@{}", file.display()));
        }
        // A session that it loads stays in its own last mode, whatever the arguments say.
        let short_form = options::find(&program.args, &SHORT_FORMS);
        let short_form = short_form.map(|flag| flag.trim_start_matches('-').to_owned());
        if let Some(mode) = options::values(&program.args, &["--mode"]).pop().or(short_form) {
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
