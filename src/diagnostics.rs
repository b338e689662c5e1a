//! The diagnostic log: warnings and decisions, and never a word of the conversation.
//!
//! Log only tandem's own fixed words, names, ids and numbers. An error goes through [`cause`].

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tracing::{Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::conversation::headline;
use crate::platform::environment::Environment;
use crate::platform::private;

/// The target of what `TANDEM_LOG_EVENTS` asks for, which does hold the conversation.
pub const EVENTS: &str = "tandem-events";
/// The size at which the current log file becomes the old one.
const LARGEST: u64 = 1 << 20;

/// The two log files, the older first.
pub fn files(env: &Environment) -> [PathBuf; 2] {
    ["tandem.old.log", "tandem.log"].map(|name| env.tandem_home().join("logs").join(name))
}

/// Opens the current file, and rotates it first if it is full. This is done for each line, since
/// another tandem may have rotated the file.
fn open([old, current]: &[PathBuf; 2]) -> anyhow::Result<File> {
    let file = private::open_to_append(current)?;
    // Several processes may find the file full. The lock and the second look let only one rotate it.
    if file.metadata()?.len() >= LARGEST && file.try_lock().is_ok() && is_full(current) {
        fs::rename(current, old)?;
        return private::open_to_append(current);
    }
    Ok(file)
}

fn is_full(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() >= LARGEST)
}

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    env: &Environment,
) -> impl tracing_subscriber::Layer<S> + use<S> {
    let is_debug = env.get("TANDEM_LOG").is_some_and(|level| level.eq_ignore_ascii_case("debug"));
    let own =
        Targets::new().with_target("tandem", if is_debug { Level::DEBUG } else { Level::INFO });
    let files = files(env);
    // tandem works without its log, as on a full disk.
    let writer =
        move || open(&files).map_or(Box::new(io::sink()) as Box<dyn Write>, |it| Box::new(it));
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    lines.with_writer(writer).with_filter(own.with_target(EVENTS, LevelFilter::OFF))
}

/// Cuts the text at its first path, which may name a user or a client. All the rest goes too,
/// since nothing tells where a path with spaces ends.
pub fn before_any_path(text: &str) -> String {
    let Some(slash) = text.find('/') else { return text.to_owned() };
    format!("{}…", &text[..text[..slash].rfind(' ').map_or(0, |space| space + 1)])
}

/// The message of a panic may quote anything, so only its place is logged.
pub fn log_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(|at| (at.file().rsplit("src/").next(), at.line()));
        tracing::error!("panicked at {place:?}");
        usual(panic);
    }));
}

/// What failed, without what a harness, a model or the user said: that follows a colon or a quote.
pub fn cause(error: &anyhow::Error) -> String {
    let own_words = |error: &dyn std::fmt::Display| {
        let text = error.to_string();
        let end =
            [": ", "\n", "\"", "`", " (", "; "].iter().filter_map(|mark| text.find(mark)).min();
        headline(&before_any_path(&text[..end.unwrap_or(text.len())]), 200)
    };
    let root = error.root_cause();
    let words = own_words(error);
    if let Some(system) = root.downcast_ref::<io::Error>() {
        format!("{words} ({})", system.kind())
    } else if let Some(database) = root.downcast_ref::<rusqlite::Error>() {
        format!("{words} ({})", own_words(database))
    } else {
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_stays_within_two_files() {
        let home = tempfile::tempdir().unwrap();
        let files = files(&Environment::cleared(home.path(), home.path()));
        for _ in 0..500 {
            open(&files).unwrap().write_all(&[b'x'; 10_000]).unwrap();
        }
        assert!(files.iter().all(|file| file.metadata().unwrap().len() <= LARGEST + 10_000));
        assert_eq!(fs::read_dir(files[0].parent().unwrap()).unwrap().count(), 2);
    }

    #[test]
    fn a_cause_has_nobody_elses_words() {
        for said in ["codex failed: secret", "codex failed\nsecret", "codex failed \"secret\""] {
            assert_eq!(cause(&anyhow::anyhow!(said)), "codex failed");
        }
    }

    #[test]
    fn a_cause_has_no_path() {
        assert_eq!(cause(&anyhow::anyhow!("cannot read ~/Acme Merger/a b")), "cannot read …");
    }

    #[test]
    fn a_cause_names_the_kind_of_a_system_error() {
        let full = anyhow::Error::from(io::Error::from(io::ErrorKind::StorageFull));
        assert_eq!(cause(&full.context("cannot write")), "cannot write (no storage space)");
    }
}
