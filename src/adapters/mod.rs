//! Finds the program by which a participant speaks the Agent Client Protocol.

mod install;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde::Deserialize;

use crate::harness::compat::{self, AdapterPackage};
use crate::harness::{Adapter, AdapterKind, AdapterProgram};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::resolved;
use crate::problem::Problem;
pub use install::install;

pub fn capability(participant: Participant) -> Result<&'static dyn Adapter> {
    participant.spec().adapter.with_context(|| format!("{participant} cannot run in an editor"))
}

/// `None` for a harness that speaks the protocol itself.
pub fn package(participant: Participant) -> Option<&'static AdapterPackage> {
    compat::of(participant.harness).adapter.as_ref()
}

/// The one that `config.toml` names, or else the one on `PATH`, or else the installed one.
pub fn find(participant: Participant) -> Result<AdapterProgram> {
    let env = &participant.env;
    if let Some((program, args)) = participant.config.acp.split_first() {
        let path = env.find_program(env.expanded(program)).with_context(|| {
            Problem::missing(format!("cannot run {program:?}"))
                .advise(format!("correct `{participant}.acp` in config.toml"))
        })?;
        return Ok(AdapterProgram { path, args: args.to_vec() });
    }
    if let AdapterKind::BuiltIn(args) = capability(participant)?.kind() {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        return Ok(AdapterProgram { path: participant.program_path()?, args });
    }
    let package =
        package(participant).with_context(|| format!("{participant} has no known adapter"))?;
    let name = &package.program;
    let installed = || env.find_program(program_in(&folder(env, package), package));
    let path = env.find_program(name).or_else(installed).with_context(|| {
        Problem::missing(format!("{participant}'s adapter, {name}, is not installed"))
            .advise(format!("run `tandem acp --install {participant}`"))
    })?;
    Ok(AdapterProgram { path, args: Vec::new() })
}

/// Where `tandem acp --install` puts the package.
fn folder(env: &Environment, package: &AdapterPackage) -> PathBuf {
    env.tandem_home().join("adapters").join(&package.program)
}

fn program_in(folder: &Path, package: &AdapterPackage) -> PathBuf {
    folder.join("node_modules/.bin").join(&package.program)
}

/// The version of the package that `program` is from; `None` if it is from another, or a script of
/// the user's. Not every adapter can be asked for its version.
pub fn version_of(program: &Path, package: &AdapterPackage) -> Option<Version> {
    #[derive(Deserialize)]
    struct Manifest {
        name: String,
        version: Version,
    }
    let read = |folder: &Path| {
        let bytes = std::fs::read(folder.join("package.json")).ok()?;
        serde_json::from_slice::<Manifest>(&bytes).ok()
    };
    let manifest = resolved(program).ancestors().find_map(read)?;
    (manifest.name == package.package).then_some(manifest.version)
}

/// Fails unless the Node.js on `PATH` can run the package.
pub fn ensure_node(env: &Environment, package: &AdapterPackage) -> Result<()> {
    let needed = format!("{} needs Node.js {} or later", package.program, package.node);
    let lack = |found: &str| {
        Problem::missing(format!("{needed}, and {found}"))
            .advise("install that, and put it on PATH")
    };
    let node = env.find_program("node").with_context(|| lack("there is none on PATH"))?;
    let output = env.command(&node).arg("--version").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start {}", node.display()))?;
    let version = compat::version_in(&String::from_utf8_lossy(&output.stdout));
    let version = version.with_context(|| lack(&format!("{} does not run", node.display())))?;
    ensure!(version.major >= package.node, lack(&format!("{} is {version}", node.display())));
    Ok(())
}
