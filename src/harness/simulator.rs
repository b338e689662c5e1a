//! For tests without the real programs: changes a native session as its harness would.

use super::Native;
use crate::platform::environment::Environment;

pub trait Simulator {
    /// An empty native session, if the stand-in program cannot make one and a missing file is none.
    fn blank(&self, _env: &Environment) -> Option<Native> {
        None
    }

    /// Adds a prompt of one word, also after a write that was cut short.
    fn prompt(&self, native: &Native, word: &str);

    /// Takes the last prompt back. `before` is the word of the one before it.
    fn undo(&self, native: &Native, before: &str);
}

/// Each on a line of its own, whatever the file ends in.
pub fn add_lines(native: &Native, lines: &[serde_json::Value]) {
    use std::io::Write;
    let mut file = crate::platform::private::open_to_append(&native.path).unwrap();
    lines.iter().for_each(|line| write!(file, "\n{line}\n").unwrap());
}
