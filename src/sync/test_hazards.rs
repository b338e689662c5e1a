//! For tests: a second window on a native session, and a backup of one.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::test_session::TestSession;
use crate::harness::{HarnessRef, Native};
use crate::platform::{private, processes};

/// A process that passes for the harness's program, and knows the session as it was when it opened.
pub struct Window {
    harness: HarnessRef,
    native: Native,
    leaf: Option<String>,
    process: Child,
}

impl Window {
    pub fn open(test: &TestSession, harness: HarnessRef) -> Self {
        let native = test.native(harness);
        // A shell, since `cat` may be a program that goes by the name which it is called by.
        let mut command = Command::new("bash");
        command.arg0(harness.name()).args(["-c", "read -r"]).env_clear().current_dir(&test.env.cwd);
        command.stdin(Stdio::piped()).stdout(private::open_to_append(&native.path).unwrap());
        let process = command.spawn().unwrap();
        let has_started = || {
            let args = processes::describe(process.id()).unwrap().args;
            args.first().is_some_and(|name| name == harness.name())
        };
        while !has_started() {
            std::thread::yield_now();
        }
        harness.simulator().announce(&test.env, &native, process.id());
        Self { harness, leaf: harness.simulator().leaf(&native), native, process }
    }

    pub fn turn(&mut self, word: &str) {
        let simulator = self.harness.simulator();
        match &self.leaf {
            Some(leaf) => simulator.prompt_under(&self.native, leaf, word),
            None => simulator.prompt(&self.native, word),
        }
        self.leaf = simulator.leaf(&self.native);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// The file that holds a native session, as it once was.
pub struct Backup {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Backup {
    pub fn take(test: &TestSession, harness: HarnessRef) -> Self {
        let path = test.native(harness).path;
        Self { bytes: fs::read(&path).unwrap(), path }
    }

    /// Over the file itself, as `cp` does it.
    pub fn put_back(&self) {
        fs::write(&self.path, &self.bytes).unwrap();
    }
}
