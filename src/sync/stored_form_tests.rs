//! Pins the name of each field that is stored as JSON. Renaming one would reset it in silence.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::compose::Intent;
use super::test_session::TestSession;
use crate::harness::{ALL, Failure, LimitWindow, Native};
use crate::platform::{entries, private};
use crate::session::control::{Request, State};

/// Adds the path of each field. Events have a test of their own, and inputs are free-form.
fn add_paths(path: &str, value: &Value, paths: &mut BTreeSet<String>) {
    paths.insert(path.to_owned());
    value.as_array().into_iter().flatten().for_each(|item| add_paths(path, item, paths));
    for (name, field) in value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| !["event", "input"].contains(&name.as_str()))
    {
        add_paths(&format!("{path}.{name}"), field, paths);
    }
}

#[test]
fn no_field_of_a_replica_has_changed_its_name() {
    let (test, mut paths) = (TestSession::new(&ALL), BTreeSet::new());
    let mut add =
        |name, json: &str| add_paths(name, &serde_json::from_str(json).unwrap(), &mut paths);
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    // A decoder's state after each line of each recording.
    for recording in entries(fixtures.join("recorded")).flat_map(entries) {
        let Some(harness) = ALL.into_iter().find(|it| it.spec().identify(&recording).is_some())
        else {
            continue;
        };
        let native = Native { id: "id".to_owned(), path: test.env.home.join("growing.jsonl") };
        private::replace(&native.path, "").unwrap();
        let mut transcript = harness.open(&test.env, &native, None).unwrap();
        for line in fs::read_to_string(recording).unwrap().lines() {
            writeln!(private::open_to_append(&native.path).unwrap(), "{line}").unwrap();
            // One that continues another file cannot be read here.
            if transcript.read(&mut Vec::new()).is_ok() {
                add(harness.name(), &transcript.save().unwrap());
            }
        }
    }
    for harness in ALL {
        test.turn(harness, "word");
        test.sync();
    }
    let database = rusqlite::Connection::open(test.client().store().path()).unwrap();
    for harness in ALL {
        let sql = "SELECT position, tally FROM replicas WHERE harness = ?";
        let (position, tally): (String, String) =
            database.query_row(sql, [harness.name()], |row| row.try_into()).unwrap();
        add(harness.name(), &position);
        add("tally", &tally);
    }
    let pinned = fs::read_to_string(fixtures.join("databases/stored-fields.txt")).unwrap();
    let pinned: BTreeSet<String> = pinned.lines().map(str::to_owned).collect();
    let (gone, new) =
        (Vec::from_iter(pinned.difference(&paths)), Vec::from_iter(paths.difference(&pinned)));
    assert!(gone.is_empty(), "keep these names with #[serde(rename)]: {gone:#?}");
    assert!(new.is_empty(), "add these to stored-fields.txt: {new:#?}");
}

#[track_caller]
fn assert_round_trip<T: serde::Serialize + serde::de::DeserializeOwned>(stored: &Value) {
    assert_eq!(json!(serde_json::from_value::<T>(stored.clone()).unwrap()), *stored);
}

#[test]
fn intents_limits_markers_and_requests_keep_their_forms() {
    let at = "2026-01-01T00:00:00Z";
    assert_round_trip::<Intent>(&json!({ "stamp": { "at": at, "seed": 1 }, "opening_note": null,
        "work": "events", "cursor": 9, "ends_turn": true, "image_bytes": null, "keeps_history": false,
        "stubs_through": 5, "skips_through": 2 }));
    for work in [
        json!("events"),
        json!("restate"),
        json!({ "cut": { "budget": 1 } }),
        json!({ "rewind": { "anchor": "a" } }),
        json!({ "resend": { "anchor": "a" } }),
    ] {
        assert_round_trip::<Intent>(
            &json!({ "stamp": { "at": at, "seed": 1 }, "opening_note": "n",
            "work": work, "cursor": 2, "ends_turn": true, "image_bytes": 3, "keeps_history": true }),
        );
    }
    for cause in ["usage_limit", "outage", "blocked", "request"] {
        let failure =
            json!({ "message": "m", "cause": cause, "at": at, "resets_at": at, "model": "m" });
        assert_round_trip::<Failure>(&failure);
    }
    assert_round_trip::<super::Marker>(&json!({ "session": "s", "project": "/p", "name": "n",
        "kind": "worker", "conversation": 1, "replica": "claude", "generation": 2 }));
    let window = json!({ "minutes": 1, "used_percent": 2.5, "resets_at": at });
    assert_round_trip::<LimitWindow>(&window);
    let report =
        json!({ "model": "m", "context_window": 1, "context_percent": 2.5, "windows": [window] });
    let requests = json!(["state", "make_way", { "switch": { "to": "codex" } },
        { "prompt": { "text": "t" } }, { "report": { "harness": "claude", "gauges": report } }]);
    assert_round_trip::<Vec<Request>>(&requests);
    for blocker in ["turn", "draft"] {
        assert_round_trip::<State>(
            &json!({ "harness": "claude", "session": "s", "activity": "idle",
            "has_work": true, "has_started": true, "is_typing": true, "unsent": ["u"],
            "switch": { "to": "codex", "waits_for": blocker }, "refusal": "r" }),
        );
    }
}
