//! Arranges a delivery as the messages that the strictest providers take.
//!
//! Gemini's API, and the chat templates of Mistral's and many local models, accept one shape of
//! history: a user's message, then any number of calls with their results, then one answer, and so
//! on. A conversation has no such shape. Notes stand beside prompts and between calls, remarks
//! precede calls, and a turn may end with no answer.
//!
//! So events that follow each other in one role share a message. A native rewind goes back by whole
//! messages, so a message never holds parts of two turns. Where a role would still be missing, a
//! *filler* stands in: a line that is plainly tandem's. Decoders know a filler by [`FILLER`] and make
//! no event of it, so it never reaches the journal or another harness.

use serde::{Deserialize, Serialize};

use super::calls::{self, Basic};
use crate::conversation::{Event, Key, Outcome, ToolUse};
use crate::harness::{Delivery, End, Outgoing, Step};

/// Minted into the id of a filler.
pub const FILLER: Key = Key::reserved(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
}

impl Role {
    /// What a filler in this role says.
    pub fn filler(self) -> &'static str {
        match self {
            Self::User => "[tandem] The agent went on.",
            Self::Assistant => "[tandem] No reply was given at this point.",
        }
    }
}

/// What a native session's model would get last. Each decoder keeps track of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tail {
    /// An answer, or nothing at all. The user speaks next.
    #[default]
    Answered,
    /// A prompt, a note, a summary or a call's result, which the harness recorded itself.
    UnansweredOwn,
    /// A prompt, a note, a summary or a result that tandem wrote.
    UnansweredCopy,
}

impl Tail {
    pub fn unanswered(is_copy: bool) -> Self {
        if is_copy { Self::UnansweredCopy } else { Self::UnansweredOwn }
    }

    pub fn is_unanswered(self) -> bool {
        self != Self::Answered
    }

    /// The end of a transcript that has this tail, and nothing else to tell.
    pub fn end(self) -> End {
        End {
            awaits_turn_end: self == Self::UnansweredCopy,
            is_unanswered: self.is_unanswered(),
            ..End::default()
        }
    }
}

/// One record for an encoder to write.
pub enum Entry<'a> {
    /// The opening note, in a record that no model gets. The record only marks the session.
    Marker(&'a str),
    /// The opening note as a message of its own.
    OpeningNote(&'a str),
    User(UserMessage<'a>),
    Assistant(AssistantMessage<'a>),
    Filler(Role),
    /// A compaction. A budget cut has no key.
    Summary {
        key: Option<Key>,
        text: &'a str,
    },
}

pub struct UserMessage<'a> {
    pub opening_note: Option<&'a str>,
    /// A prompt or a note.
    pub first: &'a Outgoing,
    pub notes: Vec<&'a Outgoing>,
}

#[derive(Default)]
pub struct AssistantMessage<'a> {
    pub answers: Vec<(Key, &'a str)>,
    /// The calls end the message, since their results must come next.
    pub calls: Vec<(Key, &'a ToolUse)>,
    /// The value of [`Delivery::groups_calls`]. Without it there is one event in `calls` at most.
    pub groups_calls: bool,
}

/// One of the native calls that stand for an event.
pub struct Call<'a> {
    pub key: Key,
    pub tool: Basic<'a>,
    pub outcome: &'a Outcome,
}

impl<'a> AssistantMessage<'a> {
    /// The calls as those of the usual tools. Each list is for one native message.
    pub fn runs(&self) -> Vec<Vec<Call<'a>>> {
        let mut runs: Vec<Vec<Call>> = Vec::new();
        for &(key, used) in &self.calls {
            for tool in calls::basic(&used.tool) {
                let call = Call { key, tool, outcome: &used.outcome };
                match runs.last_mut() {
                    Some(run) if self.groups_calls => run.push(call),
                    _ => runs.push(vec![call]),
                }
            }
        }
        runs
    }
}

impl<'a> UserMessage<'a> {
    pub fn events(&self) -> impl Iterator<Item = &'a Outgoing> {
        std::iter::once(self.first).chain(self.notes.iter().copied())
    }

    pub fn has_several_parts(&self) -> bool {
        self.opening_note.is_some() || !self.notes.is_empty()
    }
}

