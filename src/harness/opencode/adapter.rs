//! opencode as its own adapter: `opencode acp`.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::working_state::PLAN;
use super::{Opencode, failure, launch, lending};
use crate::harness::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, Failure, Native, Program,
    Restriction, options,
};

const MODE: &str = "mode";

impl Adapter for Opencode {
    fn kind(&self) -> AdapterKind {
        AdapterKind::BuiltIn(&["acp"])
    }

    fn launch(
        &self,
        adapter: &AdapterProgram,
        program: &Program,
        native: &Native,
        _servers: &[Value],
    ) -> Result<AdapterLaunch> {
        let mut env = launch::environment_for(program, native);
        if !super::is_second(program) {
            lending::arrange(&mut env, program, native)?;
        }
        let mut launch = AdapterLaunch::new(adapter.command(&env));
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
        let next = &retry["nextRetryAt"];
        let next = next
            .as_i64()
            .or_else(|| Some(next.as_str()?.parse::<Timestamp>().ok()?.as_millisecond()));
        let status = json!({ "type": "retry", "next": next, "error": retry["error"] });
        failure::of_status(&status, Timestamp::now())
    }
}
