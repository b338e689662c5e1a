//! Which of Codex's options go to which launch. The interface and `exec` each refuse some.

use crate::harness::flags::{ANOTHER_SESSION, ELSEWHERE, Flags, UNSAVED};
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
};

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