/// The entries of `delivery`, to follow `tail`. The harness sends a summary in `summary_role`.
pub fn arrange(delivery: &Delivery, tail: Tail, summary_role: Role) -> Vec<Entry<'_>> {
    let mut opening_note = delivery.opening_note.as_deref();
    let mut arranger =
        Arranger { delivery, entries: Vec::new(), is_unanswered: tail.is_unanswered() };
    if let Some(note) = opening_note {
        match delivery.steps.first() {
            // As a message, the note would stand directly before the user's next prompt.
            None => return vec![Entry::Marker(note)],
            Some(Step::Event(first)) if !is_from_assistant(&first.event) => {}
            Some(_) => {
                arranger.start_user_message(Entry::OpeningNote(note));
                opening_note = None;
            }
        }
    }
    for step in &delivery.steps {
        match step {
            Step::Event(outgoing) => arranger.add(outgoing, opening_note.take()),
            Step::Compaction { key, summary, kept } => {
                arranger.entries.push(Entry::Summary { key: *key, text: summary });
                arranger.is_unanswered = summary_role == Role::User;
                for outgoing in kept {
                    arranger.add(outgoing, None);
                }
            }
        }
    }
    if delivery.ends_turn && arranger.is_unanswered {
        arranger.entries.push(Entry::Filler(Role::Assistant));
    }
    arranger.entries
}

fn is_from_assistant(event: &Event) -> bool {
    matches!(event, Event::Answer(_) | Event::Tool(_))
}

struct Arranger<'a> {
    delivery: &'a Delivery,
    entries: Vec<Entry<'a>>,
    is_unanswered: bool,
}

impl<'a> Arranger<'a> {
    fn add(&mut self, outgoing: &'a Outgoing, opening_note: Option<&'a str>) {
        match (&outgoing.event, self.entries.last_mut()) {
            (Event::Answer(answer), _) => {
                let mut message = self.take_assistant_message();
                message.answers.push((outgoing.key, &answer.text));
                self.entries.push(Entry::Assistant(message));
                self.is_unanswered = false;
            }
            (Event::Tool(used), Some(Entry::Assistant(message)))
                if !message.calls.is_empty() && self.delivery.continues_run(outgoing) =>
            {
                message.calls.push((outgoing.key, used));
            }
            (Event::Tool(used), _) => {
                let mut message = self.take_assistant_message();
                message.calls.push((outgoing.key, used));
                self.entries.push(Entry::Assistant(message));
                self.is_unanswered = true;
            }
            (Event::Note(_), Some(Entry::User(message))) if !outgoing.opens_turn => {
                message.notes.push(outgoing);
            }
            _ => {
                let message = UserMessage { opening_note, first: outgoing, notes: Vec::new() };
                self.start_user_message(Entry::User(message));
            }
        }
    }

    fn start_user_message(&mut self, message: Entry<'a>) {
        if self.is_unanswered {
            self.entries.push(Entry::Filler(Role::Assistant));
        }
        self.entries.push(message);
        self.is_unanswered = true;
    }

