//! Takes one change out of a file that may have changed again since.

use std::fs;

use anyhow::Result;

use crate::checkpoint::store::{Change, LINK, Reader, Version};
use crate::platform::git::Git;

pub enum Merged {
    /// The merged version. `None` means that the file should not exist.
    Clean(Option<Version>),
    /// A conflict: a later edit touches the same lines, or the file cannot be merged as text.
    Overlap,
}

/// A three-way merge. Its base is the file after the change, "ours" is the file now, and "theirs" is
/// the file before the change.
pub fn take_out(reader: &mut Reader, change: &Change, now: &Option<Version>) -> Result<Merged> {
    if let Some(version) = one_sided(&change.after, now, &change.before) {
        return Ok(Merged::Clean(version.clone()));
    }
    let (Some(base), Some(ours), Some(theirs)) = (&change.after, now, &change.before) else {
        return Ok(Merged::Overlap);
    };
    if [base, ours, theirs].iter().any(|it| it.mode == LINK) {
        return Ok(Merged::Overlap);
    }
    let Some(&mode) = one_sided(&base.mode, &ours.mode, &theirs.mode) else {
        return Ok(Merged::Overlap);
    };
    if let Some(object) = one_sided(&base.object, &ours.object, &theirs.object) {
        return Ok(Merged::Clean(Some(Version { object: object.clone(), mode })));
    }
    let scratch = tempfile::TempDir::new()?;
    for (name, version) in [("base", base), ("ours", ours), ("theirs", theirs)] {
        fs::write(scratch.path().join(name), reader.content(&version.object)?)?;
    }
    let git = Git { env: reader.env, folder: scratch.path() };
    let merged = git.output(&["merge-file", "--stdout", "ours", "base", "theirs"])?;
    if !merged.status.success() {
        return Ok(Merged::Overlap);
    }
    Ok(Merged::Clean(Some(reader.remember(merged.stdout, mode))))
}

/// The side that differs from the base. `None` if both do, each in its own way.
fn one_sided<'a, T: PartialEq>(base: &T, ours: &'a T, theirs: &'a T) -> Option<&'a T> {
    if ours == base {
        Some(theirs)
    } else if theirs == base || theirs == ours {
        Some(ours)
    } else {
        None
    }
}
