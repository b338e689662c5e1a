//! What a maintainer needs to know of an installation, in a form that is safe to paste in public.

use std::collections::BTreeMap;
use std::fs;

use serde::Serialize;

use super::{Check, shape};
use crate::access::for_tandem;
use crate::config::Config;
use crate::diagnostics;
use crate::harness::Decoded;
use crate::platform::environment::Environment;
use crate::session::Client;
use crate::store::Session;
use crate::store::Store;

const LOG_LINES: usize = 60;
const SHAPES: usize = 40;
/// The variables that identify the terminal. The report shows their values.
const TERMINAL_VARIABLES: [&str; 5] =
    ["TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORTERM", "LANG"];
/// The report names the variables that start with one of these, and shows no value.
const VARIABLE_PREFIXES: [&str; 10] = [
    "ANTHROPIC_",
    "CLAUDE_",
    "CODEX_",
    "OPENAI_",
    "OPENCODE_",
    "TANDEM_",
    "TMUX",
    "SSH_TTY",
    "XDG_",
    "NO_COLOR",
];

#[derive(Serialize)]
pub struct Section {
    pub name: &'static str,
    pub lines: Vec<String>,
}

/// There is no `client` if the configuration or the database cannot be opened.
pub fn report(
    env: &Environment,
    client: Option<&Client>,
    session: Option<&Session>,
    checks: &[Check],
) -> Vec<Section> {
    let system = sysinfo::System::long_os_version().unwrap_or_default();
    let platform = format!("{} on {}, {system}", std::env::consts::OS, std::env::consts::ARCH);
    let terminal = TERMINAL_VARIABLES
        .iter()
        .filter_map(|name| Some(format!("{name}={}", env.get(name)?.display())));
    let size = rustix::termios::tcgetwinsize(std::io::stderr());
    let size = size.map(|it| format!("{} columns, {} rows", it.ws_col, it.ws_row));
    let names = env.variables().filter_map(|(name, _)| name.to_str());
    let names = names.filter(|name| VARIABLE_PREFIXES.iter().any(|start| name.starts_with(start)));
    let check = |Check { name, status, detail, .. }: &Check| {
        format!("{status:?} {name}: {}", own_words(detail))
    };
    let log = diagnostics::files(env).map(|file| fs::read(file).unwrap_or_default()).concat();
    let log = String::from_utf8_lossy(&log);
    let log = log.lines().skip(log.lines().count().saturating_sub(LOG_LINES));
    let shapes =
        client.zip(session).map(|(client, it)| Shapes::of(client.store(), it)).unwrap_or_default();
    let sections = [
        ("tandem", vec![env!("CARGO_PKG_VERSION").to_owned(), platform]),
        ("terminal", terminal.chain(size).collect()),
        ("variables that are set", names.map(str::to_owned).collect()),
        ("configuration", client.map(|client| settings(client.config())).unwrap_or_default()),
        ("checks", checks.iter().map(check).collect()),
        ("log", log.map(str::to_owned).collect()),
        ("records in quarantine", shapes.quarantined.lines()),
        ("records that are passed over", shapes.skipped.lines()),
    ];
    // A profile may be named after its user, or after a client.
    let profiles =
        client.iter().flat_map(|client| &client.config().participants).filter(|it| it.is_profile());
    let names: Vec<&str> = profiles.map(|it| &*it.name).collect();
    let section = |(name, lines): (_, Vec<String>)| Section {
        name,
        lines: lines.iter().map(|line| without_profile_names(line, &names)).collect(),
    };
    sections.map(section).into()
}

/// Replaces each profile's name by `profile-N`.
fn without_profile_names(line: &str, names: &[&str]) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
    let replace = |piece: &str| {
        let word = piece.trim_end_matches(is_separator);
        match names.iter().position(|name| *name == word) {
            Some(index) => piece.replacen(word, &format!("profile-{}", index + 1), 1),
            None => piece.to_owned(),
        }
    };
    line.split_inclusive(is_separator).map(replace).collect()
}

