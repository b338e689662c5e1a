//! Holds a headless turn to reading, and tells what a caller may do. The last rule that matches
//! decides.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::opencode::rules::Action;
use crate::harness::opencode::server::{Client, POLL, TIMEOUT};
use crate::harness::opencode::{config, fetching, rules};
use crate::platform::environment::Environment;
use crate::problem::Problem;

const READING: [&str; 3] = ["read", "glob", "grep"];
const MCP_TOOLS: &str = "*_*";
const DENIED: [&str; 5] = ["edit", "shell", "subagent", "execute", MCP_TOOLS];

fn rule(action: &str, resource: &str, effect: &str) -> Value {
    json!({ "action": action, "resource": resource, "effect": effect })
}

/// For a turn with nobody there to answer a question.
pub fn limit(env: &mut Environment, agent: &str, is_confined: bool) -> Result<()> {
    let denied = DENIED.into_iter().filter(|_| is_confined).chain(["question"]);
    let mut rules = Vec::from_iter(denied.map(|action| rule(action, "*", "deny")));
    if is_confined {
        // To allow it would overrule a denial of the user's. [`may_fetch`] judges each request.
        rules.push(rule(fetching::TOOL, "*", "ask"));
    }
    config::add(env, json!({ "agents": { agent: { "permissions": rules } } }))?;
    if !is_confined {
        return Ok(());
    }
    let mut allowed = Vec::from(READING);
    if !fetching::has_policy_against(&config::merged(env)) {
        allowed.push(fetching::TOOL);
    }
    // These also refuse the tools that tandem does not know of.
    let mut policies = vec![rule("tool.use", "*", "deny")];
    policies.extend(allowed.iter().map(|tool| rule("tool.use", &format!("{tool}:*"), "allow")));
    config::add(env, json!({ "policies": policies }))
}

/// Whether the user's rules, which come before those of [`limit`], let a confined turn fetch a stubbed
/// result.
pub fn may_fetch(client: &Client, folder: &Path, session: &str) -> Result<bool> {
    let all = rules_of(client, folder, session)?;
    let own = all.iter().rposition(|it| it["action"] == MCP_TOOLS).unwrap_or(all.len());
    let name_in = |rule: &Value| rule["action"].as_str().unwrap_or("*").to_owned();
    let deciding = all[..own].iter().rfind(|it| rules::matches(&name_in(it), fetching::TOOL));
    let Some(deciding) = deciding else { return Ok(true) };
    let action = Action::deserialize(&deciding["effect"]).unwrap_or(Action::Deny);
    Ok(fetching::is_approved(&name_in(deciding), action))
}

/// Those of a turn: its agent's, and then its session's.
fn rules_of(client: &Client, folder: &Path, session: &str) -> Result<Vec<Value>> {
    let session = client.get(&format!("/api/session/{session}"), TIMEOUT)?["data"].take();
    let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let (agent, folder) =
        (encoded(session["agent"].as_str().unwrap_or("build")), encoded(&folder.to_string_lossy()));
    let agent =
        client.get(&format!("/api/agent/{agent}?location%5Bdirectory%5D={folder}"), TIMEOUT)?;
    let own = agent["data"]["permissions"]
        .as_array()
        .context("opencode lists its permissions in a form that tandem does not know")?;
    Ok(own.iter().chain(session["permissions"].as_array().into_iter().flatten()).cloned().collect())
}

/// Whether every use of `action` comes to `effect`.
fn always(rules: &[Value], action: &str, effect: &str) -> bool {
    let about = rules
        .iter()
        .rev()
        .filter(|it| rules::matches(it["action"].as_str().unwrap_or("*"), action));
    let mut deciding = about.skip_while(|it| it["effect"] == effect && it["resource"] != "*");
    deciding.next().is_some_and(|it| it["effect"] == effect)
}

/// Its rules and its MCP servers come with its plugins, which it lists only once all have loaded.
pub fn wait_for_plugins(client: &Client) -> Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    while client.get("/api/plugin", TIMEOUT)?["data"][0].is_null() {
        ensure!(Instant::now() < deadline, "opencode does not finish loading its plugins");
        std::thread::sleep(POLL / 4);
    }
    Ok(())
}

pub fn ensure_confined(client: &Client, folder: &Path, session: &str) -> Result<()> {
    wait_for_plugins(client)?;
    let rules = rules_of(client, folder, session)?;
    ensure!(
        DENIED.iter().all(|action| always(&rules, action, "deny")),
        Problem::refused(
            "opencode has overruled the rules that confine this turn, so it was not started"
        )
        .advise("look for a plugin or managed configuration that sets permissions")
    );
    Ok(())
}

/// A call does not name its session, so every turn that is going on counts.
pub fn may_edit(client: &Client, folder: &Path) -> Result<bool> {
    let active = client.statuses()?;
    let mut sessions = active.as_object().context("opencode lists no sessions")?.keys().peekable();
    let is_any = sessions.peek().is_some();
    sessions.try_fold(is_any, |so_far, id| {
        Ok(so_far && always(&rules_of(client, folder, id)?, "edit", "allow"))
    })
}
