//! `config.toml`. Unknown keys are no error: another program shares the file.

mod switch_key;

use crate::platform::user_file::{UserFile, line_at};
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Serialize};
use toml_edit::{Document, Item};

pub use switch_key::SwitchKey;

#[derive(Clone, Default)]
pub struct Config {
    /// Who takes part, in switching order. Empty means every installed harness.
    pub harnesses: Vec<String>,
    pub on_limit: OnLimit,
    pub switch_key: SwitchKey,
    pub has_bar: bool,
    /// Each launch is lent the other harnesses' skills, commands and user-wide instructions.
    pub shares_setup: bool,
    pub team: TeamConfig,
    pub mcp: McpSettings,
    pub sections: Vec<(String, HarnessConfig)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct McpSettings {
    /// The harnesses that tandem launches get its server.
    pub is_registered: bool,
    /// Those harnesses use its tools without asking.
    pub is_approved: bool,
    /// Colleagues may not edit.
    pub is_read_only: bool,
    /// How long a colleague may take.
    pub timeout: Duration,
}

/// What happens when a usage limit or an outage ends a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnLimit {
    #[default]
    Offer,
    Switch,
    Ignore,
}

#[derive(Clone, Default)]
pub struct HarnessConfig {
    pub binary: Option<String>,
    pub args: Vec<String>,
    pub context_budget: Option<NonZeroU64>,
}

#[derive(Clone, Default)]
pub struct TeamConfig {
    pub backend: Option<BackendKind>,
    /// A socket's path, or a name as for `tmux -L`.
    pub tmux_server: Option<String>,
    pub start_server: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendKind {
    Tmux,
    Iterm2,
}

impl TeamConfig {
    fn read(file: &ConfigFile) -> Result<Self> {
        let tmux_server: Option<String> = file.get(&["team", "tmux_server"])?;
        if tmux_server.as_deref() == Some("") {
            let at = file.at(&["team", "tmux_server"]);
            bail!("{at}: give a socket's path, or a name as for `tmux -L`");
        }
        Ok(Self {
            backend: file.get(&["team", "backend"])?,
            tmux_server,
            start_server: file.get(&["team", "start_server"])?.unwrap_or(false),
        })
    }
}

impl Config {
    /// Reads the file if there is one. `known` names the harnesses.
    pub fn load(path: &Path, known: &[&str]) -> Result<Self> {
        Self::parse(UserFile::read(path)?.text(), path, known)
    }

    fn parse(text: &str, path: &Path, known: &[&str]) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let document = Document::parse(text)
            .map_err(|error| anyhow!("{} is not valid TOML: {error}", path.display()))?;
        let file = ConfigFile { document, path };
        let harnesses: Vec<String> = file.get(&["harnesses"])?.unwrap_or_default();
        for (index, name) in harnesses.iter().enumerate() {
            if !known.contains(&name.as_str()) || harnesses[..index].contains(name) {
                let choices = known.join(", ");
                bail!(
                    "{}: name each of {choices} at most once, not {name:?}",
                    file.at(&["harnesses"])
                );
            }
        }
        let mut sections = Vec::new();
        for &name in known {
            let section = HarnessConfig {
                binary: file.get(&[name, "binary"])?,
                args: file.get(&[name, "args"])?.unwrap_or_default(),
                context_budget: file.get(&[name, "context_budget"])?,
            };
            sections.push((name.to_owned(), section));
        }
        let timeout: Option<NonZeroU32> = file.get(&["mcp", "timeout"])?;
        Ok(Self {
            harnesses,
            team: TeamConfig::read(&file)?,
            on_limit: file.get(&["on_limit"])?.unwrap_or_default(),
            switch_key: file.parsed(&["frame", "flip_key"])?.unwrap_or_default(),
            has_bar: file.get(&["frame", "bar"])?.unwrap_or(true),
            shares_setup: file.get(&["share_setup"])?.unwrap_or(true),
            mcp: McpSettings {
                is_registered: file.get(&["mcp", "register"])?.unwrap_or(true),
                is_approved: file.get(&["mcp", "approve"])?.unwrap_or(false),
                is_read_only: file.get(&["mcp", "read_only"])?.unwrap_or(false),
                timeout: Duration::from_secs(timeout.map_or(900, |seconds| seconds.get().into())),
            },
            sections,
        })
    }

    pub fn harness(&self, name: &str) -> HarnessConfig {
        let section = self.sections.iter().find(|(known, _)| known == name);
        section.map(|(_, section)| section.clone()).unwrap_or_default()
    }
}

/// Reads one key at a time, so that an error can name its file, line and key.
struct ConfigFile<'a> {
    document: Document<&'a str>,
    path: &'a Path,
}

impl ConfigFile<'_> {
    fn item(&self, key: &[&str]) -> Option<&Item> {
        key.iter().try_fold(self.document.as_item(), |table, name| table.get(name))
    }

    fn at(&self, key: &[&str]) -> String {
        let start = self.item(key).and_then(Item::span).map_or(0, |span| span.start);
        let line = line_at(self.document.raw(), start);
        format!("{}:{line}: `{}`", self.path.display(), key.join("."))
    }

    fn parsed<T: FromStr<Err: Display>>(&self, key: &[&str]) -> Result<Option<T>> {
        let parse =
            |text: String| text.parse().map_err(|error| anyhow!("{}: {error}", self.at(key)));
        self.get(key)?.map(parse).transpose()
    }

    fn get<T: DeserializeOwned>(&self, key: &[&str]) -> Result<Option<T>> {
        if let [table, _] = key
            && self.item(&[table]).is_some_and(|item| !item.is_table_like())
        {
            bail!("{}: expected a table, such as [{table}]", self.at(&[table]));
        }
        let Some(Ok(value)) = self.item(key).cloned().map(Item::into_value) else {
            return Ok(None);
        };
        T::deserialize(value.into_deserializer())
            .map(Some)
            .map_err(|error| anyhow!("{}: {}", self.at(key), error.message()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(text, Path::new("config.toml"), &["claude", "codex"])
    }

    #[test]
    fn a_bom_crlf_and_foreign_keys_change_nothing() {
        let text = "\u{feff}harnesses = [\"codex\", \"claude\"]\r\n\r\n[frame]\r\nwarm = true\r\n\
                    [subagents]\r\nx = 1\r\n[codex]\r\nargs = [\"-m\", \"x\"]\r\n";
        let config = parse(text).unwrap();
        assert_eq!(config.harnesses, ["codex", "claude"]);
        assert_eq!(config.harness("codex").args, ["-m", "x"]);
    }

    #[test]
    fn a_wrong_value_names_file_line_and_key() {
        for (text, expected) in [
            ("\n[codex]\ncontext_budget = \"big\"", "config.toml:3: `codex.context_budget`"),
            ("[codex]\ncontext_budget = 0", "config.toml:2: `codex.context_budget`"),
            ("[claude]\n\nargs = \"-p\"", "config.toml:3: `claude.args`"),
            ("harnesses = [\"gemini\"]", "config.toml:1: `harnesses`"),
            ("on_limit = \"panic\"", "config.toml:1: `on_limit`"),
            ("[frame]\nflip_key = \"x\"", "config.toml:2: `frame.flip_key`"),
            ("[team]\nbackend = \"screen\"", "config.toml:2: `team.backend`"),
            ("[team]\ntmux_server = \"\"", "config.toml:2: `team.tmux_server`"),
            ("[team]\nstart_server = \"yes\"", "config.toml:2: `team.start_server`"),
            ("\ncodex = 3", "config.toml:2: `codex`"),
        ] {
            let message = parse(text).err().unwrap().to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
