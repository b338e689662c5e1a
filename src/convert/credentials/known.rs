//! The secrets among the values of a profile's `env`, which are masked wherever they appear.

use aho_corasick::{AhoCorasick, MatchKind};

use super::names::{self, Promise};
use super::{Secret, looks, scan};

/// A shorter value would turn up in other text by chance.
const SHORTEST: usize = 8;
/// What people give a local server that wants a key, but does not check it.
const STAND_INS: [&str; 9] = [
    "anything",
    "changeme",
    "lm-studio",
    "lmstudio",
    "no-key-required",
    "not-needed",
    "password",
    "placeholder",
    "sk-no-key-required",
];
/// A variable with such a word in its name may have a random value that is no secret.
const OPEN_WORDS: [&str; 12] = [
    "id",
    "uuid",
    "model",
    "org",
    "organization",
    "project",
    "deployment",
    "public",
    "sha",
    "commit",
    "dir",
    "path",
];

#[derive(Clone)]
pub struct KnownValues {
    /// `None` if there are none, which spares a pass over each text.
    searcher: Option<AhoCorasick>,
}

impl KnownValues {
    pub fn among<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut values = Vec::new();
        for (name, value) in variables {
            for secret in secrets_of(name, value.trim()) {
                // It may also turn up inside JSON.
                values.push(secret.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
                values.push(secret.to_owned());
            }
        }
        if values.is_empty() {
            return Self { searcher: None };
        }
        // Building fails only for gigabytes of values.
        let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values);
        Self { searcher: searcher.ok() }
    }

    pub fn secrets_in(&self, text: &str) -> impl Iterator<Item = Secret> {
        let matches = self.searcher.iter().flat_map(move |searcher| searcher.find_iter(text));
        matches.map(|found| Secret { kind: "configured secret", place: found.range() })
    }
}

/// The whole value, or its secret parts: a URL's password, or the key in a list of headers.
fn secrets_of<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut secrets = Vec::new();
    secrets.extend(scan::secrets_in(value).into_iter().map(|secret| &value[secret.place]));
    if !looks::is_location(value) {
        if is_secret_by_name(name, value) {
            secrets.push(value);
        } else if !names::words(name).iter().any(|word| OPEN_WORDS.contains(&word.as_str())) {
            // The parts of a model's name or of a host's are shorter than this.
            let is_secret = |word: &&str| looks::is_token(word) && looks::longest_run(word) >= 12;
            secrets.extend(value.split([' ', '\n', ',', ':', '=', '"']).filter(is_secret));
        }
    }
    secrets.retain(|secret| secret.len() >= SHORTEST && !STAND_INS.contains(secret));
    secrets
}

/// The user has put it there, so even a phrase counts, unless it is rather a mode or a number.
fn is_secret_by_name(name: &str, value: &str) -> bool {
    match Promise::of(name) {
        None => false,
        Some(Promise::Password) => true,
        Some(Promise::Authorization) => !looks::is_words(value) || looks::has_digit(value),
        Some(_) => value.parse::<u32>().is_err(),
    }
}
