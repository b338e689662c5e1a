//! Finds the login in `scheme://user:password@host`. A query is a matter for `assignments`.
//!
//! People leave `@` and `/` in a password unescaped, and have a mail address as the user. So a URL
//! parser would not do: it takes the first `/` for the end of the host.

use std::ops::Range;

use super::text::{self, after, before, leading, trailing};
use super::{Secret, looks};

const LONGEST_LOGIN: usize = 400;

/// `slashes` is where the text has `://`.
pub fn find(text: &str, slashes: Range<usize>, found: &mut Vec<Secret>) {
    let start = slashes.end;
    let following = after(text, start, LONGEST_LOGIN);
    let user = leading(following, |c| c.is_ascii_alphanumeric() || "._%+~-@$!".contains(c));
    let has_login = user.contains('@') || following[user.len()..].starts_with(':');
    if !has_login {
        return;
    }
    let url = leading(following, |c| !text::ends_value(c));
    // A token may stand where the user would.
    let first_name = leading(user, |c| c != '@');
    if url.contains('@') && first_name.len() >= 32 && looks::is_token(first_name) {
        found.push(Secret { kind: "access token", place: start..start + first_name.len() });
    }
    let Some(rest) = url[user.len()..].strip_prefix(':') else { return };
    if let Some(password) = password_at_start(rest) {
        let start = start + user.len() + 1;
        found.push(Secret { kind: "password", place: start..start + password.len() });
    }
}

/// `rest` is a URL from after its first colon, where a port or an image's tag may be instead.
fn password_at_start(rest: &str) -> Option<&str> {
    let mut password = None;
    for (at, _) in rest.match_indices('@') {
        let host =
            leading(&rest[at + 1..], |c| c.is_ascii_alphanumeric() || "._-:[]${}".contains(c));
        let after_host = &rest[at + 1 + host.len()..];
        let is_digest = host.starts_with("sha256:") || host.starts_with("sha512:");
        if is_digest {
            break;
        }
        if host.is_empty() && !after_host.starts_with('/') {
            continue;
        }
        password = Some(&rest[..at]);
        // After what is surely a host, any further `@` belongs to the path or to another URL.
        if host.contains(['.', ':']) && !after_host.starts_with('@') {
            break;
        }
    }
    let password = password?;
    let Some((first_part, _)) = password.split_once(['/', '?', '#', ',']) else {
        // GitHub takes the first after a token, and the second is a protocol of CVS.
        let is_keyword = password == "x-oauth-basic" || password.starts_with("pserver:");
        return (looks::may_be_password(password) && !is_keyword).then_some(password);
    };
    let is_port = first_part.len() <= 5 && first_part.chars().all(|c| c.is_ascii_digit());
    let is_generated = looks::has_both_cases(password) && !looks::is_words(password);
    let is_path = (is_port || password.ends_with('/')) && !is_generated;
    (!is_path && looks::is_surely_password(password)).then_some(password)
}

/// Go's MySQL driver takes `user:password@tcp(host)`. `at` is where the text has `@tcp(`.
pub fn find_in_data_source(text: &str, at: Range<usize>, found: &mut Vec<Secret>) {
    let login = trailing(before(text, at.start, LONGEST_LOGIN), |c| !text::ends_value(c));
    let login = login.rsplit("://").next().unwrap_or(login);
    if let Some((_, password)) = login.split_once(':')
        && looks::may_be_password(password)
    {
        found.push(Secret { kind: "password", place: at.start - password.len()..at.start });
    }
}