fn settings(config: &Config) -> Vec<String> {
    let Config { harnesses, on_limit, switch_key, has_bar, shares_setup, team, mcp, .. } = config;
    let mut lines = vec![
        format!("harnesses {harnesses:?}, on_limit {on_limit:?}, share_setup {shares_setup}"),
        format!("flip_key {switch_key}, bar {has_bar}, team backend {:?}", team.backend),
        format!("prefer {:?}, return_at_reset {}", config.prefer, config.returns_at_reset),
        format!("{mcp:?}"),
        format!(
            "redact {}, wait_for_reset {}, {} projects",
            config.redacts,
            config.waits_for_reset,
            config.projects.len()
        ),
    ];
    for section in &config.participants {
        let name = &section.name;
        let harness = &section.harness;
        let option = |arg: &String| match arg.strip_prefix("--") {
            Some(_) => arg.split(['=', ' ']).next().unwrap_or_default().to_owned(),
            None if arg.starts_with('-') => arg.chars().take(2).collect(),
            None => "…".to_owned(),
        };
        let args = section.args.iter().map(option).collect::<Vec<_>>().join(" ");
        let has_binary = section.binary.is_some();
        let budget = section.context_budget;
        lines.push(format!(
            "{name} ({harness}): own binary {has_binary}, context_budget {budget:?}, args [{args}]"
        ));
    }
    lines
}

/// The shapes of the records that tandem did not understand.
#[derive(Default)]
struct Shapes {
    skipped: ShapeCounts,
    quarantined: ShapeCounts,
}

impl Shapes {
    /// Whatever cannot be read is left out, since a check reports that failure.
    fn of(store: &Store, session: &Session) -> Self {
        let mut shapes = Self::default();
        for replica in store.current_replicas(session.conversation).unwrap_or_default() {
            let Ok(mut transcript) = replica.participant.open(&replica.native, None) else {
                continue;
            };
            for decoded in transcript.findings().flatten() {
                if let Decoded::Skipped(Some(json)) = decoded {
                    shapes.skipped.add(replica.participant.name(), Some(json.as_bytes()));
                }
            }
        }
        for record in store.quarantined(&session.id).unwrap_or_default() {
            let bytes = store.quarantined_bytes(session, &record).ok().flatten().map(for_tandem);
            shapes.quarantined.add(&record.participant, bytes.as_deref());
        }
        shapes
    }
}

#[derive(Default)]
struct ShapeCounts(BTreeMap<String, u64>);

impl ShapeCounts {
    fn add(&mut self, participant: &str, record: Option<&[u8]>) {
        let shape = record.map_or_else(|| "too big to show".to_owned(), shape::of);
        *self.0.entry(format!("{participant} {shape}")).or_default() += 1;
    }

    /// The rarest shapes come first.
    fn lines(self) -> Vec<String> {
        let mut counts = Vec::from_iter(self.0);
        counts.sort_by_key(|(_, count)| *count);
        counts.iter().take(SHAPES).map(|(shape, count)| format!("{count}× {shape}")).collect()
    }
}

/// A check's detail without paths, and without what a file or a harness has said. Such words stand
/// in quotes, after serde's "unknown variant", or on later lines.
fn own_words(detail: &str) -> String {
    let line = detail.lines().next().unwrap_or_default();
    let line = line.split("unknown variant").next().unwrap_or_default();
    let line = line.split('"').step_by(2).collect::<Vec<_>>().join("…");
    let clause = |clause: &str| {
        // The names of tandem's own files are kept, with the line number or the verdict after them.
        let own = ["/config.toml", "/tandem.db"].iter().find_map(|name| clause.rfind(name));
        match own {
            Some(at) => {
                diagnostics::before_any_path(&clause[..=at])
                    + &diagnostics::before_any_path(&clause[at + 1..])
            }
            None => diagnostics::before_any_path(clause),
        }
    };
    let clauses = |part: &str| part.split(": ").map(clause).collect::<Vec<_>>().join(": ");
    line.split("; ").map(clauses).collect::<Vec<_>>().join("; ")
}
