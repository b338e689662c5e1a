//! Installs tested versions of the harnesses from npm, into tandem's own cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use semver::Version;
use serde_json::{Value, json};

use super::{Installed, cache_folder};
use crate::conversation::headline;
use crate::harness::compat;
use crate::harness::{self, HarnessRef};
use crate::platform::environment::Environment;
use crate::platform::{npm, private};
use crate::problem::Problem;

/// One tested version of each of some harnesses.
pub struct TestedSet {
    harnesses: Vec<(HarnessRef, &'static Version)>,
    /// As npm names them: `package@version`.
    pub packages: Vec<String>,
    pub folder: PathBuf,
}

impl TestedSet {
    /// The two default harnesses, which are the fewest that make a session.
    pub fn pair() -> &'static [HarnessRef] {
        &harness::ALL[..2]
    }

    /// The newest versions are at `index` 0.
    pub fn new(user: &Environment, index: usize, harnesses: &[HarnessRef]) -> Result<Self> {
        let mut packages = Vec::new();
        let mut names = Vec::new();
        let mut versions = Vec::new();
        for harness in harnesses {
            let row = compat::of(*harness);
            let version = row
                .tested
                .get(index)
                .with_context(|| format!("{harness} has no tested version {index}"))?;
            packages.push(format!("{}@{version}", row.release(version).package));
            packages.extend(row.node.iter().map(|node| format!("node@{node}")));
            versions.push((*harness, version));
            names.push(format!("{harness}-{version}"));
        }
        Ok(Self { harnesses: versions, packages, folder: cache_folder(user).join(names.join("_")) })
    }

    pub fn programs(&self) -> Vec<Installed> {
        let in_folder = |&(harness, version): &(HarnessRef, &Version)| Installed {
            harness,
            path: self.folder.join("node_modules/.bin").join(harness.name()),
            version: Some(version.clone()),
        };
        self.harnesses.iter().map(in_folder).collect()
    }

    /// Whether the programs are known to run. npm's success does not show that: it also succeeds
    /// when it has skipped the script that puts a program in place.
    pub fn is_installed(&self, user: &Environment) -> bool {
        let marker = self.folder.join("complete");
        fs::read_to_string(&marker)
            .is_ok_and(|tried| tried == self.sizes() || self.mark_complete(user).is_ok())
    }

    /// The programs' sizes, which are written to the marker file once the programs have run. While
    /// the sizes match, the programs are not tried again, which would take seconds.
    fn sizes(&self) -> String {
        let size = |it: &Installed| it.path.metadata().map(|file| file.len()).ok();
        format!("{:?}", self.programs().iter().map(size).collect::<Vec<_>>())
    }

    fn mark_complete(&self, user: &Environment) -> Result<()> {
        for program in self.programs() {
            check_runs(user, &program.path)?;
        }
        private::replace(&self.folder.join("complete"), &self.sizes())
    }

    pub fn install(&self, user: &Environment) -> Result<()> {
        if self.is_installed(user) {
            return Ok(());
        }
        let one_at_a_time = private::open_to_append(&self.folder.join("lock"))?;
        one_at_a_time.lock()?;
        if self.is_installed(user) {
            return Ok(());
        }
        self.start_afresh()?;
        // The programs themselves come as optional packages, one for each platform.
        npm::install(user, &self.folder, &["--include=optional"], &self.packages)?;
        let packages = self.packages.join(" and ");
        self.mark_complete(user).with_context(|| {
            Problem::failed(format!("npm installed {packages} only in part")).advise(
                "if it is set to skip install scripts, try again with \
             npm_config_ignore_scripts=false",
            )
        })
    }

    /// npm runs no script for a package that is there already, and since version 12 only those
    /// that `package.json` allows.
    fn start_afresh(&self) -> Result<()> {
        // These may not exist. If one cannot be removed and matters, trying the programs will fail.
        let _ = fs::remove_file(self.folder.join("complete"));
        let _ = fs::remove_file(self.folder.join("package-lock.json"));
        let _ = fs::remove_dir_all(self.folder.join("node_modules"));
        let allowed: Value =
            self.packages.iter().filter_map(|it| Some((it.rsplit_once('@')?.0, true))).collect();
        let manifest = json!({ "allowScripts": allowed });
        private::replace(&self.folder.join("package.json"), &manifest.to_string())
    }
}

/// Asks a harness for its version, in a scratch home since some set theirs up even for that.
pub fn check_runs(user: &Environment, program: &Path) -> Result<Version> {
    let home = tempfile::tempdir().context("cannot create a temporary folder")?;
    let mut env = Environment::cleared(home.path(), home.path());
    env.set("PATH", user.get("PATH").unwrap_or_default());
    prefer_own_node(&mut env, program);
    let output = env.command(program).arg("--version").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start {}", program.display()))?;
    let version = compat::version_in(&String::from_utf8_lossy(&output.stdout));
    version.filter(|_| output.status.success()).with_context(|| {
        let said = headline(&String::from_utf8_lossy(&output.stderr), 200);
        format!("{} does not run: {said}", program.display())
    })
}

/// A program that was installed with a Node.js of its own runs on that.
pub(super) fn prefer_own_node(env: &mut Environment, program: &Path) {
    let Some(folder) = program.parent() else { return };
    if !folder.ends_with("node_modules/.bin") || !folder.join("node").exists() {
        return;
    }
    let rest = std::env::split_paths(env.get("PATH").unwrap_or_default());
    if let Ok(path) = std::env::join_paths([folder.to_owned()].into_iter().chain(rest)) {
        env.set("PATH", path);
    }
}
