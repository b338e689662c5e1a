//! Writes a tree through `git fast-import`, which takes bytes as they are and runs no filter.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Stdio};

use anyhow::{Context, Result, bail};

use super::{LINK, Quarantine, SnapshotStore, WriteLock, expiry};
use crate::checkpoint::git::{successful, text_of};
use crate::platform::entries;

/// fast-import needs a branch to commit on. The stream empties it again, so that no ref is written.
const BRANCH: &str = "refs/heads/draft";

pub struct Draft {
    stream: BufWriter<ChildStdin>,
    last_mark: usize,
    /// fast-import's delete commands. They are sent before the additions, since a file may take a
    /// folder's place.
    removals: Vec<String>,
    additions: Vec<String>,
}

impl SnapshotStore<'_> {
    /// Writes a tree that is `base` with the changes of `edit`, adds a ref for `session` that keeps
    /// it alive, and returns the tree's id.
    pub fn write(
        &self,
        lock: &WriteLock,
        session: &str,
        base: Option<&str>,
        edit: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<String> {
        let quarantine = Quarantine::new(self, "incoming")?;
        let mut command = self.git(&["fast-import", "--quiet", "--done"])?;
        quarantine.take_objects_of(&mut command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot run git")?;
        let stream = BufWriter::new(child.stdin.take().context("git has no input")?);
        let mut draft = Draft { stream, last_mark: 0, removals: Vec::new(), additions: Vec::new() };
        let written = edit(&mut draft).and_then(|()| Ok(draft.finish(base)?));
        drop(draft);
        let printed = successful(child.wait_with_output()?);
        if printed.is_err() {
            self.remove_crash_reports();
        }
        let printed = match written {
            // A broken pipe only says that git has failed, and git says why.
            Err(error) if !is_broken_pipe(&error) => return Err(error),
            _ => text_of(&printed?),
        };
        let words = Vec::from_iter(printed.split_whitespace());
        let [_mode, "tree", tree, .., commit] = words[..] else { bail!("git has named no tree") };
        quarantine.release(self, lock)?;
        self.run(&["update-ref", &expiry::new_ref(session), commit], b"")?;
        self.seal(lock)?;
        Ok(tree.to_owned())
    }

    fn remove_crash_reports(&self) {
        for path in entries(&self.path) {
            if path.file_name().is_some_and(|it| it.as_bytes().starts_with(b"fast_import_crash")) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

fn quoted(path: &Path) -> String {
    let mut text = String::from('"');
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte.into()),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text + "\""
}

fn place_in_snapshot(path: &Path, mode: u32) -> PathBuf {
    Path::new(&format!("{mode:o}")).join(path)
}

impl Draft {
    /// Adds a file to a snapshot.
    pub fn add_file(&mut self, path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
        self.put(&place_in_snapshot(path, mode), mode, content)
    }

    pub fn remove_file(&mut self, path: &Path, mode: u32) {
        self.removals.push(format!("D {}", quoted(&place_in_snapshot(path, mode))));
    }

    /// Adds metadata, such as the manifest, at the top of the tree.
    pub fn attach(&mut self, name: &str, content: &[u8]) -> io::Result<()> {
        self.put(Path::new(name), 0o644, content)
    }

    /// Puts a file at exactly this place in the tree.
    pub fn put(&mut self, place: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
        self.last_mark += 1;
        write!(self.stream, "blob\nmark :{}\ndata {}\n", self.last_mark, content.len())?;
        self.stream.write_all(content)?;
        let kind = match mode {
            LINK => "120000",
            _ if mode & 0o100 != 0 => "755",
            _ => "644",
        };
        self.additions.push(format!("M {kind} :{} {}", self.last_mark, quoted(place)));
        Ok(())
    }

    /// Ends the stream with a commit, and has git print the ids of the tree and the commit.
    fn finish(&mut self, base: Option<&str>) -> io::Result<()> {
        let mark = self.last_mark + 1;
        writeln!(self.stream, "commit {BRANCH}\nmark :{mark}")?;
        writeln!(self.stream, "committer tandem <> 0 +0000\ndata 0")?;
        if let Some(tree) = base {
            writeln!(self.stream, "M 040000 {tree} \"\"")?;
        }
        for line in self.removals.iter().chain(&self.additions) {
            writeln!(self.stream, "{line}")?;
        }
        writeln!(self.stream, "ls \"\"\n\nget-mark :{mark}\nreset {BRANCH}\n\ndone")?;
        self.stream.flush()
    }
}
