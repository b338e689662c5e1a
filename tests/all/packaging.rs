//! What `scripts/package` makes can be installed and used with no Rust.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::real::Real;
use crate::world::{TANDEM, stdout_of};

#[test]
fn real_npm_installs_a_tandem_that_passes_the_probe() {
    let real = Real::with(&["claude", "codex"]);
    let dist = real.home().join("dist");
    let prefix = real.home().join("my npm");
    let run = |command: &mut Command| stdout_of(command.output().unwrap());
    // Without its symbols it packs in a third of the time.
    let program = real.home().join("stripped");
    run(Command::new("strip").args([TANDEM, "-o"]).arg(&program));
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/package");
    run(real.command(script, &["--host"]).arg(&program).env("TANDEM_DIST", &dist));

    let checked = run(real.command("shasum", &["-c", "SHA256SUMS"]).current_dir(&dist));
    assert_eq!(checked.matches(": OK").count(), 1);
    let archive = checked.split(':').next().unwrap();
    let listed = run(real.command("tar", &["-tzf", archive]).current_dir(&dist));
    for file in ["/tandem\n", "/tandem.1\n", "/completions/_tandem\n", "/LICENSE\n"] {
        assert!(listed.contains(file), "{listed}");
    }

    let has_no_rust = |folder: &std::path::PathBuf| !folder.join("cargo").exists();
    let folders = std::env::split_paths(&real.env["PATH"]).filter(has_no_rust);
    let path = std::env::join_paths([prefix.join("bin")].into_iter().chain(folders)).unwrap();
    let packages = fs::read_dir(dist.join("npm")).unwrap().map(|file| file.unwrap().path());
    let mut npm =
        real.command("npm", &["install", "-g", "--offline", "--ignore-scripts", "--prefix"]);
    run(npm.arg(&prefix).args(packages).env("PATH", &path));

    let installed = prefix.join("bin/tandem");
    let told = run(real.command(&installed, &["doctor", "--probe"]).env("PATH", &path));
    assert_eq!(told.matches("its model received every prompt").count(), 2, "{told}");
    // The process that the shell has started is tandem itself.
    let mut server =
        real.command(&installed, &["mcp"]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    crate::world::wait_until("the launcher has given way", || {
        let args =
            run(&mut real.command("ps", &["-ww", "-o", "args=", "-p", &server.id().to_string()]));
        args.contains("/node_modules/tandem-cli-") && !args.contains("/bin/sh")
    });
    drop(server.stdin.take());
    server.wait().unwrap();
}
