//! Terminal panes for workers to run in, with tmux or iTerm2 behind one trait.

mod call;
mod input;
pub mod iterm2;
mod pane;
mod table;
pub mod tmux;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::{BackendKind, TeamConfig};
use crate::platform::environment::Environment;
pub use input::{Key, check_pasteable};
use iterm2::Iterm2;
pub use pane::{Created, Layout, Marker, NewPane, Pane, Placement};
use tmux::{Server, Tmux};

pub trait Backend: Send + Sync {
    fn address(&self) -> Address;

    /// Runs a program in a new pane, and leaves the focus where it is.
    fn create(&self, new: &NewPane, placement: Placement) -> Result<Created>;

    /// Arranges the window that holds `pane`.
    fn apply_layout(&self, pane: &Pane, layout: Layout) -> Result<()>;

    /// Pastes `text` and presses no key. Of control characters it may hold only tabs and line ends.
    fn send_text(&self, pane: &Pane, text: &str) -> Result<()>;

    fn send_keys(&self, pane: &Pane, keys: &[Key]) -> Result<()>;

    /// The text on the screen, after up to `scrollback` lines from above it.
    fn read_screen(&self, pane: &Pane, scrollback: u32) -> Result<String>;

    /// Every pane, once; none if the server has gone.
    fn list(&self) -> Result<Vec<Pane>>;

    /// Closes the pane, which hangs up on its program. One that has gone is no error.
    fn close(&self, pane: &Pane) -> Result<()>;

    /// Finds a pane again by its marker. An id would not do, since a new server gives the old ids
    /// to other panes.
    fn find(&self, marker: &Marker) -> Result<Option<Pane>> {
        Ok(self.list()?.into_iter().find(|pane| pane.marker.as_ref() == Some(marker)))
    }
}

/// Where a pane lives, in a form that means the same in every terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "backend", rename_all = "lowercase")]
pub enum Address {
    Tmux { server: PathBuf },
    Iterm2,
}

/// The backend for a new pane: the tmux `server` if one is named, else what the configuration says,
/// else the terminal program that the caller runs in.
pub fn choose(
    env: &Environment,
    config: &TeamConfig,
    server: Option<&str>,
    start_server: bool,
) -> Result<Box<dyn Backend>> {
    let is_iterm2 = match config.backend {
        _ if server.is_some() => false,
        Some(backend) => backend == BackendKind::Iterm2,
        // tmux inside iTerm2 inherits iTerm2's variables.
        None => {
            config.tmux_server.is_none()
                && env.get("TMUX").is_none()
                && iterm2::caller_id(env).is_some()
        }
    };
    if is_iterm2 {
        return Ok(Box::new(Iterm2::new(env)));
    }
    let server = Server::select(env, config, server)?;
    Ok(Box::new(Tmux::new(server, start_server || config.start_server)))
}

/// The backend at a stored address. It never starts a server.
pub fn reopen(env: &Environment, address: &Address) -> Box<dyn Backend> {
    match address {
        Address::Tmux { server } => Box::new(Tmux::new(Server::at(env, server), false)),
        Address::Iterm2 => Box::new(Iterm2::new(env)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_come_before_the_configuration_and_that_before_the_environment() {
        use BackendKind::{Iterm2, Tmux};
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let named = |name: &str| format!("tmux-{}/{name}", rustix::process::getuid().as_raw());
        let iterm2 = ("ITERM_SESSION_ID", "w0t0p0:A".to_owned());
        let tmux = ("TMUX", format!("{}/a,1,b,77,0", root.display()));
        for (variables, backend, configured, explicit, socket) in [
            (vec![], None, None, None, Some(named("default"))),
            (vec![&iterm2], None, None, None, None),
            (vec![&iterm2], Some(Tmux), None, None, Some(named("default"))),
            (vec![&iterm2], None, Some("~/mine"), None, Some("mine".to_owned())),
            (vec![&iterm2, &tmux], None, None, None, Some("a,1,b".to_owned())),
            (vec![&tmux], Some(Iterm2), None, None, None),
            (vec![&tmux], None, Some("work"), None, Some(named("work"))),
            (vec![&tmux], Some(Iterm2), Some("work"), Some("./here"), Some("here".to_owned())),
        ] {
            let mut env = Environment::cleared(&root, &root);
            env.set("TMUX_TMPDIR", &root);
            variables.iter().for_each(|(name, value)| env.set(name, value));
            let tmux_server = configured.map(str::to_owned);
            let config = TeamConfig { backend, tmux_server, ..TeamConfig::default() };
            let expected =
                socket.map_or(Address::Iterm2, |name| Address::Tmux { server: root.join(name) });
            assert_eq!(choose(&env, &config, explicit, false).unwrap().address(), expected);
        }
    }

    #[test]
    fn the_stored_form_of_an_address_is_fixed() {
        let stored = r#"[{"backend":"tmux","server":"/a,b"},{"backend":"iterm2"}]"#;
        let addresses = [Address::Tmux { server: "/a,b".into() }, Address::Iterm2];
        assert_eq!(serde_json::to_string(&addresses).unwrap(), stored);
        assert_eq!(serde_json::from_str::<[Address; 2]>(stored).unwrap(), addresses);
    }
}
