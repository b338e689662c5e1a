//! Decides how a replica's backlog is delivered, so that it fits the model's window and its API's
//! request.
//!
//! What fits is appended. Otherwise old bulky results become stubs, oldest first, which keeps every
//! prompt, answer, command and edit. Only if that is not enough is the history cut to a digest.

use anyhow::{Result, bail};

use super::history::{self, History};
use crate::convert::images;
use crate::harness::{Load, Model};
use crate::problem::Problem;
use crate::programs;
use crate::store::{Backlog, Context, Header, Replica, Seq, Session, Store};

/// A delivery of this size is left to the harness, which compacts in time by itself.
const SMALL_TOKENS: u64 = 20_000;
/// A large window allows for the user's own instructions and tools, until they have been counted.
const GENEROUS_PREAMBLE: u64 = 20_000;
/// A smaller budget holds no digest with a turn beside it.
const LEAST_BUDGET: u64 = 500;
/// A history that is made to fit this budget is within every API's limits on a request.
const REQUEST_BUDGET: u64 = 170_000;
/// A harness may compact unasked soon after this, however large its window is.
const LONG_TOKENS: u64 = 300_000;
/// Images share what room a request has left with this many that may follow.
const LATER_IMAGES: u64 = 15;
/// No image is scaled below this to make room; a hundred of them fit a request.
pub(super) const LEAST_IMAGE_BYTES: u64 = 200_000;
/// Up to this much of what a compaction replaces is still written, for the harness's screen.
const FAR_BEHIND_BYTES: u64 = 1 << 20;

/// How a replica's backlog is to be delivered.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    pub method: Method,
    pub image_bytes: Option<usize>,
    /// Another's compaction arrives as a note, and replaces nothing.
    pub keeps_history: bool,
    /// Bulky results up to this event arrive as stubs.
    pub stubs_through: Option<Seq>,
    /// The events up to this one are not written, since the compaction that comes next replaces them.
    pub skips_through: Option<Seq>,
    /// About how many tokens the model gets by the delivery.
    pub tokens: u64,
    /// Those tokens take the place of what the model had.
    pub replaces_history: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Method {
    #[default]
    Append,
    /// The whole history is written anew, as a compaction.
    Restate,
    /// A digest and the newest turns are written as a compaction.
    Cut { budget: u64 },
}

/// Whether a backlog fits.
struct Fit {
    /// The budget that the history has to be brought to, if the backlog does not fit.
    needs_budget: Option<u64>,
    image_bytes: usize,
}

/// Plans deliveries to one replica.
pub struct Planner<'a> {
    pub(super) store: &'a Store,
    pub(super) session: &'a Session,
    pub(super) replica: &'a Replica,
    /// The last event to deliver.
    pub(super) through: Seq,
    pub(super) model: Model,
    /// The budget that the user or the caller has set.
    set: Option<u64>,
}

impl<'a> Planner<'a> {
    /// `budget` overrules the configured one.
    pub fn new(
        store: &'a Store,
        session: &'a Session,
        replica: &'a Replica,
        budget: Option<u64>,
        through: Seq,
    ) -> Self {
        let participant = replica.participant;
        let model = programs::model(store, participant, session, &replica.context);
        let set = budget.or(participant.config.context_budget.map(u64::from));
        Self { store, session, replica, through, model, set }
    }

    /// Plans a delivery whose stubs reach at least as far as `stubs_through`.
    pub fn plan(&self, stubs_through: Option<Seq>) -> Result<Plan> {
        let Self { store, replica, .. } = *self;
        let compaction = store.last_pending_compaction(replica)?;
        let keeps_history = match &compaction {
            Some(compaction) => self.keeps_history(compaction, stubs_through)?,
            None => false,
        };
        let taken = if keeps_history { None } else { compaction };
        let mut plan = Plan { keeps_history, stubs_through, ..Plan::default() };
        let mut context = replica.context.clone();
        let mut after = replica.cursor;
        if let Some(compaction) = taken {
            context = context.for_same_model();
            after = compaction.seq.before();
            plan.replaces_history = true;
            if compaction.seq <= self.through
                && store.pending_bytes(replica, after)? > FAR_BEHIND_BYTES
            {
                plan.skips_through = Some(after);
            }
        }
        let backlog = self.backlog(after, stubs_through)?;
        let fit = self.fit(&context, &backlog);
        plan.tokens = backlog.tokens;
        plan.image_bytes = Some(fit.image_bytes);
        match fit.needs_budget {
            Some(budget) => self.shrink(plan, budget),
            None => Ok(plan),
        }
    }

    /// The plan of a light handover that rewrites only what does not fit.
    pub fn light_plan(&self) -> Result<Plan> {
        self.plan(history::light_boundary(self.store, self.replica.conversation, self.through)?)
    }

    /// At this length the compaction was forced by its author's window, and not asked for. A replica
    /// with room for the whole history keeps that.
    fn keeps_history(&self, compaction: &Header, stubs_through: Option<Seq>) -> Result<bool> {
        let Replica { context, cursor, .. } = self.replica;
        let window = programs::next_model(self.store, compaction.author, self.session)?.window;
        if context.tokens <= LONG_TOKENS.min(window / 2) {
            return Ok(false);
        }
        Ok(self.fit(context, &self.backlog(*cursor, stubs_through)?).needs_budget.is_none())
    }

