//! An error that keeps its advice apart from its cause.
//!
//! A [`Problem`] travels inside `anyhow`, as the error itself or as its context. Displayed, it reads
//! "cause; hint". `doctor` takes the two apart with [`split_hints`], so that its front end can leave
//! out a step that the user has just taken.

use std::fmt;

#[derive(Debug)]
pub struct Problem {
    pub kind: Kind,
    /// What is wrong, with no advice in it.
    pub cause: String,
    pub hints: Vec<Hint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The command line is wrong.
    Usage,
    /// An argument, a prompt or a file that the user has given cannot be used.
    Invalid,
    /// Something that is needed is not there.
    Missing,
    /// Something else is at work, so the same command may succeed later.
    Busy,
    /// Going on would lose something, or break one of the user's rules.
    Refused,
    /// Something that is stored cannot be used as it is.
    Damaged,
    /// A harness's version may well work, but nothing has shown that it does.
    Untested,
    /// Someone has ended the work, by Ctrl-C or a signal.
    Interrupted,
    /// Another program, or the system, has failed.
    Failed,
}

/// A next step for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// `tandem doctor --repair`. The `effect` completes the sentence, as "rebuilds it" does.
    Repair { effect: &'static str },
    /// `tandem doctor --probe`, likewise.
    Probe { effect: &'static str },
    /// Any other step, as a whole clause.
    Other(String),
}

impl Hint {
    pub const REBUILD: Self = Self::Repair { effect: "rebuilds it" };
}

impl Problem {
    pub fn new(kind: Kind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), hints: Vec::new() }
    }

    pub fn invalid(cause: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, cause)
    }

    pub fn missing(cause: impl Into<String>) -> Self {
        Self::new(Kind::Missing, cause)
    }

    pub fn busy(cause: impl Into<String>) -> Self {
        Self::new(Kind::Busy, cause)
    }

    pub fn refused(cause: impl Into<String>) -> Self {
        Self::new(Kind::Refused, cause)
    }

    pub fn damaged(cause: impl Into<String>) -> Self {
        Self::new(Kind::Damaged, cause)
    }

    pub fn failed(cause: impl Into<String>) -> Self {
        Self::new(Kind::Failed, cause)
    }

    /// The kind of the problem in the error. Any other error has simply failed.
    pub fn kind_of(error: &anyhow::Error) -> Kind {
        error.downcast_ref::<Self>().map_or(Kind::Failed, |problem| problem.kind)
    }

    /// Adds a next step, as a whole clause.
    pub fn advise(self, step: impl Into<String>) -> Self {
        self.with_hint(Hint::Other(step.into()))
    }

    pub fn with_hint(mut self, hint: Hint) -> Self {
        self.hints.push(hint);
        self
    }

    /// Damage that `tandem doctor --repair` mends by rebuilding.
    pub fn rebuildable(cause: impl Into<String>) -> Self {
        Self::new(Kind::Damaged, cause).with_hint(Hint::REBUILD)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.cause)?;
        self.hints.iter().try_for_each(|hint| write!(out, "; {hint}"))
    }
}

impl std::error::Error for Problem {}

impl fmt::Display for Hint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Repair { effect } => write!(out, "`tandem doctor --repair` {effect}"),
            Self::Probe { effect } => write!(out, "`tandem doctor --probe` {effect}"),
            Self::Other(step) => out.write_str(step),
        }
    }
}

/// The error's whole message without the hints of the [`Problem`] in it, and those hints.
pub fn split_hints(error: &anyhow::Error) -> (String, Vec<Hint>) {
    let Some(problem) = error.downcast_ref::<Problem>() else {
        return (format!("{error:#}"), Vec::new());
    };
    // anyhow's chain hides the type of a context, so the problem's link is known by what it displays.
    let displayed = problem.to_string();
    let links: Vec<String> = error
        .chain()
        .map(ToString::to_string)
        .map(|link| if link == displayed { problem.cause.clone() } else { link })
        .collect();
    (links.join(": "), problem.hints.clone())
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_problem_reads_as_its_cause_and_then_its_hints() {
        let problem = Problem::rebuildable("it is torn").with_hint(Hint::Other("or wait".into()));
        assert_eq!(
            problem.to_string(),
            "it is torn; `tandem doctor --repair` rebuilds it; or wait"
        );
    }

    #[test]
    fn hints_are_found_between_a_context_and_a_source() {
        let error = anyhow!("bad page").context(Problem::rebuildable("torn")).context("no sync");
        assert_eq!(split_hints(&error), ("no sync: torn: bad page".into(), vec![Hint::REBUILD]));
    }

    #[test]
    fn words_that_only_look_like_advice_are_no_hint() {
        let text = "codex said; `tandem doctor --repair` rebuilds it";
        assert_eq!(split_hints(&anyhow!(text)), (text.into(), Vec::new()));
    }
}
