//! `tandem acp --install`, and what `doctor` says of adapters.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::fake::Fake;
use crate::five_way::with_copilot_and_pi;
use crate::real::Real;

/// Logs its arguments, and installs an empty program under the package's name and version.
const NPM: &str = r#"echo "$*" >>~/npm.calls
[ -e ~/npm.fails ] && exit 1
while [ "$1" != --prefix ]; do shift; done
name=${3%@*}
mkdir -p "$2/node_modules/.bin" "$2/node_modules/$name"
echo "{\"name\":\"$name\",\"version\":\"${3##*@}\"}" >"$2/node_modules/$name/package.json"
install /dev/null "$2/node_modules/$name/main"
ln -s "../$name/main" "$2/node_modules/.bin/${name##*/}""#;

fn add_program(fake: &Fake, name: &str, commands: &str) {
    let path = fake.home().join("bin").join(name);
    fs::write(&path, format!("#!/bin/sh\n{commands}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn with_npm(node_version: &str) -> Fake {
    let fake = with_copilot_and_pi();
    add_program(&fake, "npm", NPM);
    add_program(&fake, "node", &format!("echo {node_version}"));
    fake
}

fn calls_of_npm(fake: &Fake) -> String {
    fs::read_to_string(fake.home().join("npm.calls")).unwrap_or_default()
}

#[test]
fn the_third_partys_adapter_is_installed_only_for_those_who_use_pi() {
    let fake = with_npm("v22.1.0");
    fake.tandem(&["acp", "--install"]);
    assert_eq!(calls_of_npm(&fake).matches("@agentclientprotocol/").count(), 2);
    assert!(!calls_of_npm(&fake).contains("pi-acp"));
    fake.write_config("harnesses = ['claude', 'pi']");
    fake.tandem(&["acp", "--install"]);
    assert_eq!(calls_of_npm(&fake).lines().count(), 3);
    assert!(calls_of_npm(&fake).contains(" pi-acp@"));
}

#[test]
fn an_old_node_is_refused_before_anything_is_fetched() {
    let fake = with_npm("v20.19.0");
    let error = fake.failure(&["acp", "--install"]);
    assert!(error.contains("needs Node.js 22 or later"), "{error}");
    assert_eq!(calls_of_npm(&fake), "");
}

#[test]
fn an_adapter_of_another_version_stays_until_the_tested_one_is_there() {
    let fake = with_npm("v22.1.0");
    fake.tandem(&["acp", "--install", "codex"]);
    let package = "@agentclientprotocol/codex-acp";
    let manifest = format!(".tandem/adapters/codex-acp/node_modules/{package}/package.json");
    let older = format!(r#"{{"name":"{package}","version":"1.0.0"}}"#);
    fs::write(fake.home().join(manifest), older).unwrap();
    fs::write(fake.home().join("npm.fails"), "").unwrap();
    assert!(fake.failure(&["acp", "--install", "codex"]).contains("npm could not install"));
    assert!(fake.tandem(&["doctor"]).contains("1.0.0 at"));
    fs::remove_file(fake.home().join("npm.fails")).unwrap();
    fake.tandem(&["acp", "--install", "codex"]);
    assert!(!fake.tandem(&["doctor"]).contains("tandem is tested with"));
}

#[test]
fn doctor_fails_on_a_configured_adapter_that_is_missing() {
    let fake = Fake::new();
    assert!(!fake.tandem(&["doctor"]).contains("adapter"));
    fake.write_config("codex.acp = ['nowhere']");
    assert!(fake.failure(&["doctor"]).contains("correct `codex.acp`"));
}

#[test]
fn real_the_probe_covers_the_adapters() {
    let real = Real::with(&["claude", "codex"]).with_adapters();
    let passed = real.tandem(&["doctor", "--probe"]);
    assert_eq!(passed.matches("adapter probe").count(), 2, "{passed}");
}
