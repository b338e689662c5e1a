//! A session as one file, and back. `docs/finding.md` describes the file, which later releases open.

mod records;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::unpacking::MOST_BYTES;
use super::{changes, first_participant, start};
use crate::access::{Roster, scope};
use crate::conversation::{Event, Key, Origin, headline};
use crate::harness::{Title, TitleSource};
use crate::installation::Installation;
use crate::problem::Problem;
use crate::session::Client;
use crate::store::{Header, Kind, NewEntry, Session, SessionKind};
use crate::sync::{self, amend};
use records::Records;

const VERSION: u64 = 1;
const MOST_CONVERSATIONS: usize = 1000;
const MOST_FOLDERS: usize = 10_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    TandemExport(u64),
    /// The last is the one that goes on.
    Conversation {
        title: Option<String>,
        /// The session's scope. A folder in the home begins with `~`, so that the same rule holds for
        /// it on another machine.
        #[serde(default)]
        folders: Vec<String>,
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
pub fn export(client: &Client, session: &Session, masks: bool, mut out: impl Write) -> Result<u64> {
    let store = client.store();
    let session = changes::catch_up(client, session)?;
    let gate = client.gate();
    let mut write = |line: &Line| anyhow::Ok(writeln!(out, "{}", serde_json::to_string(line)?)?);
    let mut places = HashMap::new();
    let mut count = 0;
    let mut masked = 0;
    let mut conversations = store.conversations(&session.id)?;
    conversations.sort_by_key(|&it| it == session.conversation);
    let folders = portable_scope(client.installation(), &session)?;
    write(&Line::TandemExport(VERSION))?;
    for conversation in conversations {
        let given =
            store.title(conversation)?.map(|it| gate.title(it, client.reader)).transpose()?;
        let given = given.filter(|it| it.source > TitleSource::FirstPrompt);
        let mut title = given.map(|it| Event::note(it.text));
        if masks && let Some(title) = &mut title {
            masked += client.engine.masks.mask_event(title);
        }
        let title = title.map(|it| it.message().text.clone());
        write(&Line::Conversation { title, folders: folders.clone() })?;
        store.for_each_header(conversation, |header| {
            let Header { seq, author, at, mut opens_turn, is_discarded: false, .. } = header else {
                return Ok(());
            };
            let stored = store.entry(&header)?;
            places.insert(seq, count);
            for mut event in gate.events(stored.event, client.reader)? {
                masked += if masks { client.engine.masks.mask_event(&mut event) } else { 0 };
                let kept = stored.kept.iter().filter_map(|seq| places.get(seq).copied()).collect();
                let harness = author.harness.to_string();
                // Of the events that a converter makes of one, only the first opens the turn.
                let opens_turn = std::mem::take(&mut opens_turn);
                write(&Line::Entry(Box::new(Entry { harness, at, opens_turn, kept, event })))?;
                count += 1;
            }
            Ok(())
        })?;
    }
    write(&Line::End(count))?;
    Ok(out.flush().map(|()| masked)?)
}

fn portable_scope(installation: &Installation, session: &Session) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for folder in scope::of_session(installation, session)? {
        let in_home =
            folder.strip_prefix(&installation.env.home).map(|rest| Path::new("~").join(rest));
        names.push(in_home.unwrap_or(folder).to_string_lossy().into_owned());
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

fn lines(path: &Path) -> Result<impl Iterator<Item = Result<Line>>> {
    let records = Records::new(BufReader::new(File::open(path)?));
    Ok(records.map(|record| {
        let record = record?;
        serde_json::from_slice(&record.json)
            .with_context(|| format!("line {} is damaged", record.line))
    }))
}

pub(super) fn is_export(path: &Path) -> bool {
    // The first record of some other file may be all of it.
    const HEAD_BYTES: u64 = 64 << 10;
    let Ok(file) = File::open(path) else { return false };
    let Some(Ok(first)) = Records::new(BufReader::new(file.take(HEAD_BYTES))).next() else {
        return false;
    };
    matches!(serde_json::from_slice(&first.json), Ok(Line::TandemExport(_)))
}

/// Only the conversation and its scope come from the file. Its folder and its harnesses are this
/// machine's.
pub(super) fn import(client: &Client, path: &Path, name: Option<&str>) -> Result<Session> {
    ensure!(path.metadata()?.len() <= MOST_BYTES, "it is over 2 GiB, the most that is imported");
    let active = first_participant(client.installation())?;
    let fill = |session: &Session| {
        read(client.installation(), session, path)?;
        let session = client.store().session(&session.id)?;
        let last = client.store().last_turns(session.conversation, 1)?.first().map(|it| it.author);
        let admitted = Roster::of(client.installation(), &session)?.participants();
        let next = last.filter(|it| admitted.contains(it)).or(admitted.first().copied());
        client.store().note_use(&session.id, next.unwrap_or(session.active))?;
        let here = session.cwd.display();
        amend::add_note(
            client.store(),
            &session,
            &format!(
                "The conversation was imported, and goes on in {here}. The paths and files above may be those of another machine."
            ),
        )
    };
    // In one transaction, so that an import which is killed leaves no session behind.
    client.store().write(|| start(client, active, name, SessionKind::User, &client.env().cwd, fill))
}

fn read(installation: &Installation, session: &Session, path: &Path) -> Result<()> {
    let Installation { env, store, .. } = installation;
    let mut conversation = session.conversation;
    let mut conversations = 0;
    let mut turn = None;
    // Each entry's event in the journal, by the entry's place in the file.
    let mut places = HashMap::new();
    let mut count = 0;
    let mut scope = BTreeSet::new();
    let mut lines = lines(path)?;
    while let Some(line) = lines.next() {
        match line? {
            Line::TandemExport(version) => {
                ensure!(
                    version <= VERSION,
                    Problem::invalid("a newer tandem has written it").advise("upgrade tandem")
                )
            }
            Line::Conversation { title, folders } => {
                scope.extend(folders.iter().map(|it| env.expanded(it)));
                ensure!(scope.len() <= MOST_FOLDERS, "it names more than {MOST_FOLDERS} folders");
                ensure!(
                    conversations < MOST_CONVERSATIONS,
                    "it has more than {MOST_CONVERSATIONS} conversations"
                );
                if conversations > 0 {
                    conversation = store.start_conversation(&session.id)?;
                }
                conversations += 1;
                turn = None;
                places.clear();
                let title =
                    title.map(|it| Title { text: headline(&it, 200), source: TitleSource::Model });
                title.iter().try_for_each(|title| store.set_title(conversation, title))?;
            }
            Line::Entry(entry) => {
                let Entry { harness, at, opens_turn, kept, mut event } = *entry;
                // A repair would take a session's folder from such a line.
                let text = &mut event.message_mut().text;
                *text = text.replace(sync::MARKER, "tandem marker: ");
                let opens_turn = opens_turn || turn.is_none();
                let number = match turn {
                    Some(number) if !opens_turn => number,
                    _ => store.next_turn_number(&session.id)?,
                };
                turn = Some(number);
                let author = store.participant(&harness).filter(|it| !it.config.is_profile());
                let new = NewEntry {
                    key: Key::of(&session.id).part(count),
                    turn: number,
                    opens_turn,
                    kind: Kind::of(&event),
                    origin: Origin::of(&event),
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
                    Problem::damaged("lines have been added to it or removed")
                        .advise("export it anew")
                );
                scope.retain(|folder| folder.is_absolute());
                return scope.iter().try_for_each(|folder| store.note_visit(&session.id, folder));
            }
        }
    }
    bail!(Problem::damaged("its end is missing").advise("copy it again"))
}