    /// Takes out the last entry if it is an assistant's message without a call, which can still
    /// grow. Otherwise starts a new message, after a filler if the user's turn to speak would be
    /// skipped.
    fn take_assistant_message(&mut self) -> AssistantMessage<'a> {
        let is_open = |last: &mut Entry| matches!(last, Entry::Assistant(message) if message.calls.is_empty());
        if let Some(Entry::Assistant(open)) = self.entries.pop_if(is_open) {
            return open;
        }
        if !self.is_unanswered {
            self.entries.push(Entry::Filler(Role::User));
        }
        AssistantMessage { groups_calls: self.delivery.groups_calls, ..AssistantMessage::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::{Message, Tool};
    use crate::harness::Stamp;

    /// `P` is a prompt and `N` a note that open a turn; `p` and `n` do not. `a` is an answer, `c` a
    /// call, `&` a parallel one, `S` a summary, and a leading `O` the opening note.
    fn delivery(letters: &str) -> Delivery {
        let step = |letter: char| {
            let event = match letter.to_ascii_lowercase() {
                'p' => Event::Prompt(Message::new("p")),
                'n' => Event::note("n"),
                'a' => Event::Answer(Message::new("a")),
                kind @ ('c' | '&') => {
                    let tool = Tool::Delete { path: "f".into() };
                    Event::Tool(ToolUse {
                        tool,
                        outcome: Outcome::default(),
                        is_parallel: kind == '&',
                    })
                }
                _ => return Step::Compaction { key: None, summary: "S".into(), kept: Vec::new() },
            };
            Step::Event(Outgoing { key: Key::of("key"), event, opens_turn: letter.is_uppercase() })
        };
        Delivery {
            stamp: Stamp::now(),
            cwd: "/".into(),
            rewind: None,
            opening_note: letters.starts_with('O').then(|| "O".to_owned()),
            steps: letters.trim_start_matches('O').chars().map(step).collect(),
            ends_turn: true,
            is_strict: true,
            groups_calls: true,
            is_repeatable: false,
            breakpoint: None,
        }
    }

    /// A word for each message. `-` is a filler in the assistant's role, and `+` in the user's.
    fn arranged(letters: &str, tail: Tail, summary_role: Role) -> String {
        let word = |entry: &Entry| match entry {
            Entry::Marker(_) => "marker".to_owned(),
            Entry::OpeningNote(text) | Entry::Summary { text, .. } => (*text).to_owned(),
            Entry::User(message) => {
                let texts = message.events().map(|it| &*it.event.message().text);
                message.opening_note.into_iter().chain(texts).collect()
            }
            Entry::Assistant(message) => {
                "a".repeat(message.answers.len()) + &"c".repeat(message.calls.len())
            }
            Entry::Filler(Role::Assistant) => "-".to_owned(),
            Entry::Filler(Role::User) => "+".to_owned(),
        };
        let delivery = delivery(letters);
        arrange(&delivery, tail, summary_role).iter().map(word).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn neighbours_in_one_role_share_a_message_and_need_no_filler() {
        assert_eq!(arranged("OPnnaaccaaPa", Tail::Answered, Role::User), "Opnn aac c aa p a");
    }

    #[test]
    fn parallel_calls_share_a_message_unless_something_stands_between() {
        assert_eq!(arranged("Pac&&c&n&a", Tail::Answered, Role::User), "p accc cc - n c a");
        assert_eq!(arranged("&&a", Tail::UnansweredCopy, Role::User), "cc a");
    }

    #[test]
    fn a_filler_stands_where_a_role_is_missing() {
        for (letters, expected) in [
            ("PPa", "p - p a"),
            ("NPa", "n - p a"),
            ("Pcnca", "p c - n c a"),
            ("Pcpa", "p c - p a"),
            ("Pc", "p c -"),
            ("Pan", "p a n -"),
            ("SPa", "S - p a"),
            ("ca", "+ c a"),
            ("Oa", "O a"),
        ] {
            assert_eq!(arranged(letters, Tail::Answered, Role::User), expected);
        }
    }

    #[test]
    fn a_delivery_goes_on_from_what_the_model_gets_before_it() {
        assert_eq!(arranged("Pa", Tail::UnansweredOwn, Role::User), "- p a");
        assert_eq!(arranged("ca", Tail::UnansweredCopy, Role::User), "c a");
        assert_eq!(arranged("", Tail::UnansweredCopy, Role::User), "-");
        assert_eq!(arranged("SPa", Tail::UnansweredOwn, Role::Assistant), "S p a");
        assert_eq!(arranged("Sca", Tail::Answered, Role::Assistant), "S + c a");
    }

    #[test]
    fn an_opening_note_with_nothing_after_it_only_marks_the_session() {
        assert_eq!(arranged("O", Tail::UnansweredOwn, Role::User), "marker");
    }
}
