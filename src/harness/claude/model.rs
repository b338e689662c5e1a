//! The account and the model that Claude Code's next turn would use.

use semver::Version;

use super::{settings, storage};
use crate::harness::{Account, Load, Model, Program, options};

pub const SMALL_WINDOW: u64 = 200_000;
pub const LARGE_WINDOW: u64 = 1_000_000;
const PREAMBLE: u64 = 13_000;
/// After a model's name, this asks for the large window.
pub const LARGE_SUFFIX: &str = "[1m]";
const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const CLOUDS: [&str; 3] =
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];
const API_KEYS: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
const ALIASES: [&str; 7] = ["default", "best", "opusplan", "opus", "sonnet", "haiku", "fable"];

pub fn account(program: &Program) -> Account {
    let settings = settings::Layers::of(&program.env, &program.args);
    let mut provider: Vec<String> = settings.variable(BASE_URL).into_iter().collect();
    // Only that there is a key counts: it puts the API in a subscription's place.
    let switches = CLOUDS.into_iter().chain(API_KEYS);
    provider.extend(switches.filter(|name| settings.is_on(name)).map(str::to_owned));
    Account { sessions: storage::home(&program.env).join("projects"), provider }
}

/// Whether no setting puts the API in a subscription's place. The stored login may still do that.
pub fn is_on_subscription(settings: &settings::Layers) -> bool {
    settings.text("apiKeyHelper").is_none()
        && !CLOUDS.into_iter().chain(API_KEYS).any(|name| settings.is_on(name))
}

/// A session resumes with its last model, unless the arguments name another.
pub fn next(program: &Program, last: Option<&str>, reported: Option<u64>) -> Model {
    let settings = settings::Layers::of(&program.env, &program.args);
    let given = options::values(&program.args, &["--model"]).pop();
    let configured = given.clone().or_else(|| settings.variable("ANTHROPIC_MODEL"));
    let configured = configured.or_else(|| settings.text("model")).map(|name| name.to_lowercase());
    let is_last =
        |name: &str| last.is_some_and(|last| last.contains(name.trim_end_matches(LARGE_SUFFIX)));
    let last = last.filter(|_| given.is_none() || configured.as_deref().is_some_and(is_last));
    let name = last.map(str::to_owned).or(configured.clone());
    // A new native session starts with the configured model, whichever the last one had.
    let is_anothers = name.iter().chain(&configured).any(|name| !is_anthropics(name));
    let is_strict = is_anothers && settings.variable(BASE_URL).is_some();
    // Older versions record a model's name without the suffix.
    let asks_for_large = configured.is_some_and(|configured| {
        configured.ends_with(LARGE_SUFFIX) && (last.is_none() || is_last(&configured))
    });
    let window = match reported.filter(|_| given.is_none() || last.is_some()) {
        _ if settings.is_on("CLAUDE_CODE_DISABLE_1M_CONTEXT") => SMALL_WINDOW,
        _ if asks_for_large => LARGE_WINDOW,
        Some(window) => window,
        None => window_by_name(name.as_deref(), &settings, program.version.as_ref()),
    };
    // Claude itself leaves out the oldest of too many images.
    let request = Load { images: u64::MAX, items: 100_000, ..Load::ANY_API };
    Model { name, window, preamble: PREAMBLE, reserve: 0, request, is_strict }
}

fn is_anthropics(name: &str) -> bool {
    name.contains("claude") || ALIASES.contains(&name.trim_end_matches(LARGE_SUFFIX))
}

fn window_by_name(
    name: Option<&str>,
    settings: &settings::Layers,
    version: Option<&Version>,
) -> u64 {
    let is_cloud = CLOUDS.iter().any(|name| settings.is_on(name));
    let is_recent = version.is_none_or(|version| *version >= Version::new(2, 1, 358));
    let is_large = match name {
        Some(name) if name.ends_with(LARGE_SUFFIX) => true,
        _ if is_cloud => false,
        None => true,
        Some(name) if ALIASES.contains(&name) => is_recent,
        Some(name) if name.contains("claude-") => {
            let numbers = name.split('-').filter_map(|part| part.parse().ok());
            let generation: Vec<u8> = numbers.collect();
            let first: &[u8] = if name.contains("opus") { &[4, 7] } else { &[5] };
            *generation >= *first && (is_recent || settings.variable(BASE_URL).is_none())
        }
        Some(_) => {
            let given = settings.variable("CLAUDE_CODE_MAX_CONTEXT_TOKENS");
            return given.and_then(|tokens| tokens.parse().ok()).unwrap_or(SMALL_WINDOW);
        }
    };
    if is_large { LARGE_WINDOW } else { SMALL_WINDOW }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::environment::Environment;

    #[test]
    fn the_window_follows_the_model() {
        let folder = tempfile::TempDir::new().unwrap();
        let small = r#"--settings {"env":{"CLAUDE_CODE_DISABLE_1M_CONTEXT":"1"}}"#;
        for (args, last, reported, window) in [
            ("", None, None, LARGE_WINDOW),
            ("", Some("claude-opus-4-6"), None, SMALL_WINDOW),
            ("", Some("claude-opus-4-6"), Some(LARGE_WINDOW), LARGE_WINDOW),
            ("", Some("claude-opus-4-6[1m]"), None, LARGE_WINDOW),
            ("", Some("claude-opus-4-7"), None, LARGE_WINDOW),
            ("", Some("claude-opus-4-20250514"), None, SMALL_WINDOW),
            ("", Some("claude-sonnet-5"), Some(SMALL_WINDOW), SMALL_WINDOW),
            ("", Some("claude-haiku-4-5-20251001"), None, SMALL_WINDOW),
            ("", Some("another-makers"), None, SMALL_WINDOW),
            ("--model sonnet[1m]", Some("claude-sonnet-4-5"), None, LARGE_WINDOW),
            ("--model claude-haiku-4-5", Some("claude-opus-5"), Some(LARGE_WINDOW), SMALL_WINDOW),
            (r#"--settings {"model":"opus[1m]"}"#, Some("claude-haiku-4-5"), None, SMALL_WINDOW),
            (small, None, None, SMALL_WINDOW),
        ] {
            let program = Program {
                path: "claude".into(),
                version: None,
                features: Vec::new(),
                has_moved: false,
                lent_file: None,
                cleanup: None,
                args: args.split_whitespace().map(str::to_owned).collect(),
                env: Environment::cleared(folder.path(), folder.path()),
            };
            assert_eq!(next(&program, last, reported).window, window, "{args} {last:?}");
        }
    }
}
