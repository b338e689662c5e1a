//! tandem on this machine: the environment that it runs in, its configuration and its database.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Config;
use crate::platform::environment::Environment;
use crate::store::Store;

pub struct Installation {
    pub env: Environment,
    pub config: Config,
    pub store: Store,
}

pub fn database_path(env: &Environment) -> PathBuf {
    env.tandem_home().join("tandem.db")
}

pub fn config_path(env: &Environment) -> PathBuf {
    env.tandem_home().join("config.toml")
}

impl Installation {
    /// A copy with its own connection to the database, for another thread.
    pub fn reopen(&self) -> Result<Self> {
        let store = Store::open(self.store.path(), self.store.participants.clone())?;
        Ok(Self { env: self.env.clone(), config: self.config.clone(), store })
    }
}
