//! Runs git in a folder.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use crate::platform::environment::Environment;
use crate::platform::{IS_MACOS, entries};
use crate::problem::Problem;

pub struct Git<'a> {
    pub env: &'a Environment,
    pub folder: &'a Path,
}

impl Git<'_> {
    /// Runs git and returns its output, without the final newline. A non-zero exit code is an
    /// error.
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args)?).trim_end_matches('\n').to_owned())
    }

    /// Like [`Self::run`], for output that holds paths, which need not be text.
    pub fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let output = self.output(args)?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git, in {}: {}", self.folder.display(), said.trim());
        Ok(output.stdout)
    }

    pub fn output(&self, args: &[impl AsRef<OsStr>]) -> Result<Output> {
        let output = self.command()?.args(args).output();
        output.with_context(|| format!("cannot run git in {}", self.folder.display()))
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = self.env.command(find(self.env)?);
        for (name, _) in self.env.variables().filter(|(name, _)| changes_meaning(name)) {
            command.env_remove(name);
        }
        command.arg("--no-optional-locks").current_dir(self.folder).stdin(Stdio::null());
        Ok(command)
    }
}

/// Whether the variable would give a command another repository than its folder's, as in a hook, or
/// change how it reads paths.
fn changes_meaning(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    let Some(name) = name.strip_prefix("GIT_") else { return false };
    let of_repository =
        ["DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "PREFIX"];
    of_repository.contains(&name) || name.ends_with("_PATHSPECS")
}

pub fn find(env: &Environment) -> Result<PathBuf> {
    let git = env
        .find_program("git")
        .with_context(|| Problem::missing("git is not on PATH").advise("install it"))?;
    // Without the developer tools, Apple's git only opens a dialog that offers to install them.
    static HAS_DEVELOPER_TOOLS: OnceLock<bool> = OnceLock::new();
    let has_developer_tools = || {
        let output = env.command("/usr/bin/xcode-select").arg("--print-path").output();
        output.is_ok_and(|it| Path::new(String::from_utf8_lossy(&it.stdout).trim()).is_dir())
    };
    let is_apples = IS_MACOS && git == Path::new("/usr/bin/git");
    ensure!(
        !is_apples || *HAS_DEVELOPER_TOOLS.get_or_init(has_developer_tools),
        Problem::missing("git is not installed").advise("`xcode-select --install` does that")
    );
    Ok(git)
}

/// Whether the folder is the top of a checkout. An empty `.git` folder, which a sandbox may leave,
/// does not count.
pub fn is_repository(folder: &Path) -> bool {
    let marker = folder.join(".git");
    marker.is_file() || marker.join("HEAD").exists()
}

/// The top of the checkout that the folder is in.
pub fn top_of_repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| is_repository(it))
}

/// The `.git` folder that all of a repository's checkouts share.
pub fn common_folder(checkout: &Path) -> Option<PathBuf> {
    let marker = checkout.join(".git");
    let Ok(link) = fs::read_to_string(&marker) else { return marker.canonicalize().ok() };
    let own = checkout.join(link.strip_prefix("gitdir:")?.trim());
    let way_to_common = fs::read_to_string(own.join("commondir")).unwrap_or_default();
    own.join(way_to_common.trim()).canonicalize().ok()
}

/// All the checkouts of the repository that this is one of.
pub fn worktrees(checkout: &Path) -> Vec<PathBuf> {
    let Some(common) = common_folder(checkout) else { return Vec::new() };
    let linked = entries(common.join("worktrees")).filter_map(|own| {
        let marker = own.join(fs::read_to_string(own.join("gitdir")).ok()?.trim());
        marker.parent()?.canonicalize().ok()
    });
    let main = common.parent().filter(|_| common.ends_with(".git"));
    linked.chain(main.map(Path::to_owned)).collect()
}

/// The folder that corresponds to `folder` in the repository's main checkout. `None` unless
/// `folder` is in a linked worktree.
pub fn in_main_checkout(folder: &Path) -> Option<PathBuf> {
    let root = top_of_repository(folder)?;
    let link = fs::read_to_string(root.join(".git")).ok()?;
    let own = root.join(link.strip_prefix("gitdir:")?.trim());
    // A submodule has such a link too, and no `commondir`.
    let way_to_common = fs::read_to_string(own.join("commondir")).ok()?;
    let common = own.join(way_to_common.trim()).canonicalize().ok()?;
    let main = if common.ends_with(".git") { common.parent()? } else { &common };
    Some(main.join(folder.strip_prefix(root).ok()?))
}
