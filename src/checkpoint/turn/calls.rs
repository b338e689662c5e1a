//! What the journal tells of the files that a turn may have changed.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use crate::conversation::{Event, Tool, ToolUse};
use crate::harness;
use crate::host::Host;
use crate::platform::environment::Environment;
use crate::platform::{IS_MACOS, folded, resolved};
use crate::store::{Header, Kind};

#[derive(Default)]
pub struct Calls {
    /// The files that its edits have changed, and what those link to.
    pub edited: BTreeSet<PathBuf>,
    /// Those in `edited`, as the file system compares names.
    edited_spellings: BTreeSet<PathBuf>,
    pub read: BTreeSet<PathBuf>,
    /// The calls that may have changed any file: shell commands, subagents and unknown tools.
    pub commands: Vec<Command>,
    /// The folders that commands were told to run in.
    pub workdirs: BTreeSet<PathBuf>,
}

pub struct Command {
    pub text: String,
    pub folder: PathBuf,
    /// Each may name a file.
    pub words: Vec<Word>,
    /// What the words end in, by the last part. The command may have changed its folder, so a word
    /// counts as naming every file whose path ends as it does.
    endings: HashMap<OsString, Vec<PathBuf>>,
    /// Where the words lead from `folder`. To find out takes a look at the disk for each.
    places: OnceCell<BTreeSet<PathBuf>>,
}

pub struct Word {
    pub path: PathBuf,
    /// It follows a `>`, so the command has written it.
    pub is_output: bool,
}

fn spelling(path: &Path) -> PathBuf {
    if IS_MACOS { folded(path) } else { path.to_owned() }
}

impl Calls {
    /// Those among `events`, in a turn that has worked in these folders, the first at its start.
    pub fn among(host: &Host, events: &[Header], folders: &[PathBuf]) -> Result<Self> {
        let mut calls = Self::default();
        let start = folders.first().cloned().unwrap_or_default();
        for header in events {
            if !matches!(header.kind, Kind::Tool | Kind::StandIn | Kind::Note) {
                continue;
            }
            match host.store.entry(header.seq)?.event {
                Event::Tool(used) => calls.add(&host.env, header, &used, folders),
                note => {
                    let command = harness::command_of_user(&note);
                    calls.commands.extend(command.map(|it| Command::new(&host.env, it, &start)));
                }
            }
        }
        Ok(calls)
    }

    fn add(&mut self, env: &Environment, header: &Header, used: &ToolUse, folders: &[PathBuf]) {
        let start = folders.first().cloned().unwrap_or_default();
        let places = |path: &str| {
            let path = env.expanded(path);
            let all = Vec::from_iter(folders.iter().map(|folder| folder.join(&path)));
            let existing = Vec::from_iter(all.iter().filter(|it| it.symlink_metadata().is_ok()));
            let meant = if existing.is_empty() { Vec::from_iter(&all) } else { existing };
            Vec::from_iter(
                meant.into_iter().flat_map(|it| [with_resolved_folder(it), resolved(it)]),
            )
        };
        // One without a result may have run.
        let was_refused = used.outcome.failed && !used.outcome.is_missing();
        let mut edited = Vec::new();
        match &used.tool {
            Tool::Read { path, .. } => self.read.extend(places(path)),
            Tool::Plan { .. } => {}
            Tool::Write { .. } | Tool::Edit { .. } | Tool::Delete { .. } if was_refused => {}
            Tool::Write { path, .. } | Tool::Delete { path } => edited = places(path),
            Tool::Edit { path, moved_to, .. } => {
                edited = [path].into_iter().chain(moved_to).flat_map(|it| places(it)).collect();
            }
            Tool::Shell { command, workdir } => {
                let workdir = workdir.as_ref().map(|it| resolved(&start.join(env.expanded(it))));
                self.commands.push(Command::new(env, command, workdir.as_ref().unwrap_or(&start)));
                self.workdirs.extend(workdir);
            }
            Tool::Other { name, .. }
                if header.author.spec().tools_that_write_no_file.contains(&&**name) => {}
            other => self.commands.push(Command::new(env, &other.words(), &start)),
        }
        self.edited_spellings.extend(edited.iter().map(|path| spelling(path)));
        self.edited.extend(edited);
    }

    pub fn can_change_no_file(&self) -> bool {
        self.edited.is_empty() && self.commands.is_empty()
    }

    pub fn can_change_any_file(&self) -> bool {
        !self.commands.is_empty()
    }

    pub fn edit(&self, path: &Path) -> bool {
        self.edited_spellings.contains(&spelling(path))
    }

    pub fn can_change(&self, path: &Path) -> bool {
        self.can_change_any_file() || self.edit(path)
    }

    pub fn name(&self, path: &Path) -> bool {
        self.edit(path) || self.commands.iter().any(|command| command.names(path))
    }

    pub fn run(&self, program: &str) -> bool {
        self.commands.iter().any(|command| command.runs(program))
    }
}

impl Command {
    fn new(env: &Environment, text: &str, folder: &Path) -> Self {
        // Quotes may hold a name with spaces, or a whole command. So both readings count.
        let quoted = shlex::split(text).unwrap_or_default();
        let with_spaces = quoted.iter().filter(|word| word.contains(' ') && !word.contains('\n'));
        let mut words = words_in(env, text);
        words.extend(with_spaces.map(|word| Word { path: as_path(env, word), is_output: false }));
        let mut endings = HashMap::<OsString, Vec<PathBuf>>::new();
        for Word { path, .. } in &words {
            let is_name =
                |part: &Component| !matches!(part, Component::CurDir | Component::ParentDir);
            let ending = spelling(&PathBuf::from_iter(path.components().filter(is_name)));
            if let Some(name) = ending.file_name() {
                endings.entry(name.to_owned()).or_default().push(ending.clone());
            }
        }
        Self {
            text: text.to_owned(),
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

    /// Whether it names the path, or anything under it.
    pub fn reaches_into(&self, path: &Path) -> bool {
        let place = |word: &Word| resolved(&self.folder.join(&word.path));
        let places = self.places.get_or_init(|| self.words.iter().map(place).collect());
        let nearest = places.range(path.to_owned()..).next();
        self.names(path) || nearest.is_some_and(|it| it.starts_with(path))
    }

    pub fn runs(&self, program: &str) -> bool {
        self.endings.contains_key(std::ffi::OsStr::new(program))
    }
}

fn words_in(env: &Environment, text: &str) -> Vec<Word> {
    let is_separator = |c: char| c.is_whitespace() || ";&|<>()'\"`=,".contains(c);
    let mut words = Vec::new();
    let mut is_output = false;
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if !word.is_empty() {
            words.push(Word { path: as_path(env, word), is_output });
            is_output = false;
        }
        is_output |= piece.ends_with('>');
    }
    words
}

fn as_path(env: &Environment, word: &str) -> PathBuf {
    let under_home = ["$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
    under_home.map_or_else(|| env.expanded(word), |rest| env.home.join(rest))
}

/// The file itself may be a link, which an edit can replace or write through.
fn with_resolved_folder(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolved(folder).join(name),
        _ => resolved(path),
    }
}
