//! tandem's slash commands. All but `/switch` run as they would in a second terminal.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Switch, Thread};
use crate::acp::{options, replay};
use crate::config::Handover;
use crate::platform::environment::own_program;
use crate::problem::Problem;
use crate::session;

/// How a command has ended.
struct Output {
    has_succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Thread<'_> {
    /// `None` if the prompt is none of tandem's commands.
    pub(super) fn run_command(&mut self, params: &Value) -> Option<Result<()>> {
        let line = command_line(params)?;
        let words = Vec::from_iter(line.split_whitespace());
        let (&name, args) = words.split_first()?;
        options::COMMANDS.iter().find(|known| known.name == name)?;
        Some(if name == "switch" { self.switch_by_command(args) } else { self.run_own(name, args) })
    }

    fn switch_by_command(&mut self, args: &[&str]) -> Result<()> {
        let mut named = None;
        let mut handover = None;
        for &arg in args {
            match arg {
                "--light" => handover = Some(Handover::Light),
                "--full" => handover = Some(Handover::Full),
                name if named.is_none() => named = Some(name.to_lowercase()),
                _ => bail!(
                    Problem::invalid(format!("{arg:?} is one word too many"))
                        .advise("write `/switch NAME`")
                ),
            }
        }
        let switch = self.switch_to(named.as_deref(), handover)?;
        let to = self.switch(switch)?;
        self.speaker = Some(to);
        self.remark(&format!("{to} has the conversation"));
        Ok(())
    }

    /// The switch to the named participant, or else to the next.
    pub(super) fn switch_to(
        &self,
        name: Option<&str>,
        handover: Option<Handover>,
    ) -> Result<Switch> {
        let order = match self.client.store().participant_if_named(name)? {
            Some(named) => vec![named],
            None => session::unnamed_order(&self.client, &self.session()?)?,
        };
        Ok(Switch { order, is_named: name.is_some(), handover })
    }

    fn run_own(&mut self, name: &str, args: &[&str]) -> Result<()> {
        self.show_news()?;
        let Output { has_succeeded, stdout, stderr } = self.run_tandem(name, args)?;
        if !has_succeeded {
            bail!("{}", stderr.trim().trim_start_matches("error: "));
        }
        self.show(replay::said(&match name {
            "review" => stdout,
            "diff" => replay::fenced("diff", &stdout),
            _ => replay::fenced("", &stdout),
        }));
        if !stderr.trim().is_empty() {
            self.show(replay::remark(stderr.trim()));
        }
        // A review is a turn, which has now been shown.
        self.shown_through = self.client.store().head(self.session()?.conversation)?;
        Ok(())
    }

    /// The command reaches this thread by its socket, as an undo has to, so the mailbox is pumped.
    fn run_tandem(&mut self, name: &str, args: &[&str]) -> Result<Output> {
        let session = self.session()?;
        let program = own_program().context("cannot find tandem's own program")?;
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        let mut command = self.client.env().command(program);
        command.args([name, "--session", &self.id]).args(args).current_dir(session.folder());
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        self.control.is_running_command = true;
        self.publish_state();
        let mut wait = || {
            let mut child = command.spawn()?;
            let mut is_told = false;
            loop {
                self.pump();
                if let Some(status) = child.try_wait()? {
                    return anyhow::Ok(status);
                }
                // An undo is short, and must not be left half done.
                if name == "review" && self.is_cancelled() && !std::mem::replace(&mut is_told, true)
                {
                    kill_process(Pid::from_child(&child), Signal::TERM)?;
                }
            }
        };
        let status = wait();
        self.control.is_running_command = false;
        Ok(Output {
            has_succeeded: status?.success(),
            stdout: text_of(stdout)?,
            stderr: text_of(stderr)?,
        })
    }
}

/// What follows the slash, if the prompt starts with one. A file that it mentions stands as its address.
pub fn command_line(params: &Value) -> Option<String> {
    let (first, rest) = params["prompt"].as_array()?.split_first()?;
    let mut parts = vec![first["text"].as_str()?.trim_start().strip_prefix('/')?];
    for block in rest {
        let fields = [&block["text"], &block["uri"], &block["resource"]["uri"]];
        parts.extend(fields.into_iter().find_map(Value::as_str));
    }
    Some(parts.join(" "))
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
