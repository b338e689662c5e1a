//! What can be sent to a pane.

use crate::problem::Problem;
use anyhow::{Result, bail};

/// A key to press in a pane. It converts to the string by which tmux knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
pub enum Key {
    Enter,
    Escape,
    Tab,
    #[strum(serialize = "BSpace")]
    Backspace,
    Up,
    Down,
    Right,
    Left,
    #[strum(serialize = "C-c")]
    CtrlC,
    #[strum(serialize = "C-d")]
    CtrlD,
    #[strum(serialize = "C-u")]
    CtrlU,
}

/// Refuses control characters: an escape sequence could end the paste early, and the rest would
/// arrive as keys.
pub fn check_pasteable(text: &str) -> Result<()> {
    match text.chars().find(|&c| c.is_control() && !matches!(c, '\n' | '\r' | '\t')) {
        Some(control) => bail!(
            Problem::invalid(format!("the text holds the control character {control:?}"))
                .advise("remove it")
        ),
        None => Ok(()),
    }
}
