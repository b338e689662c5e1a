//! Tells whether the command at some place in a text runs a certain program.
//!
//! Anything may stand before a program: `sudo`, `docker exec db`, a line of `ps`, or prose. So its name
//! counts as a whole word anywhere, except among the arguments of a program that starts no other.

use super::text::{self, before, is_quote, trailing};

/// How far an option may be from its program.
const LONGEST_COMMAND: usize = 400;

/// After these, a program's name is that of a test, a feature, a file or a thing to search for.
const STARTS_NO_OTHER: [&str; 15] = [
    "cargo", "git", "pytest", "mvn", "gradle", "gcc", "clang", "make", "tsc", "find", "grep", "rg",
    "ls", "mkdir", "cp",
];
/// Another command starts after each of these.
const STARTS: [&str; 6] = [";", "&&", "$(", "\\n", "-exec", " -- "];

/// The line that ends at `at`, with the lines that a backslash joins to it.
pub fn line_before(text: &str, at: usize) -> &str {
    let before = before(text, at, LONGEST_COMMAND);
    let is_end = |&(at, _): &(usize, &str)| !before[..at].trim_end_matches('\r').ends_with('\\');
    before.rmatch_indices('\n').find(is_end).map_or(before, |(at, _)| &before[at + 1..])
}

/// The last command of a line.
pub fn last_command(line: &str) -> &str {
    let command = line.rsplit(['|', '`']).next().unwrap_or(line);
    let command = command.rsplit("&& ").next().unwrap_or(command);
    command.rsplit("; ").next().unwrap_or(command)
}

/// What follows the program in the command, if that runs it. A name that ends in `*` stands for a
/// family, such as `mysql`, `mysqldump` and `mysqladmin`.
pub fn arguments_of<'a>(program: &str, command: &'a str) -> Option<&'a str> {
    let stem = program.trim_end_matches('*');
    if !command.contains(stem) {
        return None;
    }
    command.rmatch_indices(stem).find_map(|(at, _)| {
        let mut rest = &command[at + stem.len()..];
        if program.ends_with('*') {
            rest = rest.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '-');
        }
        let ends_word = rest.starts_with([' ', '\t', '\\']) || rest.starts_with(".exe");
        (ends_word && may_be_program(command, at)).then_some(rest)
    })
}

/// Whether a program's name can start at `at`.
fn may_be_program(command: &str, at: usize) -> bool {
    let lead = &command[..at];
    if lead.ends_with("\\n") {
        return true;
    }
    let folder = trailing(lead, |c| c.is_ascii_alphanumeric() || "/._-~".contains(c));
    let is_whole_word = if folder.ends_with('/') {
        // Far more folders than programs have such a name, as `/var/lib/mysql` has.
        folder.ends_with("bin/") || folder == "./" || folder == lead.trim_start()
    } else {
        // A diff puts `-` before a line.
        folder == "-" || (text::is_word_start(command, at) && !lead.ends_with(['.', '_', '-']))
    };
    is_whole_word && !is_argument(&lead[..at - folder.len()])
}

/// Whether the word after `lead` is an argument of a program that starts no other.
fn is_argument(lead: &str) -> bool {
    if lead.ends_with(is_quote) {
        return false;
    }
    let own = STARTS.iter().fold(lead, |rest, start| rest.rsplit(start).next().unwrap_or(rest));
    own.split(|c: char| c.is_whitespace() || is_quote(c))
        .any(|word| STARTS_NO_OTHER.contains(&word))
}
