//! The tokens of a request to the model, as its provider has counted them.

use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;

use crate::conversation::Key;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tokens {
    /// All that the model has read, from a cache or not.
    pub input: u64,
    /// The part of `input` that came from the provider's cache, if the harness records that.
    pub cached_input: Option<u64>,
    /// All that the model has written, with its reasoning.
    pub output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestTokens {
    /// Tells requests apart, in a harness that may record one several times.
    pub id: Option<Key>,
    pub tokens: Tokens,
}

impl Tokens {
    pub fn plus(self, other: Self) -> Self {
        let cached = self.cached_input.zip(other.cached_input);
        Self {
            input: self.input.saturating_add(other.input),
            cached_input: cached.map(|(own, others)| own.saturating_add(others)),
            output: self.output.saturating_add(other.output),
        }
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} input tokens", HumanCount(self.input))?;
        if let Some(cached) = self.cached_input {
            write!(out, " ({} cached)", HumanCount(cached))?;
        }
        write!(out, " and {} output tokens", HumanCount(self.output))
    }
}

/// The figures of a record. Each is `None` if the record lacks it.
#[derive(Default)]
pub(in crate::harness) struct Counts {
    pub id: Option<Key>,
    pub input: Option<u64>,
    pub cache_read: Option<u64>,
    pub cache_write: Option<u64>,
    pub output: Option<u64>,
    /// Only if `output` leaves it out.
    pub reasoning: Option<u64>,
}

impl Counts {
    /// For a harness whose `input` includes what was read from and written to the cache.
    pub fn with_cache_inside(self) -> Option<RequestTokens> {
        let output = self.output?.saturating_add(self.reasoning.unwrap_or(0));
        let tokens = Tokens { input: self.input?, cached_input: self.cache_read, output };
        // A provider that counts nothing leaves zeros.
        (tokens.input > 0 || tokens.output > 0).then_some(RequestTokens { id: self.id, tokens })
    }

    /// For a harness whose `input` leaves that out.
    pub fn with_cache_apart(self) -> Option<RequestTokens> {
        let cache = [self.cache_read, self.cache_write].into_iter().flatten();
        let input = cache.fold(self.input?, u64::saturating_add);
        Self { input: Some(input), ..self }.with_cache_inside()
    }
}
