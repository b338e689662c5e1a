//! Pages of tandem's sessions, and of tmux's servers, sessions, windows and panes.

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::caller::locate;
use crate::installation::Installation;
use crate::query::{self, Page};
use crate::session::Client;
use crate::team::panes::tmux::{Row, Server, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Kind {
    TandemSessions,
    Servers,
    TmuxSessions,
    Windows,
    Panes,
}

impl Kind {
    fn summary_fields(self) -> &'static [&'static str] {
        match self {
            Self::TandemSessions => &["id", "name", "active", "cwd"],
            Self::Servers => &["socket", "state"],
            Self::TmuxSessions => &["id", "name"],
            Self::Windows => &["id", "session_id", "name"],
            Self::Panes => &["id", "window_id", "session_id", "title", "tandem_session"],
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    #[default]
    Summary,
    Full,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    All,
    CallerSession,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Query {
    /// The tmux server: a socket's path, or a name as for `tmux -L`.
    pub server: Option<String>,
    pub detail: Detail,
    /// `caller_session` keeps to the caller's session, and fails if that is unknown.
    pub scope: Scope,
    /// Only the caller's own item if true, and only the others if false.
    pub is_caller: Option<bool>,
    pub offset: usize,
    /// 50 by default, and at most 200.
    pub limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Item {
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    pub is_caller: bool,
}

pub fn list(client: &Client, kind: Kind, query: &Query) -> Result<Page<Item>> {
    let mut page = match kind {
        Kind::TandemSessions => tandem_sessions(client, query),
        Kind::Servers => servers(client.installation(), query),
        Kind::TmuxSessions => on_server(
            client.installation(),
            query,
            |row| [&row.session.id],
            |row| json!(row.session),
        ),
        Kind::Windows => on_server(
            client.installation(),
            query,
            |row| [&row.session.id, &row.window.id],
            |row| json!(row.window),
        ),
        Kind::Panes => on_server(
            client.installation(),
            query,
            |row| [&row.session.id, &row.pane.id],
            pane_fields,
        ),
    }?;
    if query.detail == Detail::Summary {
        for item in &mut page.items {
            item.fields.retain(|name, _| kind.summary_fields().contains(&name.as_str()));
        }
    }
    Ok(page)
}

/// Only the items on the page are described, since describing a server means calling it.
fn page<T>(
    mut all: Vec<T>,
    query: &Query,
    is_caller: impl Fn(&T) -> bool,
    describe: impl Fn(&T) -> Result<Value>,
) -> Result<Page<Item>> {
    all.retain(|one| query.is_caller.is_none_or(|wanted| is_caller(one) == wanted));
    Page::of(all, query.offset, query.limit).try_map(|one| {
        Ok(Item { fields: serde_json::from_value(describe(&one)?)?, is_caller: is_caller(&one) })
    })
}

fn unknown_caller(reason: &str) -> String {
    format!("the scope is caller_session, but {reason}; ask for the scope `all` instead")
}

fn tandem_sessions(client: &Client, query: &Query) -> Result<Page<Item>> {
    let named = match client.env().get("TANDEM_SESSION") {
        Some(word) => Some(word.to_string_lossy().into_owned()),
        None => {
            locate(client.env(), &client.config().team, query.server.as_deref())?.tandem_session
        }
    };
    // The variable may hold a name, or a session that has since been forgotten.
    let called = named.map(|word| client.store().sessions_called(&word)).transpose()?;
    let caller = match called.as_deref() {
        Some([only]) => Some(only.id.as_str()),
        _ => None,
    };
    let mut sessions = query::list(client, usize::MAX)?;
    if query.scope == Scope::CallerSession {
        let id = caller.with_context(|| unknown_caller("this is in no known tandem session"))?;
        sessions.retain(|session| session.id == id);
    }
    let describe = |session: &query::Listed| Ok(serde_json::to_value(session)?);
    page(sessions, query, |session| Some(session.id.as_str()) == caller, describe)
}

fn servers(installation: &Installation, query: &Query) -> Result<Page<Item>> {
    let env = &installation.env;
    let config = &installation.config.team;
    let explicit = query.server.as_deref();
    let here = locate(env, config, explicit)?;
    let caller = if here.pane.is_some() { here.server.as_ref() } else { None };
    let mut servers = Server::all(env, config, explicit)?;
    if query.scope == Scope::CallerSession {
        let socket = caller.with_context(|| unknown_caller(here.explanation))?;
        servers.retain(|server| server.socket == *socket);
    }
    page(
        servers,
        query,
        |server| Some(&server.socket) == caller,
        |server| Ok(server_fields(server)),
    )
}

/// A page of the selected server's sessions, windows or panes. tmux lists a row for each pane, and
/// rows with the same `key` count as one item.
fn on_server<const N: usize>(
    installation: &Installation,
    query: &Query,
    key: fn(&Row) -> [&String; N],
    describe: fn(&Row) -> Value,
) -> Result<Page<Item>> {
    let env = &installation.env;
    let config = &installation.config.team;
    let explicit = query.server.as_deref();
    let snapshot = Server::select(env, config, explicit)?.snapshot()?;
    let caller = snapshot.as_ref().and_then(Snapshot::caller);
    let mut rows: Vec<&Row> = snapshot.iter().flat_map(|snapshot| &snapshot.rows).collect();
    if query.scope == Scope::CallerSession {
        let Some(caller) = caller else {
            bail!(unknown_caller(locate(env, config, explicit)?.explanation));
        };
        rows.retain(|row| row.session.id == caller.session.id);
    }
    rows.dedup_by(|a, b| key(a) == key(b));
    page(rows, query, |row| caller.map(key) == Some(key(row)), |row| Ok(describe(row)))
}

/// An error becomes a field, so that one server that does not answer cannot hide the others.
fn server_fields(server: &Server) -> Value {
    let (state, snapshot, problem) = match server.snapshot() {
        Ok(Some(snapshot)) => ("running", Some(snapshot), None),
        Ok(None) => ("dead", None, None),
        Err(error) => ("unreachable", None, Some(format!("{error:#}"))),
    };
    let sessions =
        |snapshot: &Snapshot| snapshot.rows.chunk_by(|a, b| a.session.id == b.session.id).count();
    json!({
        "socket": server.socket.to_string_lossy(),
        "state": state,
        "pid": snapshot.as_ref().map(|snapshot| snapshot.pid),
        "sessions": snapshot.as_ref().map(sessions),
        "problem": problem,
    })
}

fn pane_fields(Row { session, pane, process, .. }: &Row) -> Value {
    let marker = pane.marker.as_ref();
    json!({
        "id": pane.id,
        "window_id": pane.window_id,
        "session_id": session.id,
        "title": pane.title,
        "tandem_session": marker.map(|marker| &marker.session),
        "project": marker.map(|marker| marker.project.to_string_lossy()),
        "columns": pane.columns,
        "rows": pane.rows,
        "pid": process.pid,
        "command": process.command,
        "cwd": process.cwd,
        "has_exited": process.has_exited,
    })
}
