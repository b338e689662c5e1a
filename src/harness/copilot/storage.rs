//! Where Copilot keeps its settings and sessions, and what a session's folder says at a glance.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::harness::jsonl::{for_each_batch, opening_lines};
use crate::harness::{Identity, Instance, Native, entries, instances};
use crate::platform::environment::Environment;

const EVENTS: &str = "events.jsonl";

pub fn home(env: &Environment) -> PathBuf {
    env.folder(super::LOGIN.home, ".copilot")
}

pub fn root(env: &Environment) -> PathBuf {
    home(env).join("session-state")
}

pub fn session(env: &Environment, id: &str) -> Native {
    Native { id: id.to_owned(), path: root(env).join(id).join(EVENTS) }
}

pub fn remove(native: &Native) -> Result<()> {
    let folder =
        native.path.parent().filter(|folder| folder.ends_with(&native.id) && folder.exists());
    Ok(folder.map_or(Ok(()), std::fs::remove_dir_all)?)
}

pub fn list(env: &Environment, project: Option<&Path>) -> Vec<Native> {
    let named = entries(root(env)).filter_map(|it| Some(session(env, it.file_name()?.to_str()?)));
    let is_there = |native: &Native| match project {
        Some(_) => identify(&native.path).is_some_and(|it| it.cwd.as_deref() == project),
        None => native.path.is_file(),
    };
    named.filter(is_there).collect()
}

/// What its picker shows of the session.
pub fn workspace_file(events: &Path) -> PathBuf {
    events.with_file_name("workspace.yaml")
}

pub fn workspace(events: &Path) -> Option<Yaml> {
    YamlLoader::load_from_str(&std::fs::read_to_string(workspace_file(events)).ok()?).ok()?.pop()
}

pub fn identify(file: &Path) -> Option<Identity> {
    let first: Value = serde_json::from_str(&opening_lines(file, 1).pop()?).ok()?;
    let id = first["data"]["sessionId"].as_str().filter(|_| first["type"] == "session.start")?;
    let now = workspace(file).and_then(|it| Some(PathBuf::from(it["cwd"].as_str()?)));
    Some(Identity {
        id: id.to_owned(),
        cwd: now.or(first["data"]["context"]["cwd"].as_str().map(Into::into)),
    })
}

/// It refuses a whole session for one event without its envelope. It mends a broken last line.
pub fn audit(file: &Path) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    if !file.exists() {
        return Ok(faults);
    }
    faults.extend(
        identify(file).is_none().then(|| "it does not start with `session.start`".to_owned()),
    );
    for_each_batch(file, |lines| {
        let events = lines.iter().filter_map(|line| {
            Some((line.offset, crate::harness::jsonl::bounded_value(&line.text)?))
        });
        for (offset, event) in events {
            let missing =
                ["type", "data", "id", "timestamp"].into_iter().find(|it| event[it].is_null());
            faults.extend(
                missing.map(|field| format!("the event at byte {offset} has no `{field}`")),
            );
        }
        true
    })?;
    Ok(faults)
}

/// The processes that have the session's lock. A resumed one takes it only at its first prompt.
pub fn holders(native: &Native) -> impl Iterator<Item = u32> + use<> {
    entries(native.path.with_file_name("")).filter_map(|path| {
        let pid = path
            .file_name()?
            .to_str()?
            .strip_prefix("inuse.")?
            .strip_suffix(".hold")?
            .parse()
            .ok()?;
        matches!(File::open(&path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock))
            .then_some(pid)
    })
}

pub fn instances(native: &Native) -> Vec<Instance> {
    let Some(folder) = identify(&native.path).and_then(|it| it.cwd) else { return Vec::new() };
    instances::near(&folder, &native.id, |args| {
        args.first().is_some_and(|program| Path::new(program).ends_with("copilot"))
    })
}

/// The one that the user last chose in the session.
pub fn selected_model(native: &Native) -> Option<String> {
    let mut model = None;
    let read = for_each_batch(&native.path, |lines| {
        let is_choice = |text: &&str| {
            text.contains(r#""newModel":"#) || text.contains(r#""producer":"tandem""#)
        };
        for text in lines.iter().map(|line| &*line.text).filter(is_choice) {
            let data =
                serde_json::from_str::<serde_json::Value>(text).unwrap_or_default()["data"].take();
            let name = data["newModel"].as_str().or(data["selectedModel"].as_str());
            model = name.map(str::to_owned).or(model.take());
        }
        true
    });
    read.ok().and(model)
}
