//! opencode's plan agent, and a session's title.

use anyhow::Result;

use super::{Opencode, config, database};
use crate::harness::{Modes, Native, Program, Restriction, ShownTitle, Title, Titles, options};
use crate::platform::environment::Environment;

pub const PLAN: &str = "plan";
const AGENT: &str = "--agent";
/// With the time after it, the title that has opencode ask its model for a better one.
pub const UNTITLED: &str = "New session - ";

impl Modes for Opencode {
    fn asked_for(&self, args: &[String]) -> Option<Restriction> {
        (options::values(args, &[AGENT]).pop()? == PLAN).then_some(Restriction::Plan)
    }

    fn restrict(&self, program: &mut Program, _own: Option<Restriction>) -> Result<()> {
        program.args.retain(|arg| arg != "--auto");
        options::substitute(&mut program.args, &[AGENT], AGENT, PLAN);
        Ok(())
    }

    fn lift(&self, program: &mut Program, _native: &Native, _own: Restriction) -> Result<()> {
        if options::find(&program.args, &[AGENT]).is_none() {
            let config = config::merged(&program.env);
            options::add(
                &mut program.args,
                AGENT,
                config["default_agent"].as_str().unwrap_or("build"),
            );
        }
        Ok(())
    }

    fn avoid_plan_mode(&self, program: &mut Program) {
        self.drop_plan_request(&mut program.args);
        let is_chosen = options::find(&program.args, &[AGENT]).is_some();
        if !is_chosen && config::merged(&program.env)["default_agent"] == PLAN {
            options::add(&mut program.args, AGENT, "build");
        }
    }

    fn plan_approval_tool(&self) -> Option<&'static str> {
        Some("plan_exit")
    }

    fn plan_options(&self) -> &'static [&'static str] {
        &[AGENT]
    }

    fn way_out(&self) -> &'static str {
        "tab"
    }
}

impl Titles for Opencode {
    fn read(
        &self,
        _env: &Environment,
        native: &Native,
        before: Option<&str>,
    ) -> Option<ShownTitle> {
        let title = database::look_up(&native.path, &native.id)?.title?;
        (!title.starts_with(UNTITLED)).then(|| Title::following(before, title).into())
    }

    fn write(&self, _program: &Program, native: &Native, title: &Title) -> Result<()> {
        let schema = database::schema_of(native);
        schema.write(&native.path, |database| {
            let sql = format!("UPDATE {} SET title = ? WHERE id = ?", schema.sessions);
            Ok(database.execute(&sql, [&title.text, &native.id]).map(drop)?)
        })
    }
}
