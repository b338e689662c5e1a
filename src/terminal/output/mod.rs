//! Turns the child's output into the terminal's, with the bar on a row of its own.
//!
//! Nothing here does I/O or keeps time, and memory use is bounded. With no bar and no noise to drop,
//! the child's bytes pass unchanged.

pub mod lexer;
mod noise_filter;
mod painter;
pub mod pen;
mod remarks;
mod shadow;
#[cfg(test)]
mod tests;

use super::Bar;
use lexer::{Lexer, Token};
use noise_filter::{NoiseFilter, Verdict};
use painter::{Fence, Painter};
use remarks::Remarks;
use shadow::Shadow;

pub(crate) use noise_filter::Noise;
pub(crate) use remarks::Remark;

const ERASE_LINE: &[u8] = b"\r\x1b[K";
const SMALLEST_WITH_BAR: Size = Size { rows: 5, columns: 10 };

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Default)]
pub(super) struct Output {
    lexer: Lexer,
    remarks: Remarks,
    noise_filter: Option<NoiseFilter>,
    screen: Screen,
}

/// What tandem knows of the terminal's screen, and the bytes on their way there.
#[derive(Default)]
struct Screen {
    bar: Option<Bar>,
    has_colour: bool,
    /// The terminal's size, while the terminal is ours.
    size: Option<Size>,
    /// Present while the last row is the bar's.
    fence: Option<Fence>,
    shadow: Shadow,
    /// The child is in the middle of a control string, such as a title. Anything written now would
    /// become a part of that string, so resizes and alerts wait for its end.
    is_in_string: bool,
    pending_size: Option<Size>,
    pending_alerts: String,
    out: Vec<u8>,
}

impl Output {
    pub(super) fn new(bar: Option<Bar>, has_colour: bool) -> Self {
        Self { screen: Screen { bar, has_colour, ..Screen::default() }, ..Self::default() }
    }

    pub(super) fn without(self, noise: Option<Noise>) -> Self {
        Self { noise_filter: noise.map(NoiseFilter::new), ..self }
    }

    fn is_filtered(&self) -> bool {
        self.screen.bar.is_some() || self.noise_filter.is_some()
    }

    /// Whether the bar takes a row from a terminal of this size.
    pub(super) fn has_bar_at(&self, size: Size) -> bool {
        self.screen.has_bar_at(size)
    }

    /// Takes over a terminal, or follows it to a new size.
    pub(super) fn fit(&mut self, size: Size) {
        self.screen.pending_size = Some(size);
        self.settle();
    }

    /// Removes the bar until the next [`fit`](Self::fit).
    pub(super) fn withdraw(&mut self) {
        if let Some(mut painter) = self.screen.painter() {
            painter.lower();
            self.screen.is_in_string = false;
        }
        self.screen.fence = None;
        self.screen.size = None;
        self.screen.pending_size = None;
    }

    pub(super) fn feed(&mut self, output: &[u8]) {
        let is_filtered = self.is_filtered();
        let Self { lexer, remarks, noise_filter, screen } = self;
        for &byte in output {
            lexer.advance(byte, &mut |token, bytes| {
                remarks.observe(token);
                let verdict = match noise_filter {
                    Some(filter) if !screen.shadow.is_alternate => filter.judge(token),
                    _ => Verdict::Pass,
                };
                match verdict {
                    Verdict::Pass if is_filtered => screen.pass(token, bytes),
                    Verdict::Pass => screen.shadow.observe(token),
                    Verdict::Drop => {}
                    Verdict::EraseLine => screen.erase_line(),
                }
            });
        }
        if !is_filtered {
            screen.out.extend(output);
        }
        self.settle();
    }

    /// Changes what the bar says, if there is one.
    pub(super) fn show(&mut self, bar: Bar) {
        if let Some(shown) = &mut self.screen.bar {
            *shown = bar;
            self.screen.render();
            self.settle();
        }
    }

    /// Queues the bell, or a sequence that draws nothing.
    pub(super) fn alert(&mut self, text: &str) {
        self.screen.pending_alerts.push_str(text);
        self.settle();
    }

    /// Whether the bar is out of date, and waits for a better moment or for
    /// [`force_paint`](Self::force_paint).
    pub(super) fn is_stale(&self) -> bool {
        self.screen.fence.as_ref().is_some_and(Fence::is_stale)
    }

