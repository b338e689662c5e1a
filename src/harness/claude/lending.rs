//! How Claude Code gets the others' instructions.
//!
//! They go into its system prompt, which every request has. A session keeps the passages that it was
//! first given, and a hook appends a note with those that have changed since.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use super::settings::Layers;
use crate::harness::jsonl::for_each_batch;
use crate::harness::lent_state::{OPENING, STATE, State, folder_of, sessions_beside};
use crate::harness::setup::reminder_command;
use crate::harness::{Loan, Native, Passage, Program, options};
use crate::platform::private;

const APPEND: &str = "--append-system-prompt";
const APPEND_FILE: &str = "--append-system-prompt-file";
const SNAPSHOT: &str = "--system-prompt-snapshot";
const LAST_KNOWN_WITHOUT_SNAPSHOT: Version = Version::new(2, 1, 220);
const FIRST_KNOWN_WITH_SNAPSHOT: Version = Version::new(2, 1, 358);

/// In bytes. Of a hook's text over 10,000 characters, Claude gives its model only the start.
const LONGEST_NOTE: usize = 9_000;

/// Stores the passages for the launch. Warns if a resumed session may not get them.
pub fn prepare(program: &mut Program, loan: &Loan) -> Result<Vec<String>> {
    program.lent_file = Some(loan.store_passages(&[])?);
    if loan.passages.is_empty() {
        return Ok(Vec::new());
    }
    if loan.copies().is_dir() {
        let rule = format!("Read(/{}/**)", loan.copies().display());
        options::add(&mut program.args, "--allowedTools", &rule);
    }
    // A snapshot would keep the system prompt of the session's first request.
    let version = program.version.clone().unwrap_or(LAST_KNOWN_WITHOUT_SNAPSHOT);
    let is_current = match options::values(&program.args, &[SNAPSHOT]).pop() {
        Some(choice) => choice == "off",
        None if version >= FIRST_KNOWN_WITH_SNAPSHOT => {
            options::add(&mut program.args, SNAPSHOT, "off");
            true
        }
        None => version <= LAST_KNOWN_WITHOUT_SNAPSHOT,
    };
    if is_current {
        return Ok(Vec::new());
    }
    Ok(vec![format!("claude {version} may not get the others' instructions in a resumed session")])
}

/// The program's arguments, with those that give this session what is lent.
pub fn arguments(program: &Program, native: &Native) -> Result<Vec<String>> {
    let mut args = program.args.clone();
    let Some(file) = &program.lent_file else { return Ok(args) };
    let folder = folder_of(&sessions_beside(file), &native.id);
    let earlier = State::read(&folder.join(STATE)).ok();
    let passages = Passage::read_all(file)?;
    let state = State::next(earlier, &passages, runs_hooks(program).then_some(LONGEST_NOTE));
    state.write(&folder)?;
    if !state.in_system_prompt.is_empty() {
        let prompt = folder.join("prompt.md");
        private::replace(&prompt, &appended_prompt(program, &state.in_system_prompt)?)?;
        let prompt = prompt.to_string_lossy();
        options::substitute(&mut args, &[APPEND, APPEND_FILE], APPEND_FILE, &prompt);
    }
    if !passages.is_empty() || state.has_had_changes {
        write_plugin(&folder, &passages)?;
        options::add(&mut args, "--plugin-dir", &folder.to_string_lossy());
    }
    Ok(args)
}

fn runs_hooks(program: &Program) -> bool {
    let layers = Layers::of(&program.env, &program.args);
    let forbids = |it: &Value| it["disableAllHooks"] == true || it["allowManagedHooksOnly"] == true;
    !layers.iter().any(forbids)
}

/// Claude takes only one addition to its system prompt, so the user's own joins the passages.
fn appended_prompt(program: &Program, passages: &[Passage]) -> Result<String> {
    let mut parts = Vec::new();
    if let Some(name) = options::values(&program.args, &[APPEND_FILE]).pop() {
        let bytes = fs::read(program.env.cwd.join(&name));
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        parts.push(String::from_utf8_lossy(&bytes).into_owned());
    }
    parts.extend(options::values(&program.args, &[APPEND]).pop());
    parts.push(Passage::joined(passages));
    Ok(parts.join("\n\n"))
}

