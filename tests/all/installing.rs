//! The install that the demo and the tests make, with a stand-in for npm.

use std::fs;
use std::path::{Path, PathBuf};

use crate::fake::Fake;
use crate::world::{TANDEM, append, stdout_of};

/// The demo installs before it finds that it has no terminal.
const INSTALLED: &str = "the demo needs a terminal";

/// The fake harnesses do not run without their home, so the demo has to install.
fn with_npm() -> Fake {
    let fake = Fake::new();
    let npm = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fake-npm.sh");
    std::os::unix::fs::symlink(npm, fake.home().join("bin/npm")).unwrap();
    fake
}

fn set_in(fake: &Fake) -> PathBuf {
    fs::read_dir(fake.home().join(".cache/tandem")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn an_install_counts_only_once_its_programs_run() {
    let fake = with_npm();
    let mut demo = fake.command(TANDEM, &["demo", "--yes"]);
    let told = demo.env("npm_config_ignore_scripts", "true").output().unwrap().stderr;
    let told = String::from_utf8(told).unwrap();
    assert!(told.contains("going on without your claude"), "{told}");
    assert!(told.contains("ignore_scripts=false") && told.contains("native binary"), "{told}");
    assert!(!set_in(&fake).join("complete").exists());

    // Earlier releases marked such a set as complete.
    append(&set_in(&fake).join("complete"), "");
    assert!(fake.failure(&["demo", "--yes"]).contains(INSTALLED));
    let claude = set_in(&fake).join("node_modules/.bin/claude");
    assert!(stdout_of(fake.command(claude, &[]).output().unwrap()).starts_with("2."));

    let again = fake.failure(&["demo"]);
    assert!(again.contains(INSTALLED) && !again.contains("installing"), "{again}");
}
