//! The layers of Codex's `config.toml`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::json;
use toml_edit::{Document, Item, Value};

use super::{profile, storage};
use crate::harness::{Program, options, project_folders};
use crate::platform::environment::Environment;
use crate::platform::user_file::{UserFile, line_at};
use crate::problem::Problem;

const SYSTEM_FILE: &str = "/etc/codex/config.toml";
pub const PROFILE_SUFFIX: &str = ".config.toml";

pub type Layer = Document<String>;

pub fn user_path(env: &Environment) -> PathBuf {
    storage::home(env).join("config.toml")
}

pub fn project_path(folder: &Path) -> PathBuf {
    folder.join(".codex/config.toml")
}

/// The error quotes no line, since that may hold a secret.
pub fn parse(path: &Path, text: &str) -> Result<Layer> {
    Document::parse(text.to_owned()).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        anyhow!(
            Problem::damaged(format!("{}:{line} is not valid TOML", path.display()))
                .advise("correct it and try again")
        )
    })
}

pub fn load(path: &Path) -> Result<Layer> {
    parse(path, UserFile::read(path)?.text())
}

pub fn profile_path(program: &Program) -> Option<PathBuf> {
    let name = options::values(&program.args, &["-p", "--profile"]).pop()?;
    Some(storage::home(&program.env).join(name + PROFILE_SUFFIX))
}

/// What the user's arguments set, by dotted key, the one that wins last.
pub fn overrides(program: &Program) -> Result<Vec<(String, Value)>> {
    let given = |spellings: &[&str]| options::values(&program.args, spellings).into_iter();
    let mut all = Vec::new();
    for pair in given(&["-c", "--config"]) {
        let (key, value) = pair.split_once('=').context("codex's --config (-c) takes KEY=VALUE")?;
        // As in Codex, what is no TOML is a string.
        let text = || Value::from(value.trim().trim_matches(['"', '\'']));
        all.push((key.trim().to_owned(), value.trim().parse().unwrap_or_else(|_| text())));
    }
    for (flag, is_on) in [("--enable", true), ("--disable", false)] {
        all.extend(given(&[flag]).map(|name| (format!("features.{name}"), is_on.into())));
    }
    all.extend(given(&["-m", "--model"]).map(|model| ("model".to_owned(), model.into())));
    if options::find(&program.args, &["--oss"]).is_some() {
        let named = given(&["--local-provider"]).next_back().map(Value::from);
        let provider =
            named.or(last_for(&all, "oss_provider")).or(in_files(program, "oss_provider")?);
        let provider = provider.context("give codex --local-provider as well as --oss")?;
        all.push(("model_provider".to_owned(), provider));
    }
    Ok(all)
}

/// What the user's arguments set, as nested tables.
pub fn given_settings(program: &Program) -> Result<serde_json::Value> {
    let mut settings = json!({});
    for (key, value) in overrides(program)? {
        let value = serde_json::Value::deserialize(value.into_deserializer())?;
        let nested = key.rsplit('.').fold(value, |inner, name| json!({ name: inner }));
        profile::merge(&mut settings, nested);
    }
    Ok(settings)
}

fn last_for(overrides: &[(String, Value)], key: &str) -> Option<Value> {
    overrides.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.clone())
}

fn in_files(program: &Program, key: &str) -> Result<Option<Value>> {
    let value = |layer: &Layer| {
        let item = key.split('.').try_fold(layer.as_item(), |table, name| table.get(name));
        item.and_then(Item::as_value).cloned()
    };
    Ok(layers(program)?.iter().rev().find_map(value))
}

/// The value that the user's arguments give to a top-level key.
pub fn overridden(program: &Program, key: &str) -> Result<Option<Value>> {
    Ok(last_for(&overrides(program)?, key))
}

/// The value that a dotted key has for this launch.
pub fn effective(program: &Program, key: &str) -> Result<Option<Value>> {
    overridden(program, key)?.map_or_else(|| in_files(program, key), |value| Ok(Some(value)))
}

/// The files that this launch reads, the one that wins last.
pub fn layers(program: &Program) -> Result<Vec<Layer>> {
    let mut layers = vec![load(Path::new(SYSTEM_FILE))?];
    layers.extend(user_layers(program)?);
    layers.extend(project_layers(program)?);
    Ok(layers)
}

fn user_layers(program: &Program) -> Result<Vec<Layer>> {
    let paths = [user_path(&program.env)].into_iter().chain(profile_path(program));
    paths.map(|path| load(&path)).collect()
}

/// Those of the folders that the user trusts.
pub fn project_layers(program: &Program) -> Result<Vec<Layer>> {
    let user = user_layers(program)?;
    let (mut is_trusted, mut layers) = (false, Vec::new());
    for folder in project_folders(&program.env.cwd) {
        is_trusted = trust_level(&user, folder).map_or(is_trusted, |level| level == "trusted");
        if is_trusted {
            layers.push(load(&project_path(folder))?);
        }
    }
    Ok(layers)
}

/// Whether the user has told Codex not to trust the project, which is more than not having said.
pub fn is_distrusted(program: &Program) -> bool {
    let user = user_layers(program).unwrap_or_default();
    let mut folders = project_folders(&program.env.cwd).into_iter().rev();
    folders.find_map(|folder| trust_level(&user, folder)) == Some("untrusted")
}

fn trust_level<'a>(user: &'a [Layer], folder: &Path) -> Option<&'a str> {
    let mut layers = user.iter().rev();
    layers.find_map(|it| it.get("projects")?.get(folder.to_str()?)?.get("trust_level")?.as_str())
}
