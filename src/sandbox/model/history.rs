//! A conversation as the model receives it, in a form that is the same for all APIs.

use serde::{Deserialize, Serialize};

/// The tags around context that a harness sends in the user's role.
const CONTEXT_TAGS: [(&str, &str); 4] = [
    ("<current_datetime>", "</current_datetime>"),
    ("<system_reminder>", "</system_reminder>"),
    ("<system-reminder>", "</system-reminder>"),
    ("<environment_context>", "</environment_context>"),
];
const INSTRUCTIONS_HEADING: &str = "# AGENTS.md instructions";

/// One block of a conversation. Reasoning is left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Step {
    User {
        text: String,
    },
    Assistant {
        text: String,
    },
    /// A system or developer message, or context that the harness sent in the user's role.
    System {
        text: String,
    },
    /// `input` is JSON, or the raw text for a tool that takes text.
    Call {
        name: String,
        input: String,
    },
    /// Only the Messages API can mark a result as `failed`. A result's images follow it.
    Result {
        text: String,
        failed: bool,
    },
    /// `media_type` is empty for an image that is sent by reference.
    Image {
        media_type: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    User,
    Assistant,
    #[serde(alias = "developer")]
    System,
}

impl Step {
    pub(super) fn said_by(role: Role, text: &str) -> Self {
        let text = text.to_owned();
        match role {
            Role::User if !is_only_context(&text) => Self::User { text },
            Role::User | Role::System => Self::System { text },
            Role::Assistant => Self::Assistant { text },
        }
    }

    /// The user's words, if this step is a prompt.
    pub(super) fn prompt(&self) -> Option<&str> {
        match self {
            Self::User { text } => Some(skip_context(text)),
            _ => None,
        }
    }
}

/// The newest prompt and the steps that follow it.
pub(super) fn newest_prompt(history: &[Step]) -> Option<(&str, &[Step])> {
    let mut newest_first = history.iter().enumerate().rev();
    newest_first.find_map(|(index, step)| Some((step.prompt()?, &history[index + 1..])))
}

fn is_only_context(text: &str) -> bool {
    text.starts_with(INSTRUCTIONS_HEADING)
        || (skip_context(text).is_empty() && !text.trim().is_empty())
}

fn skip_context(text: &str) -> &str {
    let mut rest = text.trim();
    while let Some((_, after)) =
        CONTEXT_TAGS.iter().find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close))
    {
        rest = after.trim_start();
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_a_prompt_unless_it_is_only_context() {
        let cases = [
            ("hello", Some("hello")),
            ("<system-reminder>a</system-reminder>\n", None),
            ("<environment_context>\n<cwd>/</cwd>\n</environment_context>", None),
            ("# AGENTS.md instructions for /project\n\nBe brief.", None),
            ("<system-reminder>a</system-reminder>\nhello", Some("hello")),
            ("<system-reminder> means what?", Some("<system-reminder> means what?")),
        ];
        for (text, expected) in cases {
            assert_eq!(Step::said_by(Role::User, text).prompt(), expected);
        }
    }
}
