//! Tells whether a running opencode has a session open. It keeps no lock and no registry.

use std::path::Path;

use super::database::{self, Session};
use super::decode;
use super::rows::Rows;
use crate::harness::processes::{self, Process};
use crate::harness::{Holder, Instance, Native, instances, options};

pub fn of(native: &Native) -> Option<Holder> {
    let holds =
        |&pid: &u32| processes::describe(pid).is_some_and(|process| holds(&process, native));
    let pid = processes::writers_of(&native.path).into_iter().find(holds)?;
    Some(Holder { who: format!("opencode (process {pid})"), said: None })
}

/// The interfaces in the session's folder. A server reads the database anew for each turn.
pub fn instances(native: &Native) -> Vec<Instance> {
    let Some(session) = database::look_up(&native.path, &native.id) else { return Vec::new() };
    instances::near(&session.directory, &native.id, |args| {
        names_opencode(args) && args.get(1).is_none_or(|command| command != "serve")
    })
}

pub fn is_opencode(process: &Process) -> bool {
    names_opencode(&process.args)
}

fn names_opencode(args: &[String]) -> bool {
    let program = args.first().and_then(|program| Path::new(program).file_name());
    program.is_some_and(|name| name.to_string_lossy().contains("opencode"))
}

fn holds(process: &Process, native: &Native) -> bool {
    if !is_opencode(process) {
        return false;
    }
    let named = options::values(&process.args, &["-s", "--session"]);
    if !named.is_empty() && !process.args.iter().any(|arg| arg == "--fork") {
        return named.contains(&native.id);
    }
    let Some(session) = database::look_up(&native.path, &native.id) else { return false };
    process.cwd.as_ref().is_none_or(|cwd| *cwd == session.directory)
        && (is_at_work(process, native, &session) || has_arrived(process, native, &session))
}

/// A turn that has begun since the process started is unfinished.
fn is_at_work(process: &Process, native: &Native, session: &Session) -> bool {
    let is_unfinished = |database: &_| {
        let rows = Rows { database, session: &native.id };
        let last = rows.message(&rows.place_before(i64::MAX, "")?.id)?;
        Ok(match last {
            Some(last) if last.data["role"] == "user" => {
                rows.parts(&last.id, 0, 1)?.iter().all(|part| part.label().is_none())
            }
            last => last.is_some_and(|last| !decode::is_completed(&last)),
        })
    };
    session.modified >= process.started
        && matches!(database::read(&native.path, is_unfinished), Ok(Some(true)))
}

/// The process continued the folder's latest session, or has made it.
fn has_arrived(process: &Process, native: &Native, session: &Session) -> bool {
    let continues = process.args.iter().any(|arg| arg == "-c" || arg == "--continue");
    let may_have_made = session.created >= process.started && !session.is_tandems;
    (continues || may_have_made)
        && database::list(&native.path, Some(&session.directory)).first() == Some(native)
}
