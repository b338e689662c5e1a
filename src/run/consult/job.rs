//! Runs a colleague's process, and can end it with everything that it has started.
//!
//! It stays in tandem's process group, so a client that kills that group takes it along.

use std::collections::BTreeSet;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::platform::processes::{family, with_variable};
use crate::terminal::{Ended, exit_code};

/// A variable that all the job's descendants inherit, so that even an orphan can be found and ended.
const MARK: &str = "TANDEM_CALL";
const GENERATIONS: usize = 64;
/// The time that a harness gets to save its session.
const GRACE: Duration = Duration::from_secs(1);

/// `watch` is called over and over, and must pause. If it fails, the job is ended, as it is once
/// `should_end` says so.
pub fn run(
    mut command: Command,
    mut watch: impl FnMut() -> Result<()>,
    should_end: &mut dyn FnMut() -> bool,
) -> Result<Ended> {
    let mark = uuid::Uuid::new_v4().to_string();
    let program = command.get_program().to_owned();
    let child = command.env(MARK, &mark).spawn();
    let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Ended { code: exit_code(status), terminated: false, interrupted: false });
        }
        let watched = watch();
        if watched.is_err() || should_end() {
            end(&mut child, &format!("{MARK}={mark}"));
        }
        watched?;
    }
}

fn end(child: &mut Child, mark: &str) {
    let members = |roots: &BTreeSet<u32>| -> BTreeSet<u32> {
        let descendants = roots.iter().flat_map(|&root| family(root, GENERATIONS));
        descendants.chain(with_variable(mark)).collect()
    };
    let tree = members(&BTreeSet::from([child.id()]));
    signal(&tree, Signal::TERM);
    let deadline = Instant::now() + GRACE;
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    signal(&members(&tree), Signal::KILL);
    let _ = child.wait();
}

fn signal(processes: &BTreeSet<u32>, signal: Signal) {
    for pid in processes.iter().filter_map(|&pid| Pid::from_raw(pid.try_into().ok()?)) {
        let _ = kill_process(pid, signal);
    }
}
