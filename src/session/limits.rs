//! Who takes over from a harness, and what they are told when it stopped in mid-task.

use anyhow::Result;

use crate::convert::attribution::TANDEM_TAG;
use crate::harness::{Cause, Failure};
use crate::host::Host;
use crate::participant::Participant;
use crate::store::LimitStatus;

/// The other harnesses that are installed now, in the order in which a switch reaches them.
pub fn others(host: &Host, participant: Participant) -> Vec<Participant> {
    let mut order = host.candidates();
    if let Some(at) = order.iter().position(|&other| other == participant) {
        order.rotate_left(at);
        order.remove(0);
    }
    order.retain(|&other| other.program_path().is_ok());
    order
}

/// Those of them that are not known to be at a limit or in an outage.
pub fn fallbacks(host: &Host, session: &str, participant: Participant) -> Vec<Participant> {
    let mut others = others(host, participant);
    others.retain(|&other| can_answer(host, session, other));
    others
}

pub fn can_answer(host: &Host, session: &str, participant: Participant) -> bool {
    limit_status(host, session, participant).is_ok_and(|known| known.stop.is_none())
}

/// That of the harness's account, for the model that it would use in this session.
pub fn limit_status(host: &Host, session: &str, participant: Participant) -> Result<LimitStatus> {
    let model = host.next_model(participant, &host.store.session(session)?)?;
    host.limits(participant).limit_status(model.name.as_deref())
}

/// The user's prompt is in the history already, so this does not repeat it.
pub fn continuation(stopped: Participant, failure: &Failure) -> String {
    let why = match failure.cause {
        Cause::UsageLimit => "reached its usage limit",
        Cause::Blocked => "was refused by its provider",
        Cause::Outage | Cause::Request => "could not reach its model",
    };
    format!(
        "{TANDEM_TAG} {stopped} {why} before it had finished the user's last request above. \
         Take that request up where it stopped, and do not repeat steps that are done."
    )
}
