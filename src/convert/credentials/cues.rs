//! Searches a text for some hundreds of short strings at once.
//!
//! `aho-corasick` is fast only up to 64 strings. Beyond that it walks an automaton, in which each
//! step waits for the last, and takes five times as long. Here the first three bytes at each
//! position are looked up in a table, and nearly all positions need nothing more.

use std::ops::Range;

/// How many runs of three bytes a window of eight has.
const STEP: usize = 6;
const SLOTS: usize = 1 << 16;

struct Cue<T> {
    text: String,
    meaning: T,
}

/// Strings to search for, each with a meaning of the type `T`.
pub struct Cues<T> {
    /// For each hash of three bytes, a position in `groups`. The first group is empty.
    slots: Box<[u16; SLOTS]>,
    /// The cues whose first three bytes have one hash, the longest first.
    groups: Vec<Vec<Cue<T>>>,
}

/// A cue in a text.
pub struct Sighting<'a, T> {
    pub place: Range<usize>,
    pub meaning: &'a T,
}

/// The first eight bytes as one number, with zeros for those that are missing.
fn window(bytes: &[u8]) -> u64 {
    let mut padded = [0; 8];
    let length = bytes.len().min(8);
    padded[..length].copy_from_slice(&bytes[..length]);
    u64::from_le_bytes(padded)
}

/// The hash of the three bytes at `offset` in a window.
#[inline(always)]
fn slot(window: u64, offset: usize) -> usize {
    let four_bytes = (window >> (8 * offset)) as u32;
    // Multiplicative hashing. The factor's empty lowest byte pushes the fourth byte out.
    (four_bytes.wrapping_mul(0x3779_b100) >> 16) as usize
}

impl<T> Cues<T> {
    pub fn new() -> Self {
        Self { slots: Box::new([0; SLOTS]), groups: vec![Vec::new()] }
    }

    /// `text` is ASCII, and at least three bytes long.
    pub fn add(&mut self, text: &str, meaning: T) {
        let number = &mut self.slots[slot(window(text.as_bytes()), 0)];
        if *number == 0 {
            *number = self.groups.len() as u16;
            self.groups.push(Vec::new());
        }
        let group = &mut self.groups[usize::from(*number)];
        let place = group.partition_point(|other| other.text.len() >= text.len());
        group.insert(place, Cue { text: text.to_owned(), meaning });
    }

    /// The first cue from `from` on, and of several at one place the longest.
    pub fn next(&self, text: &str, from: usize) -> Option<Sighting<'_, T>> {
        let mut rest = &text.as_bytes()[from..];
        while !rest.is_empty() {
            rest = self.skip_windows_without_cue(rest);
            let window = window(rest);
            let step = STEP.min(rest.len());
            for offset in 0..step {
                for cue in &self.groups[usize::from(self.slots[slot(window, offset)])] {
                    if rest[offset..].starts_with(cue.text.as_bytes()) {
                        let start = text.len() - rest.len() + offset;
                        let place = start..start + cue.text.len();
                        return Some(Sighting { place, meaning: &cue.meaning });
                    }
                }
            }
            rest = &rest[step..];
        }
        None
    }

    /// Nearly all the time of masking is spent here. Apart from its caller, the loop keeps its
    /// variables in registers. It has no iterators, which are very slow in the tests' build.
    #[inline(never)]
    fn skip_windows_without_cue<'t>(&self, mut rest: &'t [u8]) -> &'t [u8] {
        while let Some(eight) = rest.first_chunk() {
            let window = u64::from_le_bytes(*eight);
            // With no branch between them, the processor does the look-ups side by side.
            let mut any = 0;
            let mut offset = 0;
            while offset < STEP {
                any |= self.slots[slot(window, offset)];
                offset += 1;
            }
            if any != 0 {
                break;
            }
            rest = &rest[STEP..];
        }
        rest
    }
}
