//! A scripted model on loopback that speaks the Messages, Responses and Chat Completions APIs.
//!
//! It shows what a harness would send to its model, and refuses what the real APIs refuse. It
//! has a prompt [`cache`], and contacts no other host. Everything that it reads and writes is in one
//! folder:
//!
//! | Path | Purpose |
//! |---|---|
//! | `scripts/NAME.json` | What a prompt with `#do:NAME` is answered with; see [`script`] |
//! | `requests/NNNN.json` | Each request with its `usage`, saved before it is answered |
//! | `quiet` | While it exists, unscripted answers quote nothing, as with `#quiet` in a prompt |
//! | `strict` | While it exists, a history must have the [shape](shape) that the strictest provider takes |
//! | `tokenizer` | The model's tokens for each hundred of tandem's estimate |
//! | `window` | The most tokens that a request may have |

mod answer;
mod api;
mod cache;
mod chat;
mod endpoint;
mod github;
mod history;
mod http;
mod inspect;
mod listener;
mod log;
mod messages;
mod reply;
mod responses;
mod script;
mod shape;

#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use self::endpoint::Endpoint;
use self::listener::Listener;
pub(crate) use self::{history::Step, log::Request};

/// A running model. Dropping it closes its port and ends every reply in progress.
pub(crate) struct Model {
    endpoint: Arc<Endpoint>,
    listener: Listener,
}

impl Model {
    /// Starts a model on a free port of 127.0.0.1, creating `folder` if need be.
    pub(crate) fn start(folder: &Path) -> Result<Self> {
        let endpoint = Arc::new(Endpoint::open(folder)?);
        let serving = Arc::clone(&endpoint);
        let listener = Listener::start(move |stream, stop| serving.serve(stream, stop))
            .context("cannot start the scripted model on 127.0.0.1")?;
        Ok(Self { endpoint, listener })
    }

    pub(crate) fn port(&self) -> u16 {
        self.listener.port()
    }

    /// Every request saved in the folder, oldest first.
    pub(crate) fn requests(&self) -> Result<Vec<Request>> {
        self.endpoint.log.read()
    }
}
