//! The tables that say who takes part: a harness's own, `[profiles.NAME]` and `[projects."FOLDER"]`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::file::{ConfigFile, nearest};

/// They name other things in markers, tags and lock files.
const RESERVED: [&str; 5] = ["scratch", "sync", "asked", "claude-code", "tandem"];

#[derive(Clone, Default)]
pub struct ParticipantConfig {
    pub name: String,
    pub harness: String,
    pub binary: Option<String>,
    pub args: Vec<String>,
    /// Its adapter for an editor: a program and its first arguments.
    pub acp: Vec<String>,
    pub context_budget: Option<NonZeroU64>,
    pub home: Option<String>,
    /// An empty value removes the variable.
    pub env: BTreeMap<String, String>,
    /// It may take a task over unasked from another account of its harness.
    pub takes_over: bool,
}

#[derive(Clone)]
pub struct Project {
    /// Absolute, or starting with `~`.
    pub folder: String,
    /// Its file, line and key, for messages.
    pub place: String,
    /// Those who take part there, or else the mistake in the table.
    pub participants: Result<Vec<String>, String>,
}

impl ParticipantConfig {
    pub fn is_profile(&self) -> bool {
        self.name != self.harness
    }

    pub(super) fn read(
        file: &ConfigFile,
        table: &[&str],
        name: &str,
        harness: &str,
    ) -> Result<Self> {
        let key = |name| [table, &[name]].concat();
        Ok(Self {
            name: name.to_owned(),
            harness: harness.to_owned(),
            binary: file.get(&key("binary"))?,
            args: file.get(&key("args"))?.unwrap_or_default(),
            acp: file.get(&key("acp"))?.unwrap_or_default(),
            context_budget: file.get(&key("context_budget"))?,
            takes_over: file.get(&key("failover"))?.unwrap_or(false),
            ..Self::default()
        })
    }

    /// Even an unknown key is an error here: half of a profile might spend the wrong account.
    pub(super) fn profile(file: &ConfigFile, name: &str, others: &[Self]) -> Result<Self> {
        let table = ["profiles", name];
        let key = |key| ["profiles", name, key];
        let is_plain = (1..=32).contains(&name.len())
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        let mut taken = others.iter().map(|other| &*other.name).chain(RESERVED);
        ensure!(
            is_plain && !taken.any(|other| other.eq_ignore_ascii_case(name)),
            "{}: choose a name of its own, of up to 32 letters, digits, - and _",
            file.at(&table)
        );
        let named: Option<String> = file.get(&key("harness"))?;
        let mut profile =
            Self::read(file, &table, name, &named.clone().unwrap_or_default().to_lowercase())?;
        profile.home = file.get(&key("home"))?;
        // The usual message would quote the value.
        let env = file
            .get(&key("env"))
            .map_err(|_| anyhow!("{}: give each value as a string", file.at(&key("env"))));
        profile.env = env?.unwrap_or_default();
        if let Some(misspelt) = file.unknown_in(&table).pop() {
            bail!(misspelt);
        }
        let harnesses = || others.iter().filter(|other| !other.is_profile());
        let own = harnesses().find(|it| it.name == profile.harness).with_context(|| {
            let meant = nearest(&profile.harness, harnesses().map(|it| &*it.name).rev());
            let at = if named.is_some() { file.at(&key("harness")) } else { file.at(&table) };
            format!(
                "{at} names no harness; did you mean harness = {:?}?",
                meant.unwrap_or_default()
            )
        })?;
        let is_anchored = profile.home.as_ref().is_none_or(|home| is_anchored(home));
        ensure!(is_anchored, "{}: start it with / or ~/", file.at(&key("home")));
        profile.binary = profile.binary.or(own.binary.clone());
        if profile.acp.is_empty() {
            profile.acp.clone_from(&own.acp);
        }
        Ok(profile)
    }
}

fn is_anchored(path: &str) -> bool {
    path == "~" || path.starts_with('/') || path.starts_with("~/")
}

/// A list of participants, each at most once.
pub(super) fn names(
    file: &ConfigFile,
    key: &[&str],
    all: &[ParticipantConfig],
) -> Result<Vec<String>> {
    let names: Vec<String> = file.get(key)?.unwrap_or_default();
    let known = Vec::from_iter(all.iter().map(|it| &*it.name));
    for (index, name) in names.iter().enumerate() {
        let why = if names[..index].contains(name) {
            String::new()
        } else if known.contains(&name.as_str()) {
            continue;
        } else {
            format!("; did you mean {:?}?", nearest(name, known.clone()).unwrap_or_default())
        };
        bail!(
            "{}: name each of {} at most once, not {name:?}{why}",
            file.at(key),
            known.join(", ")
        );
    }
    Ok(names)
}

impl Project {
    /// Also those that were surely meant to be rules, so that a slip never lets everyone in.
    pub(super) fn all(file: &ConfigFile, participants: &[ParticipantConfig]) -> Vec<Self> {
        let mut all = Vec::new();
        for table in file.names_in(&[]) {
            for folder in file.names_in(&[table]) {
                let key = [table, folder];
                let mistaken = |folder, advice| Self {
                    folder,
                    place: file.at(&key),
                    participants: Err(format!("{}: {advice}", file.at(&key))),
                };
                all.push(match (table == "projects", is_anchored(folder)) {
                    (true, true) => Self::read(file, folder, participants),
                    (true, false) => {
                        let advice = "start the folder with / or ~/";
                        file.warnings.borrow_mut().push(format!("{}: {advice}", file.at(&key)));
                        mistaken(format!("~/{folder}"), advice)
                    }
                    (false, true) => mistaken(folder.to_owned(), "did you mean `projects`?"),
                    (false, false) => continue,
                });
            }
        }
        all
    }

    fn read(file: &ConfigFile, folder: &str, all: &[ParticipantConfig]) -> Self {
        let table = ["projects", folder];
        let read = || {
            let names = names(file, &["projects", folder, "harnesses"], all)?;
            if let Some(misspelt) = file.unknown_in(&table).pop() {
                bail!(misspelt);
            }
            ensure!(
                !names.is_empty(),
                "{}: name those who take part in `harnesses`",
                file.at(&table)
            );
            Ok(names)
        };
        Self {
            folder: folder.to_owned(),
            place: file.at(&table),
            participants: read().map_err(|error| error.to_string()),
        }
    }
}
