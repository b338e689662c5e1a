//! Holds one headless turn to an [`Access`]. tandem's rules go into that launch's configuration,
//! since a session would keep them, and the turn starts only if opencode shows that they come last.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::fetching;
use super::rules::{Action, OUTSIDE, Rule, Rules};
use crate::harness::Access;
use crate::problem::Problem;

/// The ending ` *` matches nothing more, but makes a new key; a known one would keep its place.
const EDITS: &str = "edit *";
/// `*_*` denies these too, but only a refused request can tell the model what to do instead.
const OUTSIDE_PATHS: &str = "external_directory *";
/// A subagent would have tools of its own. `*_*` is every tool of an MCP server.
const DENIED: [&str; 3] = ["bash *", "task *", "*_* *"];

/// tandem's own option, for the command that drives the turn.
pub fn option(access: Access) -> &'static str {
    match access {
        Access::Read => "--tandem-read",
        Access::Edit => "--tandem-edit",
    }
}

pub fn access_in(args: &[String]) -> Option<Access> {
    let is_given = |access: &Access| args.iter().any(|arg| arg == option(*access));
    [Access::Read, Access::Edit].into_iter().find(is_given)
}

/// Every edit is asked about, so that tandem can judge it.
fn own_rules(access: Access) -> Vec<(String, Action)> {
    let edits = if access == Access::Edit { Action::Ask } else { Action::Deny };
    let mut rules = Vec::from(DENIED.map(|name| (name.to_owned(), Action::Deny)));
    rules.push((EDITS.to_owned(), edits));
    rules.push((OUTSIDE_PATHS.to_owned(), Action::Ask));
    // To allow this would overrule a denial of the user's. A request is judged by the user's rules.
    rules.push((format!("{} *", fetching::TOOL), Action::Ask));
    rules
}

pub fn settings(access: Access, agent: &str) -> Value {
    let rules: Value = own_rules(access).into_iter().map(|(name, it)| (name, json!(it))).collect();
    json!({
        // It is merged over `agent`, whose rules come after the general ones.
        "mode": { agent: { "permission": rules } },
        // One refusal takes all open requests with it, and would end the turn.
        "experimental": { "continue_loop_on_deny": true },
        // These run the project's code, which an edit may just have changed.
        "formatter": false,
        "lsp": false,
    })
}

/// The rules without tandem's, or an error if any of them could overrule those.
pub fn users_rules(access: Access, Rules(mut rules): Rules) -> Result<Rules> {
    let own = own_rules(access);
    let is_own =
        |rule: &Rule| rule.pattern == "*" && own.contains(&(rule.permission.clone(), rule.action));
    ensure!(
        own.iter().all(|(name, _)| rules.iter().any(|it| it.permission == *name && is_own(it))),
        Problem::refused(
            "opencode has dropped the rules that confine this turn, so it was not started"
        )
        .advise("look for a plugin or managed configuration that replaces permissions")
    );
    // opencode always ends with the folder where it keeps long outputs.
    let is_for_outputs =
        |rule: &Rule| rule.permission == OUTSIDE && rule.pattern.ends_with("/tool-output/*");
    let is_harmless =
        |rule: &Rule| is_own(rule) || rule.action == Action::Deny || is_for_outputs(rule);
    if let Some(rule) = rules.iter().skip_while(|it| !is_own(it)).find(|it| !is_harmless(it)) {
        bail!(
            Problem::refused(format!(
                "opencode's rule for `{}` comes after those that confine this turn, so it was not \
             started",
                rule.permission
            ))
            .advise("look for it in managed configuration, a plugin or the session")
        );
    }
    rules.retain(|rule| !is_own(rule));
    Ok(Rules(rules))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_starts_only_if_nothing_overrules_its_confinement() {
        let own = ["bash *,*,deny", "task *,*,deny", "*_* *,*,deny", "edit *,*,deny"];
        let own =
            [&own[..], &["external_directory *,*,ask", "tandem_fetch_result *,*,ask"]].concat();
        let check = |access, own: &[&str], later: &[&str]| {
            let rules = Rules::of(&[&["*,*,allow"], own, later].concat());
            users_rules(access, rules).ok().map(|rules| rules.0.len())
        };
        let harmless = ["read,*,deny", "external_directory,/data/tool-output/*,allow"];
        assert_eq!(check(Access::Read, &own, &harmless), Some(3));
        assert_eq!(check(Access::Read, &own[1..], &[]), None);
        assert_eq!(check(Access::Edit, &own, &[]), None);
        for later in ["bash,ls,allow", "*,*,ask", "edit,*,allow", "external_directory,*,allow"] {
            assert_eq!(check(Access::Read, &own, &[later]), None, "{later}");
        }
    }
}
