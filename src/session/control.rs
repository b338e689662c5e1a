//! The socket through which other commands reach a tandem that is running a harness.
//!
//! A connection carries one request and one reply, each a line of JSON. The socket is in a folder
//! that only its user can enter, and the harness's lease names it.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Handover;
use crate::harness::{Activity, StatusReport};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::{by_short_path, private};
use crate::problem::Problem;
use crate::store::Session;
use crate::sync::Lease;

/// Names the socket for the harness's own children.
pub const VARIABLE: &str = "TANDEM_CONTROL";
const TIMEOUT: Duration = Duration::from_secs(20);
const SHORT_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_LINE: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    State,
    Switch {
        to: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        handover: Option<Handover>,
    },
    /// Approves the plan, and has the participant build it.
    Build {
        to: Option<String>,
        /// The id of the asking process, which must not be one that the harness has started.
        asker: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        handover: Option<Handover>,
    },
    /// Another command has added a turn to the journal.
    News,
    Prompt {
        text: String,
    },
    /// Quits the harness once it is idle, and opens it again.
    Reopen {
        /// The harness is quit even if that ends its background commands.
        is_forced: bool,
    },
    /// Another tandem wants the session. An editor's idle thread closes its adapter for that, and a
    /// terminal's tandem does nothing.
    LetGo,
    /// Keys are about to come, so no prompt should begin now.
    MakeWay,
    Report {
        #[serde(rename = "harness")]
        participant: String,
        #[serde(rename = "gauges")]
        report: StatusReport,
    },
}

/// Every request is answered with how things stand after it.
#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    #[serde(rename = "harness")]
    pub participant: String,
    pub session: String,
    pub activity: Activity,
    /// A turn, a prompt or a switch is under way, or the harness is starting.
    pub has_work: bool,
    /// The harness is past any dialog that comes before its session.
    pub has_started: bool,
    /// tandem is in the middle of typing a prompt from another command.
    pub is_typing: bool,
    /// The starts of the prompts from other commands that have not become turns.
    pub unsent: Vec<String>,
    pub switch: Option<PendingSwitch>,
    /// Why the last switch did not happen.
    pub refusal: Option<String>,
    /// What the bar has to say, in full.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
    /// A checkpoint is being taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_recording: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PendingSwitch {
    pub to: String,
    pub waits_for: Option<Blocker>,
    /// What the switch would lose, unless that is a draft.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocker {
    Turn,
    /// The user has to say that a draft, or something else, may be left behind.
    Draft,
}

pub type Reply = Result<State, String>;

/// The command that has made a request.
pub struct Asker {
    stream: UnixStream,
    reply: Sender<Reply>,
}

impl Asker {
    /// A command that has given up has told its user of a failure, so its request is dropped.
    pub fn answer(mut self, request: Request, act: impl FnOnce(Request) -> Reply) {
        // JSON may begin with a space. Writing one fails if nobody waits, and else renews the wait.
        if matches!(request, Request::Report { .. } | Request::News)
            || self.stream.write_all(b" ").is_ok()
        {
            let _ = self.reply.send(act(request));
        }
    }
}

/// Fails if a request could not hold the prompt.
pub fn check_length(prompt: &str) -> Result<()> {
    let request = serde_json::to_string(&Request::Prompt { text: prompt.to_owned() })?;
    ensure!(
        (request.len() as u64) < LONGEST_LINE,
        Problem::invalid(format!(
            "the prompt is too long: a worker takes {} MiB at most",
            LONGEST_LINE >> 20
        ))
        .advise("put it in a file, and name that")
    );
    Ok(())
}

/// The socket's server side, which listens until it is dropped.
pub struct Listener {
    pub name: String,
    path: PathBuf,
}

fn folder(env: &Environment) -> PathBuf {
    env.tandem_home().join("run")
}

/// The file on which each question to a colleague holds a shared lock while it runs.
fn calls_file(socket: &Path) -> PathBuf {
    socket.with_extension("calls")
}

/// Whether a colleague is at work for the harness whose [`VARIABLE`] is `socket`.
pub fn has_open_call(env: &Environment, socket: &str) -> bool {
    let file = File::open(calls_file(&folder(env).join(socket)));
    file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, |path| UnixStream::connect(path))
}

/// Where the user sees a running tandem.
#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    Terminal,
    Editor,
}

/// Starts the name of an editor's socket, so that others can tell without asking.
const EDITOR_PREFIX: &str = "ed-";

impl Listener {
    /// `forward` gets each request on the listener's thread, and says whether anyone will answer.
    pub fn start(
        env: &Environment,
        front: Front,
        forward: impl Fn(Request, Asker) -> bool + Send + 'static,
    ) -> Result<Self> {
        let folder = folder(env);
        private::create_folder(&folder)?;
        let prefix = if front == Front::Editor { EDITOR_PREFIX } else { "" };
        let name = format!("{prefix}{:08x}.sock", uuid::Uuid::new_v4().as_fields().0);
        let path = folder.join(&name);
        let listen = || {
            fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
            let listener = by_short_path(&path, |path| UnixListener::bind(path))?;
            fs::set_permissions(&path, Permissions::from_mode(0o600)).map(|()| listener)
        };
        let listener = listen().with_context(|| format!("cannot listen on {}", path.display()))?;
        let own = path.clone();
        std::thread::spawn(move || {
            remove_abandoned(&folder);
            // A client that fails concerns only itself.
            for stream in listener.incoming().map_while(Result::ok) {
                let _ = serve(&stream, &forward);
                if !own.exists() {
                    break;
                }
            }
        });
        Ok(Self { name, path })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // This connection wakes the thread, which then finds the socket gone.
        let last = connect(&self.path);
        let _ = fs::remove_file(&self.path);
        let _ = fs::remove_file(calls_file(&self.path));
        drop(last);
    }
}

