//! A scratch home whose harnesses are stand-ins, so that only tandem is measured.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const TANDEM: &str = env!("CARGO_BIN_EXE_tandem");

pub struct Scratch {
    pub home: PathBuf,
    pub project: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        // On the disk that the build is on: a temporary folder may be in memory.
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (home, project) = (folder.path().join("home"), folder.path().join("project"));
        for path in [&home.join("bin"), &home.join(".tandem"), &project] {
            fs::create_dir_all(path).unwrap();
        }
        let fake = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fake-harness.sh");
        for (name, version) in [("claude", "2.1.358"), ("codex", "0.177.3")] {
            std::os::unix::fs::symlink(&fake, home.join("bin").join(name)).unwrap();
            fs::write(home.join(format!("{name}.version")), version).unwrap();
        }
        Self { home, project, _folder: folder }
    }

    /// A session with `active` as its active side.
    pub fn paired(active: &str) -> Self {
        let scratch = Self::new();
        time(scratch.command(TANDEM, &["new", "--active", active]));
        scratch
    }

    /// Sets budgets that never cut.
    pub fn without_budgets(self) -> Self {
        let config =
            "claude.context_budget = 9_000_000_000\ncodex.context_budget = 9_000_000_000\n";
        fs::write(self.home.join(".tandem/config.toml"), config).unwrap();
        self
    }

    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("HOME", &self.home).current_dir(&self.project);
        command
            .env("PATH", format!("{}/bin:/usr/bin:/bin", self.home.display()))
            .env("TERM", "xterm-256color");
        command
    }

    pub fn file(&self, harness: &str) -> PathBuf {
        let status = self.command(TANDEM, &["status", "--json"]).output().unwrap();
        let status: Value = serde_json::from_slice(&status.stdout).unwrap();
        status["harnesses"][harness]["path"].as_str().unwrap().into()
    }
}

/// How long a command takes, which must succeed.
pub fn time(mut command: Command) -> Duration {
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    start.elapsed()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
