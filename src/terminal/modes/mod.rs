//! Follows the modes that output turns on in a terminal, so that they can be turned off again.
//!
//! The answer is the same wherever the output is split, and memory use is bounded.

mod keyboard;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::csi::Csi;
use super::output::lexer::{Lexer, Token};
use super::output::pen::Pen;
use keyboard::KeyboardFlags;

const CANCEL: char = '\x18';

/// Private modes that are off in a fresh terminal.
const NORMALLY_OFF: &[u32] = &[
    1, 66, // application cursor keys and keypad
    9, 1000, 1002, 1003, // mouse events
    1005, 1006, 1015, 1016, // mouse encodings
    1007, // the wheel as arrow keys
    1004, // focus reports
    2004, // bracketed paste
    2026, // synchronized output
    2027, // grapheme clustering
    2031, // theme reports
    2048, // resize reports
];
/// Autowrap and the visible cursor.
const NORMALLY_ON: &[u32] = &[7, 25];
const SYNCHRONIZED_OUTPUT: u32 = 2026;
const ALTERNATE_SCREENS: &[u32] = &[47, 1047, 1049];
/// The private modes that a soft reset is sure to put back.
const SOFT_RESET: &[u32] = &[1, 25, 66];

#[derive(Default)]
pub(super) struct ModeTracker {
    lexer: Lexer,
    modes: Modes,
}

impl ModeTracker {
    pub(super) fn observe(&mut self, output: &[u8]) {
        for &byte in output {
            self.lexer.advance(byte, &mut |token, _| self.modes.observe(token));
        }
    }

    /// Notes the height of the screen, by which a scroll region that covers all of it is known to
    /// be none.
    pub(super) fn set_rows(&mut self, rows: u16) {
        self.modes.rows = rows;
    }

    /// The output that turns off whatever is on: empty if nothing is.
    pub(super) fn undo(&self) -> String {
        let modes = &self.modes;
        let mut undo = String::new();
        if !self.lexer.is_between_tokens() {
            undo.push(CANCEL);
        }
        // Each screen has its own keyboard flags, which change only while it shows.
        let keyboard = modes.alternate_keyboard.undo();
        match modes.alternate_screen {
            Some(screen) => undo += &format!("{keyboard}\x1b[?{screen}l"),
            None if keyboard.is_empty() => {}
            None => undo += &format!("\x1b[?1049h{keyboard}\x1b[?1049l"),
        }
        undo += &modes.main_keyboard.undo();
        undo.extend(modes.changed.iter().map(|&mode| private_mode(mode, false)));
        let restores_style =
            modes.alternate_screen == Some(1049) && modes.main_style.has_attributes();
        for (is_on, off) in [
            (modes.application_keypad, "\x1b>"),
            (modes.modify_other_keys != 0, "\x1b[>4m"),
            (modes.cursor_shape != 0, "\x1b[0 q"),
            // Setting the region moves the cursor, so save and restore that.
            (modes.scroll_region.is_some(), "\x1b7\x1b[r\x1b8"),
            (modes.style.has_attributes() || restores_style, "\x1b[m"),
        ] {
            if is_on {
                undo += off;
            }
        }
        undo
    }

    /// The output that turns the present modes on again after [`undo`](Self::undo).
    ///
    /// Text style and synchronized output are left out: they belong to a frame that is lost.
    pub(super) fn redo(&self) -> String {
        let modes = &self.modes;
        let mut redo = modes.main_keyboard.redo();
        if let Some(screen) = modes.alternate_screen {
            redo += &format!("\x1b[?{screen}h{}", modes.alternate_keyboard.redo());
        }
        let lasting = modes.changed.iter().filter(|&&mode| mode != SYNCHRONIZED_OUTPUT);
        redo.extend(lasting.map(|&mode| private_mode(mode, true)));
        if modes.application_keypad {
            redo += "\x1b=";
        }
        if modes.modify_other_keys != 0 {
            redo += &format!("\x1b[>4;{}m", modes.modify_other_keys);
        }
        if modes.cursor_shape != 0 {
            redo += &format!("\x1b[{} q", modes.cursor_shape);
        }
        if let Some((top, bottom)) = modes.scroll_region {
            redo += &format!("\x1b7\x1b[{top};{bottom}r\x1b8");
        }
        redo
    }
}

