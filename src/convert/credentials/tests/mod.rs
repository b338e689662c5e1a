//! Every token here is made up, and put together at run time so that no scanner takes it for real.

mod forms;
mod promises;

use super::Masks;

/// Each secret below starts with this, so that a test can tell whether one has come through.
const START: &str = "q7Zk";

/// Random letters and digits, which are the same in each run.
fn random(length: usize) -> String {
    const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let mut state = length as u64;
    let mut text = START.to_owned();
    while text.len() < length {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        text.push(char::from(ALPHABET[(state >> 33) as usize % ALPHABET.len()]));
    }
    text
}

fn masked(text: &str) -> String {
    let mut text = text.to_owned();
    Masks::from_variables([]).mask_text(&mut text);
    text
}

/// Asserts of each form that with the secret in place of its `§`, just the secret is masked.
#[track_caller]
fn assert_masks(secret: &str, forms: &[&str]) {
    let is_right = |form: &str, result: &str| {
        let (before, after) = form.split_once('§').unwrap();
        let middle = result.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        middle.is_some_and(|mask| super::mask_length(mask) == Some(mask.len()))
    };
    let mut wrong = Vec::new();
    for form in forms {
        let result = masked(&form.replace('§', secret));
        if !is_right(form, &result) || masked(&result) != result {
            wrong.push(result);
        }
    }
    assert!(wrong.is_empty(), "{secret} in {wrong:#?}");
}

#[track_caller]
fn assert_unchanged(texts: &[&str]) {
    let is_changed = |text: &&&str| masked(text) != **text;
    let changed: Vec<_> = texts.iter().filter(is_changed).map(|text| masked(text)).collect();
    assert!(changed.is_empty(), "{changed:#?}");
}
