//! What a colleague is told beside the question.

use std::path::{Path, PathBuf};

use crate::conversation::TANDEM_TAG;
use crate::harness::Access;
use crate::platform::git::top_of_repository;
use crate::store::{Session, SessionKind};

const BOARDS: [&str; 2] = [".collab/collaboration.md", "collaboration.md"];

/// The brief comes with every question, since the access and the board may have changed since the last.
pub fn around(question: &str, session: &Session, access: Access) -> String {
    let whose = match session.kind {
        SessionKind::Colleague => "another coding agent that works in this project",
        _ => "the agent that is working on the conversation above",
    };
    let may = match access {
        Access::Read => "and may not change any.",
        Access::Edit => "and edit them if you are asked to; say what you changed.",
    };
    let board = match board(session.folder()) {
        Some(path) => {
            format!("The agents' collaboration board is {}; read it first.", path.display())
        }
        None => "This project has no collaboration board.".to_owned(),
    };
    format!(
        "{TANDEM_TAG} You are being consulted as a colleague by {whose}. Your final message goes to \
         that agent and not to a person, so make it complete, and disagree where you have reason to. \
         You may read the project's files, {may} {board}\n\nIt asks:\n{question}"
    )
}

/// The nearest collaboration board, from `cwd` up to the top of its repository.
fn board(cwd: &Path) -> Option<PathBuf> {
    let top = top_of_repository(cwd).unwrap_or(Path::new("/"));
    let folders = cwd.ancestors().take_while(|folder| folder.starts_with(top));
    folders.flat_map(|folder| BOARDS.map(|name| folder.join(name))).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::private::replace;

    #[test]
    fn the_search_goes_upwards_and_stops_at_the_root_of_a_worktree() {
        let outer = tempfile::TempDir::new().unwrap();
        let (outer, tree) = (outer.path(), outer.path().join("tree"));
        let cwd = tree.join("a/b");
        replace(&outer.join(BOARDS[1]), "").unwrap();
        assert_eq!(board(&cwd), Some(outer.join(BOARDS[1])));
        replace(&tree.join(".git"), "gitdir: elsewhere").unwrap();
        assert_eq!(board(&cwd), None);
        for nearer in [tree.join(BOARDS[1]), tree.join(BOARDS[0]), tree.join("a").join(BOARDS[1])] {
            replace(&nearer, "").unwrap();
            assert_eq!(board(&cwd), Some(nearer));
        }
    }
}
