//! opencode as its own adapter: `opencode acp`.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::server::Client;
use super::working_state::PLAN;
use super::{Opencode, failure, launch, lending};
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Failure, LookForStall, Native,
    Program, Restriction, options,
};

const MODE: &str = "mode";
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// Nothing is relayed while a look lasts.
const TIME_TO_LOOK: Duration = Duration::from_millis(300);

impl Adapter for Opencode {
    fn kind(&self) -> AdapterKind {
        AdapterKind::BuiltIn(&["acp"])
    }

    fn launch(
        &self,
        adapter: &AdapterProgram,
        program: &mut Program,
        native: &Native,
        _servers: &[Value],
    ) -> Result<AdapterLaunch> {
        let mut env = launch::environment_for(program, native);
        if !super::is_second(program) {
            lending::arrange(&mut env, program, native)?;
        }
        let mut launch = AdapterLaunch::new(adapter.command(&env));
        if !super::is_second(program) {
            launch.command.args(options::find(&program.args, &["--pure"]));
            // Its server would otherwise listen with no password.
            let client = Client::arrange(&mut launch.command)?;
            launch.look_for_stall = Some(ask_for_stall(client, native.id.clone()));
        }
        // `opencode acp` takes neither as an argument.
        for (option, spellings) in [(MODE, &["--agent"][..]), ("model", &["-m", "--model"])] {
            let value = options::values(&program.args, spellings).pop();
            launch.choices.extend(value.map(|value| Choice::new(option, &value)));
        }
        Ok(launch)
    }

    fn restriction(&self, choices: &[Choice]) -> Option<Restriction> {
        choices.contains(&Choice::new(MODE, PLAN)).then_some(Restriction::Plan)
    }

    fn stall(&self, update: &Value) -> Option<Failure> {
        let retry = update["_meta"].get("opencode/retry")?;
        let next = retry["nextRetryAt"].as_str()?.parse::<Timestamp>().ok()?.as_millisecond();
        let status = json!({ "type": "retry", "next": next, "error": retry["error"] });
        failure::of_status(&status, Timestamp::now())
    }
}

/// Version 1 tells only its server's clients that it waits.
fn ask_for_stall(client: Client, id: String) -> LookForStall {
    let mut looked_at = Instant::now();
    Box::new(move || {
        if looked_at.elapsed() < BETWEEN_LOOKS {
            return None;
        }
        let statuses = client.get("/session/status", TIME_TO_LOOK);
        looked_at = Instant::now();
        failure::of_status(&statuses.ok()?[&id], Timestamp::now())
    })
}
