//! Masks what is surely a credential. It is a net, and no guarantee.
//!
//! The scanners on crates.io guess by entropy too, which would mask hashes, or need a C++ library.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex_lite::Regex;
use serde_json::Value;

use crate::conversation::{Event, Tool};

const ADVICE: &str = "[tandem] A credential was withheld above. Its mask is not its value: never write \
                      the mask into a file or a command.";
/// A rule looks no further than this from its start.
const REACH: usize = 16 << 10;

struct Rule {
    kind: &'static str,
    /// These find a candidate at the speed of a search.
    starts: &'static [&'static str],
    /// For the text from that start on. Its first group, if it has one, is the secret.
    pattern: &'static str,
}

const fn rule(kind: &'static str, starts: &'static [&'static str], pattern: &'static str) -> Rule {
    Rule { kind, starts, pattern }
}

const PASSWORD: &str = "password";
const AUTHORIZATION: &str = "authorization token";

const RULES: [Rule; 15] = [
    rule(
        "API key",
        &["sk-"],
        r"sk-(?:(?:ant|proj|svcacct|admin|or|None)-[\w-]{20,}|[A-Za-z0-9]{32,})",
    ),
    rule("API key", &["xai-", "gsk_", "pplx-"], r"[a-z]+[-_][A-Za-z0-9]{40,}"),
    rule("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], r"gh._[A-Za-z0-9]{30,}"),
    rule("GitHub token", &["github_pat_"], r"github_pat_\w{30,}"),
    rule("GitLab token", &["glpat-"], r"glpat-[\w.-]{19,}[\w-]"),
    rule("AWS key", &["AKIA", "ASIA"], r"A[KS]IA[A-Z0-9]{16}\b"),
    rule(
        "AWS key",
        &["ecret_access_key", "ECRET_ACCESS_KEY", "ecretAccessKey"],
        r#"\w+["'\\]*\s*[=:]\s*["'\\]*([A-Za-z0-9+/]{40})(?:[^\w+/]|$)"#,
    ),
    rule(
        "Google key",
        &["AIza", "GOCSPX-", "ya29."],
        r"AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w.-]{40,}[\w-]",
    ),
    rule("Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xapp-"], r"\w+-\d[\w-]{18,}"),
    rule(
        "Stripe key",
        &["sk_live_", "rk_live_", "sk_test_", "whsec_"],
        r"(?:.k_\w{4}|whsec)_[A-Za-z0-9]{20,}",
    ),
    rule(
        "access token",
        &["npm_", "hf_", "shpat_", "dop_v1_"],
        r"(?:npm|hf|shpat|dop_v1)_[A-Za-z0-9]{32,}\b",
    ),
    rule("access token", &["pypi-AgE", "SG."], r"pypi-AgE[\w-]{50,}|SG\.[\w-]{22}\.[\w-]{43}"),
    rule(
        AUTHORIZATION,
        &["Bearer ", "bearer ", "BEARER ", "ion: Basic "],
        r"(?:\w+|ion: Basic) +([\w.~+/-]{15,}[\w+/-]=*)",
    ),
    rule(PASSWORD, &["://"], r#"://[\w.%+~-]*:([^\s/@"'`<>\\]+)@[\w\[]"#),
    // Each line of a key may have a number, a diff's sign or quotes around it.
    rule(
        "private key",
        &["PRIVATE KEY"],
        r"PRIVATE KEY(?: BLOCK)?-----(?:\W|\d|\\[nr]|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*?([A-Za-z0-9+/]{40,}=*(?:(?:[^A-Za-z/]|\\[nr]){1,40}?[A-Za-z0-9+/]{40,}=*)*(?:[^-]{0,120}?(?:-----END))?)",
    ),
];

/// `None` only if the automaton could not be built, which a test rules out.
static STARTS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let starts = RULES.iter().flat_map(|rule| rule.starts);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(starts).ok()
});

/// Compiled when it is first needed: most runs meet no candidate.
fn pattern(index: usize) -> Option<&'static Regex> {
    static COMPILED: [OnceLock<Option<Regex>>; RULES.len()] =
        [const { OnceLock::new() }; RULES.len()];
    COMPILED[index]
        .get_or_init(|| Regex::new(&format!("^(?:{})", RULES[index].pattern)).ok())
        .as_ref()
}