    /// What the replica lacks after the event `after`, less what stubs save.
    fn backlog(&self, after: Seq, stubs_through: Option<Seq>) -> Result<Backlog> {
        let Self { store, replica, .. } = *self;
        let mut backlog = store.backlog(replica, after)?;
        let Some(last) = stubs_through else { return Ok(backlog) };
        let older = store.backwards_to(replica.conversation, after, last);
        let most = self.set.unwrap_or(self.model.window);
        for event in history::weigh(store, older, most)?.unwrap_or_default() {
            if !store.holds(replica, event.header.seq)? {
                backlog.tokens = backlog.tokens.saturating_sub(event.saved(stubs_through));
            }
        }
        Ok(backlog)
    }

    /// Changes a plan that does not fit into one that keeps to `budget`.
    fn shrink(&self, plan: Plan, budget: u64) -> Result<Plan> {
        let Self { store, replica, through, .. } = *self;
        self.ensure_room(budget)?;
        let most = History::most_of(budget);
        let Some(history) = History::load(store, replica.conversation, through, most)? else {
            // A digest takes up to a fifth of the budget, and the newest turns up to a quarter.
            let tokens = budget / 5 * 2;
            let method = Method::Cut { budget };
            return Ok(Plan {
                method,
                tokens,
                replaces_history: true,
                skips_through: None,
                ..plan
            });
        };
        let stubs_through = history.boundary_to_fit(budget).max(plan.stubs_through);
        let tokens = history.tokens(stubs_through);
        let plan = Plan { stubs_through, tokens, ..plan };
        let is_empty = replica.cursor == Seq::START && replica.read.tip.is_none();
        if plan.replaces_history || is_empty {
            return Ok(plan);
        }
        Ok(Plan { method: Method::Restate, replaces_history: true, ..plan })
    }

    fn ensure_room(&self, budget: u64) -> Result<()> {
        if self.set.is_some() || budget >= LEAST_BUDGET {
            return Ok(());
        }
        let participant = self.replica.participant;
        bail!(
            Problem::refused(format!(
                "the conversation does not fit: {participant}'s model has a window of {} tokens, \
                 and {participant} itself needs about {} of them",
                self.model.window,
                self.generous_preamble() + self.model.reserve
            ))
            .advise("give it a larger window, or set its `context_budget` to what does fit")
        )
    }

    /// What each request is likely to hold besides the conversation.
    pub(super) fn expected_preamble(&self) -> u64 {
        self.replica.context.calibration.preamble.unwrap_or(self.model.whole_preamble())
    }

    /// The room that is kept for what each request holds besides the conversation.
    fn generous_preamble(&self) -> u64 {
        self.expected_preamble().max(GENEROUS_PREAMBLE.min(self.model.window / 10))
    }

    /// The harness's counts, windows and budgets are in the model's own tokens. Deliveries, and the
    /// budget that is returned, are in estimated ones.
    fn fit(&self, context: &Context, backlog: &Backlog) -> Fit {
        let model = &self.model;
        let set = self.set;
        let Context { tokens: held, delivered_tokens: delivered, load, calibration, .. } = *context;
        let counted = held.saturating_sub(delivered);
        let uncounted = calibration.corrected(delivered + backlog.tokens);
        let preamble = self.generous_preamble();
        let usable = (model.window / 10 * 9).min(model.window.saturating_sub(model.reserve));
        // An estimate can be a fifth too low.
        let room = usable.saturating_sub(preamble) / 5 * 4;
        let budget = set.unwrap_or(room.min(model.window / 5 * 3));
        let is_too_long = match set {
            Some(budget) => uncounted > budget / 10 && counted.saturating_add(uncounted) > budget,
            None => {
                uncounted > SMALL_TOKENS.min(budget / 10)
                    && counted.max(preamble).saturating_add(uncounted / 4 * 5) > usable
            }
        };
        let budget = calibration.as_estimate(budget);
        let images = backlog.image_bytes.len() as u64;
        let room = model.request.bytes.saturating_sub(load.bytes + backlog.other_bytes);
        let share =
            (room / (images + LATER_IMAGES)).clamp(LEAST_IMAGE_BYTES, images::MAX_BYTES as u64);
        let image_bytes: u64 = backlog.image_bytes.iter().map(|&bytes| bytes.min(share)).sum();
        let more = Load { bytes: backlog.other_bytes + image_bytes, images, items: backlog.items };
        // A budget of more text than a request can hold says never to cut for text.
        let is_exempt = images == 0 && set > Some(model.request.bytes);
        let needs_budget = if !is_exempt && load.crosses(more, model.request) {
            Some(budget.min(REQUEST_BUDGET))
        } else {
            is_too_long.then_some(budget)
        };
        // A history that is written anew has images that were not counted here.
        let share =
            if needs_budget.is_some() && load.images > 0 { LEAST_IMAGE_BYTES } else { share };
        Fit { needs_budget, image_bytes: share as usize }
    }
}
