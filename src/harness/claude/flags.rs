//! Which of Claude Code's options go to which launch.

use std::path::Path;

use serde_json::Value;

use crate::harness::command_line::Grammar;
use crate::harness::flags::{ANOTHER_SESSION, ELSEWHERE, Flags, UNSAVED};
use crate::harness::jsonl::opening_lines;
use crate::harness::options;

pub const FLAGS: Flags = Flags {
    refused: &[
        (&["-c", "--continue", "-r", "--resume", "--session-id", "--from-pr"], ANOTHER_SESSION),
        (&["--teleport"], ANOTHER_SESSION),
        (&["--bg", "--background", "--cloud", "--environment", "--desktop", "--tmux"], ELSEWHERE),
        (&["--no-session-persistence"], UNSAVED),
    ],
    once: &["--fork-session", "-p", "--print", "-h", "--help", "-v", "--version"],
    first_only: &["-w", "--worktree"],
    grammar: GRAMMAR,
};

const GRAMMAR: Grammar = Grammar {
    switches: &[
        "-p",
        "--print",
        "--allow-dangerously-skip-permissions",
        "--bare",
        "--chrome",
        "--dangerously-skip-permissions",
        "--fork-session",
        "--ide",
        "--no-chrome",
        "--restricted",
        "--safe-mode",
        "--strict-mcp-config",
        "--verbose",
    ],
    valued: &[
        "--agent",
        "--agents",
        "--append-system-prompt",
        "--autocompact",
        "--debug-file",
        "--effort",
        "--environment",
        "--fallback-model",
        "--input-format",
        "--json-schema",
        "--max-budget-usd",
        "--model",
        "-n",
        "--output-format",
        "--permission-mode",
        "--permission-prompts",
        "--plugin-dir",
        "--plugin-url",
        "--session-id",
        "--setting-sources",
        "--settings",
        "--system-prompt",
    ],
    optional: &[
        "--cloud",
        "-d",
        "--debug",
        "--from-pr",
        "--remote-control",
        "-r",
        "--resume",
        "--teleport",
        "-w",
        "--worktree",
    ],
    lists: &[
        "--add-dir",
        "--allowedTools",
        "--allowed-tools",
        "--betas",
        "--disallowedTools",
        "--disallowed-tools",
        "--file",
        "--mcp-config",
        "--tools",
    ],
    commands: &[
        "agents",
        "attach",
        "auth",
        "config",
        "doctor",
        "import",
        "install",
        "login",
        "logout",
        "logs",
        "mcp",
        "plugin",
        "plugins",
        "purge",
        "rm",
        "setup-token",
        "stop",
        "update",
        "upgrade",
    ],
    headless: &["-p", "--print"],
    resume: &["-r", "--resume"],
    is_passed_over: began_headless,
    ..Grammar::USUAL
};

fn began_headless(transcript: &Path) -> bool {
    let entrypoint = |line: &String| {
        let record: Value = serde_json::from_str(line).ok()?;
        Some(record["entrypoint"].as_str()?.to_owned())
    };
    opening_lines(transcript, 20)
        .iter()
        .find_map(entrypoint)
        .is_some_and(|it| it.starts_with("sdk"))
}

/// A headless turn's prompt and answer are plain text. These change that, or need it changed.
const OF_STREAMS: [&str; 7] = [
    "--input-format",
    "--output-format",
    "--include-hook-events",
    "--include-partial-messages",
    "--forward-subagent-text",
    "--replay-user-messages",
    "--prompt-suggestions",
];

pub fn without_streams(mut args: Vec<String>) -> Vec<String> {
    options::remove(&mut args, &OF_STREAMS);
    args
}

pub fn for_one_turn(args: Vec<String>) -> Vec<String> {
    let mut args = without_streams(args);
    args.push("--print".to_owned());
    args
}
