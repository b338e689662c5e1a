//! What a sync works with: the installation, and the gate's converter and masks.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;

use crate::access::Gate;
use crate::config::Config;
use crate::convert::Converter;
use crate::convert::credentials::Masks;
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::store::Store;

/// An engine knows nothing of who has started tandem, so a sync does the same for every caller.
pub struct Engine {
    pub installation: Installation,
    pub converter: Arc<dyn Converter>,
    pub masks: Masks,
    pub progress: Option<Box<dyn Progress>>,
}

/// Is told how far a long sync has come.
pub trait Progress: Send {
    fn advance(&self, what: &str, done: u64, total: u64);
    fn finish(&self);
}

impl Engine {
    pub fn new(installation: Installation, converter: Arc<dyn Converter>) -> Self {
        let masks = Masks::new(&installation.config);
        Self { installation, converter, masks, progress: None }
    }

    /// A copy for another thread. It shows no progress, since a harness may have the screen.
    pub fn reopen(&self) -> Result<Self> {
        Ok(Self {
            installation: self.installation.reopen()?,
            converter: Arc::clone(&self.converter),
            masks: self.masks.clone(),
            progress: None,
        })
    }

    pub fn env(&self) -> &Environment {
        &self.installation.env
    }

    pub fn config(&self) -> &Config {
        &self.installation.config
    }

    pub fn store(&self) -> &Store {
        &self.installation.store
    }

    pub fn gate(&self) -> Gate<'_> {
        Gate {
            installation: &self.installation,
            converter: &*self.converter,
            masks: &self.masks,
            last_admitted: RefCell::default(),
        }
    }

    pub(super) fn show_progress(&self, what: &str, done: u64, total: u64) {
        if let Some(progress) = &self.progress {
            progress.advance(what, done, total);
        }
    }
}
