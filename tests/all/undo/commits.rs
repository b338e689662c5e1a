//! Commits, branches and the index.

use super::{assert_has, during_calls, in_repository, prompts, read, said, sh, shell_turn};
use crate::fake::Fake;

fn state(fake: &Fake) -> String {
    sh(
        fake,
        "git status --short --branch; git rev-parse HEAD; git for-each-ref; git ls-files --stage; cat file",
    )
}

#[test]
fn commits_are_named_returned_and_brought_back() {
    for (script, named) in [
        ("echo new >file; git commit -qam Change", "(Change) on main"),
        ("git add -A; git commit -qm Mine", "(Mine) on main"),
        ("git switch -qc topic; echo new >file; git commit -qam Change", "went from main to topic"),
        ("git commit -q --amend -m Reworded", "(Reworded) on main"),
        ("git switch -q --detach; git commit -qm Loose", "(Loose) on HEAD"),
        ("git branch -qD spare", "deleted the branch spare"),
    ] {
        let fake = in_repository();
        sh(
            &fake,
            "git branch spare; echo staged >staged; git add staged; echo more >>staged; echo u >untracked",
        );
        let before = state(&fake);
        shell_turn(&fake, script);
        let after = state(&fake);
        assert_has(&said(&fake, &["diff"]), &[named]);
        assert_has(&fake.failure(&["undo"]), &[named, "--commits"]);
        assert_eq!(state(&fake), after);
        assert_has(&fake.tandem(&["undo", "--commits"]), &[named]);
        assert_eq!(state(&fake), before, "{script}");
        sh(&fake, "git reflog expire --expire=now --all; git gc -q --prune=now");
        fake.tandem(&["redo"]);
        assert_eq!(state(&fake), after, "{script}");
        sh(&fake, "git fsck");
    }
}

#[test]
fn a_first_commit_goes_back_too() {
    let fake = in_repository();
    sh(&fake, "rm -rf .git");
    shell_turn(&fake, "git init -q; git add -A; git commit -qm First");
    fake.tandem(&["undo", "--commits"]);
    assert_eq!(sh(&fake, "git status --short --branch"), "## No commits yet on main\n?? file\n");
}

#[test]
fn commits_that_were_built_on_or_pushed_stay() {
    for (since, why) in [
        ("git commit -q --allow-empty -m Later", "main has moved since"),
        (
            "git init -q --bare ~/remote; git remote add origin ~/remote; git push -q origin main",
            "a remote has",
        ),
        ("git switch -qc other", "other has been checked out since"),
    ] {
        let fake = in_repository();
        shell_turn(&fake, "echo new >file; git commit -qam Change");
        sh(&fake, since);
        let before = state(&fake);
        assert_has(&fake.failure(&["undo", "--commits"]), &[why]);
        assert_eq!(state(&fake), before);
    }
}

#[test]
fn with_force_commits_stay_and_the_models_are_told() {
    let fake = in_repository();
    shell_turn(&fake, "echo new >file; git commit -qam Change");
    let commit = sh(&fake, "git rev-parse --short HEAD");
    assert_has(&said(&fake, &["undo", "--force"]), &[commit.trim()]);
    assert_eq!(
        sh(&fake, "git rev-parse --short HEAD; git status --short"),
        format!("{commit} M file\n")
    );
    assert_has(&prompts(&fake).join("\n"), &[commit.trim(), "(Change)"]);
    fake.tandem(&["redo"]);
    assert_eq!(prompts(&fake), ["work"]);
    fake.tandem(&["doctor"]);
}

#[test]
fn what_the_turn_staged_is_unstaged_and_what_the_user_staged_stays() {
    let fake = in_repository();
    sh(&fake, "echo staged >early; git add early; echo more >>early; echo u >untracked");
    shell_turn(&fake, "echo new | tee file >made; git add -A");
    sh(&fake, "echo later >late; git add late");
    fake.tandem(&["undo"]);
    assert_eq!(
        sh(&fake, "git status --short; git show :early"),
        "AM early\nA  late\n?? untracked\nstaged\n"
    );
}

#[test]
fn every_repository_that_a_turn_touches_counts() {
    let fake = in_repository();
    sh(
        &fake,
        "echo ignored >.gitignore; for r in inner ignored ~/outside; do
        git init -q $r; echo old >$r/file; git -C $r add .; git -C $r commit -qm First; done",
    );
    shell_turn(&fake, "cd inner; git switch -qc topic; echo new >file; git commit -qam Inside");
    assert_has(&fake.failure(&["undo"]), &["(Inside) on topic in inner"]);
    fake.tandem(&["undo", "--commits"]);
    assert_eq!(sh(&fake, "git -C inner status --short --branch"), "## main\n");

    for place in ["ignored", "~/outside"] {
        shell_turn(&fake, &format!("git -C {place} commit -q --allow-empty -m Unseen"));
        assert_has(
            &fake.failure(&["undo", "--commits"]),
            &["Unseen", "where checkpoints do not reach"],
        );
    }

    shell_turn(&fake, "git clone -q inner cloned; echo new >file");
    assert_has(&said(&fake, &["undo"]), &["a repository with commits: cloned/file"]);
    assert_eq!(sh(&fake, "cat file; git -C cloned status --short"), "old\n");
}

#[test]
fn commits_of_the_user_or_of_another_worktree_are_not_the_turns() {
    let fake = in_repository();
    sh(&fake, "git worktree add -q ~/other");
    let commit =
        |place: &str| drop(sh(&fake, &format!("git -C {place} commit -q --allow-empty -m Theirs")));
    during_calls(&fake, "talk", Vec::new(), || commit("."));
    during_calls(&fake, "work", super::ran("make"), || commit("~/other"));
    let before = state(&fake);
    fake.tandem(&["undo", "2", "--commits"]);
    assert_eq!(state(&fake), before);
}

#[test]
fn a_repository_that_git_refuses_is_not_taken_for_none() {
    let mut fake = in_repository();
    fake.world.env.insert("GIT_TEST_ASSUME_DIFFERENT_OWNER".into(), "1".into());
    assert_has(&shell_turn(&fake, "echo new >file"), &["cannot see commits", "dubious ownership"]);
    assert_has(&fake.failure(&["undo"]), &["dubious ownership"]);
    fake.tandem(&["undo", "--force"]);
    assert_eq!(read(&fake, "file").unwrap(), "old\n");
}

#[test]
fn a_hooks_commit_is_named() {
    let fake = in_repository();
    during_calls(&fake, "edit", super::wrote(&fake, "file"), || {
        sh(&fake, "echo new >file; git commit -qam Saved");
    });
    assert_has(&said(&fake, &["diff"]), &["you or a hook put", "(Saved) on main"]);
    assert_has(&fake.failure(&["undo"]), &["(Saved) on main", "--force"]);
}

#[test]
fn what_a_turn_has_popped_returns_to_the_stash() {
    let fake = in_repository();
    sh(&fake, "echo mine >file; git stash -q");
    let stash = sh(&fake, "git stash list");
    shell_turn(&fake, "git stash pop -q");
    fake.tandem(&["undo"]);
    assert_eq!(sh(&fake, "git status --short; git stash list"), stash);
}

#[test]
fn a_file_that_was_only_meant_to_be_added_is_not_staged_empty() {
    let fake = in_repository();
    sh(&fake, "echo mine >draft; git add --intent-to-add draft");
    shell_turn(&fake, "git add --all");
    fake.tandem(&["undo"]);
    assert_eq!(sh(&fake, "git diff --cached --name-only"), "");
}
