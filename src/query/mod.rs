//! Questions about sessions. None changes a conversation or writes to a native session.

pub mod history;
mod log;
mod page;
mod result;
mod search;
mod status;

pub use log::{LogEntry, Query, read_log};
pub use page::Page;
pub use result::{fetch_result, find_result};
pub use search::{Hit, search};
pub use status::{Listed, Side, Status, list, status};
