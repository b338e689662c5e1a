//! Takes the checkpoints before and after each turn, on a thread that nothing has to wait for.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::changes;
use crate::checkpoint::{self, Capture, Repository, TooLarge};
use crate::diagnostics;
use crate::host::Host;
use crate::participant::Participant;
use crate::store::{Checkpoint, Header, Kind, Seq, Session, Span};

/// A prompt has become a turn by then, even if its harness had yet to start.
const TIME_TO_BEGIN: SignedDuration = SignedDuration::from_mins(2);

/// A prompt that comes this soon after the user's Enter has begun with it.
const FRESH: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone)]
pub struct Recorder {
    orders: Sender<Order>,
    open_orders: Arc<AtomicUsize>,
}

enum Order {
    Expect(String, Timestamp),
    Look { session: String, participant: Participant, is_at_work: bool },
    Confirm(Sender<()>),
}

struct Recording {
    host: Host,
    tell: Box<dyn Fn(&str) + Send>,
    started_at: Timestamp,
    /// Taken when a turn seemed about to begin, each with that time.
    candidates: Vec<(PathBuf, Timestamp, Capture)>,
    turn: Option<Recorded>,
    has_failed: bool,
}

struct Recorded {
    session: String,
    number: u64,
    checkpoint: Checkpoint,
    /// Its last call when it ended. A turn can go on after it has seemed to end.
    last_call: Option<Seq>,
}

impl Recorder {
    /// `tell` gets what the user should know.
    pub fn start(host: &Host, tell: impl Fn(&str) + Send + 'static) -> Result<Self> {
        let ((orders, received), open_orders) = (channel(), Arc::new(AtomicUsize::new(0)));
        let sweeper = host.reopen()?;
        // What is left over goes the next time.
        std::thread::spawn(move || {
            checkpoint::expire(&sweeper.env, |at| sweeper.store.expire_checkpoints(at))
        });
        let mut recording = Recording {
            host: host.reopen()?,
            tell: Box::new(tell),
            started_at: Timestamp::now(),
            candidates: Vec::new(),
            turn: None,
            has_failed: false,
        };
        let open = open_orders.clone();
        std::thread::spawn(move || {
            for order in received {
                recording.obey(&order);
                open.fetch_sub(1, Ordering::SeqCst);
            }
        });
        Ok(Self { orders, open_orders })
    }

    fn send(&self, order: Order) {
        self.open_orders.fetch_add(1, Ordering::SeqCst);
        let _ = self.orders.send(order);
    }

    /// A turn may be about to begin.
    pub fn expect(&self, session: &str) {
        self.expect_since(session, Timestamp::now());
    }

    pub fn expect_since(&self, session: &str, at: Timestamp) {
        self.send(Order::Expect(session.to_owned(), at));
    }

    /// The journal, or what the running participant does, has changed.
    pub fn look(&self, session: &str, participant: Participant, is_at_work: bool) {
        self.send(Order::Look { session: session.to_owned(), participant, is_at_work });
    }

    pub fn is_busy(&self) -> bool {
        self.open_orders.load(Ordering::SeqCst) > 0
    }

    pub fn wait(&self) {
        let (done, confirmed) = channel();
        self.send(Order::Confirm(done));
        let _ = confirmed.recv();
    }
}

impl Recording {
    fn obey(&mut self, order: &Order) {
        let id = match order {
            Order::Expect(session, _) | Order::Look { session, .. } => session,
            Order::Confirm(done) => return done.send(()).unwrap_or_default(),
        };
        let mut attempt = || {
            if changes::why_off(&self.host, id)?.is_some() {
                return Ok(());
            }
            let session = self.host.store.session(id)?;
            match *order {
                Order::Expect(_, at) => self.expect(&session, at),
                Order::Look { participant, is_at_work, .. } => {
                    self.look(&session, participant, is_at_work)
                }
                Order::Confirm(_) => Ok(()),
            }
        };
        let Err(error) = attempt() else { return };
        if let Some(why) = error.downcast_ref::<TooLarge>() {
            let _ = self.host.store.end_checkpoints(id, &why.to_string());
            (self.tell)(&format!("this session has no checkpoints for `undo`: {why}"));
        } else if !std::mem::replace(&mut self.has_failed, true) {
            tracing::warn!("{id} has missed a checkpoint: {}", diagnostics::cause(&error));
            (self.tell)(&format!("a checkpoint for `undo` has failed: {error:#}"));
        }
    }

