//! Why tandem itself has put a prompt or a note into a conversation.
//!
//! A prompt of tandem's reaches the journal only by way of a harness, and has to be known again in a
//! fork, an export or a recovered session. So it carries its origin as a label, such as
//! `[tandem:review]`, and its sentences can change freely.

use super::Event;

const LABEL_START: &str = "[tandem:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    /// A prompt that has a model take up a turn which has stopped.
    Continuation,
    /// The request for a review.
    Review,
    /// A note on commits that are still there although their turns were undone.
    StayingCommits,
}

impl Origin {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The text with this origin's label at its end.
    pub fn label(self, text: &str) -> String {
        format!("{text} {LABEL_START}{}]", self.name())
    }

    /// The text of a prompt of tandem's, less the label at its end.
    pub fn without_label(text: &str) -> &str {
        match text.rsplit_once(LABEL_START) {
            Some((words, _)) if text.starts_with(super::TANDEM_TAG) => words.trim_end(),
            _ => text,
        }
    }

    /// The origin that the last label names. Only a prompt that starts with tandem's tag has one, so a
    /// user who quotes a label does not count.
    pub fn of(event: &Event) -> Option<Self> {
        let text = match event {
            Event::Prompt(prompt) => prompt.text.strip_prefix(super::TANDEM_TAG)?,
            _ => return None,
        };
        let (_, label) = text.rsplit_once(LABEL_START)?;
        label.split_once(']')?.0.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Message;

    fn origin_of(prompt: &str) -> Option<Origin> {
        Origin::of(&Event::Prompt(Message::new(prompt)))
    }

    #[test]
    fn a_label_is_read_back_whatever_the_words_around_it() {
        let prompt = Origin::Continuation.label("[tandem] Any words.") + " More words.";
        assert_eq!(origin_of(&prompt), Some(Origin::Continuation));
    }

    #[test]
    fn a_label_that_the_user_quotes_is_no_origin() {
        assert_eq!(origin_of(&Origin::Review.label("What does this mean?")), None);
    }

    #[test]
    fn a_label_in_the_focus_of_a_review_is_overruled() {
        let prompt = Origin::Review.label(&Origin::Continuation.label("[tandem] They say:"));
        assert_eq!(origin_of(&prompt), Some(Origin::Review));
    }
}
