//! The model APIs that are served, the trait that their request bodies share, and their common
//! rules.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::history::Step;
use super::shape::Message;

pub(super) const MAX_BODY_BYTES: u64 = 32_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Api {
    /// Anthropic's Messages API.
    Messages,
    /// OpenAI's Responses API.
    Responses,
    /// OpenAI's Chat Completions API, which most other providers speak too.
    Chat,
}

/// The body of a request to one API.
pub(super) trait RequestBody: DeserializeOwned {
    fn history(&self) -> Vec<Step>;

    /// The history as a chat template would get it.
    fn messages(&self) -> Vec<Message<'_>>;

    fn offers_tools(&self) -> bool;

    /// Why the real API would refuse this body.
    ///
    /// The rules follow the API's documentation and its publicly reported errors, so a body that
    /// breaks none may still be refused for a reason that is not known here.
    fn broken_rules(&self) -> Vec<String>;
}

/// Whether `text` is fit to be an id or a tool name.
pub(super) fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub(super) fn fresh_id(prefix: &str) -> String {
    format!("{prefix}_{}", Uuid::new_v4().simple())
}
