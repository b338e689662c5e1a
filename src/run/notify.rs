//! Tells a user who may be away what tandem has done, or that it needs them.

use std::process::Stdio;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::problem::Problem;

const TITLE: &str = "tandem";

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum Notification {
    #[display("{_0} has stopped, and {_1} takes over")]
    Switches(Participant, Participant),
    #[display("all are limited; waiting until {}", clock(*_0))]
    Waits(Timestamp),
    #[display("the wait is over, and {_0} goes on")]
    Resumes(Participant),
    #[display("back in {_0}, whose limit is over")]
    Returns(Participant),
    #[display("the wait is over, since the conversation has gone on")]
    StopsWaiting,
    #[display("giving up: the task has been continued as often as max_continuations allows")]
    GivesUp,
    #[display("{_0} has stopped, and no other can take over")]
    Stuck(Participant),
    #[display("{_0} needs you")]
    NeedsPerson(Participant),
}

fn clock(at: Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%a %H:%M").to_string()
}

impl Notification {
    /// The escape sequence that makes the user's terminal show the notification, or else ring.
    pub fn for_terminal(self, env: &Environment) -> String {
        crate::terminal::notification(env, TITLE, &self.to_string())
    }

    /// Logs the notification, and starts the user's `notify` command.
    pub fn run_command(self, installation: &Installation) -> Result<()> {
        tracing::info!("{self}");
        let Some((program, args)) = installation.config.notify.split_first() else { return Ok(()) };
        let mut command = installation.env.command(installation.env.expanded(program));
        command.args(args).args([TITLE, &self.to_string()]);
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut child = child.with_context(|| {
            Problem::failed("cannot run `notify`").advise("correct it in config.toml")
        })?;
        std::thread::spawn(move || child.wait());
        Ok(())
    }
}
