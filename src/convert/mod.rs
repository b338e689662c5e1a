//! What happens to an event on its way from the journal to a native session.

pub(crate) mod attribution;
pub(crate) mod credentials;
pub(crate) mod images;
pub(crate) mod limits;
pub(crate) mod stub;

use std::error::Error;

use crate::conversation::Event;

/// Decides what a harness receives for each event of the conversation.
///
/// tandem writes the returned events in the target's native format, after shortening whatever
/// the model's API would refuse. The journal keeps the original. Return the same events for the
/// same input: that is how an append that a crash cut short is completed.
///
/// Whatever else passes between participants comes here too: a colleague's question as a prompt, its
/// reply as an answer, a diff or lent instructions as a note. Credentials are masked afterwards.
pub trait Converter: Send + Sync {
    /// Returns the events to deliver in place of `event`; none leaves it out.
    ///
    /// # Errors
    ///
    /// An error puts the event in quarantine, and the target gets a placeholder.
    fn convert(
        &self,
        event: Event,
        route: &Route,
    ) -> Result<Vec<Event>, Box<dyn Error + Send + Sync>>;
}

/// Where an event comes from and where it goes.
#[derive(Clone, Debug)]
pub struct Route {
    pub(crate) source: Party,
    pub(crate) target: Party,
    /// The event is written into a native session, where it needs a tag that names its source.
    pub(crate) is_delivery: bool,
}

/// One end of a [`Route`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Party {
    pub name: &'static str,
    pub harness: &'static str,
    pub tag: &'static str,
}

impl Party {
    pub const UNKNOWN: Self = Self { name: "unknown", harness: "unknown", tag: "unknown" };
}

impl Route {
    /// The participant in which the event happened: a harness, such as `claude`, or a profile. It is
    /// `unknown` for text that has no one author, such as a title.
    pub fn source(&self) -> &str {
        self.source.name
    }

    /// The participant that receives the event. This is the source itself when the source's session
    /// is rebuilt, and `unknown` for an MCP client that is not a participant.
    pub fn target(&self) -> &str {
        self.target.name
    }

    /// The source's harness. For a profile, this differs from [`Route::source`].
    pub fn source_harness(&self) -> &str {
        self.source.harness
    }

    /// The target's harness.
    pub fn target_harness(&self) -> &str {
        self.target.harness
    }
}

/// The converter that the `tandem` command uses: it marks who said what and changes nothing else.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultConverter;

impl Converter for DefaultConverter {
    fn convert(
        &self,
        mut event: Event,
        route: &Route,
    ) -> Result<Vec<Event>, Box<dyn Error + Send + Sync>> {
        if route.is_delivery {
            attribution::attribute(&mut event, route);
        }
        Ok(vec![event])
    }
}
