//! Has Claude Code load a session without its hooks and servers, and save nothing.

use anyhow::Result;

use crate::harness::opening::{self, Opening};
use crate::harness::{Native, Program};

const HARMLESS: [&str; 2] = ["--no-session-persistence", "--safe-mode"];
/// With prompts as a stream, an empty input is no error.
const STREAMED: [&str; 4] =
    ["--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"];

pub fn try_open(program: &Program, native: &Native) -> Result<Opening> {
    opening::ensure_offers(program, &HARMLESS)?;
    let mut command = program.command();
    command.args(HARMLESS).args(STREAMED).arg("--resume");
    // By its id, as a launch does, which also shows whether Claude looks where tandem does.
    if super::storage::belongs_to(&native.path, &program.env.cwd) {
        command.arg(&native.id);
    } else {
        command.arg(&native.path);
    }
    opening::by_exit_status(&mut command)
}
