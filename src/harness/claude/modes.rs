//! Claude Code's plan mode.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Claude, settings, storage};
use crate::harness::{Modes, Native, Program, Restriction, options};

pub const OPTION: &str = "--permission-mode";
pub const BYPASS: &str = "--dangerously-skip-permissions";
pub const ALLOW_BYPASS: &str = "--allow-dangerously-skip-permissions";

pub fn restriction(mode: &str) -> Option<Restriction> {
    (mode == "plan").then_some(Restriction::Plan)
}

/// The mode of the user's settings, or else the one that asks before every change.
pub fn configured(program: &Program) -> String {
    let mode = |layer: &Value| layer["permissions"]["defaultMode"].as_str().map(Into::into);
    let users = settings::read(&storage::home(&program.env).join("settings.json"));
    let users: Option<String> = users.as_ref().and_then(mode);
    // Claude does not take the wider modes from a project's file, but would from here.
    let is_allowed = |mode: &String| {
        users.as_ref() == Some(mode) || matches!(&**mode, "acceptEdits" | "plan" | "dontAsk")
    };
    let wanted = settings::Layers::of(&program.env, &program.args).iter().find_map(mode);
    wanted.filter(is_allowed).unwrap_or_else(|| "default".to_owned())
}

impl Modes for Claude {
    fn asked_for(&self, args: &[String]) -> Option<Restriction> {
        restriction(&options::values(args, &[OPTION]).pop()?)
    }

    fn restrict(&self, program: &mut Program, _own: Option<Restriction>) -> Result<()> {
        let args = &mut program.args;
        let bypasses = options::find(args, &[BYPASS]).is_some()
            || options::values(args, &[OPTION]).iter().any(|mode| mode == "bypassPermissions");
        options::remove_switches(args, &[BYPASS]);
        options::substitute(args, &[OPTION], OPTION, "plan");
        // The user's own mode stays within reach of Shift-Tab.
        args.splice(..0, bypasses.then(|| ALLOW_BYPASS.to_owned()));
        Ok(())
    }

    /// A resumed session goes on in plan mode unless another is named.
    fn lift(&self, program: &mut Program, _native: &Native, _own: Restriction) -> Result<()> {
        if options::find(&program.args, &[OPTION, BYPASS]).is_none() {
            let mode = configured(program);
            options::add(&mut program.args, OPTION, &mode);
        }
        Ok(())
    }

    fn avoid_plan_mode(&self, program: &mut Program) {
        self.drop_plan_request(&mut program.args);
        let layers = settings::Layers::of(&program.env, &program.args);
        let is_plan = |layer: &Value| Some(layer["permissions"]["defaultMode"].as_str()? == "plan");
        let is_chosen = options::find(&program.args, &[OPTION, BYPASS]).is_some();
        if !is_chosen && layers.iter().find_map(is_plan) == Some(true) {
            options::add(&mut program.args, OPTION, "default");
        }
    }

    fn plan_approval_tool(&self) -> Option<&'static str> {
        Some("ExitPlanMode")
    }

    fn plan_options(&self) -> &'static [&'static str] {
        &[OPTION]
    }

    /// Claude saves its mode as it quits only if that differs from the last one saved. Without this
    /// record, a return to plan mode with no prompt after it would leave no trace.
    fn record_lift(&self, native: &Native) -> Result<()> {
        if !storage::takes_record(&native.path) {
            return Ok(());
        }
        let record = json!({ "type": "permission-mode", "permissionMode": "default", "sessionId": native.id });
        storage::append_record(&native.path, &record)
    }

    fn way_out(&self) -> &'static str {
        "shift+tab"
    }
}
