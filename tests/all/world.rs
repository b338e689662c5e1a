//! A scratch home and project to run tandem in, with a cleared environment.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const TANDEM: &str = env!("CARGO_BIN_EXE_tandem");

pub struct World {
    pub env: BTreeMap<String, String>,
    pub project: PathBuf,
}

impl World {
    pub fn home(&self) -> &Path {
        Path::new(&self.env["HOME"])
    }

    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).current_dir(&self.project);
        command
    }

    pub fn try_tandem(&self, args: &[&str]) -> Output {
        self.command(TANDEM, args).stdin(Stdio::null()).output().unwrap()
    }

    /// Runs tandem, which must succeed, and returns its stdout.
    #[track_caller]
    pub fn tandem(&self, args: &[&str]) -> String {
        stdout_of(self.try_tandem(args))
    }

    /// Runs tandem, which must exit with 1, and returns all that it printed.
    #[track_caller]
    pub fn failure(&self, args: &[&str]) -> String {
        let output = self.try_tandem(args);
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(1), "{printed}");
        printed
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.json_of(&[args, &["--json"]].concat())
    }

    /// For arguments that have `--json` among them already.
    #[track_caller]
    pub fn json_of(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.tandem(args)).unwrap()
    }

    /// A field of a harness in `status`.
    #[track_caller]
    pub fn side(&self, harness: &str, field: &str) -> Value {
        self.json(&["status"])["harnesses"][harness][field].clone()
    }

    #[track_caller]
    pub fn native_id(&self, harness: &str) -> String {
        self.side(harness, "session_id").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn native_file(&self, harness: &str) -> PathBuf {
        self.side(harness, "path").as_str().unwrap().into()
    }

    /// Commits everything in `folder`, which becomes a git repository if it is none.
    pub fn commit_all(&self, folder: &Path) {
        let commit =
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "all"];
        for args in [&["init"][..], &["add", "."], &commit] {
            stdout_of(self.command("git", args).current_dir(folder).output().unwrap());
        }
    }

    pub fn write_config(&self, text: &str) {
        let path = self.home().join(".tandem/config.toml");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Sets a key in a table of tandem's `config.toml`.
    pub fn configure(&self, table: &str, key: &str, value: impl Into<toml_edit::Value>) {
        let path = self.home().join(".tandem/config.toml");
        let mut config: toml_edit::DocumentMut =
            fs::read_to_string(&path).unwrap_or_default().parse().unwrap();
        config.entry(table).or_insert(toml_edit::table())[key] = toml_edit::value(value);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, config.to_string()).unwrap();
    }
}

#[track_caller]
pub fn stdout_of(output: Output) -> String {
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success(),
        "{}\n{stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    stdout
}

pub fn with_stdin(mut command: Command, input: &str) -> Output {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

pub fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::OpenOptions::new()
        .append(true)
        .create(true)
        .open(path)
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    let mut asked = Instant::now();
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        // A check that starts tandem must leave the cores to what it waits for.
        let pause =
            (3 * asked.elapsed()).clamp(Duration::from_millis(20), Duration::from_millis(300));
        std::thread::sleep(pause);
        asked = Instant::now();
    }
}

/// Made up, and in pieces so that no scanner takes it for real.
pub fn token() -> String {
    format!("ghp_{}", "q7Zk2".repeat(8))
}
