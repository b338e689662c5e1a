//! `--profile` for the app server, which has no such option, and the provider that a thread is
//! bound to.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::config::{self, PROFILE_SUFFIX};
use super::records::Meta;
use super::storage;
use crate::harness::{Native, Program, entries};

const PROVIDER: &str = "model_provider";
const DEFAULT_PROVIDER: &str = "openai";
const PROVIDERS: &str = "model_providers";
/// How the keys end whose values are paths.
const OF_PATHS: [&str; 5] = ["_file", "_json", "_dir", "_home", "_path"];

/// The profile's settings with the arguments' over them, if there is a profile.
pub fn settings(program: &Program) -> Result<Option<Value>> {
    let Some(path) = config::profile_path(program) else { return Ok(None) };
    let mut settings: Map<String, Value> = toml_edit::de::from_document(config::load(&path)?)?;
    // Given like this they would outrank a project's, which may set anything but the provider.
    for project in config::project_layers(program)? {
        let is_outranked = |key: &str| key != PROVIDER && project.contains_value(key);
        settings.retain(|key, value| value.is_object() || !is_outranked(key));
    }
    let mut settings = Value::Object(settings);
    anchor_paths(&mut settings, &storage::home(&program.env));
    merge(&mut settings, config::given_settings(program)?);
    Ok(Some(settings))
}

/// In a file, a relative path starts from that file's folder.
fn anchor_paths(settings: &mut Value, folder: &Path) {
    for (key, value) in settings.as_object_mut().into_iter().flatten() {
        let is_path = OF_PATHS.iter().any(|ending| key.ends_with(ending));
        match value.as_str() {
            Some(path) if is_path && !path.starts_with('~') => {
                *value = folder.join(path).to_string_lossy().into();
            }
            _ => anchor_paths(value, folder),
        }
    }
}

pub fn merge(settings: &mut Value, over: Value) {
    match (settings, over) {
        (Value::Object(settings), Value::Object(over)) => {
            for (key, value) in over {
                merge(settings.entry(key).or_insert(Value::Null), value);
            }
        }
        (setting, over) => *setting = over,
    }
}

/// What the arguments or their profile set a key to. Only that outranks a thread's own choice.
pub fn chosen(program: &Program, key: &str) -> Option<String> {
    match settings(program).ok()? {
        Some(settings) => settings[key].as_str().map(str::to_owned),
        None => config::overridden(program, key).ok()??.as_str().map(str::to_owned),
    }
}

/// A thread keeps its provider. Codex resumes it neither with arguments that name another, nor
/// without the profile that defines it.
pub fn misfit(program: &Program, native: &Native) -> Option<String> {
    let own = Meta::of_file(&native.path)?.model_provider?;
    if let Some(named) = chosen(program, PROVIDER) {
        return (named != own).then(|| format!("its provider is {own}, and not {named}"));
    }
    let defines =
        |layer: config::Layer| layer.get(PROVIDERS).is_some_and(|all| all.get(&own).is_some());
    let is_profile = |path: &Path| path.to_string_lossy().ends_with(PROFILE_SUFFIX);
    let mut profiles = entries(storage::home(&program.env)).filter(|path| is_profile(path));
    let is_lost = !config::layers(program).ok()?.into_iter().any(defines)
        && profiles.any(|path| config::load(&path).is_ok_and(defines));
    if is_lost {
        return Some(format!("its provider, {own}, belongs to a profile that is not in use"));
    }
    replaced_provider(program, native)
}

/// Says so if the user's configuration has named another provider since the thread was made. Codex
/// would refuse a headless turn, and its interface would go on with the provider that they have left.
pub fn replaced_provider(program: &Program, native: &Native) -> Option<String> {
    let meta = Meta::of_file(&native.path)?;
    let configured = config::effective(program, PROVIDER).ok()?;
    let configured = configured.as_ref().and_then(|it| it.as_str()).unwrap_or(DEFAULT_PROVIDER);
    let own = meta.model_provider.filter(|own| own != configured)?;
    // A thread that is newer than the configuration has its provider from a layer that is not read here.
    let changed_at = config::user_path(&program.env).metadata().ok()?.modified().ok()?;
    let made_at = native.path.metadata().ok()?.created().ok()?;
    (made_at < changed_at).then(|| format!("its provider is {own}, and not {configured}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::platform::environment::Environment;
    use crate::platform::private;

    #[test]
    fn the_project_and_the_arguments_outrank_the_profile() {
        let home = tempfile::TempDir::new().unwrap();
        let env = Environment::cleared(home.path(), &home.path().join("project"));
        let profile = format!(
            "model = 'a'\nmodel_provider = 'w'\npersonality = 'x'\nmodel_instructions_file = 'i.md'\n\
             features.one = true\nprojects.'{}'.trust_level = 'trusted'",
            env.cwd.display()
        );
        private::replace(&storage::home(&env).join("work.config.toml"), &profile).unwrap();
        private::replace(
            &config::project_path(&env.cwd),
            "personality = 'y'\nmodel_provider = 'z'",
        )
        .unwrap();
        let args = ["-pwork", "-mb", "--disable=two"].map(String::from).into();
        let program = Program::new("codex".into(), args, env);
        let mut settings = settings(&program).unwrap().unwrap();
        settings.as_object_mut().unwrap().remove("projects");
        let expected = json!({ "model": "b", "model_provider": "w",
            "model_instructions_file": home.path().join(".codex/i.md"),
            "features": { "one": true, "two": false } });
        assert_eq!(settings, expected);
        let program = Program { args: vec!["-pwork".to_owned()], ..program };
        let next = super::super::model::next(&program, Some("the thread's"), None);
        assert_eq!(next.name.as_deref(), Some("a"));
    }
}
