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

/// The text without the HTML comments that stand by themselves.
pub fn without_comments(markdown: &str) -> String {
    let mut kept = String::new();
    let mut position = 0;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let block = &markdown[range.clone()];
        if event == Event::Start(Tag::HtmlBlock)
            && block.trim_start().starts_with("<!--")
            && let Some((_, after)) = block.split_once("-->")
        {
            kept += &markdown[position..range.start];
            position = range.end - after.len();
        }
    }
    kept + &markdown[position..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_in_code_stays() {
        let text = "<!-- a\nb --> c\n\n```\n<!-- d -->\n```\n";
        assert_eq!(without_comments(text), " c\n\n```\n<!-- d -->\n```\n");
    }
}
