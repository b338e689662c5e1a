//! A fork's worktree, from its files to its merge.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fake::Fake;
use crate::world::{TANDEM, stdout_of};

fn sh(fake: &Fake, script: &str) -> String {
    stdout_of(fake.command("sh", &["-ec", script]).output().unwrap())
}

/// A session whose project has a changed file and a new one, neither of them committed.
fn with_uncommitted_work() -> Fake {
    let fake = Fake::paired();
    std::os::unix::fs::symlink(TANDEM, fake.home().join("bin/tandem")).unwrap();
    sh(&fake, "git config --global user.name test; git config --global user.email t@example.com");
    sh(&fake, "echo first >old; echo other >other");
    fake.commit_all(&fake.project);
    sh(&fake, "echo second >old; echo second >new");
    fake.turn("claude", "work");
    fake
}

fn fork(fake: &Fake) -> PathBuf {
    fake.json(&["fork", "--worktree", "--name", "copy"])["cwd"].as_str().unwrap().into()
}

fn close(fake: &Fake) -> Value {
    fake.json(&["close", "copy"])["worktree"].take()
}

#[test]
fn the_advice_of_close_works_as_printed_whatever_the_project_has_done_meanwhile() {
    for meanwhile in [
        "true",
        "echo mine >other",
        "git add -A",
        "git add -A; git commit -m mine",
        "git checkout old; rm new",
        "rm new",
    ] {
        let fake = with_uncommitted_work();
        let copy = fork(&fake);
        for file in ["old", "new", "made"] {
            fs::write(copy.join(file), "third\n").unwrap();
        }
        sh(&fake, meanwhile);
        let other = sh(&fake, "cat other");
        let printed = fake.tandem(&["close", "copy"]);
        sh(&fake, printed.split_once("remove it:\n").expect(&printed).1);
        assert_eq!(sh(&fake, "cat old new made"), "third\n".repeat(3), "{meanwhile}");
        assert_eq!(sh(&fake, "cat other"), other, "{meanwhile}");
        assert!(!copy.exists(), "{meanwhile}");
        assert_eq!(sh(&fake, "git branch --list 'tandem/*'"), "", "{meanwhile}");
    }
}

#[test]
fn a_fork_that_has_nothing_of_its_own_is_removed_at_once() {
    let fake = with_uncommitted_work();
    fork(&fake);
    assert_eq!(close(&fake)["removed"], true);
    assert_eq!(sh(&fake, "git status --short"), " M old\n?? new\n");
}

#[test]
fn a_fork_that_has_the_only_copy_of_what_it_inherited_is_kept() {
    let fake = with_uncommitted_work();
    let copy = fork(&fake);
    sh(&fake, "rm new");
    assert_eq!(close(&fake)["removed"], false);
    assert!(copy.join("new").exists());
}

#[test]
fn a_fork_that_is_open_is_not_closed() {
    let fake = with_uncommitted_work();
    let copy = fork(&fake);
    let terminal = fake.terminal(&["resume", "copy"]);
    terminal.wait_for("claude>");
    assert!(fake.failure(&["close", "--force", "copy"]).contains("still open"));
    assert!(copy.exists());
}

#[test]
fn a_worktree_gets_only_the_ignored_files_that_are_named() {
    let fake = with_uncommitted_work();
    sh(&fake, "printf '.env\\nbuild/\\n' >.gitignore; printf '.env\\n*.key\\n' >.worktreeinclude");
    sh(&fake, "mkdir build; echo a >.env; echo b >build/a.key; echo c >build/a.o");
    let copy = fork(&fake);
    let has = [".env", "build/a.key", "build/a.o"].map(|file| (file, copy.join(file).exists()));
    assert_eq!(json!(has), json!([[".env", true], ["build/a.key", true], ["build/a.o", false]]));
}

