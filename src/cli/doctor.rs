//! `tandem doctor` and `tandem quarantine`.

use anyhow::{Result, ensure};
use owo_colors::Style;
use serde_json::json;

use super::args::{DoctorArgs, QuarantineAction};
use super::context::Commands;
use super::output::{self, counted, local_time};
use crate::doctor::{self, Check, Section, Verdict};
use crate::host::Host;
use crate::platform::environment::Environment;
use crate::problem::Hint;
use crate::setup::{self, Share};
use crate::store::Quarantined;
use crate::store::Session;
use crate::sync;

/// Looks at the database before anything relies on it. Returns the exit code.
pub fn run_unopened(
    env: Environment,
    open: impl FnOnce(Environment) -> Result<Commands>,
    named: Option<&str>,
    args: &DoctorArgs,
) -> Result<u8> {
    let set_aside = if args.repair { doctor::set_aside_if_corrupt(&env) } else { Ok(None) };
    match set_aside
        .and_then(|check| run(&open(env.clone())?, named, args, check.into_iter().collect()))
    {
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
    let host = &commands.host;
    if args.repair {
        checks.extend(doctor::recover_lost_sessions(host)?);
    }
    let session = commands.find(named)?;
    let session = session.as_ref();
    if let Some(session) = session.filter(|_| args.repair) {
        checks.extend(doctor::repair(host, session)?);
        checks.extend(doctor::repair_checkpoints(host, session));
    }
    if args.probe {
        output::say("probing on a scripted model, in a scratch home");
        let probed = doctor::probe(host, output::progress);
        checks.extend(probed.unwrap_or_else(|error| vec![Check::of("probe", Err(error))]));
    }
    if args.live {
        output::say("asking each harness's real model");
        checks.extend(doctor::live(host, session)?);
    }
    let mut all = doctor::examine(host, session)?;
    all.extend(checks);
    let all = Vec::from_iter(all.into_iter().map(|check| with_advice(check, args)));
    if args.report {
        return print_report(
            &doctor::report(&host.env, Some(host), session, &all),
            args.format.json,
        );
    }
    let setup = setup::compare(host, session.map_or(&host.env.cwd, Session::folder));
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

/// A report has done its work whatever it tells of.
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
    if json {
        output::json(
            &json!({ "ok": is_healthy, "session": session.map(|session| &session.id), "checks": checks, "setup": setup }),
        )?;
    }
    for check in checks.iter().filter(|_| !json) {
        let (label, style) = match check.status {
            Verdict::Ok => ("ok      ", Style::new().green()),
            Verdict::Warning => ("warning ", Style::new().yellow()),
            Verdict::Failed => ("FAILED  ", Style::new().red().bold()),
        };
        output::labelled(label, style, &format!("{:<17} {}", check.name, check.detail))?;
    }
    if !json && !setup.is_empty() {
        side_by_side(setup)?;
    }
    Ok(u8::from(!is_healthy))
}

/// A column for each harness. What does not fit there follows by name.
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

pub fn quarantine(
    host: &Host,
    session: &Session,
    action: Option<QuarantineAction>,
    json: bool,
) -> Result<()> {
    sync::catch_up_journal(host, &session.id).iter().for_each(|problem| output::warn(problem));
    let mut records = host.store.quarantined(&session.id)?;
    match action.unwrap_or(QuarantineAction::List) {
        QuarantineAction::List if json => output::json(&records),
        QuarantineAction::List | QuarantineAction::Show { id: None }
            if records.is_empty() && !json =>
        {
            output::line("the quarantine is empty")
        }
        QuarantineAction::List => records.iter().try_for_each(|record| {
            let (at, Quarantined { participant, turn, reason, .. }) =
                (local_time(record.at), record);
            let about = format!("  {at}  {participant}, turn {turn}: {reason}");
            output::labelled(&record.id.to_string(), Style::new().bold(), &about)
        }),
        QuarantineAction::Show { id } => {
            records.retain(|record| id.is_none_or(|id| id == record.id));
            ensure!(
                id.is_none() || !records.is_empty(),
                "there is no such record; `tandem quarantine list` has their numbers"
            );
            let mut shown = Vec::new();
            for record in records {
                let sealed = host.store.quarantined_bytes(session, &record)?;
                let bytes = sealed.map(|it| host.gate().bytes(it, host.reader)).transpose()?;
                if json {
                    shown.push(json!({ "record": record, "raw": bytes.as_deref().map(String::from_utf8_lossy) }));
                } else if let Some(bytes) = bytes {
                    output::verbatim(&bytes)?;
                } else {
                    let (path, offset) =
                        (record.path.unwrap_or_default(), record.offset.unwrap_or_default());
                    output::line(format!(
                        "too big to copy: {} bytes from byte {offset} of {path}",
                        record.length
                    ))?;
                }
            }
            if json { output::json(&shown) } else { Ok(()) }
        }
        QuarantineAction::Retry => {
            super::views::problems(&sync::retry_quarantine(host, session)?.complete()?);
            let remaining = host.store.quarantine_count(&session.id)?;
            let translated = (records.len() as u64).saturating_sub(remaining);
            if json {
                return output::json(&json!({ "translated": translated, "remaining": remaining }));
            }
            output::line(format!(
                "{} translated, {remaining} still in quarantine",
                counted(translated, "record")
            ))
        }
    }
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
