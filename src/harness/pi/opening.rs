//! Has pi load a copy of a session, since it migrates and adds to a file that it opens.

use anyhow::Result;

use crate::harness::opening::{self, Opening};
use crate::harness::{Native, Program};

pub fn try_open(program: &Program, native: &Native) -> Result<Opening> {
    opening::ensure_offers(program, &["--mode", "--no-extensions"])?;
    let copy = tempfile::Builder::new().suffix(".jsonl").tempfile()?;
    std::fs::copy(&native.path, copy.path())?;
    let mut command = program.command();
    command.env("PI_OFFLINE", "1").args(["--mode", "rpc", "--no-extensions", "--session"]);
    opening::by_exit_status(command.arg(copy.path()))
}
