//! Masks what is surely a credential. It is a net, and no guarantee.
//!
//! A credential gives itself away in one of three ways:
//!
//! - by its own form, such as a vendor's prefix ([`vendors`], [`private_keys`]);
//! - by its place: after a name ([`assignments`], [`headers`]), or where a URL, a command or a
//!   table has its password ([`urls`], [`commands`], [`tables`]);
//! - by being a value that the user has configured ([`known`]).
//!
//! A place alone proves nothing, since code has a variable there and documentation a placeholder.
//! So [`names`] judges the name, and [`looks`] the value. The scanners on crates.io go by entropy
//! instead, which would mask every hash.
//!
//! All text that passes between participants comes through here. [`scan`] therefore searches only
//! for short cues, and the other modules look at a bounded stretch of text around each.

mod assignments;
mod commands;
mod cues;
mod event;
mod headers;
mod known;
mod looks;
mod names;
mod private_keys;
mod programs;
mod scan;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod urls;
mod vendors;

use std::ops::Range;

use crate::config::Config;
use known::KnownValues;

const MASK_START: &str = "[tandem: ";
const MASK_END: &str = " withheld]";
/// No kind's name is longer.
const LONGEST_KIND: usize = 24;
/// Real text needs one, and one more that finds nothing. The bound keeps any text's cost linear.
const MOST_ROUNDS: usize = 8;

/// A credential that has been found in a text.
struct Secret {
    /// What its mask calls it.
    kind: &'static str,
    place: Range<usize>,
}

/// Masks the credentials that anyone would know, and those of the user's configuration.
#[derive(Clone)]
pub struct Masks {
    known: KnownValues,
}

impl Masks {
    /// Knows the secrets in the `env` of every participant.
    pub fn new(config: &Config) -> Self {
        let variables = config.participants.iter().flat_map(|participant| &participant.env);
        Self::from_variables(variables.map(|(name, value)| (name.as_str(), value.as_str())))
    }

    /// Knows the secrets among these names and values.
    pub fn from_variables<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { known: KnownValues::among(variables) }
    }

    /// Returns how many credentials it has masked.
    pub fn mask_text(&self, text: &mut String) -> u64 {
        let mut count = 0;
        // A mask changes what stands around it, and so may bring another secret to light.
        for _ in 0..MOST_ROUNDS {
            match self.mask_once(text) {
                0 => break,
                masked => count += masked,
            }
        }
        count
    }

    fn mask_once(&self, text: &mut String) -> u64 {
        let mut secrets = scan::secrets_in(text);
        secrets.extend(self.known.secrets_in(text));
        secrets.retain(|secret| !is_inside_mask(text, secret.place.start));
        if secrets.is_empty() {
            return 0;
        }
        let secrets = without_overlaps(secrets);
        let mut masked = String::with_capacity(text.len());
        let mut copied = 0;
        for Secret { kind, place } in &secrets {
            masked.extend([&text[copied..place.start], MASK_START, kind, MASK_END]);
            copied = place.end;
        }
        masked.push_str(&text[copied..]);
        *text = masked;
        secrets.len() as u64
    }
}

/// Whether the text holds one of tandem's masks.
pub fn has_mask(text: &str) -> bool {
    let mut starts = memchr::memmem::find_iter(text.as_bytes(), MASK_START);
    starts.any(|start| mask_length(&text[start..]).is_some())
}

/// The length of the mask that the text starts with.
fn mask_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix(MASK_START)?;
    let kind_length = text::after(rest, 0, LONGEST_KIND + MASK_END.len()).find(MASK_END)?;
    let is_kind = rest[..kind_length].chars().all(|c| c.is_ascii_alphanumeric() || c == ' ');
    is_kind.then_some(MASK_START.len() + kind_length + MASK_END.len())
}

/// A mask has words such as "token" in it, and must come through a second masking unchanged.
fn is_inside_mask(text: &str, at: usize) -> bool {
    let before = text::before(text, at, MASK_START.len() + LONGEST_KIND + MASK_END.len());
    let Some(bracket) = before.rfind('[') else { return false };
    let start = at - before.len() + bracket;
    mask_length(&text[start..]).is_some_and(|length| at < start + length)
}

/// Sorts the secrets, and joins those that overlap. Of two that start together, the one that was
/// found first gives the kind.
fn without_overlaps(mut secrets: Vec<Secret>) -> Vec<Secret> {
    secrets.sort_by_key(|secret| secret.place.start);
    let mut joined: Vec<Secret> = Vec::new();
    for secret in secrets {
        match joined.last_mut() {
            Some(last) if secret.place.start < last.place.end => {
                last.place.end = last.place.end.max(secret.place.end);
            }
            _ => joined.push(secret),
        }
    }
    joined
}