/// The sequence that takes a private mode away from its normal value, or back to it.
fn private_mode(mode: u32, changed: bool) -> String {
    let on = changed != NORMALLY_ON.contains(&mode);
    format!("\x1b[?{mode}{}", if on { 'h' } else { 'l' })
}

#[derive(Default)]
struct Modes {
    rows: u16,

    /// Private modes that differ from their normal value.
    changed: BTreeSet<u32>,
    /// The private mode by which the alternate screen was entered.
    alternate_screen: Option<u32>,
    main_keyboard: KeyboardFlags,
    alternate_keyboard: KeyboardFlags,
    application_keypad: bool,
    modify_other_keys: u16,
    cursor_shape: u16,
    scroll_region: Option<(u16, u16)>,
    style: Pen,
    /// The style that was saved with the cursor.
    saved_style: Pen,
    /// The style that comes back with the main screen.
    main_style: Pen,
}

impl Modes {
    fn observe(&mut self, token: Token) {
        match token {
            Token::Csi(csi) => self.observe_csi(csi),
            Token::Escape(b"=") => self.application_keypad = true,
            Token::Escape(b">") => self.application_keypad = false,
            Token::Escape(b"7") => self.saved_style = self.style.clone(),
            Token::Escape(b"8") => self.style = self.saved_style.clone(),
            Token::Escape(b"c") => *self = Self { rows: self.rows, ..Self::default() },
            _ => {}
        }
    }

    fn observe_csi(&mut self, csi: Csi) {
        let first = csi.number(0);
        let second = csi.number(1);
        match (csi.marker, csi.intermediates, csi.action) {
            (None, "", b'm') => self.style.apply(csi.params),
            (None, "", b'r') => self.set_scroll_region(first, second),
            (None, " ", b'q') => self.cursor_shape = first,
            (None, "!", b'p') => self.soft_reset(),
            (Some(b'>'), "", b'm') if first == 4 => self.modify_other_keys = second,
            (Some(b'>'), "", b'm') if matches!(csi.params, "" | "0") => self.modify_other_keys = 0,
            (Some(b'>'), "", b'u') => self.keyboard().push(first),
            (Some(b'<'), "", b'u') => self.keyboard().pop(first.max(1)),
            (Some(b'='), "", b'u') => self.keyboard().change(first, second),
            _ => csi.private_modes().for_each(|(mode, is_on)| self.set_private(mode, is_on)),
        }
    }

    fn set_private(&mut self, mode: u32, on: bool) {
        if ALTERNATE_SCREENS.contains(&mode) {
            match (self.alternate_screen, on) {
                (None, true) => self.main_style = self.style.clone(),
                (Some(1049), false) => self.style = self.main_style.clone(),
                _ => {}
            }
            self.alternate_screen = on.then(|| self.alternate_screen.unwrap_or(mode));
        } else if on == NORMALLY_ON.contains(&mode) {
            self.changed.remove(&mode);
        } else if NORMALLY_ON.contains(&mode) || NORMALLY_OFF.contains(&mode) {
            self.changed.insert(mode);
        }
    }

    fn set_scroll_region(&mut self, top: u16, bottom: u16) {
        let is_whole_screen = top <= 1 && (bottom == 0 || bottom == self.rows);
        self.scroll_region = (!is_whole_screen).then_some((top, bottom));
    }

    fn keyboard(&mut self) -> &mut KeyboardFlags {
        match self.alternate_screen {
            Some(_) => &mut self.alternate_keyboard,
            None => &mut self.main_keyboard,
        }
    }

    fn soft_reset(&mut self) {
        self.changed.retain(|mode| !SOFT_RESET.contains(mode));
        self.application_keypad = false;
        self.scroll_region = None;
        self.style = Pen::default();
    }
}
