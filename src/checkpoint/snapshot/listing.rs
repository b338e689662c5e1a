//! Asks git which files it does not ignore. No question reads a file's content, so no filter runs.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::checkpoint::git::{ProjectGit, found_by, path_of, printed_by, records};
use crate::checkpoint::store::SnapshotStore;
use crate::platform::environment::Environment;
use crate::platform::git::{is_repository, top_of_repository};
use crate::platform::{IS_MACOS, folded};

const LIST_FILES: [&str; 5] = ["ls-files", "--cached", "--others", "--exclude-standard", "-z"];

/// The names that git has listed so far, relative to the root.
pub struct Listing<'a> {
    env: &'a Environment,
    store: &'a SnapshotStore<'a>,
    root: &'a Path,
    files: HashSet<OsString>,
    folders: HashSet<OsString>,
}

/// A folder that git has listed as a whole: the root, or a repository inside it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub folder: PathBuf,
    /// No repository of the user's has listed it. The store has stood in, by the `.gitignore` files.
    is_listed_by_store: bool,
}

/// On macOS, git need not spell a name as the disk does.
fn spelling(path: &Path) -> Cow<'_, Path> {
    if IS_MACOS { folded(path).into() } else { path.into() }
}

impl<'a> Listing<'a> {
    pub fn new(env: &'a Environment, store: &'a SnapshotStore<'a>, root: &'a Path) -> Self {
        Self { env, store, root, files: HashSet::new(), folders: HashSet::new() }
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// A repository inside counts as a file, since git names it as a whole.
    pub fn has_file(&self, path: &Path) -> bool {
        self.files.contains(spelling(path).as_os_str())
    }

    pub fn has_file_in(&self, folder: &Path) -> bool {
        self.folders.contains(spelling(folder).as_os_str())
    }

    /// Adds the files of a folder.
    pub fn list(&mut self, folder: &Path) -> Result<Source> {
        let place = self.root.join(folder);
        let mut source = Source { folder: folder.to_owned(), is_listed_by_store: false };
        let mut list = None;
        if top_of_repository(&place).is_some() {
            // Why git refuses a repository is noted with its branches. Its files count all the same.
            list = printed_by(&mut self.command(&source, &LIST_FILES)?, b"").ok();
            // A repository further up may ignore the whole folder.
            list.take_if(|it| it.is_empty() && !is_repository(&place));
        }
        let list = match list {
            Some(list) => list,
            None => {
                source.is_listed_by_store = true;
                printed_by(&mut self.command(&source, &LIST_FILES)?, b"")?
            }
        };
        self.files.reserve(memchr::memchr_iter(0, &list).count());
        for record in records(&list) {
            match record.strip_suffix(b"/") {
                // Another checkout is somebody else's work.
                Some(name) if place.join(path_of(name)).join(".git").is_file() => {}
                Some(name) => self.add(folder.join(path_of(name))),
                None => self.add(folder.join(path_of(record))),
            }
        }
        Ok(source)
    }

    fn add(&mut self, path: PathBuf) {
        let path = if IS_MACOS { folded(&path) } else { path };
        for folder in path.ancestors().skip(1) {
            if self.folders.contains(folder.as_os_str()) {
                break;
            }
            self.folders.insert(folder.into());
        }
        self.files.insert(path.into_os_string());
    }

    /// Those of the folders that git ignores.
    pub fn ignored(&self, source: &Source, folders: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let mut list = Vec::new();
        for folder in folders {
            // Otherwise a colon at the start would be a pathspec's magic.
            list.extend(b"./");
            list.extend(folder.strip_prefix(&source.folder)?.as_os_str().as_bytes());
            list.push(0);
        }
        let mut command = self.command(source, &["check-ignore", "--no-index", "-z", "--stdin"])?;
        let found = found_by(&mut command, &list)?;
        let names = records(&found).map(|record| record.strip_prefix(b"./").unwrap_or(record));
        Ok(names.map(|name| source.folder.join(path_of(name))).collect())
    }

    fn command(&self, source: &Source, args: &[&str]) -> Result<Command> {
        let folder = &self.root.join(&source.folder);
        let mut command = ProjectGit { env: self.env, folder }.command(args)?;
        if source.is_listed_by_store {
            command.env("GIT_DIR", self.store.path());
            command.env("GIT_WORK_TREE", folder);
        }
        Ok(command)
    }
}
