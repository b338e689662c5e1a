//! The store of checkpoints looks after itself.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{assert_has, during_turn, in_repository, read, said, sh, shell_turn, turn, write_turn};
use crate::fake::Fake;
use crate::real::wait_for_bar;
use crate::world::wait_until;

pub fn stores(fake: &Fake) -> Vec<PathBuf> {
    let all = fs::read_dir(fake.home().join(".tandem/checkpoints")).into_iter().flatten();
    all.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).collect()
}

fn is_stored(fake: &Fake, text: &str) -> bool {
    let dump = |store: &PathBuf| {
        format!(
            "git --git-dir {} cat-file --batch-all-objects --batch | tr -cd '[:alnum:]'",
            store.display()
        )
    };
    stores(fake).iter().any(|store| sh(fake, &dump(store)).contains(text))
}

#[test]
fn only_the_user_can_read_the_stores() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo private >file");
    let folder = stores(&fake)[0].parent().unwrap().metadata().unwrap();
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);
}

#[test]
fn forgetting_a_session_erases_only_its_own_checkpoints() {
    let fake = Fake::paired();
    let first = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    turn(&fake, "first", "echo private >file");
    sh(&fake, "rm file");
    fake.tandem(&["new"]);
    turn(&fake, "second", "echo kept >file");
    fake.tandem(&["forget", &first]);
    assert!(!is_stored(&fake, "private"));
    assert!(is_stored(&fake, "kept"));
}

/// Dates every checkpoint decades back, and makes a sweep due.
fn age_checkpoints(fake: &Fake) {
    let script = format!(
        "cd {}; git --git-dir . pack-refs --all
        sed -E 's#/[0-9]{{5}}/#/10000/#' packed-refs >aged; mv aged packed-refs; rm ../swept",
        stores(fake)[0].display()
    );
    sh(fake, &script);
    let database = rusqlite::Connection::open(fake.home().join(".tandem/tandem.db")).unwrap();
    database.execute("UPDATE checkpoints SET at = 1", []).unwrap();
}

#[test]
fn old_checkpoints_expire() {
    let fake = Fake::paired();
    let swept = fake.home().join(".tandem/checkpoints/swept");
    during_turn(&fake, "first", || {
        sh(&fake, "echo aged >file");
        wait_until("the first sweep is over", || swept.exists());
    });
    sh(&fake, "rm file");
    age_checkpoints(&fake);
    during_turn(&fake, "second", || wait_until("the stores are swept", || swept.exists()));
    assert!(!is_stored(&fake, "aged"));
    assert_has(&fake.failure(&["diff", "--turn", "1"]), &["30 days"]);
    assert_eq!(fake.json(&["diff"])["exact"], true);
}

#[test]
fn a_turn_in_the_plain_cli_has_no_checkpoint() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    write_turn(&fake, "plain");
    let reason = "turn 2 has no checkpoint: it was taken in the plain CLI";
    assert_has(&fake.failure(&["undo"]), &[reason]);
}

#[test]
fn checkpoints_can_be_turned_off() {
    let fake = Fake::paired();
    fake.write_config("checkpoints = false");
    turn(&fake, "off", "echo unseen >file");
    assert!(!is_stored(&fake, "unseen"));
    assert_has(&fake.failure(&["diff"]), &["checkpoints = false"]);
}

#[test]
fn the_home_folder_gets_no_checkpoints() {
    let mut fake = Fake::new();
    fake.world.project = fake.home().to_owned();
    let terminal = fake.terminal(&[]);
    wait_for_bar(&terminal, "no checkpoints for `undo`: the folder holds your whole home");
}

fn kilobytes(fake: &Fake) -> u64 {
    sh(fake, "du -sk ~/.tandem/checkpoints | cut -f1").trim().parse().unwrap()
}

