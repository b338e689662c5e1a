//! A transcript that was copied into a profile's home.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::broken_parts::warnings;
use crate::fake::{Fake, answer, chained, loaded_by_claude, prompt, untagged};
use crate::finding::{found, unpaired};
use crate::world::append;

struct Copied {
    fake: Fake,
    id: String,
    original: PathBuf,
    copy: PathBuf,
}

fn copied(is_paired: bool) -> Copied {
    let fake = Fake::new();
    fake.write_config("[profiles.work]\nharness = 'claude'\nhome = '~/work'");
    let id = unpaired(&fake, &[prompt("the start"), answer("yes")]);
    if is_paired {
        fake.tandem(&["import", &id]);
    }
    let folder = fake.project.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let in_home = |home| fake.home().join(format!("{home}/projects/{folder}/{id}.jsonl"));
    let original = in_home(".claude");
    let copy = in_home("work");
    append(&copy, fs::read(&original).unwrap());
    Copied { fake, id, original, copy }
}

fn go_on(path: &Path, text: &str) {
    let leaf = loaded_by_claude(path).pop().unwrap()["uuid"].take();
    let mut records = [prompt(text), answer("done")];
    records.iter_mut().for_each(|record| record["timestamp"] = json!(jiff::Timestamp::now()));
    append(path, chained(leaf, &records));
}

#[test]
fn continue_takes_the_copy_that_has_gone_on() {
    for is_paired in [false, true] {
        let Copied { fake, copy, .. } = copied(is_paired);
        go_on(&copy, "only in the copy");
        append(&fake.home().join("codex.turn"), "echo done");
        assert!(warnings(&fake, &["continue", "codex"]).contains("takes up: only in the copy"));
        assert_eq!(
            untagged(fake.history("codex")),
            ["the start", "yes", "only in the copy", "done"]
        );
    }
}

#[test]
fn a_copy_that_has_not_gone_on_is_passed_over_though_its_file_is_newer() {
    for is_paired in [false, true] {
        let Copied { fake, id, original, copy } = copied(is_paired);
        go_on(&original, "only in the original");
        fs::write(&copy, fs::read(&copy).unwrap()).unwrap();
        assert_eq!(found(&fake, "start").len(), 1);
        assert_eq!(fake.json(&["import", &id])["harnesses"]["claude"]["session_id"], id);
        assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 1);
    }
}

#[test]
fn where_both_have_gone_on_the_later_has_the_id_and_search_names_the_other() {
    let Copied { fake, id, original, copy } = copied(false);
    go_on(&original, "narwhal");
    go_on(&copy, "ocelot");
    assert_eq!(found(&fake, "ocelot"), [&*id]);
    let earlier = found(&fake, "narwhal").remove(0);
    for (word, text) in [(&id, "ocelot"), (&earlier, "narwhal")] {
        fake.tandem(&["import", word]);
        assert_eq!(fake.json(&["log"])[2]["text"], text);
    }
}
