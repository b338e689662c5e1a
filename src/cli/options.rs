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

pub fn harness_name() -> impl TypedValueParser<Value = HarnessRef> {
    let names = harness::ALL.map(|harness| PossibleValue::new(harness.name()).alias(harness.tag()));
    PossibleValuesParser::new(names).try_map(|name| harness::by_name(&name))
}
