//! The commands that the menu runs while its harness is out of the way.

use anyhow::{Context, Result};
use clap::Parser;

use super::args::Cli;
use super::context::Commands;
use super::output;
use crate::run::Errand;

impl Commands {
    /// Runs the errand as if it had been typed, and returns a remark for the bar.
    pub fn run_errand(&self, errand: Errand, session: &str) -> Option<String> {
        let remark = match (self.execute_errand(errand, session), errand) {
            (Ok(()), Errand::Undo) => Some("the last turn is undone; `tandem redo` brings it back"),
            // The harness is about to show the findings as a turn.
            (Ok(()), Errand::Review) => Some("the review is in the conversation"),
            (Ok(()), Errand::Diff) => None,
            (Err(error), _) => {
                output::error(&error);
                None
            }
        };
        if remark.is_none() {
            // The harness's screen would hide what has been printed.
            let _ = output::ask("Press Enter to go back. ");
        }
        remark.map(str::to_owned)
    }

    fn execute_errand(&self, errand: Errand, session: &str) -> Result<()> {
        let command = Cli::try_parse_from(["tandem", &errand.to_string()])?.command;
        self.execute(command.context("that is no command")?, Some(session)).map(drop)
    }
}
