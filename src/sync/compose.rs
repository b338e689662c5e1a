//! Makes a delivery from an intent. The same intent gives the same delivery, which is what lets
//! an interrupted append be recognised and completed.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::history::{self, History};
use super::newest::{self, Newest};
use super::opening_note::EXPLANATION;
use super::{breakpoints, budget, digest, ingest, skipping};
use crate::access::{Audience, Delivered, Gate};
use crate::conversation::{Event, TANDEM_TAG};
use crate::convert::{images, limits, stub};
use crate::harness::{Delivery, Outgoing, Rewind, Stamp, Step};
use crate::store::Store;
use crate::store::{Content, Explanation, Header, Kind, Replica, Seq, Session};
use crate::sync::Engine;

/// Follows the opening note's explanation where a history is restated, since that wipes the note.
const RESTATED: &str = "The conversation so far follows, with stubs in place of old bulky results.";
/// Ends a digest if the native session has all the turns that it stands for.
const NOTHING_SKIPPED: &str = "This session's own file has those turns too.";

/// Whether events were left unwritten for a compaction that tandem has made itself. With no journal,
/// only the compaction's text can tell that.
pub fn stands_for_unwritten(summary: &str) -> bool {
    let is_restatement = summary.contains(&format!("{EXPLANATION} {RESTATED}"));
    !is_restatement && !summary.trim_end().ends_with(NOTHING_SKIPPED)
}

/// What is about to be appended at the replica's saved position.
#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub stamp: Stamp,
    pub opening_note: Option<String>,
    pub work: Work,
    /// The replica's cursor afterwards.
    pub cursor: Seq,
    pub ends_turn: bool,
    /// The size that images are scaled down to, if that is less than any API's limit.
    #[serde(default)]
    pub image_bytes: Option<usize>,
    /// A compaction among the events arrives as a note.
    #[serde(default)]
    pub keeps_history: bool,
    /// Credentials are masked, which the first release did not do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacts: bool,
    /// The provider wants strictly alternating messages; see [`crate::harness::Model`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_strict: bool,
    /// See [`Delivery::groups_calls`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub groups_calls: bool,
    /// Bulky results up to this event are given as stubs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stubs_through: Option<Seq>,
    /// The pending events up to this one are not written. A compaction comes next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skips_through: Option<Seq>,
}

impl Intent {
    pub fn new(work: Work, cursor: Seq, ends_turn: bool, plan: budget::Plan) -> Self {
        let budget::Plan { image_bytes, keeps_history, stubs_through, .. } = plan;
        Self {
            stamp: Stamp::now(),
            opening_note: None,
            work,
            cursor,
            ends_turn,
            image_bytes,
            keeps_history,
            redacts: false,
            is_strict: false,
            groups_calls: false,
            stubs_through,
            skips_through: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// The pending events up to the new cursor.
    Events,
    /// A digest and the newest turns, in place of everything up to the new cursor.
    Cut {
        budget: u64,
    },
    /// The whole history up to the new cursor, in place of what the replica has.
    Restate,
    Rewind {
        anchor: String,
    },
    /// Like a rewind, of events that are then pending again.
    Resend {
        anchor: String,
    },
}

pub struct Composed {
    pub delivery: Delivery,
    /// The events that the converter refused, with its reasons.
    pub refused: Vec<(Header, String)>,
    /// The new events and turns in it.
    pub events: u64,
    pub turns: u64,
    pub withheld: u64,
    pub stubs: u64,
    /// After a cut, the turns that the model has only in the digest.
    pub summarised_turns: Option<u64>,
    /// What becomes of the opening note, if the delivery has one.
    pub explanation: Explanation,
}

pub fn compose(
    engine: &Engine,
    session: &Session,
    replica: &Replica,
    intent: &Intent,
) -> Result<Composed> {
    let delivery = Delivery {
        stamp: intent.stamp,
        cwd: session.cwd.clone(),
        rewind: None,
        opening_note: intent.opening_note.clone(),
        steps: Vec::new(),
        ends_turn: intent.ends_turn,
        is_strict: intent.is_strict,
        groups_calls: intent.groups_calls,
        is_repeatable: replica.state.is_scratch(),
        breakpoint: breakpoints::in_append(engine.store(), replica, intent.cursor)?,
    };
    let composed = Composed {
        delivery,
        refused: Vec::new(),
        events: 0,
        turns: 0,
        withheld: 0,
        stubs: 0,
        summarised_turns: None,
        explanation: Explanation::Sent,
    };
    let mut builder =
        Builder { store: engine.store(), gate: engine.gate(), replica, intent, composed };
    match &intent.work {
        Work::Rewind { anchor } | Work::Resend { anchor } => {
            let is_resend = matches!(intent.work, Work::Resend { .. });
            builder.composed.delivery.rewind = Some(Rewind { anchor: anchor.clone(), is_resend });
        }
        Work::Restate => builder.restate()?,
        Work::Cut { budget } => builder.cut(intent.cursor, *budget)?,
        Work::Events => builder.all_pending()?,
    }
    let mut composed = builder.composed;
    if intent.opening_note.is_some() && replica.participant.spec().joins_opening_note {
        composed.explanation = match composed.delivery.steps.first() {
            None => Explanation::Unsent,
            Some(Step::Compaction { .. }) => Explanation::Sent,
            Some(Step::Event(first)) => {
                let first = engine.store().look_up(replica.conversation, first.key)?;
                first.map_or(Explanation::Sent, |first| Explanation::Beside(first.seq))
            }
        };
    }
    Ok(composed)
}

/// An event, and what the replica gets of it.
type Converted = (Header, Vec<Outgoing>);

struct Builder<'a> {
    store: &'a Store,
    gate: Gate<'a>,
    replica: &'a Replica,
    intent: &'a Intent,
    composed: Composed,
}

impl Builder<'_> {
    fn all_pending(&mut self) -> Result<()> {
        let Self { store, replica, intent, .. } = *self;
        let start =
            Replica { cursor: intent.skips_through.unwrap_or(replica.cursor), ..replica.clone() };
        for (at, header) in
            store.pending(&start, intent.cursor, i32::MAX as usize)?.iter().enumerate()
        {
            self.pending(header)?;
            if at == 0 && intent.skips_through.is_some() {
                let notice = skipping::notice(store, replica, header)?;
                self.composed.delivery.steps.push(Step::Event(notice));
            }
        }
        Ok(())
    }

