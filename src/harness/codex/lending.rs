//! How Codex gets the others' instructions and a list of their skills.
//!
//! Its only option for more instructions takes the text itself, and every user of the machine can
//! read a program's arguments. So the passages go into a private file, and from there into the
//! thread's history, whenever that lacks one or has another version of it. Before a launch tandem
//! adds them through the app server. While Codex runs, a compaction, `/new` or a subagent starts a
//! history without them, and Codex then asks tandem through a hook.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use toml_edit::{Array, InlineTable, Value};

use super::{app_server, config, instructions, modes, storage};
use crate::conversation::{Key, headline};
use crate::harness::jsonl::{bounded_value, for_each_batch};
use crate::harness::setup::reminder_command;
use crate::harness::{Loan, Native, Passage, Program, Skill, options};
use crate::platform::environment::Environment;

/// Starts the element around each passage. The decoder carries no such element to another harness.
pub const OPENING: &str = "<lent_instructions source=";
/// The version of a passage that is no longer lent.
const WITHDRAWN: &str = "none";
const HOOK_TIMEOUT_SECONDS: i64 = 60;

/// An event of Codex's hooks, as its settings and its hashes spell it.
struct HookEvent {
    in_settings: &'static str,
    in_hash: &'static str,
}

const HOOK_EVENTS: [HookEvent; 2] = [
    HookEvent { in_settings: "hooks.SessionStart", in_hash: "session_start" },
    HookEvent { in_settings: "hooks.SubagentStart", in_hash: "subagent_start" },
];

/// Writes the private file, and adds the hook to the arguments. Returns warnings.
pub fn prepare(program: &mut Program, loan: &Loan) -> Result<Vec<String>> {
    let file = loan.store_passages(list_of(&loan.skills).as_slice())?;
    program.lent_file = Some(file.clone());
    if instructions::switch(program, "features.hooks") == Some(false) {
        let warning = "codex has its hooks turned off, so after a compaction or /new it lacks the \
                       others' instructions until its next launch";
        return Ok(vec![warning.to_owned()]);
    }
    let command = reminder_command(super::SPEC.name, &file)?;
    add_hook(program, &shlex::try_join(command.iter().map(String::as_str))?)?;
    Ok(Vec::new())
}

/// No option gives Codex's interface another folder of skills, so they are listed for its model.
fn list_of(skills: &[Skill]) -> Option<Passage> {
    if skills.is_empty() {
        return None;
    }
    let mut text = "The user has these skills too. When a task fits one, or they name one as \
                    $NAME or /NAME, read its file and follow it. $ARGUMENTS there stands for their \
                    words after the name, and !`COMMAND` for a command that you may run.\n"
        .to_owned();
    for Skill { name, description, path, is_manual, .. } in skills {
        let when =
            if *is_manual { "Only when named.".to_owned() } else { headline(description, 300) };
        text += &format!("- {name}: {when} (file: {})\n", path.display());
    }
    Some(Passage { source: "skills".to_owned(), text })
}

/// Codex runs a hook only if its settings have the hook's hash. The arguments give that for this
/// one hook and this one launch, so every other hook still needs the user's review.
fn add_hook(program: &mut Program, command: &str) -> Result<()> {
    let state = config::overridden(program, "hooks.state")?;
    let mut state = state.and_then(|it| it.as_inline_table().cloned()).unwrap_or_default();
    for event in HOOK_EVENTS {
        let groups = config::overridden(program, event.in_settings)?;
        let mut groups = groups.and_then(|it| it.as_array().cloned()).unwrap_or_default();
        let key = format!("/<session-flags>/config.toml:{}:{}:0", event.in_hash, groups.len());
        let trust = InlineTable::from_iter([("trusted_hash", hook_hash(event.in_hash, command))]);
        state.insert(key, trust.into());
        let hook = InlineTable::from_iter([
            ("type", Value::from("command")),
            ("command", command.into()),
            ("timeout", HOOK_TIMEOUT_SECONDS.into()),
            // Otherwise Codex would cut a long text short.
            ("additionalContextLimit", 0.into()),
        ]);
        groups.push(InlineTable::from_iter([("hooks", Array::from_iter([hook]))]));
        options::add(&mut program.args, "-c", &format!("{}={groups}", event.in_settings));
    }
    options::add(&mut program.args, "-c", &format!("hooks.state={state}"));
    Ok(())
}

/// Codex hashes JSON whose keys are in alphabetical order.
fn hook_hash(event: &str, command: &str) -> String {
    let hook = json!({ "additionalContextLimit": 0, "async": false, "command": command,
        "timeout": HOOK_TIMEOUT_SECONDS, "type": "command" });
    let digest = Sha256::digest(json!({ "event_name": event, "hooks": [hook] }).to_string());
    format!("sha256:{}", String::from_iter(digest.iter().map(|byte| format!("{byte:02x}"))))
}

/// Adds to a thread what its history lacks of the loan.
pub fn bring_up_to_date(program: &Program, native: &Native) -> Result<()> {
    let Some(file) = &program.lent_file else { return Ok(()) };
    let update = History::of(&program.env, &native.path)?.update(&Passage::read_all(file)?);
    if update.is_empty() {
        return Ok(());
    }
    let mut server = program.clone();
    if !modes::keeps_settings(program) {
        // An older version may send the project's instructions now, and again with its next turn.
        options::add(&mut server.args, "-c", "project_doc_max_bytes=0");
    }
    app_server::instruct(&server, &native.id, &update)
}

