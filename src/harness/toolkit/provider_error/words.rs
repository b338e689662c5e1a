//! Matching words however a provider spells them.

use regex_lite::{Captures, Regex};

/// Compiles a constant, in which white space counts only after a backslash.
pub fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?x){source}")).expect("the tests compile every pattern")
}

/// The number in the group `name` of a match.
pub fn number<T: std::str::FromStr>(found: &Captures, name: &str) -> Option<T> {
    found.name(name)?.as_str().parse().ok()
}

/// Makes `RateLimit`, `rate_limit` and `RATE-LIMIT` alike: `rate limit`.
pub fn plain_words(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut follows_lowercase = false;
    for letter in text.chars() {
        if follows_lowercase && letter.is_uppercase() {
            plain.push(' ');
        }
        follows_lowercase = letter.is_lowercase();
        match letter {
            '_' | '-' => plain.push(' '),
            '’' => plain.push('\''),
            _ => plain.extend(letter.to_lowercase()),
        }
    }
    plain
}
