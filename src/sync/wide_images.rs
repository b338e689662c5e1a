//! Finds images that an earlier tandem delivered at a size which an API refuses among many.

use anyhow::Result;

use crate::conversation::Event;
use crate::convert::images;
use crate::harness::{Decoded, Found};
use crate::store::Replica;

pub fn fault(replica: &Replica) -> Result<Option<&'static str>> {
    let (mut count, mut has_wide_copy) = (0, false);
    for decoded in replica.participant.open(&replica.native, None)?.findings() {
        match decoded? {
            Decoded::Cut { .. } | Decoded::Event(Found { event: Event::Compaction(_), .. }) => {
                (count, has_wide_copy) = (0, false);
            }
            Decoded::Event(Found { event, copy_of, .. }) => {
                let held = &event.message().images;
                count += held.len();
                has_wide_copy |= copy_of.is_some()
                    && held.iter().any(|image| images::side(image) > Some(images::MAX_SIDE));
            }
            _ => {}
        }
    }
    let fault = "it holds an image too large for a request with so many";
    Ok((has_wide_copy && count > images::FEW).then_some(fault))
}
