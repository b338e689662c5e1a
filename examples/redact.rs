//! A `tandem` that keeps API keys from travelling to the other provider.
//!
//! Run it as you would run tandem: `cargo run --example redact -- status`.

use std::error::Error;
use std::process::ExitCode;

use tandem::{Converter, DefaultConverter, Event, Route, Tool};

struct Redact;

impl Converter for Redact {
    fn convert(
        &self,
        mut event: Event,
        route: &Route,
    ) -> Result<Vec<Event>, Box<dyn Error + Send + Sync>> {
        if route.source() != route.target() {
            if event.message().text.contains("PRIVATE KEY-----") {
                return Err("it holds a private key".into());
            }
            redact(&mut event.message_mut().text);
            if let Event::Tool(used) = &mut event {
                match &mut used.tool {
                    Tool::Shell { command: text, .. } | Tool::Write { content: text, .. } => {
                        redact(text)
                    }
                    Tool::Edit { hunks, .. } => {
                        hunks.iter_mut().flat_map(|hunk| &mut hunk.lines).for_each(redact)
                    }
                    _ => {}
                }
            }
        }
        // The default adds the `[via …]` tags.
        DefaultConverter.convert(event, route)
    }
}

fn redact(text: &mut String) {
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
    let pieces =
        text.split_inclusive(ends_word).map(|piece| match piece.trim_end_matches(ends_word) {
            word if word.starts_with("sk-") => piece.replacen(word, "[redacted]", 1),
            _ => piece.to_owned(),
        });
    *text = pieces.collect();
}

fn main() -> ExitCode {
    tandem::run(Redact)
}
