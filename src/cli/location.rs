//! `tandem where`.

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::options::Format;
use super::output;
use super::views::field;
use crate::query::Page;
use crate::session::Client;
use crate::team::location::{self, Detail, Item, Kind, Location, Query, Scope};

/// A longer value pushes only its own row out of line.
const WIDEST_COLUMN: usize = 60;

#[derive(Args)]
pub struct WhereArgs {
    /// The tmux server: a socket's path, or a name as for `tmux -L` [default: the configured one,
    /// or else this pane's, or else tmux's default]
    #[arg(long)]
    server: Option<String>,
    /// List these instead
    #[arg(long, value_name = "KIND")]
    list: Option<Kind>,
    /// How much to say of each
    #[arg(long, requires = "list", default_value = "summary")]
    detail: Detail,
    /// Whether to keep to the session that this runs in
    #[arg(long, requires = "list", default_value = "all")]
    scope: Scope,
    /// Only the one that this runs in, or with `false` only the others
    #[arg(long, requires = "list", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    is_caller: Option<bool>,
    /// Skip this many
    #[arg(long, requires = "list", value_name = "N", default_value_t = 0)]
    offset: usize,
    /// List only this many, and at most 200 [default: 50]
    #[arg(long, requires = "list", value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    format: Format,
}

pub fn run(client: &Client, args: WhereArgs) -> Result<()> {
    let WhereArgs { server, list, detail, scope, is_caller, offset, limit, format } = args;
    let Some(kind) = list else {
        let here = location::locate(client.env(), &client.config().team, server.as_deref())?;
        return if format.json { output::json(&here) } else { print_place(&here) };
    };
    let query = Query { server, detail, scope, is_caller, offset, limit };
    let page = location::list(client, kind, &query)?;
    if format.json { output::json(&page) } else { print_page(&page) }
}

fn print_place(here: &Location) -> Result<()> {
    let status = cell(&serde_json::to_value(here.status)?);
    field("status", &format!("{status}: {}", here.explanation))?;
    let places = [
        ("pane", here.pane.as_ref().map(|pane| (&pane.id, Some(&pane.title)))),
        ("window", here.window.as_ref().map(|window| (&window.id, window.name.as_ref()))),
        ("tmux session", here.tmux_session.as_ref().map(|tmux| (&tmux.id, tmux.name.as_ref()))),
    ];
    for (label, place) in places {
        match place {
            Some((id, Some(name))) => field(label, &format!("{id} ({})", one_line(name)))?,
            Some((id, None)) => field(label, id)?,
            None => {}
        }
    }
    if let Some(server) = &here.server {
        field("server", &one_line(&server.to_string_lossy()))?;
    }
    if here.server.as_ref() != Some(&here.selected_server) {
        field("selected", &one_line(&here.selected_server.to_string_lossy()))?;
    }
    field("session", &one_line(here.tandem_session.as_deref().unwrap_or("none")))
}

/// A table, with `*` before the caller's own row.
fn print_page(page: &Page<Item>) -> Result<()> {
    if let Some(first) = page.items.first() {
        let mut rows = vec![(' ', first.fields.keys().cloned().collect::<Vec<_>>())];
        rows.extend(page.items.iter().map(|item| {
            (if item.is_caller { '*' } else { ' ' }, item.fields.values().map(cell).collect())
        }));
        let width = |column: usize| {
            let cells = rows.iter().filter_map(|(_, cells)| cells.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN)
        };
        let widths: Vec<usize> = (0..first.fields.len()).map(width).collect();
        for (mark, cells) in &rows {
            let padded = cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
            output::line(format!("{mark} {}", padded.collect::<Vec<_>>().join("  ").trim_end()))?;
        }
    }
    let shown = page.items.len();
    if page.truncated {
        let next = page.offset + shown;
        output::say(&format!("{shown} of {}; --offset {next} lists the next", page.total));
    } else if shown == 0 {
        output::say(&format!("nothing to list; there are {} in all", page.total));
    }
    Ok(())
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => one_line(text),
        other => other.to_string(),
    }
}

fn one_line(text: &str) -> String {
    text.replace(['\n', '\r', '\t'], " ")
}