#[test]
fn an_included_file_that_the_fork_has_changed_is_saved() {
    let fake = with_uncommitted_work();
    sh(&fake, "echo '*.env' >.gitignore; echo '*.env' >.worktreeinclude");
    sh(&fake, "echo old >changed.env; echo old >same.env");
    let copy = fork(&fake);
    fs::write(copy.join("changed.env"), "new\n").unwrap();
    let saved = close_and_save(&fake);
    assert_eq!(fs::read_to_string(saved.join("changed.env")).unwrap(), "new\n");
    assert!(!saved.join("same.env").exists());
}

fn add_submodule(fake: &Fake) {
    sh(fake, "git config --global protocol.file.allow always");
    sh(fake, "git init -q ~/library; cd ~/library; echo a >code; git add -A; git commit -qm first");
    sh(fake, "git submodule -q add ~/library library; git add -A; git commit -q -m library");
}

/// Returns the folder of a fork's submodule, which has the file `code` and no repository.
fn fork_with_submodule(fake: &Fake) -> PathBuf {
    add_submodule(fake);
    fork(fake).join("library")
}

/// Gives the submodule a repository, and runs `work` in it.
fn work_in_submodule(fake: &Fake, library: &Path, work: &str) {
    let start = "rm -f library/code; git submodule -q update --init; cd library";
    sh(fake, &format!("cd '{}/..'; {start}; {work}", library.display()));
}

/// Closes the fork, and returns the folder of its saved files.
fn close_and_save(fake: &Fake) -> PathBuf {
    let removal = close(fake);
    assert_eq!(removal["removed"], true, "{removal}");
    removal["saved_files"].as_str().unwrap().into()
}

#[test]
fn a_fork_whose_submodule_has_nothing_of_its_own_leaves_nothing() {
    let fake = with_uncommitted_work();
    work_in_submodule(&fake, &fork_with_submodule(&fake), "true");
    let removal = close(&fake);
    assert_eq!(json!([removal["removed"], removal["saved_files"]]), json!([true, null]));
}

#[test]
fn an_edit_in_a_submodule_without_a_repository_is_saved() {
    let fake = with_uncommitted_work();
    fs::write(fork_with_submodule(&fake).join("code"), "edited").unwrap();
    assert_eq!(fs::read_to_string(close_and_save(&fake).join("library/code")).unwrap(), "edited");
}

#[test]
fn a_submodules_file_that_settings_hide_from_git_is_saved() {
    let fake = with_uncommitted_work();
    let work = "git config status.showUntrackedFiles no; echo own >hidden";
    work_in_submodule(&fake, &fork_with_submodule(&fake), work);
    assert_eq!(fs::read_to_string(close_and_save(&fake).join("library/hidden")).unwrap(), "own\n");
}

#[test]
fn inherited_changes_beside_a_submodule_do_not_keep_a_fork_whose_submodule_is_saved() {
    let fake = with_uncommitted_work();
    add_submodule(&fake);
    sh(&fake, "echo third >old");
    let library = fork(&fake).join("library");
    assert_eq!(fs::read_to_string(library.join("../old")).unwrap(), "third\n");
    let work = "git commit -q --allow-empty -m my-own; git checkout -q HEAD^";
    work_in_submodule(&fake, &library, work);
    assert!(close_and_save(&fake).join("submodule-repositories/library").exists());
}

#[test]
fn a_submodules_commit_on_no_branch_is_saved() {
    let fake = with_uncommitted_work();
    let work = "git commit -q --allow-empty -m my-own; git checkout -q HEAD^";
    work_in_submodule(&fake, &fork_with_submodule(&fake), work);
    let repository = close_and_save(&fake).join("submodule-repositories/library");
    let log = format!("git --git-dir='{}' --work-tree=. log --reflog", repository.display());
    assert!(sh(&fake, &log).contains("my-own"));
}

#[test]
fn a_new_session_is_told_in_a_few_lines() {
    let fake = with_uncommitted_work();
    let printed = fake.tandem(&["fork", "--worktree"]);
    assert!(printed.lines().count() <= 3 && printed.contains("/worktrees/fork-"), "{printed}");
}
