//! The process's surroundings, read once and passed down.

use crate::problem::Problem;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

/// Comes before the name of a variable whose value is saved. The name stays whole, so that a
/// harness which hides credentials by their names hides the saved copies too.
const SAVED_NAME_PREFIX: &str = "TANDEM_OWN_";
/// Comes before a saved value, so that the copy is never empty: a harness may drop empty variables.
const SAVED_VALUE_PREFIX: &str = "=";

#[derive(Clone)]
pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    pub home: PathBuf,
    /// The current folder, with symlinks resolved, as the harnesses see it.
    pub cwd: PathBuf,
}

impl Environment {
    pub fn of_process() -> Result<Self> {
        Ok(Self {
            variables: std::env::vars_os().collect(),
            home: dirs::home_dir().with_context(|| {
                Problem::missing("cannot find the home folder").advise("set HOME")
            })?,
            cwd: std::env::current_dir().with_context(|| {
                Problem::missing("cannot read the current folder")
                    .advise("change to one that exists")
            })?,
        })
    }

    /// An environment that holds nothing but `HOME`.
    pub fn cleared(home: &Path, cwd: &Path) -> Self {
        let mut cleared =
            Self { variables: BTreeMap::new(), home: home.to_owned(), cwd: cwd.to_owned() };
        cleared.set("HOME", home);
        cleared
    }

    /// An environment with the same current folder, and only these variables.
    pub fn with_variables(&self, variables: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let mut other = Self { variables: variables.collect(), ..self.clone() };
        other.home = other.get("HOME").map_or(self.home.clone(), PathBuf::from);
        other
    }

    /// A variable that is set and not empty.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.variables.get(OsStr::new(name))?;
        (!value.is_empty()).then_some(value)
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn unset(&mut self, name: &str) {
        self.variables.remove(OsStr::new(name));
    }

    /// Changes the current folder. A relative path in a `*_HOME` or `*_CONFIG_DIR` variable is made
    /// absolute first, so that it keeps its meaning.
    pub fn move_to(&mut self, folder: &Path) {
        if folder == self.cwd {
            return;
        }
        for (name, value) in &mut self.variables {
            let is_home = name.to_str().is_some_and(|name| {
                (name.ends_with("_HOME") || name.ends_with("_CONFIG_DIR"))
                    && !name.starts_with(SAVED_NAME_PREFIX)
            });
            if is_home && !value.is_empty() {
                *value = self.cwd.join(&value).into();
            }
        }
        self.set("PWD", folder);
        folder.clone_into(&mut self.cwd);
    }

    /// Notes the user's own value of a variable, or that there is none, for [`Self::restored`].
    pub fn save(&mut self, name: &str) {
        let mut saved = OsString::from(SAVED_VALUE_PREFIX);
        saved.push(self.get(name).unwrap_or_default());
        self.variables.entry(format!("{SAVED_NAME_PREFIX}{name}").into()).or_insert(saved);
    }

    /// Whether [`Self::save`] has noted the user's own value of a variable.
    pub fn is_saved(&self, name: &str) -> bool {
        self.get(&format!("{SAVED_NAME_PREFIX}{name}")).is_some()
    }

    /// The user's own environment, in a process that a participant has started.
    pub fn restored(mut self) -> Self {
        let saved: Vec<_> = self
            .variables
            .extract_if(.., |name, _| name.as_bytes().starts_with(SAVED_NAME_PREFIX.as_bytes()))
            .collect();
        for (name, value) in saved {
            let name = OsStr::from_bytes(&name.as_bytes()[SAVED_NAME_PREFIX.len()..]);
            match value.as_bytes().strip_prefix(SAVED_VALUE_PREFIX.as_bytes()).unwrap_or_default() {
                [] => self.variables.remove(name),
                value => self.variables.insert(name.into(), OsStr::from_bytes(value).into()),
            };
        }
        self.home = self.get("HOME").map_or(self.home.clone(), PathBuf::from);
        self
    }

    /// A path as `config.toml` has it, which may start with `~`.
    pub fn expanded(&self, path: &str) -> PathBuf {
        Path::new(path)
            .strip_prefix("~")
            .map_or_else(|_| path.into(), |rest| self.home.join(rest).components().collect())
    }

    /// Also expands `$HOME`, as a word of a command may have it.
    pub fn expanded_as_by_shell(&self, word: &str) -> PathBuf {
        let under_home =
            ["$HOME", "${HOME}"].iter().find_map(|it| Path::new(word).strip_prefix(it).ok());
        under_home.map_or_else(|| self.expanded(word), |rest| self.home.join(rest))
    }

    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    /// The folder that `variable` names, or else `default` in the home folder.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        self.get(variable).map_or_else(|| self.home.join(default), |path| self.cwd.join(path))
    }

    pub fn tandem_home(&self) -> PathBuf {
        self.folder("TANDEM_HOME", ".tandem")
    }

    pub fn find_program(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        which::which_in(program, self.get("PATH"), &self.cwd).ok()
    }

    /// A command that runs in exactly this environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.cwd);
        command
    }
}

/// The path by which a harness or a pane can run this tandem.
pub fn own_program() -> Option<String> {
    let path = std::env::current_exe().ok()?.into_os_string().into_string().ok()?;
    // Linux adds this suffix to the path of a program that an upgrade has replaced.
    Some(path.trim_end_matches(" (deleted)").to_owned())
}
