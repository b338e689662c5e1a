//! What happens to an event on its way from the journal to a native session.

pub(crate) mod attribution;
pub(crate) mod images;
pub(crate) mod limits;

use std::error::Error;

use crate::conversation::Event;

/// Decides what a harness receives for each event of the conversation.
///
/// tandem writes the returned events in the target's native format, after shortening whatever
/// the model's API would refuse. The journal keeps the original. Return the same events for the
/// same input: that is how an append that a crash cut short is completed.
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
    pub(crate) source: &'static str,
    pub(crate) source_tag: &'static str,
    pub(crate) target: &'static str,
}

impl Route {
    /// The harness in which the event happened, such as `claude`.
    pub fn source(&self) -> &str {
        self.source
    }

    /// The harness that receives it. This is the source itself when its session is rebuilt.
    pub fn target(&self) -> &str {
        self.target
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
        attribution::attribute(&mut event, route);
        Ok(vec![event])
    }
}
