//! Mutates recorded transcripts, and runs them through each decoder and encoder.
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` turn the quick seeded run into a long search.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestCaseResult};
use serde_json::{Value, json};

use super::*;
use crate::convert::limits;
use crate::harness::{ALL, HarnessRef};
use crate::platform::entries;

/// A change to a recording. An index picks among however many lines, bytes or values there are.
#[derive(Clone, Debug)]
enum Mutation {
    ReplaceValue { line: Index, path: Vec<Index>, new: Value },
    InsertBytes { line: Index, at: Index, bytes: Vec<u8> },
    Truncate { line: Index, at: Index },
    Swap(Index, Index),
    Repeat(Index),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let index = any::<Index>;
    let scripts =
        "(tools\\.[a-z_]{0,12}|[(){}\\[\\]'\"`\\\\,:;é]|\\\\u[0-9a-f]{0,4}|\\*\\*\\* |@@|\n){0,12}";
    let value = prop_oneof![
        prop::sample::select(vec![
            json!(null),
            json!(u64::MAX),
            json!(-1),
            json!(true),
            json!([]),
            json!({}),
            json!([[]])
        ]),
        ".{0,12}".prop_map(Value::from),
        scripts.prop_map(Value::from),
    ];
    prop_oneof![
        6 => (index(), prop::collection::vec(index(), 1..7), value)
            .prop_map(|(line, path, new)| Mutation::ReplaceValue { line, path, new }),
        1 => (index(), index(), prop::collection::vec(any::<u8>(), 1..5))
            .prop_map(|(line, at, bytes)| Mutation::InsertBytes { line, at, bytes }),
        1 => (index(), index()).prop_map(|(line, at)| Mutation::Truncate { line, at }),
        1 => (index(), index()).prop_map(|(one, other)| Mutation::Swap(one, other)),
        1 => index().prop_map(Mutation::Repeat),
    ]
}

fn replace(value: &mut Value, path: &[Index], new: &Value) {
    let mut children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match path.split_first() {
        Some((step, rest)) if !children.is_empty() => {
            replace(children.swap_remove(step.index(children.len())), rest, new);
        }
        _ => value.clone_from(new),
    }
}

fn mutate(lines: &mut Vec<Vec<u8>>, mutation: &Mutation) {
    let count = lines.len();
    match mutation {
        Mutation::ReplaceValue { line, path, new } => {
            if let Ok(mut record) = serde_json::from_slice::<Value>(&lines[line.index(count)]) {
                // The content is in the largest field.
                let fields =
                    record.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
                if let Some(largest) = fields.max_by_key(|field| field.to_string().len()) {
                    replace(largest, path, new);
                }
                *line.get_mut(lines) = format!("{record}\n").into_bytes();
            }
        }
        Mutation::InsertBytes { line, at, bytes } => {
            let line = line.get_mut(lines);
            let at = at.index(line.len() + 1);
            line.splice(at..at, bytes.iter().copied());
        }
        Mutation::Truncate { line, at } => {
            let line = line.get_mut(lines);
            line.truncate(at.index(line.len() + 1));
        }
        Mutation::Swap(one, other) => lines.swap(one.index(count), other.index(count)),
        Mutation::Repeat(line) => lines.push(line.get(lines).clone()),
    }
}

fn recordings() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/recorded");
    let mut files: Vec<PathBuf> = entries(root).flat_map(entries).collect();
    files.sort();
    files
}

fn config() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

fn mutated(recording: &Path, mutations: &[Mutation]) -> Vec<u8> {
    let bytes = std::fs::read(recording).unwrap();
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    for mutation in mutations {
        mutate(&mut lines, mutation);
    }
    lines.concat()
}

/// Has `harness` read, reopen and audit a file, which may be in another harness's format.
fn decode(
    harness: HarnessRef,
    env: &Environment,
    native: &Native,
    out: &mut Vec<Decoded>,
) -> TestCaseResult {
    let mut transcript = harness.open(env, native, None).unwrap();
    // The one thing that may fail is a successor whose base is not there.
    if let Err(error) = transcript.read(out) {
        prop_assert!(error.to_string().contains("earlier rollout"), "{error:#}");
    }
    let position = transcript.save().unwrap();
    harness.open(env, native, Some(&position)).unwrap().close_calls(out);
    harness.audit(native).unwrap();
    Ok(())
}

/// A delivery of the decoded events, each of which must survive the journal's JSON.
fn delivery_of(decoded: Vec<Decoded>) -> Result<Delivery, TestCaseError> {
    let mut steps = Vec::new();
    for decoded in decoded {
        let Decoded::Event(Found { key, mut event, anchor, .. }) = decoded else { continue };
        let stored = serde_json::to_string(&event).unwrap();
        prop_assert_eq!(&event, &serde_json::from_str(&stored).unwrap());
        limits::enforce(&mut event, crate::convert::images::MAX_BYTES, false);
        steps.push(Step::Event(Outgoing { key, event, opens_turn: anchor.is_some() }));
    }
    Ok(Delivery {
        stamp: Stamp::now(),
        cwd: "/p".into(),
        rewind: None,
        opening_note: None,
        steps,
        ends_turn: true,
        is_strict: true,
        groups_calls: true,
        is_repeatable: false,
        breakpoint: None,
    })
}

/// Appends the delivery to `copy`, and checks what is read back.
fn deliver(
    harness: HarnessRef,
    env: &Environment,
    copy: &Native,
    delivery: &Delivery,
) -> TestCaseResult {
    let mut transcript = harness.open(env, copy, None).unwrap();
    transcript.read(&mut Vec::new()).unwrap();
    let bytes = transcript.encode(delivery).unwrap();
    let mut read_back = Vec::new();
    let mut take = |decoded| {
        read_back.extend(decoded);
        Ok(())
    };
    transcript.append(&bytes, true, &mut take).unwrap();
    let mut from_disk = harness.open(env, copy, None).unwrap();
    prop_assert_eq!(&read_back, &from_disk.findings().collect::<Result<Vec<_>, _>>().unwrap());
    // An event that does not read back as a copy would echo to the other harnesses.
    let is_copy = |decoded: &Decoded| match decoded {
        Decoded::Event(found) => found.copy_of.is_some(),
        other => !matches!(other, Decoded::Unreadable(_)),
    };
    prop_assert!(read_back.iter().all(is_copy), "{read_back:?}");
    Ok(())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn whatever_is_decoded_can_be_stored_and_encoded(
        recording in prop::sample::select(recordings()),
        mutations in prop::collection::vec(mutation(), 1..40),
    ) {
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let env = Environment::cleared(folder.path(), folder.path());
        let file = |name: &str| Native { id: "id".into(), path: folder.path().join(name) };
        let native = file("mutated.jsonl");
        std::fs::write(&native.path, mutated(&recording, &mutations)).unwrap();

        let blanks = ALL.map(|harness| (harness, harness.simulator().blank(&env)));
        let mut decoded = Vec::new();
        for (harness, blank) in &blanks {
            // A harness that needs a blank session keeps no session in a file of its own.
            if blank.is_none() {
                decode(*harness, &env, &native, &mut decoded)?;
            }
        }
        let delivery = delivery_of(decoded)?;
        for (harness, blank) in blanks {
            deliver(harness, &env, &blank.unwrap_or(file(harness.name())), &delivery)?;
        }
    }
}
