//! What the operating system says about running harnesses.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use sysinfo::{ProcessRefreshKind as Fields, ProcessesToUpdate, System, UpdateKind};

pub use open_files::{writers_of, written_files};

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

fn all_where(fields: Fields, is_wanted: impl Fn(&sysinfo::Process) -> bool) -> Vec<u32> {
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

/// The processes that started with `NAME=value` in their environment.
pub fn with_variable(setting: &str) -> Vec<u32> {
    let fields = Fields::nothing().with_environ(UpdateKind::Always);
    all_where(fields, |process| process.environ().iter().any(|one| one == setting))
}

/// `pid` and its descendants down to `depth` generations, oldest generation first.
pub fn family(pid: u32, depth: usize) -> Vec<u32> {
    let next = |parents: &Vec<u32>| Some(parents.iter().copied().flat_map(children).collect());
    std::iter::successors(Some(vec![pid]), next).take(depth + 1).flatten().collect()
}

/// Most Linux kernels list them, which spares reading the whole table several times a second.
fn children(pid: u32) -> Vec<u32> {
    if !Path::new("/proc/thread-self/children").exists() {
        return all_where(Fields::nothing(), |it| it.parent().is_some_and(|it| it.as_u32() == pid));
    }
    let lists = super::entries(format!("/proc/{pid}/task"))
        .filter_map(|task| std::fs::read_to_string(task.join("children")).ok());
    lists.collect::<String>().split(' ').filter_map(|child| child.parse().ok()).collect()
}

/// Tells a process from a later one with the same id: in Linux's clock ticks, as harnesses note it.
pub fn start_time(pid: u32) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(19).map(str::to_owned)
}

/// Lets keystrokes and the harness go first, and leaves them a core: a thread with a low priority
/// still finishes its time slice. Only Linux has these settings for each thread.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    if let (Ok(_), Ok(mut cores)) =
        (rustix::process::nice(10), rustix::thread::sched_getaffinity(None))
        && cores.count() > 1
    {
        let last = (0..rustix::thread::CpuSet::MAX_CPU).rfind(|&core| cores.is_set(core));
        cores.unset(last.unwrap_or_default());
        let _ = rustix::thread::sched_setaffinity(None, &cores);
    }
}

#[cfg(target_os = "linux")]
mod open_files {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::{Path, PathBuf};
    use crate::platform::entries;

    fn is_for_writing(descriptor: &Path) -> bool {
        descriptor.symlink_metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
    }

    /// The files that it has open for writing.
    pub fn written_files(pid: u32) -> Vec<PathBuf> {
        let target = |link: PathBuf| {
            // A number can be closed and given to another file between two looks.
            let file = fs::read_link(&link).ok()?;
            (is_for_writing(&link) && fs::read_link(&link).ok()? == file).then_some(file)
        };
        entries(format!("/proc/{pid}/fd")).filter_map(target).collect()
    }

    /// The other processes that have `file` open for writing.
    pub fn writers_of(file: &Path) -> Vec<u32> {
        let Ok(file) = file.canonicalize() else { return Vec::new() };
        let writes = |link: PathBuf| {
            fs::read_link(&link).is_ok_and(|target| target == file) && is_for_writing(&link)
        };
        entries("/proc")
            .filter_map(|path| path.file_name()?.to_str()?.parse::<u32>().ok())
            .filter(|&pid| pid != std::process::id())
            .filter(|pid| entries(format!("/proc/{pid}/fd")).any(writes))
            .collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod open_files {
    use std::process::{Command, Stdio};

    use super::{Path, PathBuf};

    fn output_of(command: &mut Command) -> String {
        let output = command.stdin(Stdio::null()).output().map(|output| output.stdout);
        String::from_utf8_lossy(&output.unwrap_or_default()).into_owned()
    }

    /// The files that it has open for writing.
    pub fn written_files(pid: u32) -> Vec<PathBuf> {
        let listed = output_of(Command::new("lsof").args(["-nP", "-Fan", "-p", &pid.to_string()]));
        let pairs = listed.lines().zip(listed.lines().skip(1));
        let written = pairs.filter(|(access, _)| matches!(*access, "aw" | "au"));
        written.filter_map(|(_, name)| name.strip_prefix('n')).map(PathBuf::from).collect()
    }

    /// The other processes that have `file` open for writing.
    pub fn writers_of(file: &Path) -> Vec<u32> {
        let listed = output_of(Command::new("lsof").args(["-nP", "-Fpa", "--"]).arg(file));
        let mut process = None;
        let writers = listed.lines().filter_map(|line| {
            if let Some(pid) = line.strip_prefix('p') {
                process = pid.parse().ok().filter(|&pid| pid != std::process::id());
            }
            process.filter(|_| matches!(line, "aw" | "au"))
        });
        writers.collect()
    }
}
