//! The commands that need no home, configuration or harness.

use std::process::Command;

use crate::world::{TANDEM, stdout_of, with_stdin};

/// Runs tandem with no environment, and a home that cannot exist.
fn print(args: &[&str]) -> String {
    let mut command = Command::new(TANDEM);
    command.args(args).env_clear().env("TANDEM_HOME", "/dev/null/none");
    stdout_of(command.output().unwrap())
}

#[test]
fn completions_name_only_public_commands() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = print(&["completions", shell]);
        assert!(script.contains("sync-mcp") && script.contains("dry-run"), "{shell}");
        assert!(!script.contains("__sandbox"), "{shell}");
    }
}

#[test]
fn bash_completes_a_command() {
    let typed = "COMP_WORDS=(tandem sync-me); COMP_CWORD=1; _tandem tandem sync-me tandem";
    let script = format!("{}\n{typed}; echo $COMPREPLY", print(&["completions", "bash"]));
    assert_eq!(stdout_of(with_stdin(Command::new("bash"), &script)), "sync-memory\n");
}

#[test]
fn the_manual_names_only_public_commands() {
    let page = print(&["man"]);
    assert!(page.contains(".TH tandem 1") && page.contains(r"\-\-dry\-run"), "{page}");
    assert!(!page.contains("__sandbox"));
}
