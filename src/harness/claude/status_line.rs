//! Claude Code tells only its status line command of its limits. tandem puts its reporter in front
//! of the user's own command, for one launch.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::model::LARGE_SUFFIX;
use super::settings::{self, OPTION as SETTINGS, read};
use crate::conversation::Key;
use crate::harness::{LimitWindow, StatusReport, options};
use crate::platform::environment::Environment;
use crate::platform::private;

/// The user's arguments with the status line added, unless that could change what they mean.
pub fn with_reporter(
    env: &Environment,
    args: &[String],
    reporter: &[String],
) -> Option<Vec<String>> {
    let reporter = shlex::try_join(reporter.iter().map(String::as_str)).ok()?;
    let given = options::values(args, &[SETTINGS]).pop();
    let file = given.as_ref().and_then(|given| settings::named_file(env, given));
    let mut settings = match (&file, &given) {
        (Some(file), _) => read(file).filter(|settings| !depends_on_place(settings))?,
        (None, Some(inline)) => serde_json::from_str(inline).ok()?,
        (None, None) => json!({}),
    };
    let from_files = settings::files(env, args).into_iter().filter_map(|path| read(&path));
    let mut line = (std::iter::once(settings.clone()).chain(from_files))
        .map(|mut settings| settings.get_mut("statusLine").map(Value::take).unwrap_or_default())
        .find(|line| line["command"].is_string())
        .unwrap_or_else(|| json!({ "type": "command" }));
    // Claude runs this with the shell that it would have run the user's command with.
    line["command"] = match line["command"].as_str().filter(|own| !own.trim().is_empty()) {
        Some(own) => json!(format!("{reporter} | {{ {own}\n}}")),
        None => json!(format!("{reporter} >/dev/null")),
    };
    settings.as_object_mut()?.insert("statusLine".to_owned(), line);
    let mut value = settings.to_string();
    if let Some(file) = file {
        // It may hold secrets, which other users could read in the arguments.
        let name = format!("claude-settings-{}.json", Key::of(file.to_string_lossy().as_ref()));
        let copy = env.tandem_home().join("run").join(name);
        private::replace(&copy, &value).ok()?;
        value = copy.into_os_string().into_string().ok()?;
    }
    let mut args = args.to_vec();
    options::substitute(&mut args, &[SETTINGS], SETTINGS, &value);
    Some(args)
}

/// Paths in these settings start from the folder that their file is in.
fn depends_on_place(settings: &Value) -> bool {
    let rules = settings["permissions"].to_string();
    rules.replace("(//", "").contains("(/") || settings.get("sandbox").is_some()
}

pub fn status_report(input: &[u8]) -> Option<StatusReport> {
    let input: Value = serde_json::from_slice(input).ok()?;
    let window = |(name, minutes)| {
        let window = &input["rate_limits"][name];
        Some(LimitWindow {
            minutes,
            used_percent: window["used_percentage"].as_f64()?,
            resets_at: window["resets_at"].as_i64().and_then(|at| Timestamp::from_second(at).ok()),
        })
    };
    let windows = [("five_hour", 5 * 60), ("seven_day", 7 * 24 * 60)];
    Some(StatusReport {
        context_percent: input["context_window"]["used_percentage"].as_f64(),
        context_window: input["context_window"]["context_window_size"].as_u64(),
        model: input["model"]["id"].as_str().map(|id| id.trim_end_matches(LARGE_SUFFIX).to_owned()),
        windows: windows.into_iter().filter_map(window).collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::harness::claude::storage;

    fn arguments(env: &Environment, args: &[&str]) -> Option<Vec<String>> {
        let args: Vec<String> = args.iter().map(|&arg| arg.to_owned()).collect();
        with_reporter(env, &args, &["my tandem".to_owned()])
    }

    #[test]
    fn the_users_settings_and_status_line_are_kept() {
        let folder = tempfile::TempDir::new().unwrap();
        let env = Environment::cleared(folder.path(), &folder.path().join("project"));
        let own =
            json!({ "statusLine": { "type": "command", "command": "own # x", "padding": 2 } });
        private::replace(&storage::home(&env).join("settings.json"), &own.to_string()).unwrap();
        let args = arguments(&env, &["--model", "m", "--settings={\"a\":1}"]).unwrap();
        let line =
            json!({ "type": "command", "command": "'my tandem' | { own # x\n}", "padding": 2 });
        let settings = json!({ "a": 1, "statusLine": line }).to_string();
        assert_eq!(args, ["--model", "m", SETTINGS, &settings]);

        let args = arguments(&env, &["--setting-sources", "project"]).unwrap();
        assert!(args[3].contains("'my tandem' >/dev/null"), "{args:?}");
    }

    #[test]
    fn a_settings_file_stays_out_of_the_arguments_and_keeps_its_meaning() {
        let folder = tempfile::TempDir::new().unwrap();
        let env = Environment::cleared(folder.path(), folder.path());
        let with_file = |settings: Value| {
            std::fs::write(folder.path().join("s.json"), settings.to_string()).unwrap();
            arguments(&env, &[SETTINGS, "s.json"])
        };
        let args = with_file(json!({ "env": { "KEY": "secret" } })).unwrap();
        assert_eq!(read(Path::new(&args[1])).unwrap()["env"]["KEY"], "secret");
        assert_eq!(with_file(json!({ "permissions": { "deny": ["Read(/private/**)"] } })), None);
        assert_eq!(arguments(&env, &[SETTINGS, "missing.json"]), None);
    }
}
