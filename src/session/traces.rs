//! What the logs and the prompt's history hold of a session.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::access::for_tandem;
use crate::conversation::Key;
use crate::diagnostics;
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::store::{Kind, Session};
use crate::sync::event_log;

pub fn history_file(env: &Environment) -> PathBuf {
    env.tandem_home().join("history")
}

/// One history serves all sessions, so each keeps the hashes of its own lines.
fn hashes_file(env: &Environment, session: &str) -> PathBuf {
    env.tandem_home().join("typed").join(session)
}

/// The line as the line editor writes it into the history.
fn as_stored(line: &str) -> String {
    line.trim().replace('\n', "<\\n>")
}

pub fn note_typed(installation: &Installation, session: &str, line: &str) -> Result<()> {
    // A bare command tells nothing, and other sessions have it too.
    if !line.trim().contains(' ') || installation.store.session(session).is_err() {
        return Ok(());
    }
    let mut file = private::open_to_append(&hashes_file(&installation.env, session))?;
    Ok(writeln!(file, "{}", Key::of(as_stored(line)))?)
}

/// Removes the session's lines from the history and the logs. Call it while the journal has the session.
pub fn erase(installation: &Installation, session: &Session) -> Result<()> {
    let hashes =
        fs::read_to_string(hashes_file(&installation.env, &session.id)).unwrap_or_default();
    let hashes: HashSet<Key> = hashes.lines().filter_map(Key::parse).collect();
    // An earlier release kept no hashes, and a prompt can be given from another session.
    let mut prompts = Vec::new();
    for conversation in installation.store.conversations(&session.id)? {
        // A journal that cannot be read can still be forgotten.
        let _ = installation.store.for_each_header(conversation, |header| {
            if header.kind == Kind::Prompt {
                prompts.push(as_stored(
                    &for_tandem(installation.store.event(&header)?).message().text,
                ));
            }
            Ok(())
        });
    }
    remove_lines(&history_file(&installation.env), |line| {
        let asks = |prompt: &String| {
            let rest = line
                .trim_end_matches(['"', '\''])
                .strip_suffix(prompt.trim_end_matches(['"', '\'']));
            rest.is_some_and(is_run_without_prompt)
        };
        hashes.contains(&Key::of(line.trim()))
            || line.contains(&session.id)
            || prompts.iter().any(asks)
    })?;
    let _ = fs::remove_file(hashes_file(&installation.env, &session.id));
    let mut logs = diagnostics::files(&installation.env)
        .into_iter()
        .chain([event_log::file(&installation.env)]);
    logs.try_for_each(|log| remove_lines(&log, |line| line.contains(&session.id)))
}

fn is_run_without_prompt(start: &str) -> bool {
    let words: Vec<&str> = start.split_whitespace().skip_while(|word| *word == "tandem").collect();
    let is_option = |pair: &[&str]| {
        pair[1].starts_with(['-', '"', '\'']) || matches!(pair[0], "--on" | "--session")
    };
    words.first() == Some(&"run")
        && start.ends_with([' ', '"', '\''])
        && words.windows(2).all(is_option)
}

/// Rewrites the file in place, since a running tandem may have the file open.
fn remove_lines(path: &Path, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let rewrite = || {
        let mut file = OpenOptions::new().read(true).write(true).open(path)?;
        let mut bytes = Vec::new();
        file.lock()?;
        file.read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let kept: String =
            text.split_inclusive('\n').filter(|it| !is_unwanted(it.trim_end())).collect();
        if kept.len() < text.len() {
            file.rewind()?;
            file.write_all(kept.as_bytes())?;
            file.set_len(kept.len() as u64)?;
        }
        std::io::Result::Ok(())
    };
    match rewrite() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot clear {}", path.display())),
    }
}
