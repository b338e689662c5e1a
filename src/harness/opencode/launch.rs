//! The commands that open a session.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::server::Client;
use super::{config, confinement, database, lending, monitor, server, v2};
use crate::harness::{DRIVE, Launch, Launched, Native, Program, options};
use crate::platform::environment::{Environment, own_program};

/// Each would wait for a person. The `*` makes a new rule, which comes last and wins.
const NEED_A_PERSON: [&str; 3] = ["question*", "plan_enter*", "plan_exit*"];

/// The session stays in the database where it was made.
pub fn environment_for(program: &Program, native: &Native) -> Environment {
    let mut env = program.env.clone();
    if native.path != database::path(&env) {
        env.set("OPENCODE_DB", &native.path);
    }
    env
}

pub fn launch(program: &Program, native: &Native, launch: Launch) -> Result<Launched> {
    let mut env = environment_for(program, native);
    if super::is_second(program) {
        return v2::launch::launch(program, env, native, launch);
    }
    lending::arrange(&mut env, program, native)?;
    let mut args = program.args.clone();
    let own_prompt = options::values(&args, &["--prompt"]).pop();
    options::remove(&mut args, &["--prompt"]);
    // The server would take the default agent for a prompt that names none.
    let agent = options::values(&args, &["--agent"]).pop();
    let agent = agent.or_else(|| database::look_up(&native.path, &native.id)?.agent);
    let agent = agent.unwrap_or_else(|| "build".to_owned());
    let for_prompts = [args.clone(), vec![format!("--agent={agent}")]].concat();
    if launch.is_one_turn {
        let rules: Value = NEED_A_PERSON.into_iter().map(|name| (name, "deny")).collect();
        // An agent's rules come after the general ones.
        config::add(&mut env, json!({ "agent": { &agent: { "permission": rules } } }))?;
        if let Some(access) = confinement::access_in(&args) {
            config::add(&mut env, confinement::settings(access, &agent))?;
        }
        let mut command = env.command(own_program().context("cannot find tandem's own program")?);
        command
            .args([DRIVE, "opencode", "--"])
            .arg(&program.path)
            .arg(&native.id)
            .args(for_prompts);
        return Ok(Launched { command, start_monitors: None });
    }
    // That asks for any port, and tandem has to know which.
    if options::values(&args, &["--port"]) == ["0"] {
        options::remove_pairs(&mut args, &["--port"]);
    }
    let mut command = env.command(&program.path);
    command.args(["--session", &native.id]).args(&args);
    let client = Client::arrange(&mut command)?;
    let prompt = launch.prompt.or(own_prompt.as_deref());
    // `--prompt` would go to a new session.
    let message = prompt.map(|text| {
        let message = server::message(json!({ "type": "text", "text": text }), &for_prompts);
        (format!("/session/{}/prompt_async", native.id), message)
    });
    let start_monitors = monitor::start(client, native.clone(), message, None);
    Ok(Launched { command, start_monitors: Some(start_monitors) })
}
