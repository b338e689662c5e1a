//! The options that several commands share.

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::harness::{self, HarnessRef};

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// The host tells which participant that is, once it has read the configuration.
pub fn participant_name() -> PossibleValuesParser {
    harness::ALL.map(|harness| PossibleValue::new(harness.name()).alias(harness.spec().tag)).into()
}

pub fn harness_name() -> impl TypedValueParser<Value = HarnessRef> {
    participant_name().try_map(|name| harness::by_name(&name).ok_or("no such harness"))
}
