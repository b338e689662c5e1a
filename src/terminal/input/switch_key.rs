//! Recognises the key that switches harnesses.

use super::key::{CTRL, Code, Key, SHIFT};
use crate::config::SwitchKey;

impl SwitchKey {
    /// Whether `key` is this key, with its modifiers.
    pub(super) fn matches(self, key: Key) -> bool {
        self.shares_key_with(key)
            && match self {
                Self::Function(_) => key.modifiers == 0,
                // These are shifted on most layouts, and legacy terminals take either.
                Self::Ctrl('^' | '_') => key.modifiers & !SHIFT == CTRL,
                Self::Ctrl(wanted) if key.shifted == Some(wanted) => key.modifiers == CTRL | SHIFT,
                Self::Ctrl(_) => key.modifiers == CTRL,
            }
    }

    /// Whether `key` is this key, whatever its modifiers.
    pub(super) fn shares_key_with(self, key: Key) -> bool {
        match (self, key.code) {
            (Self::Function(wanted), code) => code == Code::Function(wanted),
            (Self::Ctrl('^'), Code::Character('6')) => true,
            (Self::Ctrl('_'), Code::Character('-')) => true,
            (Self::Ctrl(wanted), code) => {
                code == Code::Character(wanted) || key.shifted == Some(wanted)
            }
        }
    }
}
