//! An adapter's process, which never outlives tandem.
//!
//! The adapter leads a process group. A second tandem process, the *reaper*, waits on a pipe from this
//! one, and ends that group when the pipe closes. So it does even after a `kill -9`. The reaper also
//! holds the adapter's input open, so that the adapter does not leave before its descendants are listed.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use crate::conversation::headline;
use crate::platform::environment::own_program;
use crate::platform::processes;
use crate::terminal::printable;

/// tandem's hidden command that runs [`reap`].
const REAP: &str = "__reap";
/// The time that an adapter and its harness get to save their session.
const GRACE: Duration = Duration::from_secs(3);
const GENERATIONS: usize = 64;
const LAST_LINES: usize = 6;

pub struct Process {
    adapter: Child,
    reaper: Child,
    /// A thread writes these, so that an adapter which does not read holds up nothing.
    outgoing: Option<Sender<Value>>,
    last_words: Arc<Mutex<VecDeque<String>>>,
}

impl Process {
    /// `hear` gets each line of the adapter's output on another thread, and `None` at its end.
    pub fn start(
        mut command: Command,
        hear: impl Fn(Option<Vec<u8>>) + Send + 'static,
    ) -> Result<Self> {
        let own = own_program().context("cannot find tandem's own program")?;
        let (input, mut stdin) = std::io::pipe()?;
        let mut reaper = Command::new(own)
            .arg(REAP)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(stdin.try_clone()?)
            .stderr(Stdio::null())
            .spawn()?;
        command.process_group(0).stdin(input).stdout(Stdio::piped());
        let program = command.get_program().to_owned();
        let mut adapter = match command.stderr(Stdio::piped()).spawn() {
            Ok(adapter) => adapter,
            Err(error) => {
                let _ = reaper.wait();
                return Err(error).with_context(|| format!("cannot run {}", program.display()));
            }
        };
        if let Some(pipe) = &mut reaper.stdin {
            write!(pipe, "{}", adapter.id())?;
        }

        let stdout = adapter.stdout.take().context("the adapter has no output")?;
        let stderr = adapter.stderr.take().context("the adapter has no output")?;
        let (outgoing, messages) = channel::<Value>();
        std::thread::spawn(move || {
            messages.iter().try_for_each(|it| stdin.write_all(format!("{it}\n").as_bytes()))
        });
        std::thread::spawn(move || {
            lines_of(stdout).for_each(|line| hear(Some(line)));
            hear(None);
        });
        let last_words = Arc::default();
        let kept = Arc::clone(&last_words);
        std::thread::spawn(move || lines_of(stderr).for_each(|line| pass_on(&line, &kept)));
        Ok(Self { adapter, reaper, outgoing: Some(outgoing), last_words })
    }

    pub fn id(&self) -> u32 {
        self.adapter.id()
    }

    /// If the adapter has gone, the end of its output says so.
    pub fn send(&self, message: Value) {
        if let Some(outgoing) = &self.outgoing {
            let _ = outgoing.send(message);
        }
    }

    /// A child that it leaves behind may keep its output open, so that alone does not tell.
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.adapter.try_wait(), Ok(None))
    }

    /// The last lines that the adapter has printed on stderr.
    pub fn last_words(&self) -> String {
        let lines = self.last_words.lock().unwrap_or_else(PoisonError::into_inner);
        Vec::from_iter(lines.iter().map(String::as_str)).join("\n")
    }
}

impl Drop for Process {
    /// Returns once the adapter and all that it has started are gone.
    fn drop(&mut self) {
        self.outgoing = None;
        // Waiting closes the reaper's pipe.
        let _ = self.reaper.wait();
        // Someone may have killed the reaper.
        let _ = self.adapter.kill();
        let _ = self.adapter.wait();
    }
}

fn lines_of(stream: impl Read) -> impl Iterator<Item = Vec<u8>> {
    BufReader::new(stream).split(b'\n').map_while(Result::ok)
}

/// Editors keep an agent's stderr as its log.
fn pass_on(line: &[u8], last_words: &Mutex<VecDeque<String>>) {
    let line = String::from_utf8_lossy(line);
    let line = printable(&line);
    let _ = writeln!(std::io::stderr(), "{line}");
    let mut lines = last_words.lock().unwrap_or_else(PoisonError::into_inner);
    lines.push_back(headline(&line, 200));
    if lines.len() > LAST_LINES {
        lines.pop_front();
    }
}

/// Reads an adapter's process id up to the end of stdin, and then ends its group and its descendants.
pub fn reap() -> Result<()> {
    let Ok(leader) = std::io::read_to_string(std::io::stdin())?.parse::<u32>() else {
        return Ok(());
    };
    let to_pid = |id: u32| Pid::from_raw(id.try_into().ok()?);
    let group = to_pid(leader).context("that is no process")?;
    // A harness starts its commands in groups of their own, and ends them itself if it gets the time.
    let mut members = processes::in_group(group);
    let mut family =
        Vec::from_iter(members.iter().flat_map(|&it| processes::family(it, GENERATIONS)));
    // This closes the adapter's input. Some adapters end well only on that, and others only on the signal.
    let _ = std::fs::File::create("/dev/null").map(rustix::stdio::dup2_stdout);
    let _ = kill_process_group(group, Signal::TERM);
    let deadline = Instant::now() + GRACE;
    while !members.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
        members = processes::still_running(&members);
        family = processes::still_running(&family);
    }
    let _ = kill_process_group(group, Signal::KILL);
    for member in family.into_iter().filter_map(to_pid) {
        let _ = kill_process(member, Signal::KILL);
    }
    Ok(())
}
