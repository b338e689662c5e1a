//! Warns the user when a model has written one of tandem's masks into a file.
//!
//! A model that has seen `KEY=[tandem: API key withheld]` may write that line back, over the real
//! value. Most calls are read by a sync whose report nobody sees, such as the one beside a running
//! harness. So the replica keeps the files until a command can show the warning.

use anyhow::Result;

use super::SessionLock;
use crate::access::Audience;
use crate::conversation::{Event, Tool, headline};
use crate::convert::credentials::has_mask;
use crate::harness::Found;
use crate::store::{Replica, Store};

/// Notes the file that a new event of the replica's own has written a mask into, if any.
pub(super) fn see(store: &Store, replica: &mut Replica, found: &Found) -> Result<()> {
    let Some(file) = file_given_mask(&found.event) else { return Ok(()) };
    let started = store.session(&replica.session)?.created_at;
    let is_history = found.at.is_some_and(|at| at < started);
    if !is_history {
        replica.read.masks.files.insert(file);
    }
    Ok(())
}

/// The warnings that the user has not had yet. If an agent has run tandem, they wait for the user.
pub fn take_warnings(store: &Store, reader: Audience, session: &str) -> Result<Vec<String>> {
    if reader == Audience::User { clear(store, session) } else { Ok(Vec::new()) }
}

/// Forgets the session's files, and returns a warning for each.
pub fn clear(store: &Store, session: &str) -> Result<Vec<String>> {
    let has_files = |replica: &Replica| !replica.read.masks.files.is_empty();
    let mut warnings = Vec::new();
    // Nearly always there are none, and then no other sync need be waited for.
    if !store.replicas_of(session)?.iter().any(has_files) {
        return Ok(warnings);
    }
    let _lock = SessionLock::take(store, session)?;
    for mut replica in store.replicas_of(session)?.into_iter().filter(has_files) {
        for file in std::mem::take(&mut replica.read.masks.files) {
            warnings.push(format!(
                "{} has written a mask into {}, in place of a credential; put the real value back",
                replica.participant,
                headline(&file, 200)
            ));
        }
        store.save_replica(&replica)?;
    }
    Ok(warnings)
}

fn file_given_mask(event: &Event) -> Option<String> {
    let Event::Tool(used) = event else { return None };
    if used.outcome.failed {
        return None;
    }
    match &used.tool {
        Tool::Write { path, content } if has_mask(content) => Some(path.clone()),
        Tool::Edit { hunks, .. } => {
            let mut lines = hunks.iter().flat_map(|hunk| &hunk.lines);
            let adds_mask = lines.any(|line| line.starts_with('+') && has_mask(line));
            if adds_mask { used.tool.changed_file().map(str::to_owned) } else { None }
        }
        Tool::Shell { command, .. } if has_mask(command) => written_file(command),
        _ => None,
    }
}

/// The first file that a command redirects its output to, or writes with `tee` or `sed -i`.
fn written_file(command: &str) -> Option<String> {
    let words = shell_words(command);
    let is_file = |word: &&String| !word.starts_with('-') && !word.starts_with("/dev/");
    for simple in words.split(|word| ["|", ";", "&"].contains(&word.as_str())) {
        let is_redirection = |pair: &&[String]| pair[0] == ">" && pair[1] != ">";
        let redirected =
            simple.windows(2).filter(is_redirection).map(|pair| &pair[1]).find(is_file);
        let mut arguments = simple.iter().skip_while(|word| *word == "sudo");
        let edits_in_place = simple.iter().any(|word| word.starts_with("-i"));
        let named = match arguments.next().map(String::as_str) {
            Some("tee") => arguments.take_while(|word| *word != ">").find(is_file),
            Some("sed") if edits_in_place => arguments.take_while(|word| *word != ">").last(),
            _ => None,
        };
        if let Some(file) = named.or(redirected) {
            return Some(file.clone());
        }
    }
    None
}

/// The words without their quotes, with each `>`, `|`, `&` and `;` as a word of its own and a
/// line's end as `;`. A redirection of errors is left out. `shlex` would not split `a>b`, and
/// refuses a here-document with a lone apostrophe in it.
fn shell_words(command: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    for c in command.chars() {
        match c {
            _ if quote == Some(c) => quote = None,
            _ if quote.is_some() => word.push(c),
            '"' | '\'' => quote = Some(c),
            '>' if word == "2" => word.clear(),
            ' ' | '\t' => words.push(std::mem::take(&mut word)),
            '\n' => words.extend([std::mem::take(&mut word), ";".to_owned()]),
            '>' | '|' | '&' | ';' => words.extend([std::mem::take(&mut word), c.to_string()]),
            _ => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::written_file;

    #[test]
    fn the_file_that_a_command_writes_credentials_to_is_found() {
        for command in [
            "echo 'KEY=a > b' > .env",
            "cd app && echo KEY=a>>\".env\" 2>/dev/null",
            "cat > .env <<'END'\nit's KEY=a\nEND",
            "echo KEY=a | sudo tee -a .env > /dev/null",
            "sed -i 's/KEY=.*/KEY=a/' .env",
        ] {
            assert_eq!(written_file(command).as_deref(), Some(".env"), "{command}");
        }
    }

    #[test]
    fn a_command_that_only_uses_credentials_writes_no_file() {
        for command in ["curl -H 'a > b' url 2>&1", "grep a .env >/dev/null 2>errors", "echo a >&2"]
        {
            assert_eq!(written_file(command), None, "{command}");
        }
    }
}
