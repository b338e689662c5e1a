//! The prompt cache, by the rules that the vendors document.
//!
//! A request is a list of prefixes, each known by a hash. The APIs differ in which of them a request
//! stores and which it looks for. Nothing expires, and a restarted model has an empty cache.

mod anthropic;
mod openai;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use serde_json::Value;

pub(super) use self::anthropic::broken_rules;
use super::api::Api;
use crate::conversation::Key;

/// A shorter prefix is not cached. Anthropic's models have 512 to 4,096, and most have this.
const LEAST_TOKENS: u64 = 1024;

/// The input tokens of one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Usage {
    /// All of them, from the cache or not.
    pub input: u64,
    pub cache_read: u64,
    /// Only the Messages API reports these.
    pub cache_write: u64,
}

impl Usage {
    pub(super) fn uncached(input: u64) -> Self {
        Self { input, ..Self::default() }
    }
}

/// A request from its start up to some point.
#[derive(Clone, Copy)]
struct Prefix {
    hash: Key,
    tokens: u64,
}

impl Prefix {
    /// Requests share a cache only if they have the same `scope`.
    fn empty(scope: &Value) -> Self {
        Self { hash: Key::of(scope.to_string()), tokens: 0 }
    }

    fn extended(self, bytes: &[u8], tokens: u64) -> Self {
        let hashed = [&self.hash.stored().to_le_bytes(), bytes].concat();
        Self { hash: Key::of(hashed), tokens: self.tokens + tokens }
    }
}

/// What one request does with the cache.
struct Access {
    looks_for: Vec<Prefix>,
    stores: Vec<Prefix>,
}

#[derive(Default)]
pub(super) struct Cache {
    entries: Mutex<HashSet<Key>>,
}

impl Cache {
    /// Reads and writes the cache for a request of `input` tokens. The model has `percent` tokens
    /// for each hundred of tandem's estimate.
    pub(super) fn serve(&self, api: Api, body: &Value, input: u64, percent: u64) -> Usage {
        let access = match api {
            Api::Messages => anthropic::access(body),
            Api::Responses | Api::Chat => openai::access(body),
        };
        let tokens = |prefix: &Prefix| (prefix.tokens.saturating_mul(percent) / 100).min(input);
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let found = access.looks_for.iter().filter(|prefix| entries.contains(&prefix.hash));
        let read = found.map(tokens).max().unwrap_or(0);
        let mut stored = 0;
        for prefix in access.stores.iter().filter(|prefix| tokens(prefix) >= LEAST_TOKENS) {
            entries.insert(prefix.hash);
            stored = tokens(prefix);
        }
        match api {
            Api::Messages => {
                Usage { input, cache_read: read, cache_write: stored.saturating_sub(read) }
            }
            Api::Responses | Api::Chat => {
                Usage { input, cache_read: read - read % openai::STEP_TOKENS, cache_write: 0 }
            }
        }
    }
}

/// The items of a list. Anything else but null is short for a list of one.
fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        other => std::slice::from_ref(other),
    }
}

fn without(value: &Value, field: &str) -> Value {
    let mut value = value.clone();
    if let Some(fields) = value.as_object_mut() {
        fields.shift_remove(field);
    }
    value
}
