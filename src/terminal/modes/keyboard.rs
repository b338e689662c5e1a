//! One screen's stack of flags in the kitty keyboard protocol.

/// Terminals keep only a few entries too, and forget the oldest.
pub(super) const DEEPEST: usize = 64;

#[derive(Default)]
pub(super) struct KeyboardFlags {
    /// What was set with nothing pushed.
    base: u16,
    pushed: Vec<u16>,
}

impl KeyboardFlags {
    pub(super) fn push(&mut self, flags: u16) {
        if self.pushed.len() == DEEPEST {
            self.pushed.remove(0);
        }
        self.pushed.push(flags);
    }

    pub(super) fn pop(&mut self, count: u16) {
        match self.pushed.len().checked_sub(count.into()) {
            Some(depth) => self.pushed.truncate(depth),
            None => *self = Self::default(),
        }
    }

    /// Changes the flags in force: `how` is 2 to add `flags`, 3 to remove them, else to replace.
    pub(super) fn change(&mut self, flags: u16, how: u16) {
        let current = self.pushed.last_mut().unwrap_or(&mut self.base);
        *current = match how {
            2 => *current | flags,
            3 => *current & !flags,
            _ => flags,
        };
    }

    pub(super) fn undo(&self) -> String {
        let mut undo = String::new();
        if !self.pushed.is_empty() {
            undo += &format!("\x1b[<{}u", self.pushed.len());
        }
        if self.base != 0 {
            undo += "\x1b[=0u";
        }
        undo
    }

    pub(super) fn redo(&self) -> String {
        let base = (self.base != 0).then(|| format!("\x1b[={}u", self.base));
        let pushed = self.pushed.iter().map(|flags| format!("\x1b[>{flags}u"));
        base.into_iter().chain(pushed).collect()
    }
}