/// Documentation and code have these where a secret would be.
fn is_stand_in(kind: &str, secret: &str) -> bool {
    let words = ["pass", "pwd", "secret", "token", "xxx", "your", "example", "redacted"];
    let has_digit = secret.contains(|c: char| c.is_ascii_digit());
    let is_word = || !has_digit && words.iter().any(|word| secret.to_lowercase().starts_with(word));
    match kind {
        PASSWORD => {
            secret.len() < 4
                || secret.starts_with(['$', '*', '[', '('])
                || secret.contains(['{', '…'])
                || secret.starts_with("%(")
                || (is_word() && secret.len() <= "password".len())
        }
        AUTHORIZATION => !has_digit && (secret.contains(['_', '-', '.']) || secret.len() < 24),
        _ => false,
    }
}

/// The last letter of an escape, such as a colour's, does not join what follows it.
fn ends_in_word(text: &str) -> bool {
    let Some(stem) = text.strip_suffix(|c: char| c.is_ascii_alphanumeric()) else { return false };
    let is_csi = text.ends_with(['m', 'K'])
        && stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == ';').ends_with('[');
    !is_csi
        && !["\\n", "\\t", "\\r", "%3D", "%3A", "%20", "%22"]
            .iter()
            .any(|escape| text.ends_with(escape))
}

/// The kind and the place of the secret that a candidate at `start` has, if it is one.
fn confirm(text: &str, start: usize, number: usize) -> Option<(&'static str, Range<usize>)> {
    let mut of_each =
        RULES.iter().enumerate().flat_map(|(at, rule)| rule.starts.iter().map(move |_| at));
    let (index, before) = (of_each.nth(number)?, &text[..start]);
    let rest = &text[start..text.floor_char_boundary(start + REACH)];
    // Nearly every URL is spared the pattern.
    let authority = || rest[3..].split(['/', ' ', '\n', '"']).next().unwrap_or_default();
    if RULES[index].kind == PASSWORD && !authority().contains('@') {
        return None;
    }
    let pattern = pattern(index)?;
    if ends_in_word(before) && pattern.captures_len() == 1 {
        return None;
    }
    let secret = pattern.captures(rest)?.iter().flatten().last()?;
    let value = secret.as_str().strip_suffix("-----END").unwrap_or(secret.as_str());
    let start = start + secret.start();
    (!is_stand_in(RULES[index].kind, value))
        .then_some((RULES[index].kind, start..start + value.len()))
}

/// Returns how many it has masked.
fn mask(text: &mut String) -> u64 {
    let (mut masked, mut done, mut count) = (String::new(), 0, 0);
    for candidate in STARTS.iter().flat_map(|starts| starts.find_iter(text.as_str())) {
        if candidate.start() >= done
            && let Some((kind, place)) =
                confirm(text, candidate.start(), candidate.pattern().as_usize())
        {
            masked += &text[done..place.start];
            masked += &format!("[tandem: {kind} withheld]");
            (done, count) = (place.end, count + 1);
        }
    }
    if count > 0 {
        *text = masked + &text[done..];
    }
    count
}

fn mask_value(value: &mut Value) -> u64 {
    match value {
        Value::String(text) => mask(text),
        Value::Array(items) => items.iter_mut().map(mask_value).sum(),
        Value::Object(fields) => {
            fields.iter_mut().map(|(name, value)| mask_value(value) + mask_field(name, value)).sum()
        }
        _ => 0,
    }
}

/// Some credentials are known only by the name before them.
fn mask_field(name: &str, value: &mut Value) -> u64 {
    let Some(text) = value.as_str().filter(|it| it.len() < REACH) else { return 0 };
    let label = format!("{name}: ");
    let mut both = format!("{label}{text}");
    let count = mask(&mut both);
    let Some(masked) = both.strip_prefix(&label).filter(|_| count > 0) else { return 0 };
    *value = masked.into();
    count
}

/// A key spans lines, so they are masked as one text.
fn mask_lines(lines: &mut Vec<String>) -> u64 {
    let mut text = lines.join("\n");
    let count = mask(&mut text);
    if count > 0 {
        // The mask of a key may have taken the sign of its line.
        let signed = |line: &str| {
            if line.starts_with([' ', '+', '-']) { line.to_owned() } else { format!("+{line}") }
        };
        *lines = text.split('\n').map(signed).collect();
    }
    count
}

