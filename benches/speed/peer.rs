//! The Python `tandem-cli` from PyPI on the same work, driven through its command line.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::scratch::{Scratch, time};
use crate::transcripts::{self, Shape};

/// The first `tandem` on PATH that is a script.
pub fn find() -> Option<PathBuf> {
    which::which_all("tandem")
        .ok()?
        .find(|path| fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"#!")))
}

/// How long its `sync` takes, and how many of how many turns it delivers.
pub fn catch_up(
    program: &Path,
    source: &str,
    bytes: usize,
    shape: Shape,
) -> Option<(Duration, usize, usize)> {
    let scratch = Scratch::new();
    // It only pairs by entering, and learns Codex's thread from the rollout that appears meanwhile.
    let mut pair = scratch.command(program, &["--active", source]);
    let mut pairing =
        pair.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    let in_harness =
        if source == "codex" { "echo thread/start | codex app-server; exit\n" } else { "exit\n" };
    pairing.stdin.take()?.write_all(in_harness.as_bytes()).ok()?;
    pairing.wait().ok()?;

    let status =
        String::from_utf8(scratch.command(program, &["status"]).output().ok()?.stdout).ok()?;
    let values =
        |name| status.lines().filter_map(move |line| Some(line.trim().strip_prefix(name)?.trim()));
    let folder = scratch.project.to_str()?.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let claude = scratch
        .home
        .join(format!(".claude/projects/{folder}/{}.jsonl", values("session:").next()?));
    let codex = Some(PathBuf::from(values("file:").nth(1)?)).filter(|path| path.exists())?;
    let (turns, target) = match source {
        "claude" => (transcripts::claude(&claude, &scratch.project, bytes, shape), codex),
        _ => (transcripts::codex(&codex, &scratch.project, bytes, shape), claude),
    };
    Some((time(scratch.command(program, &["sync"])), transcripts::prompts_in(&target), turns))
}
