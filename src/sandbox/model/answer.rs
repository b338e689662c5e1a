//! What the model says when no script plays.

use serde_json::json;

use super::api::Api;
use super::history::{Step, newest_prompt};
use super::script::DIRECTIVE;
use crate::conversation::counted;

const QUIET_WORD: &str = "#quiet";
const TITLE_MARK: &str = "single-line task title";
const SUGGESTION_MARK: &str = "SUGGESTION MODE";
const BLAND_ANSWER: &str = "Scripted conversation";
const QUOTED_PROMPTS: usize = 4;
const QUOTE_LENGTH: usize = 60;

/// The default answer: a description of the history, so that a person can see what reached the
/// model.
///
/// A quiet answer quotes nothing, so that a test can count a prompt in later requests.
pub(super) fn compose(api: Api, history: &[Step], number: u64, quiet: bool) -> String {
    let mut earlier: Vec<&str> = history.iter().filter_map(Step::prompt).collect();
    let prompts = earlier.len();
    let newest = earlier.pop();
    if quiet || newest.is_some_and(|prompt| prompt.contains(QUIET_WORD)) {
        return format!("REPLY-{number}.");
    }
    let answers = history.iter().filter(|step| matches!(step, Step::Assistant { .. })).count();
    let calls = history.iter().filter(|step| matches!(step, Step::Call { .. })).count();
    let mut lines = vec![
        format!("Scripted model, reply {number} ({api:?} API)."),
        format!(
            "I was sent {}, {} and {}.",
            counted(prompts as u64, "prompt"),
            counted(answers as u64, "answer"),
            counted(calls as u64, "tool call")
        ),
    ];
    if !earlier.is_empty() {
        lines.push("Before this prompt:".into());
    }
    let latest = &earlier[earlier.len().saturating_sub(QUOTED_PROMPTS)..];
    lines.extend(latest.iter().map(|prompt| format!("- {}", quote(prompt))));
    lines.join("\n")
}

/// Whether the newest prompt is a harness's own request for a title or a suggestion.
pub(super) fn is_side_request(history: &[Step]) -> bool {
    asks_for(history, TITLE_MARK) || asks_for(history, SUGGESTION_MARK)
}

/// The answer to a side request: one that a harness makes for itself, as for a title.
pub(super) fn to_side_request(history: &[Step]) -> String {
    // A suggestion would appear in the harness's input box as the next prompt, but "done" is
    // discarded.
    if asks_for(history, SUGGESTION_MARK) {
        return "done".into();
    }
    // Without a title in this shape, a harness asks again on every turn.
    if asks_for(history, "title") {
        return json!({"title": BLAND_ANSWER}).to_string();
    }
    BLAND_ANSWER.into()
}

fn asks_for(history: &[Step], mark: &str) -> bool {
    newest_prompt(history).is_some_and(|(prompt, _)| prompt.contains(mark))
}

/// The start of a prompt on one line, without the words that hold a directive.
fn quote(prompt: &str) -> String {
    let words: Vec<&str> =
        prompt.split_whitespace().filter(|word| !word.contains(DIRECTIVE)).collect();
    let line = words.join(" ");
    match line.char_indices().nth(QUOTE_LENGTH) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None if line.is_empty() => "(a script)".into(),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompts(texts: &[&str]) -> Vec<Step> {
        texts.iter().map(|&text| Step::User { text: text.into() }).collect()
    }

    #[test]
    fn an_answer_quotes_the_latest_prompts_without_their_directives() {
        let long = "é".repeat(61);
        let mut history =
            prompts(&["oldest", "two\nlines", "#do:a", "run (#do:b) it", &long, "now"]);
        history.insert(1, Step::Assistant { text: "yes".into() });
        let expected = format!(
            "Scripted model, reply 7 (Messages API).\n\
             I was sent 6 prompts, 1 answer and 0 tool calls.\n\
             Before this prompt:\n- two lines\n- (a script)\n- run it\n- {}…",
            "é".repeat(60)
        );
        assert_eq!(compose(Api::Messages, &history, 7, false), expected);
    }

    #[test]
    fn only_the_newest_prompt_can_ask_for_quiet() {
        let answer = |texts| compose(Api::Responses, &prompts(texts), 3, false);
        assert_eq!(answer(&["one", "two #quiet"]), "REPLY-3.");
        assert!(answer(&["one #quiet", "two"]).starts_with("Scripted model"));
    }

    #[test]
    fn only_the_newest_prompt_makes_a_side_request() {
        assert!(is_side_request(&prompts(&["hello", "[SUGGESTION MODE: what comes next?]"])));
        assert!(is_side_request(&prompts(&["Write a single-line task title"])));
        assert!(!is_side_request(&prompts(&["What is SUGGESTION MODE?", "hello"])));
    }
}
