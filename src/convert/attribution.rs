//! The tags that say where text came from.

use super::Route;
use crate::conversation::{Event, TANDEM_TAG};

/// Starts the event's text with a tag for its source. A tag that is there already is replaced: a
/// model may have imitated one, or the user may have edited a synced prompt.
pub fn attribute(event: &mut Event, route: &Route) {
    match event {
        Event::Tool(_) => {}
        Event::Note(note) => note.text = tagged(TANDEM_TAG, without_tandem_tag(&note.text)),
        // tandem wrote this prompt, to have a model go on after a limit.
        Event::Prompt(prompt) if prompt.text.starts_with(TANDEM_TAG) => {}
        Event::Prompt(message) | Event::Answer(message) | Event::Compaction(message) => {
            if route.source.name != route.target.name {
                let tag = format!("[via {}]", route.source.tag);
                let (_, untagged) = split_source(&message.text);
                message.text = tagged(&tag, untagged);
            }
        }
    }
}

fn tagged(tag: &str, text: &str) -> String {
    // A heading, list, fence or table only renders from the start of a line.
    let is_block =
        ["# ", "##", "- ", "* ", "```", "|", "> ", "1. "].iter().any(|s| text.starts_with(s));
    format!("{tag}{}{text}", if is_block { '\n' } else { ' ' })
}

/// The name in a leading `[via NAME]`, and the text after all such tags.
pub fn split_source(mut text: &str) -> (Option<&str>, &str) {
    let mut first = None;
    while let Some((name, rest)) = text.strip_prefix("[via ").and_then(|rest| rest.split_once(']'))
        && crate::harness::by_name(name).is_some_and(|harness| harness.spec().tag == name)
    {
        first = first.or(Some(name));
        text = after_separator(rest);
    }
    (first, text)
}

pub fn without_tandem_tag(text: &str) -> &str {
    text.strip_prefix(TANDEM_TAG).map_or(text, after_separator)
}

fn after_separator(text: &str) -> &str {
    text.strip_prefix([' ', '\n']).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Message;

    #[test]
    fn text_is_attributed_once() {
        let party = |name, tag| super::super::Party { name, harness: name, tag };
        let route = Route {
            source: party("claude", "claude-code"),
            target: party("codex", "codex"),
            is_delivery: true,
        };
        for (text, expected) in [
            ("hi", "[via claude-code] hi"),
            ("[via codex] [via claude-code] hi", "[via claude-code] hi"),
            ("[via ferry] hi", "[via claude-code] [via ferry] hi"),
            ("```sh\nls\n```", "[via claude-code]\n```sh\nls\n```"),
        ] {
            let mut event = Event::Answer(Message::new(text));
            attribute(&mut event, &route);
            assert_eq!(event.message().text, expected);
        }
    }
}
