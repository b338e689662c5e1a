//! What the operating system says about running harnesses.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

pub use system::{describe, start_time, with_variable, writers_of, written_files};

pub struct Process {
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub started: SystemTime,
}

pub fn is_alive(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

/// `pid` and its descendants down to `depth` generations, oldest generation first.
pub fn family(pid: u32, depth: usize) -> Vec<u32> {
    let mut family = vec![pid];
    let mut generation = 0..1;
    for _ in 0..depth {
        let children: Vec<u32> = family[generation.clone()]
            .iter()
            .flat_map(|&parent| system::children(parent))
            .collect();
        generation = family.len()..family.len() + children.len();
        family.extend(children);
    }
    family
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::{Duration, Path, PathBuf, Process, SystemTime};
    use crate::platform::entries;

    fn all_processes() -> impl Iterator<Item = u32> {
        entries("/proc").filter_map(|path| path.file_name()?.to_str()?.parse().ok())
    }

    /// A field of `/proc/PID/stat`, counted from the one after the program's name.
    fn stat_field(pid: u32, index: usize) -> Option<String> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(index).map(str::to_owned)
    }

    /// Tells a process from a later one with the same id.
    pub fn start_time(pid: u32) -> Option<String> {
        stat_field(pid, 19)
    }

    pub fn children(pid: u32) -> Vec<u32> {
        if !Path::new("/proc/thread-self/children").exists() {
            let parent = Some(pid.to_string());
            return all_processes().filter(|&other| stat_field(other, 1) == parent).collect();
        }
        let lists = entries(format!("/proc/{pid}/task"))
            .filter_map(|task| fs::read_to_string(task.join("children")).ok());
        lists.collect::<String>().split(' ').filter_map(|child| child.parse().ok()).collect()
    }

    /// The processes that started with `NAME=value` in their environment.
    pub fn with_variable(setting: &str) -> Vec<u32> {
        let has_it =
            |all: Vec<u8>| all.split(|&byte| byte == 0).any(|one| one == setting.as_bytes());
        all_processes()
            .filter(|pid| fs::read(format!("/proc/{pid}/environ")).is_ok_and(has_it))
            .collect()
    }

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

    pub fn describe(pid: u32) -> Option<Process> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let args = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let uptime: f64 =
            fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        let age = uptime - start_time(pid)?.parse::<f64>().ok()? / TICKS_PER_SECOND;
        Some(Process {
            args: String::from_utf8_lossy(&args).split('\0').map(str::to_owned).collect(),
            cwd: fs::read_link(format!("/proc/{pid}/cwd")).ok(),
            started: SystemTime::now() - Duration::try_from_secs_f64(age).unwrap_or_default(),
        })
    }

    /// The other processes that have `file` open for writing.
    pub fn writers_of(file: &Path) -> Vec<u32> {
        let Ok(file) = file.canonicalize() else { return Vec::new() };
        let writes = |link: PathBuf| {
            fs::read_link(&link).is_ok_and(|target| target == file) && is_for_writing(&link)
        };
        all_processes()
            .filter(|&pid| pid != std::process::id())
            .filter(|pid| entries(format!("/proc/{pid}/fd")).any(writes))
            .collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::process::{Command, Stdio};

    use super::{Duration, Path, PathBuf, Process, SystemTime};

    fn output_of(command: &mut Command) -> String {
        let output = command.stdin(Stdio::null()).output().map(|output| output.stdout);
        String::from_utf8_lossy(&output.unwrap_or_default()).into_owned()
    }

    pub fn with_variable(_setting: &str) -> Vec<u32> {
        Vec::new()
    }

    pub fn start_time(_pid: u32) -> Option<String> {
        None
    }

    pub fn children(pid: u32) -> Vec<u32> {
        let listed = output_of(Command::new("pgrep").args(["-P", &pid.to_string()]));
        listed.lines().filter_map(|child| child.parse().ok()).collect()
    }

    /// The files that it has open for writing.
    pub fn written_files(pid: u32) -> Vec<PathBuf> {
        let listed = output_of(Command::new("lsof").args(["-nP", "-Fan", "-p", &pid.to_string()]));
        let pairs = listed.lines().zip(listed.lines().skip(1));
        let written = pairs.filter(|(access, _)| matches!(*access, "aw" | "au"));
        written.filter_map(|(_, name)| name.strip_prefix('n')).map(PathBuf::from).collect()
    }

    pub fn describe(pid: u32) -> Option<Process> {
        let pid = pid.to_string();
        let listed = output_of(Command::new("ps").args(["-ww", "-o", "etime=,args=", "-p", &pid]));
        let mut words = listed.split_whitespace();
        // [[days-]hours:]minutes:seconds
        let units = words.next()?.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
        let age: Option<u64> =
            units.map(|(count, unit)| Some(count.parse::<u64>().ok()? * unit)).sum();
        let folder = output_of(Command::new("lsof").args(["-a", "-dcwd", "-Fn", "-p", &pid]));
        Some(Process {
            args: words.map(str::to_owned).collect(),
            cwd: folder.lines().find_map(|line| line.strip_prefix('n')).map(PathBuf::from),
            started: SystemTime::now().checked_sub(Duration::from_secs(age?))?,
        })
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
