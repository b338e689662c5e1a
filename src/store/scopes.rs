//! A session's scope: the folders whose words it holds. `[projects]` confines it by all of them.
//!
//! A folder is resolved when the session enters it, since a link or a worktree may be gone by the time
//! that anyone asks. Each also goes into a file, so that a session which is recovered without the
//! database is confined as before.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rusqlite::params;

use super::{ConversationId, Seq, Session, Store};
use crate::conversation::Key;
use crate::platform::git::in_main_checkout;
use crate::platform::{private, resolved};

impl Store {
    /// Adds a folder to the session's scope, for good.
    pub fn note_visit(&self, id: &str, folder: &Path) -> Result<()> {
        let mut places = vec![folder.to_owned(), resolved(folder)];
        places.extend(in_main_checkout(folder));
        for place in places {
            let place = place.to_string_lossy();
            if self.run("INSERT OR IGNORE INTO visits VALUES (?, ?)", [id, &place])? > 0 {
                let path = self.scope_file(id);
                let line = format!("{}\n", serde_json::to_string(&place)?);
                let written = private::open_to_append(&path)?.write_all(line.as_bytes());
                written.with_context(|| format!("cannot write to {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Its project, and then every other folder that has been noted. To decide who may know the session,
    /// ask `access::scope`, which first notes what the latest events have added.
    pub fn folders_of(&self, session: &Session) -> Result<Vec<PathBuf>> {
        let visits: Vec<String> =
            self.all("SELECT folder FROM visits WHERE session = ?", [&session.id])?;
        let mut folders = vec![session.cwd.clone()];
        folders.extend(session.moved_to.clone());
        folders.extend(visits.into_iter().map(PathBuf::from));
        Ok(folders)
    }

    /// The last event that has been searched for places under this version of the rules.
    pub fn checked_through(&self, conversation: ConversationId, rules: Key) -> Result<Seq> {
        let sql = "SELECT through FROM scope_checks WHERE conversation = ? AND rules = ?";
        Ok(self.one(sql, params![conversation, rules])?.unwrap_or(Seq::START))
    }

    pub fn note_checked(
        &self,
        conversation: ConversationId,
        rules: Key,
        through: Seq,
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO scope_checks VALUES (?, ?, ?)";
        self.run(sql, params![conversation, rules, through]).map(drop)
    }

    /// Gives a session that has been recovered the scope that its file has.
    pub fn recover_scope(&self, id: &str) -> Result<()> {
        let lines = fs::read_to_string(self.scope_file(id)).unwrap_or_default();
        // The last line may be torn.
        for folder in lines.lines().filter_map(|line| serde_json::from_str::<String>(line).ok()) {
            self.run("INSERT OR IGNORE INTO visits VALUES (?, ?)", [id, &folder])?;
        }
        Ok(())
    }

    /// Part of a migration: earlier releases stored folders as they were named, and in no file.
    pub(super) fn resolve_scopes(&self) -> Result<()> {
        let sql = "SELECT id, cwd FROM sessions UNION SELECT id, folder FROM sessions WHERE folder NOT NULL
                   UNION SELECT session, folder FROM visits";
        let visits: Vec<(String, String)> =
            self.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        self.run("DELETE FROM visits", [])?;
        visits.iter().try_for_each(|(id, folder)| self.note_visit(id, Path::new(folder)))
    }

    pub(super) fn remove_scope_file(&self, id: &str) {
        let _ = fs::remove_file(self.scope_file(id));
    }

    fn scope_file(&self, id: &str) -> PathBuf {
        self.path.with_file_name("scopes").join(id)
    }
}
