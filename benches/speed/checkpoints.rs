//! A checkpoint beside `git status`, in a repository of 50,000 files.

use std::fs;

use serde_json::{Value, json};

use crate::scratch::{Scratch, TANDEM, median, time};

const TURNS: usize = 15;

pub fn measure() {
    let scratch = Scratch::paired("claude");
    for number in 0..50_000 {
        let path =
            scratch.project.join(format!("{}/{}/{number}.txt", number % 50, number / 50 % 50));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("line of {number}\n").repeat(100)).unwrap();
    }
    let commit = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "gc.auto=0",
        "commit",
        "-qm",
        "all",
    ];
    for args in [&["init"][..], &["add", "."], &commit] {
        time(scratch.command("git", args));
    }
    let (file, config) = (scratch.file("claude"), scratch.home.join(".tandem/config.toml"));
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let mut count = 0_u128;
    let mut turn = |has_checkpoints: bool| {
        let mut record = |role: &str, block: Value| {
            count += 1;
            let id = |number| uuid::Uuid::from_u128(number).to_string();
            let stop_reason = if block["type"] == "tool_use" { "tool_use" } else { "end_turn" };
            let record = json!({ "type": role, "uuid": id(count), "parentUuid": (count > 1).then(|| id(count - 1)),
                "timestamp": "NOW", "message": { "role": role, "stop_reason": stop_reason, "content": [block] } });
            format!("'{record}'")
        };
        let command = "echo more >>0/0/0.txt";
        let call = uuid::Uuid::new_v4().to_string();
        let records = [
            record("user", json!({ "type": "text", "text": "text" })),
            record(
                "assistant",
                json!({ "type": "tool_use", "id": call, "name": "Bash", "input": { "command": command } }),
            ),
            record("user", json!({ "type": "tool_result", "tool_use_id": call, "content": "ran" })),
            record("assistant", json!({ "type": "text", "text": "text" })),
        ];
        let script = format!(
            "printf '%s\\n' {} | sed s/NOW/$(date -u +%FT%T.%3NZ)/ >>'{}'; {command}; echo text",
            records.join(" "),
            file.display()
        );
        fs::write(scratch.home.join("claude.turn"), script).unwrap();
        fs::write(&config, format!("checkpoints = {has_checkpoints}")).unwrap();
        time(scratch.command(TANDEM, &["run", "--on", "claude", "text"]))
    };
    let stored = || {
        let size = scratch
            .command("du", &["-sk"])
            .arg(scratch.home.join(".tandem/checkpoints"))
            .output()
            .unwrap();
        String::from_utf8(size.stdout)
            .unwrap()
            .split('\t')
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    println!("the first turn {:.2?}, {} kB", turn(true), stored());
    let before = stored();
    let with = median((0..TURNS).map(|_| turn(true)).collect());
    assert!(!scratch.command(TANDEM, &["diff"]).output().unwrap().stdout.is_empty());
    let without = median((0..TURNS).map(|_| turn(false)).collect());
    let status = median((0..TURNS).map(|_| time(scratch.command("git", &["status"]))).collect());
    let one = with.saturating_sub(without) / 2;
    println!(
        "a later checkpoint {one:.2?}, git status {status:.2?}; {:.2}x",
        one.div_duration_f64(status)
    );
    println!("a turn adds {} kB", (stored() - before) / TURNS);
}
