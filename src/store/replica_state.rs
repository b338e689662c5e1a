//! A replica's life cycle.

use super::Fault;

/// Where a replica is in its life. A participant has at most one current replica in a conversation:
/// adding another retires the one before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The participant's native session for this conversation.
    Current,
    /// Still the current replica, but it has to be rebuilt for this reason.
    Faulty(Fault),
    /// The user has left this native session for another.
    Retired,
    /// tandem has built a new replica for this reason. A turn that the user still takes in the old
    /// one joins the conversation.
    Replaced(Fault),
    /// A throwaway replica for one side question. It is never rebuilt, so a fault makes the
    /// question fail.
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

    /// Makes a faulty replica sound again, if `fault` is the one that it has.
    pub fn clear_fault(&mut self, fault: &Fault) {
        if matches!(self, Self::Faulty(own) if own == fault) {
            *self = Self::Current;
        }
    }

    /// Gives the replica a fault, unless it has one already.
    pub fn mark_faulty(&mut self, fault: Fault) {
        match self {
            Self::Current => *self = Self::Faulty(fault),
            Self::Retired => *self = Self::Replaced(fault),
            Self::Scratch(None) => *self = Self::Scratch(Some(fault)),
            Self::Faulty(_) | Self::Replaced(_) | Self::Scratch(Some(_)) => {}
        }
    }
}