/// Masks its text, and a call's arguments too, and returns how many credentials those had.
pub fn mask_event(event: &mut Event) -> u64 {
    let in_call = match event {
        Event::Tool(used) => match &mut used.tool {
            Tool::Shell { command: text, .. }
            | Tool::Read { path: text, .. }
            | Tool::Write { content: text, .. } => mask(text),
            Tool::Edit { hunks, .. } => {
                hunks.iter_mut().map(|hunk| mask_lines(&mut hunk.lines)).sum()
            }
            Tool::Plan { steps } => steps.iter_mut().map(|step| mask(&mut step.text)).sum(),
            Tool::Other { input, .. } => mask_value(input),
            Tool::Delete { .. } => 0,
        },
        _ => 0,
    };
    let count = in_call + mask(&mut event.message_mut().text);
    if count > 0 {
        event.message_mut().add_line(ADVICE);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(text: &str) -> String {
        let mut text = text.to_owned();
        mask(&mut text);
        text
    }

    #[test]
    fn an_argument_is_known_by_its_name() {
        let random = "q7Zk2".repeat(8);
        let mut input = serde_json::json!({ "headers": { "Authorization": format!("Basic {random}") }, "aws_secret_access_key": random });
        assert_eq!((mask_value(&mut input), input.to_string().contains("q7")), (2, false));
        assert_eq!(mask_value(&mut input), 0);
    }

    #[test]
    fn every_rule_compiles() {
        assert!(STARTS.is_some() && (0..RULES.len()).all(|index| pattern(index).is_some()));
    }

    #[test]
    fn a_token_is_masked_wherever_it_stands_and_only_once() {
        let random = "q7Zk2".repeat(8);
        for token in [
            format!("sk-ant-api03-{random}_-AA"),
            format!("sk-proj-{random}"),
            format!("sk-{random}"),
            format!("ghp_{random}"),
            format!("github_pat_11_{random}"),
            format!("xoxb-12345-{random}"),
            format!("sk_live_{random}"),
            format!("AIza{}", &random[..35]),
            format!("AKIA{}", "Q7".repeat(8)),
        ] {
            for (before, after) in [
                ("", ""),
                ("KEY=", "\r\n"),
                ("é\"", "\","),
                ("a\\n", " b"),
                ("\x1b[01;31m\x1b[K", "\x1b[m"),
                ("key%3D", "&"),
            ] {
                let once = masked(&format!("{before}{token}{after}"));
                assert!(once.starts_with(&format!("{before}[tandem: ")), "{once}");
                assert!(once.ends_with(&format!(" withheld]{after}")), "{once}");
                assert_eq!(masked(&once), once);
            }
        }
        assert_eq!(
            masked("postgres://app:hunter2@db/x"),
            "postgres://app:[tandem: password withheld]@db/x"
        );
        assert!(!masked(&format!("Authorization: Bearer {random}")).contains("q7"));
        assert!(!masked(&format!("AWS_SECRET_ACCESS_KEY={random}\n")).contains("q7"));
    }

    #[test]
    fn a_private_key_is_masked_as_a_file_a_diff_a_listing_or_a_string_and_when_cut_short() {
        let line = "MIIq7Zk+/".repeat(7);
        let (begin, end) =
            (["-----BEGIN", "PRIVATE KEY-----"].join(" "), "-----END PRIVATE KEY-----");
        for between in ["\n", "\r\n", "\n+", "\n    12\t", "\\n"] {
            let whole = [&*begin, &line, &line, "q7Zk==", end, "after"].join(between);
            assert!(
                masked(&whole).ends_with(&format!("withheld]{end}{between}after")),
                "{}",
                masked(&whole)
            );
            assert!(!masked(&whole).contains("q7Z"));
            assert!(
                masked(&[&*begin, &line, &line, "after"].join(between))
                    .ends_with(&format!("withheld]{between}after"))
            );
        }
    }

    #[test]
    fn hashes_ids_and_ordinary_code_stay_as_they_are() {
        for text in [
            "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
            "0193b0c4-7e2a-7c3d-9f00-5b1e2d3c4a5f task-0123456789abcdef0123456789abcdef0123",
            "sk-fading-circle-item-with-a-long-name npm_config_ignore_scripts hf_hub_download",
            "https://example.com:8080/a@b ssh://git@host postgres://user:password@host redis://:${PASS}@host",
            "Bearer authentication, Bearer YOUR_ACCESS_TOKEN_HERE, `Bearer ${token}`",
            "if text.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parse(text) }",
            "data:image/png;base64,iVBORw0KGgoAKIAQ7Q7Q7Q7Q7Q7Q7Q7/AAAANSUhEUg==",
        ] {
            assert_eq!(masked(text), text);
        }
    }
}
