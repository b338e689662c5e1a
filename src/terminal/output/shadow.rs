//! Follows the cursor on the screen as the child believes it to be. No cell is stored.
//!
//! Rows and columns count from 0. The terminal is never asked where its cursor is: until the child
//! names a row, the row here is only a lower bound, although moves from it are right.

use unicode_width::UnicodeWidthChar;

use super::Size;
use super::lexer::Token;
use super::pen::Pen;
use crate::terminal::csi::Csi;

pub(super) const ALTERNATE_SCREENS: [u32; 3] = [47, 1047, 1049];
const TAB_WIDTH: u16 = 8;

/// What `ESC 7` saves.
#[derive(Default, Clone)]
pub(super) struct Cursor {
    pub row: u16,
    pub is_row_known: bool,
    /// Equal to the width while a wrap is pending.
    pub column: u16,
    pub is_origin_mode: bool,
    pub pen: Pen,
}

impl Cursor {
    /// Marks the row as unknown, and keeps the column within a screen of this size.
    fn forget_row(&mut self, size: Size) {
        self.row = 0;
        self.is_row_known = false;
        self.column = self.column.min(size.columns.saturating_sub(1));
    }
}

#[derive(Clone)]
pub(super) struct Saved {
    pub cursor: Cursor,
    /// The child has saved this cursor, and has not restored it yet.
    pub is_awaited: bool,
    /// The terminal has lost this cursor, because painting has saved another over it.
    pub is_overwritten: bool,
}

impl Default for Saved {
    fn default() -> Self {
        let cursor = Cursor { is_row_known: true, ..Cursor::default() };
        Self { cursor, is_awaited: false, is_overwritten: false }
    }
}

#[derive(Default)]
pub(super) struct Shadow {
    pub size: Size,
    pub cursor: Cursor,
    /// The scroll region's first and last row.
    pub top: u16,
    pub bottom: u16,
    pub is_alternate: bool,
    pub is_wrap_off: bool,
    pub is_link_open: bool,
    pub last_character: Option<char>,
    main: ScreenState,
    alternate: ScreenState,
}

/// What the main screen and the alternate one each have of their own.
#[derive(Default)]
struct ScreenState {
    saved: Saved,
    /// The lowest row on which the child has drawn.
    lowest_drawn: Option<u16>,
}

impl ScreenState {
    fn count_rows_from(&mut self, row: u16) {
        self.lowest_drawn = self.lowest_drawn.and_then(|lowest| lowest.checked_sub(row));
    }
}

impl Shadow {
    /// Starts from a screen that was resized, or that somebody else has used.
    pub(super) fn start_over(&mut self, size: Size) {
        // Reflow moves every row, and keeps only the distances between them. So the cursor's row
        // becomes row 0, and the rows that were drawn are counted from there.
        let row = self.cursor.row;
        let main_row = if self.is_alternate { self.main.saved.cursor.row } else { row };
        self.main.count_rows_from(main_row);
        self.alternate.count_rows_from(row);
        if std::mem::replace(&mut self.size, size) != size {
            self.clear_region();
        }
        if self.is_alternate {
            self.main.saved.cursor.forget_row(size);
        }
        self.cursor.forget_row(size);
    }

    fn screen(&self) -> &ScreenState {
        if self.is_alternate { &self.alternate } else { &self.main }
    }

    fn screen_mut(&mut self) -> &mut ScreenState {
        if self.is_alternate { &mut self.alternate } else { &mut self.main }
    }

    pub(super) fn last_row(&self) -> u16 {
        self.size.rows.saturating_sub(1)
    }

    pub(super) fn saved(&self) -> &Saved {
        &self.screen().saved
    }

    pub(super) fn saved_mut(&mut self) -> &mut Saved {
        &mut self.screen_mut().saved
    }

    /// Whether a sequence can put the cursor back exactly there.
    pub(super) fn can_return_to(&self, cursor: &Cursor) -> bool {
        cursor.is_row_known && cursor.column < self.size.columns
    }

    /// The output that makes the terminal's cursor `cursor`.
    pub(super) fn return_to(&self, cursor: &Cursor) -> String {
        let (origin, first_row) = match (cursor.is_origin_mode, self.cursor.is_origin_mode) {
            (true, _) => ("\x1b[?6h", self.top),
            (false, true) => ("\x1b[?6l", 0),
            (false, false) => ("", 0),
        };
        let row = cursor.row.min(self.last_row()).saturating_sub(first_row) + 1;
        let pen = cursor.pen.replacing(&self.cursor.pen);
        format!("{origin}\x1b[{row};{}H{pen}", cursor.column.saturating_add(1))
    }

