//! `config.toml`. A wrong value is an error. An unknown key is a warning, since a newer tandem may
//! share the file.

mod file;
mod participants;
mod switch_key;

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::platform::user_file::UserFile;
use crate::problem::Problem;
use file::ConfigFile;
pub use participants::{ParticipantConfig, Project};
pub use switch_key::SwitchKey;

#[derive(Clone, Default)]
pub struct Config {
    /// Who takes part, in switching order. Empty means every installed harness.
    pub harnesses: Vec<String>,
    pub on_limit: OnLimit,
    pub prefer: Prefer,
    /// The session goes back to the participant that it has left at a limit, once that is over.
    pub returns_at_reset: bool,
    pub handover: Handover,
    pub switch_key: SwitchKey,
    pub chooser_key: SwitchKey,
    pub has_bar: bool,
    /// Quitting a harness leads to tandem's prompt, and not out of tandem.
    pub has_shell: bool,
    /// Each launch is lent the others' instructions, memories, skills and commands.
    pub shares_setup: bool,
    /// The files are remembered before and after each turn.
    pub has_checkpoints: bool,
    pub team: TeamConfig,
    pub mcp: McpSettings,
    /// Credentials are held back from the other participants.
    pub redacts: bool,
    pub waits_for_reset: bool,
    /// Unasked, between two prompts of the user's.
    pub max_continuations: usize,
    /// A program and its first arguments.
    pub notify: Vec<String>,
    /// One for each harness, and then the profiles.
    pub participants: Vec<ParticipantConfig>,
    pub projects: Vec<Project>,
    pub warnings: Vec<String>,
    /// Where the file sets each key.
    pub lines: Vec<(String, usize)>,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnLimit {
    #[default]
    Offer,
    Switch,
    Ignore,
}

/// Whom tandem picks where the user has named nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prefer {
    /// The next in switching order.
    #[default]
    Order,
    /// The one with the most quota left.
    Room,
}

/// How much of the conversation a participant is given when it takes over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Handover {
    /// All that fits.
    #[default]
    Full,
    /// The newest part, and before that stubs in place of bulky results.
    Light,
}

