//! Finds the credentials of HTTP's headers: after a scheme such as `Bearer`, and in cookies.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::assignments::Value;
use super::names::Promise;
use super::text::{self, after, leading, skip_blanks};
use super::{Secret, looks};

const SCHEMES: [&str; 11] = [
    "basic",
    "bearer",
    "token",
    "bot",
    "key",
    "apikey",
    "api-key",
    "oauth",
    "negotiate",
    "ntlm",
    "ssws",
];
/// A cookie with one of these in its name stands for a login.
const LOGIN_COOKIES: [&str; 7] = ["sess", "sid", "auth", "token", "jwt", "login", "remember"];
const LONGEST_COOKIES: usize = 1000;

pub fn is_scheme(word: &str) -> bool {
    SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

/// The credential of a value that has the form of an `Authorization` header's.
pub fn after_scheme(text: &str, value: &Value, promise: Promise) -> Option<Secret> {
    if is_scheme(value.text) {
        return credential_after(text, value.start + value.text.len());
    }
    // Docker's and npm's `auth` are what would follow `Basic`.
    let is_login = promise == Promise::Authorization && is_encoded_login(value.text);
    let place = value.start..value.start + value.text.len();
    is_login.then(|| Secret { kind: promise.kind(), place })
}

/// `Bearer` needs no header's name before it.
pub fn find_bearer(text: &str, scheme: Range<usize>, found: &mut Vec<Secret>) {
    found.extend(credential_after(text, scheme.end));
}

fn credential_after(text: &str, scheme_end: usize) -> Option<Secret> {
    let following = after(text, scheme_end, 32);
    let gap = following.len() - skip_blanks(following).len();
    if gap == 0 {
        return None;
    }
    let value =
        Value::at(text, scheme_end + gap).cut(|c| text::is_base64(c) || "-_.~|:%".contains(c));
    let is_secret = looks::is_token(value.text) || is_encoded_login(value.text);
    is_secret.then(|| value.into_secret(text, Promise::Authorization.kind()))
}

/// Whether it is `user:password` in base64.
fn is_encoded_login(value: &str) -> bool {
    let Ok(decoded) = STANDARD_NO_PAD.decode(value.trim_end_matches('=')) else { return false };
    let is_printable = |byte: &u8| (b' '..=b'~').contains(byte);
    decoded.len() >= 6 && decoded.contains(&b':') && decoded.iter().all(is_printable)
}

/// `name` is where the text has the word "cookie".
pub fn find_cookies(text: &str, name: Range<usize>, found: &mut Vec<Secret>) {
    let following = after(text, name.end, LONGEST_COOKIES);
    let cookies = following.trim_start_matches(['"', '\'', '\\', ':', ' ']);
    let mut start = name.end + following.len() - cookies.len();
    for cookie in cookies.split(';') {
        let name = leading(cookie, |c| c.is_ascii_alphanumeric() || " _-.".contains(c));
        if !cookie[name.len()..].starts_with('=') {
            return;
        }
        let value = Value::at(text, start + name.len() + 1).cut(|c| c != ';');
        let name = name.to_ascii_lowercase();
        if LOGIN_COOKIES.iter().any(|part| name.contains(part)) && looks::is_token(value.text) {
            found.push(value.into_secret(text, "cookie"));
        }
        if cookie.contains('\n') {
            return;
        }
        start += cookie.len() + 1;
    }
}
