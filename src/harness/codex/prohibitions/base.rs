//! The permissions that a launch of Codex would have without the others' deny rules.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::InlineTable;

use super::saved;
use crate::harness::codex::modes::{self, READ_ONLY, SANDBOX};
use crate::harness::codex::{config, profile};
use crate::harness::{Native, Program, Start, options, project_folders};
use crate::platform::git::in_main_checkout;

pub const REQUIREMENTS: &str = "/etc/codex/requirements.toml";
const MANAGED_CONFIG: &str = "/etc/codex/managed_config.toml";
pub const WORKSPACE_SETTINGS: &str = "sandbox_workspace_write";

pub const NO_SANDBOX: Obstacle =
    "can keep a file from its model only with its sandbox, which is off";
const MANAGED: Obstacle =
    "has its permissions from an administrator, and tandem adds none to those";
const TOO_OLD: Obstacle = "needs version 0.145 or later to keep a file from its model";

/// Why no profile can be added, as the end of a sentence about Codex.
pub type Obstacle = &'static str;

pub enum Base {
    ReadOnly,
    Workspace(Workspace),
    /// The permission profile of this name.
    Users(String),
}

/// `sandbox_workspace_write`, which a permission profile does not inherit.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Workspace {
    pub writable_roots: Vec<String>,
    network_access: bool,
    exclude_slash_tmp: bool,
    exclude_tmpdir_env_var: bool,
}

impl Base {
    pub fn of(program: &Program, start: Start) -> Result<Result<Self, Obstacle>> {
        if program.version.as_ref().is_none_or(|it| (it.major, it.minor) < (0, 145)) {
            return Ok(Err(TOO_OLD));
        }
        if is_managed()? {
            return Ok(Err(MANAGED));
        }
        match Self::chosen(program, start.resumed)? {
            Some(chosen) => Ok(chosen),
            None if opens_writable(program, start)? => Self::of_mode(program, "workspace-write"),
            None => Ok(Ok(Self::ReadOnly)),
        }
    }

    /// What the arguments choose, or else the resumed thread, or else the configuration.
    pub fn chosen(
        program: &Program,
        resumed: Option<&Native>,
    ) -> Result<Option<Result<Self, Obstacle>>> {
        if let Some(mode) = mode_in_options(&program.args) {
            return Self::of_mode(program, &mode).map(Some);
        }
        let given = config::given_settings(program)?;
        if let Some(chosen) = Self::in_layer(program, &given)? {
            return Ok(Some(chosen));
        }
        if modes::keeps_settings(program)
            && let Some(saved) = resumed.and_then(|native| saved::settings(&native.path))
        {
            if let Some(name) = saved::users_profile(&saved) {
                return Ok(Some(Ok(Self::Users(name.to_owned()))));
            }
            if modes::is_read_only(&saved["permission_profile"]) {
                return Ok(Some(Ok(Self::ReadOnly)));
            }
        }
        for layer in file_settings(program)?.iter().rev() {
            if let Some(chosen) = Self::in_layer(program, layer)? {
                return Ok(Some(chosen));
            }
        }
        Ok(None)
    }

    fn in_layer(program: &Program, layer: &Value) -> Result<Option<Result<Self, Obstacle>>> {
        let mode = layer["sandbox_mode"].as_str();
        Ok(Some(match layer["default_permissions"].as_str() {
            // Codex's versions differ in which of the two keys wins.
            _ if mode == Some(READ_ONLY) => Ok(Self::ReadOnly),
            Some(":read-only") => Ok(Self::ReadOnly),
            Some(":workspace") => Ok(Self::Workspace(Workspace::default())),
            Some(":danger-full-access") => Err(NO_SANDBOX),
            Some(name) => Ok(Self::Users(name.to_owned())),
            None => return mode.map(|mode| Self::of_mode(program, mode)).transpose(),
        }))
    }

    fn of_mode(program: &Program, mode: &str) -> Result<Result<Self, Obstacle>> {
        Ok(match mode {
            READ_ONLY => Ok(Self::ReadOnly),
            "workspace-write" => {
                let settings = merged_settings(program)?[WORKSPACE_SETTINGS].take();
                let mut workspace = Option::<Workspace>::deserialize(settings)?.unwrap_or_default();
                // A relative root starts from its own file's folder, which is no longer known.
                workspace.writable_roots.retain(|root| root.starts_with(['/', '~']));
                Ok(Self::Workspace(workspace))
            }
            _ => Err(NO_SANDBOX),
        })
    }

