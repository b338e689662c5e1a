//! tmux 3.2 or later, through its command line.

mod create;
mod script;
mod server;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::call::failed_with;
use super::input::check_pasteable;
use super::pane::PANE_IS_GONE;
use super::{Address, Backend, Created, Key, Layout, NewPane, Pane, Placement};
use crate::problem::Problem;
use script::Script;
use server::SERVER_IS_GONE;
pub use server::Server;
pub use snapshot::{Claim, Row, Snapshot};

pub(super) struct Tmux {
    server: Server,
    may_start: bool,
}

impl Tmux {
    pub fn new(server: Server, may_start: bool) -> Self {
        Self { server, may_start }
    }

    /// The pane as it is now. Every action asks this first, since the server may have been replaced
    /// after `pane` was listed.
    fn look_up(&self, pane: &Pane) -> Result<Option<Row>> {
        Ok(self.server.snapshot()?.and_then(|now| now.row_of(pane).cloned()))
    }

    /// The start of a script that types into `pane`.
    fn prepare_input(&self, pane: &Pane) -> Result<Script> {
        let row = self.look_up(pane)?.context(PANE_IS_GONE)?;
        ensure!(
            !row.process.has_exited,
            Problem::missing("the pane's program has ended").advise("close the pane")
        );
        // If the user has scrolled back, copy mode would take the keys.
        Ok(Script::of(&["copy-mode", "-q", "-t", &pane.id]))
    }
}

impl Backend for Tmux {
    fn address(&self) -> Address {
        Address::Tmux { server: self.server.socket.clone() }
    }

    fn create(&self, new: &NewPane, placement: Placement) -> Result<Created> {
        create::create(&self.server, self.may_start, new, placement)
    }

    fn apply_layout(&self, pane: &Pane, layout: Layout) -> Result<()> {
        self.look_up(pane)?.context(PANE_IS_GONE)?;
        self.server.run(&Script::of(&["select-layout", "-t", &pane.id, layout.into()]))?;
        Ok(())
    }

    fn send_text(&self, pane: &Pane, text: &str) -> Result<()> {
        check_pasteable(text)?;
        let script = self.prepare_input(pane)?;
        if !text.is_empty() {
            let buffer = format!("tandem-{}", uuid::Uuid::new_v4().simple());
            // -p brackets the paste if the program asks for that, and -r keeps the line feeds.
            let paste = ["paste-buffer", "-d", "-p", "-r", "-b", &buffer, "-t", &pane.id];
            let script = script.then(&["load-buffer", "-b", &buffer, "-"]).then(&paste);
            self.server.run_with_input(&script, text)?;
        }
        Ok(())
    }

    fn send_keys(&self, pane: &Pane, keys: &[Key]) -> Result<()> {
        let script = self.prepare_input(pane)?.then(&["send-keys", "-t", &pane.id]);
        if !keys.is_empty() {
            self.server.run(&script.with(keys.iter().map(<&str>::from)))?;
        }
        Ok(())
    }

    fn read_screen(&self, pane: &Pane, scrollback: u32) -> Result<String> {
        self.look_up(pane)?.context(PANE_IS_GONE)?;
        let start = (-i32::try_from(scrollback).unwrap_or(i32::MAX)).to_string();
        // -J joins the lines that the pane's width broke.
        let capture = Script::of(&["capture-pane", "-p", "-J", "-S", &start, "-t", &pane.id]);
        let screen = self.server.run(&capture)?;
        Ok(screen.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n"))
    }

    fn list(&self) -> Result<Vec<Pane>> {
        let Some(snapshot) = self.server.snapshot()? else { return Ok(Vec::new()) };
        let caller = snapshot.caller().map(|row| row.pane.id.clone());
        let mut seen = HashSet::new();
        let panes = snapshot.rows.into_iter().map(|row| row.pane);
        Ok(panes
            .filter(|pane| seen.insert(pane.id.clone()))
            .map(|pane| Pane { is_caller: caller.as_ref() == Some(&pane.id), ..pane })
            .collect())
    }

    fn close(&self, pane: &Pane) -> Result<()> {
        if self.look_up(pane)?.is_none() {
            return Ok(());
        }
        match self.server.run(&Script::of(&["kill-pane", "-t", &pane.id])) {
            Err(error)
                if failed_with(&error, &["can't find pane"])
                    || failed_with(&error, SERVER_IS_GONE) =>
            {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }
}
