//! What the journal tells of the files that a turn may have changed.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use wildmatch::WildMatch;

use crate::access::for_tandem;
use crate::checkpoint::relocation::Relocation;
use crate::conversation::command::{Role, Word, words_in};
use crate::conversation::{Event, Tool, ToolUse};
use crate::harness;
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::platform::{entries, resolved, spelling};
use crate::store::{Header, Kind};

/// A turn's tool calls, reduced to the paths that they edit, read or mention.
#[derive(Default)]
pub struct Calls {
    /// The files that edit tools have changed, and the targets of those that are symlinks.
    pub edited: BTreeSet<PathBuf>,
    /// The paths of `edited`, folded as the file system compares names.
    edited_spellings: BTreeSet<PathBuf>,
    /// The files of `edited` that a tool has written whole.
    pub written: BTreeSet<PathBuf>,
    /// The text of each edit.
    pub typed: Vec<String>,
    /// The files that read tools have read, each with the text that the model was shown.
    pub read: BTreeMap<PathBuf, String>,
    /// The calls that may have changed any file: shell commands, subagents and unknown tools.
    pub commands: Vec<Command>,
    /// The folders that commands were told to run in.
    pub workdirs: BTreeSet<PathBuf>,
}

pub struct Command {
    pub text: String,
    pub output: String,
    pub folder: PathBuf,
    /// The words of the command, any of which may be a path.
    pub words: Vec<Word>,
    /// The words as paths without `.` and `..`, by their last component. The command may have
    /// changed its folder, so a word counts as naming every file whose path ends in the word.
    endings: HashMap<OsString, Vec<PathBuf>>,
    /// The words as resolved paths. They are worked out on first use, since each takes a look at
    /// the disk.
    places: OnceCell<BTreeSet<PathBuf>>,
}

/// Turns the names in calls into paths on this machine, as it is now.
struct Resolver<'a> {
    env: &'a Environment,
    relocation: &'a Relocation,
}

impl Resolver<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.relocation.apply(&self.env.expanded_as_by_shell(name))
    }
}

impl Calls {
    /// Collects the calls among `events`. `folders` are the session's folders during the turn,
    /// starting with the one that it began in.
    pub fn among(
        installation: &Installation,
        events: &[Header],
        folders: &[PathBuf],
        relocation: &Relocation,
    ) -> Result<Self> {
        let mut calls = Self::default();
        let resolver = &Resolver { env: &installation.env, relocation };
        let folders = Vec::from_iter(folders.iter().map(|it| relocation.apply(it)));
        let start = folders.first().cloned().unwrap_or_default();
        for header in events {
            if !matches!(header.kind, Kind::Tool | Kind::StandIn | Kind::Note) {
                continue;
            }
            match for_tandem(installation.store.event(header)?) {
                Event::Tool(used) => calls.add(resolver, header, &used, &folders),
                note => {
                    if let Some(text) = harness::command_of_user(&note) {
                        calls.add_command(Command::new(resolver, text, "", &start));
                    }
                }
            }
        }
        Ok(calls)
    }

    fn add(&mut self, resolver: &Resolver, header: &Header, used: &ToolUse, folders: &[PathBuf]) {
        let start = folders.first().cloned().unwrap_or_default();
        let places = |name: &str| places_of(&resolver.path(name), folders);
        let output = &used.outcome.output.text;
        // A call whose result is missing counts as failed, but may still have run.
        let was_refused = used.outcome.failed && !used.outcome.is_missing();
        match &used.tool {
            Tool::Read { path, .. } => {
                for place in places(path) {
                    self.read.entry(place).or_default().push_str(&format!("{output}\n"));
                }
            }
            Tool::Plan { .. } => {}
            Tool::Write { .. } | Tool::Edit { .. } | Tool::Delete { .. } if was_refused => {}
            Tool::Write { path, .. } => {
                self.written.extend(places(path));
                self.add_edit(places(path), &used.tool);
            }
            Tool::Delete { path } => self.add_edit(places(path), &used.tool),
            Tool::Edit { path, moved_to, .. } => {
                let names = [path].into_iter().chain(moved_to);
                self.add_edit(names.flat_map(|it| places(it)).collect(), &used.tool);
            }
            Tool::Shell { command, workdir } => {
                let workdir = workdir.as_ref().map(|it| resolved(&start.join(resolver.path(it))));
                let folder = workdir.as_ref().unwrap_or(&start);
                self.add_command(Command::new(resolver, command, output, folder));
                self.workdirs.extend(workdir);
            }
            Tool::Other { name, .. }
                if header.author.spec().tools_that_write_no_file.contains(&&**name) => {}
            other => self.add_command(Command::new(resolver, &other.words(), output, &start)),
        }
    }

    fn add_edit(&mut self, places: Vec<PathBuf>, edit: &Tool) {
        self.edited_spellings.extend(places.iter().map(|path| spelling(path).into_owned()));
        self.edited.extend(places);
        self.typed.push(edit.words());
    }

