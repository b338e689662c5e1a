//! Reads the patch format of OpenAI's models, which more than one harness offers them.

use std::path::Path;

use crate::conversation::{Hunk, Tool};

/// One tool for each file of a patch, or `None` if the text is not a patch.
pub fn parse(patch: &str, cwd: &Path) -> Option<Vec<Tool>> {
    let absolute = |path: &str| cwd.join(path.trim()).to_string_lossy().into_owned();
    let is_header = |line: &&str| {
        line.starts_with("*** ") && !line.starts_with("*** Move to: ") && *line != "*** End of File"
    };
    let mut lines = patch.trim().strip_prefix("*** Begin Patch")?.trim_start().lines().peekable();
    let mut tools = Vec::new();
    while let Some((action, path)) = lines.next().and_then(|line| line.split_once(" File: ")) {
        let path = absolute(path);
        let body: Vec<&str> =
            std::iter::from_fn(|| lines.next_if(|line| !is_header(line))).collect();
        tools.push(match action {
            "*** Add" => {
                let added = body.iter().map(|line| line.strip_prefix('+').unwrap_or(line));
                Tool::Write { path, content: added.flat_map(|line| [line, "\n"]).collect() }
            }
            "*** Delete" => Tool::Delete { path },
            "*** Update" => {
                let moved_to =
                    body.first().and_then(|line| line.strip_prefix("*** Move to: ")).map(absolute);
                Tool::Edit { path, hunks: Hunk::parse_all(body), moved_to }
            }
            _ => return None,
        });
    }
    (!tools.is_empty()).then_some(tools)
}
