//! What a stub stands for.
//!
//! A model may fetch that without the user's approval, so it gets no more than a delivery in full would
//! have given it: a result or a note of its own conversation that is not discarded, through the gate.
//! Whether the event was really stubbed is not checked. Only the native session knows that, and the
//! model could have been sent the event in any case.

use anyhow::{Context, Result, bail, ensure};

use crate::access::{Audience, Delivered, Roster};
use crate::conversation::{Event, Key, Message, TANDEM_TAG, Tool, bytes_for};
use crate::convert::{images, limits};
use crate::harness::ResultLimit;
use crate::problem::Problem;
use crate::programs;
use crate::session::{Client, caller};
use crate::setup::prohibitions::DeniedFiles;
use crate::store::{ConversationId, Header, Kind, Session};

/// One page may take this part of the room in the model's window.
const PAGES_IN_A_WINDOW: u64 = 4;
const LEAST_PAGE_BYTES: usize = 1000;
/// What the notice of a further page takes of a page.
const NOTICE_BYTES: usize = 150;
const NOTICE_LINES: usize = 2;

/// The result `id` in the conversation of the calling harness, from the byte `offset` on and as far as
/// that harness gives a result to its model.
pub fn fetch_result(client: &Client, id: &str, offset: usize) -> Result<Message> {
    let key = parse(id)?;
    let outside = || {
        Problem::refused("this agent was not started by tandem, so its conversation is not known")
            .advise(format!("run `tandem log --result {key}`"))
    };
    let conversation = caller::callers_conversation(client)?.with_context(outside)?;
    let participant = client.reader.participant().with_context(outside)?;
    let session = client.store().session_of(conversation)?;
    client.ensure_may_read(&session)?;
    let header = look_up(client, conversation, key)?.with_context(|| {
        Problem::missing(format!("this conversation has no result with the id {key}"))
    })?;
    let whole = release(client, &session, &header)?;

    let mut limit = participant.consulting()?.result_limit();
    let room = programs::next_model(client.store(), participant, &session)?.room();
    let fitting = bytes_for(&whole.text, room / PAGES_IN_A_WINDOW);
    if fitting < whole.text.len() {
        limit.bytes = limit.bytes.min(fitting.max(LEAST_PAGE_BYTES));
    }
    page(whole, offset, limit)
}

/// The whole result `id`, in any conversation of these sessions.
pub fn find_result(client: &Client, sessions: &[Session], id: &str) -> Result<Message> {
    let key = parse(id)?;
    let mut found = Vec::new();
    for session in sessions {
        client.ensure_may_read(session)?;
        for conversation in client.store().conversations(&session.id)? {
            found.extend(look_up(client, conversation, key)?.map(|header| (session, header)));
        }
    }
    // A fork may have kept what its origin has discarded.
    let kept = found.into_iter().min_by_key(|(_, header)| header.is_discarded);
    let (session, header) =
        kept.with_context(|| Problem::missing(format!("no result has the id {key}")))?;
    release(client, session, &header)
}

fn parse(id: &str) -> Result<Key> {
    Key::parse(id.trim()).with_context(|| {
        Problem::invalid("that is no result's id").advise("give the 15 digits that the stub names")
    })
}

/// `None` also for an event of a kind that is never stubbed.
fn look_up(client: &Client, conversation: ConversationId, key: Key) -> Result<Option<Header>> {
    let header = client.store().look_up(conversation, key)?;
    Ok(header.filter(|it| !matches!(it.kind, Kind::Prompt | Kind::Answer | Kind::Compaction)))
}

fn release(client: &Client, session: &Session, header: &Header) -> Result<Message> {
    ensure!(
        !header.is_discarded,
        Problem::refused("that result belongs to a turn that the user has taken back")
    );
    let content = client.store().event(header)?;
    if client.reader != Audience::User {
        let participants = Roster::of(client.installation(), session)?.participants();
        let denied = DeniedFiles::of(client.store(), &participants, session.folder());
        let shows_denied_file = |event: &Event| {
            file_of(event).is_some_and(|file| denied.contains(&session.folder().join(file)))
        };
        ensure!(
            !content.satisfies(shows_denied_file),
            Problem::refused("that result is of a file that the user's rules deny reading")
        );
    }
    let gate = client.gate();
    let events = match client.reader.participant() {
        Some(target) => match gate.deliver(content, target, client.config().redacts)? {
            Delivered::Events { events, .. } => events,
            Delivered::Refused(_) => Vec::new(),
        },
        None => gate.events(content, client.reader)?,
    };
    if events.is_empty() {
        bail!(Problem::refused("the user's converter has withheld that result"));
    }
    let mut whole = Message::default();
    for mut event in events {
        if client.reader != Audience::User {
            limits::enforce(&mut event, images::MAX_BYTES, false);
        }
        let Message { text, images } = std::mem::take(event.message_mut());
        whole.add_line(&text);
        whole.images.extend(images);
    }
    Ok(whole)
}

