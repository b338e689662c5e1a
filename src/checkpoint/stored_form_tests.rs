//! Pins the JSON that checkpoints store. Renaming a field would make old ones unreadable.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::repository::Reset;
use super::snapshot::Manifest;
use crate::store::Details;

#[track_caller]
fn assert_survives<T: Serialize + DeserializeOwned>(stored: &Value) {
    let read: T = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(&serde_json::to_value(read).unwrap(), stored);
}

#[test]
fn a_manifest_keeps_its_form() {
    let left_out = |shape| json!({ "identity": "1-2", "stamp": { "modified": 1, "shape": shape } });
    let staged = json!({ "file": { "from": null, "to": { "mode": "100644", "object": "a1" } } });
    let state = json!({ "head": { "branch": "main" }, "branches": { "main": "c1" }, "elsewhere": ["side"],
        "stash": ["c3"], "staged": staged });
    assert_survives::<Manifest>(&json!({
        "folders": { "": 493, "%FF": 448 },
        "left_out": {
            "build": left_out(json!({ "folder": { "files": 2, "bytes": 3 } })),
            "data": left_out(json!({ "part_of_folder": { "entries_changed": 4 } })),
            "dump": left_out(json!({ "file": { "bytes": 3 } })),
            "target": left_out(json!("cache")),
        },
        "repositories": { "/a": { "whole": state }, "/b": { "refused": "why" } },
    }));
}

#[test]
fn a_reset_keeps_its_form() {
    assert_survives::<Reset>(&json!({
        "head": { "from": { "detached": "c2" }, "to": { "branch": "main" } },
        "commit": { "from": "c2", "to": "c1" },
        "branches": { "topic": { "from": "c2", "to": null } },
        "index": { "file": { "from": { "mode": "100644", "object": "a1" }, "to": null } },
    }));
}

#[test]
fn a_checkpoints_details_keep_their_form() {
    assert_survives::<Details>(&json!({
        "folders": ["/a/web"],
        "entered": [{ "folder": "/side", "before": "t1", "after": "t2" }],
        "narrowed_because": "why",
        "doubts": ["why"],
        "origins": { "arrivals": ["/a/w"], "losses": { "/a/x": "file", "/a/y": "folder", "/z": "unknown" },
            "sources": ["/c"],
            "commits_elsewhere": { "/b": "c1" } },
    }));
}
