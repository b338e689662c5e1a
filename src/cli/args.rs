//! The command line. The shell's prompt parses with the same definitions.

use clap::{Args, Parser, Subcommand};

use super::diff::DiffArgs;
use super::options::{Format, harness_name, participant_name};
use super::setup::{SyncMcpArgs, SyncMemoryArgs};
use super::undo::{RedoArgs, UndoArgs};
use crate::harness::{self, HarnessRef};

/// Run Claude Code, Codex, opencode, Copilot CLI and pi as one session, and switch between them
///
/// With no command, starts a session in this folder and enters it. A harness is one of those programs,
/// or a profile of yours.
#[derive(Parser)]
#[command(name = "tandem", version, propagate_version = true, after_help = EXAMPLES)]
#[command(help_template = super::help::template())]
#[command(
    override_usage = "tandem [OPTIONS] [HARNESS [ITS ARGUMENTS]]\n       tandem COMMAND [--help]"
)]
pub struct Cli {
    /// The session's id, the start of its id, or its name [default: $TANDEM_SESSION, or else the
    /// one last used in this folder]
    #[arg(long, global = true, value_name = "ID")]
    pub session: Option<String>,

    /// The harness to start in
    #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
    pub active: Option<String>,

    /// Go on with this project's latest session, as `resume` does
    #[arg(short = 'c', long = "continue")]
    pub continues: bool,

    /// A name to find the new session by
    #[arg(long, conflicts_with_all = ["continues", "session"])]
    pub name: Option<String>,

    /// A first prompt for the harness
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub prompt: Option<String>,

    /// Arguments for the harness
    #[arg(last = true)]
    pub args: Vec<String>,

    #[command(subcommand)]
    pub command: Option<Command>,
}

const EXAMPLES: &str = "\
Examples:
  tandem codex                  Start in Codex; with -c, go on with the last session
  alias claude='tandem claude'  Have claude's own command line go through tandem
  tandem continue               Have the next harness take up what has just hit its limit
  tandem switch codex --build   Approve the plan, and have Codex build it
  tandem search billing hook    Find a conversation, in any harness and project
  tandem undo                   Take back the last turn, with its changes to the files
  tandem run --on codex why?    Ask Codex once, with the whole conversation
  tandem spawn write the tests  Start a worker in another tmux window

If your keyboard has no Ctrl-], put flip_key = \"f9\" under [frame] in ~/.tandem/config.toml;
on a Mac that key is Fn-F9.";

