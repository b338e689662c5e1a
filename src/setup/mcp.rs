//! Copies the MCP servers that the user has everywhere in one harness to the others.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};

use super::masking::Masked;
use crate::harness::{HarnessRef, McpServer, Transport};
use crate::host::Host;
use crate::platform::private;
use crate::platform::user_file::UserFile;

/// A running harness rewrites its file now and then.
const ATTEMPTS: usize = 3;

/// It holds secrets, but serializes none.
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
    #[serde(serialize_with = "by_name")]
    pub from: HarnessRef,
    #[serde(serialize_with = "by_name")]
    pub to: HarnessRef,
}

fn by_name<S: Serializer>(harness: &HarnessRef, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(harness.name())
}

struct Side {
    harness: HarnessRef,
    file: UserFile,
    servers: Vec<McpServer>,
}

/// Reads only.
pub fn plan_mcp(host: &Host) -> Result<McpPlan> {
    Ok(plan(&read_sides(host)?))
}

/// Writes the plan's additions into the files as they are now, and marks them as written. One
/// that a fresh plan would not make in the same way stays unwritten.
pub fn apply_mcp(host: &Host, approved: &mut McpPlan) -> Result<()> {
    host.harnesses().into_iter().try_for_each(|harness| add_to(host, harness, approved))
}

fn add_to(host: &Host, harness: HarnessRef, approved: &mut McpPlan) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let sides = read_sides(host)?;
        let fresh = plan(&sides).additions;
        let still_holds = |addition: &&mut Addition| {
            // It may now come from a harness that has only just been given it.
            let is_alike = |now: &Addition| {
                (&now.route.name, now.route.to) == (&addition.route.name, addition.route.to)
                    && now.transport == addition.transport
            };
            addition.route.to == harness && fresh.iter().any(is_alike)
        };
        let due: Vec<&mut Addition> = approved.additions.iter_mut().filter(still_holds).collect();
        let side = sides.iter().find(|side| side.harness == harness && !due.is_empty());
        let Some(Side { file, .. }) = side else { return Ok(()) };
        let text = due.iter().try_fold(file.text().to_owned(), |text, addition| {
            harness.mcp_config().with_server(file, &text, &addition.route.name, &addition.transport)
        })?;
        file.path.parent().map(private::create_folder).transpose()?;
        if file.replace(&text, 0o600)? {
            due.into_iter().for_each(|addition| addition.written = true);
            return Ok(());
        }
    }
    let path = harness.mcp_config().path(&host.env);
    bail!("{} keeps changing; quit {harness} and try again", path.display())
}

fn read_sides(host: &Host) -> Result<Vec<Side>> {
    let read = |harness: HarnessRef| {
        let file = UserFile::read(&harness.mcp_config().path(&host.env))?;
        Ok(Side { harness, servers: harness.mcp_config().servers(&host.env, &file)?, file })
    };
    host.harnesses().into_iter().map(read).collect()
}

fn plan(sides: &[Side]) -> McpPlan {
    let mut plan = McpPlan::default();
    for to in sides {
        for from in sides.iter().filter(|from| from.harness != to.harness) {
            from.servers.iter().for_each(|server| plan.consider(server, from.harness, to));
        }
        let gains_values = plan
            .additions
            .iter()
            .any(|addition| addition.route.to == to.harness && addition.server.hides_anything());
        if gains_values && to.file.path.metadata().is_ok_and(|file| file.mode() & 0o044 != 0) {
            let path = to.file.path.display();
            plan.warnings.push(format!("others may read {path}, secrets included; `chmod 600` it"));
        }
    }
    plan
}

impl McpPlan {
    fn consider(&mut self, server: &McpServer, from: HarnessRef, to: &Side) {
        let route = Route { name: server.name.clone(), from, to: to.harness };
        let present = to.servers.iter().map(|other| (&other.name, other.transport.as_ref().ok()));
        let planned = self.additions.iter().filter(|addition| addition.route.to == to.harness);
        let planned = planned.map(|addition| (&addition.route.name, Some(&addition.transport)));
        let taken: Vec<_> = present.chain(planned).collect();
        match verdict(server, to.harness, &taken) {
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

/// What to add, nothing if it is there already, or why not.
fn verdict<'a>(
    server: &'a McpServer,
    to: HarnessRef,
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
    server.restriction.clone().map_or(Ok(()), Err)?;
    let transport = transport?;
    if let Some((name, _)) = taken.iter().find(|(_, theirs)| *theirs == Some(transport)) {
        return Err(format!("{to} has the same server as {name:?}"));
    }
    to.mcp_config().objection(&server.name, transport).map_or(Ok(Some(transport)), Err)
}
