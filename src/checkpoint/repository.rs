//! The repository of one folder's checkpoints. None of the user's settings applies in it.
//!
//! A checkpoint is a tree. It has each file under `files/`, for `git diff`, and again under its full
//! mode, as in `600/`, which git itself would not keep.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::manifest::{Manifest, records, split};
use crate::conversation::Key;
use crate::platform::environment::Environment;
use crate::platform::git::Git;
use crate::platform::private;

/// The mode of a symbolic link.
pub const LINK: u32 = 0o120_000;
const SETTINGS: [&str; 5] = [
    "core.ignoreCase=false",
    "core.precomposeUnicode=false",
    "core.fsync=objects",
    "core.compression=1",
    "core.quotePath=false",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub object: String,
    pub mode: u32,
}

/// What differs between two checkpoints.
pub struct Changes {
    /// As each was and as it became; `None` is no file.
    pub files: BTreeMap<PathBuf, [Option<Version>; 2]>,
    /// One of the two has left these out, so they may not have changed at all.
    pub unknown: Vec<PathBuf>,
    pub(super) manifests: [Manifest; 2],
}

pub struct Repository<'a> {
    pub(super) env: &'a Environment,
    pub(super) path: PathBuf,
    pub(super) folder: PathBuf,
}

pub fn root(env: &Environment) -> PathBuf {
    env.tandem_home().join("checkpoints")
}

impl<'a> Repository<'a> {
    pub fn of(env: &'a Environment, folder: &Path) -> Self {
        let name = format!("{}.git", Key::of(folder.as_os_str().as_bytes()));
        Self { env, path: root(env).join(name), folder: folder.to_owned() }
    }

    /// Held by whoever writes.
    pub(super) fn lock(&self) -> Result<fs::File> {
        let file = private::open_to_append(&self.path.with_extension("lock"))?;
        file.lock().with_context(|| format!("cannot lock {}", self.path.display()))?;
        Ok(file)
    }

    /// In a process group of its own, since a Ctrl-C is for the harness.
    pub(super) fn git(&self, args: &[impl AsRef<OsStr>]) -> Result<Command> {
        let mut command = Git { env: self.env, folder: &root(self.env) }.command()?;
        for (name, _) in self.env.variables().filter(|it| it.0.as_bytes().starts_with(b"GIT_")) {
            command.env_remove(name);
        }
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.env("GIT_DIR", &self.path).args(args).process_group(0);
        Ok(command)
    }

    pub(super) fn run(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        self.finish(self.git(args)?.stdin(file_with(input)?))
    }

    pub(super) fn finish(&self, command: &mut Command) -> Result<Vec<u8>> {
        let output = command.output().context("cannot run git")?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git, in {}: {}", self.path.display(), said.trim());
        Ok(output.stdout)
    }

