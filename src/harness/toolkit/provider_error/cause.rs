//! Judges the parts of an error.
//!
//! A status alone misleads: providers send spent credit, a wrong key, a full window and a refusal
//! by policy all as 400. So words that can mean only one thing outrank the status, and words that
//! merely stand for a status count only if there is none. The patterns see [`plain_words`], and so
//! match a sentence, a code and an exception's name alike.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::ProviderError;
use super::parts::Parts;
use super::words::{pattern, plain_words};
use crate::harness::Cause;

/// Words that decide the cause whatever the status is. The first pattern that matches wins.
const TELLING: [(Cause, &str); 5] = [
    (
        Cause::Blocked,
        r"\b(?:account|organi[sz]ation|workspace|project|key)\ (?:\w+\ ){0,3}
            (?:disabled|deactivated|suspended|banned|revoked|terminated|on\ hold)
        | (?:disabled|deactivated|suspended)\ (?:account|organi[sz]ation|workspace)
        | (?:invalid|incorrect|missing|expired|\bno)\ (?:x\ )?api\ key
        | api\ key\ (?:is\ )?(?:not\ valid|invalid|expired|missing|not\ found)
        | (?:location|country|region|territory)\ (?:is\ )?not\ supported | unsupported\ country",
    ),
    (
        Cause::UsageLimit,
        r"(?:usage|spend|spending|credit|budget|billing|plan|tier|hard)\ ?(?:limit|cap\b)
        | (?:hourly|daily|weekly|monthly|today's)\ (?:\w+\ ){0,4}(?:limit|quota|allowance)
        | (?:insufficient|out\ of|not\ enough|\bno|exceeded|exhausted|reached|used\ up|used\ all)
            \ (?:\w+\ ){0,3}(?:quota|credits?|balance|funds|budget|allowance|extra\ usage)\b
        | \b(?:quota|credits?|balance|funds|budget|allowance)\ (?:\w+\ ){0,3}
            (?:exceeded|exhausted|depleted|reached|insufficient|too\ low|used\ up|error)
        | extra\ usage | usage\ not\ included | out\ of\ usage | limit\ exhausted
        | billing\ (?:error|not|is\ not) | payment\ (?:required|method) | arrearage
        | (?:plan|package|subscription|trial)\ (?:has\ |is\ )?expired
        | 余额不足 | 使用上限",
    ),
    (
        Cause::TooLong,
        r"context\ (?:length|window|size|limit|overflow)
        | \b(?:prompt|input|request|payload|body|context|conversation|history|session|messages)
            \ (?:\w+\ ){0,2}too\ (?:long|large|big)
        | \b(?:prompt|input|request|body|token\ count)\b .{0,60} exceed(?:s|ed)?\ (?:the\ )?(?:configured\ )?
            (?:max(?:imum)?\ (?:allowed\ )?(?:length|size|input|number\ of\ tokens)|limit\ of\ \d+|\d+\ bytes)
        | max(?:imum)?\ (?:prompt|input)\ (?:length|tokens) | range\ of\ input\ length
        | too\ many\ (?:input\ |total\ text\ )?(?:tokens|bytes) | more\ than\ max\ tokens
        | exceeded\ (?:\w+\ )?token\ limit | token\ limit\ exceeded | inputs`\ tokens\ \+
        | reduce\ the\ length\ of | prompt\ ?超长",
    ),
    (
        Cause::Policy,
        r"(?:content|usage|safety|use|cyber|bio)\ (?:management\ |filtering\ )?polic(?:y|ies)
        | \bviolat\w+\ (?:\w+\ ){0,4}(?:terms|polic|guidelines) | acceptable\ use
        | policy\ ?violation | content\ filter | moderation | guardrail\ intervened | \bflagged\b
        | safety\ (?:system|filter|reason|check) | prohibited\ content | prompt\ blocked
        | (?:unsafe|sensitive|inappropriate)\ content | data\ inspection\ failed
        | content\ exists\ risk | model\ refused
        | (?m:(?:^|with:\ |reason:\ |\.)(?:image\ )?(?:refusal|safety|sensitive|recitation|blocklist|spii)\)?$)",
    ),
    // A local server answers with 500 when its model's template refuses the history.
    (Cause::Request, r"\bjinja\b | chat\ template | roles\ must\ alternate"),
];
/// What stands for a status where a harness or a stream has dropped it.
const IN_PLACE_OF_STATUS: [(u64, &str); 4] = [
    (
        429,
        r"rate\ ?limit | too\ many\ requests | throttl | resource\ exhausted | slow\ down
        | rate\ increased | too\ many\ tokens .* wait",
    ),
    (
        401,
        r"unauthori[sz]ed | unauthenticated | authenticat | forbidden | credentials | /login
        | (?:access|permission)\ (?:denied|blocked|error) | (?:sign|log)(?:ging|ing)?\ in\b
        | token\ (?:\w+\ ){0,5}(?:expired|invalid|revoked) | (?:invalid|expired)\ (?:token|grant)
        | missing\ environment\ variable",
    ),
    (
        503,
        r"overloaded | unavailable | server\ (?:error|exception) | internal\ (?:server|error) | capacity
        | connect | network | socket | fetch\ failed | timed\ out | timeout | terminated
        | reading\ the\ server\ response",
    ),
    (
        400,
        r"invalid\ (?:request|argument|value|param|type|schema|encrypted|prompt|') | bad\ request
        | validation\ (?:error|exception) | not\ supported | unsupported | \bmust\  | not\ found
        | no\ tool\ \w+\ found | encrypted\ content | without\ its\ required | does\ not\ exist",
    ),
];
/// The wordings in which an error gives the model's window, with `N` for the number of tokens.
const WINDOWS: [&str; 8] = [
    r"limit\ of\ N\ tokens",
    r"\bn\ ctx\W+N",
    r"context\ (?:length|size|window|limit)\ (?:is\ |of\ |only\ )*\(?N",
    r"N\ maximum\ context",
    r"(?:tokens|\d)\ >\ N",
    r"max(?:imum)?\ (?:allowed\ )?(?:prompt|input|number\ of)\ (?:length|tokens)\ (?:is\ |of\ |allowed\ )?\(?N",
    r"token(?:s|\ count)?\ (?:of\ \d+\ exceeds\ the\ |\()?limit(?:\ of|:)?\ N",
    r"(?:length\ should\ be\ \[1,|tokens`\ must\ be\ <=)\ N",
];
/// A smaller or larger number counts something else.
const PLAUSIBLE_WINDOWS: std::ops::RangeInclusive<u64> = 256..=20_000_000;

static TELLING_WORDS: LazyLock<[(Cause, Regex); 5]> =
    LazyLock::new(|| TELLING.map(|(cause, words)| (cause, pattern(words))));
static STATUS_WORDS: LazyLock<[(u64, Regex); 4]> =
    LazyLock::new(|| IN_PLACE_OF_STATUS.map(|(status, words)| (status, pattern(words))));
static WINDOW_WORDS: LazyLock<[Regex; 8]> =
    LazyLock::new(|| WINDOWS.map(|words| pattern(&words.replace('N', r"(\d+(?:,\d{3})*)"))));
static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?: ^ | \)\.\  | \b(?:error|exception|unknown|status|code|http|rejected|failed|returned) [\ :=(\[]+ )
          ([45]\d\d) (?: [\s:)\],] | \.?$ | \.\s )",
    )
});
/// Matches a reference to a place in the history, such as `messages.3.content` or `input[5].name`.
static PLACE_IN_HISTORY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:messages|input|contents)(?:\.\d+\.|\[\d+\])"));
/// Links name limits and policies that the error need not be about.
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"https?://\S+"));

