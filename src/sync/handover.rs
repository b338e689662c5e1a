//! What handing the conversation to a side costs, and the cheapest way to do it lightly.
//!
//! A provider caches the start of each request, and charges about a tenth for reading it again. So a
//! side costs least if its last request stays as it was. But by the time that the user asks for a light
//! handover, the turns since then have usually been delivered in full. There are three ways to go on:
//!
//! - Append what is still pending, with stubs, and leave the rest.
//! - *Resend*: take back what was delivered since the side's last turn, and append it with stubs.
//! - *Restate*: write the whole history anew with stubs, as a compaction. That gives up the cache.
//!
//! The cheapest is taken, and one that rewrites anything only if it is clearly cheaper.

use anyhow::Result;

use super::budget::{LEAST_IMAGE_BYTES, Method, Plan, Planner};
use super::history::{self, History};
use super::{Engine, SessionLock, Warmth, add_current};
use crate::config::{Config, Handover};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::programs;
use crate::store::{Context, Replica, Seq, Session, Store};

/// This many cached tokens cost as much as one uncached, at most. Reading the cache costs a tenth of the
/// plain rate, and Anthropic charges up to twice that rate for writing to it.
const CACHE_DISCOUNT: u64 = 20;
/// Nothing is rewritten to save fewer tokens than this, or less than a tenth.
const LEAST_SAVING: u64 = 2000;

/// About how many tokens of a side's next request its provider has not cached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub full: u64,
    /// This can be the higher figure, if giving up a large cache for a short history costs less.
    pub light: u64,
    /// The handover that the side gets unless the user chooses the other.
    pub in_force: Handover,
}

impl Price {
    pub fn of(self, handover: Handover) -> u64 {
        match handover {
            Handover::Full => self.full,
            Handover::Light => self.light,
        }
    }
}

/// The next step of a light handover.
pub enum Step {
    Deliver(Plan),
    /// Back to the start of a turn, with the cursor to go on from.
    Resend {
        anchor: String,
        cursor: Seq,
    },
}

/// A side's next request, in its model's tokens.
#[derive(Clone, Copy)]
struct Request {
    cached: u64,
    uncached: u64,
}

impl Request {
    fn cost(self) -> u64 {
        self.uncached + self.cached / CACHE_DISCOUNT
    }

    fn is_clearly_cheaper_than(self, other: Self) -> bool {
        self.cost() + LEAST_SAVING.max(other.cost() / 10) <= other.cost()
    }
}

/// Has the participant's next turn get this handover, whatever the configuration says.
pub fn choose(engine: &Engine, session: &str, to: Participant, handover: Handover) -> Result<()> {
    let store = engine.store();
    let _lock = SessionLock::take(store, session)?;
    let session = store.session(session)?;
    if store.current_replica(session.conversation, to)?.is_none() {
        let program = programs::for_session(&engine.installation, to, &session)?;
        add_current(engine, &session, to, &program)?;
    }
    let Some(mut replica) = store.current_replica(session.conversation, to)? else { return Ok(()) };
    replica.context.chosen_handover = Some(handover);
    store.save_replica(&replica)
}

/// The handover that a side with this context gets when it is entered.
pub fn in_force(config: &Config, context: &Context) -> Handover {
    context.chosen_handover.unwrap_or(config.handover)
}

/// Tells of the stubs that a side has got since its last turn, which its own screen may not show.
pub fn remark(config: &Config, context: &Context) -> Option<String> {
    let stubs = match context.new_stubs {
        0 => return None,
        1 => "1 result is a stub".to_owned(),
        count => format!("{count} results are stubs"),
    };
    Some(match in_force(config, context) {
        Handover::Light => format!("light: {stubs}"),
        Handover::Full => stubs,
    })
}

/// Whether entering the replica hands anything over. A side that only goes on with its own
/// conversation is left as it is.
pub fn has_news(store: &Store, replica: &Replica, through: Seq) -> Result<bool> {
    let ends_in_copies = replica.read.tip != replica.context.last_own_node;
    Ok(ends_in_copies || !store.pending(replica, through, 1)?.is_empty())
}

pub fn price(
    installation: &Installation,
    session: &Session,
    participant: Participant,
) -> Result<Price> {
    let store = &installation.store;
    let replica = match store.current_replica(session.conversation, participant)? {
        Some(replica) if replica.state.fault().is_none() => replica,
        Some(faulty) => Replica::blank(session, participant, faulty.context.for_same_model()),
        None => Replica::blank(session, participant, Context::default()),
    };
    let through = store.head(session.conversation)?;
    let planner = Planner::new(store, session, &replica, None, through);
    let costing = Costing::new(&planner)?;
    let full = costing.request_after(&planner.plan(None)?).uncached;
    let in_force = in_force(&installation.config, &replica.context);
    if !has_news(store, &replica, through)? {
        return Ok(Price { full, light: full, in_force });
    }
    let (_, light) = costing.cheapest_light_step()?;
    Ok(Price { full, light: light.uncached, in_force })
}

