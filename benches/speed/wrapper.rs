//! What tandem costs while a harness runs under it.

use std::fs;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use pty_process::blocking::Pty;

use crate::scratch::{Scratch, TANDEM, median};
use crate::transcripts::{self, Shape};
use crate::usage;

struct Running {
    pty: Pty,
    child: Child,
}

impl Running {
    /// Also returns how long the stand-in took to show its prompt.
    fn start(command: Command) -> (Self, Duration) {
        let (pty, end) = pty_process::blocking::open().unwrap();
        pty.resize(pty_process::Size::new(50, 120)).unwrap();
        let start = Instant::now();
        let child = pty_process::blocking::Command::from(command).spawn(end).unwrap();
        let mut running = Self { pty, child };
        running.read_until(b"claude> ");
        (running, start.elapsed())
    }

    fn read_until(&mut self, wanted: &[u8]) {
        let (mut seen, mut chunk) = (Vec::new(), [0; 4096]);
        while !seen.windows(wanted.len()).any(|window| window == wanted) {
            let count = self.pty.read(&mut chunk).unwrap();
            seen.extend_from_slice(&chunk[..count]);
        }
    }

    /// As Claude does once it has started; tandem looks for that more often than it looks later.
    fn register(&mut self, id: &str) {
        let entry = format!(r#"{{\"pid\":$$,\"sessionId\":\"{id}\",\"status\":\"idle\"}}"#);
        let line =
            format!("mkdir -p ~/.claude/sessions; echo \"{entry}\" >~/.claude/sessions/$$.json");
        self.pty.write_all(format!("{line}; echo in$((1+1))\r").as_bytes()).unwrap();
        self.read_until(b"in2");
    }

    /// As Claude does with the server that tandem registers. The `sleep` ends with the stand-in.
    fn start_mcp_server(&mut self) {
        let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#;
        let line = format!("(echo '{hello}'; sleep 600) | '{TANDEM}' mcp 2>/dev/null & true\r");
        self.pty.write_all(line.as_bytes()).unwrap();
        self.read_until(b"serverInfo");
    }

    fn start_echoing(&mut self) {
        self.pty.write_all(b"stty raw -echo; echo ready$((1+1)); cat\r").unwrap();
        self.read_until(b"ready2");
    }

    /// The median and the 99th percentile of a key's way to the harness and back.
    fn round_trips(&mut self, mut goes_on: impl FnMut(usize) -> bool) -> [Duration; 2] {
        let mut times = Vec::new();
        while goes_on(times.len()) {
            let start = Instant::now();
            self.pty.write_all(b"~").unwrap();
            self.read_until(b"~");
            times.push(start.elapsed());
            std::thread::sleep(Duration::from_millis(2));
        }
        times.sort();
        [times[times.len() / 2], times[times.len() * 99 / 100]]
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::HUP,
        );
        let _ = std::io::copy(&mut self.pty, &mut std::io::sink());
        let _ = self.child.wait();
    }
}

/// `scratch` has a synced session whose active side is Claude.
pub fn measure(scratch: &Scratch, bytes: usize) {
    let bare = || scratch.command(scratch.home.join("bin/claude"), &["--resume"]);
    let launch = |command: &dyn Fn() -> Command| {
        median((0..9).map(|_| Running::start(command()).1).collect())
    };
    let (alone, resumed) = (launch(&bare), launch(&|| scratch.command(TANDEM, &["resume"])));
    let fresh = Scratch::paired("claude");
    let paired = launch(&|| fresh.command(TANDEM, &[]));
    println!(
        "  launch, added: resume {:.1?}, a fresh session {:.1?}",
        resumed.saturating_sub(alone),
        paired.saturating_sub(alone)
    );

    let (mut alone, mut wrapped) =
        (Running::start(bare()).0, Running::start(scratch.command(TANDEM, &["resume"])).0);
    wrapped.register(scratch.file("claude").file_stem().unwrap().to_str().unwrap());
    wrapped.start_mcp_server();
    usage::report_idle(wrapped.child.id());

    alone.start_echoing();
    wrapped.start_echoing();
    println!("  keystroke and echo (median, 99th percentile)");
    println!("    without tandem      {:.0?}", alone.round_trips(|count| count < 1000));
    println!("    with tandem         {:.0?}", wrapped.round_trips(|count| count < 1000));
    let (source, shadow, backlog) =
        (scratch.file("claude"), scratch.file("codex"), scratch.home.join("backlog.jsonl"));
    transcripts::claude(&backlog, &scratch.project, bytes, Shape::Uncut);
    // The backlog starts a chain of its own, which would read as a rewind.
    let backlog = fs::read_to_string(backlog).unwrap().replacen("\"parentUuid\":null,", "", 1);
    let shadow_size = || shadow.metadata().unwrap().len();
    let goal = shadow_size() * 19 / 10;
    fs::OpenOptions::new()
        .append(true)
        .open(&source)
        .unwrap()
        .write_all(backlog.as_bytes())
        .unwrap();
    println!("    during a catch-up   {:.0?}", wrapped.round_trips(|_| shadow_size() < goal));

    let mut delays = Vec::new();
    for number in 0..21 {
        std::thread::sleep(Duration::from_millis(if number == 0 { 5000 } else { 311 }));
        let (size, start) = (shadow_size(), Instant::now());
        let prompt = serde_json::json!({ "type": "user", "uuid": number.to_string(), "message": { "content": "hello" } });
        fs::OpenOptions::new()
            .append(true)
            .open(&source)
            .unwrap()
            .write_all(format!("{prompt}\n").as_bytes())
            .unwrap();
        while shadow_size() == size {
            std::thread::sleep(Duration::from_millis(1));
        }
        delays.push(start.elapsed());
    }
    let longest = delays.iter().max().copied().unwrap_or_default();
    println!(
        "  from a record landing to the shadow having it: median {:.0?}, longest {longest:.0?}",
        median(delays)
    );
    if let Some((_, kilobytes)) = usage::of(wrapped.child.id()) {
        println!("  memory after that catch-up: {:.1} MiB", kilobytes as f64 / 1024.0);
    }
}
