//! Decides when a delivery would not fit a model's window or its API's request, and
//! what then stays verbatim.

use anyhow::{Result, bail};

use crate::convert::images;
use crate::harness::{Load, Model};
use crate::problem::Problem;
use crate::programs;
use crate::store::{Backlog, Context, ConversationId, Header, Kind, Replica, Seq, Session, Store};

/// The least that is kept of a shortened event.
const FLOOR_TOKENS: u64 = 150;
/// A delivery of this size is left to the harness, which compacts in time by itself.
const SMALL_TOKENS: u64 = 20_000;
/// A large window allows for the user's own instructions and tools, until they have been counted.
const GENEROUS_PREAMBLE: u64 = 20_000;
/// A smaller budget holds no digest with a turn beside it.
const LEAST_BUDGET: u64 = 500;
/// What a cut keeps of this budget is within every API's limits on a request.
const REQUEST_BUDGET: u64 = 200_000;
/// A harness may compact unasked soon after this, however large its window is.
const LONG_TOKENS: u64 = 300_000;
/// Images share what room a request has left with this many that may follow.
const LATER_IMAGES: u64 = 15;
/// No image is scaled below this to make room; a hundred of them fit a request.
const LEAST_IMAGE_BYTES: u64 = 200_000;

/// How a replica's backlog is to be delivered.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// The budget to cut the history to, if it does not fit.
    pub cut_to: Option<u64>,
    pub image_bytes: Option<usize>,
    /// Another's compaction arrives as a note, and replaces nothing.
    pub keeps_history: bool,
}

/// Plans the delivery of the replica's backlog. `set` overrules the configured budget.
pub fn plan(store: &Store, session: &Session, replica: &Replica, set: Option<u64>) -> Result<Plan> {
    let participant = replica.participant;
    let model = programs::model(store, participant, session, &replica.context);
    let set = set.or(participant.config.context_budget.map(u64::from));
    let plan = plan_for(store, session, replica, &model, set)?;
    if set.is_none() && plan.cut_to.is_some_and(|budget| budget < LEAST_BUDGET) {
        bail!(
            Problem::refused(format!(
                "the conversation does not fit: {participant}'s model has a window of {} tokens, \
             and {participant} itself needs about {} of them",
                model.window,
                preamble(&model, &replica.context) + model.reserve
            ))
            .advise("give it a larger window, or set its `context_budget` to what does fit")
        );
    }
    Ok(plan)
}

fn plan_for(
    store: &Store,
    session: &Session,
    replica: &Replica,
    model: &Model,
    set: Option<u64>,
) -> Result<Plan> {
    let context = &replica.context;
    let whole = || Ok(weigh(model, set, context, &store.backlog(replica, replica.cursor)?));
    let Some(Header { seq, author, .. }) = store.last_pending_compaction(replica)? else {
        return whole();
    };
    // At this length the compaction was forced by its author's window, and not asked for. A replica
    // with room for the whole history keeps that.
    if context.tokens > LONG_TOKENS.min(programs::next_model(store, author, session)?.window / 2)
        && let plan @ Plan { cut_to: None, .. } = whole()?
    {
        return Ok(Plan { keeps_history: true, ..plan });
    }
    Ok(weigh(model, set, &context.for_same_model(), &store.backlog(replica, seq.before())?))
}

/// What each request holds besides the conversation.
fn preamble(model: &Model, context: &Context) -> u64 {
    let expected = context.calibration.preamble.unwrap_or(model.whole_preamble());
    expected.max(GENEROUS_PREAMBLE.min(model.window / 10))
}

