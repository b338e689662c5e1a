//! Tells a secret value from words, code, paths and placeholders.

use super::text::leading;

/// For each letter from `a` to `z`, the letters that often follow it in English and in identifiers.
const FOLLOWERS: [&str; 26] = [
    "bcdgiklmnprstuvwy",
    "aeijlorsuy",
    "acehiklorstu",
    "adeilorsu",
    "acdefglmnpqrstvwxy",
    "aefilorstu",
    "ehilnorsu",
    "aeiot",
    "abcdefglmnoprstvxz",
    "osw",
    "eis",
    "adefilostuy",
    "abeimopsuy",
    "acdefgiklnostuv",
    "abcdfgiklmnoprstuvw",
    "aeiloprstuy",
    "u",
    "acdegikmnorstuy",
    "acehiklopstuy",
    "acdehilmoprstuy",
    "abcefilmnprst",
    "aei",
    "aehinor",
    "cept",
    "opst",
    "e",
];

/// The words with which documentation says that the reader's own value goes here.
const REQUESTS: &str = "your example sample placeholder change replace insert redacted hidden \
                        masked dummy fake here todo";
/// Documentation also puts the name of the thing in its place.
const SUBJECTS: &str = "pass pwd secret token credential";

/// Passwords have these, and names do not.
const SYMBOLS: [char; 7] = ['!', '@', '#', '$', '%', '^', '&'];

/// How many in a hundred pairs of neighbouring letters and digits could be part of a word. That is
/// about 20 for random text, and about 85 for identifiers.
fn wordlike_percent(value: &str) -> usize {
    let mut pairs = 0;
    let mut wordlike = 0;
    for (first, second) in value.bytes().zip(value.bytes().skip(1)) {
        if !first.is_ascii_alphanumeric() || !second.is_ascii_alphanumeric() {
            continue;
        }
        pairs += 1;
        let is_new_word = first.is_ascii_lowercase() && second.is_ascii_uppercase();
        if first.is_ascii_alphabetic() && !is_new_word {
            let followers = FOLLOWERS[usize::from(first.to_ascii_lowercase() - b'a')];
            wordlike += usize::from(followers.as_bytes().contains(&second.to_ascii_lowercase()));
        }
    }
    100 * wordlike / pairs.max(1)
}

/// Whether it is made of words, as an identifier, a path or a phrase is.
pub fn is_words(value: &str) -> bool {
    wordlike_percent(value) >= 52
}

/// Whether it only holds a place, as `xxxx`, `0000` and `ab12…` do.
pub fn is_filler(value: &str) -> bool {
    let fillers = value.matches(['x', 'X', '0', '*']).count();
    2 * fillers > value.len() || value.contains("...") || value.contains(['…', '•'])
}

/// The length of the longest run of letters and digits.
pub fn longest_run(value: &str) -> usize {
    value.split(|c: char| !c.is_ascii_alphanumeric()).map(str::len).max().unwrap_or(0)
}

/// Whether a machine has made it up. A hash is random too, so this alone does not make a secret.
pub fn is_random(value: &str) -> bool {
    has_shape_of_token(value) && !is_words(value)
}

/// The same after a vendor's prefix, where a token that happens to resemble words is likelier than
/// a placeholder that hardly does.
pub fn may_be_random(value: &str) -> bool {
    let is_phrase = is_words(value) && value.contains(['_', '-']) && !has_both_cases(value);
    has_shape_of_token(value) && !is_phrase && wordlike_percent(value) < 70
}

/// A version or a date is not made of words either, but has only short parts, in one case.
fn has_shape_of_token(value: &str) -> bool {
    let is_mixed = has_both_cases(value) || value.contains(SYMBOLS);
    let is_long = longest_run(value) >= 8 || (value.len() >= 20 && is_mixed);
    is_long && has_letter(value) && !is_filler(value)
}

/// Hashes and most IDs are written in one case.
pub fn has_both_cases(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_lowercase())
        && value.contains(|c: char| c.is_ascii_uppercase())
}

fn has_letter(value: &str) -> bool {
    value.contains(char::is_alphabetic)
}

