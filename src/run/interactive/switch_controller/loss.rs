//! What a switch would leave behind, so that the user has to accept it first.

use std::fmt;

use crate::conversation::headline;

#[derive(Clone, Debug, PartialEq)]
pub enum Loss {
    /// A rewind that the harness has not recorded.
    Rewind,
    /// Background commands, which end with the harness.
    Commands(Vec<String>),
    /// A change of mode that the harness has not recorded.
    Mode,
    /// Unsent text in the composer.
    Draft,
}

impl Loss {
    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rewind => out.write_str("a rewind is saved only with your next prompt here"),
            Self::Commands(commands) => {
                let quoted = commands.iter().map(|command| format!("`{}`", headline(command, 200)));
                write!(out, "a switch ends {}", quoted.collect::<Vec<_>>().join(", "))
            }
            Self::Mode => out.write_str("a change of mode follows only after a prompt here"),
            Self::Draft => out.write_str("unsent draft"),
        }
    }
}
