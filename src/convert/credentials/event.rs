//! Masks every part of an event that can hold a credential.

use serde_json::Value;

use super::Masks;
use crate::conversation::{Event, Tool};

const ADVICE: &str = "[tandem] A credential was withheld above. Its mask is not its value: never write \
                      the mask into a file or a command.";

impl Masks {
    /// Masks its text, and a call's arguments too, and returns how many credentials those had.
    pub fn mask_event(&self, event: &mut Event) -> u64 {
        let mut count = self.mask_text(&mut event.message_mut().text);
        if let Event::Tool(used) = event {
            count += self.mask_call(&mut used.tool);
        }
        if count > 0 {
            event.message_mut().add_line(ADVICE);
        }
        count
    }

    fn mask_call(&self, tool: &mut Tool) -> u64 {
        match tool {
            Tool::Shell { command: text, .. }
            | Tool::Read { path: text, .. }
            | Tool::Write { content: text, .. } => self.mask_text(text),
            Tool::Edit { hunks, .. } => {
                hunks.iter_mut().map(|hunk| self.mask_diff_lines(&mut hunk.lines)).sum()
            }
            Tool::Plan { steps } => {
                steps.iter_mut().map(|step| self.mask_text(&mut step.text)).sum()
            }
            Tool::Other { input, .. } => self.mask_json(input),
            Tool::Delete { .. } => 0,
        }
    }

    /// A private key spans lines, so they are masked as one text.
    fn mask_diff_lines(&self, lines: &mut Vec<String>) -> u64 {
        let mut text = lines.join("\n");
        let count = self.mask_text(&mut text);
        if count > 0 {
            *lines = text.split('\n').map(with_sign).collect();
        }
        count
    }

    fn mask_json(&self, value: &mut Value) -> u64 {
        match value {
            Value::String(text) => self.mask_text(text),
            Value::Array(items) => items.iter_mut().map(|item| self.mask_json(item)).sum(),
            Value::Object(fields) => {
                // As in `{"name": "DB_PASSWORD", "value": "…"}`.
                let label = fields.get("name").or(fields.get("key"));
                let label = label.and_then(Value::as_str).map(str::to_owned);
                let mut count = 0;
                for (name, value) in fields {
                    let name = match &label {
                        Some(label) if name == "value" => label,
                        _ => name,
                    };
                    count += self.mask_json(value);
                    count += self.mask_field(name, value);
                }
                count
            }
            _ => 0,
        }
    }

    /// Some credentials are known only by the name before them.
    fn mask_field(&self, name: &str, value: &mut Value) -> u64 {
        let Value::String(text) = value else { return 0 };
        if !super::names::may_name_secret(name) {
            return 0;
        }
        let label = format!("\"{name}\": \"");
        let mut field = format!("{label}{text}\"");
        let count = self.mask_text(&mut field);
        match field.strip_prefix(&label).and_then(|rest| rest.strip_suffix('"')) {
            Some(masked) => {
                masked.clone_into(text);
                count
            }
            None => 0,
        }
    }
}

/// `+` is a letter of base64, so the mask of a key may have taken the sign of its line.
fn with_sign(line: &str) -> String {
    if line.starts_with([' ', '+', '-']) { line.to_owned() } else { format!("+{line}") }
}
