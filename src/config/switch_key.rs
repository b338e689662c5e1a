//! The key that switches harnesses, as the user names it.

use std::str::FromStr;

use anyhow::{Error, Result, bail};

const ACCEPTED: &str = r"use ctrl- with a letter or one of ] \ ^ _ space, or f1 to f12";

#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
pub enum SwitchKey {
    #[display("ctrl-{}", _0.to_string().replace(' ', "space"))]
    Ctrl(char),
    #[display("f{_0}")]
    Function(u8),
}

impl Default for SwitchKey {
    fn default() -> Self {
        Self::Ctrl(']')
    }
}

impl FromStr for SwitchKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase();
        if let Some(number) = (1..=12).find(|number| name == format!("f{number}")) {
            return Ok(Self::Function(number));
        }
        let key = ["ctrl-", "ctrl+", "c-", "^"].iter().find_map(|ctrl| name.strip_prefix(ctrl));
        let taken_for = match key.unwrap_or_default().as_bytes() {
            b"m" | b"j" => "is Enter",
            b"i" => "is Tab",
            b"[" => "is Esc",
            b"h" | b"?" => "is Backspace",
            b"c" => "interrupts the harness",
            b"d" => "quits the harness",
            b"z" => "suspends the harness",
            b"space" => return Ok(Self::Ctrl(' ')),
            &[key @ (b'a'..=b'z' | b']' | b'\\' | b'^' | b'_' | b' ')] => {
                return Ok(Self::Ctrl(key.into()));
            }
            _ => bail!("{text:?} cannot be the key that switches: {ACCEPTED}"),
        };
        bail!("{text:?} {taken_for}, so it cannot be the key that switches: {ACCEPTED}")
    }
}
