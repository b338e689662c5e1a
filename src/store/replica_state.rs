//! A replica's life cycle.

use super::Fault;

/// A participant that has not joined has no replica. Adding a current one retires the one before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It stands for its participant in its conversation.
    Current,
    /// The same, until it is rebuilt for this reason.
    Faulty(Fault),
    /// The user has left it for another.
    Retired,
    /// It was rebuilt for this reason. A turn that the user still takes in it counts.
    Replaced(Fault),
    /// It is for one side question, which a fault makes fail.
    Scratch(Option<Fault>),
}

impl State {
    pub const SCRATCH: Self = Self::Scratch(None);

    pub(super) fn from_columns(role: &str, fault: Option<Fault>) -> Self {
        match role {
            "current" => fault.map_or(Self::Current, Self::Faulty),
            "scratch" => Self::Scratch(fault),
            _ => fault.map_or(Self::Retired, Self::Replaced),
        }
    }

    pub(super) fn role(&self) -> &'static str {
        match self {
            Self::Current | Self::Faulty(_) => "current",
            Self::Retired | Self::Replaced(_) => "retired",
            Self::Scratch(_) => "scratch",
        }
    }

    pub fn is_current(&self) -> bool {
        matches!(self, Self::Current | Self::Faulty(_))
    }

    pub fn is_retired(&self) -> bool {
        matches!(self, Self::Retired | Self::Replaced(_))
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self, Self::Scratch(_))
    }

    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Faulty(why) | Self::Replaced(why) | Self::Scratch(Some(why)) => Some(why),
            _ => None,
        }
    }

    /// Has a current replica go on, if this was its fault.
    pub fn clear_fault(&mut self, fault: &Fault) {
        if matches!(self, Self::Faulty(own) if own == fault) {
            *self = Self::Current;
        }
    }

    /// A replica that has a fault already keeps that one.
    pub fn mark_faulty(&mut self, fault: Fault) {
        match self {
            Self::Current => *self = Self::Faulty(fault),
            Self::Retired => *self = Self::Replaced(fault),
            Self::Scratch(None) => *self = Self::Scratch(Some(fault)),
            Self::Faulty(_) | Self::Replaced(_) | Self::Scratch(Some(_)) => {}
        }
    }
}