    fn object(&self, args: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args, input)?).trim().to_owned())
    }

    pub(super) fn empty_tree(&self) -> Result<String> {
        self.object(&["mktree"], b"")
    }

    pub(super) fn manifest(&self, tree: &str) -> Result<Manifest> {
        Ok(Manifest::parse(&self.run(&["cat-file", "blob", &format!("{tree}:manifest")], b"")?))
    }

    /// The commit that was checked out at that checkpoint.
    pub fn head(&self, tree: &str) -> Result<Option<String>> {
        Ok(Some(self.manifest(tree)?.head).filter(|head| !head.is_empty()))
    }

    pub fn changes(&self, from: &str, to: &str) -> Result<Changes> {
        let manifests = [self.manifest(from)?, self.manifest(to)?];
        let mut files = self.differences(from, to)?;
        let unknown =
            files.extract_if(.., |path, _| manifests.iter().any(|it| it.leaves_out(path)));
        let unknown = unknown.map(|(path, _)| path).collect();
        Ok(Changes { files, unknown, manifests })
    }

    pub(super) fn differences(
        &self,
        from: &str,
        to: &str,
    ) -> Result<BTreeMap<PathBuf, [Option<Version>; 2]>> {
        let list = self.run(&["diff-tree", "-r", "-z", "--no-renames", from, to], b"")?;
        let (mut records, mut files) = (records(&list), BTreeMap::<_, [_; 2]>::new());
        while let Some((about, path)) = records.next().zip(records.next()) {
            let Some((Ok(mode), path)) =
                split(path, b'/').map(|(top, path)| (u32::from_str_radix(top, 8), path))
            else {
                continue;
            };
            let (about, versions) =
                (String::from_utf8_lossy(about), files.entry(path.to_owned()).or_default());
            for (version, object) in versions.iter_mut().zip(about.split(' ').skip(2)) {
                if object.bytes().any(|digit| digit != b'0') {
                    *version = Some(Version { object: object.to_owned(), mode });
                }
            }
        }
        Ok(files)
    }

    /// As `git diff` prints it, less the files that are `unknown`.
    pub fn patch(
        &self,
        from: &str,
        to: &str,
        unknown: &[PathBuf],
        is_summary: bool,
    ) -> Result<Vec<u8>> {
        let side = |tree| {
            self.object(&["rev-parse", &format!("{tree}:files")], b"")
                .or_else(|_| self.empty_tree())
        };
        let mut command = self.git(&["diff", "--no-ext-diff", &side(from)?, &side(to)?])?;
        command.args(is_summary.then_some("--stat")).arg("--");
        command.args(
            unknown
                .iter()
                .map(|path| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()])),
        );
        self.finish(&mut command)
    }

    /// Gives each object's content to `take`, in order.
    pub(super) fn read<'b>(
        &self,
        objects: impl Iterator<Item = &'b str>,
        mut take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let objects = Vec::from_iter(objects);
        let mut command = self.git(&["cat-file", "--batch"])?;
        command.stdin(file_with(objects.join("\n").as_bytes())?).stderr(Stdio::null());
        let mut child = command.stdout(Stdio::piped()).spawn().context("cannot run git")?;
        let mut output = BufReader::new(child.stdout.take().context("git has no output")?);
        let outcome = (0..objects.len()).try_for_each(|at| {
            let mut about = String::new();
            output.read_line(&mut about)?;
            let size =
                about.trim_end().rsplit(' ').next().and_then(|size| size.parse::<usize>().ok());
            let size = size.with_context(|| format!("{} has lost a file", self.path.display()))?;
            let mut content = vec![0; size + 1];
            output.read_exact(&mut content)?;
            take(at, &content[..size])
        });
        drop(output);
        child.wait().map_err(Into::into).and(outcome)
    }

    /// `ours` with the changes from `base` to `theirs`; `None` if they overlap, or are no text.
    pub(super) fn merge(&self, [ours, base, theirs]: [&str; 3]) -> Result<Option<String>> {
        let scratch = tempfile::TempDir::new_in(&self.path)?;
        let paths = ["ours", "base", "theirs"].map(|name| scratch.path().join(name));
        self.read([ours, base, theirs].into_iter(), |at, content| {
            Ok(fs::write(&paths[at], content)?)
        })?;
        let merged = self.git(&["merge-file", "--stdout"])?.args(&paths).output()?;
        let store = || self.object(&["hash-object", "-w", "--stdin"], &merged.stdout);
        merged.status.success().then(store).transpose()
    }

    /// Makes a checkpoint out of `base`, and keeps it for `owner`. Call it with the lock held.
    pub(super) fn write(
        &self,
        owner: &str,
        base: Option<&str>,
        edit: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<String> {
        let mut command = self.git(&["fast-import", "--quiet", "--done"])?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot run git")?;
        let stream = BufWriter::new(child.stdin.take().context("git has no input")?);
        let mut draft = Draft { stream, blobs: 0, removals: Vec::new(), additions: Vec::new() };
        let written = edit(&mut draft).and_then(|()| Ok(draft.commit(owner, base)?));
        drop(draft);
        let output = child.wait_with_output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git, in {}: {}", self.path.display(), said.trim());
        written?;
        let answer = String::from_utf8_lossy(&output.stdout);
        Ok(answer.split_whitespace().nth(2).context("git has named no tree")?.to_owned())
    }
}

pub(super) fn file_with(content: &[u8]) -> Result<fs::File> {
    let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
    file.write_all(content).and_then(|()| file.rewind())?;
    Ok(file)
}

/// A checkpoint on its way into `git fast-import`, which takes bytes as they are.
pub struct Draft {
    stream: BufWriter<ChildStdin>,
    blobs: usize,
    /// They go first, since a file may take a folder's place.
    removals: Vec<String>,
    additions: Vec<String>,
}

fn quoted(top: &str, path: &Path) -> String {
    let mut text = format!("\"{top}/");
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => text.push(byte.into()),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text + "\""
}

impl Draft {
    /// Returns a name for it that holds in this draft.
    pub fn store(&mut self, content: &[u8]) -> io::Result<String> {
        self.blobs += 1;
        write!(self.stream, "blob\nmark :{}\ndata {}\n", self.blobs, content.len())?;
        self.stream.write_all(content).map(|()| format!(":{}", self.blobs))
    }

    pub fn add(&mut self, path: &Path, Version { object, mode }: &Version) {
        let kind = match *mode {
            LINK => "120000",
            _ if mode & 0o100 != 0 => "755",
            _ => "644",
        };
        let tops = ["files", &format!("{mode:o}")];
        self.additions.extend(tops.map(|top| format!("M {kind} {object} {}", quoted(top, path))));
    }

    pub fn remove(&mut self, path: &Path, mode: u32) {
        self.removals
            .extend(["files", &format!("{mode:o}")].map(|top| format!("D {}", quoted(top, path))));
    }

    pub fn set_manifest(&mut self, manifest: &[u8]) -> io::Result<()> {
        self.store(manifest).map(|object| self.additions.push(format!("M 644 {object} manifest")))
    }

    fn commit(&mut self, owner: &str, base: Option<&str>) -> io::Result<()> {
        let name = uuid::Uuid::new_v4().simple();
        writeln!(self.stream, "commit refs/{owner}/{name}\ncommitter tandem <> 0 +0000\ndata 0")?;
        let base = base.map(|tree| format!("M 040000 {tree} \"\""));
        for line in base.iter().chain(&self.removals).chain(&self.additions) {
            writeln!(self.stream, "{line}")?;
        }
        writeln!(self.stream, "ls \"\"\n\ndone").and_then(|()| self.stream.flush())
    }
}
