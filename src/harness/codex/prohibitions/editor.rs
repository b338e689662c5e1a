//! The permissions of a thread behind an editor.
//!
//! With every turn, `codex-acp` sets the sandbox and the approvals of its present *mode*. A mode is one
//! of a few fixed presets, or a permission profile together with the app server's own approvals. So the
//! user's settings become a preset if they are just that, and else a profile that lasts for one launch.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use toml_edit::InlineTable;
use toml_edit::ser::ValueSerializer;

use super::base::{self, Base, Workspace};
use super::{AS_CONFIGURED, PROFILE, saved};
use crate::harness::codex::modes::{self, READ_ONLY};
use crate::harness::codex::{config, profile, storage};
use crate::harness::{Native, Program, Start, options};
use crate::problem::Problem;

/// Comes before a profile's name in the id of its mode.
const OF_PROFILE: &str = "permission-profile:";
const DEFAULT_PROFILE: &str = "default_permissions";
const ON_REQUEST: &str = "on-request";
const NEVER: &str = "never";
const USER: &str = "user";

pub struct Pinned {
    /// The id of the adapter's mode.
    pub mode: String,
    pub notes: Vec<String>,
}

enum Sandbox {
    On(Base),
    Off,
}

struct Approvals {
    /// Null if the user has set none.
    policy: Value,
    reviewer: Value,
}

/// One of the adapter's fixed modes, all of which leave approving to the user.
struct Preset {
    mode: &'static str,
    policy: &'static str,
    /// Codex's own profile with the same sandbox.
    profile: &'static str,
}

/// Finds the mode that allows no more than the terminal would, and adds the settings to the arguments
/// that this needs. They also hold for a turn to which the adapter gives no mode, such as a review.
pub fn pin(program: &mut Program, native: &Native) -> Result<Pinned> {
    let mut notes = Vec::new();
    let settings = base::merged_settings(program)?;
    let mut approvals = Approvals::of(program, &settings);
    let mut sandbox = Sandbox::of(program, native, &mut notes)?;
    if approvals.policy.is_null() && config::is_distrusted(program) {
        sandbox = without_writing(program, sandbox, &settings)?;
        notes.push(
            "codex does not trust this project, and its adapter cannot ask before every command, so \
             it is read-only"
                .to_owned(),
        );
    }
    if approvals.policy.is_null() {
        approvals.policy = json!(ON_REQUEST);
    }
    if !base::is_trust_decided(program)? {
        notes.extend(decide_trust(program, &sandbox)?);
    }
    if options::find(&program.args, &["--search"]).is_some() {
        set(program, "web_search", &json!("live"))?;
    }
    // The adapter offers only the permission profiles that the app server itself knows.
    if let Some(settings) = profile::settings(program)?
        && settings["permissions"].is_object()
    {
        set(program, "permissions", &settings["permissions"])?;
    }
    set(program, "approval_policy", &approvals.policy)?;
    set(program, "approvals_reviewer", &approvals.reviewer)?;
    if let Some(preset) = sandbox.preset()
        && approvals.policy == preset.policy
        && approvals.reviewer == USER
    {
        set(program, DEFAULT_PROFILE, &json!(preset.profile))?;
        return Ok(Pinned { mode: preset.mode.to_owned(), notes });
    }
    let name = sandbox.define_profile(program)?;
    set(program, DEFAULT_PROFILE, &json!(name))?;
    Ok(Pinned { mode: format!("{OF_PROFILE}{name}"), notes })
}

pub fn is_read_only_mode(mode: &str) -> bool {
    mode == READ_ONLY || mode == format!("{OF_PROFILE}{READ_ONLY}{AS_CONFIGURED}")
}

fn set(program: &mut Program, key: &str, value: &Value) -> Result<()> {
    let value = value.serialize(ValueSerializer::new())?;
    options::add(&mut program.args, "-c", &format!("{key}={value}"));
    Ok(())
}

impl Approvals {
    fn of(program: &Program, settings: &Value) -> Self {
        let has = |spellings: &[&str]| options::find(&program.args, spellings).is_some();
        let mut policy = settings["approval_policy"].clone();
        let mut reviewer = settings.get("approvals_reviewer").cloned().unwrap_or(json!(USER));
        if has(&["--approve-for-me", "--not-so-yolo"]) {
            policy = json!(ON_REQUEST);
            reviewer = json!("auto_review");
        }
        if has(&["--yolo", "--dangerously-bypass-approvals-and-sandbox"]) {
            policy = json!(NEVER);
        }
        if let Some(given) = options::values(&program.args, &["-a", "--ask-for-approval"]).pop() {
            policy = json!(given);
        }
        Self { policy, reviewer }
    }
}

