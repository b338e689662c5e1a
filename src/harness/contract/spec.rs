//! The facts about a harness, and what it can do beyond syncing and switching.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use semver::Version;
use serde_json::Value;

use super::{CacheLifetime, Failure, Flags, Identity, Lock, Native, Program, StatusReport};
use crate::harness::{
    Adapter, Consulting, Instructions, McpConfig, Modes, Opening, Prohibitions, Setup, Titles,
};
use crate::platform::environment::Environment;
use crate::terminal::{Input, Noise, Quit};

/// The facts about one harness, and its optional capabilities.
pub struct Spec {
    /// The harness's name on the command line and in `config.toml`, and the name of its program.
    pub name: &'static str,
    /// The harness's name in `[via …]`.
    pub tag: &'static str,
    pub storage: Storage,
    /// False if making a native session means waiting seconds for its program.
    pub creates_quickly: bool,
    pub invitation: Invitation,
    /// The harness's model can be sent a PDF in a message.
    pub takes_pdfs: bool,
    /// Subagents and hooks may still be at work after a failure has ended the turn, and the
    /// transcript does not show them. Such a harness never reports that it is busy while it waits
    /// at a question, so a report of being busy means work.
    pub works_after_failure: bool,
    /// The model gets the opening note in one message with the first event that is delivered.
    pub joins_opening_note: bool,
    /// The names of the calls, among those decoded as `Tool::Other`, that change no file in the
    /// project. A tool that is not listed may change one.
    pub tools_that_write_no_file: &'static [&'static str],
    /// The names of the calls that start a subagent, whose own calls are in no decoded event.
    pub subagent_tools: &'static [&'static str],
    pub flags: Flags,
    pub login: Login,
    pub interface: Interface,

    // The rest is optional.
    pub adapter: Option<&'static dyn Adapter>,
    pub consulting: Option<&'static dyn Consulting>,
    pub instructions: Option<&'static dyn Instructions>,
    pub mcp_config: Option<&'static dyn McpConfig>,
    pub setup: Option<&'static dyn Setup>,
    pub modes: Option<&'static dyn Modes>,
    pub prohibitions: Option<&'static dyn Prohibitions>,
    pub titles: Option<&'static dyn Titles>,
    pub sandbox: Option<Sandboxing>,
    /// Asks the program what its version can do, as far as that matters to a launch.
    pub features: Option<Features>,
    /// Keeps the harness out of the native session with this id.
    pub lock: Option<TakeLock>,
    /// Called before another harness works on the same files. Fails if a turn still runs in the
    /// native session with no interface, and keeps a turn that was cut short from resuming unasked.
    pub settle: Option<Settle>,
    /// Has the harness itself rewind to an anchor. Returns the native session that holds the
    /// result.
    pub revert: Option<Revert>,
    /// Has the harness's program load the native session, and changes nothing. An error means that
    /// the program could not be asked.
    pub try_open: Option<TryOpen>,
    /// Takes one headless turn, for [`crate::harness::DRIVE`].
    pub drive: Option<Drive>,
    /// Parses what the harness gave to the command in [`super::Launch::reporter`].
    pub status_report: Option<ReadReport>,
    /// Set if the encoder can write a [`super::Breakpoint`]. Gives the lifetime of the breakpoints
    /// that the harness would set itself, or `None` if it would set none.
    pub cache_lifetime: Option<fn(&Program) -> Option<CacheLifetime>>,
    /// Fails if the harness would refuse the prompt of a headless turn, or take it and do nothing.
    pub check_prompt: fn(prompt: &str) -> Result<()>,
    /// Fails if a headless turn printed a refusal by the harness, and not a model's answer.
    pub check_answer: fn(prompt: &str, answer: &str) -> Result<()>,
}

type Features = fn(Command, &Version) -> Vec<String>;
type Settle = fn(&Native) -> Result<()>;
type Revert = fn(&Program, &Native, anchor: &str) -> Option<Native>;
type TryOpen = fn(&Program, &Native) -> Result<Opening>;
type ReadReport = fn(&[u8]) -> Option<StatusReport>;
type TakeLock = fn(&Environment, id: &str) -> Result<Lock>;
type Drive = fn(&Environment, args: &[String], prompt: &str) -> Result<Result<String, Failure>>;
type CopyIn = fn(&Environment, &Native, &Path) -> Result<Native>;

/// How a harness stores its native sessions.
#[derive(Clone, Copy)]
pub enum Storage {
    /// A file for each session.
    Files {
        /// What a file says of itself, if the file is in this harness's format.
        identify: fn(&Path) -> Option<Identity>,
        /// Copies such a file into a project, if the harness can resume a copy.
        copy_in: Option<CopyIn>,
    },
    /// One database for all sessions.
    Database {
        /// Where and when a session was last worked on.
        describe: fn(&Native) -> Option<(PathBuf, SystemTime)>,
        /// When a session was made.
        created: fn(&Native) -> Option<SystemTime>,
        /// The files that a change to the database shows in.
        files: fn(&Path) -> Vec<PathBuf>,
    },
}

