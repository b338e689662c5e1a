//! The model that pi's next turn would use. Its name is `provider/model`.

use serde::Deserialize;
use serde_json::Value;

use super::storage;
use crate::harness::jsonl::for_each_batch;
use crate::harness::setup::read_json;
use crate::harness::{Load, Model, Native, Program, options};

/// What pi assumes of a model that names none.
const WINDOW: u64 = 128_000;
const PREAMBLE: u64 = 1700;
/// pi allows an answer what is left of the window less 4096 tokens. The rest is for a short one.
const RESERVE: u64 = 4096 + 512;

pub fn next(program: &Program, last: Option<&str>, reported: Option<u64>) -> Model {
    let setting = |name| storage::setting(&program.env, name);
    let given = |flag| options::values(&program.args, &[flag]).pop();
    let in_full = |provider: Option<String>, model: String| match provider {
        Some(provider) => format!("{provider}/{model}"),
        None => model,
    };
    // It may be a part of a name, and end in a level of thinking.
    let asked = given("--model").map(|model| in_full(given("--provider"), model));
    let is_last = |asked: &String| {
        last.is_some_and(|it| it.contains(asked.split(':').next().unwrap_or(asked)))
    };
    let asked = asked.filter(|asked| !is_last(asked));
    let reported = reported.filter(|_| asked.is_none());
    let default = || Some(in_full(setting("defaultProvider"), setting("defaultModel")?));
    let name = asked.or(last.map(str::to_owned)).or_else(default);
    let window = reported.or_else(|| listed_window(program, name.as_deref()?));
    Model {
        name,
        window: window.unwrap_or(WINDOW),
        preamble: PREAMBLE,
        reserve: RESERVE,
        request: Load::ANY_API,
        is_strict: true,
    }
}

/// The fields of a `model_change` entry.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub provider: String,
    pub model_id: String,
}

/// The one that the user last chose in the session.
pub fn chosen_in(native: &Native) -> Option<Choice> {
    let mut chosen = None;
    let read = for_each_batch(&native.path, |lines| {
        for line in lines.iter().filter(|line| line.text.contains("\"model_change\"")) {
            chosen = serde_json::from_str(&line.text).ok().or(chosen.take());
        }
        true
    });
    read.ok().and(chosen)
}

pub fn is_default(program: &Program, chosen: &Choice) -> bool {
    let is_set_to = |name, value| storage::setting(&program.env, name).as_ref() == Some(value);
    is_set_to("defaultProvider", &chosen.provider) && is_set_to("defaultModel", &chosen.model_id)
}

/// From the user's own models, or else the catalogue that npm has installed with pi.
fn listed_window(program: &Program, name: &str) -> Option<u64> {
    let (provider, id) = name.split_once('/')?;
    let own = read_json(&storage::home(&program.env).join("models.json"));
    let own = &own["providers"][provider];
    let window = |model: &Value| model["contextWindow"].as_u64();
    let defined = own["models"].as_array().into_iter().flatten().find(|model| model["id"] == id);
    let listed = || {
        let file =
            format!("node_modules/@earendil-works/pi-ai/dist/providers/data/{provider}.json");
        let path = program.path.canonicalize().ok()?;
        let apis = read_json(&path.ancestors().map(|it| it.join(&file)).find(|it| it.is_file())?);
        apis.as_object()?.values().find_map(|models| window(&models[format!("chat:{id}")]))
    };
    window(&own["modelOverrides"][id]).or_else(|| defined.map_or_else(listed, window))
}
