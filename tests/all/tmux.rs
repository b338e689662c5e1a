//! Real tmux servers on private sockets. The library's own tests share this file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// The tmux program, which is installed first if it is missing.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    which::which("tmux").unwrap_or_else(|_| {
        let one_at_a_time = File::create(std::env::temp_dir().join("tandem-tmux.lock")).unwrap();
        one_at_a_time.lock().unwrap();
        which::which("tmux").or_else(|_| install()).expect(
            "the tests need tmux 3.2 or later, and could not install it; \
             run `sudo apt-get install tmux` or `brew install tmux`",
        )
    })
});

fn install() -> which::Result<PathBuf> {
    let sudo: &[&str] = if rustix::process::geteuid().is_root() { &[] } else { &["sudo", "-n"] };
    let steps = if which::which("apt-get").is_ok() {
        [&["apt-get", "update", "-qq"][..], &["apt-get", "install", "-y", "-qq", "tmux"]]
            .map(|step| [sudo, step].concat())
            .to_vec()
    } else {
        vec![vec!["brew", "install", "tmux"]]
    };
    for step in steps {
        let status = Command::new(step[0]).args(&step[1..]).stdin(Stdio::null()).status();
        eprintln!("{}: {status:?}", step.join(" "));
    }
    which::which("tmux")
}

/// A server in a scratch folder, which ends on drop, whoever started it.
pub struct Tmux {
    /// Its `HOME` and `TMUX_TMPDIR`.
    pub root: PathBuf,
    pub socket: PathBuf,
    _folder: TempDir,
}

impl Tmux {
    /// The default server of [`Self::outside`], not yet running.
    pub fn stopped() -> Self {
        Self::stopped_at(&format!("tmux-{}/default", rustix::process::getuid().as_raw()))
    }

    /// `socket` is a path in the scratch folder.
    pub fn stopped_at(socket: &str) -> Self {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        assert!(
            !test.contains("::") || test.contains("::real_"),
            "name it real_…, for `cargo fast`"
        );
        // A socket's path has room for about 100 bytes, which macOS's own folder would use up.
        let folder = TempDir::new_in("/tmp").unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("bin")).unwrap();
        std::os::unix::fs::symlink(&*PROGRAM, root.join("bin/tmux")).unwrap();
        Self { socket: root.join(socket), root, _folder: folder }
    }

    /// The default server, running.
    pub fn new() -> Self {
        let tmux = Self::stopped();
        tmux.start();
        tmux
    }

    /// Starts it with the session `main`, whose pane `%0` is 160 by 48 and runs `cat`.
    pub fn start(&self) {
        let mut folder = fs::DirBuilder::new();
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(self.socket.parent().unwrap()).unwrap();
        self.run(&["new-session", "-d", "-s", "main", "-x", "160", "-y", "48", "cat", "-"]);
    }

    pub fn stop(&self) {
        self.try_run(&["kill-server"]);
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn is_running(&self) -> bool {
        UnixStream::connect(&self.socket).is_ok()
    }

    /// Runs a tmux command, which must succeed, and returns its stdout without the last newline.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.try_run(args);
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end_matches('\n').to_owned()
    }

    fn try_run(&self, args: &[&str]) -> Output {
        let mut command = Command::new(&*PROGRAM);
        command.env_clear().envs(self.outside()).env("HOME", &self.root).current_dir(&self.root);
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(args);
        command.stdin(Stdio::null()).output().unwrap()
    }

    /// The variables of a terminal outside tmux, where even the default server is a private one.
    /// `PATH` holds tmux and the system's programs.
    pub fn outside(&self) -> BTreeMap<String, String> {
        let text = |path: &Path| path.display().to_string();
        BTreeMap::from([
            ("TMUX_TMPDIR".to_owned(), text(&self.root)),
            ("PATH".to_owned(), format!("{}/bin:/usr/bin:/bin", text(&self.root))),
        ])
    }

    /// The variables of a program in `pane`.
    #[track_caller]
    pub fn inside(&self, pane: &str) -> BTreeMap<String, String> {
        let ids = self.run(&["display-message", "-p", "-t", pane, "#{pid},#{session_id}"]);
        let mut variables = self.outside();
        let tmux = format!("{},{}", self.socket.display(), ids.replace('$', ""));
        variables.extend([("TMUX".to_owned(), tmux), ("TMUX_PANE".to_owned(), pane.to_owned())]);
        variables
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let text = |args: &[&str]| String::from_utf8(self.try_run(args).stdout);
            for pane in text(&["list-panes", "-a", "-F", "#D"]).unwrap_or_default().lines() {
                let screen = text(&["capture-pane", "-p", "-t", pane]).unwrap_or_default();
                eprintln!("pane {pane}:\n{}", screen.trim_end());
            }
        }
        self.stop();
    }
}
