//! A search glances at records where a sync decodes them. A glance must see no more than
//! the decoder does.

use std::collections::BTreeSet;
use std::path::Path;

use crate::conversation::Event;
use crate::harness::{ALL, Decoded, Native};
use crate::platform::entries;
use crate::platform::environment::Environment;

fn words_of(event: &Event) -> Vec<String> {
    let mut text = event.message().text.clone();
    if let Event::Tool(used) = event {
        text = format!("{text} {}", used.tool.words());
    }
    let words = text.split(|letter: char| !letter.is_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

#[test]
fn a_glance_finds_nothing_said_that_the_decoder_passes_over() {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/recorded");
    let env = Environment::cleared(&recorded, &recorded);
    let mut faults = Vec::new();
    for path in entries(&recorded).flat_map(entries) {
        let harness = ALL.into_iter().find(|it| it.spec().identify(&path).is_some()).unwrap();
        let glance = harness.glance().unwrap();
        let native = Native { id: "id".to_owned(), path };
        let mut decoded = BTreeSet::new();
        for found in harness.open(&env, &native, None).unwrap().findings() {
            if let Decoded::Event(found) = found.unwrap() {
                decoded.extend(words_of(&found.event));
            }
        }
        for record in std::fs::read_to_string(&native.path).unwrap().lines() {
            for event in glance(record, true) {
                // A note is a tool's call or output, which the decoder words in its own way. Whether
                // a command that the user typed has started a turn, one record does not tell.
                if matches!(event, Event::Note(_)) || event.message().text.starts_with('/') {
                    continue;
                }
                if words_of(&event).iter().any(|word| !decoded.contains(word)) {
                    faults.push(format!("{}: {}", native.path.display(), event.message().text));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