pub fn has_digit(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit())
}

/// Whether it asks the reader for a value, as `your-api-key` and `CHANGE_ME` do.
pub fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    if is_filler(value) || lower.starts_with("your") {
        return true;
    }
    // People do put digits after such a word, or join a few of them, and call that a password.
    if has_digit(value) {
        return false;
    }
    let has_one_of = |words: &str| words.split(' ').any(|word| lower.contains(word));
    let is_name = value.len() <= 12 || value.contains(['_', '-']);
    has_one_of(REQUESTS) || (is_name && has_one_of(SUBJECTS))
}

/// Whether a shell, a template or a format string will put something else in its place.
pub fn is_reference(value: &str) -> bool {
    // A generated password has these signs by chance, but no word after them.
    let is_variable = |rest: &str| {
        let name = leading(rest.trim_start_matches('('), |c| c.is_ascii_alphanumeric() || c == '_');
        name.len() >= 4 && !has_digit(name) && is_words(name) && !has_both_cases(name)
    };
    let is_percent_encoded = value.get(1..3).is_some_and(|it| u8::from_str_radix(it, 16).is_ok());
    let is_opened = value.starts_with(['{', '[', '(', '<', '*'])
        || (value.starts_with('%') && !is_percent_encoded);
    let is_generated = value.len() >= 16 && has_digit(value) && is_random(value);
    let has_template = ["${", "{{", "#{", "{}", "[tandem:"].iter().any(|it| value.contains(it));
    let has_format = value.contains("%s") || (value.contains('{') && value.ends_with('}'));
    value.starts_with('$')
        || has_template
        || ((is_opened || has_format) && !is_generated)
        || value.split('$').skip(1).any(is_variable)
}

/// Whether it says where something is: a path, a URL or a resource's name.
pub fn is_location(value: &str) -> bool {
    let starts = ["./", "../", "~/", "arn:", "urn:", "env:", "file:", "vault:", "sha256:"];
    let is_file = value.rsplit_once('.').is_some_and(|(_, extension)| {
        ["json", "pem", "key", "txt", "yaml", "yml", "md", "js", "html"].contains(&extension)
    });
    // Base64 has slashes too, but no words between them.
    let is_word = |part: &&str| part.len() >= 3 && !has_both_cases(part) && is_words(part);
    let is_path = value.split('/').filter(is_word).count() >= 2
        && (value.starts_with('/') || !has_both_cases(value) || is_words(value));
    let roots = ["/home/", "/Users/", "/root/", "/tmp/", "/var/", "/usr/", "/opt/", "/mnt/"];
    starts.iter().chain(&roots).any(|start| value.starts_with(start))
        || value.contains("://")
        || is_file
        || is_path
}

/// Whether it could be a key or a token, if its place says that it is one.
pub fn is_token(value: &str) -> bool {
    // What a blockchain calls a token is an address, of 20 bytes.
    let is_address = value.starts_with("0x") && value.len() == 42;
    value.len() >= 16
        && value.is_ascii()
        && is_random(value)
        && !is_address
        && !is_reference(value)
        && !is_location(value)
}

/// Many services give out keys of 16 bytes, in hexadecimal. Most hashes are longer.
pub fn is_hex_key(value: &str) -> bool {
    value.len() == 32 && value.chars().all(|c| c.is_ascii_hexdigit()) && is_token(value)
}

/// Whether it could be a password, in a place where nothing else is expected.
pub fn may_be_password(value: &str) -> bool {
    value.len() >= 4
        && value.contains(char::is_alphanumeric)
        && !is_reference(value)
        && !is_placeholder(value)
}

/// Whether it is a password even in a place that may have a plain word instead.
pub fn is_surely_password(value: &str) -> bool {
    let has_symbol = value.trim_end_matches('!').contains(SYMBOLS);
    let is_generated = value.len() >= 12 && has_both_cases(value) && is_random(value);
    let is_no_word = has_digit(value) || has_symbol || is_generated;
    value.len() >= 6
        && has_letter(value)
        && is_no_word
        && !value.starts_with("0x")
        && may_be_password(value)
        && !is_location(value)
}