    fn add_command(&mut self, command: Command) {
        let entered = command.words.iter().filter(|word| word.role == Role::Workdir);
        self.workdirs.extend(entered.map(|word| command.place_of(word)));
        self.commands.push(command);
    }

    pub fn can_change_no_file(&self) -> bool {
        self.edited.is_empty() && self.commands.is_empty()
    }

    pub fn can_change_any_file(&self) -> bool {
        !self.commands.is_empty()
    }

    pub fn edit(&self, path: &Path) -> bool {
        self.edited_spellings.contains(&*spelling(path))
    }

    pub fn can_change(&self, path: &Path) -> bool {
        self.can_change_any_file() || self.edit(path)
    }

    pub fn name(&self, path: &Path) -> bool {
        self.edit(path) || self.commands.iter().any(|command| command.names(path))
    }

    /// Whether an edit changes the path, or a command sends its output there.
    pub fn write(&self, path: &Path) -> bool {
        self.edit(path) || self.commands.iter().any(|command| command.writes(path))
    }

    /// Whether a call names the path, or anything under it.
    pub fn reach_into(&self, path: &Path) -> bool {
        self.edit(path) || self.commands.iter().any(|command| command.reaches_into(path))
    }

    pub fn run(&self, program: &str) -> bool {
        self.commands.iter().any(|command| command.runs(program))
    }
}

impl Command {
    fn new(resolver: &Resolver, text: &str, output: &str, folder: &Path) -> Self {
        let words = words_in(text, |name| resolver.path(name));
        let mut endings = HashMap::<OsString, Vec<PathBuf>>::new();
        for Word { path, .. } in &words {
            let is_name =
                |part: &Component| !matches!(part, Component::CurDir | Component::ParentDir);
            let ending = PathBuf::from_iter(path.components().filter(is_name));
            let ending = spelling(&ending).into_owned();
            if let Some(name) = ending.file_name() {
                endings.entry(name.to_owned()).or_default().push(ending.clone());
            }
        }
        Self {
            text: text.to_owned(),
            output: output.to_owned(),
            folder: folder.to_owned(),
            words,
            endings,
            places: OnceCell::new(),
        }
    }

    pub fn names(&self, path: &Path) -> bool {
        let path = spelling(path);
        let endings = path.file_name().and_then(|name| self.endings.get(name));
        endings.is_some_and(|all| all.iter().any(|ending| path.ends_with(ending)))
    }

    /// Whether the command names the path, or anything under it.
    pub fn reaches_into(&self, path: &Path) -> bool {
        let place = |word: &Word| self.place_of(word);
        let places = self.places.get_or_init(|| self.words.iter().map(place).collect());
        let nearest = places.range(path.to_owned()..).next();
        self.names(path) || nearest.is_some_and(|it| it.starts_with(path))
    }

    fn writes(&self, path: &Path) -> bool {
        let mut outputs = self.words.iter().filter(|word| word.role == Role::Output);
        self.names(path) && outputs.any(|word| self.place_of(word) == path)
    }

    pub fn place_of(&self, word: &Word) -> PathBuf {
        let folder = self.folder.join(word.after_cd.as_deref().unwrap_or(Path::new("")));
        resolved(&folder.join(&word.path))
    }

    /// The paths that a word stands for: the present matches if it ends in a pattern such as
    /// `*.csv`, and otherwise its own path.
    pub fn matches_of(&self, word: &Word) -> Vec<PathBuf> {
        let place = self.place_of(word);
        let name = place.file_name().unwrap_or_default().to_string_lossy();
        let Some(folder) = place.parent().filter(|it| it.is_dir()) else { return vec![place] };
        if !name.contains(['*', '?']) {
            return vec![place];
        }
        let pattern = WildMatch::new(&name);
        let is_match = |path: &PathBuf| {
            pattern.matches(&path.file_name().unwrap_or_default().to_string_lossy())
        };
        entries(folder).filter(is_match).collect()
    }

    pub fn runs(&self, program: &str) -> bool {
        self.endings.contains_key(std::ffi::OsStr::new(program))
    }
}

/// The files that a path in a call may mean, in a turn that has been in these folders.
fn places_of(path: &Path, folders: &[PathBuf]) -> Vec<PathBuf> {
    let all = Vec::from_iter(folders.iter().map(|folder| folder.join(path)));
    let existing = Vec::from_iter(all.iter().filter(|it| it.symlink_metadata().is_ok()));
    let meant = if existing.is_empty() { Vec::from_iter(&all) } else { existing };
    meant.into_iter().flat_map(|it| [with_resolved_folder(it), resolved(it)]).collect()
}

/// Resolves the symlinks in a path except the last component. An edit of a symlink may replace the
/// link or write through it, so both paths count.
fn with_resolved_folder(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolved(folder).join(name),
        _ => resolved(path),
    }
}