/// As a plugin's, the hooks clash with no `--settings` of the user's. A subagent has a system prompt
/// of its own, so hooks give it all the passages, in parts that are short enough.
fn write_plugin(folder: &Path, passages: &[Passage]) -> Result<()> {
    let hook = |words: &[String]| {
        let command = shlex::try_join(words.iter().map(String::as_str))?;
        anyhow::Ok(json!({ "type": "command", "command": command }))
    };
    let mut for_subagents = Vec::new();
    for (number, part) in parts_of(&Passage::joined(passages)).into_iter().enumerate() {
        let file = folder.join(format!("subagent-{number}.json"));
        let text = format!("{OPENING}part-{number}>\n{part}</lent_instructions>");
        private::replace(&file, &hook_output("SubagentStart", &text))?;
        for_subagents.push(hook(&["cat".to_owned(), file.to_string_lossy().into_owned()])?);
    }
    let reminder = hook(&reminder_command(super::SPEC.name, &folder.join(STATE))?)?;
    let hooks = json!({ "hooks": {
        "SessionStart": [{ "hooks": [reminder] }],
        "SubagentStart": [{ "hooks": for_subagents }],
    } });
    private::replace(&folder.join("hooks/hooks.json"), &hooks.to_string())?;
    private::replace(&folder.join(".claude-plugin/plugin.json"), r#"{"name":"lent-instructions"}"#)
}

/// Cuts the text at line ends where it can.
fn parts_of(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let longest = &text[..text.floor_char_boundary(LONGEST_NOTE)];
        let (part, rest) = text.split_at(longest.rfind('\n').map_or(longest.len(), |at| at + 1));
        parts.push(part);
        text = rest;
    }
    parts
}

fn hook_output(event: &str, text: &str) -> String {
    json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text } })
        .to_string()
}

/// Answers the hook that runs when a session starts, is resumed, is cleared or has been compacted.
pub fn answer_hook(state_file: &Path, input: &[u8]) -> Result<String> {
    #[derive(Deserialize)]
    struct Input {
        session_id: String,
        transcript_path: PathBuf,
        source: String,
    }

    let input: Input = serde_json::from_slice(input)?;
    let state = State::read(state_file)?;
    // After `/clear` or `/resume` this is another session, which now has this system prompt too.
    if let Some(sessions) = state_file.ancestors().nth(2) {
        state.write(&folder_of(sessions, &input.session_id))?;
    }
    if !state.has_had_changes {
        return Ok(String::new());
    }
    // The transcript may not show the compaction yet.
    let held = if input.source == "compact" { None } else { last_note(&input.transcript_path) };
    let note = state.note_after(held.as_deref());
    Ok(note.map(|note| hook_output("SessionStart", &note)).unwrap_or_default())
}

/// The version of the last note among the records that lead to the transcript's last one.
fn last_note(transcript: &Path) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Link {
        uuid: String,
        parent_uuid: Option<String>,
    }

    let mut versions = HashMap::<String, String>::new();
    let mut last = None;
    let reading = for_each_batch(transcript, |lines| {
        for line in lines {
            let Ok(link) = serde_json::from_str::<Link>(&line.text) else { continue };
            let inherited = || versions.get(&link.parent_uuid?).cloned();
            last = version_in(&line.text).map(str::to_owned).or_else(inherited);
            versions.extend(last.clone().map(|version| (link.uuid, version)));
        }
        true
    });
    reading.ok().and(last)
}

/// Inside a JSON string the quotes would be escaped, so no one's words can match.
fn version_in(record: &str) -> Option<&str> {
    if !record.contains(r#""type":"hook_additional_context""#) {
        return None;
    }
    Some(record.split_once(OPENING)?.1.split_once('>')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_on_a_branch_that_was_left_does_not_count() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let attachment =
            json!({ "type": "hook_additional_context", "content": [format!("{OPENING}7>")] });
        let note = json!({ "uuid": "b", "parentUuid": "a", "attachment": attachment });
        for (parent, expected) in [("b", Some("7")), ("a", None)] {
            let last = json!({ "uuid": "c", "parentUuid": parent });
            fs::write(&file, format!("{note}\n{last}\n")).unwrap();
            assert_eq!(last_note(file.path()).as_deref(), expected);
        }
    }
}