/// Removes the sockets that killed tandems have left behind.
fn remove_abandoned(folder: &Path) {
    let is_old = |path: &Path| {
        let age = path.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
        matches!(age, Ok(Ok(age)) if age > TIMEOUT)
    };
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|extension| extension == "sock")
            && is_old(&path)
            && connect(&path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            let _ = fs::remove_file(calls_file(&path));
            let _ = fs::remove_file(path);
        }
    }
}

fn serve(stream: &UnixStream, forward: &impl Fn(Request, Asker) -> bool) -> Result<()> {
    let reply = match receive(stream, SHORT_TIMEOUT) {
        Ok(request) => {
            let (reply, replies) = channel();
            let asker = Asker { stream: stream.try_clone()?, reply };
            let reply = forward(request, asker).then(|| replies.recv().ok()).flatten();
            reply.context("the harness has ended")?
        }
        Err(_) => Err("the running tandem is of another version; start it anew".to_owned()),
    };
    send(stream, &reply)
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    // macOS refuses this, and the same for reading, once the peer has gone. Nothing can block then.
    let _ = stream.set_write_timeout(Some(TIMEOUT));
    Ok(stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())?)
}

fn receive<T: DeserializeOwned>(stream: &UnixStream, timeout: Duration) -> Result<T> {
    let _ = stream.set_read_timeout(Some(timeout));
    let mut line = String::new();
    BufReader::new(stream.take(LONGEST_LINE)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// A tandem that is running one of a session's harnesses on a terminal.
pub struct Running(PathBuf);

impl Running {
    pub fn of(installation: &Installation, session: &Session) -> Option<Self> {
        let participants =
            || std::iter::once(session.active).chain(installation.store.participants.clone());
        let labelled = |participant| Self::with_lease(installation, session, participant);
        let leased = participants()
            .filter(|&participant| Lease::is_taken(&installation.store, &session.id, participant));
        // In the midst of a switch it may hold no lease.
        let is_there = |running: &Self| {
            running.0.exists()
                && running.ask(&Request::State).is_ok_and(|state| state.session == session.id)
        };
        leased
            .filter_map(labelled)
            .next()
            .or_else(|| participants().filter_map(labelled).find(is_there))
    }

    pub fn front(&self) -> Front {
        if self.socket().starts_with(EDITOR_PREFIX) { Front::Editor } else { Front::Terminal }
    }

    /// The name of its socket.
    pub fn socket(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The editor's thread that holds one of the session's leases.
    pub fn editor_of(installation: &Installation, session: &Session) -> Option<Self> {
        let store = &installation.store;
        let leased =
            store.participants.iter().filter(|&&it| Lease::is_taken(store, &session.id, it));
        let mut holders = leased.filter_map(|&it| Self::with_lease(installation, session, it));
        holders.find(|holder| holder.front() == Front::Editor)
    }

    /// The tandem that holds the participant's lease, or has held it last.
    fn with_lease(
        installation: &Installation,
        session: &Session,
        participant: Participant,
    ) -> Option<Self> {
        let label = Lease::label_of(&installation.store, &session.id, participant)?;
        Some(Self(folder(&installation.env).join(label)))
    }

    /// The tandem whose harness has started this process.
    pub fn inherited(env: &Environment) -> Option<Self> {
        Some(Self(folder(env).join(env.get(VARIABLE)?)))
    }

    /// Shows the running tandem that a colleague is at work, until the file is dropped or this
    /// process ends.
    pub fn open_call(&self) -> Option<File> {
        let file = self.0.exists().then(|| private::open_to_append(&calls_file(&self.0)))?.ok()?;
        file.lock_shared().ok().map(|()| file)
    }

    /// Sends the request, and does not wait for the reply.
    pub fn tell(&self, request: &Request) -> Result<()> {
        send(&connect(&self.0)?, request)
    }

    pub fn ask(&self, request: &Request) -> Result<State> {
        let silent = "the tandem that runs this session does not answer; is it suspended?";
        self.exchange(request, TIMEOUT).map_err(|_| anyhow!(silent))?.map_err(anyhow::Error::msg)
    }

    /// The running tandem's state, if it answers within a second.
    pub fn state_if_prompt(&self) -> Option<State> {
        self.exchange(&Request::State, SHORT_TIMEOUT).ok()?.ok()
    }

    fn exchange(&self, request: &Request, timeout: Duration) -> Result<Reply> {
        let stream = connect(&self.0)?;
        send(&stream, request)?;
        receive(&stream, timeout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_user_can_reach_the_socket_however_deep_it_lies() {
        let scratch = tempfile::TempDir::new().unwrap();
        let depth = if crate::platform::IS_MACOS { 1 } else { 150 };
        let mut env = Environment::cleared(&scratch.path().join("x".repeat(depth)), scratch.path());
        let refuse = |request, asker: Asker| {
            asker.answer(request, |_| Err("refused".to_owned()));
            true
        };
        let listener = Listener::start(&env, Front::Terminal, refuse).unwrap();
        env.set(VARIABLE, &listener.name);
        let running = Running::inherited(&env).unwrap();
        assert_eq!(running.ask(&Request::State).err().unwrap().to_string(), "refused");
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&folder(&env)), mode(&running.0)), (0o700, 0o600));
        drop(listener);
        assert!(!running.0.exists());
    }
}
