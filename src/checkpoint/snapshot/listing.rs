//! Asks git which files it does not ignore. No command here reads a file's content, so none of the
//! user's filters runs.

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
use crate::platform::spelling;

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
    /// No repository of the user's could list the folder. git listed it with the snapshot store as
    /// its repository, so only the `.gitignore` files apply.
    is_listed_by_store: bool,
}

impl<'a> Listing<'a> {
    pub fn new(env: &'a Environment, store: &'a SnapshotStore<'a>, root: &'a Path) -> Self {
        Self { env, store, root, files: HashSet::new(), folders: HashSet::new() }
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Whether git has listed the path. A nested repository counts as a file, since git lists it as
    /// one entry.
    pub fn has_file(&self, path: &Path) -> bool {
        self.files.contains(spelling(path).as_os_str())
    }

    pub fn has_file_in(&self, folder: &Path) -> bool {
        self.folders.contains(spelling(folder).as_os_str())
    }

    /// Has git list the files under `folder`, and adds them to the listing.
    pub fn list(&mut self, folder: &Path) -> Result<Source> {
        let place = self.root.join(folder);
        let mut source = Source { folder: folder.to_owned(), is_listed_by_store: false };
        let mut list = None;
        if top_of_repository(&place).is_some() {
            // If git refuses the repository, the store lists the files below. The manifest's
            // `RepositoryView` reports the refusal.
            list = printed_by(&mut self.command(&source, &LIST_FILES)?, b"").ok();
            // A repository further up may ignore the whole folder.
            if list.as_ref().is_some_and(Vec::is_empty) && !is_repository(&place) {
                list = None;
            }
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
                Some(name) => self.add(&folder.join(path_of(name))),
                None => self.add(&folder.join(path_of(record))),
            }
        }
        Ok(source)
    }

    fn add(&mut self, path: &Path) {
        let path = spelling(path);
        for folder in path.ancestors().skip(1) {
            if self.folders.contains(folder.as_os_str()) {
                break;
            }
            self.folders.insert(folder.into());
        }
        self.files.insert(path.as_os_str().to_owned());
    }

    /// The subset of `folders` that git ignores.
    pub fn ignored(&self, source: &Source, folders: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let mut list = Vec::new();
        for folder in folders {
            // Without `./`, git would read a leading colon as pathspec magic.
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