    fn capture(&self, session: &str, folder: &Path) -> Result<Capture> {
        Repository::of(&self.host.env, folder).capture(session, &[])
    }

    fn expect(&mut self, session: &Session, at: Timestamp) -> Result<()> {
        let capture = self.capture(&session.id, session.folder())?;
        self.candidates.retain(|(_, asked, _)| *asked > at - TIME_TO_BEGIN);
        self.candidates.push((session.folder().to_owned(), at, capture));
        Ok(())
    }

    fn look(
        &mut self,
        session: &Session,
        participant: Participant,
        is_at_work: bool,
    ) -> Result<()> {
        let events = changes::last_turns(&self.host, session, 1)?;
        let last_call = events
            .iter()
            .rfind(|it| matches!(it.kind, Kind::Tool | Kind::StandIn))
            .map(|it| it.seq);
        let opening =
            events.first().filter(|it| it.author == participant && it.at >= self.started_at);
        if let Some(opening) = opening
            && self.host.store.checkpoint(&session.id, opening.turn)?.is_none()
        {
            self.begin(session, opening)?;
        }
        let is_last = |it: &Recorded| {
            it.session == session.id && events.first().is_some_and(|first| first.turn == it.number)
        };
        if let Some(turn) = self.turn.as_ref().filter(|_| !is_at_work)
            && (turn.checkpoint.span.after.is_none()
                || (is_last(turn) && last_call > turn.last_call))
        {
            self.end(None, last_call)?;
        }
        changes::left_by_rewind(&self.host, session, participant)?.inspect(|it| (self.tell)(it));
        Ok(())
    }

    /// The times of the files themselves tell whether a capture came soon enough.
    fn begin(&mut self, session: &Session, opening: &Header) -> Result<()> {
        let folder = session.folder().to_owned();
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates
            .retain(|(place, asked, _)| *place == folder && *asked > opening.at - TIME_TO_BEGIN);
        // A command of the user's may be recorded only once it has run.
        let start =
            match (opening.kind, candidates.iter().rfind(|(_, asked, _)| *asked <= opening.at)) {
                (Kind::Prompt, _) | (_, None) => opening.at,
                (_, Some((_, asked, _))) => *asked,
            };
        let is_fresh = |(_, asked, it): &(_, Timestamp, Capture)| {
            it.as_of <= start && (start - FRESH..=start).contains(asked)
        };
        let now = (!candidates.iter().any(is_fresh))
            .then(|| self.capture(&session.id, &folder))
            .transpose()?;
        let all = Vec::from_iter(candidates.iter().map(|(.., it)| it).chain(&now));
        // One from before the user's Enter would pass their edits off as the turn's.
        let all = &all[candidates.iter().rposition(|(_, asked, _)| *asked <= start).unwrap_or(0)..];
        let exact = all.iter().rfind(|it| it.as_of <= start);
        let before = exact.unwrap_or(&all[0]).tree.clone();
        if let Some(open) = self.turn.as_ref().filter(|it| it.checkpoint.span.after.is_none()) {
            self.end((open.checkpoint.span.folder == folder).then(|| before.clone()), None)?;
        }
        let checkpoint =
            Checkpoint { span: Span { folder, before, after: None }, is_late: exact.is_none() };
        self.host.store.put_checkpoint(&session.id, opening.turn, &checkpoint)?;
        self.turn = Some(Recorded {
            session: session.id.clone(),
            number: opening.turn,
            checkpoint,
            last_call: None,
        });
        Ok(())
    }

    fn end(&mut self, tree: Option<String>, last_call: Option<Seq>) -> Result<()> {
        // If this fails, a later try would take in what others have changed meanwhile.
        let Some(mut turn) = self.turn.take() else { return Ok(()) };
        let now = || self.capture(&turn.session, &turn.checkpoint.span.folder).map(|it| it.tree);
        turn.checkpoint.span.after = Some(tree.map_or_else(now, Ok)?);
        self.host.store.put_checkpoint(&turn.session, turn.number, &turn.checkpoint)?;
        self.turn = Some(Recorded { last_call, ..turn });
        Ok(())
    }
}
