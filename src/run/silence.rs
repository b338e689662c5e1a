//! Keeps a headless turn from running in silence: a harness may retry or wait for a long time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::conversation::headline;
use crate::session::Client;
use crate::store::{Provenance, Replica};
use crate::terminal::{self, Ended};

const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// How much of the end of its errors is searched for their last line.
const TAIL_BYTES: u64 = 16 << 10;

/// Runs `command` to its end, and meanwhile tells how long that has taken and what it last wrote to
/// `errors`.
pub fn run_and_tell(
    client: &Client,
    replica: &Replica,
    command: Command,
    errors: &File,
    should_end: &mut dyn FnMut() -> bool,
    tell: fn(&str),
) -> Result<Ended> {
    let client = client.reopen()?;
    let participant = replica.participant;
    let provenance = Provenance::by(participant, replica.conversation);
    let (running, has_ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let started = Instant::now();
            let mut pause = FIRST_PAUSE;
            while has_ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let seconds = started.elapsed().as_secs();
                let mut news = format!("{participant} has not finished after {seconds} s");
                let printed = client.show(provenance.note(&tail(errors))).unwrap_or_default();
                if let Some(line) = printed.lines().rfind(|line| !line.trim().is_empty()) {
                    news.push_str(&format!("; it last printed: {}", headline(line, 200)));
                }
                tell(&news);
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        });
        let ended = terminal::run_headless(command, should_end);
        drop(running);
        ended
    })
}

/// The file's last whole lines. The harness shares the file's position, so that must not move.
fn tail(file: &File) -> String {
    let length = file.metadata().map_or(0, |file| file.len());
    let start = length.saturating_sub(TAIL_BYTES);
    let mut bytes = vec![0; (length - start) as usize];
    if file.read_exact_at(&mut bytes, start).is_err() {
        return String::new();
    }
    let text = String::from_utf8_lossy(&bytes);
    let cut_lines = usize::from(start > 0);
    text.split_inclusive('\n').skip(cut_lines).collect()
}
