//! Tells Markdown's prose from its code, where a marker or an import is only an example.

use pulldown_cmark::{Event, Parser, Tag};

/// The offsets at which `needle` stands outside code blocks and code spans.
pub fn find_in_prose(text: &str, needle: &str) -> Vec<usize> {
    let body = text.trim_start_matches('\u{feff}');
    let code: Vec<_> = Parser::new(body)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))))
        .map(|(_, range)| range)
        .collect();
    body.match_indices(needle)
        .filter(|(at, _)| !code.iter().any(|range| range.contains(at)))
        .map(|(at, _)| at + text.len() - body.len())
        .collect()
}
