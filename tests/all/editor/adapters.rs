//! Installs the real adapters, and the real client acpx.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::real::Real;
use crate::world::{TANDEM, stdout_of};

/// A client of the protocol's, and a Node.js that it and the adapters can run on.
const PACKAGES: [&str; 2] = ["acpx@0.19.1", "node@24"];

/// Has those packages, and a home of tandem's with every adapter. The first run installs them.
static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap());
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or(home.join(".cache"), PathBuf::from);
    let folder = cache.join("tandem").join(PACKAGES.join("_").replace('@', "-"));
    fs::create_dir_all(&folder).unwrap();
    let one_at_a_time = fs::File::create(folder.join("lock")).unwrap();
    one_at_a_time.lock().unwrap();
    if !folder.join("complete").exists() {
        fs::write(folder.join("package.json"), r#"{ "allowScripts": { "node": true } }"#).unwrap();
        let mut npm = Command::new("npm");
        stdout_of(npm.args(["install", "--prefix"]).arg(&folder).args(PACKAGES).output().unwrap());
        fs::write(folder.join("complete"), "").unwrap();
    }
    // npm needs the user's own variables to reach its registry. No harness is started here.
    let mut install = Command::new(TANDEM);
    install.args(["acp", "--install", "claude", "codex", "pi"]).current_dir(&folder);
    install.env("TANDEM_HOME", folder.join("home"));
    install.env("PATH", with_node(&folder, &std::env::var("PATH").unwrap()));
    stdout_of(install.output().unwrap());
    folder
});

fn with_node(folder: &Path, path: &str) -> String {
    format!("{}/node_modules/.bin:{path}", folder.display())
}

impl Real {
    /// As after `tandem acp --install`, and with `acpx` on `PATH`.
    pub fn with_adapters(mut self) -> Self {
        let adapters = self.home().join(".tandem/adapters");
        std::os::unix::fs::symlink(INSTALLED.join("home/adapters"), adapters).unwrap();
        let path = with_node(&INSTALLED, &self.env["PATH"]);
        self.set_variable("PATH", &path);
        self
    }
}
