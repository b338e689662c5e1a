//! How Claude Code gets the others' instructions.
//!
//! They go into its system prompt, which every request has. A change to that prompt would make the
//! provider's cache of the whole conversation useless. So a session keeps the passages that it was
//! first given, and a hook appends a note with those that have changed since.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::settings::Layers;
use crate::conversation::Key;
use crate::harness::jsonl::for_each_batch;
use crate::harness::setup::reminder_command;
use crate::harness::{Loan, Native, Passage, Program, entries, options};
use crate::platform::private;

/// Starts what a hook says. The decoder carries no such text to another harness.
pub const OPENING: &str = "<lent_instructions version=";

const APPEND: &str = "--append-system-prompt";
const APPEND_FILE: &str = "--append-system-prompt-file";
const SNAPSHOT: &str = "--system-prompt-snapshot";
const LAST_KNOWN_WITHOUT_SNAPSHOT: Version = Version::new(2, 1, 220);
const FIRST_KNOWN_WITH_SNAPSHOT: Version = Version::new(2, 1, 358);

/// In bytes. Of a hook's text over 10,000 characters, Claude gives its model only the start.
const LONGEST_NOTE: usize = 9_000;
/// No provider's cache lasts nearly this long.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const STATE: &str = "state.json";

/// What one native session is lent.
#[derive(Serialize, Deserialize)]
struct State {
    in_system_prompt: Vec<Passage>,
    /// The passages that are new or different since the system prompt was written.
    changed: Vec<Passage>,
    /// The session may hold a note, which a later one then has to take back.
    has_had_changes: bool,
}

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
    let sessions = file.with_file_name("sessions");
    remove_unused(&sessions);
    let folder = folder_of(&sessions, &native.id);
    let earlier = State::read(&folder.join(STATE)).ok();
    let passages = Passage::read_all(file)?;
    let state = State::next(earlier, &passages, runs_hooks(program));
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

fn folder_of(sessions: &Path, id: &str) -> PathBuf {
    sessions.join(Key::of(id).to_string())
}

fn remove_unused(sessions: &Path) {
    for folder in entries(sessions) {
        let written = folder.join(STATE).metadata().and_then(|about| about.modified());
        if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            // The next launch tries again.
            let _ = fs::remove_dir_all(folder);
        }
    }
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

impl State {
    fn read(file: &Path) -> Result<Self> {
        let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    fn write(&self, folder: &Path) -> Result<()> {
        private::replace(&folder.join(STATE), &serde_json::to_string(self)?)
    }

    /// Keeps the earlier system prompt if a note can make up the difference. A passage that is no
    /// longer lent has to leave the prompt, since it may now be denied.
    fn next(earlier: Option<Self>, passages: &[Passage], can_append: bool) -> Self {
        let afresh = |has_had_changes| Self {
            in_system_prompt: passages.to_vec(),
            changed: Vec::new(),
            has_had_changes,
        };
        let Some(Self { in_system_prompt, has_had_changes, .. }) = earlier else {
            return afresh(false);
        };
        let is_still_lent = |old: &Passage| passages.iter().any(|it| it.source == old.source);
        let mut changed = passages.to_vec();
        changed.retain(|passage| !in_system_prompt.contains(passage));
        if !can_append
            || !in_system_prompt.iter().all(is_still_lent)
            || Passage::joined(&changed).len() > LONGEST_NOTE
        {
            return afresh(has_had_changes);
        }
        Self { has_had_changes: has_had_changes || !changed.is_empty(), in_system_prompt, changed }
    }

    /// The note for a conversation whose last one has the version `held`, if it needs one.
    fn note_after(&self, held: Option<&str>) -> Option<String> {
        let changes = Passage::joined(&self.changed);
        let version = Key::of(&changes).to_string();
        if held == Some(&version) || (held.is_none() && changes.is_empty()) {
            return None;
        }
        let text = if changes.is_empty() {
            "The instructions and memories in the system prompt are up to date."
        } else {
            "These are newer than the instructions and memories in the system prompt, and each \
             replaces the text from the same place."
        };
        Some(format!(
            "{OPENING}{version}>\nDisregard any earlier lent_instructions note. {text}\n\n\
             {changes}</lent_instructions>"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passages(texts: &[&str]) -> Vec<Passage> {
        let passage = |(place, text): (usize, &&str)| Passage {
            source: place.to_string(),
            text: (*text).to_owned(),
        };
        texts.iter().enumerate().map(passage).collect()
    }

    fn after(loans: &[&[&str]]) -> State {
        let next = |earlier, texts: &&[&str]| Some(State::next(earlier, &passages(texts), true));
        loans.iter().fold(None, next).unwrap()
    }

    #[test]
    fn a_change_goes_into_a_note_once() {
        let state = after(&[&["steady", "old"], &["steady", "fresh"]]);
        assert_eq!(state.in_system_prompt, passages(&["steady", "old"]));
        let note = state.note_after(None).unwrap();
        assert!(note.contains("fresh") && !note.contains("steady"), "{note}");
        assert_eq!(state.note_after(Some(&Key::of("fresh").to_string())), None);
    }

    #[test]
    fn what_is_no_longer_lent_leaves_the_system_prompt() {
        assert_eq!(after(&[&["a", "denied"], &["a"]]).in_system_prompt, passages(&["a"]));
    }

    #[test]
    fn a_change_too_long_for_a_note_takes_earlier_notes_back() {
        let long = "x".repeat(LONGEST_NOTE + 1);
        let state = after(&[&["a"], &["b"], &[&long]]);
        assert_eq!(state.in_system_prompt, passages(&[&long]));
        assert!(state.note_after(Some("earlier")).unwrap().contains("up to date"));
    }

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
