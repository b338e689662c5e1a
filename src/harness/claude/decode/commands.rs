//! Slash commands. One is conversation if it starts a turn, which only later records show.

use super::{Command, Decoder, Parent, Reading, detour, rewind};
use crate::conversation::{Event, Key, Message};
use crate::harness::wording::within;
use crate::harness::{Decoded, Found, Turn};

impl Decoder {
    pub(super) fn slash_command(&mut self, reading: &mut Reading, typed: Message) {
        let is_local = self.caveat.is_some() && self.caveat == reading.record.parent().map(Key::of);
        let (found, jump) = if reading.parent == Parent::Leaf {
            (self.open_turn(reading, Event::Prompt(typed)), None)
        } else {
            // It may be from a second window, and is no rewind unless it starts a turn.
            let anchor = Some(reading.record.parent().unwrap_or_default().to_owned());
            (
                Found { anchor, ..reading.found(0, Event::Prompt(typed)) },
                Some(reading.parent.clone()),
            )
        };
        // The replies that follow belong to the turn that it was typed in.
        if !(is_local && self.turn == Turn::Running) {
            self.command = Some(Command { found, is_shell: false, is_local, jump });
        }
    }

    /// Lets the waiting command open its turn.
    pub(super) fn accept_command(&mut self, out: &mut Vec<Decoded>) {
        if let Some(Command { found, jump, .. }) = self.command.take_if(|command| !command.is_shell)
        {
            match jump {
                Some(Parent::Side(point)) => out.push(detour(&point, false)),
                Some(Parent::Earlier(point)) => out.push(rewind(point.as_ref(), &found, false)),
                _ => {}
            }
            (self.turn, self.unanswered, self.retried) = (Turn::Running, Some(found.key), None);
            out.push(Decoded::Event(found));
        }
    }

    /// Emits what Claude added for its model, after the command that caused it.
    pub(super) fn add_to_turn(&mut self, reading: &mut Reading, event: Event) {
        self.command.take_if(|command| command.is_local);
        self.accept_command(reading.out);
        self.emit(reading.found(0, event), reading.out);
    }

    /// What a command printed is about Claude Code itself, unless a skill ran in a fork.
    pub(super) fn command_output(&mut self, reading: &mut Reading, text: &str) {
        let printed = within(text, "local-command-stdout").map(str::trim);
        let parent = reading.record.parent().map(Key::of);
        let is_skills = self.unanswered.is_some() && self.unanswered == parent;
        let event = match (printed, within(text, "local-command-stderr")) {
            (Some(printed), _) if is_skills && text.contains("<forked-skill-launch>") => {
                Event::note(format!("Claude Code started the skill:\n{printed}"))
            }
            (Some(printed), _) if is_skills => Event::Answer(Message::new(printed)),
            (_, Some(error)) if is_skills => Event::note(format!("The command failed:\n{error}")),
            // The other model was told of the goal, and would go on working towards it.
            (Some(printed), _) if printed.starts_with("Goal cleared") => Event::note(printed),
            _ => return,
        };
        if is_skills {
            (self.turn, self.unanswered) = (Turn::Ended, None);
        }
        self.emit(reading.found(0, event), reading.out);
    }
}
