//! Reads and judges a request, whichever API it is for.

use serde_json::Value;
use std::borrow::Cow;

use super::api::{Api, MAX_BODY_BYTES, RequestBody};
use super::cache::{self, Usage};
use super::log::Request;
use super::reply::Encoder;
use super::{answer, chat, messages, responses, shape};
use crate::harness::Line;

impl Api {
    /// Judges a request, and returns its body too: as a string if it is not JSON, and as null if
    /// it is too large.
    pub(super) fn inspect(self, bytes: &[u8], is_strict: bool) -> (Request, Value) {
        if bytes.len() as u64 > MAX_BODY_BYTES {
            return (self.unreadable("the request is over 32 MB".into()), Value::Null);
        }
        let text = Line::new(0, bytes).text;
        let body = match serde_json::from_str(&text) {
            Ok(body) => body,
            Err(error) => {
                let request = self.unreadable(format!("the body is not JSON: {error}"));
                return (request, String::from_utf8_lossy(bytes).into());
            }
        };
        let mut request = match self {
            Self::Messages => self.read::<messages::Body>(&body, is_strict),
            Self::Responses => self.read::<responses::Body>(&body, is_strict),
            Self::Chat => self.read::<chat::Body>(&body, is_strict),
        };
        if self == Self::Messages {
            request.broken_rules.extend(cache::broken_rules(&body));
        }
        // `Line` copies the text only when it has had to repair it.
        if matches!(text, Cow::Owned(_)) {
            request.broken_rules.push("a string holds a lone surrogate".into());
        }
        (request, body)
    }

    pub(super) fn encoder(self, model: &str, usage: Usage) -> Box<dyn Encoder> {
        match self {
            Self::Messages => Box::new(messages::MessageEncoder::new(model, usage)),
            Self::Responses => Box::new(responses::ResponseEncoder::new(model, usage)),
            Self::Chat => Box::new(chat::ChunkEncoder::new(model, usage)),
        }
    }

    fn read<Body: RequestBody>(self, body: &Value, is_strict: bool) -> Request {
        let body = match Body::deserialize(body) {
            Ok(body) => body,
            Err(error) => return self.unreadable(format!("the body is malformed: {error}")),
        };
        let history = body.history();
        let side = !body.offers_tools() || answer::is_side_request(&history);
        let mut broken_rules = body.broken_rules();
        if is_strict && !side {
            broken_rules.extend(shape::check(&body.messages()));
        }
        Request { api: self, side, broken_rules, history }
    }

    fn unreadable(self, reason: String) -> Request {
        Request { api: self, side: false, broken_rules: vec![reason], history: Vec::new() }
    }
}
