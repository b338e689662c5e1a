//! What an earlier release stored opens whole.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::fake::{Fake, answer, prompt, turns, untagged};
use crate::limits::assert_claude_is_asked;
use crate::world::{append, stdout_of};

const RELEASED: [u32; 1] = [1];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/databases").join(name)
}

fn restore(fake: &Fake, dump: &str) -> Connection {
    let root = fake.project.parent().unwrap().to_str().unwrap();
    fs::create_dir(fake.home().join(".tandem")).unwrap();
    let database = Connection::open(fake.home().join(".tandem/tandem.db")).unwrap();
    database
        .execute_batch(&fs::read_to_string(fixture(dump)).unwrap().replace("/ROOT", root))
        .unwrap();
    database
}

/// Returns the paths of Claude's and of Codex's.
fn restore_transcripts(database: &Connection, folder: &str) -> [PathBuf; 2] {
    ["claude", "codex"].map(|harness| {
        let sql = "SELECT path FROM replicas WHERE harness = ?";
        let path: String = database.query_row(sql, [harness], |row| row.get(0)).unwrap();
        append(path.as_ref(), fs::read(fixture(&format!("{folder}/{harness}.jsonl"))).unwrap());
        PathBuf::from(path)
    })
}

fn pragma(fake: &Fake, name: &str) -> u32 {
    let database = Connection::open(fake.home().join(".tandem/tandem.db")).unwrap();
    database.pragma_query_value(None, name, |row| row.get(0)).unwrap()
}

#[test]
fn a_database_of_every_released_schema_opens_whole() {
    let latest = pragma(&Fake::paired(), "application_id");
    for version in RELEASED {
        let fake = Fake::new();
        restore(&fake, &format!("schema-{version}.sql"));
        // Its native sessions are not there, so they come from the journal alone.
        fake.tandem(&["sync"]);
        // A tandem of that version that is still running must not be shut out.
        assert_eq!(pragma(&fake, "application_id"), latest);
        assert_eq!(pragma(&fake, "user_version"), 1);
        let expected = ["one", "result out", "re: one", "two", "re: two"];
        for harness in ["claude", "codex"] {
            let mut history = untagged(fake.history(harness));
            history.retain(|line| !line.starts_with("call "));
            assert_eq!(history, expected);
        }
    }
}

#[test]
fn the_sessions_of_a_released_database_keep_their_order() {
    let fake = Fake::new();
    let add = "INSERT INTO sessions (id, cwd, active, conversation, created_at, used_at)
               SELECT ?1, cwd, active, conversation, created_at, used_at + ?2 FROM sessions LIMIT 1";
    let database = restore(&fake, "schema-1.sql");
    database.execute(add, ("later", 1)).unwrap();
    database.execute(add, ("earlier", -1)).unwrap();
    let ids = || {
        let sessions = fake.json(&["sessions"]);
        [0, 2].map(|at| sessions[at]["id"].as_str().unwrap().to_owned())
    };
    assert_eq!(ids(), ["later", "earlier"]);
    // That release may still be running.
    database.execute("UPDATE sessions SET used_at = 1 WHERE id = 'earlier'", []).unwrap();
    assert_eq!(ids()[0], "earlier");
}

/// Each side took a turn, and each has only the start of the other's. Claude is at a limit.
#[test]
fn appends_that_the_first_release_left_half_written_are_made_whole() {
    let mut fake = Fake::new();
    let database = restore(&fake, "interrupted-1/tandem.sql");
    // A delivery holds the project's path, so that is one which every machine has.
    fake.world.project = "/usr".into();
    let [claude, _] = restore_transcripts(&database, "interrupted-1");
    fake.tandem(&["sync"]);
    for harness in ["claude", "codex"] {
        assert_eq!(untagged(fake.history(harness)), turns(&["one", "two"]));
    }
    assert_eq!(fake.native_file("claude"), claude);
    fake.tandem(&["doctor"]);
    assert_claude_is_asked(&fake, false);
}

