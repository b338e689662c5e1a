//! Work that is done for a caller, who hears of its progress and may call it off.

use std::time::Duration;

use anyhow::{Result, ensure};

const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct CallContext<'a> {
    pub is_cancelled: &'a dyn Fn() -> bool,
    pub on_progress: &'a dyn Fn(&str),
}

impl CallContext<'_> {
    /// For the command line, which a signal simply ends.
    pub const SILENT: CallContext<'static> =
        CallContext { is_cancelled: &|| false, on_progress: &|_| {} };

    /// Waits a moment before the next look at something; fails once the call is cancelled.
    pub fn pause(&self) -> Result<()> {
        std::thread::sleep(POLL);
        ensure!(!(self.is_cancelled)(), "the call was cancelled");
        Ok(())
    }
}
