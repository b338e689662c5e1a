//! Copilot's plan mode, and a session's name.

use anyhow::{Context, Result};
use jiff::Timestamp;
use yaml_rust2::{Yaml, YamlEmitter};

use super::{Copilot, storage};
use crate::harness::{
    Modes, Native, Program, Restriction, ShownTitle, Title, TitleSource, Titles, native_time,
    options,
};
use crate::platform::environment::Environment;
use crate::platform::private;

const MODE: &str = "--mode";
pub const SHORT_FORMS: [&str; 2] = ["--plan", "--autopilot"];

impl Modes for Copilot {
    /// Together with autopilot, it approves its own plan.
    fn asked_for(&self, args: &[String]) -> Option<Restriction> {
        let mode = options::values(args, &[MODE]).pop();
        let plans = mode.map_or(options::find(args, &["--plan"]).is_some(), |mode| mode == "plan");
        plans.then_some(Restriction::Plan)
    }

    fn restrict(&self, program: &mut Program, _own: Option<Restriction>) -> Result<()> {
        options::remove_switches(&mut program.args, &SHORT_FORMS);
        options::substitute(&mut program.args, &[MODE], MODE, "plan");
        Ok(())
    }

    fn lift(&self, program: &mut Program, _native: &Native, _own: Restriction) -> Result<()> {
        if options::find(&program.args, &[MODE, SHORT_FORMS[0], SHORT_FORMS[1]]).is_none() {
            options::add(&mut program.args, MODE, "interactive");
        }
        Ok(())
    }

    fn plan_approval_tool(&self) -> Option<&'static str> {
        Some("exit_plan_mode")
    }

    fn plan_options(&self) -> &'static [&'static str] {
        &[MODE]
    }

    fn way_out(&self) -> &'static str {
        "shift+tab"
    }
}

impl Titles for Copilot {
    fn read(
        &self,
        _env: &Environment,
        native: &Native,
        _before: Option<&str>,
    ) -> Option<ShownTitle> {
        let workspace = storage::workspace(&native.path)?;
        let is_users = workspace["user_named"].as_bool() == Some(true);
        let source = if is_users { TitleSource::User } else { TitleSource::Model };
        Some(Title { text: workspace["name"].as_str()?.to_owned(), source }.into())
    }

    fn wants(&self, native: &Native, _title: &Title) -> bool {
        native.path.exists()
    }

    fn write(&self, program: &Program, native: &Native, title: &Title) -> Result<()> {
        let (path, text) =
            (storage::workspace_file(&native.path), |it: &str| Yaml::String(it.to_owned()));
        let mut fields = match path.exists() {
            true => storage::workspace(&native.path)
                .and_then(Yaml::into_hash)
                .context("it is not YAML")?,
            false => {
                let (now, cwd) = (native_time(Timestamp::now()), program.env.cwd.to_string_lossy());
                let fields = [
                    ("id", &*native.id),
                    ("cwd", &cwd),
                    ("created_at", &now),
                    ("updated_at", &now),
                ];
                fields.into_iter().map(|(name, value)| (text(name), text(value))).collect()
            }
        };
        fields.replace(text("name"), text(&title.text));
        fields.replace(text("user_named"), Yaml::Boolean(title.source == TitleSource::User));
        let mut written = String::new();
        YamlEmitter::new(&mut written).dump(&Yaml::Hash(fields))?;
        private::replace(&path, &format!("{}\n", written.trim_start_matches("---\n")))
    }
}