#[test]
fn a_request_that_an_earlier_release_passed_over_does_not_come_back_as_a_new_one() {
    let fake = Fake::paired();
    let mut unread = prompt("passed over");
    unread["type"] = "next".into();
    unread["later"] = unread.as_object_mut().unwrap().remove("message").unwrap();
    fake.turn("claude", "one");
    fake.claude_writes(&[unread, answer("done")]);
    fake.tandem(&["sync"]);
    let path = fake.native_file("claude");
    let known =
        fs::read_to_string(&path).unwrap().replace("next", "user").replace("later", "message");
    fs::write(path, known).unwrap();
    fake.tandem(&["sync"]);
    let last = fake.history("codex").pop().unwrap();
    assert!(
        last.starts_with("[tandem] This prompt belongs after") && last.ends_with("passed over")
    );
    fake.tandem(&["doctor"]);
}

/// Codex has only the start of Claude's second turn.
#[test]
fn an_append_that_the_second_release_left_half_written_is_made_whole() {
    let mut fake = Fake::new();
    let database = restore(&fake, "interrupted-3/tandem.sql");
    fake.world.project = "/usr".into();
    restore_transcripts(&database, "interrupted-3");
    fake.tandem(&["sync"]);
    for harness in ["claude", "codex"] {
        assert_eq!(untagged(fake.history(harness)), turns(&["one", "two"]));
    }
    fake.tandem(&["doctor"]);
}

#[test]
fn checkpoints_and_undos_of_the_first_format_still_work() {
    let fake = Fake::new();
    restore(&fake, "checkpoints-1/tandem.sql");
    let hash = blake3::hash(fake.project.to_str().unwrap().as_bytes());
    let key = u64::from_le_bytes(*hash.as_bytes().first_chunk().unwrap()) >> 4;
    let script = format!(
        "export GIT_DIR=~/.tandem/checkpoints/{key:015x}.git; mkdir -p $GIT_DIR; git init -q --bare
         git unpack-objects -q <\"$0/objects.pack\"; cp \"$0/packed-refs\" \"$0/tandem-index\" $GIT_DIR
         echo new >file; echo key >.env; echo .env >.gitignore; echo made >made"
    );
    let source = fixture("checkpoints-1");
    stdout_of(fake.command("sh", &["-ec", &script, source.to_str().unwrap()]).output().unwrap());
    let files = || stdout_of(fake.command("sh", &["-c", "ls -d *; cat file"]).output().unwrap());

    assert!(
        fake.tandem(&["log"]).contains("files: file (modified), keys/k (deleted), made (added)")
    );
    assert!(fake.tandem(&["diff", "--turn", "1"]).contains("-old\n+new\n"));
    fake.tandem(&["redo"]);
    assert_eq!(files(), "file\nmade\nsecond\nnew\n");
    fake.tandem(&["undo", "2"]);
    assert_eq!(files(), "file\nkeys\nold\n");
    assert_eq!(fake.project.join("keys").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    fake.tandem(&["doctor"]);
}

#[test]
fn a_released_database_keeps_what_tandem_knew_by_its_own_words() {
    let stored = [
        (
            "prompt",
            "[tandem] claude reached its usage limit before it had finished the user's last \
             request above. Take that request up where it stopped.",
            Some("continuation"),
        ),
        ("prompt", "[tandem] The user asks for a review of all changes.", Some("review")),
        ("prompt", "The user asks for a review of this.", None),
        (
            "note",
            "The user has taken back turns, but not what those did in git: one commit.",
            Some("staying_commits"),
        ),
    ];
    for (kind, text, expected) in stored {
        let fake = Fake::new();
        let database = restore(&fake, "schema-1.sql");
        database.execute("UPDATE events SET kind = ? WHERE seq = 1", [kind]).unwrap();
        database.execute("UPDATE bodies SET text = ? WHERE seq = 1", [text]).unwrap();
        fake.tandem(&["sessions"]);
        let sql = "SELECT origin FROM events WHERE seq = 1";
        let origin: Option<String> = database.query_row(sql, [], |row| row.get(0)).unwrap();
        assert_eq!(origin.as_deref(), expected, "{text}");
    }
}