impl Handover {
    pub fn other(self) -> Self {
        match self {
            Self::Full => Self::Light,
            Self::Light => Self::Full,
        }
    }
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
        let parsed = Self::parse(UserFile::read(path)?.text(), path, known);
        parsed.map_err(|mistake| Problem::invalid(format!("{mistake:#}")).into())
    }

    pub fn parse(text: &str, path: &Path, known: &[&str]) -> Result<Self> {
        let file = ConfigFile::parse(text.trim_start_matches('\u{feff}'), path)?;
        let own = known.iter().map(|name| ParticipantConfig::read(&file, &[name], name, name));
        let mut participants = own.collect::<Result<Vec<_>>>()?;
        for name in file.names_in_table("profiles")? {
            participants.push(ParticipantConfig::profile(&file, name, &participants)?);
        }
        file.names_in_table("projects")?;
        let projects = Project::all(&file, &participants);
        // Each of their tables has been checked for unknown keys.
        file.accept(&["profiles"]);
        file.accept(&["projects"]);
        let timeout: Option<NonZeroU32> = file.get(&["mcp", "timeout"])?;
        let config = Self {
            harnesses: participants::names(&file, &["harnesses"], &participants)?,
            team: TeamConfig::read(&file)?,
            on_limit: file.get(&["on_limit"])?.unwrap_or_default(),
            prefer: file.get(&["prefer"])?.unwrap_or_default(),
            returns_at_reset: file.get(&["return_at_reset"])?.unwrap_or(false),
            handover: file.get(&["handover"])?.unwrap_or_default(),
            switch_key: file.parsed(&["frame", "flip_key"])?.unwrap_or_default(),
            chooser_key: file.parsed(&["frame", "choose_key"])?.unwrap_or(SwitchKey::Ctrl('\\')),
            has_bar: file.get(&["frame", "bar"])?.unwrap_or(true),
            has_shell: file.get(&["shell"])?.unwrap_or(true),
            shares_setup: file.get(&["share_setup"])?.unwrap_or(true),
            has_checkpoints: file.get(&["checkpoints"])?.unwrap_or(true),
            redacts: file.get(&["redact"])?.unwrap_or(true),
            waits_for_reset: file.get(&["wait_for_reset"])?.unwrap_or(false),
            max_continuations: file.get(&["max_continuations"])?.unwrap_or(5),
            notify: file.get(&["notify"])?.unwrap_or_default(),
            mcp: McpSettings {
                is_registered: file.get(&["mcp", "register"])?.unwrap_or(true),
                is_approved: file.get(&["mcp", "approve"])?.unwrap_or(false),
                is_read_only: file.get(&["mcp", "read_only"])?.unwrap_or(false),
                timeout: Duration::from_secs(timeout.map_or(900, |seconds| seconds.get().into())),
            },
            participants,
            projects,
            warnings: Vec::new(),
            lines: file.lines(),
        };
        let warnings = [file.warnings.take(), file.unknown_in(&[])].concat();
        Ok(Self { warnings, ..config })
    }

    /// Each key with the value in force. Of a profile's `env`, only the names are told.
    pub fn settings(&self) -> Vec<(String, Value)> {
        let general = [
            ("on_limit", json!(self.on_limit)),
            ("prefer", json!(self.prefer)),
            ("return_at_reset", json!(self.returns_at_reset)),
            ("wait_for_reset", json!(self.waits_for_reset)),
            ("max_continuations", json!(self.max_continuations)),
            ("handover", json!(self.handover)),
            ("notify", json!(self.notify)),
            ("shell", json!(self.has_shell)),
            ("redact", json!(self.redacts)),
            ("share_setup", json!(self.shares_setup)),
            ("checkpoints", json!(self.has_checkpoints)),
            ("frame.flip_key", json!(self.switch_key.to_string())),
            ("frame.choose_key", json!(self.chooser_key.to_string())),
            ("frame.bar", json!(self.has_bar)),
            ("mcp.register", json!(self.mcp.is_registered)),
            ("mcp.approve", json!(self.mcp.is_approved)),
            ("mcp.read_only", json!(self.mcp.is_read_only)),
            ("mcp.timeout", json!(self.mcp.timeout.as_secs())),
            ("team.backend", json!(self.team.backend)),
            ("team.tmux_server", json!(self.team.tmux_server)),
            ("team.start_server", json!(self.team.start_server)),
        ];
        let mut all = Vec::from(general.map(|(key, value)| (key.to_owned(), value)));
        for it in &self.participants {
            let of_profile = [
                ("harness", json!(it.harness)),
                ("home", json!(it.home)),
                ("env", json!(Vec::from_iter(it.env.keys()))),
            ];
            let of_any = [
                ("binary", json!(it.binary)),
                ("args", json!(it.args)),
                ("acp", json!(it.acp)),
                ("context_budget", json!(it.context_budget)),
                ("failover", json!(it.takes_over)),
            ];
            let table =
                if it.is_profile() { format!("profiles.{}", it.name) } else { it.name.clone() };
            let own = of_profile.into_iter().filter(|_| it.is_profile()).chain(of_any);
            all.extend(own.map(|(key, value)| (format!("{table}.{key}"), value)));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(text, Path::new("config.toml"), &["claude", "codex"])
    }

    #[test]
    fn a_bom_and_crlf_change_nothing() {
        let text = "\u{feff}harnesses = [\"codex\", \"claude\"]\r\n\r\n[codex]\r\nargs = [\"-m\", \"x\"]\r\n";
        let config = parse(text).unwrap();
        assert_eq!(config.harnesses, ["codex", "claude"]);
        assert_eq!(config.participants[1].args, ["-m", "x"]);
        assert_eq!(config.warnings, [""; 0]);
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
            ("checkpoints = 'false'", "config.toml:1: `checkpoints`: invalid type"),
            ("redact = 'no'", "config.toml:1: `redact`: invalid type"),
            ("projects = 3", "config.toml:1: `projects`: expected a table"),
            (
                "[profiles.a]\nharness = 'codx'",
                "config.toml:2: `profiles.a.harness` names no harness; did you mean harness = \"codex\"?",
            ),
            ("[profiles.a]\nhome = '/a'", "config.toml:1: `profiles.a` names no harness"),
            (
                "[profiles.a]\nharness = 'codex'\nhom = '/a'",
                "config.toml:3: `profiles.a.hom` is no setting; did you mean `home`?",
            ),
            (
                "[profiles.Codex]\nharness = 'codex'",
                "config.toml:1: `profiles.Codex`: choose a name",
            ),
            (
                "[profiles.a]\nharness = 'codex'\nenv = 'secret'",
                "config.toml:3: `profiles.a.env`: give each",
            ),
        ] {
            let message = parse(text).err().unwrap().to_string();
            assert!(message.starts_with(expected), "{message}");
            assert!(!message.contains("secret"), "{message} quotes a value");
        }
    }

    #[test]
    fn an_unknown_key_is_a_warning_with_its_line_and_the_nearest_name() {
        for (text, expected) in [
            (
                "\non_limt = 'switch'",
                "config.toml:2: `on_limt` is no setting; did you mean `on_limit`?",
            ),
            ("[codex]\narg = []", "config.toml:2: `codex.arg` is no setting; did you mean `args`?"),
            (
                "[codex]\nredact = false",
                "config.toml:2: `codex.redact` is no setting; it belongs before the first",
            ),
            ("[project.a]", "config.toml:1: `project` is no setting; did you mean `projects`?"),
            (
                "[projects.relative]\nharnesses = ['codex']",
                "config.toml:1: `projects.relative`: start",
            ),
        ] {
            let config = parse(text).unwrap();
            assert!(
                matches!(&config.warnings[..], [only] if only.starts_with(expected)),
                "{:?}",
                config.warnings
            );
        }
    }
}
