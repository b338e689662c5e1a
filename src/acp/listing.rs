//! `session/list`: the user's sessions in which something has been said.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::Setting;
use crate::platform::resolved;
use crate::query::{self, Listed};
use crate::store::SessionKind;

const PAGE: usize = 100;

pub fn page(setting: &Setting, params: &Value) -> Result<Value> {
    let client = setting.client()?;
    let folder = params["cwd"].as_str().map(|cwd| resolved(Path::new(cwd)));
    let mut listed = Vec::new();
    for session in query::list(&client, usize::MAX)? {
        let is_here = folder.as_ref().is_none_or(|it| *it == session.cwd || *it == session.folder);
        if is_here
            && session.kind == SessionKind::User
            && client.store().turn_count(&session.id)? > 0
        {
            listed.push(session);
        }
    }
    let start: usize = params["cursor"].as_str().and_then(|it| it.parse().ok()).unwrap_or(0);
    let end = start.saturating_add(PAGE);
    let describe = |session: &Listed| {
        json!({ "sessionId": session.id, "cwd": session.cwd, "title": session.title,
                "updatedAt": session.last_used_at })
    };
    let sessions = Vec::from_iter(listed.iter().skip(start).take(PAGE).map(describe));
    Ok(json!({ "sessions": sessions, "nextCursor": (end < listed.len()).then(|| end.to_string()) }))
}
