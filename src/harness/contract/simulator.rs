//! For tests without the real programs: changes a native session as its harness would.

use super::Native;
use crate::platform::environment::Environment;

pub trait Simulator {
    /// An empty native session, for a harness whose sessions the stand-in program cannot make, and
    /// for which a missing file is not an empty session.
    fn blank(&self, _env: &Environment) -> Option<Native> {
        None
    }

    /// Adds a prompt of one word, also after a write that was cut short.
    fn prompt(&self, native: &Native, word: &str);

    /// Takes the last prompt back. `before` is the word of the prompt before that one.
    fn undo(&self, native: &Native, before: &str);

    /// If the session is a tree: the record under which a program that opened it now would hang its
    /// next prompt.
    fn leaf(&self, _native: &Native) -> Option<String> {
        None
    }

    /// Adds a prompt from a program that has loaded the session as far as `leaf`.
    fn prompt_under(&self, native: &Native, _leaf: &str, word: &str) {
        self.prompt(native, word);
    }

    /// Leaves the traces by which the harness's program shows that process `pid` has the session
    /// open.
    fn announce(&self, _env: &Environment, _native: &Native, _pid: u32) {}

    /// Adds bookkeeping as another tool might, with this id, and under the oldest record or none.
    fn add_foreign_records(&self, native: &Native, id: &str);
}

/// Appends each record on a line of its own, even if the file ends in a torn line.
pub fn add_lines(native: &Native, lines: &[serde_json::Value]) {
    use std::io::Write;
    let mut file = crate::platform::private::open_to_append(&native.path).unwrap();
    for line in lines {
        write!(file, "\n{line}\n").unwrap();
    }
}

/// The field `name` of each line that has it.
pub fn fields(native: &Native, name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(&native.path).unwrap_or_default();
    let records = text.lines().filter_map(|line| serde_json::from_str(line).ok());
    records
        .filter_map(|record: serde_json::Value| Some(record[name].as_str()?.to_owned()))
        .collect()
}
