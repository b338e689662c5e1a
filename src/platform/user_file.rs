//! A text file that belongs to the user, changed in one step or not at all.

use crate::problem::Problem;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// The system, too, gives up on a chain of symlinks at this length.
const MOST_LINKS: usize = 40;

pub struct UserFile {
    pub path: PathBuf,
    /// The content when the file was read, or `None` if there was no such file.
    found: Option<String>,
}

impl UserFile {
    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        ensure!(
            path.is_file() || !path.exists(),
            Problem::invalid(format!("{shown} is not a regular file")).advise("move it away")
        );
        let found = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                bail!(
                    Problem::invalid(format!("{shown} is not UTF-8 text"))
                        .advise("save it as UTF-8")
                )
            }
            read => Some(read.with_context(|| format!("cannot read {shown}"))?),
        };
        Ok(Self { path: path.to_owned(), found })
    }

    pub fn exists(&self) -> bool {
        self.found.is_some()
    }

    /// The file's text, without a byte order mark. Empty if there is no file.
    pub fn text(&self) -> &str {
        self.found.as_deref().unwrap_or_default().trim_start_matches('\u{feff}')
    }

    /// `lines` with the line ends that this file uses.
    pub fn with_own_line_ends(&self, lines: &str) -> String {
        let is_crlf = self.text().split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
        if is_crlf { lines.replace('\n', "\r\n") } else { lines.to_owned() }
    }

    /// Replaces the file's text, keeping its symlinks, mode, owner and byte order mark. Writes
    /// nothing, and returns false, if the file has changed since it was read.
    pub fn replace(&self, text: &str, mode_if_new: u32) -> Result<bool> {
        let target = resolve(&self.path);
        let shown = self.path.display();
        let old = target.metadata().ok();
        let is_read_only = old.as_ref().is_some_and(|old| old.permissions().readonly());
        ensure!(
            !is_read_only,
            Problem::refused(format!("{shown} is read-only"))
                .advise("make it writable and try again")
        );
        let found = self.found.as_deref().unwrap_or_default();
        let byte_order_mark = &found[..found.len() - self.text().len()];
        let draft = || {
            let mode = if old.is_some() { 0o600 } else { mode_if_new };
            let mut draft = tempfile::Builder::new()
                .prefix(".tandem-")
                .permissions(Permissions::from_mode(mode))
                .tempfile_in(target.parent().unwrap_or(Path::new("/")))?;
            if let Some(old) = &old {
                // Only root may change a file's owner. Any other user nearly always owns the file
                // already.
                let _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
                draft.as_file().set_permissions(old.permissions())?;
            }
            draft.write_all([byte_order_mark, text].concat().as_bytes())?;
            draft.as_file().sync_all()?;
            io::Result::Ok(draft)
        };
        let draft = draft().with_context(|| format!("cannot write to {shown}"))?;
        if Self::read(&self.path)?.found != self.found {
            return Ok(false);
        }
        draft.persist(&target).with_context(|| format!("cannot write to {shown}"))?;
        Ok(true)
    }
}

/// Where `path` leads, even if no file is there yet.
pub fn resolve(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    let end = chain.take(MOST_LINKS).last().unwrap_or_default();
    let in_real_folder = || Some(end.parent()?.canonicalize().ok()?.join(end.file_name()?));
    in_real_folder().unwrap_or(end)
}

pub fn is_same(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => (one.dev(), one.ino()) == (other.dev(), other.ino()),
        _ => resolve(one) == resolve(other),
    }
}

/// The number of the line that `offset` is in.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_since_the_read_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes");
        let file = UserFile::read(&path).unwrap();
        fs::write(&path, "theirs").unwrap();
        assert!(!file.replace("ours", 0o600).unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), "theirs");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