    /// How far below the cursor the child has drawn. `None` if it drew only above the cursor.
    pub(super) fn drawn_below(&self) -> Option<u16> {
        self.screen().lowest_drawn?.checked_sub(self.cursor.row)
    }

    pub(super) fn would_wrap(&self, character: char) -> bool {
        let width = width_of(character);
        !self.is_wrap_off
            && width > 0
            && self.cursor.column.saturating_add(width) > self.size.columns
    }

    /// Whether this is the first character to reach the last column, or to find no room before it.
    pub(super) fn would_end_row(&self, character: char) -> bool {
        let column = self.cursor.column;
        !self.is_wrap_off
            && column < self.size.columns
            && column.saturating_add(width_of(character)) >= self.size.columns
    }

    /// The rows that `DECSTBM` asks for, unless terminals would ignore it.
    pub(super) fn region_of(&self, csi: Csi<'_>) -> Option<(u16, u16)> {
        let bottom = csi.number(1).checked_sub(1).unwrap_or(u16::MAX).min(self.last_row());
        let top = csi.count(0) - 1;
        (top < bottom).then_some((top, bottom))
    }

    pub(super) fn observe(&mut self, token: Token<'_>) {
        match token {
            Token::Text(character) => self.print(character),
            Token::Control(0x08) => self.move_to_column(self.column().saturating_sub(1)),
            Token::Control(b'\t') => self.tab(1),
            Token::Control(b'\n' | 0x0b | 0x0c) | Token::Escape(b"D") => self.move_down(1),
            Token::Control(b'\r') => self.cursor.column = 0,
            Token::Control(shift @ (0x0e | 0x0f)) => self.cursor.pen.is_shifted = shift == 0x0e,
            Token::Escape(b"E") => self.next_line(),
            Token::Escape(b"M") if self.cursor.row == self.top => self.push_down(1),
            Token::Escape(b"M") => self.move_up(1),
            Token::Escape(b"7") => self.save(),
            Token::Escape(b"8") => self.restore(),
            Token::Escape(b"c") => {
                *self = Self { size: self.size, ..Self::default() };
                self.reset_region();
            }
            Token::Escape(b"#8") => self.reset_region(),
            Token::Escape(&[set @ (b'(' | b')'), name]) => {
                self.cursor.pen.designate(set == b')', name);
            }
            Token::Csi(csi) => self.observe_csi(csi),
            Token::StringEnd([b']', b'8', b';', link @ ..]) => {
                self.is_link_open = link.splitn(2, |&byte| byte == b';').nth(1) != Some(b"");
            }
            _ => {}
        }
    }

    fn observe_csi(&mut self, csi: Csi<'_>) {
        let Some(action) = csi.plain_action() else {
            if csi.is_soft_reset() {
                self.clear_region();
                self.cursor.is_origin_mode = false;
                self.cursor.pen = Pen::default();
                *self.saved_mut() = Saved::default();
            }
            return csi.private_modes().for_each(|(mode, is_on)| self.set_mode(mode, is_on));
        };
        let count = csi.count(0);
        match action {
            b'A' | b'F' => self.move_up(count),
            b'B' | b'E' | b'e' => self.move_down(count),
            b'C' | b'a' => self.move_to_column(self.column().saturating_add(count)),
            b'D' => self.move_to_column(self.column().saturating_sub(count)),
            b'G' | b'`' => self.move_to_column(count - 1),
            b'H' | b'f' => self.move_to(count - 1, csi.count(1) - 1),
            b'd' => self.move_to(count - 1, self.column()),
            b'I' => self.tab(count),
            b'Z' => {
                let stop = self.column().div_ceil(TAB_WIDTH).saturating_sub(count);
                self.move_to_column(stop * TAB_WIDTH);
            }
            b'J' => self.erase(csi.number(0)),
            b'L' | b'T' => self.push_down(count),
            b'b' => {
                if let Some(character) = self.last_character {
                    for _ in 0..count {
                        self.print(character);
                    }
                }
            }
            b'm' => self.cursor.pen.apply(csi.params),
            b'r' => {
                if let Some(region) = self.region_of(csi) {
                    (self.top, self.bottom) = region;
                    self.move_to(0, 0);
                }
            }
            b's' if csi.params.is_empty() => self.save(),
            b'u' if csi.params.is_empty() => self.restore(),
            _ => {}
        }
        if matches!(action, b'E' | b'F') {
            self.cursor.column = 0;
        }
    }

