//! Reads snapshots. One `git cat-file` for each store serves any number of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, bail};

use super::{SnapshotStore, Version};
use crate::checkpoint::git::split_record;
use crate::platform::environment::Environment;
use crate::problem::Problem;

/// The length of an object's id in a tree.
const ID_BYTES: usize = 20;
const FOLDER_MODE: &str = "40000";

/// One file's versions in two snapshots. `None` means that the file does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub before: Option<Version>,
    pub after: Option<Version>,
}

pub struct Reader<'a> {
    pub env: &'a Environment,
    /// A running `git cat-file --batch` for each open store, by the store's project folder.
    batches: BTreeMap<PathBuf, Batch>,
    /// Contents that no store has, such as a merge's result, by their ids.
    unstored: HashMap<String, Vec<u8>>,
}

struct Batch {
    child: Child,
    requests: ChildStdin,
    responses: BufReader<ChildStdout>,
}

#[derive(PartialEq)]
struct TreeEntry {
    object: String,
    is_folder: bool,
}

impl Batch {
    fn start(store: &SnapshotStore) -> Result<Self> {
        if !store.is_laid_out() {
            store.prepare(&store.lock()?)?;
        }
        let mut command = store.git(&["cat-file", "--batch"])?;
        command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", store.salvaged_objects());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context("cannot run git")?;
        let requests = child.stdin.take().context("git has no input")?;
        let responses = BufReader::new(child.stdout.take().context("git has no output")?);
        Ok(Self { child, requests, responses })
    }

    /// Reads an object. `None` if the store lacks it, or git cannot read it.
    fn read(&mut self, object: &str) -> Option<Vec<u8>> {
        self.requests.write_all(format!("{object}\n").as_bytes()).ok()?;
        let mut heading = String::new();
        self.responses.read_line(&mut heading).ok()?;
        let size: usize = heading.trim_end().rsplit(' ').next()?.parse().ok()?;
        let mut content = vec![0; size + "\n".len()];
        self.responses.read_exact(&mut content).ok()?;
        content.truncate(size);
        Some(content)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl<'a> Reader<'a> {
    pub fn new(env: &'a Environment) -> Self {
        Self { env, batches: BTreeMap::new(), unstored: HashMap::new() }
    }

    /// Makes the snapshots of this folder readable.
    pub fn open(&mut self, folder: &Path) -> Result<()> {
        if !self.batches.contains_key(folder) {
            let batch = Batch::start(&SnapshotStore::of(self.env, folder))?;
            self.batches.insert(folder.to_owned(), batch);
        }
        Ok(())
    }

    /// Keeps in memory a content that is in no snapshot, so that [`Self::content`] finds it.
    pub fn remember(&mut self, content: Vec<u8>, mode: u32) -> Version {
        let version = Version::of(&content, mode);
        self.unstored.insert(version.object.clone(), content);
        version
    }

    pub fn content(&mut self, object: &str) -> Result<Vec<u8>> {
        if let Some(content) = self.unstored.get(object) {
            return Ok(content.clone());
        }
        let found = self.batches.values_mut().find_map(|batch| batch.read(object));
        if found.is_none() {
            for folder in self.batches.keys() {
                SnapshotStore::of(self.env, folder).break_seal();
            }
        }
        found.with_context(|| {
            Problem::damaged("a part of the checkpoint is damaged or gone")
                .advise("see `tandem doctor`")
        })
    }

    /// What [`super::Draft::attach`] has added to a snapshot under this name.
    pub fn attachment(&mut self, tree: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let entry = self.entries(Some(tree))?.remove(Path::new(name));
        entry.map(|it| self.content(&it.object)).transpose()
    }

    fn entries(&mut self, tree: Option<&str>) -> Result<BTreeMap<PathBuf, TreeEntry>> {
        let mut entries = BTreeMap::new();
        let Some(tree) = tree else { return Ok(entries) };
        let content = self.content(tree)?;
        let mut rest = &content[..];
        // Each entry is a mode, a space, a name, a NUL and an id.
        while let Some(end) = memchr::memchr(0, rest) {
            let heading = split_record(&rest[..end], b' ');
            let id = rest.get(end + 1..end + 1 + ID_BYTES);
            let (Some((mode, name)), Some(id)) = (heading, id) else {
                bail!(Problem::damaged("the checkpoint is damaged").advise("see `tandem doctor`"));
            };
            let object = id.iter().map(|byte| format!("{byte:02x}")).collect();
            entries.insert(name.to_owned(), TreeEntry { object, is_folder: mode == FOLDER_MODE });
            rest = &rest[end + 1 + ID_BYTES..];
        }
        Ok(entries)
    }

    /// Every file of a snapshot, by its place under `root`.
    pub fn files(&mut self, root: &Path, tree: &str) -> Result<BTreeMap<PathBuf, Version>> {
        let changes = self.compare(root, None, Some(tree))?.into_iter();
        Ok(changes.filter_map(|(path, change)| Some((path, change.after?))).collect())
    }

    /// The files that differ between two snapshots, by their places under `root`.
    pub fn changes(
        &mut self,
        root: &Path,
        before: &str,
        after: &str,
    ) -> Result<BTreeMap<PathBuf, Change>> {
        self.compare(root, Some(before), Some(after))
    }

    fn compare(
        &mut self,
        root: &Path,
        before: Option<&str>,
        after: Option<&str>,
    ) -> Result<BTreeMap<PathBuf, Change>> {
        let mut changes = BTreeMap::<PathBuf, Change>::new();
        let mut pending = Vec::new();
        for pair in self.differing_entries(before, after)? {
            // A snapshot's top folders are named for their files' mode. Any other entry there is an
            // attachment.
            if let Ok(mode) = u32::from_str_radix(&pair.name.to_string_lossy(), 8) {
                pending.push((root.to_owned(), mode, pair));
            }
        }
        while let Some((path, mode, Pair { before, after, .. })) = pending.pop() {
            if let Some(object) = before.as_ref().and_then(TreeEntry::as_file) {
                let version = Version { object: object.to_owned(), mode };
                changes.entry(path.clone()).or_default().before = Some(version);
            }
            if let Some(object) = after.as_ref().and_then(TreeEntry::as_file) {
                let version = Version { object: object.to_owned(), mode };
                changes.entry(path.clone()).or_default().after = Some(version);
            }
            let old_folder = before.as_ref().and_then(TreeEntry::as_folder);
            let new_folder = after.as_ref().and_then(TreeEntry::as_folder);
            for inner in self.differing_entries(old_folder, new_folder)? {
                pending.push((path.join(&inner.name), mode, inner));
            }
        }
        Ok(changes)
    }

    fn differing_entries(
        &mut self,
        before: Option<&str>,
        after: Option<&str>,
    ) -> Result<Vec<Pair>> {
        if before == after {
            return Ok(Vec::new());
        }
        let mut old = self.entries(before)?;
        let mut new = self.entries(after)?;
        let names = BTreeSet::from_iter(old.keys().chain(new.keys()).cloned());
        let pairs = names.into_iter().map(|name| Pair {
            before: old.remove(&name),
            after: new.remove(&name),
            name,
        });
        Ok(pairs.filter(|pair| pair.before != pair.after).collect())
    }
}

/// What two trees have under one name.
struct Pair {
    name: PathBuf,
    before: Option<TreeEntry>,
    after: Option<TreeEntry>,
}

impl TreeEntry {
    fn as_file(&self) -> Option<&str> {
        if self.is_folder { None } else { Some(&self.object) }
    }

    fn as_folder(&self) -> Option<&str> {
        if self.is_folder { Some(&self.object) } else { None }
    }
}
