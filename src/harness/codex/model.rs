//! The account and the model that Codex's next turn would use.

use serde::Deserialize;

use super::{config, profile, storage};
use crate::harness::{Account, Load, Model, Program, options};

/// That of Codex's current models, and of any that it does not know.
const WINDOW: u64 = 272_000;
const PREAMBLE: u64 = 8000;
/// Codex keeps the rest back, and reports only this share.
const USABLE_PERCENT: u64 = 95;

/// Codex reports a faulty configuration itself.
fn setting(program: &Program, key: &str) -> Option<toml_edit::Value> {
    config::effective(program, key).ok()?
}

fn text(program: &Program, key: &str) -> Option<String> {
    setting(program, key)?.as_str().map(str::to_owned)
}

pub fn account(program: &Program) -> Account {
    let provider = ["model_provider", "openai_base_url"].map(|key| text(program, key));
    Account {
        sessions: storage::home(&program.env).join("sessions"),
        provider: provider.into_iter().flatten().collect(),
    }
}

pub fn next(program: &Program, last: Option<&str>, reported: Option<u64>) -> Model {
    let given = profile::chosen(program, "model");
    let is_strict = is_strict(program, last);
    let name = given.or(last.map(str::to_owned)).or_else(|| text(program, "model"));
    let listed = name.as_deref().and_then(|name| listed(program, name)).unwrap_or_default();
    let set =
        setting(program, "model_context_window").and_then(|set| set.as_integer()?.try_into().ok());
    let usable = |whole: u64| whole.saturating_mul(USABLE_PERCENT) / 100;
    // The setting may be newer than the report.
    let window = (set.map(|set| usable(listed.max_context_window.unwrap_or(set).min(set))))
        .or(reported.filter(|_| last.is_none() || name.as_deref() == last))
        .unwrap_or(usable(listed.context_window.unwrap_or(WINDOW)));
    Model {
        name,
        window,
        preamble: PREAMBLE,
        reserve: 0,
        request: Load { images: 500, ..Load::ANY_API },
        is_strict,
    }
}

/// Whether the model may be another than OpenAI's current ones. Codex offers such a model only
/// plain functions, and its server may take no other kind of call.
pub fn is_strict(program: &Program, last: Option<&str>) -> bool {
    if options::find(&program.args, &["--oss"]).is_some() {
        return true;
    }
    let names = match profile::chosen(program, "model") {
        Some(given) => vec![given],
        // A new thread starts with the configured model, whichever the last one had.
        None => last.map(str::to_owned).into_iter().chain(text(program, "model")).collect(),
    };
    names.iter().any(|name| !is_current_gpt(name))
}

fn is_current_gpt(name: &str) -> bool {
    let generation = name.strip_prefix("gpt-").and_then(|rest| rest.split(['.', '-']).next());
    generation.and_then(|it| it.parse::<u32>().ok()).is_some_and(|generation| generation >= 5)
}

#[derive(Default, Deserialize)]
struct Listed {
    slug: String,
    context_window: Option<u64>,
    max_context_window: Option<u64>,
}

/// From the list of models that Codex last fetched.
fn listed(program: &Program, name: &str) -> Option<Listed> {
    #[derive(Deserialize)]
    struct List {
        models: Vec<Listed>,
    }

    let bytes = std::fs::read(storage::home(&program.env).join("models_cache.json")).ok()?;
    let list: List = serde_json::from_slice(&bytes).ok()?;
    list.models.into_iter().find(|model| model.slug == name)
}
