//! What macOS tells of processes, through libproc. Its bindings on crates.io need Apple's SDK to build.
#![allow(unsafe_code)]

use std::ffi::{OsString, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

// From <sys/proc_info.h> and <sys/fcntl.h>.
const PROC_UID_ONLY: u32 = 4;
const PROC_PPID_ONLY: u32 = 6;
const PROC_PIDFDVNODEPATHINFO: c_int = 2;
const FWRITE: u32 = 2;

/// `vnode_fdinfowithpath`.
#[repr(C)]
struct OpenFile {
    flags: u32,
    _status: u32,
    _offset: i64,
    _kind: i32,
    _guard: u32,
    node: libc::vnode_info_path,
}

// The kernel refuses a smaller buffer, and would not fill a larger one.
const _: () = assert!(size_of::<OpenFile>() == 1200);

/// The items that `call` writes into a buffer, which grows until they all fit. `call` takes the
/// buffer and its size in bytes, and returns how many bytes it has written.
fn filled<T: Copy>(blank: T, call: impl Fn(*mut c_void, c_int) -> c_int) -> Vec<T> {
    let mut items = vec![blank; 1024];
    loop {
        let Ok(size) = c_int::try_from(size_of_val(&items[..])) else { return items };
        let count =
            usize::try_from(call(items.as_mut_ptr().cast(), size)).unwrap_or(0) / size_of::<T>();
        if count < items.len() {
            items.truncate(count);
            return items;
        }
        items.resize(4 * count, blank);
    }
}

fn pids(selector: u32, value: u32) -> Vec<u32> {
    // SAFETY: the call writes at most `size` bytes of ids.
    filled(0, |buffer, size| unsafe { libc::proc_listpids(selector, value, buffer, size) })
}

pub fn children(pid: u32) -> Vec<u32> {
    pids(PROC_PPID_ONLY, pid)
}

/// Always unknown: only Linux gives a process's start in clock ticks.
pub fn start_ticks(_pid: u32) -> Option<u64> {
    None
}

/// Lowers this thread's priority, so that keystrokes and the harness go first.
pub fn lower_thread_priority() {
    // SAFETY: this only sets a class of scheduling for the calling thread.
    unsafe { libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_UTILITY, 0) };
}

/// Always unknown: a signal from the keyboard names the terminal's program as its sender, just as a
/// `kill` would.
pub fn is_from_terminal(_signal: &libc::siginfo_t) -> Option<bool> {
    None
}

fn written_file(pid: c_int, descriptor: i32) -> Option<PathBuf> {
    let size = size_of::<OpenFile>() as c_int;
    // SAFETY: `OpenFile` holds only integers, so zeroes are valid, and the call writes at most
    // `size` bytes.
    let (written, file) = unsafe {
        let mut file: OpenFile = std::mem::zeroed();
        let buffer = (&raw mut file).cast();
        (libc::proc_pidfdinfo(pid, descriptor, PROC_PIDFDVNODEPATHINFO, buffer, size), file)
    };
    let bytes = file.node.vip_path.as_flattened().iter().map(|byte| byte.cast_unsigned());
    let path = OsString::from_vec(bytes.take_while(|&byte| byte != 0).collect());
    (written == size && file.flags & FWRITE != 0).then(|| path.into())
}

/// The files that a process has open for writing.
pub fn written_files(pid: u32) -> Vec<PathBuf> {
    let (pid, blank) = (pid.cast_signed(), libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 });
    // SAFETY: the call writes at most `size` bytes of such entries.
    let open = filled(blank, |buffer, size| unsafe {
        libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, buffer, size)
    });
    let files = open.iter().filter(|it| it.proc_fdtype.cast_signed() == libc::PROX_FDTYPE_VNODE);
    files.filter_map(|file| written_file(pid, file.proc_fd)).collect()
}

/// The user's other processes that have `file` open for writing.
pub fn writers_of(file: &Path) -> Vec<u32> {
    let Ok(file) = &file.canonicalize() else { return Vec::new() };
    // One file has two paths here, on the system's volume and on the data's.
    let is_it = |open: &PathBuf| {
        open.file_name() == file.file_name() && super::user_file::is_same(open, file)
    };
    let mut writers = pids(PROC_UID_ONLY, rustix::process::geteuid().as_raw());
    writers.retain(|&pid| pid != std::process::id() && written_files(pid).iter().any(is_it));
    writers
}

/// When the file, or the link, was made. `None` on a file system that does not record it.
pub fn born_at(path: &Path) -> Option<jiff::Timestamp> {
    let time: jiff::Timestamp = path.symlink_metadata().ok()?.created().ok()?.try_into().ok()?;
    Some(time).filter(|time| *time > jiff::Timestamp::UNIX_EPOCH)
}
