//! Keeps every event within what both model APIs accept. Whatever is shortened says so.

use serde_json::{Value, json};

use super::images;
use crate::conversation::{Event, Hunk, Message, PDF, Tool, bytes_for, cut_middle, tokens_in};

/// Under the Responses API's 10 MiB for one string.
const TEXT_BYTES: usize = 8 << 20;
/// Under the Responses API's 1 MiB for a call's arguments, even when every character needs an
/// escape.
const ARGUMENT_BYTES: usize = 160 << 10;
/// Under the same 1 MiB. A file's contents travel unescaped, so they need no room for escapes.
const FILE_BYTES: usize = 1000 << 10;
const NAME_LENGTH: usize = 64;
/// How every PDF starts: `%PDF-` in base64.
const PDF_START: &str = "JVBERi";

/// Makes the event one that the APIs accept. `image_bytes` is the limit for each image or PDF.
pub fn enforce(event: &mut Event, image_bytes: usize, takes_pdfs: bool) {
    if let Event::Tool(used) = event {
        shorten_call(&mut used.tool, ARGUMENT_BYTES, FILE_BYTES);
        if let Tool::Other { name, input } = &mut used.tool {
            *name = valid_name(name);
            if !input.is_object() {
                *input = json!({ "input": input.take() });
            }
        }
    }
    let message = event.message_mut();
    shorten(&mut message.text, TEXT_BYTES);
    fit_images(message, image_bytes, takes_pdfs);
}

/// Shortens the event to about `tokens`. A call's arguments get up to half, and images what fits.
pub fn squeeze(event: &mut Event, tokens: u64) {
    let mut room = tokens;
    if let Event::Tool(used) = event {
        let whole = used.tool.tokens();
        let share = whole.min(room / 2);
        if share < whole {
            let bytes = (used.tool.bytes() as u64 * share / whole) as usize;
            shorten_call(&mut used.tool, bytes, bytes);
        }
        room -= share;
    }
    let message = event.message_mut();
    let kept_for_text = tokens_in(&message.text).min(room / 2);
    let before = message.images.len();
    message.images.retain(|image| {
        let fits = kept_for_text + image.tokens() <= room;
        if fits {
            room -= image.tokens();
        }
        fits
    });
    shorten_to_tokens(&mut message.text, room);
    if message.images.len() < before {
        let count = before - message.images.len();
        message.add_line(&format!("[tandem] {count} image(s) left out to fit the window."));
    }
}

pub fn shorten_to_tokens(text: &mut String, tokens: u64) {
    let mut ends = text.clone();
    shorten(&mut ends, bytes_for(text, tokens));
    // Only the two ends of the text stay, and they may have more tokens per byte than the whole.
    let bytes = bytes_for(text, tokens).min(bytes_for(&ends, tokens));
    shorten(text, bytes);
}

fn shorten(text: &mut String, bytes: usize) {
    cut_middle(text, bytes, "`tandem log` has them");
}

fn shorten_call(tool: &mut Tool, argument_bytes: usize, file_bytes: usize) {
    match tool {
        Tool::Shell { command, .. } => shorten(command, argument_bytes),
        Tool::Write { content, .. } => shorten(content, file_bytes),
        Tool::Edit { hunks, .. } => {
            let size: usize = hunks.iter().flat_map(|hunk| &hunk.lines).map(String::len).sum();
            if size > file_bytes {
                let mut diff = hunks.iter().map(Hunk::to_string).collect();
                shorten(&mut diff, file_bytes);
                // Indented, the notice is a line of context, and so survives parsing.
                let diff = diff.replace("\n[tandem] ", "\n [tandem] ");
                *hunks = Hunk::parse_all(diff.lines());
            }
        }
        Tool::Other { input, .. } => {
            let mut arguments = input.to_string();
            if arguments.len() > argument_bytes {
                shorten(&mut arguments, argument_bytes);
                *input = json!({ "shortened_arguments": Value::String(arguments) });
            }
        }
        Tool::Read { .. } | Tool::Delete { .. } | Tool::Plan { .. } => {}
    }
}

fn valid_name(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    // Gemini takes only a letter or `_` as the first character.
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let prefix = if starts_well { "" } else { "tool" };
    prefix.chars().chain(name.chars().map(allowed)).take(NAME_LENGTH).collect()
}

fn fit_images(message: &mut Message, bytes: usize, takes_pdfs: bool) {
    for image in std::mem::take(&mut message.images) {
        if image.media_type == PDF {
            if takes_pdfs && image.base64.len() <= bytes && image.base64.starts_with(PDF_START) {
                message.images.push(image);
            } else {
                message.add_line("[tandem] The attached PDF was left out.");
            }
            continue;
        }
        match images::fit(image, bytes) {
            Ok(image) => message.images.push(image),
            Err(why) => message.add_line(&format!("[tandem] An image was left out: {why}.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;
    use crate::conversation::{Image, Outcome, ToolUse};

    fn enforced(tool: Tool) -> Tool {
        let mut event = Event::Tool(ToolUse::new(tool, Outcome::default()));
        enforce(&mut event, images::MAX_BYTES, false);
        let Event::Tool(used) = event else { unreachable!() };
        used.tool
    }

    #[test]
    fn foreign_names_and_inputs_become_valid() {
        let tool = enforced(Tool::Other { name: "web.run é".into(), input: json!("raw") });
        assert_eq!(tool, Tool::Other { name: "web_run__".into(), input: json!({"input": "raw"}) });
    }

    #[test]
    fn huge_arguments_fit_even_when_escaped_and_say_so() {
        let tool = enforced(Tool::Shell { command: "\u{1}".repeat(2 << 20), workdir: None });
        let json = serde_json::to_string(&tool).unwrap();
        assert!(json.len() < 1 << 20, "{} bytes", json.len());
        assert!(json.contains("bytes left out"), "the cut has no notice");
    }

    #[test]
    fn an_image_gets_its_true_type_or_a_notice() {
        let gif = BASE64_STANDARD.encode(b"GIF89a\x01\x00\x01\x00\x00\x00\x00;");
        let image = |base64: &str| Image { media_type: "image/png".into(), base64: base64.into() };
        let mut event =
            Event::Prompt(Message { text: "x".into(), images: vec![image(&gif), image("?")] });
        enforce(&mut event, images::MAX_BYTES, false);
        assert_eq!(event.message().images.len(), 1);
        assert_eq!(event.message().images[0].media_type, "image/gif");
        assert!(event.message().text.contains("An image was left out"));
    }
}
