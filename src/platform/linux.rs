//! What Linux tells of processes, through `/proc`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use sysinfo::ProcessRefreshKind;

use super::{entries, processes};

/// A process's children. Most kernels list them in `/proc`, which spares reading the whole process
/// table several times a second.
pub fn children(pid: u32) -> Vec<u32> {
    if !Path::new("/proc/thread-self/children").exists() {
        let is_child = |it: &sysinfo::Process| it.parent().is_some_and(|it| it.as_u32() == pid);
        return processes::all_where(ProcessRefreshKind::nothing(), is_child);
    }
    let lists = entries(format!("/proc/{pid}/task"))
        .filter_map(|task| fs::read_to_string(task.join("children")).ok());
    lists.collect::<String>().split(' ').filter_map(|child| child.parse().ok()).collect()
}

/// When a process started, in clock ticks since the boot.
pub fn start_ticks(pid: u32) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()
}

/// Lets keystrokes and the harness go before this thread. The thread is also kept off one core,
/// since even with a low priority it would finish its time slice.
pub fn lower_thread_priority() {
    if rustix::process::nice(10).is_ok()
        && let Ok(mut cores) = sched_getaffinity(None)
        && cores.count() > 1
    {
        let last = (0..CpuSet::MAX_CPU).rfind(|&core| cores.is_set(core));
        cores.unset(last.unwrap_or_default());
        let _ = sched_setaffinity(None, &cores);
    }
}

/// Whether the terminal has sent a signal, as opposed to a process.
pub fn is_from_terminal(signal: &libc::siginfo_t) -> Option<bool> {
    Some(signal.si_code == libc::SI_KERNEL)
}

fn is_for_writing(descriptor: &Path) -> bool {
    descriptor.symlink_metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
}

/// The files that a process has open for writing.
pub fn written_files(pid: u32) -> Vec<PathBuf> {
    let target = |link: PathBuf| {
        // The link is read twice, since a descriptor can be closed and reused for another file
        // while its mode is being checked.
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

/// When the file, or the link, was made. `None` on a file system that does not record it. The standard
/// library cannot tell in a program that is built for musl.
pub fn born_at(path: &Path) -> Option<Timestamp> {
    let about = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME).ok()?;
    let is_known = StatxFlags::from_bits_retain(about.stx_mask).contains(StatxFlags::BTIME);
    let time = Timestamp::new(about.stx_btime.tv_sec, about.stx_btime.tv_nsec.cast_signed());
    if !is_known {
        return None;
    }
    time.ok().filter(|time| *time != Timestamp::UNIX_EPOCH)
}
