//! Installs packages from npm into a folder of tandem's.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::environment::Environment;
use crate::problem::Problem;

/// `packages` are written `name@version`. What npm prints goes to stderr.
pub fn install(
    env: &Environment,
    folder: &Path,
    options: &[&str],
    packages: &[String],
) -> Result<()> {
    let npm = env.find_program("npm").with_context(|| {
        Problem::missing("npm is not on PATH").advise("install Node.js, which includes it")
    })?;
    let mut command = env.command(npm);
    command.args(["install", "--no-audit", "--no-fund", "--loglevel=error"]).args(options);
    command.arg("--prefix").arg(folder).args(packages);
    let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status();
    let status = status.context("cannot start npm")?;
    ensure!(status.success(), "npm could not install {}", packages.join(" and "));
    Ok(())
}
