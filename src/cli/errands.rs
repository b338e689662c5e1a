//! The commands that the menu runs while its harness is out of the way.

use anyhow::{Context, Result};
use clap::Parser;

use super::args::Cli;
use super::commands::Next;
use super::context::Commands;
use super::output;
use crate::run::{AfterErrand, Errand};
use crate::terminal::ignoring_ctrl_c;

impl Commands {
    /// Runs the errand as if it had been typed.
    pub fn run_errand(&self, errand: Errand, session: &str) -> AfterErrand {
        let outcome = match errand {
            // Ctrl-C stops a review's turn. At undo's question it would end the whole session.
            Errand::Review => self.execute_errand(errand, session),
            Errand::Undo | Errand::Diff => ignoring_ctrl_c(|| self.execute_errand(errand, session)),
        };
        let remark = match (outcome, errand) {
            (Ok(Next::Terminate), _) => return AfterErrand::Terminate,
            (Ok(Next::Done(0)), Errand::Undo) => {
                Some("the last turn is undone; `tandem redo` brings it back")
            }
            // The harness is about to show the findings as a turn.
            (Ok(Next::Done(0)), Errand::Review) => Some("the review is in the conversation"),
            (Ok(_), _) => None,
            (Err(error), _) => {
                output::error(&error);
                None
            }
        };
        if remark.is_none() {
            // The harness's screen would hide what has been printed.
            let _ = ignoring_ctrl_c(|| output::ask("Press Enter to go back. "));
        }
        AfterErrand::Reopen { remark: remark.map(str::to_owned) }
    }

    fn execute_errand(&self, errand: Errand, session: &str) -> Result<Next> {
        let command = Cli::try_parse_from(["tandem", &errand.to_string()])?.command;
        self.execute(command.context("that is no command")?, Some(session))
    }
}
