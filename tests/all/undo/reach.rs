//! A checkpoint covers the whole turn, or says what is missing.

use serde_json::json;

use super::{assert_has, during_calls, in_repository, read, said, sh, shell_turn, turn, wrote};
use crate::fake::Fake;

fn in_subfolder() -> Fake {
    let mut fake = in_repository();
    sh(&fake, "mkdir web secret; echo old | tee web/page >secret/plan");
    fake.world.project = fake.project.join("web");
    fake
}

#[test]
fn a_session_in_a_subfolder_covers_the_repository_but_no_folder_that_is_confined_differently() {
    let fake = in_subfolder();
    let secret = fake.project.with_file_name("secret");
    fake.write_config(&format!("[projects.{secret:?}]\nharnesses = ['codex']"));
    fake.tandem(&["new"]);
    turn(&fake, "first", "echo new | tee page ../file; echo classified >../secret/next");
    let diff = said(&fake, &["diff"]);
    assert_has(&diff, &["a/file", "a/web/page", "confined: ../secret"]);
    assert!(!diff.contains("classified") && !diff.contains("next"), "{diff}");
    let fork = fake.json(&["fork", "--turn", "1", "--worktree"]);
    let there = fork["cwd"].as_str().unwrap();
    assert_eq!(sh(&fake, &format!("cd {there}; cat page ../file; ls ..")), "new\nnew\nfile\nweb\n");
    assert_has(&fake.tandem(&["undo"]), &["modified  ../file", "modified  page"]);
    assert_eq!(sh(&fake, "cat page ../file ../secret/next"), "old\nold\nclassified\n");
}

#[test]
fn in_a_repository_beyond_the_limits_it_covers_the_sessions_folder_and_says_so() {
    let fake = in_subfolder();
    sh(&fake, "for n in $(seq 40); do dd if=/dev/null of=../big$n bs=1 seek=30000000 2>&1; done");
    fake.tandem(&["new"]);
    assert_has(&shell_turn(&fake, "echo new >page"), &["checkpoints cover only"]);
    assert_has(&said(&fake, &["undo"]), &["checkpoints cover only"]);
    assert_eq!(read(&fake, "page").unwrap(), "old\n");
}

#[test]
fn a_worktree_that_a_turn_makes_or_edits_in_is_covered() {
    let fake = in_repository();
    let state = "cd ../side; cat file; git status --short";
    shell_turn(
        &fake,
        "git worktree add -q ../side; cd ../side; echo new >file; mkdir dir; echo new >dir/made",
    );
    assert_has(&said(&fake, &["diff"]), &["-old\n+new", "dir/made"]);
    fake.tandem(&["undo"]);
    assert_eq!(sh(&fake, &format!("{state}; ls")), "old\nfile\n");

    // The last turn has entered it, so it has a checkpoint in time.
    sh(&fake, "echo mine >../side/file");
    during_calls(&fake, "edit", wrote(&fake, "../side/file"), || {
        drop(sh(&fake, "echo new >../side/file"))
    });
    fake.tandem(&["undo"]);
    assert_eq!(sh(&fake, state), "mine\n M file\n");
}

#[test]
fn a_change_that_no_checkpoint_holds_is_named() {
    let fake = in_repository();
    sh(
        &fake,
        "printf '.env\\ndata/\\n' >.gitignore; echo old >.env; mkdir data; echo old >data/rows
        dd if=/dev/null of=large bs=1 seek=34603008 2>&1",
    );
    let is_named = |name: &str| {
        let diff = said(&fake, &["diff"]);
        assert!(diff.contains(name) && !diff.contains("changed no file"), "{diff}");
    };
    for (script, name) in
        [("rm large", "large"), ("echo new >.env", ".env"), ("echo new >data/rows", "data")]
    {
        turn(&fake, name.trim_start_matches('.'), script);
        is_named(name);
    }
    during_calls(&fake, "edit", wrote(&fake, "../outside"), || {
        drop(sh(&fake, "echo new >../outside"))
    });
    is_named("outside");
    turn(&fake, "nothing", "true");
    assert_has(&said(&fake, &["diff"]), &["changed no file"]);
}

#[test]
fn diff_takes_several_turns_and_leaves_out_what_came_between() {
    let fake = Fake::paired();
    sh(&fake, "seq 30 >file");
    turn(&fake, "first", "(echo top; seq 30) >file; echo passing >passing");
    sh(&fake, "sed 's/^15$/mine/' file >next; mv next file; echo mine >notes");
    turn(&fake, "second", "echo bottom >>file; rm passing");
    turn(&fake, "third", "echo new >made");
    let range = fake.json(&["diff", "--turn", "1..2"]);
    assert_eq!(range["files"], json!([{ "path": "file", "change": "modified" }]));
    let patch = range["patch"].as_str().unwrap();
    assert!(
        patch.contains("+top") && patch.contains("+bottom") && !patch.contains("+mine"),
        "{patch}"
    );
    assert_has(&fake.tandem(&["diff", "--all", "--stat"]), &["2 files changed, 3 insertions"]);
}

#[test]
fn diff_refuses_a_range_that_is_not_there() {
    let fake = super::with_two_turns();
    assert_has(&fake.failure(&["diff", "--turn", "2..9"]), &["there is no turn 9"]);
    assert!(!fake.try_tandem(&["diff", "--turn", "2..1"]).status.success());
}

#[test]
fn an_old_worktree_that_a_command_enters_is_covered() {
    let fake = in_repository();
    sh(&fake, "git worktree add -q ~/side");
    super::shell_turn(&fake, "cd ~/side && echo new >file");
    assert_has(&fake.failure(&["undo"]), &["side/file", "--force"]);
    fake.tandem(&["undo", "--force"]);
    assert_eq!(sh(&fake, "cat ~/side/file"), "old\n");
}
