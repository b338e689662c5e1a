//! The two APIs behind one face, and the rules that they share.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::history::Step;
use super::log::Request;
use super::reply::Encoder;
use super::{answer, messages, responses, surrogates};

pub(super) const MAX_BODY_BYTES: u64 = 32_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Api {
    /// Anthropic's Messages API.
    Messages,
    /// OpenAI's Responses API.
    Responses,
}

/// The body of a request to one API.
pub(super) trait RequestBody: DeserializeOwned {
    fn history(&self) -> Vec<Step>;

    fn offers_tools(&self) -> bool;

    /// Why the real API would refuse this body.
    ///
    /// The rules follow the API's documentation and its publicly reported errors, so a body that
    /// breaks none may still be refused for a reason that is not known here.
    fn broken_rules(&self) -> Vec<String>;
}

impl Api {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Messages => "Messages",
            Self::Responses => "Responses",
        }
    }

    /// Judges a request, and returns its body too: as a string if it is not JSON, and as null if
    /// it is too large.
    pub(super) fn inspect(self, bytes: &[u8]) -> (Request, Value) {
        if bytes.len() as u64 > MAX_BODY_BYTES {
            return (self.unreadable("the request is over 32 MB".into()), Value::Null);
        }
        let repaired = surrogates::replace_lone(bytes);
        let body = match serde_json::from_slice(repaired.as_deref().unwrap_or(bytes)) {
            Ok(body) => body,
            Err(error) => {
                let request = self.unreadable(format!("the body is not JSON: {error}"));
                return (request, String::from_utf8_lossy(bytes).into());
            }
        };
        let mut request = match self {
            Self::Messages => self.read::<messages::Body>(&body),
            Self::Responses => self.read::<responses::Body>(&body),
        };
        if repaired.is_some() {
            request.broken_rules.push("a string holds a lone surrogate".into());
        }
        (request, body)
    }

    pub(super) fn encoder(self, model: &str, input_tokens: u64) -> Box<dyn Encoder> {
        match self {
            Self::Messages => Box::new(messages::MessageEncoder::new(model, input_tokens)),
            Self::Responses => Box::new(responses::ResponseEncoder::new(model, input_tokens)),
        }
    }

    fn read<Body: RequestBody>(self, body: &Value) -> Request {
        let body = match Body::deserialize(body) {
            Ok(body) => body,
            Err(error) => return self.unreadable(format!("the body is malformed: {error}")),
        };
        let history = body.history();
        Request {
            api: self,
            side: !body.offers_tools() || answer::asks_aside(&history),
            broken_rules: body.broken_rules(),
            history,
        }
    }

    fn unreadable(self, reason: String) -> Request {
        Request { api: self, side: false, broken_rules: vec![reason], history: Vec::new() }
    }
}

/// Whether `text` is fit to be an id or a tool name.
pub(super) fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub(super) fn fresh_id(prefix: &str) -> String {
    format!("{prefix}_{}", Uuid::new_v4().simple())
}