/// The harness's counts, windows and budgets are in the model's own tokens. Deliveries, and the
/// budget in the plan, are in estimated ones.
fn weigh(model: &Model, set: Option<u64>, context: &Context, backlog: &Backlog) -> Plan {
    let Context { tokens: held, delivered_tokens: delivered, load, calibration, .. } = *context;
    let counted = held.saturating_sub(delivered);
    let uncounted = calibration.corrected(delivered + backlog.tokens);
    let preamble = preamble(model, context);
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
    let share = (room / (images + LATER_IMAGES)).clamp(LEAST_IMAGE_BYTES, images::MAX_BYTES as u64);
    let image_bytes: u64 = backlog.image_bytes.iter().map(|&bytes| bytes.min(share)).sum();
    let more = Load { bytes: backlog.other_bytes + image_bytes, images, items: backlog.items };
    // A budget of more text than a request can hold says never to cut for text.
    let is_exempt = images == 0 && set > Some(model.request.bytes);
    let cut_to = if !is_exempt && load.crosses(more, model.request) {
        Some(budget.min(REQUEST_BUDGET))
    } else {
        is_too_long.then_some(budget)
    };
    // A cut writes images again that were not counted here.
    let share = if cut_to.is_some() && load.images > 0 { LEAST_IMAGE_BYTES } else { share };
    Plan { cut_to, image_bytes: Some(share as usize), keeps_history: false }
}

pub struct Newest {
    pub header: Header,
    /// The size to shorten it to, if it cannot stay whole.
    pub tokens: Option<u64>,
    /// How many events just before it are left out.
    pub left_out_before: usize,
}

/// The whole turns that fit a quarter of the budget, oldest first. Cutting that deep makes cuts
/// rare, and each one costs the provider's prompt cache.
pub fn newest_events(
    store: &Store,
    conversation: ConversationId,
    through: Seq,
    budget: u64,
) -> Result<Vec<Newest>> {
    let mut kept: Vec<Header> = Vec::new();
    let mut turn: Vec<Header> = Vec::new();
    let mut tokens = 0;
    for header in store.backwards(conversation, through) {
        let header = header?;
        tokens += header.tokens;
        if header.kind == Kind::Compaction || (!kept.is_empty() && tokens > budget / 4) {
            break;
        }
        let opens_turn = header.opens_turn;
        turn.push(header);
        if opens_turn {
            kept.append(&mut turn);
        }
    }
    if kept.is_empty() {
        kept = turn;
    }
    kept.reverse();
    // The newest turn may take what the digest leaves, less some room to go on in.
    if kept.iter().map(|header| header.tokens).sum::<u64>() > budget / 10 * 7 {
        return Ok(shortened(kept, budget / 5 * 2));
    }
    Ok(kept.into_iter().map(|header| Newest { header, tokens: None, left_out_before: 0 }).collect())
}

/// Fits one turn into `room`. Words go before tools, and newer before older.
fn shortened(turn: Vec<Header>, room: u64) -> Vec<Newest> {
    let floor = |header: &Header| header.tokens.min(2 * FLOOR_TOKENS);
    let is_words = |header: &Header| matches!(header.kind, Kind::Prompt | Kind::Answer);
    let mut by_worth: Vec<usize> = (0..turn.len()).collect();
    by_worth.sort_by_key(|&at| {
        (at != 0, turn[at].kind != Kind::Prompt, !is_words(&turn[at]), usize::MAX - at)
    });
    // First a little of as many events as possible, in half the room; then the rest of the best.
    let mut shares = vec![0; turn.len()];
    let mut spent = 0;
    for &at in &by_worth {
        if spent == 0 || spent + floor(&turn[at]) <= room / 2 {
            shares[at] = floor(&turn[at]);
            spent += shares[at];
        }
    }
    for &at in &by_worth {
        if shares[at] > 0 {
            let more = (turn[at].tokens - shares[at]).min(room.saturating_sub(spent) / 3 * 2);
            shares[at] += more;
            spent += more;
        }
    }
    let mut kept = Vec::new();
    let mut left_out_before = 0;
    for (header, share) in turn.into_iter().zip(shares) {
        if share == 0 {
            left_out_before += 1;
            continue;
        }
        let tokens = (share < header.tokens).then_some(share);
        kept.push(Newest { header, tokens, left_out_before });
        left_out_before = 0;
    }
    kept
}
