//! What a model did, in words that every harness has.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Hunk, Message, headline, tokens_in};

/// A call and its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// The call.
    pub tool: Tool,
    /// The result.
    pub outcome: Outcome,
    /// The model made this call in one reply with the call before it, and so had not seen that
    /// call's result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_parallel: bool,
}

/// A tool call. Each harness receives it under the name of its own tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum Tool {
    /// Runs `command`, in `workdir` if that is given.
    #[non_exhaustive]
    Shell { command: String, workdir: Option<String> },
    /// Reads a file, or `line_count` lines of it from `first_line`.
    #[non_exhaustive]
    Read { path: String, first_line: Option<u64>, line_count: Option<u64> },
    /// Creates or replaces a file.
    #[non_exhaustive]
    Write { path: String, content: String },
    /// Changes lines of a file, and renames it if `moved_to` is given.
    #[non_exhaustive]
    Edit { path: String, hunks: Vec<Hunk>, moved_to: Option<String> },
    /// Removes a file.
    #[non_exhaustive]
    Delete { path: String },
    /// Replaces the list of steps that the model works through.
    #[non_exhaustive]
    Plan { steps: Vec<PlanStep> },
    /// Anything else, under its native name and with its native arguments.
    #[non_exhaustive]
    Other { name: String, input: Value },
}

/// What a call returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// What the model was shown, without the harness's wrapping.
    pub output: Message,
    /// Whether the call failed, was refused or never finished.
    pub failed: bool,
    /// A command's exit code, when it is known.
    pub exit_code: Option<i64>,
}

/// One step of a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanStep {
    /// What is to be done.
    pub text: String,
    /// How far the step has come.
    pub status: StepStatus,
}

/// How far a step of a plan is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// Not begun.
    Pending,
    /// Begun.
    InProgress,
    /// Done.
    Completed,
}

const NO_RESULT: &str = "[tandem] This call has no result: its turn ended first. \
                         It may or may not have run.";

impl ToolUse {
    pub(crate) fn new(tool: Tool, outcome: Outcome) -> Self {
        Self { tool, outcome, is_parallel: false }
    }

    /// The call in one line, and whether it failed.
    pub(crate) fn summary(&self) -> String {
        self.tool.summary() + if self.outcome.failed { " (failed)" } else { "" }
    }
}

impl Outcome {
    pub(crate) fn new(output: Message, failed: bool) -> Self {
        Self { output, failed, exit_code: None }
    }

    pub(crate) fn of_command(output: Message, exit_code: i64) -> Self {
        Self { output, failed: exit_code != 0, exit_code: Some(exit_code) }
    }

    /// Closes a call that never got its result.
    pub(crate) fn missing() -> Self {
        Self::new(Message::new(NO_RESULT), true)
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.output.text == NO_RESULT
    }
}

impl Tool {
    /// The file that the call changes.
    pub(crate) fn changed_file(&self) -> Option<&str> {
        match self {
            Self::Edit { moved_to: Some(path), .. }
            | Self::Edit { path, .. }
            | Self::Write { path, .. }
            | Self::Delete { path } => Some(path),
            _ => None,
        }
    }

    /// The call in one line.
    pub(crate) fn summary(&self) -> String {
        match self {
            Self::Shell { command, .. } => format!("$ {}", headline(command, 200)),
            Self::Read { path, .. } => format!("read {path}"),
            Self::Write { path, .. } => format!("write {path}"),
            Self::Edit { path, moved_to: Some(to), .. } => format!("edit {path}, move to {to}"),
            Self::Edit { path, .. } => format!("edit {path}"),
            Self::Delete { path } => format!("delete {path}"),
            Self::Plan { .. } => "update the plan".to_owned(),
            Self::Other { name, input } => format!("{name} {}", headline(&input.to_string(), 200)),
        }
    }

    /// All the words of the call.
    pub(crate) fn words(&self) -> String {
        let rest = match self {
            Self::Shell { command, .. } => return command.clone(),
            Self::Other { name, input } => return format!("{name} {input}"),
            Self::Write { content, .. } => content.clone(),
            Self::Edit { hunks, .. } => {
                Vec::from_iter(hunks.iter().map(|hunk| hunk.lines.join("\n"))).join("\n")
            }
            Self::Plan { steps } => PlanStep::checklist(steps),
            Self::Read { .. } | Self::Delete { .. } => String::new(),
        };
        format!("{}\n{rest}", self.summary())
    }

    /// The size of the call's arguments.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Shell { command, .. } => command.len(),
            Self::Read { path, .. } | Self::Delete { path } => path.len(),
            Self::Write { content, .. } => content.len(),
            Self::Edit { hunks, .. } => {
                hunks.iter().flat_map(|hunk| &hunk.lines).map(String::len).sum()
            }
            Self::Plan { steps } => steps.iter().map(|step| step.text.len()).sum(),
            Self::Other { input, .. } => input.to_string().len(),
        }
    }

    /// An estimate of the tokens in the call's arguments.
    pub(crate) fn tokens(&self) -> u64 {
        match self {
            Self::Shell { command, .. } => tokens_in(command),
            Self::Read { path, .. } | Self::Delete { path } => tokens_in(path),
            Self::Write { content, .. } => tokens_in(content),
            Self::Edit { hunks, .. } => {
                let lines = hunks.iter().flat_map(|hunk| &hunk.lines);
                // Some harnesses send context lines twice.
                lines.map(|line| tokens_in(line) * if line.starts_with(' ') { 2 } else { 1 }).sum()
            }
            Self::Plan { steps } => steps.iter().map(|step| 2 * tokens_in(&step.text) + 10).sum(),
            Self::Other { input, .. } => tokens_in(&input.to_string()),
        }
    }
}

impl PlanStep {
    /// The steps as a checklist, one a line.
    pub(crate) fn checklist(steps: &[Self]) -> String {
        let line = |step: &Self| match step.status {
            StepStatus::Pending => format!("- [ ] {}", step.text),
            StepStatus::InProgress => format!("- [ ] {} (in progress)", step.text),
            StepStatus::Completed => format!("- [x] {}", step.text),
        };
        steps.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
