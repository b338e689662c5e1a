//! What the opencode that started tandem's server may do itself.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use rusqlite::params;

use super::database;
use super::rules::{Action, EDIT, Rules};
use super::server::{Client, Server};
use crate::harness::consulting::SERVER_NAME;
use crate::harness::{Caller, processes};
use crate::platform::environment::Environment;

/// A call does not name its session, so every turn that is going on in this folder counts.
pub fn may_edit(env: &Environment, caller: &Caller) -> Result<bool> {
    let parent = processes::describe(std::os::unix::process::parent_id());
    let parent = parent.context("the caller has gone")?;
    if let Some(client) = Client::of_running(&parent.args, env).filter(|it| it.is_second) {
        return super::v2::permissions::may_edit(&client, &env.cwd);
    }
    let turns = turns_since(env, parent.started)?;
    // A general rule that allows edits overrules this agent's own, but not what the user means.
    if turns.is_empty() || turns.iter().any(|(agent, _)| agent == "plan") {
        return Ok(false);
    }
    let all_may_edit = |client: &Client| {
        turns.iter().try_fold(true, |so_far, (agent, session)| {
            Ok(so_far && lets_edit(&Rules::fetch(client, &env.cwd, agent, session)?, caller))
        })
    };
    if let Some(client) = Client::of_running(&parent.args, env) {
        return all_may_edit(&client);
    }
    // Without tandem it opens no port, but a second one reads the same configuration.
    let program = parent.args.first().context("the caller has no name")?;
    let name = Path::new(program).file_name().unwrap_or_default();
    ensure!(name.to_string_lossy().contains("opencode"), "{program} is not opencode");
    all_may_edit(&Server::start(env.command(program), &parent.args)?.client)
}

/// Another harness cannot follow rules for single paths, so the strictest counts for all.
fn lets_edit(rules: &Rules, caller: &Caller) -> bool {
    let tools = format!("{SERVER_NAME}_");
    let has_consent = rules
        .deciding(&format!("{tools}{}", caller.tool), "*")
        .is_some_and(|rule| rule.action == Action::Ask || rule.permission.starts_with(&tools));
    match rules.strictest(EDIT) {
        Action::Allow => true,
        Action::Ask => has_consent || caller.is_approved,
        Action::Deny => false,
    }
}

/// The agent and the session of each reply that has begun since then, and not ended.
fn turns_since(env: &Environment, start: SystemTime) -> Result<Vec<(String, String)>> {
    let since = i64::try_from(start.duration_since(UNIX_EPOCH)?.as_millis())?;
    let turns = database::read(&database::path(env), |database| {
        let mut query = database.prepare(
            "SELECT DISTINCT data ->> 'agent', session.id
             FROM session CROSS JOIN message ON session_id = session.id
             WHERE directory = ? AND message.time_created >= ? AND json_valid(data)
               AND data ->> 'role' = 'assistant' AND data ->> '$.time.completed' IS NULL",
        )?;
        let folder = env.cwd.to_string_lossy();
        let turns = query.query_map(params![folder, since], |row| row.try_into())?;
        Ok(turns.collect::<rusqlite::Result<_>>()?)
    });
    Ok(turns?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_that_need_a_question_are_passed_on_only_with_consent() {
        for (lines, is_approved, expected) in [
            (&[][..], false, true),
            (&["edit,*,ask"], false, false),
            (&["edit,src/*,ask"], false, false),
            (&["edit,*,ask"], true, true),
            (&["*,*,ask"], false, true),
            (&["edit,*,ask", "tandem_ask_claude,*,ask"], false, true),
            (&["edit,*,ask", "tandem_ask_codex,*,ask"], false, false),
            (&["edit,*,ask", "tandem_*,*,allow"], false, true),
            (&["tandem_*,*,ask", "*,*,allow", "edit,*,ask"], false, false),
            (&["edit,*.env,deny", "tandem_*,*,ask"], true, false),
        ] {
            let (client, tool) = ("opencode".into(), "ask_claude".into());
            let caller = Caller { client, meta: serde_json::Map::new(), tool, is_approved };
            let rules = Rules::of(&[&["*,*,allow"], lines].concat());
            assert_eq!(lets_edit(&rules, &caller), expected, "{lines:?}");
        }
    }
}
