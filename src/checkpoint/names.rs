//! How files are named to the user.

use std::path::{Path, PathBuf};

use crate::platform::git::top_of_repository;

/// A sentence names this many files, and counts the rest.
const MOST_IN_A_SENTENCE: usize = 20;

/// Names a file in the session's repository relative to the session's folder, and any other in full.
#[derive(Clone)]
pub struct Names {
    folder: PathBuf,
    top: PathBuf,
}

impl Names {
    pub fn from_folder(folder: &Path) -> Self {
        let top = top_of_repository(folder).unwrap_or(folder);
        Self { folder: folder.to_owned(), top: top.to_owned() }
    }

    pub fn one(&self, path: &Path) -> String {
        let mut way_up = PathBuf::new();
        for ancestor in self.folder.ancestors().take_while(|it| it.starts_with(&self.top)) {
            match path.strip_prefix(ancestor) {
                Ok(rest) if rest.as_os_str().is_empty() => break,
                Ok(rest) => return way_up.join(rest).display().to_string(),
                Err(_) => way_up.push(".."),
            }
        }
        path.display().to_string()
    }

    pub fn several(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
        let mut paths = paths.into_iter();
        let first = paths.by_ref().take(MOST_IN_A_SENTENCE);
        let mut names = Vec::from_iter(first.map(|path| self.one(path.as_ref())));
        let more = paths.count();
        if more > 0 {
            names.push(format!("and {more} more"));
        }
        names.join(", ")
    }
}
