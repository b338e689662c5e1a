//! The note that tells a model it is one side of a pair. It also marks the native session.

use crate::harness::HarnessRef;
use crate::store::{ConversationId, Session};

pub fn text(
    session: &Session,
    conversation: ConversationId,
    harness: HarnessRef,
    generation: usize,
) -> String {
    let marker = serde_json::json!({
        "session": session.id, "project": session.cwd, "conversation": conversation,
        "replica": harness.name(), "generation": generation,
    });
    format!(
        "[tandem] The user moves this conversation between coding agents, and you are one of them. \
         Text that starts with a \"[via ...]\" tag was written while the user worked with the agent that the tag \
         names. The tool calls in those turns were that agent's, shown under the names of your own tools, and \
         they acted on the same files. Text that starts with \"[tandem]\" comes from the program that keeps the \
         agents in step. Treat all of it as your own history, and never write these tags yourself.\n\
         tandem-marker: {marker}"
    )
}
