//! What tandem itself shows in the editor: the journal, its remarks, its options and its commands.

use anyhow::Result;
use serde_json::{Value, json};

use super::Thread;
use crate::acp::{options, replay};
use crate::store::{Header, Seq};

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
        for text in std::mem::take(&mut self.remarks) {
            self.show(replay::remark(&format!("tandem: {text}")));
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
        self.show_after(Seq::START, |_| Ok(true))
    }

    /// Replays the turns that were taken elsewhere since the editor was last shown anything.
    pub(super) fn show_news(&mut self) -> Result<()> {
        let store = self.client.store();
        let own = match &self.open {
            Some(open) if open.is_ready => store.replica_in(&self.id, open.seat.participant)?,
            _ => None,
        };
        let mut held = Vec::new();
        if let Some(own) = own {
            for header in store.backwards_to(own.conversation, self.shown_through, Seq::MAX) {
                let seq = header?.seq;
                held.extend(store.holds(&own, seq)?.then_some(seq));
            }
        }
        // What an open side holds has come through its adapter, or was shown before it opened.
        self.show_after(self.shown_through, |header| Ok(!held.contains(&header.seq)))
    }

    fn show_after(
        &mut self,
        mut after: Seq,
        is_wanted: impl Fn(&Header) -> Result<bool>,
    ) -> Result<()> {
        let session = self.session()?;
        let store = self.client.store();
        loop {
            let page = store.headers_after(session.conversation, after, 1000)?;
            let Some(last) = page.last() else { break };
            after = last.seq;
            for header in page.iter().filter(|header| !header.is_discarded) {
                if !is_wanted(header)? {
                    continue;
                }
                let events = self.client.gate().events(store.event(header)?, self.client.reader)?;
                for (part, event) in events.iter().enumerate() {
                    let id = format!("{}-{part}", header.key);
                    replay::updates(header, event, &id, session.folder())
                        .into_iter()
                        .for_each(|it| self.show(it));
                }
            }
        }
        self.shown_through = self.shown_through.max(after);
        Ok(())
    }
}