/// Compares the ways of delivering to one replica by what its next request costs.
pub struct Costing<'a> {
    planner: &'a Planner<'a>,
    warmth: Warmth,
}

impl<'a> Costing<'a> {
    pub fn new(planner: &'a Planner<'a>) -> Result<Self> {
        let warmth = Warmth::of(planner.store, planner.session, planner.replica, planner.through)?;
        Ok(Self { planner, warmth })
    }

    pub fn light_step(&self) -> Result<Step> {
        self.cheapest_light_step().map(|(step, _)| step)
    }

    fn cheapest_light_step(&self) -> Result<(Step, Request)> {
        let append = self.planner.light_plan()?;
        let plain = self.request_after(&append);
        let mut best = (Step::Deliver(append), plain);
        if append.stubs_through.is_none() || append.replaces_history {
            return Ok(best);
        }
        for (step, request) in
            [self.resending(&append)?, self.restating(&append)?].into_iter().flatten()
        {
            if request.is_clearly_cheaper_than(best.1) {
                best = (step, request);
            }
        }
        Ok(best)
    }

    /// `None` if the side has nothing to take back, or its harness cannot do that in place.
    fn resending(&self, append: &Plan) -> Result<Option<(Step, Request)>> {
        let Planner { store, replica, .. } = *self.planner;
        let Some(last_own) = replica.context.last_own_node else { return Ok(None) };
        let mut copies = store.held_after(replica, Some(last_own))?;
        let Some(first_turn) = copies.iter().position(|node| node.anchor.is_some()) else {
            return Ok(None);
        };
        let copies = copies.split_off(first_turn);
        let anchor = copies[0].anchor.clone().unwrap_or_default();
        let cursor = copies.iter().map(|node| node.seq.before()).fold(replica.cursor, Seq::min);
        let transcript = replica.open()?;
        let can_go_back = transcript.can_rewind_to(&anchor) || transcript.end().can_be_reverted;
        if !can_go_back || cursor < replica.compacted_through {
            return Ok(None);
        }
        let headers = copies.iter().map(|node| store.header(node.seq));
        let Some(weighed) = history::weigh(store, headers, self.planner.model.window)? else {
            return Ok(None);
        };
        let staying =
            replica.context.delivered_tokens.saturating_sub(history::tokens(&weighed, None));
        let resent = history::tokens(&weighed, append.stubs_through);
        let request = self.request_that_adds(staying + resent + append.tokens);
        Ok(Some((Step::Resend { anchor, cursor }, request)))
    }

    /// `None` if the side would lose more than results by that: it may have kept turns that
    /// another's summary has replaced.
    fn restating(&self, append: &Plan) -> Result<Option<(Step, Request)>> {
        let Planner { store, replica, through, .. } = *self.planner;
        let most = self.planner.model.window.min(replica.context.tokens + append.tokens);
        let Some(history) = History::load(store, replica.conversation, through, most)? else {
            return Ok(None);
        };
        if history.summary.as_ref().is_some_and(|summary| summary.seq > replica.compacted_through) {
            return Ok(None);
        }
        let plan = Plan {
            method: Method::Restate,
            tokens: history.tokens(append.stubs_through),
            replaces_history: true,
            image_bytes: Some(LEAST_IMAGE_BYTES as usize),
            ..*append
        };
        Ok(Some((Step::Deliver(plan), self.request_after(&plan))))
    }

    fn request_after(&self, plan: &Plan) -> Request {
        if plan.replaces_history {
            return self.request(0, plan.tokens);
        }
        self.request_that_adds(self.planner.replica.context.delivered_tokens + plan.tokens)
    }

    /// The side's last request, and `delivered` estimated tokens after it.
    fn request_that_adds(&self, delivered: u64) -> Request {
        let context = &self.planner.replica.context;
        let own = context.tokens.saturating_sub(context.delivered_tokens);
        if context.is_counted {
            return self.request(own, delivered);
        }
        // No request has been counted since the side's history began or was replaced.
        self.request(0, own + delivered)
    }

    /// A request that has `new` estimated tokens after the start of the last one. `counted` is that
    /// start as the harness has counted it, or 0 if it is only the preamble.
    fn request(&self, counted: u64, new: u64) -> Request {
        let preamble = self.planner.expected_preamble();
        let start = if counted > 0 { counted } else { preamble };
        let cached = match self.warmth {
            Warmth::Cold => 0,
            Warmth::Preamble => preamble.min(start),
            Warmth::Whole => start,
        };
        let uncached = start - cached + self.planner.replica.context.calibration.corrected(new);
        Request { cached, uncached }
    }
}
