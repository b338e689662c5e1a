//! Copies the MCP servers that the user has everywhere in one harness to the others.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;

use super::masking::Masked;
use crate::access::Roster;
use crate::harness::{McpConfig, McpServer, Transport};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::private;
use crate::platform::user_file::UserFile;
use crate::problem::Problem;

/// How often a write is tried, since a running harness rewrites its file now and then.
const ATTEMPTS: usize = 3;

/// A plan holds the servers' secrets, but serializes none.
#[derive(Default, Serialize)]
pub struct McpPlan {
    pub additions: Vec<Addition>,
    pub skipped: Vec<Skipped>,
    /// The names of servers that two harnesses have alike.
    pub shared: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Addition {
    #[serde(flatten)]
    pub route: Route,
    pub file: PathBuf,
    pub server: Masked,
    pub left_out: Vec<String>,
    pub written: bool,
    #[serde(skip)]
    transport: Transport,
}

#[derive(Serialize)]
pub struct Skipped {
    #[serde(flatten)]
    pub route: Route,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Route {
    pub name: String,
    pub from: Participant,
    pub to: Participant,
}

struct Side {
    participant: Participant,
    config: &'static dyn McpConfig,
    file: UserFile,
    servers: Vec<McpServer>,
}

/// Changes no file.
pub fn plan_mcp(installation: &Installation) -> Result<McpPlan> {
    Ok(plan(&read_sides(installation)?))
}

/// Writes the plan's additions into the files as they are now, and marks them as written. An
/// addition that a fresh plan would not make in the same way stays unwritten.
pub fn apply_mcp(installation: &Installation, approved: &mut McpPlan) -> Result<()> {
    Roster::here(installation)
        .participants()
        .into_iter()
        .try_for_each(|participant| add_to(installation, participant, approved))
}

fn add_to(
    installation: &Installation,
    participant: Participant,
    approved: &mut McpPlan,
) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let sides = read_sides(installation)?;
        let fresh = plan(&sides).additions;
        let still_holds = |addition: &&mut Addition| {
            // `from` is not compared: the fresh plan may take the server from a harness that has
            // only just been given it.
            let is_alike = |now: &Addition| {
                (&now.route.name, now.route.to) == (&addition.route.name, addition.route.to)
                    && now.transport == addition.transport
            };
            addition.route.to == participant && fresh.iter().any(is_alike)
        };
        let due: Vec<&mut Addition> = approved.additions.iter_mut().filter(still_holds).collect();
        if due.is_empty() {
            return Ok(());
        }
        let side = sides.iter().find(|side| side.participant == participant);
        let Some(Side { config, file, .. }) = side else { return Ok(()) };
        let text = due.iter().try_fold(file.text().to_owned(), |text, addition| {
            config.with_server(file, &text, (&addition.route.name, &addition.transport))
        })?;
        if let Some(folder) = file.path.parent() {
            private::create_folder(folder)?;
        }
        if file.replace(&text, 0o600)? {
            for addition in due {
                addition.written = true;
            }
            return Ok(());
        }
    }
    let path =
        participant.spec().mcp_config.map(|it| it.path(&participant.env)).unwrap_or_default();
    bail!(
        Problem::busy(format!("{} keeps changing", path.display()))
            .advise(format!("quit {participant} and try again"))
    )
}

fn read_sides(installation: &Installation) -> Result<Vec<Side>> {
    let read = |participant: Participant| {
        let config = participant.spec().mcp_config?;
        let env = &participant.env;
        let side =
            |file| Ok(Side { participant, config, servers: config.servers(env, &file)?, file });
        Some(UserFile::read(&config.path(env)).and_then(side))
    };
    // Participants that share a home share the file.
    let mut participants = Roster::here(installation).participants();
    let mut files = std::collections::HashSet::new();
    participants.retain(|it| files.insert(it.spec().mcp_config.map(|config| config.path(&it.env))));
    participants.into_iter().filter_map(read).collect()
}

fn plan(sides: &[Side]) -> McpPlan {
    let mut plan = McpPlan::default();
    for to in sides {
        for from in sides.iter().filter(|from| from.participant != to.participant) {
            from.servers.iter().for_each(|server| plan.consider(server, from.participant, to));
        }
        let gains_values = plan.additions.iter().any(|addition| {
            addition.route.to == to.participant && addition.server.hides_anything()
        });
        if gains_values && to.file.path.metadata().is_ok_and(|file| file.mode() & 0o044 != 0) {
            let path = to.file.path.display();
            plan.warnings.push(format!("others may read {path}, secrets included; `chmod 600` it"));
        }
    }
    plan
}

impl McpPlan {
    fn consider(&mut self, server: &McpServer, from: Participant, to: &Side) {
        let route = Route { name: server.name.clone(), from, to: to.participant };
        let present = to.servers.iter().map(|other| (&other.name, other.transport.as_ref().ok()));
        let planned = self.additions.iter().filter(|addition| addition.route.to == to.participant);
        let planned = planned.map(|addition| (&addition.route.name, Some(&addition.transport)));
        let taken: Vec<_> = present.chain(planned).collect();
        match verdict(server, to, &taken) {
            Ok(Some(transport)) => self.additions.push(Addition {
                route,
                file: to.file.path.clone(),
                server: Masked::of(transport),
                left_out: server.left_out.clone(),
                written: false,
                transport: transport.clone(),
            }),
            Ok(None) if self.shared.contains(&server.name) => {}
            Ok(None) => self.shared.push(route.name),
            Err(reason) => self.skipped.push(Skipped { route, reason }),
        }
    }
}

/// `Ok(Some)` is what to add, `Ok(None)` means that the target has the server already, and `Err`
/// says why it is skipped. `taken` has the servers that the target has, or is planned to get.
fn verdict<'a>(
    server: &'a McpServer,
    Side { participant: to, config, .. }: &Side,
    taken: &[(&String, Option<&Transport>)],
) -> Result<Option<&'a Transport>, String> {
    let transport = server.transport.as_ref().map_err(String::clone);
    if let Some((_, theirs)) = taken.iter().find(|(name, _)| **name == server.name) {
        return if *theirs == Some(transport?) {
            Ok(None)
        } else {
            Err(format!("{to} has a server of that name with different settings"))
        };
    }
    if let Some(restriction) = &server.restriction {
        return Err(restriction.clone());
    }
    let transport = transport?;
    if let Some((name, _)) = taken.iter().find(|(_, theirs)| *theirs == Some(transport)) {
        return Err(format!("{to} has the same server as {name:?}"));
    }
    config.objection(&server.name, transport).map_or(Ok(Some(transport)), Err)
}
