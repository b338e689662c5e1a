//! Which of opencode's options go to which launch.

use crate::harness::command_line::{Grammar, Operands};
use crate::harness::flags::{ANOTHER_SESSION, ELSEWHERE, Flags};

pub const FLAGS: Flags = Flags {
    refused: &[
        (&["--server"], ELSEWHERE),
        (&["-c", "--continue", "-s", "--session"], ANOTHER_SESSION),
        (
            &["--mini", "--no-replay", "--replay-limit"],
            "the minimal interface has no server, by which tandem follows opencode",
        ),
    ],
    first_only: &[],
    once: &["--prompt", "--fork", "--wizard", "--completions", "-h", "--help", "-v", "--version"],
    grammar: GRAMMAR,
};

const GRAMMAR: Grammar = Grammar {
    switches: &["--auto", "--fork", "--mdns", "--mini", "--print-logs", "--pure", "--standalone"],
    valued: &[
        "--agent",
        "--hostname",
        "--log-level",
        "--mdns-domain",
        "-m",
        "--model",
        "--port",
        "--server",
        "-s",
    ],
    lists: &["--cors"],
    operands: Operands::Folder,
    commands: &[
        "acp",
        "agent",
        "api",
        "attach",
        "auth",
        "completion",
        "db",
        "debug",
        "export",
        "import",
        "mcp",
        "models",
        "plugin",
        "providers",
        "serve",
        "service",
        "session",
        "stats",
        "uninstall",
        "update",
        "upgrade",
        "web",
    ],
    informational: &["-h", "--help", "-v", "--version", "--completions", "--wizard"],
    headless: &["run"],
    resume: &["-s"],
    model: &["--model", "-m"],
    ..Grammar::USUAL
};

/// Whether a switch is on, in any of the ways that opencode takes. The last one wins.
pub fn is_on(args: &[String], name: &str) -> bool {
    let setting = |(at, arg): (usize, &String)| match arg.strip_prefix("--")? {
        flag if flag == name => Some(args.get(at + 1).is_none_or(|next| next != "false")),
        flag if flag.strip_prefix("no-") == Some(name) => Some(false),
        flag => Some(flag.strip_prefix(name)?.strip_prefix('=')? == "true"),
    };
    args.iter().enumerate().rev().find_map(setting).unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_has_many_forms() {
        let is_auto =
            |args: &str| is_on(&args.split(' ').map(String::from).collect::<Vec<_>>(), "auto");
        assert!(["--auto", "--auto=true", "--no-auto --auto true"].into_iter().all(is_auto));
        assert!(
            !["--autos", "--auto=false", "--auto false", "--auto --no-auto"]
                .into_iter()
                .any(is_auto)
        );
    }
}
