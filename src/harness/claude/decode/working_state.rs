//! The mode, the folder and the background commands that Claude Code's records tell of.

use serde_json::Value;

use super::{Decoder, Reading};
use crate::conversation::{Event, Key, Tool, ToolUse};
use crate::harness::claude::modes;
use crate::harness::claude::records::{Outline, field, value};
use crate::harness::{Decoded, Found, Restriction, StateRecord, WorkingState, wording};

/// The ids of the tasks that run in the background, with their commands.
pub type Background = Vec<(String, String)>;

impl Reading<'_, '_> {
    fn report(&mut self, state: WorkingState) {
        let record = match self.record.uuid {
            Some(_) => StateRecord::Named(self.key),
            None => {
                StateRecord::Unnamed { writer: field::<&str>(self.record.session_id).map(Key::of) }
            }
        };
        self.out.push(Decoded::WorkingState(state, record));
    }
}

impl Decoder {
    pub(super) fn working_state(&mut self, reading: &mut Reading) {
        let record = &reading.record;
        let attached = field::<Outline>(record.attachment).unwrap_or_default().kind;
        let mode = match attached.as_str() {
            "plan_mode" => Some(Some(Restriction::Plan)),
            "plan_mode_exit" => Some(None),
            _ => record.permission_mode.as_deref().map(modes::restriction),
        };
        // Before its copy, a fork has the mode that its parent last saved, however long ago.
        let is_before_start = record.uuid.is_none() && self.tree.leaf.is_none();
        match mode {
            None => {}
            Some(None) if is_before_start => {}
            Some(mode) => reading.report(WorkingState::Mode(mode)),
        }
        // One that was stopped is still to be named: the report has only its description.
        if !self.background.is_empty()
            && matches!(reading.record.kind.as_str(), "user" | "attachment")
        {
            let json = reading.origin.json;
            let is_over =
                ["<status>completed", "<status>failed"].iter().any(|it| json.contains(it));
            self.background
                .retain(|(id, _)| !(is_over && json.contains(&format!("<task-id>{id}<"))));
        }
    }

    /// Claude repeats this record, so only a change is news.
    pub(super) fn relocated(&mut self, reading: &mut Reading) {
        let Some(cwd) =
            reading.record.relocated_cwd.take().filter(|cwd| self.cwd.as_ref() != Some(cwd))
        else {
            return;
        };
        let key = Key::of(self.tree.leaf.as_deref().unwrap_or_default()).part(&cwd);
        let note = Event::note(format!("Claude Code's working directory is now {cwd}."));
        self.emit(Found::new(key, note, None), reading.out);
        reading.report(WorkingState::Folder((&cwd).into()));
        self.cwd = Some(cwd);
    }

    /// A session that begins in a worktree has not been relocated.
    pub(super) fn worktree(&mut self, reading: &mut Reading) {
        let worktree = value(reading.record.worktree_session).unwrap_or_default();
        let path = worktree["worktreePath"].as_str().filter(|_| self.cwd.is_none());
        match path {
            Some(path) => reading.report(WorkingState::Folder(path.into())),
            None => reading.out.push(Decoded::Skipped(None)),
        }
    }

    pub(super) fn end_commands(&mut self, out: &mut Vec<Decoded>) {
        let (ids, commands): (Vec<_>, Vec<_>) = self.background.drain(..).unzip();
        if !ids.is_empty() {
            let key = Key::of(ids.join(" ")).part("stopped");
            out.push(Decoded::StandIn(Found::new(key, wording::stopped(&commands), None)));
        }
    }
}

/// Notes a call that has put a command in the background, or stopped one.
pub fn see_call(background: &mut Background, used: &ToolUse, detail: impl FnOnce() -> Value) {
    let started = |id: &Value, command: &str| Some((id.as_str()?.to_owned(), command.to_owned()));
    match &used.tool {
        _ if used.outcome.failed => {}
        Tool::Shell { command, .. } if used.outcome.output.text.contains("background") => {
            background.extend(started(&detail()["backgroundTaskId"], command));
        }
        Tool::Other { name, input } if name == "Monitor" => {
            background
                .extend(input["command"].as_str().and_then(|it| started(&detail()["taskId"], it)));
        }
        Tool::Other { name, input } if name == "TaskStop" || name == "KillShell" => {
            background.retain(|(id, _)| input["task_id"] != **id && input["shell_id"] != **id);
        }
        _ => {}
    }
}
