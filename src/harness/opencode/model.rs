//! The model that opencode's next turn would use. Its name is `provider/model`.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{config, v2};
use crate::harness::{Load, Model, Program, options};
use crate::platform::environment::Environment;

/// For a model that is neither configured nor listed; this suits most.
const WINDOW: u64 = 200_000;
const PREAMBLE_OF_VERSION_1: u64 = 8000;
const PREAMBLE_OF_VERSION_2: u64 = 4000;

pub fn next(program: &Program, last: Option<&str>) -> Model {
    let settings = config::merged(&program.env);
    let given = options::values(&program.args, &["-m", "--model"]).pop();
    let name = given.or_else(|| last.or(settings["model"].as_str()).map(str::to_owned));
    let window = name.as_deref().and_then(|name| {
        let (provider, model) = name.split_once('/')?;
        (["provider", "providers"]
            .iter()
            .find_map(|key| window_in(&settings[key][provider], model)))
        .or_else(|| window_in(&listed_provider(&program.env, provider)?, model))
    });
    let is_version_2 = v2::is_version(program.version.as_ref());
    let preamble = if is_version_2 { PREAMBLE_OF_VERSION_2 } else { PREAMBLE_OF_VERSION_1 };
    Model {
        name,
        window: window.unwrap_or(WINDOW),
        preamble,
        reserve: 0,
        request: Load::ANY_API,
        is_strict: true,
    }
}

/// Some models take less as input than their whole window. Zero stands for unknown.
fn window_in(provider: &Value, model: &str) -> Option<u64> {
    let limit = |name| provider["models"][model]["limit"][name].as_u64().filter(|&limit| limit > 0);
    limit("input").or(limit("context"))
}

/// From the list of models that opencode last fetched.
fn listed_provider(env: &Environment, name: &str) -> Option<Value> {
    let cached = || env.folder("XDG_CACHE_HOME", ".cache").join("opencode/models.json");
    let path = env.get("OPENCODE_MODELS_PATH").map_or_else(cached, |path| env.cwd.join(path));
    let text = std::fs::read_to_string(path).ok()?;
    let providers: HashMap<&str, &RawValue> = serde_json::from_str(&text).ok()?;
    serde_json::from_str(providers.get(name)?.get()).ok()
}