pub fn of(error: &ProviderError, parts: &Parts) -> Cause {
    let words = plain_words(&LINK.replace_all(&parts.words, ""));
    let status = status(error, parts, &words);
    let implied = STATUS_WORDS
        .iter()
        .find(|(_, wording)| wording.is_match(&words))
        .map(|(status, _)| *status);
    let by_status = status.or(implied).map(Cause::of_status);

    // Limits come first: a limit on tokens per minute is worded like a full window, and opencode
    // even names Bedrock's limit a full window.
    if error.named == Some(Cause::UsageLimit) || by_status == Some(Cause::UsageLimit) {
        // One request that is over a minute's allowance never passes, however long it waits.
        let never_fits = words.contains("request too large for");
        return if never_fits { Cause::TooLong } else { Cause::UsageLimit };
    }
    if let Some(exact @ (Cause::TooLong | Cause::Policy | Cause::Request)) = error.named {
        return exact;
    }
    // An error that points into the history quotes it, and a tool there may be named after a quota
    // or a key. Such words then say nothing about the account.
    let is_of_history = PLACE_IN_HISTORY.is_match(&words);
    for (cause, telling) in TELLING_WORDS.iter() {
        let is_of_account = matches!(cause, Cause::Blocked | Cause::UsageLimit);
        if !(is_of_history && is_of_account) && telling.is_match(&words) {
            return *cause;
        }
    }
    // Only the code counts. In a sentence, "invalid prompt" may also report a malformed history.
    if parts.words.contains("invalid_prompt") {
        return Cause::Policy;
    }
    match error.named {
        Some(Cause::Blocked) => Cause::Blocked,
        // A status outranks the harness's name for the error, because Codex calls any status that it
        // does not know a failed connection.
        Some(named) if status.is_none() => named,
        _ => by_status.unwrap_or(error.otherwise),
    }
}

/// The HTTP status that says most about the error. A status below 300 is ignored, because a stream
/// that fails has begun with 200. A status that only says "bad request" yields to any other,
/// because a gateway may send 400 around its upstream's status.
fn status(error: &ProviderError, parts: &Parts, words: &str) -> Option<u64> {
    let in_words = || STATUS.captures(words)?[1].parse().ok();
    let outer = error.status.filter(|&status| status >= 300).or_else(in_words);
    let inner = parts
        .fields
        .iter()
        .filter(|field| field.has_word("code") || field.has_word("status"))
        .filter_map(|field| field.value.parse().ok())
        .filter(|status| (400..600).contains(status));
    let all: Vec<u64> = outer.into_iter().chain(inner).collect();
    let telling = all.iter().find(|&&status| Cause::of_status(status) != Cause::Request);
    telling.or(all.first()).copied()
}

/// The model's window in tokens, from an error that says it is full.
pub fn window(parts: &Parts) -> Option<u64> {
    let is_window = |name: &str| name == "n ctx" || name.contains("context length");
    let in_fields = parts.fields.iter().filter(|field| is_window(&field.name));
    let words = plain_words(&parts.words);
    let in_words = WINDOW_WORDS.iter().filter_map(|form| form.captures(&words));
    let numbers = in_fields
        .map(|field| field.value.clone())
        .chain(in_words.map(|found| found[1].replace(',', "")));
    numbers
        .filter_map(|number| number.parse().ok())
        .find(|tokens| PLAUSIBLE_WINDOWS.contains(tokens))
}
