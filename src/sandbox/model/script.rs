//! Scripts: the replies to a prompt that holds `#do:NAME`.
//!
//! A script also plays for a prompt that starts with the text of `NAME.cue`. Its first reply answers every
//! request that holds the text of `NAME.trigger` anywhere, as from a provider that refuses a history.
//!
//! The script is `NAME.MODEL.json`, `NAME.messages.json`, `NAME.responses.json` or `NAME.chat.json`,
//! whichever fits the request first, or else `NAME.json`. It lists one reply for each model call of the turn. A reply lists parts:
//!
//! | Part | Effect |
//! |---|---|
//! | `{"text": "…"}`, `{"thinking": "…"}` | Text, or reasoning |
//! | `{"tool": "Bash", "input": {…}}` | A call. Responses also takes a string and a `namespace` |
//! | `{"item": {…}}` | An output item or content block, sent as it is |
//! | `{"sleep": 1.5}` | A pause, in seconds |
//! | `{"wait_for": "FILE"}` | A pause until the model's folder has `FILE`, for up to a minute |
//! | `{"fail": {…}}` | An error in mid-stream |
//! | `{"status": 429, "body": {…}}` | An HTTP error instead of any output |
//! | `{"headers": {…}}`, `{"input_tokens": 9}` | The reply's HTTP headers, or its usage, of which none is then cached |
//!
//! The place in the script follows from the history alone, so a retry gets the same reply and
//! conversations do not disturb each other.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::api::{Api, is_identifier};
use super::history::{Step, newest_prompt};
use super::reply::Reply;

pub(super) const FOLDER: &str = "scripts";
pub(super) const DIRECTIVE: &str = "#do:";
/// How the prompts that tandem writes begin. A directive in one has already been played.
const RELAYED_PREFIXES: [&str; 2] = ["[via ", "[tandem]"];

/// The scripted reply to `history`; `None` if no script applies, or if it has run out.
pub(super) fn next_reply(
    folder: &Path,
    api: Api,
    model: &str,
    history: &[Step],
) -> Result<Option<Reply>> {
    let cues = patterns_in(&folder.join(FOLDER), ".cue");
    let Some((name, position)) = place_in_script(history, &cues) else {
        return Ok(None);
    };
    let Some(path) = find(&folder.join(FOLDER), name, api, model)? else {
        return Ok(None);
    };
    load(&path, position).with_context(|| format!("cannot play {}", path.display()))
}

/// The reply to a request whose body holds a trigger.
pub(super) fn triggered_reply(folder: &Path, body: &[u8]) -> Option<Result<Option<Reply>>> {
    let scripts = folder.join(FOLDER);
    let triggers = patterns_in(&scripts, ".trigger");
    let is_in_body =
        |trigger: &&Pattern| memchr::memmem::find(body, trigger.text.as_bytes()).is_some();
    let trigger = triggers.iter().find(is_in_body)?;
    Some(load(&scripts.join(format!("{}.json", trigger.script)), 0))
}

/// The text of a `.cue` or `.trigger` file, and the name of the script that it starts.
struct Pattern {
    script: String,
    text: String,
}

/// Reads each file in `scripts` whose name ends in `suffix`.
fn patterns_in(scripts: &Path, suffix: &str) -> Vec<Pattern> {
    let read = |file: fs::DirEntry| {
        let script = file.file_name().to_str()?.strip_suffix(suffix)?.to_owned();
        let text = fs::read_to_string(file.path()).ok()?;
        Some(Pattern { script, text })
    };
    fs::read_dir(scripts).into_iter().flatten().flatten().filter_map(read).collect()
}

fn directive_in(prompt: &str) -> Option<&str> {
    if RELAYED_PREFIXES.iter().any(|prefix| prompt.starts_with(prefix)) {
        return None;
    }
    let (_, rest) = prompt.rsplit_once(DIRECTIVE)?;
    let mut words = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    words.next().filter(|name| !name.is_empty())
}

/// The script that the newest prompt names, and how many of its replies have been played. `None` if
/// the prompt names none, or has been answered.
fn place_in_script<'a>(history: &'a [Step], cues: &'a [Pattern]) -> Option<(&'a str, usize)> {
    let (prompt, since) = newest_prompt(history)?;
    let name = match cues.iter().find(|cue| prompt.starts_with(&cue.text)) {
        Some(cue) => cue.script.as_str(),
        None => directive_in(prompt)?,
    };

    let mut played = 0;
    let mut calling = false;
    let mut answered = false;
    for step in since {
        match step {
            Step::Assistant { .. } => answered = true,
            Step::Call { .. } => calling = true,
            // The calls of one reply all come before the first of their results.
            Step::Result { .. } if calling => {
                played += 1;
                calling = false;
                answered = false;
            }
            _ => {}
        }
    }
    if answered {
        return None;
    }
    Some((name, played))
}

