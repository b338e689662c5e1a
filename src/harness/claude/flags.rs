//! Which of Claude Code's options go to which launch.

use crate::harness::flags::{ANOTHER_SESSION, ELSEWHERE, Flags, UNSAVED};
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
};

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

pub fn for_one_turn(mut args: Vec<String>) -> Vec<String> {
    options::remove(&mut args, &OF_STREAMS);
    args.push("--print".to_owned());
    args
}
