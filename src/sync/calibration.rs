//! Corrects tandem's estimates by what a harness counts.
//!
//! A model's tokenizer may need twice the tokens that the estimate was fitted to, and a user's own
//! instructions and tools may take more than the harness's. A count with little conversation in it
//! shows the size of that preamble. The first count after a large delivery shows the tokenizer's ratio.

use std::ops::RangeInclusive;

use anyhow::Result;

use crate::programs;
use crate::store::Store;
use crate::store::{Context, Replica};

/// A number of tokens. A history below it shows the preamble's size, whatever the estimate's error. In a
/// delivery below it, the next prompt and its answer would drown the tokenizer's ratio.
const LITTLE: u64 = 2000;
/// A count that suggests a larger preamble holds something that tandem has not seen, and tells nothing.
const LARGEST_PREAMBLE: u64 = 60_000;
/// With a ratio outside this range, the harness has dropped or added something, and no tokenizer is
/// the cause.
const PLAUSIBLE_PERCENT: RangeInclusive<u64> = 50..=400;
/// The lowest ratio that is kept. Prose is counted below its estimate, but the next delivery may be
/// a log.
const LEAST_PERCENT: u64 = 85;

/// Replaces the replica's estimate with the harness's count, and learns from the difference.
pub fn take_count(store: &Store, replica: &mut Replica, count: u64) -> Result<()> {
    if replica.context.delivered_tokens >= LITTLE {
        let session = store.session(&replica.session)?;
        let model = programs::model(store, replica.participant, &session, &replica.context);
        learn_ratio(&mut replica.context, count, model.whole_preamble());
    }
    let context = &mut replica.context;
    if !context.is_counted && context.tokens < LITTLE {
        let preamble = count.saturating_sub(context.tokens);
        if (1..=LARGEST_PREAMBLE).contains(&preamble) {
            context.calibration.preamble = Some(preamble);
        }
    }
    context.tokens = count;
    context.delivered_tokens = 0;
    context.is_counted = true;
    Ok(())
}

fn learn_ratio(context: &mut Context, count: u64, usual_preamble: u64) {
    let delivered = context.delivered_tokens;
    let mut rest = context.tokens.saturating_sub(delivered);
    if !context.is_counted {
        // A mistake in a preamble that is only assumed must not pass for the tokenizer's.
        if context.calibration.preamble.is_none() && delivered < usual_preamble {
            return;
        }
        rest = rest.saturating_add(context.calibration.preamble.unwrap_or(usual_preamble));
    }
    let percent = count.saturating_sub(rest).saturating_mul(100) / delivered;
    if PLAUSIBLE_PERCENT.contains(&percent) {
        let percent = percent.max(LEAST_PERCENT);
        // Too high a ratio cuts a little early, and too low a one has a turn refused.
        let earlier = context.calibration.percent.unwrap_or(percent);
        context.calibration.percent = Some(percent.max(earlier.midpoint(percent)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ratio after a delivery of 10,000 to a harness that had counted 5,000.
    fn percent_after(count: u64, earlier: Option<u64>) -> Option<u64> {
        let mut context = Context {
            tokens: 15_000,
            delivered_tokens: 10_000,
            is_counted: true,
            ..Context::default()
        };
        context.calibration.percent = earlier;
        learn_ratio(&mut context, count, 3000);
        context.calibration.percent
    }

    #[test]
    fn the_ratio_rises_at_once_and_falls_by_halves() {
        assert_eq!(percent_after(25_000, Some(100)), Some(200));
        assert_eq!(percent_after(15_000, Some(200)), Some(150));
    }

    #[test]
    fn a_count_that_no_tokenizer_explains_teaches_nothing() {
        assert_eq!(percent_after(4000, None), None);
        assert_eq!(percent_after(900_000, Some(120)), Some(120));
    }
}
