//! The list of commands in `--help` and at the prompt, grouped by what the user wants to do.

use std::sync::LazyLock;

use clap::Subcommand;

use super::args::Command;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Start or go on", &["resume", "continue", "switch", "new", "import", "acp"]),
    ("Ask another agent", &["run", "review"]),
    ("See and take back", &["status", "log", "diff", "undo", "redo", "fork"]),
    ("Find and keep sessions", &["search", "sessions", "rename", "move", "export", "forget"]),
    ("Work side by side", &["spawn", "send", "wait", "close", "where"]),
    ("Set up", &["demo", "config", "sync-memory", "sync-mcp", "mcp", "completions", "man"]),
    ("Check and mend", &["doctor", "sync", "quarantine"]),
];

const FIRST_STEPS: &str = "\
Start here:
  tandem demo  Try it on a scripted model, with no account
  tandem       Work in your agent; Ctrl-] goes on in the next, and Ctrl-\\ opens the menu";

/// Each group under its heading, with a line for each command.
pub fn commands() -> String {
    let definitions = Command::augment_subcommands(clap::Command::new("tandem"));
    let mut text = String::new();
    for (heading, names) in GROUPS {
        text.push_str(&format!("{heading}:\n"));
        for command in names.iter().filter_map(|name| definitions.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            text.push_str(&format!("  {:<12} {about}\n", command.get_name()));
        }
        text.push('\n');
    }
    text
}

/// The layout of `tandem --help`. clap itself can only list all commands under one heading.
pub fn template() -> &'static str {
    static TEMPLATE: LazyLock<String> = LazyLock::new(|| {
        format!(
            "{{about}}\n\n{FIRST_STEPS}\n\n{{usage-heading}} {{usage}}\n\n{}Options:\n{{options}}{{after-help}}",
            commands()
        )
    });
    &TEMPLATE
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_public_command_is_in_a_group() {
        let definitions = Command::augment_subcommands(clap::Command::new("tandem"));
        let public = definitions.get_subcommands().filter(|command| !command.is_hide_set());
        let public = BTreeSet::from_iter(public.map(clap::Command::get_name));
        let grouped = BTreeSet::from_iter(GROUPS.iter().flat_map(|(_, names)| *names).copied());
        assert_eq!(grouped, public);
    }
}
