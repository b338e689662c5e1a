//! What the operating system says about running harnesses.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use sysinfo::{ProcessRefreshKind as Fields, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::system::children;
pub use super::system::{lower_thread_priority, start_ticks, writers_of, written_files};

pub struct Process {
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub started: SystemTime,
}

pub fn is_alive(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

fn table(which: ProcessesToUpdate, fields: Fields) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, false, fields.without_tasks());
    Some(system)
}

fn table_of(pids: &[u32], fields: Fields) -> Option<System> {
    let pids: Vec<sysinfo::Pid> = pids.iter().copied().map(sysinfo::Pid::from_u32).collect();
    table(ProcessesToUpdate::Some(&pids), fields)
}

pub(super) fn all_where(fields: Fields, is_wanted: impl Fn(&sysinfo::Process) -> bool) -> Vec<u32> {
    let table = table(ProcessesToUpdate::All, fields);
    let all = table.iter().flat_map(|table| table.processes().values());
    all.filter(|&it| is_wanted(it)).map(|it| it.pid().as_u32()).collect()
}

pub fn describe(pid: u32) -> Option<Process> {
    let pid = sysinfo::Pid::from_u32(pid);
    let fields = Fields::nothing().with_cmd(UpdateKind::Always).with_cwd(UpdateKind::Always);
    let table = table(ProcessesToUpdate::Some(&[pid]), fields)?;
    table.process(pid).map(|process| Process {
        args: process.cmd().iter().map(|arg| arg.display().to_string()).collect(),
        cwd: process.cwd().map(Path::to_owned),
        started: SystemTime::UNIX_EPOCH + Duration::from_secs(process.start_time()),
    })
}

/// The processor time that these processes have used together.
pub fn processor_time(pids: &[u32]) -> Duration {
    let table = table_of(pids, Fields::nothing().with_cpu());
    let all = table.iter().flat_map(|table| table.processes().values());
    Duration::from_millis(all.map(|process| process.accumulated_cpu_time()).sum())
}

/// Those of these processes that still run. One that has ended exists until it is waited for, and in a
/// container nobody may wait for an orphan.
pub fn still_running(pids: &[u32]) -> Vec<u32> {
    let table = table_of(pids, Fields::nothing());
    let all = table.iter().flat_map(|table| table.processes().values());
    all.filter(|it| it.status() != ProcessStatus::Zombie).map(|it| it.pid().as_u32()).collect()
}

#[allow(unsafe_code)]
pub fn in_group(group: Pid) -> Vec<u32> {
    let is_member = |process: &sysinfo::Process| {
        // SAFETY: the call takes and returns plain numbers. rustix's own cannot return the group 0, which
        // the kernel's threads are in.
        let found = unsafe { libc::getpgid(process.pid().as_u32().cast_signed()) };
        found == group.as_raw_pid()
    };
    all_where(Fields::nothing(), is_member)
}

/// The processes that started with `NAME=value` in their environment.
pub fn with_variable(setting: &str) -> Vec<u32> {
    let fields = Fields::nothing().with_environ(UpdateKind::Always);
    all_where(fields, |process| process.environ().iter().any(|one| one == setting))
}

/// The value of an environment variable when a process started.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    let pid = sysinfo::Pid::from_u32(pid);
    let fields = Fields::nothing().with_environ(UpdateKind::Always);
    let table = table(ProcessesToUpdate::Some(&[pid]), fields)?;
    let mut settings = table.process(pid)?.environ().iter();
    settings.find_map(|it| Some(it.to_str()?.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

/// The processes that go by this name.
pub fn called(name: &str) -> Vec<u32> {
    let is_called = |process: &sysinfo::Process| process.cmd().first().is_some_and(|it| it == name);
    all_where(Fields::nothing().with_cmd(UpdateKind::Always), is_called)
}

/// The processes whose arguments satisfy `is_wanted`. The first argument is the program's name.
pub fn with_args(is_wanted: fn(&[String]) -> bool) -> Vec<u32> {
    all_where(Fields::nothing().with_cmd(UpdateKind::Always), |process| {
        is_wanted(&Vec::from_iter(process.cmd().iter().map(|arg| arg.display().to_string())))
    })
}

/// The processes whose arguments end in these.
pub fn with_last_args(last: &[OsString]) -> Vec<u32> {
    all_where(Fields::nothing().with_cmd(UpdateKind::Always), |process| {
        process.cmd().ends_with(last)
    })
}

/// Sends a process SIGHUP, as the closing of its terminal would.
pub fn hang_up(pid: u32) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        // The process may have ended meanwhile.
        let _ = kill_process(pid, Signal::HUP);
    }
}

/// `pid` and its descendants down to `depth` generations, oldest generation first.
pub fn family(pid: u32, depth: usize) -> Vec<u32> {
    let next = |parents: &Vec<u32>| Some(parents.iter().copied().flat_map(children).collect());
    std::iter::successors(Some(vec![pid]), next).take(depth + 1).flatten().collect()
}
