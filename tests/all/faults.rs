//! After each fault and a rerun, every turn is in every replica exactly once.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, chained, loaded_by_claude, prompt, result, turns, untagged};
use crate::on_both_versions;
use crate::real::{Real, via};
use crate::world::{TANDEM, World, append, stdout_of};

on_both_versions!(the_real_clis_resume_after_kills_damage_and_a_lost_database);

fn two_turns() -> Fake {
    let fake = Fake::paired();
    for (harness, text) in [("claude", "one"), ("codex", "two")] {
        fake.turn(harness, text);
        fake.tandem(&["sync"]);
    }
    fake
}

#[track_caller]
fn assert_both_have(fake: &Fake, prompts: &[&str]) {
    for harness in ["claude", "codex"] {
        assert_eq!(untagged(fake.history(harness)), turns(prompts), "in {harness}");
    }
    fake.tandem(&["doctor"]);
}

/// Several batches' worth of turns, and their prompts.
fn backlog(count: usize, output_bytes: usize) -> (Vec<Value>, Vec<String>) {
    let prompts: Vec<String> = (0..count).map(|number| format!("prompt-{number}.")).collect();
    let turn = |text: &String| {
        let id = text.trim_end_matches('.');
        [prompt(text), bash(id), result(id, &"x".repeat(output_bytes)), answer("done")]
    };
    (prompts.iter().flat_map(turn).collect(), prompts)
}

fn prompts_in(history: Vec<String>) -> Vec<String> {
    untagged(history).into_iter().filter(|line| line.starts_with("prompt-")).collect()
}

/// Starts a sync and kills it, at ever later seeded moments, until one gets through.
fn kill_until_done(world: &World) -> usize {
    (0..)
        .take_while(|round| {
            let mut sync = world.command(TANDEM, &["sync"]).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(std::time::Duration::from_millis(round * 12 + round * 7919 % 23));
            sync.kill().unwrap();
            !sync.wait().unwrap().success()
        })
        .count()
}

#[test]
fn kill_9_at_any_moment_loses_nothing() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 1_000_000_000);
    let (records, prompts) = backlog(300, 40_000);
    fake.claude_writes(&records);
    assert!(kill_until_done(&fake) > 2);
    assert_eq!(prompts_in(fake.history("codex")), prompts);
    assert_eq!(fake.history("codex").len(), 4 * prompts.len());
    fake.tandem(&["doctor"]);
}

#[test]
fn several_tandems_at_once_deliver_once() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 1_000_000_000);
    let (records, prompts) = backlog(300, 40_000);
    fake.claude_writes(&records);
    std::thread::scope(|scope| {
        for command in ["sync", "sync", "switch", "status", "sync"] {
            scope.spawn(|| fake.tandem(&[command]));
        }
    });
    assert_eq!(prompts_in(fake.history("codex")), prompts);
}

#[test]
fn first_starts_at_once_share_one_database() {
    let fake = Fake::new();
    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(|| fake.tandem(&["new"])))));
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 6);
}

#[test]
fn delivery_waits_while_codexs_daemon_has_the_thread() {
    let fake = Fake::paired();
    let path =
        fake.home().join(format!(".codex/thread-writer-locks/{}.lock", fake.native_id("codex")));
    let lock = fs::File::create(path).unwrap();
    lock.lock().unwrap();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    assert!(fake.history("codex").is_empty());
    assert!(
        fake.tandem(&["status"])
            .contains("2 events; delivery waits while it is open in codex or its daemon")
    );
    lock.unlock().unwrap();
    fake.tandem(&["sync"]);
    assert_both_have(&fake, &["one"]);
}