    fn pending(&mut self, header: &Header) -> Result<()> {
        let entry = self.store.entry(header)?;
        let event = entry.event.map(|event| match event {
            Event::Compaction(summary) if self.intent.keeps_history => Event::note(format!(
                "{} went on with only this summary of the conversation:\n{}",
                header.author, summary.text
            )),
            other => other,
        });
        let mut converted = self.convert(header, event)?;
        if let [Outgoing { event: Event::Compaction(summary), .. }] = &mut converted[..] {
            let key = Some(header.key);
            let mut summary = std::mem::take(&mut summary.text);
            // The compaction would wipe the opening note before any model has read it.
            if self.intent.opening_note.is_some() {
                summary = format!("{EXPLANATION}\n\n{summary}");
            }
            let kept = self.kept_beside(header, entry.kept)?;
            self.composed.delivery.steps.push(Step::Compaction { key, summary, kept });
            self.composed.events += 1;
        } else {
            self.add(header, converted);
        }
        Ok(())
    }

    fn add(&mut self, header: &Header, converted: Vec<Outgoing>) {
        self.composed.events += 1;
        self.composed.turns += u64::from(header.opens_turn);
        self.composed.delivery.steps.extend(converted.into_iter().map(Step::Event));
    }

    /// What a mirrored compaction must not wipe: what its author kept, or never saw.
    fn kept_beside(&mut self, compaction: &Header, mut kept: Vec<Seq>) -> Result<Vec<Outgoing>> {
        let store = self.store;
        for later in store.headers_after(self.replica.conversation, compaction.seq, 1000)? {
            if store.holds(self.replica, later.seq)? {
                kept.push(later.seq);
            }
        }
        kept.sort_unstable();
        kept.dedup();
        let mut outgoing = Vec::new();
        for seq in kept {
            let header = store.header(seq)?;
            if header.is_discarded || (header.kind == Kind::Compaction && seq > compaction.seq) {
                continue;
            }
            outgoing.extend(self.convert_kept(&header)?);
        }
        Ok(outgoing)
    }

    /// Converts an event that stays beside a summary.
    fn convert_kept(&mut self, header: &Header) -> Result<Vec<Outgoing>> {
        let event = self.store.event(header)?.map(|event| match event {
            // An earlier summary may be all that is left of the turns that it stands for.
            Event::Compaction(summary) => Event::Note(summary),
            event => event,
        });
        self.convert(header, event)
    }

    fn restate(&mut self) -> Result<()> {
        let Self { store, replica, intent, .. } = *self;
        let history = History::load(store, replica.conversation, intent.cursor, u64::MAX)?;
        let History { summary: earlier, events } = history.context("the history is too long")?;
        let mut summary = format!("{EXPLANATION} {RESTATED}");
        if let Some(earlier) = earlier {
            for outgoing in self.convert(&earlier, store.event(&earlier)?)? {
                summary.push_str("\n\n");
                summary.push_str(&outgoing.event.message().text);
            }
        }
        let mut converted = Vec::new();
        for event in events {
            let outgoing = self.convert_kept(&event.header)?;
            converted.push((event.header, outgoing));
        }
        let pending = store.pending(replica, intent.cursor, i32::MAX as usize)?;
        let is_pending =
            |event: &Header| pending.binary_search_by_key(&event.seq, |it| it.seq).is_ok();
        let last_known = converted.iter().rposition(|(header, _)| !is_pending(header));
        let new = converted.split_off(last_known.map_or(0, |at| at + 1));
        // The replica's own last turn may follow events that it lacks. Those are written before the
        // compaction, so that the screen gets them, and does not get that turn again.
        for (header, outgoing) in converted.iter().filter(|(header, _)| is_pending(header)) {
            self.add(header, outgoing.clone());
        }
        self.replace_history(summary, converted, new);
        Ok(())
    }