    /// A permission profile like this one, with more entries for the file system.
    pub fn extended(self, mut filesystem: InlineTable) -> InlineTable {
        let mut profile = InlineTable::new();
        let parent = match &self {
            Self::ReadOnly => ":read-only",
            Self::Workspace(_) => ":workspace",
            Self::Users(name) => name,
        };
        profile.insert("extends", parent.into());
        if let Self::Workspace(workspace) = self {
            if workspace.exclude_slash_tmp {
                filesystem.insert(":slash_tmp", "read".into());
            }
            if workspace.exclude_tmpdir_env_var {
                filesystem.insert(":tmpdir", "read".into());
            }
            if workspace.network_access {
                profile.insert("network", InlineTable::from_iter([("enabled", true)]).into());
            }
            if !workspace.writable_roots.is_empty() {
                let roots = workspace.writable_roots.iter().map(|root| (root, true));
                profile.insert("workspace_roots", InlineTable::from_iter(roots).into());
            }
        }
        profile.insert("filesystem", filesystem.into());
        profile
    }
}

pub fn mode_in_options(args: &[String]) -> Option<String> {
    let has = |spellings: &[&str]| options::find(args, spellings).is_some();
    if has(&["--yolo", "--dangerously-bypass-approvals-and-sandbox"]) {
        return Some("danger-full-access".to_owned());
    }
    match options::values(args, &SANDBOX).pop() {
        None if has(&["--full-auto", "--approve-for-me", "--not-so-yolo"]) => {
            Some("workspace-write".to_owned())
        }
        named => named,
    }
}

/// Codex may refuse to start with a profile that its administrator has not allowed.
fn is_managed() -> Result<bool> {
    let keys = ["allowed_permission_profiles", "default_permissions", "sandbox_mode"];
    for file in [REQUIREMENTS, MANAGED_CONFIG] {
        let layer = config::load(Path::new(file))?;
        if keys.iter().any(|key| layer.contains_key(key)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// With no setting, Codex may write only in a project whose trust the user has decided on.
fn opens_writable(program: &Program, start: Start) -> Result<bool> {
    if is_trust_decided(program)? {
        return Ok(true);
    }
    // The interface asks before it opens, and then reads the project's settings, which may be stricter.
    let has_settings = trust_folders(program).iter().any(|it| config::project_path(it).exists());
    Ok(start.is_interface && !has_settings)
}

pub fn is_trust_decided(program: &Program) -> Result<bool> {
    let settings = merged_settings(program)?;
    let cwd = &program.env.cwd;
    let top = project_folders(cwd).first().map(|top| top.to_path_buf());
    let main_checkout = top.as_deref().and_then(in_main_checkout);
    // A folder between the top and the current one has settings that count, but its trust does not.
    let deciding = [Some(cwd.clone()), top, main_checkout];
    let trust = |folder: &Path| &settings["projects"][&*folder.to_string_lossy()]["trust_level"];
    Ok(deciding.iter().flatten().any(|folder| trust(folder).is_string()))
}

/// The folders whose settings Codex reads once the project is trusted.
pub fn trust_folders(program: &Program) -> Vec<PathBuf> {
    let folders = project_folders(&program.env.cwd).into_iter();
    let mut folders = Vec::from_iter(folders.map(Path::to_owned));
    folders.extend(folders.first().and_then(|top| in_main_checkout(top)));
    folders
}

/// The one that wins last.
fn file_settings(program: &Program) -> Result<Vec<Value>> {
    let layers = config::layers(program)?.into_iter();
    layers.map(|layer| Ok(toml_edit::de::from_document(layer)?)).collect()
}

pub fn merged_settings(program: &Program) -> Result<Value> {
    let mut settings = json!({});
    for layer in file_settings(program)?.into_iter().chain([config::given_settings(program)?]) {
        profile::merge(&mut settings, layer);
    }
    Ok(settings)
}
