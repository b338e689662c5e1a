//! Stands a short line in for a bulky result, which the model can then fetch if it needs it.
//!
//! The call stays as it was, with its arguments and whether it failed. A stub names its event by the
//! key, which every copy carries, so it still leads there in a fork or in a rebuilt journal.

use crate::conversation::{
    Event, Key, Message, PDF, TANDEM_TAG, approximate, bytes_for, counted, tokens_in,
};

/// In real sessions, a quarter of the results have more tokens than this, and nine tenths of all.
pub const BULKY_TOKENS: u64 = 250;
/// A note or a failure may hold the user's own words, or the reason for what was done next. So it
/// becomes a stub only above this size, and keeps its start.
const BULKY_EXPLANATION_TOKENS: u64 = 2000;
const KEPT_START_TOKENS: u64 = 200;
/// About what a stub's own line takes.
const LINE_TOKENS: u64 = 55;

const LINE_START: &str = "[tandem] Left out here: ";

/// How many tokens of its start the event keeps beside a stub. `None` if it stays whole.
fn kept_tokens(event: &Event) -> Option<u64> {
    let is_explanation = match event {
        Event::Tool(used) => used.outcome.failed,
        Event::Note(_) => true,
        Event::Prompt(_) | Event::Answer(_) | Event::Compaction(_) => return None,
    };
    // A tool's result cannot hold a PDF, so the model could not fetch that again.
    if event.message().images.iter().any(|image| image.media_type == PDF) {
        return None;
    }
    let tokens = event.message().tokens();
    if is_explanation {
        (tokens > BULKY_EXPLANATION_TOKENS).then_some(KEPT_START_TOKENS)
    } else {
        (tokens > BULKY_TOKENS).then_some(0)
    }
}

/// About how many tokens [`replace`] would save.
pub fn saving(event: &Event) -> u64 {
    let Some(kept) = kept_tokens(event) else { return 0 };
    event.message().tokens() - kept - LINE_TOKENS
}

/// Puts a stub in place of the event's bulk, and says whether it had any. `key` is the event's.
pub fn replace(event: &mut Event, key: Key) -> bool {
    let Some(kept) = kept_tokens(event) else { return false };
    let message = event.message_mut();
    let end = message.text.floor_char_boundary(bytes_for(&message.text, kept));
    let text = message.text.split_off(end);
    let left_out = Message { text, images: std::mem::take(&mut message.images) };
    message.add_line(&format!(
        "{LINE_START}{}. To get that, call tandem's fetch_result tool with the id {key}, or run \
         `tandem log --result` with it.",
        describe(&left_out)
    ));
    true
}

fn describe(left_out: &Message) -> String {
    let mut parts = Vec::new();
    if !left_out.text.is_empty() {
        let lines = counted(left_out.text.lines().count() as u64, "line");
        parts.push(format!("{lines} ({} tokens)", approximate(tokens_in(&left_out.text))));
    }
    if !left_out.images.is_empty() {
        parts.push(counted(left_out.images.len() as u64, "image"));
    }
    parts.join(" and ")
}

/// Where the stub starts in a copy of the event with this key. A result that only quotes another
/// event's stub has none.
fn start_in(copy: &Event, key: Key) -> Option<usize> {
    let text = &copy.message().text;
    let start = text.rfind(LINE_START)?;
    text[start..].contains(&key.to_string()).then_some(start)
}

/// Whether this copy of the event with this key has a stub in place of its bulk.
pub fn is_in(copy: &Event, key: Key) -> bool {
    start_in(copy, key).is_some()
}

/// For a copy that has to take the place of its original: any stub in it now leads nowhere.
pub fn mark_unavailable(copy: &mut Event, key: Key) {
    let Some(start) = start_in(copy, key) else { return };
    let notice = format!("{TANDEM_TAG} The output that stood here is no longer available.");
    copy.message_mut().text.replace_range(start.., &notice);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::{Image, Outcome, Tool, ToolUse};

    const KEY: Key = Key::reserved(9);

    fn result(output: Message, failed: bool) -> Event {
        let tool = Tool::Shell { command: "make".to_owned(), workdir: None };
        Event::Tool(ToolUse::new(tool, Outcome::new(output, failed)))
    }

    fn lines(count: usize) -> Message {
        Message::new("größe of one line\n".repeat(count))
    }

    #[test]
    fn a_stub_says_what_it_stands_for_and_how_to_get_it() {
        let mut output = lines(400);
        output.images.push(Image { media_type: "image/png".to_owned(), base64: String::new() });
        let mut event = result(output, false);
        assert!(replace(&mut event, KEY));
        let Message { text, images } = event.message();
        assert!(images.is_empty());
        for part in ["400 lines", "1 image", "fetch_result", "000000000000009"] {
            assert!(text.contains(part), "{part} is not in {text}");
        }
    }

    #[test]
    fn the_saving_is_about_what_a_stub_saves() {
        for mut event in [result(lines(100), false), Event::Note(lines(1000))] {
            let expected = event.tokens() - saving(&event);
            replace(&mut event, KEY);
            assert!(event.tokens().abs_diff(expected) < 30, "{} for {expected}", event.tokens());
        }
    }

    #[test]
    fn words_and_small_results_stay_whole() {
        for mut event in [
            Event::Prompt(lines(9000)),
            Event::Answer(lines(9000)),
            Event::Compaction(lines(9000)),
            Event::Note(lines(100)),
            result(lines(100), true),
            result(lines(10), false),
        ] {
            assert!(!replace(&mut event, KEY), "{event:?}");
        }
    }

    #[test]
    fn a_long_failure_keeps_its_start() {
        let mut event = result(lines(1000), true);
        replace(&mut event, KEY);
        assert!(event.message().text.starts_with("größe of one line\n"));
        assert!(is_in(&event, KEY));
    }

    #[test]
    fn a_result_that_quotes_another_events_stub_is_none() {
        let mut event = result(lines(400), false);
        replace(&mut event, KEY);
        assert!(!is_in(&event, Key::of("the event that printed the stub")));
    }
}
