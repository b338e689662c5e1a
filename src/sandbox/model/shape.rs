//! The shape of history that the strictest providers take, whatever the API.
//!
//! Mistral's chat templates want the user and the assistant in turn, not counting calls and their
//! results. Gemini wants each call to follow the user's message or a result. Several templates take
//! a system message only at the start, and Mistral's ids have nine letters and digits.

use std::collections::HashSet;

const ID_LENGTH: usize = 9;

#[derive(Debug)]
pub(super) enum Message<'a> {
    System,
    User,
    /// A message of the assistant's, with the ids of its tool calls.
    Assistant {
        calls: Vec<&'a str>,
    },
    Result,
}

pub(super) fn check(messages: &[Message]) -> Vec<String> {
    let mut broken = Vec::new();
    let mut ids = HashSet::new();
    let mut last = None;
    for (index, message) in messages.iter().enumerate() {
        let may_follow = match message {
            Message::System => last.is_none(),
            Message::User => match last {
                None | Some(&Message::System) => true,
                Some(Message::Assistant { calls }) => calls.is_empty(),
                Some(Message::User | Message::Result) => false,
            },
            Message::Assistant { .. } => matches!(last, Some(Message::User | Message::Result)),
            Message::Result => match last {
                Some(Message::Assistant { calls }) => !calls.is_empty(),
                other => matches!(other, Some(Message::Result)),
            },
        };
        if !may_follow {
            broken.push(format!(
                "roles must alternate: message {index}, {message:?}, follows {last:?}"
            ));
        }
        if let Message::Assistant { calls } = message {
            for id in calls {
                let start: String =
                    id.chars().filter(char::is_ascii_alphanumeric).take(ID_LENGTH).collect();
                if !ids.insert(start) {
                    broken.push(format!("call id {id} starts like an earlier one"));
                }
            }
        }
        last = Some(message);
    }
    broken
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Any word but `system`, `user`, `answer` and `result` is the id of a call.
    fn broken(words: &str) -> Vec<String> {
        let message = |word| match word {
            "system" => Message::System,
            "user" => Message::User,
            "answer" => Message::Assistant { calls: Vec::new() },
            "result" => Message::Result,
            id => Message::Assistant { calls: vec![id] },
        };
        check(&words.split(' ').map(message).collect::<Vec<_>>())
    }

    #[test]
    fn turns_with_calls_are_accepted() {
        assert_eq!(broken("system user a result b result answer user"), [""; 0]);
    }

    #[test]
    fn each_fault_breaks_one_rule() {
        for words in [
            "user user",
            "system system user",
            "answer user",
            "user answer answer user",
            "user answer a result",
            "user a result user",
            "user call_12345_a result call_12345_b result",
        ] {
            assert_eq!(broken(words).len(), 1, "{words}");
        }
    }
}
