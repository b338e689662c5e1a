//! A bar on the terminal for a sync that takes more than a moment.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::sync::Progress;

const DELAY: Duration = Duration::from_millis(700);

#[derive(Default)]
pub struct Bar(RefCell<Option<Work>>);

struct Work {
    started: Instant,
    /// Made once the work has taken [`DELAY`].
    bar: Option<ProgressBar>,
}

impl Progress for Bar {
    fn advance(&self, what: &str, done: u64, total: u64) {
        let mut state = self.0.borrow_mut();
        let Work { started, bar } =
            state.get_or_insert_with(|| Work { started: Instant::now(), bar: None });
        if started.elapsed() >= DELAY {
            // indicatif draws on stderr, and only if that is a terminal.
            let bar = bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent}%");
                ProgressBar::no_length().with_style(
                    style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "),
                )
            });
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            bar.set_message(what.to_owned());
        }
    }

    fn finish(&self) {
        if let Some(Work { bar: Some(bar), .. }) = self.0.take() {
            bar.finish_and_clear();
        }
    }
}
