//! Prepares every launch of a harness that can reach a model: its arguments, its environment, what it
//! is lent, and the mode and the deny rules that it is held to.

use anyhow::Result;

use super::{own_server, working_state};
use crate::harness::{Access, Program};
use crate::participant::Participant;
use crate::programs;
use crate::session::Client;
use crate::session::{caller, control, roster};
use crate::setup;
use crate::setup::prohibitions::{self, Occasion};
use crate::store::Session;
use crate::sync::written_masks;

pub enum Purpose<'a> {
    /// The harness's own interface. The participant's side has to be claimed already.
    Interface {
        /// The user's arguments for the harness, less any prompt that an earlier launch has sent.
        args: &'a [String],
        /// The name of the socket on which this tandem listens.
        socket: &'a str,
        /// The harness is to build an approved plan, so it must not open in plan mode even if the user
        /// has made that its default.
        builds: bool,
        /// The interface is an editor's, so the harness asks nothing before its session opens.
        is_in_editor: bool,
    },
    /// One turn with the harness's own settings.
    Turn,
    /// One turn that may change nothing, such as a review.
    ReadOnlyTurn,
    /// An answer to another agent.
    Colleague(Access),
    /// The trivial question of `doctor --live`, for which nothing is lent.
    Check,
}

pub struct Prepared {
    pub program: Program,
    /// What the user should know before the harness starts.
    pub notes: Vec<String>,
}

pub fn prepare(
    client: &Client,
    session: &Session,
    participant: Participant,
    purpose: Purpose,
) -> Result<Prepared> {
    let installation = client.installation();
    let mut program = programs::for_session(installation, participant, session)?;
    let mut notes = Vec::new();
    let occasion = match purpose {
        Purpose::Interface { is_in_editor: true, .. } => Occasion::Headless,
        Purpose::Interface { .. } => Occasion::Interface,
        Purpose::Turn | Purpose::ReadOnlyTurn => Occasion::Headless,
        Purpose::Colleague(_) | Purpose::Check => Occasion::Unwatched,
    };
    // In its interface the user can move the harness to another conversation.
    let lasting = (!matches!(purpose, Purpose::Interface { .. })).then_some(session.conversation);
    caller::name_conversation(&mut program.env, lasting);
    match purpose {
        Purpose::Interface { args, socket, builds, is_in_editor } => {
            program.env.set(control::VARIABLE, socket);
            program.args = participant.spec().flags.grammar.combine(&participant.config.args, args);
            own_server::register(installation, session, participant, &mut program);
            notes.extend(setup::keep_in_step(installation, session.folder()));
            notes.extend(setup::supply_interface(
                &client.engine,
                session,
                participant,
                &mut program,
            ));
            notes.extend(working_state::lost_folder_note(session));
            notes.extend(roster::exclusions(client, session)?);
            if builds && let Some(modes) = participant.spec().modes {
                modes.avoid_plan_mode(&mut program);
            }
            notes.extend(working_state::carry_mode(
                client.store(),
                session,
                participant,
                &mut program,
                is_in_editor,
            )?);
            notes.extend(written_masks::take_warnings(client.store(), client.reader, &session.id)?);
        }
        Purpose::Turn => {
            notes.extend(setup::keep_in_step(installation, session.folder()));
            notes.extend(setup::supply(&client.engine, session, participant, &mut program));
            own_server::register(installation, session, participant, &mut program);
        }
        Purpose::ReadOnlyTurn => {
            notes.extend(setup::supply(&client.engine, session, participant, &mut program));
            own_server::confine(installation, session, participant, &mut program, Access::Read)?;
        }
        Purpose::Colleague(access) => {
            // The socket is the caller's, which must not take the colleague's reports for its own.
            program.env.unset(control::VARIABLE);
            notes.extend(setup::supply(&client.engine, session, participant, &mut program));
            own_server::confine(installation, session, participant, &mut program, access)?;
        }
        Purpose::Check => participant.consulting()?.confine(&mut program, Access::Read, None)?,
    }
    // Last, since the means of enforcing a rule may depend on the mode that has just been chosen.
    notes.extend(prohibitions::carry(installation, session, participant, &mut program, occasion)?);
    Ok(Prepared { program, notes })
}
