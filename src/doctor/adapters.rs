//! Checks the adapters by which the harnesses run behind an editor.

use super::{Check, Verdict};
use crate::adapters;
use crate::participant::Participant;
use crate::problem::{Hint, Kind, Problem};

/// `None` if the harness is its own adapter, or if the user has none for it and so no use for one.
pub fn examine(participant: Participant) -> Option<Check> {
    let name = format!("{participant} adapter");
    let is_configured = !participant.config.acp.is_empty();
    let path = match adapters::find(participant) {
        Ok(adapter) => adapter.path,
        Err(error) => return is_configured.then(|| Check::of(name, Err(error))),
    };
    let Some(package) = adapters::package(participant) else {
        return is_configured.then(|| Check::ok(name, path.display().to_string()));
    };
    let Some(version) = adapters::version_of(&path, package) else {
        return Some(Check::ok(name, format!("{}, of no known version", path.display())));
    };
    if let Err(error) = adapters::ensure_node(&participant.env, package) {
        // The terminal works without it, and an editor may have another PATH.
        return Some(Check { status: Verdict::Warning, ..Check::of(name, Err(error)) });
    }
    let found = format!("{version} at {}", path.display());
    if version == package.version {
        return Some(Check::ok(name, found));
    }
    let untested = format!("{found}; tandem is tested with {}", package.version);
    let problem = Problem::new(Kind::Untested, untested);
    Some(Check::of_problem(name, problem.with_hint(Hint::Probe { effect: "tries it" })))
}
