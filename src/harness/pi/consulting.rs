//! pi as a colleague, and as a client of tandem's server.

use anyhow::Result;
use serde_json::json;

use super::{Pi, extension};
use crate::harness::{Access, Caller, Consulting, OwnServer, Program, options};
use crate::platform::environment::Environment;

pub const TOOLS: [&str; 2] = ["-t", "--tools"];

impl Consulting for Pi {
    fn confine(&self, program: &mut Program, _access: Access) -> Result<()> {
        options::substitute(&mut program.args, &TOOLS, "--tools", "read,grep,find,ls");
        program.args.push("--no-mcp".to_owned());
        Ok(())
    }

    /// Its tools know no bounds.
    fn can_confine_edits(&self, _program: &Program) -> bool {
        false
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".pi"]
    }

    fn register(&self, program: &mut Program, server: &OwnServer) {
        let own = json!({ "command": server.program, "args": server.args, "exposure": "direct",
            "timeout": server.timeout.as_secs() });
        extension::set(&mut program.env, extension::SERVER, &own.to_string());
    }

    /// It has no permissions. For one without the tools to change files, the extension says so.
    fn is_read_only(&self, _env: &Environment, _caller: &Caller) -> bool {
        false
    }
}
