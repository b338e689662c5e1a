//! Codex's Plan mode and its read-only sandbox. Only the sandbox stops a patch, so that is what a
//! restriction from elsewhere becomes.

use anyhow::Result;
use serde_json::Value;

use super::{Codex, app_server, config};
use crate::harness::{Modes, Native, Program, Restriction, options};

pub const SANDBOX: [&str; 2] = ["-s", "--sandbox"];
pub const READ_ONLY: &str = "read-only";

/// Removes the options that would do away with a sandbox, or approve what it stops.
pub fn remove_widening(args: &mut Vec<String>) {
    let widening = ["--dangerously-", "--yolo", "--not-so-yolo", "--full-auto", "--approve-for-me"];
    args.retain(|arg| !widening.iter().any(|start| arg.starts_with(start)));
}

/// Of a permission profile.
pub fn is_read_only(profile: &Value) -> bool {
    let files = &profile["file_system"];
    let mut entries = files["entries"].as_array().into_iter().flatten();
    files["type"] == "restricted" && entries.all(|entry| entry["access"] != "write")
}

/// Whether a thread resumes with the settings that it was left with, also before its first turn.
pub fn keeps_settings(program: &Program) -> bool {
    program.version.as_ref().is_some_and(|version| (version.major, version.minor) >= (0, 177))
}

impl Modes for Codex {
    fn asked_for(&self, args: &[String]) -> Option<Restriction> {
        (options::values(args, &SANDBOX).pop()? == READ_ONLY).then_some(Restriction::ReadOnly)
    }

    fn restrict(&self, program: &mut Program, own: Option<Restriction>) -> Result<()> {
        if own != Some(Restriction::Plan) || !keeps_settings(program) {
            remove_widening(&mut program.args);
            // It would refuse to start with a writable folder.
            options::remove_pairs(&mut program.args, &["--add-dir"]);
            options::substitute(&mut program.args, &SANDBOX, SANDBOX[1], READ_ONLY);
        }
        Ok(())
    }

    fn lift(&self, program: &mut Program, native: &Native, own: Restriction) -> Result<()> {
        if own == Restriction::Plan && keeps_settings(program) {
            app_server::leave_plan_mode(program, &native.id)?;
        }
        // A setting among the arguments has Codex go by its configuration, and these change none.
        let mut setting = "sandbox_workspace_write={}".to_owned();
        for key in ["sandbox_mode", "default_permissions"] {
            setting = config::effective(program, key)?
                .map_or(setting, |value| format!("{key}={}", value.decorated("", "")));
        }
        program.args.splice(..0, ["-c".to_owned(), setting]);
        Ok(())
    }

    fn way_out(&self) -> &'static str {
        "/permissions"
    }
}