/// The file whose text a call's result may show.
fn file_of(event: &Event) -> Option<&str> {
    let Event::Tool(used) = event else { return None };
    match &used.tool {
        Tool::Read { path, .. } => Some(path),
        other => other.changed_file(),
    }
}

/// The images come with the first page.
fn page(whole: Message, offset: usize, limit: ResultLimit) -> Result<Message> {
    let total = whole.text.len();
    ensure!(
        offset == 0 || offset < total,
        Problem::invalid(format!("that result has only {total} bytes"))
    );
    let start = whole.text.floor_char_boundary(offset);
    let rest = &whole.text[start..];
    let images = if offset == 0 { whole.images } else { Vec::new() };
    if fitting_length(rest, limit) == rest.len() {
        return Ok(Message { text: rest.to_owned(), images });
    }
    let beside_notice = ResultLimit {
        bytes: limit.bytes - NOTICE_BYTES,
        lines: limit.lines - NOTICE_LINES,
        ..limit
    };
    let mut length = fitting_length(rest, beside_notice);
    if let Some(newline) = rest[..length].rfind('\n')
        && newline >= length / 2
    {
        length = newline + 1;
    }
    let end = start + length;
    let text = format!(
        "{}\n{TANDEM_TAG} The result has {total} bytes, too many for one call. Call again with \
         offset {end} for more.",
        &rest[..length]
    );
    Ok(Message { text, images })
}

/// How many bytes from the start of `text` are within the limit.
fn fitting_length(text: &str, limit: ResultLimit) -> usize {
    let mut bytes = 0;
    let mut lines = 1;
    for (at, character) in text.char_indices() {
        bytes += match character {
            '"' | '\\' | '\n' | '\r' | '\t' if limit.counts_escapes => 2,
            '\0'..' ' if limit.counts_escapes => 6,
            _ => character.len_utf8(),
        };
        lines += usize::from(character == '\n');
        if bytes > limit.bytes || lines > limit.lines {
            return at;
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each page as it is sent, following the notices.
    fn pages(text: &str, limit: ResultLimit) -> Vec<String> {
        let mut pages = Vec::new();
        let mut offset = 0;
        loop {
            let sent = page(Message::new(text), offset, limit).unwrap().text;
            pages.push(sent.clone());
            let Some((_, next)) = sent.split_once("with offset ") else { return pages };
            offset = next.split(' ').next().unwrap().parse().unwrap();
        }
    }

    fn limits() -> [ResultLimit; 3] {
        let plain = ResultLimit::of_bytes(LEAST_PAGE_BYTES);
        [plain, ResultLimit { lines: 20, ..plain }, ResultLimit { counts_escapes: true, ..plain }]
    }

    fn long_texts() -> [String; 3] {
        ["日\"\u{1}".repeat(900), "a line\n".repeat(900), "\n".repeat(1500)]
    }

    #[test]
    fn a_result_that_just_fits_is_not_paged() {
        let text = "x".repeat(LEAST_PAGE_BYTES);
        assert_eq!(pages(&text, ResultLimit::of_bytes(text.len())), [text]);
    }

    #[test]
    fn the_pages_add_up_to_the_result() {
        for limit in limits() {
            for text in long_texts() {
                let pages = pages(&text, limit);
                let parts = pages.iter().map(|it| it.split("\n[tandem]").next().unwrap());
                assert_eq!(String::from_iter(parts), text);
            }
        }
    }

    #[test]
    fn a_page_is_within_the_limit_with_its_notice() {
        for limit in limits() {
            for sent in long_texts().iter().flat_map(|text| pages(text, limit)) {
                let escaped = serde_json::to_string(&sent).unwrap().len() - 2;
                let bytes = if limit.counts_escapes { escaped } else { sent.len() };
                assert!(bytes <= limit.bytes, "{bytes} bytes");
                assert!(sent.split('\n').count() <= limit.lines, "{sent}");
            }
        }
    }
}
