//! Which tmux server is meant, and how to call it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::script::Script;
use super::snapshot::{Claim, Listing, Snapshot};
use crate::config::TeamConfig;
use crate::platform::environment::Environment;
use crate::problem::Problem;
use crate::team::panes::call::{call, failed_with};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// How tmux says that the server is not there, or is leaving.
pub(super) const SERVER_IS_GONE: &[&str] =
    &["no server running on", "(No such file or directory)", "server exited", "lost server"];

impl Claim {
    pub fn of(env: &Environment) -> Option<Self> {
        // `$TMUX` is `SOCKET,PID,SESSION`. It is split from the right, since the socket's path may
        // hold commas.
        let mut parts = env.get("TMUX")?.as_bytes().rsplitn(3, |&byte| byte == b',');
        let mut number = || str::from_utf8(parts.next()?).ok();
        let session = number()?;
        let pid = number()?;
        let socket = OsStr::from_bytes(parts.next().filter(|path| !path.is_empty())?);
        Some(Self {
            socket: resolved(&env.cwd.join(socket)),
            server_pid: pid.parse().ok()?,
            session_id: format!("${session}"),
            pane_id: env.get("TMUX_PANE").map(|id| id.to_string_lossy().into_owned()),
        })
    }
}

/// The address of a tmux server, whether or not one runs there.
#[derive(Clone)]
pub struct Server {
    /// Absolute and without symlinks, so that it can be compared and stored.
    pub socket: PathBuf,
    /// Set if the server was given by name. It is then called by name, so that tmux makes the
    /// socket's folder and checks that the folder is private.
    name: Option<String>,
    env: Environment,
}

impl Server {
    /// The server to use: `explicit`, else the configured one, else the caller's, else tmux's
    /// default.
    pub fn select(env: &Environment, config: &TeamConfig, explicit: Option<&str>) -> Result<Self> {
        match (explicit.or(config.tmux_server.as_deref()), Claim::of(env)) {
            (Some(word), _) => Self::called(env, word),
            (None, Some(claim)) => Ok(Self::at(env, &claim.socket)),
            (None, None) => Self::called(env, "default"),
        }
    }

    /// The servers in tmux's socket folder, and the explicit one, the configured one and the
    /// caller's. They are sorted by path.
    pub fn all(
        env: &Environment,
        config: &TeamConfig,
        explicit: Option<&str>,
    ) -> Result<Vec<Self>> {
        let words = [explicit, config.tmux_server.as_deref()].into_iter().flatten();
        let mut servers = words.map(|word| Self::called(env, word)).collect::<Result<Vec<_>>>()?;
        servers.extend(Claim::of(env).map(|claim| Self::at(env, &claim.socket)));
        let entries = socket_folder(env).read_dir().into_iter().flatten().flatten();
        servers.extend(entries.map(|entry| Self::at(env, &entry.path())).filter(Self::has_socket));
        servers.sort_by(|a, b| a.socket.cmp(&b.socket));
        servers.dedup_by(|a, b| a.socket == b.socket);
        Ok(servers)
    }

    pub fn at(env: &Environment, socket: &Path) -> Self {
        Self { socket: resolved(&env.cwd.join(socket)), name: None, env: env.clone() }
    }

    fn called(env: &Environment, word: &str) -> Result<Self> {
        ensure!(
            !word.is_empty(),
            Problem::invalid("the tmux server's name is empty")
                .advise("give a socket's path, or a name as for `tmux -L`")
        );
        Ok(match word.strip_prefix("~/") {
            Some(rest) => Self::at(env, &env.home.join(rest)),
            None if word.contains('/') => Self::at(env, Path::new(word)),
            None => Self {
                name: Some(word.to_owned()),
                ..Self::at(env, &socket_folder(env).join(word))
            },
        })
    }

    fn has_socket(&self) -> bool {
        self.socket.metadata().is_ok_and(|file| file.file_type().is_socket())
    }

    /// What the server holds, or `None` if it is not running.
    pub fn snapshot(&self) -> Result<Option<Snapshot>> {
        if !self.has_socket() {
            return Ok(None);
        }
        let listing = Listing::new();
        let ask_pid = || Script::of(&["display-message", "-p", "#{pid}"]);
        let printed = self.run(&listing.after(ask_pid())).or_else(|error| {
            // A server with no session refuses to list its panes.
            if failed_with(&error, &["no current target"]) {
                self.run(&ask_pid())
            } else {
                Err(error)
            }
        });
        let printed = match printed {
            Err(error) if failed_with(&error, SERVER_IS_GONE) => return Ok(None),
            printed => printed?,
        };
        let (pid, rows) = listing.read(&printed)?;
        // A server that is shutting down may let a client go without a word.
        Ok(pid.parse().ok().map(|pid| Snapshot::new(pid, rows, self.claim())))
    }

    /// What the caller's `$TMUX` says, if it names this server.
    fn claim(&self) -> Option<Claim> {
        Claim::of(&self.env).filter(|claim| claim.socket == self.socket)
    }

    pub(super) fn run(&self, script: &Script) -> Result<String> {
        self.run_with_input(script, "")
    }

    pub(super) fn run_with_input(&self, script: &Script, input: &str) -> Result<String> {
        // With -N, no command starts a server.
        self.call(&["-N"], script, input)
    }

    pub(super) fn start_and_run(&self, script: &Script) -> Result<String> {
        ensure!(
            self.has_socket() || !self.socket.exists(),
            Problem::refused(format!(
                "{} is no socket, and tmux would replace it",
                self.socket.display()
            ))
            .advise("name another server")
        );
        self.call(&[], script, "")
    }

    fn call(&self, flags: &[&str], script: &Script, input: &str) -> Result<String> {
        let tmux = self.env.find_program("tmux");
        let tmux = tmux.with_context(|| {
            Problem::missing("tmux is not on PATH").advise("install version 3.2 or later")
        })?;
        let mut command = self.env.command(tmux);
        // A new server would hand these on to every pane.
        command.env_remove("TMUX").env_remove("TMUX_PANE").env_remove("TANDEM_SESSION");
        match &self.name {
            Some(name) => {
                command.env("TMUX_TMPDIR", temporary_folder(&self.env)).args(["-L", name])
            }
            None => command.arg("-S").arg(&self.socket),
        };
        // Without -u, a C locale turns all but ASCII into `_`.
        command.arg("-u").args(flags).args(script.words());
        call(command, input, TIME_LIMIT, "see whether its server is stopped or stuck").map_err(
            |error| {
                let is_old = failed_with(&error, &["usage: tmux"]);
                let advice = if is_old { "; tandem needs tmux 3.2 or later" } else { "" };
                error.context(format!("tmux failed at {}{advice}", self.socket.display()))
            },
        )
    }
}

/// The folder under which tmux keeps its sockets. Like tmux, this ignores a `TMUX_TMPDIR` that does
/// not exist.
fn temporary_folder(env: &Environment) -> PathBuf {
    let chosen = env.get("TMUX_TMPDIR").and_then(|path| env.cwd.join(path).canonicalize().ok());
    chosen.unwrap_or_else(|| "/tmp".into())
}

fn socket_folder(env: &Environment) -> PathBuf {
    temporary_folder(env).join(format!("tmux-{}", rustix::process::getuid().as_raw()))
}

/// Resolves as much of `path` as exists.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.to_owned(),
    })
}
