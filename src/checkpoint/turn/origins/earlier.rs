//! Looks for a new file's source among those that the turn's first snapshot holds.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::checkpoint::store::{Reader, Version};
use crate::checkpoint::turn::difference::Difference;

/// The first snapshot's files. They are listed only on first use, since most turns never need them.
pub struct EarlierFiles<'a> {
    difference: &'a Difference,
    known: Option<KnownFiles>,
}

struct KnownFiles {
    by_path: BTreeMap<PathBuf, Version>,
    contents: HashSet<String>,
}

#[derive(PartialEq)]
pub enum Source {
    SameContent,
    /// An earlier file has the same name with an extension added or removed, as by `gzip` or
    /// `gunzip`.
    SameName,
    Unknown,
}

impl<'a> EarlierFiles<'a> {
    pub fn of(difference: &'a Difference) -> Self {
        Self { difference, known: None }
    }

    pub fn source_of(&mut self, reader: &mut Reader, path: &Path, new: &Version) -> Result<Source> {
        let KnownFiles { by_path, contents } = match &mut self.known {
            Some(known) => known,
            unknown => {
                let by_path = reader.files(&self.difference.root, &self.difference.before_tree)?;
                let contents = by_path.values().map(|it| it.object.clone()).collect();
                unknown.insert(KnownFiles { by_path, contents })
            }
        };
        if contents.contains(&new.object) {
            return Ok(Source::SameContent);
        }
        let mut packed_name = path.as_os_str().to_owned();
        packed_name.push(".");
        let next_name = by_path.range(PathBuf::from(packed_name)..).next().map(|(name, _)| name);
        let is_unpacked = next_name.is_some_and(|name| name.with_extension("") == path);
        let is_packed =
            path.extension().is_some() && by_path.contains_key(&path.with_extension(""));
        Ok(if is_packed || is_unpacked { Source::SameName } else { Source::Unknown })
    }
}