/// Puts a script before git on the PATH, which then runs git.
fn before_git(fake: &Fake, script: &str) {
    let path = fake.home().join("bin/git");
    let git = sh(fake, "PATH=/usr/bin:/bin command -v git");
    fs::write(&path, format!("#!/bin/sh\n{script}\nexec {} \"$@\"\n", git.trim())).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_small_change_to_a_large_file_costs_little() {
    let fake = Fake::paired();
    sh(&fake, "head -c 4000000 /dev/urandom >data; cp data ~/first");
    turn(&fake, "first", "true");
    let at_first = kilobytes(&fake);
    for number in 0..5 {
        turn(&fake, &format!("row{number}"), "echo row >>data");
    }
    assert!(kilobytes(&fake) < at_first + 200, "from {at_first} to {} kB", kilobytes(&fake));
    assert_has(&fake.tandem(&["doctor"]), &["MiB for all sessions, of at most 5 GiB"]);
    fake.tandem(&["undo", "5"]);
    sh(&fake, "cmp data ~/first");
}

#[test]
fn checkpoints_return_once_the_folder_is_within_the_limits_again() {
    let fake = Fake::paired();
    let grow = "echo new >file; mkdir big; for n in $(seq 40); do dd if=/dev/null of=big/$n bs=1 seek=30000000 2>&1; done";
    assert_has(&shell_turn(&fake, grow), &["more than 1 GiB"]);
    assert!(kilobytes(&fake) < 500);
    sh(&fake, "rm -r big");
    turn(&fake, "second", "echo newer >file");
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "file").unwrap(), "new\n");
}

#[test]
fn a_damaged_store_is_found_and_made_anew() {
    let largest_pack = "$(ls -S objects/pack/*.pack | head -1)";
    let overwrite = format!(
        "f={largest_pack}; chmod u+w $f; echo rot | dd of=$f bs=1 seek=20 conv=notrunc 2>&1"
    );
    for damage in ["rm -r refs", &format!("rm -f {largest_pack}"), &overwrite] {
        for is_repaired in [false, true] {
            let fake = Fake::paired();
            sh(&fake, "seq 5000 >file");
            turn(&fake, "first", "echo 1 >other");
            sh(&fake, &format!("cd {}; {damage}", stores(&fake)[0].display()));
            let doctor = fake.try_tandem(&["doctor"]);
            assert!(!doctor.status.success(), "{damage}");
            if is_repaired {
                assert_has(&fake.tandem(&["doctor", "--repair"]), &["made anew"]);
            }
            assert_eq!(shell_turn(&fake, "echo 2 >file").contains("made anew"), !is_repaired);
            fake.tandem(&["undo"]);
            assert_eq!(sh(&fake, "wc -l <file").trim(), "5000", "{damage}");
            fake.tandem(&["doctor"]);
        }
    }
}

#[test]
fn what_is_whole_of_a_damaged_store_is_still_used() {
    let fake = Fake::paired();
    sh(&fake, "echo old >file");
    turn(&fake, "first", "echo new >file");
    fs::remove_dir_all(stores(&fake)[0].join("refs")).unwrap();
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "file").unwrap(), "old\n");
}

#[test]
fn a_checkpoint_that_fails_says_why_and_leaves_nothing_behind() {
    let fake = Fake::paired();
    turn(&fake, "first", "true");
    let listing = "find ~/.tandem/checkpoints -type f | sort";
    let before = sh(&fake, listing);
    sh(&fake, "head -c 2000000 /dev/urandom >data");
    before_git(&fake, r#"case "$*" in *fast-import*) trap '' XFSZ; ulimit -f 500;; esac"#);
    assert_has(&shell_turn(&fake, "true"), &["a checkpoint for `undo` has failed", "too large"]);
    assert_eq!(sh(&fake, listing), before);
    assert_has(&fake.failure(&["undo"]), &["turn 2 has no checkpoint", "too large"]);
}

#[test]
fn log_starts_no_process_for_each_turn() {
    let fake = in_repository();
    for number in 0..4 {
        turn(&fake, &format!("turn{number}"), &format!("echo text >file{number}"));
    }
    before_git(&fake, "echo started >>~/starts");
    assert_has(&fake.tandem(&["log"]), &["files: file0 (added)", "files: file3 (added)"]);
    assert_eq!(sh(&fake, "cat ~/starts"), "started\n");
}

#[test]
fn odd_names_and_gits_variables_cost_no_file() {
    let mut fake = in_repository();
    fake.world.env.insert("GIT_LITERAL_PATHSPECS".into(), "1".into());
    sh(
        &fake,
        "mkdir empty; echo old | tee 'git~1' ':colon' '.git ' >'[a]'; ln -s file .gitmodules",
    );
    turn(&fake, "first", "echo new | tee 'git~1' ':colon' '.git ' '[a]' >empty/made");
    assert_has(&said(&fake, &["diff", "--stat"]), &["5 files changed"]);
    fake.tandem(&["undo"]);
    assert_eq!(sh(&fake, "cat 'git~1' ':colon' '.git ' '[a]'; ls empty"), "old\n".repeat(4));
}