    /// Paints a stale bar because the child has fallen silent.
    pub(super) fn force_paint(&mut self) {
        if !self.screen.is_in_string
            && let Some(mut painter) = self.screen.painter()
        {
            painter.paint();
        }
    }

    /// The bytes that are ready for the terminal.
    pub(super) fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.screen.out)
    }

    /// Asks for a [`Remark::Echo`] when the next probe is drawn.
    pub(super) fn await_echo(&mut self) {
        self.remarks.awaits_echo = true;
    }

    pub(super) fn take_remarks(&mut self) -> Vec<Remark> {
        std::mem::take(&mut self.remarks.fresh)
    }

    /// How many letters and digits the child has drawn.
    pub(super) fn letters(&self) -> u64 {
        self.remarks.letters
    }

    /// Where the child has its cursor, counted from 0.
    pub(super) fn cursor_column(&self) -> u16 {
        self.screen.shadow.cursor.column
    }

    pub(super) fn last_words(&mut self) -> String {
        self.remarks.last_words()
    }

    /// The output that removes the bar, for somebody else to write should tandem be killed.
    pub(super) fn undo(&self) -> String {
        if self.screen.fence.is_some() { painter::blind_erasure() } else { String::new() }
    }

    /// The output that leads below what the child drew, once its modes are undone.
    pub(super) fn fresh_line(&mut self) -> String {
        self.screen.shadow.set_mode(1049, false);
        match self.screen.shadow.drawn_below() {
            None => "\r".to_owned(),
            Some(0) => "\r\n".to_owned(),
            Some(rows) => format!("\x1b[{rows}B\r\n"),
        }
    }

    /// Applies what is pending and paints the bar, unless a control string is open.
    fn settle(&mut self) {
        // Unfiltered, the terminal has seen the start of an unfinished token too.
        if !self.is_filtered() {
            self.screen.is_in_string = !self.lexer.is_between_tokens();
        }
        if !self.screen.is_in_string {
            self.screen.apply_pending();
            if let Some(mut painter) = self.screen.painter() {
                painter.paint_if_convenient();
            }
        }
    }
}

impl Screen {
    fn has_bar_at(&self, size: Size) -> bool {
        self.bar.is_some()
            && size.rows >= SMALLEST_WITH_BAR.rows
            && size.columns >= SMALLEST_WITH_BAR.columns
    }

    fn painter(&mut self) -> Option<Painter<'_>> {
        Some(Painter { fence: self.fence.as_mut()?, shadow: &mut self.shadow, out: &mut self.out })
    }

    fn pass(&mut self, token: Token<'_>, bytes: &[u8]) {
        if let Some(mut painter) = self.painter() {
            painter.pass(token, bytes);
        } else {
            self.out.extend(bytes);
            self.shadow.observe(token);
        }
        self.is_in_string = matches!(token, Token::StringPart);
        if matches!(token, Token::StringEnd(_)) {
            self.apply_pending();
        }
    }

    fn erase_line(&mut self) {
        let mut lexer = Lexer::default();
        for &byte in ERASE_LINE {
            lexer.advance(byte, &mut |token, bytes| self.pass(token, bytes));
        }
    }

    fn apply_pending(&mut self) {
        self.out.extend(std::mem::take(&mut self.pending_alerts).bytes());
        // Even if the size is unchanged: two quick resizes may cancel out, and still reset the
        // terminal's scroll region.
        if let Some(size) = self.pending_size.take() {
            self.resize(size);
        }
    }

    fn resize(&mut self, size: Size) {
        if let Some(before) = self.size.replace(size)
            && let Some(mut painter) = self.painter()
        {
            painter.lower_after_resize(before, size);
        }
        let has_bar = self.has_bar_at(size);
        self.shadow.start_over(Size { rows: size.rows - u16::from(has_bar), ..size });
        self.fence = has_bar.then(Fence::default);
        self.render();
        if let Some(mut painter) = self.painter() {
            painter.raise();
        }
    }

    fn render(&mut self) {
        if let Some(bar) = &self.bar
            && let Some(fence) = &mut self.fence
        {
            // Some terminals scroll when their very last cell is written.
            let width = self.shadow.size.columns.saturating_sub(1);
            fence.text = bar.render(width.into(), self.has_colour);
        }
    }
}
