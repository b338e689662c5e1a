//! One key event, from whichever encoding the terminal used: legacy, kitty or modifyOtherKeys.

use super::Input;
use crate::terminal::csi::Csi;

pub(super) const SHIFT: u32 = 1;
pub(super) const CTRL: u32 = 4;
/// Caps Lock and Num Lock, which kitty reports among the modifiers.
const LOCKS: u32 = 64 | 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Code {
    Character(char),
    Function(u8),
    Up,
    Down,
    /// Shift, Ctrl, Caps Lock or the like, on its own.
    Modifier,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Press,
    Repeat,
    Release,
}

#[derive(Clone, Copy)]
pub(super) struct Key {
    pub code: Code,
    /// What the key gives with Shift, where the terminal says.
    pub shifted: Option<char>,
    pub modifiers: u32,
    pub phase: Phase,
}

impl Key {
    fn pressed(code: Code, modifiers: u32) -> Self {
        Self { code, shifted: None, modifiers, phase: Phase::Press }
    }

    pub(super) fn from_ascii(byte: u8) -> Self {
        let (character, modifiers) = match byte {
            0 => (b' ', CTRL),
            0x08 => (0x7f, 0),
            b'\t' | b'\r' | 0x1b | b' '.. => (byte, 0),
            _ => ((byte | 0x40).to_ascii_lowercase(), CTRL),
        };
        Self::pressed(Code::Character(character.into()), modifiers)
    }

    /// The key that `ESC O` and `letter` stand for.
    pub(super) fn from_ss3(letter: u8) -> Self {
        let code = match letter {
            b'A' => Code::Up,
            b'B' => Code::Down,
            b'M' => Code::Character('\r'),
            b'P'..=b'S' => Code::Function(letter - b'P' + 1),
            _ => Code::Other,
        };
        Self::pressed(code, 0)
    }

    /// The key that `ESC [ [` and `letter` stand for on the Linux console.
    pub(super) fn from_linux_console(letter: u8) -> Self {
        let is_function = (b'A'..=b'E').contains(&letter);
        Self::pressed(if is_function { Code::Function(letter - b'A' + 1) } else { Code::Other }, 0)
    }

    /// `None` if the sequence is a report.
    pub(super) fn from_csi(csi: Csi<'_>) -> Option<Self> {
        let code = match (csi.plain_action()?, csi.part(0, 0)) {
            (b'u', code) => match (code, csi.part(0, 2)) {
                // On a layout such as Cyrillic, shortcuts go by the key's place.
                (0x80.., base @ 1..0x80) => code_of(base),
                _ => code_of(code),
            },
            (b'~', 27) => code_of(csi.part(2, 0)),
            (b'~', number @ 11..=15) => Code::Function(number as u8 - 10),
            (b'~', number @ 17..=21) => Code::Function(number as u8 - 11),
            (b'~', number @ 23..=24) => Code::Function(number as u8 - 12),
            (b'Z', 0) => return Some(Self::pressed(Code::Character('\t'), SHIFT)),
            (letter @ (b'A' | b'B' | b'P' | b'Q' | b'S'), 0 | 1) => Self::from_ss3(letter).code,
            (b'~' | b'B'..=b'F' | b'H' | b'Z' | b'a'..=b'd' | b'^' | b'@', _) => Code::Other,
            _ => return None,
        };
        let phase = match csi.part(1, 1) {
            2 => Phase::Repeat,
            3 => Phase::Release,
            _ => Phase::Press,
        };
        let shifted = char::from_u32(csi.part(0, 1)).filter(|&shifted| shifted != '\0');
        Some(Self { code, shifted, modifiers: csi.part(1, 0).saturating_sub(1) & !LOCKS, phase })
    }

    /// What the key does to a harness's composer.
    pub(super) fn meaning(self) -> Input {
        match (self.code, self.modifiers) {
            _ if self.phase == Phase::Release => Input::Report,
            (Code::Modifier, _) => Input::Report,
            (Code::Character('\r'), 0) | (Code::Character('m'), CTRL) => Input::Enter,
            (Code::Character('\r'), _) | (Code::Character('j'), CTRL) => Input::Text(1),
            (Code::Character('\x7f'), 0 | SHIFT) | (Code::Character('h'), CTRL) => Input::Erase,
            (Code::Character('\x1b'), 0) | (Code::Character('['), CTRL) => Input::Escape,
            (Code::Character('w'), CTRL) | (Code::Character('\x7f'), _) => Input::EraseWord,
            (Code::Character(' '), 0 | SHIFT) => Input::Space,
            (Code::Character('\\'), 0) => Input::Backslash,
            (Code::Character('/'), 0) => Input::Slash,
            (Code::Character('\t'), 0) => Input::Tab,
            (Code::Character('\t'), SHIFT) => Input::BackTab,
            (Code::Character('?' | '!'), 0 | SHIFT) => Input::Sign,
            (_, SHIFT) if matches!(self.shifted, Some('?' | '!')) => Input::Sign,
            (Code::Up, 0) => Input::Up,
            (Code::Down, 0) => Input::Down,
            (Code::Character('c' | 'u'), CTRL) => Input::Clear,
            (Code::Character('p'), CTRL) => Input::CtrlP,
            (Code::Character('x'), CTRL) => Input::CtrlX,
            (Code::Character('y' | 'v' | 'g' | 'r'), CTRL) => Input::Recall,
            (Code::Character(character), 0 | SHIFT) if !character.is_control() => Input::Text(1),
            _ => Input::OtherKey,
        }
    }
}

/// The key with this number in the kitty protocol, which numbers the keys that type no text in
/// Unicode's private use area.
fn code_of(number: u32) -> Code {
    match number {
        8 => Code::Character('\x7f'),
        57358..=57360 | 57441..=57454 => Code::Modifier,
        57399..=57416 => {
            let keypad = "0123456789./*-+\r=,".chars().nth(number as usize - 57399);
            keypad.map_or(Code::Other, Code::Character)
        }
        57419 => Code::Up,
        57420 => Code::Down,
        57344..=63743 => Code::Other,
        _ => {
            char::from_u32(number).map_or(Code::Other, |c| Code::Character(c.to_ascii_lowercase()))
        }
    }
}
