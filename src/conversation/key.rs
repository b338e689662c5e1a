//! The identity of a record, and the ids that tandem mints to carry one.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A 60-bit hash of a native identity: it fits in a UUID and in an SQLite integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("{_0:015x}")]
pub struct Key(i64);

const MINTED_PREFIX: &str = "7a6d";

impl Key {
    pub fn of(identity: impl AsRef<[u8]>) -> Self {
        let [a, b, c, d, e, f, g, h, ..] = *blake3::hash(identity.as_ref()).as_bytes();
        Self((u64::from_le_bytes([a, b, c, d, e, f, g, h]) >> 4) as i64)
    }

    /// The identity of a named part of this record, such as one block of a message.
    pub fn part(self, name: impl fmt::Display) -> Self {
        Self::of(format!("{self}/{name}"))
    }

    pub fn from_stored(number: i64) -> Self {
        Self(number)
    }

    /// A key with a fixed meaning, for records of tandem's own that copy nothing.
    pub const fn reserved(number: u8) -> Self {
        Self(number as i64)
    }

    pub fn stored(self) -> i64 {
        self.0
    }

    pub fn parse(hex: &str) -> Option<Self> {
        let number = i64::from_str_radix(hex, 16).ok()?;
        (hex.len() == 15 && number >= 0).then_some(Self(number))
    }

    /// A version 8 UUID that names this key. `nonce` tells copies of one record apart.
    pub fn mint(self, nonce: u64) -> String {
        // The nonce fills the first three groups, and the key the last two. The two 8s are the
        // UUID's version and variant.
        let high = nonce >> 28 & 0xffff;
        let middle = nonce >> 12 & 0xffff;
        let low = nonce & 0xfff;
        let head = self.0 >> 48;
        let tail = self.0 & 0xffff_ffff_ffff;
        format!("{MINTED_PREFIX}{high:04x}-{middle:04x}-8{low:03x}-8{head:03x}-{tail:012x}")
    }

    /// The key in a UUID that [`Key::mint`] made.
    pub fn minted_in(uuid: &str) -> Option<Self> {
        if !uuid.starts_with(MINTED_PREFIX) || uuid.get(13..15)? != "-8" {
            return None;
        }
        Self::parse(&[uuid.get(20..23)?, uuid.get(24..)?].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minted_id_is_a_uuid_that_gives_its_key_back() {
        let key = Key::of("record");
        let minted = key.mint(u64::MAX);
        assert_eq!(uuid::Uuid::parse_str(&minted).unwrap().get_version_num(), 8);
        assert_eq!(Key::minted_in(&minted), Some(key));
    }

    #[test]
    fn copies_of_one_record_get_different_ids() {
        let key = Key::of("record");
        assert_ne!(key.mint(u64::MAX), key.mint(1));
    }

    #[test]
    fn native_ids_are_not_taken_for_minted_ones() {
        assert_eq!(Key::minted_in("7a6d1f8c-d67c-402a-8ce1-c3a58b80cc60"), None);
        assert_eq!(Key::minted_in("7a6dé"), None);
    }

    #[test]
    fn the_hash_is_pinned() {
        assert_eq!(Key::of("").to_string(), "a6a1f9f5b94913a");
    }
}
