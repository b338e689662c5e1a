//! Keeps the child off the terminal's last row, and the bar on it.
//!
//! A scroll region fences the row off, and the few sequences that would cross the fence are
//! rewritten. Painting is wrapped in `ESC 7` and `ESC 8`, so the live cursor comes back exactly,
//! whatever widths the terminal gives to characters. That overwrites what the child saved, so its
//! next restore is spelled out from the shadow.
//!
//! Some terminals, such as zellij 0.43, keep no line that scrolls out of a region. So the fence is
//! opened for output that may scroll the main screen: the bar is erased, and the text flows over the
//! whole screen. Before anything that depends on the row, one more scroll frees the last row if the
//! text has reached it, and the fence is closed.

use super::Size;
use super::lexer::Token;
use super::pen::PLAIN_CHARSET;
use super::shadow::{ALTERNATE_SCREENS, Shadow};
use crate::terminal::csi::Csi;

/// Goes to the terminal's last row, however many it has by now, and empties it.
const ERASE_LAST_ROW: &str = "\x1b[9999;1H\x1b[m\x1b[2K";
const WHOLE_SCREEN: &str = "\x1b[r";
/// Scrolls by one row if the cursor is on the last, and otherwise changes nothing.
const STEP_OFF_LAST_ROW: &str = "\n\x1b[A";
const SYNCHRONIZED_OUTPUT: u32 = 2026;

/// Removes the bar without any knowledge of the screen.
pub(super) fn blind_erasure() -> String {
    format!("\x1b7\x1b[?6l{ERASE_LAST_ROW}\x1b8")
}

/// The state of the last row, while that row is the bar's.
#[derive(Default)]
pub(super) struct Fence {
    /// The bar as it should be, rendered.
    pub text: String,
    /// The bar as it is on the screen.
    painted: Option<String>,
    /// The terminal's last printed character is the bar's, not the child's.
    has_printed: bool,
    /// The main screen changed while it was hidden, so its cursor may be on the last row.
    is_main_unsettled: bool,
    /// The terminal has no scroll region, and its cursor may be on the last row.
    is_open: bool,
}

impl Fence {
    pub(super) fn is_stale(&self) -> bool {
        self.painted.as_ref() != Some(&self.text)
    }
}

pub(super) struct Painter<'a> {
    pub fence: &'a mut Fence,
    pub shadow: &'a mut Shadow,
    pub out: &'a mut Vec<u8>,
}

