//! `tandem acp --install`: fetches an adapter from npm, in the version that tandem is tested with.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{ensure_node, folder, program_in, version_of};
use crate::harness::compat::AdapterPackage;
use crate::platform::environment::Environment;
use crate::platform::{npm, private};

/// Returns the adapter's program. After a failure, a version that was installed earlier still works.
pub fn install(env: &Environment, package: &AdapterPackage) -> Result<PathBuf> {
    ensure_node(env, package)?;
    let target = folder(env, package);
    let one_at_a_time = private::open_to_append(&target.with_extension("lock"))?;
    one_at_a_time.lock()?;
    let is_in = |folder| {
        version_of(&program_in(folder, package), package).as_ref() == Some(&package.version)
    };
    if is_in(&target) {
        return Ok(program_in(&target, package));
    }
    let partial = target.with_extension("partial");
    // It is there only if an installation was interrupted.
    let _ = fs::remove_dir_all(&partial);
    private::create_folder(&partial)?;
    // The optional packages are copies of Claude and Codex, and tandem runs the user's own.
    let options = ["--omit=optional", "--ignore-scripts"];
    npm::install(env, &partial, &options, &[format!("{}@{}", package.package, package.version)])?;
    ensure!(is_in(&partial), "npm has not installed {}", package.program);
    // It is there only if another version was installed. If it stays, the renaming fails.
    let _ = fs::remove_dir_all(&target);
    fs::rename(&partial, &target)
        .with_context(|| format!("cannot replace {}", target.display()))?;
    Ok(program_in(&target, package))
}