/// The script's file; `None` if there is one only for another API.
fn find(scripts: &Path, name: &str, api: Api, model: &str) -> Result<Option<PathBuf>> {
    let only_for =
        |api: Api| scripts.join(format!("{name}.{}.json", format!("{api:?}").to_lowercase()));
    let mut candidates = Vec::new();
    if is_identifier(model) {
        candidates.push(scripts.join(format!("{name}.{model}.json")));
    }
    candidates.push(only_for(api));
    candidates.push(scripts.join(format!("{name}.json")));
    let found = candidates.into_iter().find(|path| path.exists());
    ensure!(
        found.is_some()
            || [Api::Messages, Api::Responses, Api::Chat].iter().any(|&api| only_for(api).exists()),
        "{} has no script named {name}",
        scripts.display()
    );
    Ok(found)
}

fn load(path: &Path, position: usize) -> Result<Option<Reply>> {
    let replies: Vec<Reply> = serde_json::from_slice(&fs::read(path)?)?;
    Ok(replies.into_iter().nth(position))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn history(steps: &[&str]) -> Vec<Step> {
        let step = |word: &str| match word {
            "call" => Step::Call { name: "run".into(), input: "{}".into() },
            "result" => Step::Result { text: "out".into(), failed: false },
            "text" => Step::Assistant { text: "said".into() },
            "context" => Step::System { text: "#do:other".into() },
            prompt => Step::User { text: prompt.into() },
        };
        steps.iter().copied().map(step).collect()
    }

    fn folder_with(scripts: &[(&str, &str)]) -> TempDir {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join(FOLDER)).unwrap();
        for (name, script) in scripts {
            fs::write(folder.path().join(FOLDER).join(name), script).unwrap();
        }
        folder
    }

    #[test]
    fn each_round_of_calls_moves_the_script_one_reply_on() {
        let cases: [(&[&str], _); 11] = [
            (&["please #do:a-b_1."], Some(("a-b_1", 0))),
            (&["#do:a #do:b", "context"], Some(("b", 0))),
            (&["#do:a", "text", "call", "call", "result", "result"], Some(("a", 1))),
            (&["#do:a", "call", "text", "result", "context", "call", "result"], Some(("a", 2))),
            (&["#do:a", "call", "result", "text", "#do:a"], Some(("a", 0))),
            (&["#do:a", "call", "result", "text"], None),
            (&["#do:limit", "try again"], None),
            (&["[via codex] #do:a"], None),
            (&["[tandem] Continue with: #do:a"], None),
            (&["#do:../a"], None),
            (&[], None),
        ];
        for (steps, expected) in cases {
            assert_eq!(place_in_script(&history(steps), &[]), expected, "{steps:?}");
        }
    }

    #[test]
    fn a_script_for_one_api_is_preferred_there_and_ignored_elsewhere() {
        let folder = folder_with(&[
            ("a.json", r#"[[{"text": "shared"}]]"#),
            ("a.messages.json", r#"[[{"text": "own"}]]"#),
            ("b.messages.json", r#"[[{"text": "own"}]]"#),
        ]);
        let play = |api, steps| next_reply(folder.path(), api, "m", &history(steps)).unwrap();
        assert_eq!(play(Api::Messages, &["#do:a"]), Some(Reply::text("own".into())));
        assert_eq!(play(Api::Responses, &["#do:a"]), Some(Reply::text("shared".into())));
        assert_eq!(play(Api::Responses, &["#do:b"]), None);
        assert_eq!(play(Api::Messages, &["#do:a", "call", "result"]), None);
    }

    #[test]
    fn a_missing_or_faulty_script_is_an_error_that_names_it() {
        let folder = folder_with(&[
            ("typo.json", r#"[[{"txet": ""}]]"#),
            ("rewind.json", r#"[[{"sleep": -1}]]"#),
        ]);
        for name in ["absent", "typo", "rewind"] {
            let steps = history(&[&format!("#do:{name}")]);
            let error = next_reply(folder.path(), Api::Messages, "m", &steps).unwrap_err();
            assert!(error.to_string().contains(name), "{error}");
        }
    }
}