#[derive(Subcommand)]
pub enum Command {
    /// Start a session without entering it
    New {
        /// The harness to make active
        #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
        active: Option<String>,
        /// A name to find the session by
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Enter the latest session of this project, or the named one
    Resume {
        /// The session's id, the start of its id, or its name; or a native session's id
        id: Option<String>,
        /// Choose among all conversations
        #[arg(long, conflicts_with = "id")]
        pick: bool,
        /// The harness to go on in
        #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
        active: Option<String>,
        /// Arguments for the harness
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Have the next harness take up this folder's latest task
    Continue {
        /// The harness [default: the next one that is not limited]
        #[arg(value_parser = participant_name())]
        harness: Option<String>,
        #[command(flatten)]
        handover: super::options::HandoverFlags,
    },
    /// Find conversations, in every harness and project
    Search {
        /// All must occur, in any order and case
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Name the session
    Rename {
        /// The new name, which becomes its title too
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Follow a project to the folder that it has moved to
    Move {
        /// Where the project is now
        folder: std::path::PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Write the session to one file, for `import` elsewhere
    Export(super::moving::ExportArgs),
    /// Go on in the next or the named harness, or have it build the plan
    Switch {
        /// The harness [default: the next one]
        #[arg(value_parser = participant_name())]
        harness: Option<String>,
        /// Approve the plan, lift plan mode, and have the harness build it
        #[arg(long)]
        build: bool,
        #[command(flatten)]
        handover: super::options::HandoverFlags,
        #[command(flatten)]
        format: Format,
    },
    /// Take one turn on a harness, with the whole conversation
    Run(RunArgs),
    /// Adopt a conversation that you began without tandem
    Import {
        /// A native id, a transcript or an export, with - for stdin [default: the latest session of
        /// this project]
        #[arg(value_name = "NATIVE_ID|FILE")]
        source: Option<String>,
        /// A name to find the session by
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Show who is active, each harness's limits, and what waits for it
    Status(Format),
    /// List the sessions, most recently used first
    Sessions {
        /// List only this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the conversation, with who said what
    Log(LogArgs),
    /// Show what a turn did to the files
    Diff(DiffArgs),
    /// Take back the last turns, in the files and in every harness
    Undo(UndoArgs),
    /// Take back the last undo
    Redo(RedoArgs),
    /// Start a second session from a turn of this one
    Fork {
        /// The last turn to keep, or 0 for none [default: all, and the files as they are now]
        #[arg(long, value_name = "N")]
        turn: Option<u64>,
        /// A name to find the session by
        #[arg(long)]
        name: Option<String>,
        /// Give it a git worktree of its own, with the files as they were then
        #[arg(long)]
        worktree: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Bring each harness's own copy of the session up to date
    Sync(Format),
    /// Check the harnesses, the database and the session
    Doctor(DoctorArgs),
    /// List, show or retry the records that could not be translated
    Quarantine {
        #[command(subcommand)]
        action: Option<QuarantineAction>,
        #[command(flatten)]
        format: Format,
    },
    /// Erase tandem's copy of a session; the harnesses keep theirs
    Forget {
        /// The session's id, the start of its id, or its name
        id: String,
    },
    /// Print the settings in force here, and where each comes from
    Config(Format),
    /// Copy MCP servers between the harnesses
    SyncMcp(SyncMcpArgs),
    /// Share a block of instructions between CLAUDE.md and AGENTS.md
    SyncMemory(SyncMemoryArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, for `man -l -`
    Man,
    /// Have another harness review the changes, knowing the conversation
    Review {
        /// The reviewer [default: the next harness]
        #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
        on: Option<String>,
        /// Review all that has changed since this branch or commit
        #[arg(long, value_name = "REF")]
        base: Option<String>,
        #[command(flatten)]
        format: Format,
        /// What to look at
        focus: Vec<String>,
    },
    /// Serve the MCP tools by which agents consult each other
    Mcp {
        /// Let no colleague edit, and no worker be started or directed
        #[arg(long)]
        read_only: bool,
        /// Offer only fetch_result, as to a colleague
        #[arg(long)]
        only_fetch: bool,
    },
    /// Be one agent to an editor, by the Agent Client Protocol
    Acp(super::acp::AcpArgs),
    /// For an adapter: end it once stdin closes, having read its process id there
    #[command(name = "__reap", hide = true)]
    Reap,
    /// Start a worker: a session of its own in a new terminal pane
    Spawn(super::team::SpawnArgs),
    /// Give a worker its next prompt
    Send(super::team::SendArgs),
    /// Wait until workers are idle or need a person
    Wait(super::team::WaitArgs),
    /// End a worker or a fork, and remove its worktree; unmerged work is kept
    Close(super::team::CloseArgs),
    /// Show which pane and session this runs in, or list those around
    Where(super::location::WhereArgs),
    /// Try the real harnesses in a scratch project, on a scripted model
    Demo {
        /// The harness to start in
        #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
        active: Option<String>,
        /// Install missing harnesses into tandem's cache without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// For a harness under tandem: pass on its status report, and copy stdin to stdout
    #[command(name = "__report", hide = true)]
    Report {
        #[arg(value_parser = harness_name())]
        harness: HarnessRef,
    },
    /// For a colleague: fail unless the tool call on stdin is within its bounds
    #[command(name = "__guard", hide = true)]
    Guard {
        #[arg(value_parser = harness_name())]
        harness: HarnessRef,
    },
    /// For a harness's hook: print what its model lacks of the lent instructions in the file
    #[command(name = "__remind", hide = true)]
    Remind {
        #[arg(value_parser = harness_name())]
        harness: HarnessRef,
        file: std::path::PathBuf,
    },
    /// For completions: print the sessions' names
    #[command(name = "__names", hide = true)]
    Names,
    /// For a worker's pane: enter the session that the file hands over
    #[command(name = "__work", hide = true)]
    Work { file: std::path::PathBuf },
    /// For tandem's own tests: keep a sandbox open until stdin closes
    #[command(name = "__sandbox", hide = true)]
    Sandbox {
        /// Which of the tested versions; the newest are 0
        tested: usize,
        /// Who takes part, if not the demo's pair. NAME@N has its own Nth version
        harnesses: Vec<String>,
    },
    /// Take one turn in a harness that has no fit command for it
    #[command(name = harness::DRIVE, hide = true)]
    Drive {
        #[arg(value_parser = harness_name())]
        harness: HarnessRef,
        #[arg(last = true)]
        args: Vec<String>,
    },
}

#[derive(Args)]
pub struct RunArgs {
    /// The harness to ask
    #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
    pub on: String,
    /// Take the turn in a session of its own, which no later command defaults to
    #[arg(long)]
    pub new: bool,
    /// The model for this turn, as the harness names it
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub model: Option<String>,
    /// Let the model read files but change none
    #[arg(long)]
    pub read_only: bool,
    /// At a usage limit or in an outage, have the next harness take the turn up
    #[arg(long)]
    pub failover: bool,
    /// If all are limited, wait for the first reset and go on
    #[arg(long, requires = "failover")]
    pub wait: bool,
    #[command(flatten)]
    pub format: Format,
    /// The prompt; `-` as its last word stands for stdin
    #[arg(required = true, trailing_var_arg = true)]
    pub prompt: Vec<String>,
}

#[derive(Args)]
pub struct LogArgs {
    #[command(flatten)]
    pub format: Format,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Only the last N turns
    #[arg(long, value_name = "N", conflicts_with = "turn")]
    pub last: Option<usize>,
    /// Only turn N, with its tools in full
    #[arg(long, value_name = "N")]
    pub turn: Option<u64>,
    /// Only what holds TEXT, in any case; in every session unless one is chosen
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub grep: Option<String>,
    /// Search every session even so
    #[arg(long, requires = "grep")]
    pub all: bool,
    /// Also the turns that were rewound
    #[arg(long)]
    pub discarded: bool,
    /// Only the result that a stub names by ID; in every session unless one is chosen
    #[arg(long, value_name = "ID", conflicts_with_all = ["markdown", "last", "turn", "grep", "discarded"])]
    pub result: Option<String>,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Prove the installed harnesses with a round trip on a scripted model, at no cost
    #[arg(long)]
    pub probe: bool,
    /// Make one small call to each harness's real model
    #[arg(long)]
    pub live: bool,
    /// Rebuild what is damaged; damaged files are kept
    #[arg(long)]
    pub repair: bool,
    /// Print what a bug report needs, with no conversation, secret or user name in it
    #[arg(long, conflicts_with_all = ["live", "repair"])]
    pub report: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum QuarantineAction {
    /// List the records (the default)
    List,
    /// Print a record whole
    Show {
        /// Its number in the list [default: all]
        id: Option<i64>,
    },
    /// Translate the records again, as after an upgrade
    Retry,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_definitions_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
