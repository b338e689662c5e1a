//! The account and the model that Codex's next turn would use.

use serde::Deserialize;

use super::{config, profile, storage};
use crate::harness::{Account, Load, Model, Program};

/// That of Codex's current models, and of any that it does not know.
const WINDOW: u64 = 272_000;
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
    let name = given.or(last.map(str::to_owned)).or_else(|| text(program, "model"));
    let window =
        reported.filter(|_| last.is_none() || name.as_deref() == last).unwrap_or_else(|| {
            let configured = setting(program, "model_context_window")
                .and_then(|window| u64::try_from(window.as_integer()?).ok());
            let whole = configured.or_else(|| listed_window(program, name.as_deref()?));
            whole.unwrap_or(WINDOW).saturating_mul(USABLE_PERCENT) / 100
        });
    Model { name, window, request: Load { images: 500, ..Load::ANY_API } }
}

/// From the list of models that Codex last fetched.
fn listed_window(program: &Program, name: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct List {
        models: Vec<Listed>,
    }
    #[derive(Deserialize)]
    struct Listed {
        slug: String,
        context_window: Option<u64>,
    }

    let bytes = std::fs::read(storage::home(&program.env).join("models_cache.json")).ok()?;
    let list: List = serde_json::from_slice(&bytes).ok()?;
    list.models.into_iter().find(|model| model.slug == name)?.context_window
}
