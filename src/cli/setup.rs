//! `sync-memory`, `sync-mcp` and `config`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::context::Commands;
use super::options::{Format, participant_name};
use super::output::{self, counted};
use crate::access::Roster;
use crate::access::rules;
use crate::installation;
use crate::installation::Installation;
use crate::problem::Problem;
use crate::session::Client;
use crate::setup::{self, McpPlan, Skipped};
use crate::store::{Provenance, Session};

#[derive(Args)]
pub struct SyncMemoryArgs {
    /// Keep this harness's block, and overwrite the edits in the others
    #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
    from: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct SyncMcpArgs {
    /// Add the servers without asking
    #[arg(short, long)]
    yes: bool,
    /// Show the plan and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub fn keep_in_step(installation: &Installation, session: &Session) {
    setup::keep_in_step(installation, session.folder())
        .iter()
        .for_each(|sentence| output::say(sentence));
}

pub fn sync_memory(commands: &Commands, named: Option<&str>, args: &SyncMemoryArgs) -> Result<()> {
    let client = &commands.client;
    let cwd = if commands.is_chosen(named) {
        commands.session(named)?.folder().to_owned()
    } else {
        client.env().cwd.clone()
    };
    let report = setup::share_memory(
        client.installation(),
        &cwd,
        client.store().participant_if_named(args.from.as_deref())?,
    );
    if args.format.json {
        output::json(&report)?;
    }
    ensure!(!report.is_blocked(), "{}", report.messages.join("\n"));
    if args.format.json { Ok(()) } else { report.messages.iter().try_for_each(output::line) }
}

pub fn sync_mcp(installation: &Installation, args: &SyncMcpArgs) -> Result<()> {
    let mut plan = setup::plan_mcp(installation)?;
    let will_ask = !args.yes && !args.dry_run && output::is_interactive();
    if !args.format.json {
        describe(&plan).iter().try_for_each(output::line)?;
    } else if will_ask {
        describe(&plan).iter().for_each(|line| output::say(line));
    }
    plan.warnings.iter().for_each(|warning| output::warn(warning));
    let has_work = !args.dry_run && !plan.additions.is_empty();
    let outcome =
        if has_work { confirm_and_apply(installation, &mut plan, args.yes) } else { Ok(()) };
    if args.format.json {
        output::json(&plan)?;
    } else {
        for addition in plan.additions.iter().filter(|addition| addition.written) {
            output::line(format!("added {} to {}", addition.route.name, addition.file.display()))?;
        }
    }
    outcome
}

fn confirm_and_apply(
    installation: &Installation,
    plan: &mut McpPlan,
    is_confirmed: bool,
) -> Result<()> {
    if !is_confirmed {
        ensure!(
            output::is_interactive(),
            "nothing was added: with no terminal to ask on, give --yes"
        );
        let question = format!("add {}? [y/N] ", counted(plan.additions.len() as u64, "server"));
        let answer = output::ask(&question)?.unwrap_or_default().to_lowercase();
        ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was added");
    }
    setup::apply_mcp(installation, plan)?;
    let unwritten = plan.additions.iter().filter(|addition| !addition.written);
    let names: Vec<&str> = unwritten.map(|addition| addition.route.name.as_str()).collect();
    if !names.is_empty() {
        let names = names.join(", ");
        bail!(
            Problem::busy(format!("not added, as the settings changed after the plan: {names}"))
                .advise("run sync-mcp again")
        );
    }
    Ok(())
}

fn describe(plan: &McpPlan) -> Vec<String> {
    let mut lines = Vec::new();
    for addition in &plan.additions {
        let route = &addition.route;
        lines.push(format!("add {} ({} to {})", route.name, route.from, route.to));
        lines.extend(addition.server.lines().iter().map(|line| format!("    {line}")));
        if !addition.left_out.is_empty() {
            lines.push(format!("    without {}", addition.left_out.join(", ")));
        }
    }
    for Skipped { route, reason } in &plan.skipped {
        lines.push(format!("skip {} ({} to {}): {reason}", route.name, route.from, route.to));
    }
    if !plan.shared.is_empty() {
        lines.push(format!("shared already: {}", plan.shared.join(", ")));
    }
    if plan.additions.is_empty() {
        lines.push("nothing to add".to_owned());
    }
    lines
}

#[derive(Serialize)]
struct Setting {
    key: String,
    value: Value,
    /// The line of the configuration file that sets it; `None` for a default.
    line: Option<usize>,
}

pub fn config(client: &Client, format: Format) -> Result<()> {
    let config = client.config();
    let file = installation::config_path(client.env());
    let rule = rules::rules_for(client.env(), config, &client.env().cwd).pop();
    let who = rule
        .map_or_else(|| "harnesses".to_owned(), |it| format!("projects.{}.harnesses", it.folder));
    let mut settings = Vec::new();
    let expected = Roster::here(client.installation()).expected(client.store())?;
    for (key, value) in [(who, json!(expected))].into_iter().chain(config.settings()) {
        let line = config.lines.iter().find(|(set, _)| *set == key).map(|(_, line)| *line);
        // A value in which the gate masks anything, such as an API key among arguments, is left out
        // whole.
        let text = value.to_string();
        let is_whole = client.show(Provenance::UNCONFINED.note(&text))? == text;
        settings.push(Setting { key, value: if is_whole { value } else { json!("…") }, line });
    }
    if format.json {
        return output::json(
            &json!({ "file": file, "settings": settings, "warnings": config.warnings }),
        );
    }
    output::line(format!(
        "# {}{}",
        file.display(),
        if file.exists() { "" } else { " (no such file)" }
    ))?;
    for Setting { key, value, line } in settings.into_iter().filter(|it| !it.value.is_null()) {
        let source = line.map_or_else(|| "default".to_owned(), |line| format!("line {line}"));
        output::line(format!("{:<48} # {source}", format!("{key} = {value}")))?;
    }
    Ok(())
}
