//! Keeps a Copilot with a home of its own from the login of GitHub's `gh`.
//!
//! When its home has no login that works, Copilot runs `gh auth token`. Its `--no-auto-login` also
//! turns off the home's own login, and an empty `GH_CONFIG_DIR` leaves `gh` the system's keyring. So
//! a script comes first on its PATH, which refuses that one command and passes on the others.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::conversation::Key;
use crate::platform::environment::Environment;
use crate::platform::private;

/// A profile that sets this has chosen a login of `gh`.
const CONFIG_FOLDER: &str = "GH_CONFIG_DIR";

pub fn without_its_login(env: &Environment) -> Result<Environment> {
    let mut env = env.clone();
    // A variable is saved when the profile sets it.
    if !env.is_saved(super::LOGIN.home) || env.is_saved(CONFIG_FOLDER) {
        return Ok(env);
    }
    let Some(gh) = env.find_program("gh") else { return Ok(env) };
    let script = script_for(&gh)?;
    let folder = env.tandem_home().join(format!("bin/{}", Key::of(&script)));
    install(&folder, &script).with_context(|| format!("cannot write to {}", folder.display()))?;
    let others = std::env::split_paths(env.get("PATH").unwrap_or_default());
    let path = std::env::join_paths([folder].into_iter().chain(others))
        .context("cannot put a folder of TANDEM_HOME on PATH")?;
    env.save("PATH");
    env.set("PATH", path);
    Ok(env)
}

fn script_for(gh: &Path) -> Result<String> {
    let gh = shlex::try_quote(gh.to_str().context("the path of gh is not UTF-8")?)?;
    Ok(format!(
        r#"#!/bin/sh
if [ "$1 $2" = "auth token" ]; then
  echo "tandem: a profile with its own home gets no token from gh; set {CONFIG_FOLDER} in its env" >&2
  exit 1
fi
exec {gh} "$@"
"#
    ))
}

/// The script appears whole and executable, since Copilot would pass over it otherwise.
fn install(folder: &Path, script: &str) -> Result<()> {
    private::create_folder(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::write(&draft, script)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o700))?;
    Ok(draft.persist(folder.join("gh"))?)
}