    pub(super) fn set_mode(&mut self, mode: u32, is_on: bool) {
        match mode {
            6 => {
                self.cursor.is_origin_mode = is_on;
                self.move_to(0, 0);
            }
            7 => self.is_wrap_off = !is_on,
            1048 if is_on => self.save(),
            1048 => self.restore(),
            _ if ALTERNATE_SCREENS.contains(&mode) && is_on != self.is_alternate => {
                if mode == 1049 && is_on {
                    self.save();
                    self.alternate = ScreenState::default();
                }
                self.is_alternate = is_on;
                if mode == 1049 && !is_on {
                    self.restore();
                }
            }
            _ => {}
        }
    }

    fn column(&self) -> u16 {
        self.cursor.column.min(self.size.columns.saturating_sub(1))
    }

    fn lowest(&mut self) -> &mut Option<u16> {
        &mut self.screen_mut().lowest_drawn
    }

    fn print(&mut self, character: char) {
        if self.would_wrap(character) {
            self.next_line();
        }
        let limit = self.size.columns.saturating_sub(self.is_wrap_off.into());
        self.cursor.column = self.cursor.column.saturating_add(width_of(character)).min(limit);
        self.last_character = Some(character);
        *self.lowest() = (*self.lowest()).max(Some(self.cursor.row));
    }

    fn next_line(&mut self) {
        self.cursor.column = 0;
        self.move_down(1);
    }

    fn tab(&mut self, count: u16) {
        let stop = (self.column() / TAB_WIDTH).saturating_add(count);
        self.move_to_column(stop.saturating_mul(TAB_WIDTH));
    }

    fn move_to_column(&mut self, column: u16) {
        self.cursor.column = column.min(self.size.columns.saturating_sub(1));
    }

    fn move_up(&mut self, count: u16) {
        let limit = if self.cursor.row >= self.top { self.top } else { 0 };
        self.cursor.row = self.cursor.row.saturating_sub(count).max(limit);
    }

    fn move_down(&mut self, count: u16) {
        let limit = if self.cursor.row <= self.bottom { self.bottom } else { self.last_row() };
        self.cursor.row = self.cursor.row.saturating_add(count).min(limit);
        self.cursor.is_row_known |= self.cursor.row == self.last_row();
    }

    fn move_to(&mut self, row: u16, column: u16) {
        let last_row = self.last_row();
        if !self.cursor.is_row_known {
            // What was drawn before may be anywhere.
            if let Some(lowest) = self.lowest() {
                *lowest = last_row;
            }
        }
        let (first, last) =
            if self.cursor.is_origin_mode { (self.top, self.bottom) } else { (0, last_row) };
        self.cursor.row = row.saturating_add(first).min(last);
        self.cursor.is_row_known = true;
        self.move_to_column(column);
    }

    fn push_down(&mut self, count: u16) {
        let bottom = self.bottom;
        *self.lowest() = self.lowest().map(|row| row.saturating_add(count).min(bottom).max(row));
    }

    fn erase(&mut self, part: u16) {
        let last_left = self.cursor.row.checked_sub((self.cursor.column == 0).into());
        match part {
            0 => *self.lowest() = (*self.lowest()).min(last_left),
            2 => *self.lowest() = None,
            _ => {}
        }
    }

    /// Makes the whole screen the scroll region.
    fn clear_region(&mut self) {
        self.top = 0;
        self.bottom = self.last_row();
    }

    fn reset_region(&mut self) {
        self.clear_region();
        self.move_to(0, 0);
    }

    fn save(&mut self) {
        let cursor = self.cursor.clone();
        *self.saved_mut() = Saved { cursor, is_awaited: true, is_overwritten: false };
    }

    fn restore(&mut self) {
        self.saved_mut().is_awaited = false;
        self.cursor = self.saved().cursor.clone();
        self.cursor.row = self.cursor.row.min(self.last_row());
    }
}

fn width_of(character: char) -> u16 {
    character.width().map_or(0, |width| width.min(2) as u16)
}