impl Sandbox {
    /// What Codex itself would give the launch. Where tandem cannot tell, it is the narrowest.
    fn of(program: &Program, native: &Native, notes: &mut Vec<String>) -> Result<Self> {
        let resumed = restores_sandbox(program)?.then_some(native);
        Ok(match Base::of(program, Start { is_interface: false, resumed })? {
            Ok(Base::Workspace(mut workspace)) => {
                for folder in options::values(&program.args, &["--add-dir"]) {
                    workspace
                        .writable_roots
                        .push(program.env.cwd.join(folder).display().to_string());
                }
                Self::On(Base::Workspace(workspace))
            }
            Ok(base) => Self::On(base),
            Err(base::NO_SANDBOX) if resumed.is_some_and(was_left_in_sandbox) => {
                Self::On(Base::Workspace(Workspace::default()))
            }
            Err(base::NO_SANDBOX) => Self::Off,
            Err(_) => {
                notes.push("tandem cannot tell codex's permissions, so it is read-only".to_owned());
                Self::On(Base::ReadOnly)
            }
        })
    }

    fn preset(&self) -> Option<Preset> {
        Some(match self {
            Self::On(Base::ReadOnly) => {
                Preset { mode: READ_ONLY, policy: ON_REQUEST, profile: ":read-only" }
            }
            Self::On(Base::Workspace(workspace)) if *workspace == Workspace::default() => {
                Preset { mode: "workspace-write", policy: ON_REQUEST, profile: ":workspace" }
            }
            Self::On(_) => return None,
            Self::Off => {
                Preset { mode: "agent-full-access", policy: NEVER, profile: ":danger-full-access" }
            }
        })
    }

    /// Returns the name of a profile with this sandbox, which the arguments then define unless the user has.
    fn define_profile(self, program: &mut Program) -> Result<String> {
        let stem = match &self {
            Self::On(Base::Users(name)) => return Ok(name.clone()),
            Self::On(Base::ReadOnly) => READ_ONLY,
            Self::On(Base::Workspace(_)) => "workspace",
            Self::Off => "full-access",
        };
        let profile = match self {
            Self::On(base) => base.extended(InlineTable::new()).to_string(),
            // No profile may extend the one that has no sandbox.
            Self::Off => r#"{ filesystem = { ":root" = "write" }, network.enabled = true }"#.into(),
        };
        let name = format!("{stem}{AS_CONFIGURED}");
        program.cleanup = Some(Arc::new(saved::Cleanup::from_now(&program.env)?));
        options::add(&mut program.args, "-c", &format!("permissions.{name}={profile}"));
        Ok(name)
    }
}

/// Whether the terminal would resume the thread in the sandbox that it was left in.
fn restores_sandbox(program: &Program) -> Result<bool> {
    let given = config::given_settings(program)?;
    let keys = ["sandbox_mode", DEFAULT_PROFILE, base::WORKSPACE_SETTINGS];
    Ok(modes::keeps_settings(program)
        && base::mode_in_options(&program.args).is_none()
        && keys.iter().all(|key| given.get(key).is_none()))
}

fn was_left_in_sandbox(native: &Native) -> bool {
    let settings = saved::settings(&native.path).unwrap_or_default();
    let files = &settings["permission_profile"]["file_system"];
    let opens_all = |it: &Value| it["path"]["value"]["kind"] == "root" && it["access"] == "write";
    files["type"] == "restricted"
        && !files["entries"].as_array().into_iter().flatten().any(opens_all)
}

/// In a project that it distrusts, Codex asks before nearly every command. No setting says that, so no
/// mode can. In a read-only sandbox it at least asks before every change.
fn without_writing(program: &mut Program, sandbox: Sandbox, settings: &Value) -> Result<Sandbox> {
    let Sandbox::On(Base::Users(name)) = &sandbox else { return Ok(Sandbox::On(Base::ReadOnly)) };
    let profile = &settings["permissions"][name];
    // The user's own profile may hide paths, which another would let be read.
    ensure!(
        name == PROFILE && profile["extends"].as_str().is_some_and(|it| it.starts_with(':')),
        Problem::refused("codex's adapter cannot ask before every command in an untrusted project")
            .advise("set `approval_policy` in codex's config.toml, or trust the project")
    );
    let narrowed = json!({ "extends": ":read-only", "filesystem": profile["filesystem"] });
    set(program, &format!("permissions.{PROFILE}"), &narrowed)?;
    Ok(sandbox)
}

/// The adapter trusts a project on which the user has not decided, and Codex would then run that
/// project's hooks and MCP servers. So the launch decides, for itself alone. Returns a note.
fn decide_trust(program: &mut Program, sandbox: &Sandbox) -> Result<Option<String>> {
    let home = storage::home(&program.env);
    let folders = base::trust_folders(program).into_iter().map(|folder| folder.join(".codex"));
    let has_settings = folders.into_iter().any(|folder| folder != home && folder.exists());
    let level = if has_settings { "untrusted" } else { "trusted" };
    let mut projects = config::given_settings(program)?["projects"].take();
    let cwd = program.env.cwd.to_string_lossy().into_owned();
    profile::merge(&mut projects, json!({ cwd: { "trust_level": level } }));
    set(program, "projects", &projects)?;
    let effect = match sandbox {
        _ if has_settings => "reads neither its .codex nor its AGENTS.md",
        Sandbox::On(Base::ReadOnly) => "is read-only",
        _ => return Ok(None),
    };
    Ok(Some(format!(
        "codex has not been told to trust this project, and {effect}; it asks about that in a terminal"
    )))
}
