//! Checks an installation and a session, and mends what it can.

mod adapters;
mod checkpoints;
mod editor;
mod probe;
mod recovery;
mod replica;
mod report;
mod shape;

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use crate::access::Roster;
use crate::conversation::headline;
use crate::harness::Program;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::problem::{self, Hint, Kind, Problem};
use crate::programs;
use crate::run;
use crate::session;
use crate::session::Client;
use crate::store::Session;
use crate::store::Store;
pub use checkpoints::repair_checkpoints;
pub use probe::probe;
pub use recovery::{recover_lost_sessions, set_aside_if_corrupt};
#[cfg(test)]
pub use replica::examine as examine_replica;
pub use replica::repair;
pub use report::{Section, report};

/// The bytes that one batch of a sync can add to the database, its log and a native session.
const ROOM: u64 = 16 << 20;

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub status: Verdict,
    pub detail: String,
    /// What to do next. The front end adds to `detail` those that are still worth trying.
    #[serde(skip)]
    pub hints: Vec<Hint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    Warning,
    Failed,
}

impl Check {
    pub fn new(name: impl Into<String>, status: Verdict, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status, detail: detail.into(), hints: Vec::new() }
    }

    pub fn ok(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::new(name, Verdict::Ok, detail)
    }

    pub fn of(name: impl Into<String>, result: Result<String>) -> Self {
        match result {
            Ok(detail) => Self::ok(name, detail),
            Err(error) => {
                let (detail, hints) = problem::split_hints(&error);
                Self { name: name.into(), status: Verdict::Failed, detail, hints }
            }
        }
    }

    fn of_problem(name: impl Into<String>, problem: Problem) -> Self {
        let status = match problem.kind {
            Kind::Untested => Verdict::Warning,
            _ => Verdict::Failed,
        };
        Self { name: name.into(), status, detail: problem.cause, hints: problem.hints }
    }
}

/// Changes no native session, so that damage is reported and not quietly mended.
pub fn examine(client: &Client, session: Option<&Session>) -> Result<Vec<Check>> {
    let mut checks = vec![Check::of("database", database(client.store()))];
    checks.extend(full_disks(client.store(), session)?);
    checks.extend(
        client.config().warnings.iter().map(|it| Check::new("configuration", Verdict::Warning, it)),
    );
    // Every program is asked for its version again. If this write fails, the database's check says why.
    let _ = client.store().forget_detected();
    let roster = Roster::of_or_here(client.installation(), session)?;
    checks.extend(
        roster.participants().into_iter().map(|participant| program(client.store(), participant)),
    );
    checks.extend(roster.participants().into_iter().filter_map(adapters::examine));
    for participant in roster.uninvited() {
        let detail = "installed; it takes part once you switch to it, or name it in `harnesses`";
        checks.push(Check::ok(participant.name(), detail));
    }
    let absences = session::absences(client, session)?.into_iter();
    checks.extend(absences.map(|warning| Check::new("harnesses", Verdict::Warning, warning)));
    if let Err(why) = session::ensure_any(client.installation()) {
        checks.push(Check::of("harnesses", Err(why)));
    }
    if let Some(lack) = session::lack_of_second(client.installation()) {
        checks.push(Check::new("harnesses", Verdict::Warning, lack.to_string()));
    }
    checks.extend(match session {
        Some(session) => examine_session(client, session)?,
        None => lost_sessions(client.installation())?,
    });
    Ok(checks)
}

/// A failed check for each of this folder's sessions that the database lacks.
fn lost_sessions(installation: &Installation) -> Result<Vec<Check>> {
    let check = |id| {
        let repair = Hint::Repair { effect: "recovers it" };
        let lost = Problem::missing("the database has lost it").with_hint(repair);
        Check::of_problem(format!("session {id}"), lost)
    };
    Ok(recovery::lost_here(installation)?.into_iter().map(check).collect())
}

fn examine_session(client: &Client, session: &Session) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    if !session.folder().is_dir() {
        let gone = Problem::missing(format!("{} is gone", session.cwd.display()));
        checks.push(Check::of_problem("project", gone.advise("`tandem move` follows it")));
    }
    checks.extend(
        Roster::of(client.installation(), session)?
            .participants()
            .into_iter()
            .map(|it| replica::examine_with_program(client, session, it)),
    );
    checks.extend(checkpoints::examine(client.installation(), session)?);
    let count = client.store().quarantine_count(&session.id)?;
    let advice = format!("{count} record(s); see `tandem quarantine`");
    checks.push(match count {
        0 => Check::ok("quarantine", "empty"),
        _ => Check::new("quarantine", Verdict::Warning, advice),
    });
    Ok(checks)
}

fn database(store: &Store) -> Result<String> {
    let path = store.path().display();
    match store.faults()?.first() {
        Some(fault) => {
            bail!(Problem::rebuildable(format!("{path} is damaged ({})", headline(fault, 80))))
        }
        None => Ok(path.to_string()),
    }
}

/// A failed check for each folder that a sync writes to, and that has no room.
fn full_disks(store: &Store, session: Option<&Session>) -> Result<Vec<Check>> {
    let replicas = session.map(|session| store.current_replicas(session.conversation));
    let natives = replicas.transpose()?.unwrap_or_default();
    let files = natives.iter().map(|replica| &*replica.native.path).chain([store.path()]);
    let folders = files.filter_map(|file| file.ancestors().find(|folder| folder.is_dir()));
    let try_writing = |folder: &Path| {
        let written = tempfile::tempfile_in(folder).and_then(|file| {
            file.set_len(ROOM)?;
            let disk = rustix::fs::fstatvfs(file)?;
            let is_full = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < ROOM;
            if is_full { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        });
        let path = folder.display();
        let advice = format!("cannot write to {path}; free some space, and check its permissions");
        Some(Check::of("disk", Err(written.context(advice).err()?)))
    };
    Ok(folders.filter_map(try_writing).collect())
}

fn program(store: &Store, participant: Participant) -> Check {
    let check = |program: Program| {
        if let Some(warning) = programs::version_warning(store, participant, &program)? {
            return Ok(Check::of_problem(participant.name(), warning));
        }
        let version = program.version.map(|version| version.to_string()).unwrap_or_default();
        Ok(Check::ok(participant.name(), format!("{version} at {}", program.path.display())))
    };
    programs::find(store, participant)
        .and_then(check)
        .unwrap_or_else(|why| Check::of(participant.name(), Err(why)))
}

/// Makes one small call to each harness's real model.
pub fn live(client: &Client, session: Option<&Session>) -> Result<Vec<Check>> {
    let ask_each = |session: &Session| {
        let ask = |participant: Participant| {
            let answer =
                run::check_live(client, session, participant).and_then(|it| client.show(it));
            Check::of(
                format!("{participant} live"),
                answer.map(|answer| format!("answered: {}", headline(&answer, 60))),
            )
        };
        Roster::here(client.installation()).participants().into_iter().map(ask).collect()
    };
    match session {
        Some(session) => Ok(ask_each(session)),
        None => session::with_empty_session(client, ask_each),
    }
}
