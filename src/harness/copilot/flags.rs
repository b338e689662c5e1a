//! Which of Copilot's options go to which launch.

use crate::harness::command_line::{Grammar, Operands};
use crate::harness::flags::{ANOTHER_SESSION, ELSEWHERE, Flags};

pub const FLAGS: Flags = Flags {
    refused: &[
        (&["-r", "--resume", "--continue", "--session-id"], ANOTHER_SESSION),
        (
            &[
                "--connect",
                "--acp",
                "--environment-host",
                "--environment-compute-id",
                "--output-format",
            ],
            ELSEWHERE,
        ),
        (&["-C", "--worktree"], "start tandem in that folder, or move with /cwd or /worktree"),
        (&["-n", "--name"], "name the session with /rename"),
    ],
    once: &["-i", "--interactive", "-p", "--prompt", "-h", "--help", "-v", "--version"],
    first_only: &["--plan", "--mode"],
    grammar: GRAMMAR,
};

const GRAMMAR: Grammar = Grammar {
    switches: &[
        "--allow-all",
        "--allow-all-paths",
        "--allow-all-tools",
        "--allow-all-urls",
        "--autopilot",
        "--banner",
        "--experimental",
        "--plan",
        "-s",
        "--silent",
        "--yolo",
    ],
    valued: &[
        "--add-dir",
        "--additional-mcp-config",
        "--agent",
        "--attachment",
        "-C",
        "--context",
        "--disable-mcp-server",
        "-i",
        "--interactive",
        "--log-dir",
        "--log-level",
        "--mode",
        "--model",
        "-n",
        "--output-format",
        "-p",
        "--plugin-dir",
        "--reasoning-effort",
        "--session-id",
        "--stream",
    ],
    optional: &["--bash-env", "--connect", "--mouse", "-r", "--resume", "--share"],
    lists: &[
        "--allow-tool",
        "--allow-url",
        "--available-tools",
        "--deny-tool",
        "--deny-url",
        "--excluded-tools",
        "--secret-env-vars",
    ],
    operands: Operands::Refused,
    commands: &[
        "completion",
        "config",
        "help",
        "init",
        "login",
        "mcp",
        "plugin",
        "sessions",
        "skill",
        "update",
        "version",
    ],
    headless: &["-p", "--acp"],
    resume: &["-r", "--resume"],
    resume_or_create: &["--session-id"],
    change_folder: &["-C"],
    keep_to_account: super::gh::without_its_login,
    ..Grammar::USUAL
};