/// What the history that the hook's `input` names lacks of the loan in `file`.
pub fn answer_hook(env: &Environment, file: &Path, input: &[u8]) -> Result<String> {
    #[derive(Deserialize)]
    struct Input {
        transcript_path: Option<PathBuf>,
    }

    let input: Input = serde_json::from_slice(input)?;
    // A history that cannot be read gets everything, which is better twice than never.
    let history = input.transcript_path.and_then(|rollout| History::of(env, &rollout).ok());
    Ok(history.unwrap_or_default().update(&Passage::read_all(file)?))
}

/// The passages that a rollout's lines so far leave the model.
#[derive(Default)]
struct History {
    /// In the order in which they were added.
    held: Vec<Held>,
    started_turns: u64,
}

struct Held {
    source: String,
    version: String,
    /// A rewind that leaves fewer turns than this may have dropped the passage.
    turns_before: u64,
}

impl History {
    fn of(env: &Environment, rollout: &Path) -> Result<Self> {
        let bases = storage::bases(&storage::home(env), rollout)?;
        let bases = bases.iter().map(|base| (base.path.as_path(), base.length));
        let mut history = Self::default();
        for (path, length) in bases.chain([(rollout, u64::MAX)]) {
            for_each_batch(path, |lines| {
                for line in lines.iter().filter(|line| line.offset < length) {
                    history.read(&line.text);
                }
                true
            })?;
        }
        Ok(history)
    }

    /// Inside a JSON string the quotes would be escaped, so no one's words can match.
    fn read(&mut self, line: &str) {
        if line.contains(r#""type":"compacted""#) {
            self.held.clear();
        } else if line.contains(r#""type":"task_started""#) {
            self.started_turns += 1;
        } else if line.contains(r#""type":"thread_rolled_back""#) {
            let turns = bounded_value(line).and_then(|it| it["payload"]["num_turns"].as_u64());
            self.started_turns = self.started_turns.saturating_sub(turns.unwrap_or(u64::MAX));
            self.held.retain(|held| held.turns_before <= self.started_turns);
        }
        if !line.contains(OPENING) || !line.contains(r#""role":"developer""#) {
            return;
        }
        for element in line.split(OPENING).skip(1) {
            let attributes = element.split_once('>').and_then(|it| it.0.split_once(" version="));
            if let Some((source, version)) = attributes {
                self.held.push(Held {
                    source: source.to_owned(),
                    version: version.to_owned(),
                    turns_before: self.started_turns,
                });
            }
        }
    }

    /// The text that leaves the model with exactly these passages. It is empty if the model has them.
    fn update(&self, passages: &[Passage]) -> String {
        let mut latest = BTreeMap::new();
        for held in &self.held {
            latest.insert(held.source.as_str(), held.version.as_str());
        }
        let mut elements = Vec::new();
        for Passage { source, text } in passages {
            let version = Key::of(text).to_string();
            match latest.remove(source.as_str()) {
                Some(held) if held == version => {}
                Some(_) => {
                    let text = format!("This replaces the earlier text of this source.\n{text}");
                    elements.push(element(source, &version, &text));
                }
                None => elements.push(element(source, &version, text)),
            }
        }
        for (source, version) in latest {
            if version != WITHDRAWN {
                let text = "The earlier text of this source no longer holds.";
                elements.push(element(source, WITHDRAWN, text));
            }
        }
        elements.join("\n")
    }
}

fn element(source: &str, version: &str, text: &str) -> String {
    format!("{OPENING}{source} version={version}>\n{}\n</lent_instructions>", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURN: &str = r#"{"payload":{"type":"task_started"}}"#;
    const ROLLBACK: &str = r#"{"payload":{"type":"thread_rolled_back","num_turns":1}}"#;

    fn passage(source: &str, text: &str) -> Passage {
        Passage { source: source.to_owned(), text: text.to_owned() }
    }

    /// Adds the update to the history, and returns it.
    fn lend(history: &mut History, passages: &[Passage]) -> String {
        let update = history.update(passages);
        history.read(&json!({ "role": "developer", "text": update }).to_string());
        update
    }

    #[test]
    fn a_rewind_drops_the_text_only_if_it_goes_to_before_it() {
        let passages = [passage("a", "rule")];
        let mut history = History::default();
        history.read(TURN);
        lend(&mut history, &passages);
        history.read(TURN);
        history.read(ROLLBACK);
        assert_eq!(history.update(&passages), "");
        history.read(ROLLBACK);
        assert!(history.update(&passages).contains("rule"));
    }

    #[test]
    fn only_the_changed_passage_is_added_again() {
        let mut history = History::default();
        lend(&mut history, &[passage("a", "steady"), passage("b", "old")]);
        let update = lend(&mut history, &[passage("a", "steady"), passage("b", "newer")]);
        assert!(update.contains("newer") && !update.contains("steady"), "{update}");
    }

    #[test]
    fn a_passage_is_withdrawn_once() {
        let mut history = History::default();
        lend(&mut history, &[passage("a", "rule")]);
        assert!(lend(&mut history, &[]).contains("no longer holds"));
        assert_eq!(lend(&mut history, &[]), "");
    }
}
