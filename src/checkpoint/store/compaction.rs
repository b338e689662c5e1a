//! Merges a store's packs, so that a file's versions are kept as differences from each other.
//!
//! Each snapshot adds a pack with the whole of every changed file. git finds differences only within one
//! pack, so until packs are merged, a row added to a database of 10 MB costs 10 MB.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use super::{Quarantine, SnapshotStore};
use crate::checkpoint::git::printed_by;
use crate::platform::entries;

/// With more packs than this, the small ones are merged.
const MOST_PACKS: usize = 16;
/// Once the new packs total this many bytes, they are merged with older ones to find deltas.
const MIN_BYTES_FOR_DELTAS: u64 = 256 << 10;
/// A merge for deltas rewrites the packs up to this size, which takes about a second.
const LARGEST_PACK_FOR_DELTAS: u64 = 128 << 20;

struct Pack {
    path: PathBuf,
    bytes: u64,
    written_at: SystemTime,
}

impl SnapshotStore<'_> {
    /// The store's packs, the smallest first.
    fn packs(&self) -> Vec<Pack> {
        let pack = |path: PathBuf| {
            let about = path.metadata().ok()?;
            Some(Pack { bytes: about.len(), written_at: about.modified().ok()?, path })
        };
        let files = entries(self.pack_folder());
        let paths = files.filter(|path| path.extension().is_some_and(|it| it == "pack"));
        let mut packs = Vec::from_iter(paths.filter_map(pack));
        packs.sort_by_key(|it| it.bytes);
        packs
    }

    /// Merges packs if the store has grown enough since the last compaction, and returns whether it
    /// had.
    pub(super) fn compact(&self) -> Result<bool> {
        let _upkeep = self.lock_for_upkeep()?;
        let stamp = self.path.join("tandem-compacted");
        let last_time = stamp.metadata().and_then(|it| it.modified()).ok();
        let packs = self.packs();
        let new_packs = packs.iter().filter(|it| Some(it.written_at) > last_time);
        let has_grown = new_packs.map(|it| it.bytes).sum::<u64>() >= MIN_BYTES_FOR_DELTAS;
        if !has_grown && packs.len() <= MOST_PACKS {
            return Ok(false);
        }
        let always_taken = if has_grown { LARGEST_PACK_FOR_DELTAS } else { MIN_BYTES_FOR_DELTAS };
        let mut chosen = Vec::new();
        let mut chosen_bytes = 0;
        for pack in packs {
            // A large pack is merged only once the smaller ones total half its size, so that it is
            // seldom rewritten.
            if pack.bytes <= always_taken.max(2 * chosen_bytes) {
                chosen_bytes += pack.bytes;
                chosen.push(pack.path);
            }
        }
        if chosen.len() > 1 {
            self.merge_packs(&chosen)?;
        }
        File::create(stamp)?.set_modified(SystemTime::now())?;
        Ok(true)
    }

    fn merge_packs(&self, packs: &[PathBuf]) -> Result<()> {
        let quarantine = Quarantine::new(self, "merging")?;
        let mut command = self.git(&["pack-objects", "--quiet", "--stdin-packs", "--threads=1"])?;
        command.args(["--delta-base-offset", "--window-memory=256m"]);
        command.arg(quarantine.path.join("pack/pack"));
        quarantine.take_objects_of(&mut command);
        let names = packs.iter().filter_map(|path| path.file_name()?.to_str());
        printed_by(&mut command, Vec::from_iter(names).join("\n").as_bytes())?;

        let lock = self.lock()?;
        // Check the old seal first, or the new one would hide damage to the packs.
        self.prepare(&lock)?;
        let released = quarantine.release(self, &lock)?;
        // Packs are named by their content, so the merged pack may have an old one's name. That one
        // must stay.
        for pack in packs.iter().filter(|it| !released.is_empty() && !released.contains(it)) {
            for extension in ["idx", "pack", "rev", "bitmap"] {
                let _ = fs::remove_file(pack.with_extension(extension));
            }
        }
        self.seal(&lock)?;
        self.run(&["pack-refs", "--all"], b"").map(drop)
    }
}
