//! What tandem itself shows in the editor: the journal, its remarks, its options and its commands.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::Thread;
use crate::acp::options;
use crate::acp::replay::{self, Screen};
use crate::conversation::Origin;
use crate::participant::Participant;
use crate::store::{Header, Kind, Seq};

impl Thread<'_> {
    pub(super) fn show(&self, update: Value) {
        self.errand.editor.update(&self.id, update);
    }

    /// Tells the user now if a prompt is being answered, and else with the next answer.
    pub(super) fn remark(&mut self, text: &str) {
        self.remarks.push(text.to_owned());
        if self.prompt.is_some() {
            self.show_remarks();
        }
    }

    pub(super) fn show_remarks(&mut self) {
        let mut remarks = std::mem::take(&mut self.remarks);
        // Each of several switches between two prompts may have made the same remark.
        let mut seen = HashSet::new();
        remarks.retain(|text| seen.insert(text.clone()));
        remarks.iter().for_each(|text| self.show_remark(text));
    }

    pub(super) fn show_remark(&self, text: &str) {
        self.show(replay::remark(&format!("tandem: {text}")));
    }

    /// Says who answers, if the editor was last shown another's answer.
    pub(super) fn introduce_speaker(&mut self, speaker: Participant) {
        if self.speaker.replace(speaker).is_some_and(|last| last != speaker) {
            self.show_remark(&format!("{speaker} answers"));
        }
    }

    pub(super) fn show_options(&self) -> Result<()> {
        self.show(
            json!({ "sessionUpdate": "config_option_update", "configOptions": self.options()? }),
        );
        Ok(())
    }

    pub(super) fn show_commands(&self) {
        let commands =
            options::with_commands(self.open.as_ref().map_or(&[], |open| &open.commands));
        self.show(
            json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands }),
        );
    }

    /// Replays the whole conversation.
    pub(super) fn show_journal(&mut self) -> Result<()> {
        self.show_after(Seq::START, |_| true)
    }

    /// Replays the turns that were taken elsewhere since the editor was last shown anything.
    pub(super) fn show_news(&mut self) -> Result<()> {
        let store = self.client.store();
        let own = match &self.open {
            Some(open) if open.is_ready => store.replica_in(&self.id, open.seat.participant)?,
            _ => None,
        };
        let mut held = HashSet::new();
        if let Some(own) = own {
            for header in store.backwards_to(own.conversation, self.shown_through, Seq::MAX) {
                let seq = header?.seq;
                held.extend(store.holds(&own, seq)?.then_some(seq));
            }
        }
        // What an open side holds has come through its adapter, or was shown before it opened.
        self.show_after(self.shown_through, |header| !held.contains(&header.seq))
    }

    fn show_after(&mut self, mut after: Seq, is_wanted: impl Fn(&Header) -> bool) -> Result<()> {
        let session = self.session()?;
        let screen = Screen {
            folder: session.folder(),
            shows_terminals: self.errand.editor.shows_terminals(),
        };
        loop {
            let page = self.client.store().headers_after(session.conversation, after, 1000)?;
            let Some(last) = page.last() else { break };
            after = last.seq;
            for header in page.iter().filter(|header| !header.is_discarded && is_wanted(header)) {
                self.show_event(header, screen)?;
            }
        }
        self.shown_through = self.shown_through.max(after);
        Ok(())
    }

    fn show_event(&mut self, header: &Header, screen: Screen) -> Result<()> {
        let content = self.client.store().event(header)?;
        let events = self.client.gate().events(content, self.client.reader)?;
        for (part, event) in events.iter().enumerate() {
            let id = format!("{}-{part}", header.key);
            replay::updates(header, event, &id, screen).into_iter().for_each(|it| self.show(it));
        }
        if header.origin == Some(Origin::Continuation) {
            self.speaker = Some(header.author);
        } else if header.kind == Kind::Prompt {
            self.introduce_speaker(header.author);
        }
        Ok(())
    }
}