/// No file can grow past `kilobytes`, as on a disk that is full. Root cannot get round this.
fn sync_with_room_for(fake: &Fake, kilobytes: u64) -> String {
    let limited = format!("trap '' XFSZ; ulimit -f {kilobytes}; exec \"$0\" sync");
    let output = fake.command("bash", &["-c", &limited, TANDEM]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let fake = two_turns();
    let rollout = fake.native_file("codex");
    let long = "three ".repeat(2000);
    append(&rollout, " ".repeat((4 << 20) - 1) + "\n");
    fake.turn("claude", &long);
    let error = sync_with_room_for(&fake, (4 << 10) + 10);
    assert!(error.contains(&format!("cannot write to {}", rollout.display())), "{error}");
    fake.turn("claude", "four");
    let error = sync_with_room_for(&fake, 1);
    assert!(
        error.contains(&fake.home().join(".tandem/tandem.db").display().to_string()),
        "{error}"
    );
    fake.tandem(&["sync"]);
    assert_both_have(&fake, &["one", "two", &long, "four"]);
    assert_eq!(fake.native_file("codex"), rollout);
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let fake = Fake::paired();
    fake.turn("codex", "one");
    let projects = fake.home().join(".claude/projects");
    fs::create_dir_all(projects.parent().unwrap()).unwrap();
    // Permissions would not stop root.
    std::os::unix::fs::symlink("/proc/no-such-folder", &projects).unwrap();
    assert!(fake.failure(&["sync"]).contains(projects.to_str().unwrap()));
    fs::remove_file(projects).unwrap();
    fake.tandem(&["sync"]);
    assert_both_have(&fake, &["one"]);
}

type Damage = fn(&Path);

fn rewrite(path: &Path, change: impl FnOnce(&mut Vec<String>)) {
    let mut lines: Vec<String> =
        fs::read_to_string(path).unwrap().split_inclusive('\n').map(str::to_owned).collect();
    change(&mut lines);
    fs::write(path, lines.concat()).unwrap();
}

const DAMAGES: [(&str, Damage); 6] = [
    ("deleted", |path| fs::remove_file(path).unwrap()),
    ("emptied", |path| fs::write(path, "").unwrap()),
    ("truncated", |path| rewrite(path, |lines| lines.truncate(2))),
    ("torn", |path| append(path, "{\"type\":\"respo")),
    ("gutted", |path| rewrite(path, |lines| lines.retain(|line| !line.contains("re: one")))),
    ("corrupt", |path| {
        rewrite(path, |lines| {
            lines
                .iter_mut()
                .filter(|line| line.contains("re: one"))
                .for_each(|line| line.replace_range(..4, "####"));
        });
    }),
];

#[test]
fn a_damaged_native_session_is_found_left_in_place_and_rebuilt() {
    for (name, damage) in DAMAGES {
        for (harness, other) in [("claude", "codex"), ("codex", "claude")] {
            for mend in [&["sync"][..], &["doctor", "--repair"]] {
                println!("{harness} {name}, then {mend:?}");
                let fake = two_turns();
                let path = fake.native_file(harness);
                damage(&path);
                let damaged = fs::read(&path).ok();
                assert!(fake.failure(&["doctor"]).contains(&format!("FAILED  {harness} session")));
                fake.turn(other, "three");
                fake.tandem(mend);
                assert_both_have(&fake, &["one", "two", "three"]);
                assert_eq!(fs::read(&path).ok(), damaged);
            }
        }
    }
}

#[test]
fn a_replaced_or_reformatted_source_repeats_nothing() {
    for harness in ["claude", "codex"] {
        let fake = two_turns();
        let path = fake.native_file(harness);
        // A migration also drops the keys that it does not know.
        let reformat = |line: &str| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            record.as_object_mut().unwrap().remove("tandem");
            format!(" {record}\r\n")
        };
        let replacement = path.with_extension("new");
        fs::write(
            &replacement,
            fs::read_to_string(&path).unwrap().lines().map(reformat).collect::<String>(),
        )
        .unwrap();
        fs::rename(replacement, &path).unwrap();
        fake.turn(harness, "three");
        fake.tandem(&["sync"]);
        assert_both_have(&fake, &["one", "two", "three"]);
        assert_eq!(fake.native_file(harness), path);
    }
}

#[test]
fn a_lost_or_corrupt_database_is_rebuilt_with_no_echo() {
    let damages: [Damage; 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "no database ".repeat(999)).unwrap(),
        |path| {
            let mut bytes = fs::read(path).unwrap();
            bytes[40_000..].fill(7);
            fs::write(path, bytes).unwrap();
        },
    ];
    for damage in damages {
        let fake = Fake::paired();
        fake.tandem(&["forget", fake.json(&["status"])["id"].as_str().unwrap()]);
        fake.tandem(&["new", "--name", "kept"]);
        for (harness, text) in [("claude", "one"), ("codex", "two"), ("codex", "rewound")] {
            fake.turn(harness, text);
            fake.tandem(&["sync"]);
        }
        let claude = fake.native_file("claude");
        let rewound = loaded_by_claude(&claude)
            .into_iter()
            .find(|record| record.to_string().contains("rewound"));
        append(
            &claude,
            chained(
                rewound.unwrap()["parentUuid"].clone(),
                &[prompt("three"), answer("re: three")],
            ),
        );
        fake.tandem(&["sync"]);
        fake.turn("codex", "unsynced");
        let before = fake.json(&["status"]);

        damage(&fake.home().join(".tandem/tandem.db"));
        assert!(fake.failure(&["doctor"]).contains("doctor --repair"));
        fake.tandem(&["doctor", "--repair"]);
        assert_both_have(&fake, &["one", "two", "three", "unsynced"]);
        let [after] = fake.json(&["sessions"]).as_array().unwrap().clone().try_into().unwrap();
        assert_eq!(json!([after["id"], after["name"]]), json!([before["id"], "kept"]));
        assert_eq!(fake.side("codex", "path"), before["harnesses"]["codex"]["path"]);
        let authors: Vec<Value> = fake
            .json(&["log"])
            .as_array()
            .unwrap()
            .iter()
            .step_by(2)
            .map(|event| event["harness"].clone())
            .collect();
        assert_eq!(authors, ["claude", "codex", "claude", "codex"]);
    }
}

