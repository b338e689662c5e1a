//! For tests: stops a sync dead after a given number of steps. A step is a database statement, a
//! commit, or one byte of an append.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

struct Crash;

thread_local!(static STEPS_LEFT: Cell<Option<usize>> = const { Cell::new(None) });

/// Runs `work`, and says whether it was stopped.
pub fn after(steps: usize, work: impl FnOnce()) -> bool {
    STEPS_LEFT.set(Some(steps));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    STEPS_LEFT.set(None);
    match outcome {
        Ok(()) => false,
        Err(panic) if panic.is::<Crash>() => true,
        Err(panic) => resume_unwind(panic),
    }
}

pub fn step() {
    match STEPS_LEFT.get() {
        Some(0) => resume_unwind(Box::new(Crash)),
        left => STEPS_LEFT.set(left.map(|left| left - 1)),
    }
}

/// Counts each of `bytes` as a step. If the crash falls among them, writes the bytes before the
/// crash to `file`.
pub fn append(mut file: &File, bytes: &[u8]) {
    match STEPS_LEFT.get() {
        Some(left) if left < bytes.len() => {
            file.write_all(&bytes[..left]).unwrap();
            resume_unwind(Box::new(Crash));
        }
        left => STEPS_LEFT.set(left.map(|left| left - bytes.len())),
    }
}
