//! Which of Codex's options go to which launch. The interface and `exec` each refuse some.

use std::path::Path;

use serde_json::Value;

use crate::harness::command_line::Grammar;
use crate::harness::flags::{ANOTHER_SESSION, ELSEWHERE, Flags, UNSAVED};
use crate::harness::jsonl::opening_lines;
use crate::harness::options;

/// The shared daemon would keep the thread locked for a minute after the user has left.
pub const NO_DAEMON: &str = "--no-daemon";
const SEARCH: &str = "--search";
const NO_GIT_CHECK: &str = "--skip-git-repo-check";

pub const FLAGS: Flags = Flags {
    refused: &[
        (&["--last"], ANOTHER_SESSION),
        (&["--cloud", "--env", "--remote", "--remote-auth-token-env"], ELSEWHERE),
        (&["--ephemeral"], UNSAVED),
        (&["--worktree"], "codex resumes no thread with it; `tandem spawn --worktree` makes one"),
        (&["--json"], "tandem reads the answer as text; `tandem run --json` prints JSON"),
        (&["--ignore-user-config"], "only `codex exec` can; set CODEX_HOME to another folder"),
    ],
    first_only: &[],
    once: &["-i", "--image", "-h", "--help", "-V", "--version"],
    grammar: GRAMMAR,
};

const GRAMMAR: Grammar = Grammar {
    switches: &[
        "--all",
        "--approve-for-me",
        "--dangerously-bypass-approvals-and-sandbox",
        "--dangerously-bypass-hook-trust",
        "--include-non-interactive",
        "--last",
        "--no-alt-screen",
        "--no-daemon",
        "--oss",
        "--search",
        "--strict-config",
        "--yolo",
    ],
    valued: &[
        "--add-dir",
        "-a",
        "--ask-for-approval",
        "-C",
        "--cd",
        "-c",
        "--config",
        "--disable",
        "--enable",
        "--env",
        "--local-provider",
        "-m",
        "--model",
        "-p",
        "--profile",
        "--remote",
        "--remote-auth-token-env",
        "-s",
        "--sandbox",
    ],
    lists: &["-i", "--image"],
    commands: &[
        "app-server",
        "archive",
        "completion",
        "debug",
        "delete",
        "doctor",
        "features",
        "help",
        "login",
        "logout",
        "mcp",
        "mcp-server",
        "plugin",
        "sandbox",
        "unarchive",
        "update",
    ],
    informational: &["-h", "--help", "-V", "--version"],
    headless: &["exec", "e", "review", "fork"],
    has_options_before_commands: true,
    resume_command: Some("resume"),
    resume_latest: &["--last"],
    is_passed_over: began_headless,
    model: &["--model", "-m"],
    ..Grammar::USUAL
};

fn began_headless(rollout: &Path) -> bool {
    let first = opening_lines(rollout, 1).concat();
    serde_json::from_str::<Value>(&first).is_ok_and(|meta| meta["payload"]["source"] == "exec")
}

pub fn for_interface(mut args: Vec<String>) -> Vec<String> {
    options::remove_switches(&mut args, &[NO_GIT_CHECK, "--trust", "--ignore-rules"]);
    let of_output = ["--color", "--output-schema", "-o", "--output-last-message"];
    options::remove_pairs(&mut args, &of_output);
    options::remove_pairs(&mut args, &["--thread-source", "--cyber-access-program"]);
    args
}

/// Up to the `resume` that follows `exec`.
pub fn for_one_turn(mut args: Vec<String>) -> Vec<String> {
    let search = options::find(&args, &[SEARCH]);
    options::remove_switches(&mut args, &[SEARCH, NO_GIT_CHECK, NO_DAEMON, "--no-alt-screen"]);
    options::remove_switches(&mut args, &["--all", "--include-non-interactive"]);
    options::remove_pairs(&mut args, &["-a", "--ask-for-approval"]);
    let before = search.into_iter().chain(["exec"]).map(String::from);
    before.chain(args).chain([NO_GIT_CHECK.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_launch_gets_only_what_it_takes() {
        let args = "--search -anever -m x --color=never --skip-git-repo-check hello --yolo";
        let args: Vec<String> = args.split(' ').map(String::from).collect();
        assert_eq!(for_interface(args.clone()).join(" "), "--search -anever -m x hello --yolo");
        let expected = "--search exec -m x --color=never hello --yolo --skip-git-repo-check";
        assert_eq!(for_one_turn(args).join(" "), expected);
    }
}