/// How an account is chosen, and how a process can tell that the harness has started it.
pub struct Login {
    /// The variable that names the folder with the harness's login and sessions.
    pub home: &'static str,
    /// The other variables that choose an account. The harness's settings may put them in its
    /// children's environment.
    pub variables: &'static [&'static str],
    /// The variables that log the harness in, whatever its home is. A profile with its own home
    /// does not inherit them.
    pub credentials: &'static [Credential],
    /// The variable that the harness sets for the commands that it runs.
    pub mark: &'static str,
    /// The name that the harness gives as an MCP client.
    pub client: &'static str,
}

/// Whether a harness takes part only once the user has named it, or has switched to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Invitation {
    NotNeeded,
    Needed,
    /// The harness takes part unasked only if there would otherwise be fewer than two participants.
    NeededBesideAPair,
}

/// A variable that stands for an account.
pub enum Credential {
    Always(&'static str),
    /// While the variable `url` names a host other than the vendor's, `key` is that gateway's.
    UnlessForGateway {
        key: &'static str,
        url: &'static str,
        vendor_host: &'static str,
    },
}

#[derive(Clone, Copy)]
pub struct Interface {
    pub quit: Quit,
    /// An interface that has not started within this time never will.
    pub time_to_start: Duration,
    /// How long the first prompt may take to become a turn. An Enter that starts no turn within
    /// this time was for a menu.
    pub time_to_first_turn: Duration,
    /// The composer takes keys as soon as the monitor reports the start. Otherwise keys that were typed
    /// ahead also wait for the harness to come to rest.
    pub takes_keys_once_started: bool,
    /// Ctrl-P opens a menu, and does not recall the previous prompt.
    pub has_palette: bool,
    /// Set if the harness puts a prompt that is stopped early back into the composer: the keys that
    /// empty the composer again.
    pub keys_after_withdrawal: Option<&'static str>,
    /// The harness moves a long MCP call to the background and reports that it is idle, but goes on
    /// when the call has its result.
    pub awaits_calls_when_idle: bool,
    /// The keys that change the mode, if the harness records such a change only with the next
    /// prompt.
    pub unrecorded_mode_keys: &'static [Input],
    /// The harness also records its mode as it quits, provided that it has had a prompt.
    pub saves_mode_on_exit: bool,
    /// Output that the harness prints only because of the arguments that tandem adds.
    pub noise: Option<Noise>,
}

/// How a harness runs against the scripted model of `demo` and `doctor --probe`.
#[derive(Clone, Copy)]
pub struct Sandboxing {
    /// Configures a scratch home to use the scripted model on this port, and nothing else.
    pub prepare: fn(&mut Environment, port: u16) -> Result<()>,
    pub tool_script: fn(Option<&Version>) -> ToolScript,
}

/// A scripted turn with the tools of the harness NAME. It runs `echo NAME-ran`, which prints
/// `NAME-ran-42`, creates a file, and edits it to say `edited by NAME`.
pub struct ToolScript {
    /// Whom the script is for, as the script's name gives it: the harness's API, or its model in
    /// the sandbox.
    pub audience: &'static str,
    pub script: Value,
    pub answer: &'static str,

    /// The tools by which this harness's model should see another's command and edit.
    pub shell_tool: &'static str,
    pub edit_tool: &'static str,
}

impl Interface {
    pub const USUAL: Self = Self {
        quit: Quit::Terminate,
        time_to_start: Duration::from_secs(30),
        time_to_first_turn: Duration::from_secs(2),
        takes_keys_once_started: false,
        has_palette: false,
        keys_after_withdrawal: None,
        awaits_calls_when_idle: false,
        unrecorded_mode_keys: &[],
        saves_mode_on_exit: false,
        noise: None,
    };
}

impl Spec {
    /// A harness that only syncs and switches.
    pub const fn new(name: &'static str, storage: Storage, flags: Flags, login: Login) -> Self {
        Self {
            name,
            tag: name,
            storage,
            creates_quickly: true,
            invitation: Invitation::NotNeeded,
            takes_pdfs: false,
            works_after_failure: false,
            joins_opening_note: false,
            tools_that_write_no_file: &[],
            subagent_tools: &[],
            flags,
            login,
            interface: Interface::USUAL,
            adapter: None,
            consulting: None,
            instructions: None,
            mcp_config: None,
            setup: None,
            modes: None,
            prohibitions: None,
            titles: None,
            sandbox: None,
            features: None,
            lock: None,
            settle: None,
            revert: None,
            try_open: None,
            drive: None,
            status_report: None,
            cache_lifetime: None,
            check_prompt: |_| Ok(()),
            check_answer: |_, _| Ok(()),
        }
    }

    pub fn identify(&self, file: &Path) -> Option<Identity> {
        let Storage::Files { identify, .. } = self.storage else { return None };
        identify(file)
    }
}
