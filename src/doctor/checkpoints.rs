//! Checks what `undo` relies on.

use anyhow::Result;

use super::{Check, Verdict};
use crate::checkpoint::{self, MOST_BYTES};
use crate::installation::Installation;
use crate::problem::{Hint, Problem};
use crate::session;
use crate::store::Session;

const NAME: &str = "checkpoints";

pub fn examine(installation: &Installation, session: &Session) -> Result<Vec<Check>> {
    let megabytes = checkpoint::bytes_on_disk(&installation.env) as f64 / f64::from(1 << 20);
    let size = format!("{megabytes:.1} MiB for all sessions, of at most {} GiB", MOST_BYTES >> 30);
    let store = match checkpoint::why_off(installation) {
        Some(why) => Check::ok(NAME, format!("none are taken, since {why}; {size}")),
        None => match checkpoint::check_stores(installation, &session.id) {
            Ok(()) => Check::ok(NAME, size),
            Err(why) => {
                let repair = Hint::Repair { effect: "makes it anew" };
                let problem = Problem::damaged(format!("{why:#}")).with_hint(repair);
                Check::of_problem(NAME, problem)
            }
        },
    };
    let mut checks = vec![store];
    if let Some(advice) = session::unfinished_undo(&installation.store, session)? {
        checks.push(Check::new("undo", Verdict::Failed, advice));
    }
    Ok(checks)
}

/// `None` if there was nothing to mend.
pub fn repair_checkpoints(installation: &Installation, session: &Session) -> Option<Check> {
    if checkpoint::why_off(installation).is_some() {
        return None;
    }
    let done = "their store was damaged, and has been made anew; what is whole of the old one is still used";
    match checkpoint::mend_stores(installation, &session.id) {
        Ok(was_damaged) => was_damaged.then(|| Check::ok(NAME, done)),
        Err(error) => Some(Check::of(NAME, Err(error))),
    }
}
