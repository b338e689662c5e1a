//! The options of a harness that cannot simply go to every launch.
//! `docs/arguments.md` says how each option is treated.

use anyhow::{Result, bail, ensure};

use super::command_line::Grammar;
use crate::harness::options;

// Reasons for refusing an option.
pub const ANOTHER_SESSION: &str =
    "tandem chooses the harness's session, and `tandem resume ID` goes on with one that exists";
pub const ELSEWHERE: &str = "the conversation would go on where tandem cannot follow it";
pub const UNSAVED: &str = "the turns would not be saved, so no other harness would get them";

pub struct Flags {
    /// The spellings of each option that no launch can take, with the reason.
    pub refused: &'static [(&'static [&'static str], &'static str)],
    /// Options for one start of the interface, up to its first prompt. `config.toml` may not give
    /// them.
    pub once: &'static [&'static str],
    /// Options that are treated like `once` after `tandem --`, but that `config.toml` may give to
    /// every launch.
    pub first_only: &'static [&'static str],
    pub grammar: Grammar,
}

impl Flags {
    /// Checks the `ARGS` of `tandem -- ARGS`.
    pub fn check_given(&self, args: &[String]) -> Result<()> {
        for (spellings, why) in self.refused {
            if let Some(flag) = options::find(args, spellings) {
                bail!("remove {flag}: {why}");
            }
        }
        Ok(())
    }

    /// Checks arguments that are meant for every launch.
    pub fn check_lasting(&self, args: &[String]) -> Result<()> {
        self.check_given(args)?;
        let advice = "it suits a single launch, so give it after `tandem --`";
        if let Some(flag) = options::find(args, self.once) {
            bail!("remove {flag}: {advice}");
        }
        ensure!(!args.iter().any(|arg| arg == "--"), "remove -- and what follows: {advice}");
        match args.first().filter(|first| !first.starts_with('-')) {
            Some(word) => bail!("remove {word:?}, which is no option: {advice}"),
            None => Ok(()),
        }
    }

    /// The arguments for the launches after the first prompt.
    pub fn lasting(&self, args: &[String]) -> Vec<String> {
        self.grammar.without(args, &[self.once, self.first_only].concat())
    }
}
