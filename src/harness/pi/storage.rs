//! Where pi keeps its settings and sessions, and what a session's file says at a glance.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::jsonl::{for_each_batch, last_lines, opening_lines};
use crate::harness::setup::read_json;
use crate::harness::{
    Holder, Identity, Instance, Native, entries, instances, native_time, processes,
};
use crate::platform::environment::Environment;
use crate::platform::private;

pub const VERSION: u64 = 3;

pub fn home(env: &Environment) -> PathBuf {
    env.folder(super::LOGIN.home, ".pi/agent")
}

/// The project's wins over the user's.
pub fn setting(env: &Environment, name: &str) -> Option<String> {
    let folders = [env.cwd.join(".pi"), home(env)];
    folders
        .iter()
        .find_map(|it| Some(read_json(&it.join("settings.json"))[name].as_str()?.to_owned()))
}

/// The one folder for every project's sessions, if the user has chosen one.
fn chosen_folder(env: &Environment) -> Option<PathBuf> {
    let named = env.get("PI_CODING_AGENT_SESSION_DIR").map(|it| it.to_string_lossy().into_owned());
    Some(env.cwd.join(env.expanded(&named.or_else(|| setting(env, "sessionDir"))?)))
}

pub fn root(env: &Environment) -> PathBuf {
    chosen_folder(env).unwrap_or_else(|| home(env).join("sessions"))
}

fn folder_for(env: &Environment, project: &Path) -> PathBuf {
    let name = project.to_string_lossy().trim_start_matches('/').replace(['/', '\\', ':'], "-");
    chosen_folder(env).unwrap_or_else(|| root(env).join(format!("--{name}--")))
}

pub fn new_session(env: &Environment) -> Native {
    let (id, time) = (uuid::Uuid::new_v4().to_string(), native_time(Timestamp::now()));
    let name = format!("{}_{id}.jsonl", time.replace([':', '.'], "-"));
    Native { id, path: folder_for(env, &env.cwd).join(name) }
}

pub fn header(id: &str, cwd: &Path, at: Timestamp) -> Value {
    json!({ "type": "session", "version": VERSION, "id": id, "timestamp": native_time(at),
        "cwd": cwd.to_string_lossy() })
}

pub fn start(native: &Native, cwd: &Path) -> Result<()> {
    private::replace(&native.path, &format!("{}\n", header(&native.id, cwd, Timestamp::now())))
}

pub fn list(env: &Environment, project: Option<&Path>) -> Vec<Native> {
    let folders = match project {
        Some(project) => vec![folder_for(env, project)],
        None => entries(root(env)).chain([root(env)]).collect(),
    };
    let session = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.split_once('_')?.1.to_owned();
        let is_there =
            |project| identify(&path).is_some_and(|it| it.cwd.as_deref() == Some(project));
        project.is_none_or(is_there).then_some(Native { id, path })
    };
    folders.iter().flat_map(entries).filter_map(session).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    #[serde(rename = "type")]
    pub kind: String,
    pub id: String,
    parent_id: Option<String>,
    cwd: Option<PathBuf>,
}

fn first_entry<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_str(&opening_lines(file, 1).pop()?).ok()
}

pub fn identify(file: &Path) -> Option<Identity> {
    let header: Outline = first_entry(file)?;
    (header.kind == "session").then_some(Identity { id: header.id, cwd: header.cwd })
}

/// Whether the entry is older than the fork that has it.
pub fn is_copied(file: &Path, entry: &Value) -> bool {
    first_entry(file).is_some_and(|header: Value| {
        header["parentSession"].is_string()
            && entry["timestamp"].as_str() < header["timestamp"].as_str()
    })
}

/// The last entry, unless it is a very long one.
pub fn last_entry(file: &Path) -> Option<Value> {
    serde_json::from_str(&last_lines(file, 256 << 10).pop()?).ok()
}

/// pi gives its model only what it reaches from the last entry, by their parents.
pub fn audit(file: &Path) -> Result<Vec<String>> {
    let (mut known, mut faults) = (HashSet::new(), Vec::new());
    if !file.exists() {
        return Ok(faults);
    }
    faults.extend(identify(file).is_none().then(|| "it does not start with its header".to_owned()));
    for_each_batch(file, |lines| {
        for entry in
            lines.iter().filter_map(|line| serde_json::from_str::<Outline>(&line.text).ok())
        {
            if entry.parent_id.is_some_and(|parent| !known.contains(&parent)) {
                faults.push(format!("entry {} follows one that is missing", entry.id));
            }
            known.insert(entry.id);
        }
        true
    })?;
    Ok(faults)
}

/// pi keeps no lock, and hides its arguments. So only a turn shows that it has a session open.
pub fn holder(native: &Native) -> Option<Holder> {
    let last =
        last_entry(&native.path).filter(|last| super::decode::is_mid_turn(&last["message"]))?;
    let written: Timestamp = last["timestamp"].as_str()?.parse().ok()?;
    let folder = identify(&native.path)?.cwd;
    let may_hold = |&pid: &u32| {
        processes::describe(pid).is_some_and(|it| {
            it.cwd == folder
                && Timestamp::try_from(it.started).is_ok_and(|started| started <= written)
        })
    };
    let is_copy = crate::conversation::Key::minted_in(last["id"].as_str()?).is_some();
    let pid = (!is_copy).then(|| processes::called("pi"))?.into_iter().find(may_hold)?;
    Some(Holder { who: format!("pi (process {pid})"), said: None })
}

pub fn instances(native: &Native) -> Vec<Instance> {
    let Some(folder) = identify(&native.path).and_then(|it| it.cwd) else { return Vec::new() };
    instances::near(&folder, &native.id, |args| args.first().is_some_and(|name| name == "pi"))
}