    /// Adds a compaction of tandem's own, and the events that the model is to have after it. Only the
    /// `new` ones are for the screen too.
    fn replace_history(&mut self, summary: String, kept: Vec<Converted>, new: Vec<Converted>) {
        let kept = kept.into_iter().flat_map(|(_, outgoing)| outgoing).collect();
        self.composed.delivery.steps.push(Step::Compaction { key: None, summary, kept });
        for (header, outgoing) in new {
            self.add(&header, outgoing);
        }
    }

    fn cut(&mut self, through: Seq, tokens: u64) -> Result<()> {
        let store = self.store;
        let replica = self.replica;
        let conversation = replica.conversation;
        let newest = newest::newest_events(store, conversation, through, tokens)?;
        let before = newest.first().map_or(through, |first| first.header.seq.before());
        let files = store.changed_files(conversation, before)?;
        let files = self.gate.text(files, Audience::of(replica.participant))?;
        // The digest quotes events, so the converter has its say on them too.
        let mut converted = |header: &Header| {
            let events = self.convert(header, store.event(header)?)?;
            Ok(events.into_iter().map(|outgoing| outgoing.event).collect())
        };
        let mut summary = digest::write(store, replica, before, tokens / 5, files, &mut converted)?;
        let has_all_steps = newest.iter().all(|event| event.left_out_before == 0);
        if has_all_steps && store.pending(replica, before, 1)?.is_empty() {
            summary.push_str(&format!("\n{NOTHING_SKIPPED}"));
        }
        let mut kept = Vec::new();
        let mut new = Vec::new();
        for Newest { header, tokens, left_out_before } in newest {
            let mut converted = self.convert(&header, store.event(&header)?)?;
            if let Some(tokens) = tokens {
                for outgoing in &mut converted {
                    limits::squeeze(&mut outgoing.event, tokens);
                }
            }
            if left_out_before > 0 {
                converted.insert(0, skipping::steps_notice(left_out_before, &header));
            }
            if new.is_empty() && store.holds(replica, header.seq)? {
                kept.push((header, converted));
            } else {
                new.push((header, converted));
            }
        }
        self.composed.summarised_turns =
            Some(store.turns_between(conversation, Seq::START, before)?);
        self.replace_history(summary, kept, new);
        Ok(())
    }

    fn convert(&mut self, header: &Header, event: Content<Event>) -> Result<Vec<Outgoing>> {
        let target = self.replica.participant;
        let is_old = Some(header.seq) <= self.intent.stubs_through;
        let may_be_stub = is_old && history::can_become_stub(header, &event);
        let events = match self.gate.deliver(event, target, self.intent.redacts)? {
            Delivered::Events { events, withheld } => {
                self.composed.withheld += withheld;
                events
            }
            Delivered::Refused(reason) => self.refuse(header, reason)?,
        };
        let mut opens_turn = header.opens_turn;
        let outgoing = events.into_iter().filter_map(|mut event| {
            if may_be_stub && stub::replace(&mut event, header.key) {
                self.composed.stubs += 1;
            }
            let takes_pdfs = target.spec().takes_pdfs && !matches!(event, Event::Tool(_));
            limits::enforce(
                &mut event,
                self.intent.image_bytes.unwrap_or(images::MAX_BYTES),
                takes_pdfs,
            );
            let is_empty = match &event {
                Event::Tool(_) => false,
                Event::Answer(answer) => answer.text.trim().is_empty(),
                other => other.message().is_blank(),
            };
            (!is_empty).then(|| Outgoing {
                key: header.key,
                event,
                opens_turn: std::mem::take(&mut opens_turn),
            })
        });
        Ok(outgoing.collect())
    }

    /// One placeholder stands for all that the converter refuses in a turn.
    fn refuse(&mut self, header: &Header, reason: String) -> Result<Vec<Event>> {
        let has_placeholder =
            self.composed.refused.iter().any(|(other, _)| other.turn == header.turn)
                || self.store.has_refusal_in(self.replica, header.turn)?;
        self.composed.refused.push((header.clone(), reason));
        let text = format!("{TANDEM_TAG} {}", ingest::placeholder(header.author));
        Ok(if has_placeholder { Vec::new() } else { vec![Event::note(text)] })
    }
}
