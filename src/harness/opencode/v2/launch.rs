//! The commands that open a session, on a server of their own. The shared daemon would ignore
//! this launch's settings, and go on with a turn after the interface has gone.

use anyhow::{Context, Result};
use serde_json::json;

use super::permissions;
use crate::harness::opencode::server::{Client, Server, TIMEOUT};
use crate::harness::opencode::{confinement, database, monitor};
use crate::harness::{DRIVE, Launch, Launched, Native, Program, calls, options};
use crate::platform::environment::{Environment, own_program};

/// tandem's own option, for the command that drives a turn.
pub const OPTION: &str = "--tandem-v2";
const MODEL: [&str; 2] = ["-m", "--model"];
const AGENT: &str = "--agent";

pub fn launch(
    program: &Program,
    mut env: Environment,
    native: &Native,
    launch: Launch,
) -> Result<Launched> {
    let mut args = program.args.clone();
    if launch.is_one_turn {
        let agent = options::values(&args, &[AGENT]).pop();
        let agent = agent
            .or_else(|| database::look_up(&native.path, &native.id)?.agent)
            .unwrap_or("build".to_owned());
        permissions::limit(&mut env, &agent, confinement::access_in(&args).is_some())?;
        let mut command = env.command(own_program().context("cannot find tandem's own program")?);
        command
            .args([DRIVE, "opencode", "--"])
            .arg(&program.path)
            .args([&native.id, OPTION])
            .args(args);
        command.arg(format!("{AGENT}={agent}"));
        return Ok(Launched { command, start_monitors: None });
    }
    let server = Server::start_second(env.command(&program.path))?;
    choose(&server.client, &native.id, &args)?;
    let own_prompt = options::values(&args, &["--prompt"]).pop();
    options::remove(&mut args, &[MODEL[0], MODEL[1], AGENT, "--prompt", "--standalone"]);
    let mut command = env.command(&program.path);
    server.client.connect(&mut command);
    command.args(["--session", &native.id]).args(args);
    let prompt = launch.prompt.or(own_prompt.as_deref());
    let message =
        prompt.map(|text| (format!("/api/session/{}/prompt", native.id), json!({ "text": text })));
    let start_monitors =
        monitor::start(server.client.clone(), native.clone(), message, Some(server));
    Ok(Launched { command, start_monitors: Some(start_monitors) })
}

/// Its interface has no options for these, so they are set in the session.
pub fn choose(client: &Client, id: &str, args: &[String]) -> Result<()> {
    let agent = options::values(args, &[AGENT]).pop().map(|agent| ("agent", json!(agent)));
    let model = options::values(args, &MODEL).pop().map(|name| {
        let (name, variant) =
            name.split_once('#').map_or((&*name, None), |(name, it)| (name, Some(it)));
        let (provider, model) = name.split_once('/').unwrap_or((name, ""));
        (
            "model",
            calls::without_nulls(
                json!({ "providerID": provider, "id": model, "variant": variant }),
            ),
        )
    });
    agent.into_iter().chain(model).try_for_each(|(what, value)| {
        let chosen = client.post(
            &format!("/api/session/{id}/{what}"),
            &json!({ what: value }),
            Some(TIMEOUT),
        );
        chosen.map(drop).with_context(|| format!("opencode did not take the {what} {value}"))
    })
}
