//! The options that several commands share.

use std::sync::LazyLock;

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::access::rules;
use crate::config::Handover;
use crate::harness::{self, HarnessRef};

use crate::platform::environment::Environment;

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args, Clone, Copy)]
#[group(multiple = false)]
pub struct HandoverFlags {
    /// Give old bulky results as stubs, which the model can fetch
    #[arg(long)]
    light: bool,
    /// Give everything that fits, whatever `handover` is set to
    #[arg(long)]
    full: bool,
}

impl HandoverFlags {
    pub fn chosen(self) -> Option<Handover> {
        if self.light {
            return Some(Handover::Light);
        }
        self.full.then_some(Handover::Full)
    }
}

fn harnesses() -> impl Iterator<Item = PossibleValue> {
    harness::ALL
        .into_iter()
        .map(|harness| PossibleValue::new(harness.name()).alias(harness.spec().tag))
}

/// Accepts the harnesses and the user's profiles, and lists them in the help and in completions.
/// A faulty configuration is ignored here, since the command reports it when it loads it.
pub fn participant_name() -> PossibleValuesParser {
    static PROFILES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let config = Environment::of_process().and_then(|env| rules::load_config(&env.restored()));
        let all = config.into_iter().flat_map(|config| config.participants);
        all.filter(|it| it.is_profile()).map(|it| it.name).collect()
    });
    harnesses().chain(PROFILES.iter().map(|name| PossibleValue::new(name.as_str()))).into()
}

pub fn harness_name() -> impl TypedValueParser<Value = HarnessRef> {
    PossibleValuesParser::new(harnesses())
        .try_map(|name| harness::by_name(&name).ok_or("no such harness"))
}
