//! A session as one file, and back. `docs/finding.md` describes the file, which later releases open.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{changes, first_participant, log, start};
use crate::conversation::{Event, Key, headline};
use crate::convert::credentials;
use crate::harness::{Title, TitleSource};
use crate::host::Host;
use crate::store::{Header, Kind, NewEntry, Session, SessionKind};
use crate::sync::{self, SessionLock, amend};

const VERSION: u64 = 1;
const MOST_BYTES: u64 = 2 << 30;
const LONGEST_LINE: u64 = 128 << 20;
const MOST_CONVERSATIONS: usize = 1000;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    TandemExport(u64),
    /// The last is the one that goes on.
    Conversation {
        title: Option<String>,
    },
    Entry(Box<Entry>),
    /// How many entries came before it.
    End(u64),
}

#[derive(Serialize, Deserialize)]
struct Entry {
    harness: String,
    at: Timestamp,
    opens_turn: bool,
    /// What a compaction leaves verbatim, by the entries' places in the file, from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept: Vec<u64>,
    event: Event,
}

/// Returns how many credentials it has masked.
pub fn export(host: &Host, session: &Session, masks: bool, mut out: impl Write) -> Result<u64> {
    let (store, session) = (&host.store, changes::catch_up(host, session)?);
    let mut write = |line: &Line| anyhow::Ok(writeln!(out, "{}", serde_json::to_string(line)?)?);
    let (mut places, mut count, mut masked) = (HashMap::new(), 0, 0);
    let mut conversations = store.conversations(&session.id)?;
    conversations.sort_by_key(|&it| it == session.conversation);
    write(&Line::TandemExport(VERSION))?;
    for conversation in conversations {
        let given = store.title(conversation)?.filter(|it| it.source > TitleSource::FirstPrompt);
        let mut title = given.map(|it| Event::note(host.to_reader(Event::Note, &it.text, None)));
        masked += title.iter_mut().filter(|_| masks).map(credentials::mask_event).sum::<u64>();
        write(&Line::Conversation { title: title.map(|it| it.message().text.clone()) })?;
        log::for_each_header(host, conversation, |header| {
            let Header { seq, author, at, mut opens_turn, is_discarded: false, .. } = header else {
                return Ok(());
            };
            let stored = store.entry(seq)?;
            places.insert(seq, count);
            for mut event in host.event_to_reader(stored.event, author) {
                masked += if masks { credentials::mask_event(&mut event) } else { 0 };
                let kept = stored.kept.iter().filter_map(|seq| places.get(seq).copied()).collect();
                let (harness, opens_turn) =
                    (author.harness.to_string(), std::mem::take(&mut opens_turn));
                write(&Line::Entry(Box::new(Entry { harness, at, opens_turn, kept, event })))?;
                count += 1;
            }
            Ok(())
        })?;
    }
    write(&Line::End(count))?;
    Ok(out.flush().map(|()| masked)?)
}

/// Those that are not blank.
fn lines(path: &Path) -> Result<impl Iterator<Item = Result<Line>>> {
    let (mut file, mut number) = (BufReader::new(File::open(path)?), 0);
    Ok(std::iter::from_fn(move || {
        loop {
            let mut bytes = Vec::new();
            number += 1;
            let line = match file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes) {
                Ok(0) => return None,
                Ok(_) if bytes.strip_prefix(BOM).unwrap_or(&bytes).trim_ascii().is_empty() => {
                    continue;
                }
                Ok(_) => serde_json::from_slice(bytes.strip_prefix(BOM).unwrap_or(&bytes))
                    .map_err(anyhow::Error::from),
                Err(error) => Err(error.into()),
            };
            return Some(
                line.with_context(|| format!("line {number} is damaged, or longer than 128 MiB")),
            );
        }
    }))
}

pub(super) fn is_export(path: &Path) -> bool {
    lines(path).is_ok_and(|mut lines| matches!(lines.next(), Some(Ok(Line::TandemExport(_)))))
}

/// Only the conversation comes from the file. Its folder and its harnesses are this machine's.
pub(super) fn import(host: &Host, path: &Path, name: Option<&str>) -> Result<Session> {
    ensure!(
        path.metadata()?.len() <= MOST_BYTES,
        "{} is over 2 GiB, the most that is imported",
        path.display()
    );
    start(host, first_participant(host)?, name, SessionKind::User, &host.env.cwd, |session| {
        let _lock = SessionLock::take(host, &session.id)?;
        host.store
            .write(|| read(host, session, path))
            .with_context(|| format!("cannot import {}", path.display()))?;
        let session = host.store.session(&session.id)?;
        let last = changes::last_turns(host, &session, 1)?.first().map(|it| it.author);
        let last = last.filter(|it| host.participants().contains(it));
        host.store.note_use(&session.id, last.unwrap_or(session.active))?;
        let here = session.cwd.display();
        amend::add_note(
            &host.store,
            &session,
            &format!(
                "The conversation was imported, and goes on in {here}. The paths and files above may be those of another machine."
            ),
        )
    })
}

fn read(host: &Host, session: &Session, path: &Path) -> Result<()> {
    let (store, mut conversation) = (&host.store, session.conversation);
    let (mut conversations, mut turn, mut places, mut count) = (0, None, HashMap::new(), 0);
    let mut lines = lines(path)?;
    while let Some(line) = lines.next() {
        match line? {
            Line::TandemExport(version) => {
                ensure!(version <= VERSION, "a newer tandem has written it; upgrade tandem")
            }
            Line::Conversation { title } => {
                ensure!(
                    conversations < MOST_CONVERSATIONS,
                    "it has more than {MOST_CONVERSATIONS} conversations"
                );
                if conversations > 0 {
                    conversation = store.start_conversation(&session.id)?;
                }
                (conversations, turn, places) = (conversations + 1, None, HashMap::new());
                let title =
                    title.map(|it| Title { text: headline(&it, 200), source: TitleSource::Model });
                title.iter().try_for_each(|title| store.set_title(conversation, title))?;
            }
            Line::Entry(entry) => {
                let Entry { harness, at, opens_turn, kept, mut event } = *entry;
                // A repair would take a session's folder from such a line.
                let text = &mut event.message_mut().text;
                *text = text.replace(sync::MARKER, "tandem marker: ");
                let known = turn.filter(|_| !opens_turn);
                let number =
                    *turn.insert(known.map_or_else(|| store.next_turn_number(&session.id), Ok)?);
                let author = store.participant(&harness).filter(|it| !it.config.is_profile());
                let new = NewEntry {
                    key: Key::of(&session.id).part(count),
                    turn: number,
                    opens_turn: known.is_none(),
                    kind: Kind::of(&event),
                    author: author.unwrap_or(session.active),
                    at: Some(at.min(Timestamp::now())),
                    event: &mut event,
                    kept: &Vec::from_iter(kept.iter().filter_map(|it| places.get(it).copied())),
                };
                places.insert(count, store.append(conversation, new)?.seq);
                count += 1;
            }
            Line::End(expected) => {
                ensure!(
                    expected == count && lines.next().is_none(),
                    "lines have been added to it or removed; export it anew"
                );
                return Ok(());
            }
        }
    }
    bail!("its end is missing; copy it again")
}
