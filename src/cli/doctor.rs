//! `tandem doctor`.

use anyhow::Result;
use owo_colors::Style;
use serde_json::json;

use super::args::DoctorArgs;
use super::context::Commands;
use super::output;
use crate::doctor::{self, Check, Section, Verdict};
use crate::platform::environment::Environment;
use crate::problem::Hint;
use crate::setup::{self, Share};
use crate::store::Session;

/// `doctor` from the command line, where the database is not open yet and may be too damaged to
/// open. Any failure is shown as a failed check. Returns the exit code.
pub fn run_unopened(
    env: Environment,
    open: impl FnOnce(Environment) -> Result<Commands>,
    named: Option<&str>,
    args: &DoctorArgs,
) -> Result<u8> {
    let set_aside = if args.repair { doctor::set_aside_if_corrupt(&env) } else { Ok(None) };
    let outcome = set_aside
        .and_then(|check| run(&open(env.clone())?, named, args, check.into_iter().collect()));
    match outcome {
        Err(error) if !output::is_closed_pipe(&error) => {
            let checks = [with_advice(Check::of("tandem", Err(error)), args)];
            if args.report {
                return print_report(&doctor::report(&env, None, None, &checks), args.format.json);
            }
            print(&checks, &[], None, args.format.json)
        }
        finished => finished,
    }
}

/// Adds to the `checks` made so far, and returns the exit code.
pub fn run(
    commands: &Commands,
    named: Option<&str>,
    args: &DoctorArgs,
    mut checks: Vec<Check>,
) -> Result<u8> {
    let client = &commands.client;
    if args.repair {
        checks.extend(doctor::recover_lost_sessions(client.installation())?);
    }
    let session = commands.find(named)?;
    let session = session.as_ref();
    if args.repair
        && let Some(session) = session
    {
        checks.extend(doctor::repair(&client.engine, session)?);
        checks.extend(doctor::repair_checkpoints(client.installation(), session));
    }
    if args.probe {
        output::say("probing on a scripted model, in a scratch home");
        let probed = doctor::probe(&client.engine, output::progress);
        checks.extend(probed.unwrap_or_else(|error| vec![Check::of("probe", Err(error))]));
    }
    if args.live {
        output::say("asking each harness's real model");
        checks.extend(doctor::live(client, session)?);
    }
    let mut all = doctor::examine(client, session)?;
    all.extend(checks);
    let all = Vec::from_iter(all.into_iter().map(|check| with_advice(check, args)));
    if args.report {
        return print_report(
            &doctor::report(client.env(), Some(client), session, &all),
            args.format.json,
        );
    }
    let setup =
        setup::compare(client.installation(), session.map_or(&client.env().cwd, Session::folder));
    print(&all, &setup, session, args.format.json)
}

/// Words the check's hints into its detail, except those that the user has just followed.
fn with_advice(mut check: Check, args: &DoctorArgs) -> Check {
    for hint in std::mem::take(&mut check.hints) {
        let is_spent = match hint {
            Hint::Repair { .. } => args.repair,
            Hint::Probe { .. } => args.probe,
            Hint::Other(_) => false,
        };
        if !is_spent {
            check.detail += &format!("; {hint}");
        }
    }
    check
}

/// The exit code is 0 even if checks have failed: making the report has succeeded.
fn print_report(sections: &[Section], json: bool) -> Result<u8> {
    if json {
        return output::json(&json!({ "sections": sections })).map(|()| 0);
    }
    for Section { name, lines } in sections.iter().filter(|section| !section.lines.is_empty()) {
        output::labelled(name, Style::new().bold(), "")?;
        lines.iter().try_for_each(|line| output::line(format!("  {line}")))?;
    }
    Ok(0)
}

fn print(checks: &[Check], setup: &[Share], session: Option<&Session>, json: bool) -> Result<u8> {
    let is_healthy = checks.iter().all(|check| check.status != Verdict::Failed);
    let exit_code = u8::from(!is_healthy);
    if json {
        output::json(
            &json!({ "ok": is_healthy, "session": session.map(|session| &session.id), "checks": checks, "setup": setup }),
        )?;
        return Ok(exit_code);
    }
    for check in checks {
        let (label, style) = match check.status {
            Verdict::Ok => ("ok      ", Style::new().green()),
            Verdict::Warning => ("warning ", Style::new().yellow()),
            Verdict::Failed => ("FAILED  ", Style::new().red().bold()),
        };
        output::labelled(label, style, &format!("{:<17} {}", check.name, check.detail))?;
    }
    if !setup.is_empty() {
        side_by_side(setup)?;
    }
    Ok(exit_code)
}

/// A table of counts with a column for each harness, and then the names of what each is lent or lacks.
fn side_by_side(setup: &[Share]) -> Result<()> {
    let row = |label: &str, cells: Vec<String>| {
        let cells: String = cells.iter().map(|cell| format!("{cell:<20}")).collect();
        output::labelled(&format!("{label:<18}"), Style::new().bold(), cells.trim_end())
    };
    output::line("")?;
    for (at, shares) in setup.chunk_by(|one, other| one.kind == other.kind).enumerate() {
        if at == 0 {
            row("your set-up", shares.iter().map(|share| share.harness.to_string()).collect())?;
        }
        let cell = |share: &Share| match (share.own.len(), share.lent.len()) {
            (0, 0) => "none".to_owned(),
            (own, 0) => format!("{own} own"),
            (0, lent) => format!("{lent} lent"),
            (own, lent) => format!("{own} own, {lent} lent"),
        };
        row(shares[0].kind, shares.iter().map(cell).collect())?;
    }
    for Share { kind, harness, lent, lacking, .. } in setup {
        for (verb, names) in [("is lent", lent), ("lacks", lacking)] {
            if !names.is_empty() {
                output::line(format!("{harness} {verb} {kind}: {}", names.join(", ")))?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::options::Format;
    use crate::problem::Problem;

    fn detail_after(repair: bool, probe: bool) -> String {
        let args = DoctorArgs {
            repair,
            probe,
            live: false,
            report: false,
            format: Format { json: false },
        };
        with_advice(Check::of("database", Err(Problem::rebuildable("torn").into())), &args).detail
    }

    #[test]
    fn a_repair_is_not_advised_after_a_repair() {
        assert_eq!(detail_after(true, false), "torn");
    }

    #[test]
    fn a_repair_is_still_advised_after_a_probe() {
        assert_eq!(detail_after(false, true), "torn; `tandem doctor --repair` rebuilds it");
    }
}
