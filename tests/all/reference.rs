//! The commands that need no home, configuration or harness.

use std::process::Command;

use crate::world::{TANDEM, stdout_of, with_stdin};

#[test]
fn completions_and_the_manual_need_nothing_and_name_only_public_commands() {
    let print = |args: &[&str]| {
        let mut command = Command::new(TANDEM);
        command.args(args).env_clear().env("TANDEM_HOME", "/dev/null/none");
        stdout_of(command.output().unwrap())
    };
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = print(&["completions", shell]);
        assert!(script.contains("sync-mcp") && script.contains("dry-run"), "{shell}");
        assert!(!script.contains("__sandbox"), "{shell}");
    }
    let typed = "COMP_WORDS=(tandem sync-me); COMP_CWORD=1; _tandem tandem sync-me tandem";
    let script = format!("{}\n{typed}; echo $COMPREPLY", print(&["completions", "bash"]));
    assert_eq!(stdout_of(with_stdin(Command::new("bash"), &script)), "sync-memory\n");
    let page = print(&["man"]);
    assert!(page.contains(".TH tandem 1") && page.contains(r"\-\-dry\-run"), "{page}");
    assert!(!page.contains("__sandbox"));
}
