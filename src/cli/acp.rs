//! `acp`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;

use super::options::participant_name;
use super::output;
use crate::access::Roster;
use crate::convert::Converter;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::session::{self, Client};
use crate::{acp, adapters};

#[derive(Args)]
pub struct AcpArgs {
    /// The harness that new threads start in [default: the first]
    #[arg(long, value_name = "HARNESS", value_parser = participant_name())]
    active: Option<String>,
    /// Fetch the tested adapters from npm, for these harnesses or for all that take part
    #[arg(long, value_name = "HARNESS", value_parser = participant_name(), num_args = 0..)]
    #[arg(conflicts_with = "active")]
    install: Option<Vec<String>>,
    /// For an editor: run this participant's adapter with ARGS, to log in
    #[arg(long, hide = true, value_parser = participant_name())]
    login: Option<String>,
    /// For an editor: log in with this program in the adapter's place
    #[arg(long, hide = true, requires = "login")]
    login_with: Option<PathBuf>,
    #[arg(last = true, hide = true, requires = "login")]
    args: Vec<String>,
}

pub fn run(env: Environment, converter: Arc<dyn Converter>, args: AcpArgs) -> Result<()> {
    if let Some(names) = args.install {
        return install(&Client::open(env, converter)?, &names);
    }
    let Some(name) = args.login else { return acp::serve(env, converter, args.active) };
    let client = Client::open(env, converter)?;
    let participant = client.store().participant_named(&name)?;
    acp::logins::run_in_terminal(&client, participant, args.login_with, &args.args)
}

fn install(client: &Client, names: &[String]) -> Result<()> {
    let named = names.iter().map(|name| client.store().participant_named(name));
    let mut participants: Vec<Participant> = named.collect::<Result<_>>()?;
    if participants.is_empty() {
        session::ensure_any(client.installation())?;
        participants = Roster::here(client.installation()).one_per_harness();
    }
    for participant in participants {
        let Some(package) = adapters::package(participant) else {
            output::line(format!("{participant} needs no adapter"))?;
            continue;
        };
        output::progress(&format!("installing {} {}", package.package, package.version));
        let installed = adapters::install(client.env(), package)?;
        output::line(format!("{participant} has {} {}", package.program, package.version))?;
        let used = adapters::find(participant)?.path;
        if used != installed {
            output::warn(&format!("{participant} goes on using {}", used.display()));
        }
    }
    Ok(())
}
