//! Finds the files that may be all that is left of something lost.
//!
//! Nothing on the disk ties a `.gz` to its dump. So once anything is lost, a file is a possible remnant
//! unless all that it has gained is known to come from elsewhere: from a file that the first snapshot
//! holds, or from the model, which typed those words into its calls.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::earlier::{EarlierFiles, Source};
use crate::checkpoint::store::{Change, Reader};
use crate::checkpoint::turn::calls::Calls;
use crate::checkpoint::turn::difference::Difference;
use crate::store::EntryKind;

/// Words shorter than this turn up in unrelated files by chance, and prove no copying.
const SHORTEST_TELLING_WORD: usize = 4;

type Words<'a> = HashSet<&'a [u8]>;

/// The changed files that may hold content from `losses`. `earlier_calls` are the calls of earlier
/// turns, in which the model may have read what is lost.
pub fn remnants_of(
    losses: &BTreeMap<PathBuf, EntryKind>,
    calls: &Calls,
    earlier_calls: &Calls,
    differences: &[Difference],
    reader: &mut Reader,
) -> Result<BTreeSet<PathBuf>> {
    let mut remnants = BTreeSet::new();
    let has_lost_file = losses.values().any(|kind| *kind == EntryKind::File);
    // Build folders shrink all the time, and that is no reason to keep what a script did to the sources.
    let may_have_absorbed =
        |path: &Path| has_lost_file || calls.commands.iter().any(|it| it.names(path));

    let typed_texts = calls.commands.iter().map(|it| &it.text).chain(&calls.typed);
    let typed = Words::from_iter(typed_texts.flat_map(|text| words_in(text.as_bytes())));
    let shown_texts = [calls, earlier_calls].into_iter().flat_map(|it| shown_of(losses, it));
    let mut shown = Words::from_iter(shown_texts.flat_map(|text| words_in(text.as_bytes())));
    shown.retain(|word| word.len() >= SHORTEST_TELLING_WORD);

    for difference in differences {
        let mut earlier = EarlierFiles::of(difference);
        for (path, Change { before, after }) in &difference.files {
            let Some(new) = after else { continue };
            let content = reader.content(&new.object)?;
            let old_content = match before {
                Some(old) => reader.content(&old.object)?,
                None => Vec::new(),
            };
            let old_words = Words::from_iter(words_in(&old_content));
            let may_be_converted = before.is_none() || may_have_absorbed(path);
            // The model may have read what is lost, and typed it out.
            let may_be_from_loss =
                |word| shown.contains(word) || (may_be_converted && !typed.contains(word));
            let mut gained = words_in(&content).filter(|word| !old_words.contains(word));
            if gained.any(may_be_from_loss)
                && earlier.source_of(reader, path, new)? != Source::SameContent
            {
                remnants.insert(path.clone());
            }
        }
    }
    Ok(remnants)
}

/// The results of the calls that have named something lost.
fn shown_of<'a>(losses: &BTreeMap<PathBuf, EntryKind>, calls: &'a Calls) -> Vec<&'a String> {
    let reads = calls.read.iter().filter(|(path, _)| losses.keys().any(|it| path.starts_with(it)));
    let commands =
        calls.commands.iter().filter(|it| losses.keys().any(|lost| it.reaches_into(lost)));
    reads.map(|(_, text)| text).chain(commands.map(|it| &it.output)).collect()
}

fn words_in(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || byte.is_ascii_punctuation();
    text.split(is_separator).filter(|word| !word.is_empty())
}