#[test]
fn a_database_from_a_newer_tandem_is_refused_untouched() {
    let fake = two_turns();
    let path = fake.home().join(".tandem/tandem.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&path).unwrap();
    for args in [&["status"][..], &["new"], &["doctor", "--repair"]] {
        assert!(fake.failure(args).contains("upgrade tandem"));
    }
    assert_eq!(fs::read(&path).unwrap(), before);
}

fn the_real_clis_resume_after_kills_damage_and_a_lost_database(real: &Real) {
    real.configure("codex", "context_budget", 1_000_000);
    real.tandem(&["new"]);
    real.run("claude", "opening #do:tools");
    let (claude, (records, prompts)) = (real.native_file("claude"), backlog(60, 1000));
    append(&claude, chained(loaded_by_claude(&claude).last().unwrap()["uuid"].clone(), &records));
    kill_until_done(real);
    let assert_whole = |harness, last: &str| {
        let seen = real.run(harness, last);
        assert!(prompts.iter().all(|prompt| seen.count(prompt) == 1), "{:?}", seen.texts("user"));
        seen.assert_count("claude-ran-42", 1);
        assert_eq!(seen.calls().len(), 65);
        seen
    };
    assert_whole("codex", "after the kills");

    fs::remove_file(claude).unwrap();
    assert_eq!(
        assert_whole("claude", "after the deletion").count(&via("codex", "after the kills")),
        1
    );
    append(&real.native_file("codex"), "{\"torn");
    assert_eq!(assert_whole("codex", "after the tear").count("after the kills"), 1);

    fs::remove_file(real.home().join(".tandem/tandem.db")).unwrap();
    stdout_of(real.try_tandem(&["doctor", "--repair"]));
    for harness in ["claude", "codex"] {
        let seen = assert_whole(harness, "last");
        seen.assert_count("the kills", 1);
        seen.assert_count("the deletion", 1);
        seen.assert_count("the tear", 1);
    }
}

#[test]
fn a_recovered_session_does_not_take_the_place_of_a_later_one() {
    let fake = Fake::paired();
    fake.turn("claude", "before the loss");
    fake.tandem(&["sync"]);
    fs::remove_file(fake.home().join(".tandem/tandem.db")).unwrap();
    fake.tandem(&["new", "--name", "later"]);
    fake.turn("claude", "after it");
    assert!(fake.tandem(&["doctor", "--repair"]).contains("recovered"));
    assert_eq!(fake.json(&["status"])["name"], "later");
}

#[test]
fn a_sync_that_takes_long_shows_its_progress() {
    let fake = Fake::paired();
    // Creating a thread is made slow, between the reading and the writing.
    fs::remove_file(fake.native_file("codex")).unwrap();
    fs::write(fake.home().join("codex.delay"), "1").unwrap();
    append(&fake.native_file("claude"), chained(Value::Null, &[prompt("one")]));
    let terminal = fake.terminal(&["sync"]);
    terminal.wait_for("codex received 1 turn");
    assert!(String::from_utf8_lossy(&terminal.raw_output()).contains("writing codex ["));
    assert!(!terminal.screen().contains("writing codex"));
}

#[test]
fn real_opencode_resumes_after_kills_and_a_lost_database() {
    let real = Real::with(&["claude", "opencode"]);
    real.configure("opencode", "context_budget", 1_000_000);
    real.tandem(&["new"]);
    real.run("claude", "opening");
    let (claude, (records, prompts)) = (real.native_file("claude"), backlog(200, 1000));
    append(&claude, chained(loaded_by_claude(&claude).last().unwrap()["uuid"].clone(), &records));
    assert!(kill_until_done(&real) > 1);
    real.run("opencode", "after the kills");
    fs::remove_file(real.home().join(".tandem/tandem.db")).unwrap();
    stdout_of(real.try_tandem(&["doctor", "--repair"]));
    for harness in ["opencode", "claude"] {
        let seen = real.run(harness, "last");
        assert!(prompts.iter().all(|prompt| seen.count(prompt) == 1), "{:?}", seen.texts("user"));
        seen.assert_count("after the kills", 1);
        assert_eq!(seen.calls().len(), prompts.len());
    }
}