impl Painter<'_> {
    /// Claims the last row.
    pub(super) fn raise(&mut self) {
        self.fence.painted = None;
        self.fence.is_main_unsettled = self.shadow.is_alternate;
        self.write(STEP_OFF_LAST_ROW);
        self.set_region();
    }

    /// Gives the last row back.
    pub(super) fn lower(&mut self) {
        self.close_fence();
        self.fence.painted = None;
        self.aside(&format!("{ERASE_LAST_ROW}{WHOLE_SCREEN}"));
    }

    /// Gives the last row back after a resize, which may have moved the bar or wrapped it.
    pub(super) fn lower_after_resize(&mut self, before: Size, now: Size) {
        // The bar is still below whatever the child drew. A new width reflows that by an unknown
        // amount, but also makes the child draw it again.
        let kept = if before.columns == now.columns { self.shadow.drawn_below() } else { None };
        let down = kept.unwrap_or(0).saturating_add(1);
        self.fence.painted = None;
        self.write(&format!("\x1b7{WHOLE_SCREEN}\x1b8{STEP_OFF_LAST_ROW}"));
        self.write(&format!("\x1b7\x1b[{down}B\r\x1b[m\x1b[J\x1b8"));
        self.shadow.saved_mut().is_overwritten = true;
    }

    /// Paints a stale bar, unless the child is in the middle of something that it will soon end.
    pub(super) fn paint_if_convenient(&mut self) {
        let Shadow { cursor, size, is_link_open, .. } = &*self.shadow;
        // Not every terminal saves a pending wrap with the cursor, and none saves a link.
        if cursor.column >= size.columns {
            return;
        }
        if *is_link_open || self.is_save_awaited() {
            self.close_fence();
        } else {
            self.paint();
        }
    }

    /// Paints a stale bar, unless that would lose a cursor position that the child has saved.
    pub(super) fn paint(&mut self) {
        self.close_fence();
        if !self.fence.is_stale() || !self.can_step_aside() {
            return;
        }
        let charset = if self.shadow.cursor.pen.has_plain_charset() { "" } else { PLAIN_CHARSET };
        // The terminal may find the text wider than it was measured.
        let wrap = if self.shadow.is_wrap_off { "" } else { "\x1b[?7h" };
        self.aside(&format!("{ERASE_LAST_ROW}{charset}\x1b[?7l{}{wrap}", self.fence.text));
        self.fence.painted = Some(self.fence.text.clone());
        self.fence.has_printed = true;
    }

    /// Writes the child's `token`, or what has its effect on a screen that is one row taller.
    pub(super) fn pass(&mut self, token: Token<'_>, bytes: &[u8]) {
        self.prepare_fence(token);
        // Below a region of the child's own, only the screen's edge would stop the cursor.
        let row = self.shadow.cursor.row;
        let is_at_open_edge = row > self.shadow.bottom && row == self.shadow.last_row();
        match token {
            Token::Text(character) => {
                if is_at_open_edge && self.shadow.would_wrap(character) {
                    self.write("\r");
                }
                self.fence.has_printed = false;
                self.out.extend(bytes);
            }
            Token::Control(b'\n' | 0x0b | 0x0c) | Token::Escape(b"D") if is_at_open_edge => {}
            Token::Escape(b"E") if is_at_open_edge => self.write("\r"),
            Token::Escape(b"8") => self.restore(bytes),
            Token::Escape(b"c" | b"#8") => {
                self.erase();
                return self.reset(token, bytes);
            }
            Token::Csi(csi) if csi.is_soft_reset() => return self.reset(token, bytes),
            Token::Csi(csi) if csi.private_modes().next().is_some() => {
                return csi.private_modes().for_each(|(mode, is_on)| self.set_mode(mode, is_on));
            }
            Token::Csi(csi) => self.pass_csi(csi, bytes),
            _ => self.out.extend(bytes),
        }
        self.shadow.observe(token);
    }

    fn prepare_fence(&mut self, token: Token<'_>) {
        match token {
            Token::Control(b'\n' | 0x0b | 0x0c) | Token::Escape(b"D" | b"E") => self.open_fence(),
            // Once a wrap is pending, any move of the cursor would cancel it. So this is the last
            // moment to get ready for the wrap.
            Token::Text(character) if self.shadow.would_end_row(character) => {
                self.open_fence();
                if self.fence.is_open {
                    self.write(STEP_OFF_LAST_ROW);
                }
            }
            _ if stays_in_row(token) => {}
            _ => self.close_fence(),
        }
    }

    /// Lets the whole screen scroll, if the child's next line may scroll all of its main screen.
    fn open_fence(&mut self) {
        let Shadow { cursor, top, bottom, is_alternate, .. } = &*self.shadow;
        let last_row = self.shadow.last_row();
        let has_own_region = *top > 0 || *bottom < last_row;
        let may_scroll = !cursor.is_row_known || cursor.row == last_row;
        if self.fence.is_open || *is_alternate || has_own_region || !may_scroll {
            return;
        }
        if self.can_step_aside() {
            self.lower();
            self.fence.is_open = true;
        }
    }

    fn close_fence(&mut self) {
        if !std::mem::take(&mut self.fence.is_open) {
            return;
        }
        // With a wrap pending, the cursor has stepped off already.
        if self.shadow.cursor.column < self.shadow.size.columns {
            self.write(STEP_OFF_LAST_ROW);
        }
        self.set_region();
    }

    fn pass_csi(&mut self, csi: Csi<'_>, bytes: &[u8]) {
        let Shadow { size, top, bottom, last_character, .. } = *self.shadow;
        let row = self.shadow.cursor.row;
        let last_row = self.shadow.last_row();
        let count = csi.count(0);
        let room = last_row.saturating_sub(row);
        let may_cross = bottom < last_row && count > room;
        match csi.plain_action() {
            Some(b'r') => {
                if let Some((top, bottom)) = self.shadow.region_of(csi) {
                    self.write(&format!("\x1b[{};{}r", top + 1, bottom + 1));
                }
            }
            Some(b'H' | b'f') if count > size.rows => {
                self.write(&format!("\x1b[{};{}H", size.rows, csi.count(1)));
            }
            Some(b'd') if count > size.rows => self.write(&format!("\x1b[{}d", size.rows)),
            Some(b'B') if may_cross => self.move_down(room),
            Some(b'E') if may_cross => {
                self.move_down(room);
                self.write("\r");
            }
            // Unlike the other moves down, this one ignores the region.
            Some(b'e') => self.move_down(count.min(room)),
            Some(b'u') if csi.params.is_empty() => self.restore(bytes),
            // This repeats the last printed character, which must be the child's and not the bar's.
            Some(b'b') if self.fence.has_printed => {
                self.write(&last_character.map(String::from).unwrap_or_default());
                if last_character.is_some() && count > 1 {
                    self.write(&format!("\x1b[{}b", count - 1));
                }
                self.fence.has_printed = last_character.is_none();
            }
            _ => {
                // Many terminals keep a cleared screen in scrollback, and tmux moves lines even
                // outside the region: the bar must be gone by then.
                let clears = csi.action == b'J' && !matches!(csi.number(0), 1 | 3);
                let shifts = matches!(csi.action, b'L' | b'M') && !(top..=bottom).contains(&row);
                if clears || shifts {
                    self.erase();
                }
                self.out.extend(bytes);
            }
        }
    }

    fn set_mode(&mut self, mode: u32, is_on: bool) {
        let sequence = format!("\x1b[?{mode}{}", if is_on { 'h' } else { 'l' });
        match (mode, is_on) {
            _ if ALTERNATE_SCREENS.contains(&mode) => {
                return self.switch_screen(mode, is_on, &sequence);
            }
            (1048, false) => self.restore(sequence.as_bytes()),
            // Painted before the frame ends, so that a bar which the frame erased is never seen
            // missing.
            (SYNCHRONIZED_OUTPUT, false) => {
                self.paint_if_convenient();
                self.write(&sequence);
            }
            _ => self.write(&sequence),
        }
        self.shadow.set_mode(mode, is_on);
    }

    fn switch_screen(&mut self, mode: u32, is_on: bool, sequence: &str) {
        // A bar on the hidden screen would be out of reach after a resize. Erasing it may save over
        // the child's cursor, as a change of screen does anyway.
        if self.fence.painted.take().is_some() {
            self.aside(ERASE_LAST_ROW);
        }
        self.write(sequence);
        let was_alternate = self.shadow.is_alternate;
        self.shadow.set_mode(mode, is_on);
        if was_alternate && !is_on {
            // Some terminals keep one saved pen for both screens.
            let pen = &self.shadow.cursor.pen;
            self.write(&pen.replacing(pen));
            if std::mem::take(&mut self.fence.is_main_unsettled) {
                self.aside(WHOLE_SCREEN);
                self.write(STEP_OFF_LAST_ROW);
            }
        }
        // Some terminals keep a scroll region for each screen.
        self.set_region();
    }

    fn reset(&mut self, token: Token<'_>, bytes: &[u8]) {
        self.out.extend(bytes);
        self.shadow.observe(token);
        self.set_region();
    }

    /// Passes on the child's restore of its cursor, spelled out if painting has saved over that
    /// cursor.
    fn restore(&mut self, bytes: &[u8]) {
        let saved = self.shadow.saved();
        if saved.is_overwritten && saved.cursor.is_row_known {
            self.write(&self.shadow.return_to(&saved.cursor));
        } else {
            self.out.extend(bytes);
        }
    }

    fn move_down(&mut self, count: u16) {
        if count > 0 {
            self.write(&format!("\x1b[{count}B"));
        }
    }

    fn set_region(&mut self) {
        self.aside(&format!("\x1b[{};{}r", self.shadow.top + 1, self.shadow.bottom + 1));
    }

    fn erase(&mut self) {
        if self.fence.painted.take().is_some() && self.can_step_aside() {
            self.aside(ERASE_LAST_ROW);
        }
    }

    fn is_save_awaited(&self) -> bool {
        self.shadow.saved().is_awaited && !self.shadow.saved().is_overwritten
    }

    /// Whether only the terminal knows a position that the child means to come back to.
    fn is_save_irreplaceable(&self) -> bool {
        self.is_save_awaited() && !self.shadow.can_return_to(&self.shadow.saved().cursor)
    }

    /// Whether [`aside`](Self::aside) can keep both the live cursor and the one that the child has
    /// saved.
    fn can_step_aside(&self) -> bool {
        !self.is_save_irreplaceable() || self.shadow.can_return_to(&self.shadow.cursor)
    }

    /// Writes `sequences`, and puts the cursor and the pen back.
    fn aside(&mut self, sequences: &str) {
        let cursor = &self.shadow.cursor;
        let origin = if cursor.is_origin_mode { "\x1b[?6l" } else { "" };
        if self.is_save_irreplaceable() && self.shadow.can_return_to(cursor) {
            self.write(&format!("{origin}{sequences}{}", self.shadow.return_to(cursor)));
        } else {
            // Not every terminal saves the character sets.
            let pen = (!cursor.pen.has_plain_charset()).then(|| cursor.pen.replacing(&cursor.pen));
            self.write(&format!("\x1b7{origin}{sequences}\x1b8{}", pen.unwrap_or_default()));
            self.shadow.saved_mut().is_overwritten = true;
        }
    }

    fn write(&mut self, text: &str) {
        self.out.extend(text.as_bytes());
    }
}

/// Whether the token does the same on whichever row the cursor is.
fn stays_in_row(token: Token<'_>) -> bool {
    const SHOW_CURSOR: u32 = 25;
    match token {
        Token::Escape(name) => matches!(name, [b'(' | b')', _]),
        Token::Csi(csi) if csi.private_modes().next().is_some() => {
            csi.private_modes().all(|(mode, _)| mode == SHOW_CURSOR || mode == SYNCHRONIZED_OUTPUT)
        }
        Token::Csi(csi) => csi.plain_action().is_some_and(|action| b"mKXCDG".contains(&action)),
        _ => true,
    }
}
