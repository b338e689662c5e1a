//! `tandem quarantine`.

use anyhow::{Result, ensure};
use owo_colors::Style;
use serde_json::json;

use super::args::QuarantineAction;
use super::output::{self, counted, local_time};
use super::views;
use crate::problem::Problem;
use crate::session::Client;
use crate::store::{Quarantined, Session};
use crate::sync;
use crate::sync::Engine;

pub fn run(
    client: &Client,
    session: &Session,
    action: Option<QuarantineAction>,
    json: bool,
) -> Result<()> {
    sync::catch_up_journal(&client.engine, &session.id)
        .iter()
        .for_each(|problem| output::warn(problem));
    let mut records = client.store().quarantined(&session.id)?;
    match action.unwrap_or(QuarantineAction::List) {
        QuarantineAction::List if json => output::json(&records),
        QuarantineAction::List | QuarantineAction::Show { id: None }
            if records.is_empty() && !json =>
        {
            output::line("the quarantine is empty")
        }
        QuarantineAction::List => list(&records),
        QuarantineAction::Show { id } => {
            if let Some(id) = id {
                records.retain(|record| record.id == id);
                ensure!(
                    !records.is_empty(),
                    Problem::missing("there is no such record")
                        .advise("`tandem quarantine list` has their numbers")
                );
            }
            show(client, session, records, json)
        }
        QuarantineAction::Retry => retry(&client.engine, session, records.len() as u64, json),
    }
}

fn list(records: &[Quarantined]) -> Result<()> {
    for Quarantined { id, at, participant, turn, reason, .. } in records {
        let about = format!("  {}  {participant}, turn {turn}: {reason}", local_time(*at));
        output::labelled(&id.to_string(), Style::new().bold(), &about)?;
    }
    Ok(())
}

fn show(client: &Client, session: &Session, records: Vec<Quarantined>, json: bool) -> Result<()> {
    let mut shown = Vec::new();
    for record in records {
        let sealed = client.store().quarantined_bytes(session, &record)?;
        let bytes = sealed.map(|it| client.gate().bytes(it, client.reader)).transpose()?;
        if json {
            shown.push(
                json!({ "record": record, "raw": bytes.as_deref().map(String::from_utf8_lossy) }),
            );
        } else if let Some(bytes) = bytes {
            output::verbatim(&bytes)?;
        } else {
            let path = record.path.unwrap_or_default();
            let offset = record.offset.unwrap_or_default();
            output::line(format!(
                "too big to copy: {} bytes from byte {offset} of {path}",
                record.length
            ))?;
        }
    }
    if json { output::json(&shown) } else { Ok(()) }
}

fn retry(engine: &Engine, session: &Session, count_before: u64, json: bool) -> Result<()> {
    views::problems(&sync::retry_quarantine(engine, session)?.complete()?);
    let remaining = engine.store().quarantine_count(&session.id)?;
    let translated = count_before.saturating_sub(remaining);
    if json {
        return output::json(&json!({ "translated": translated, "remaining": remaining }));
    }
    output::line(format!(
        "{} translated, {remaining} still in quarantine",
        counted(translated, "record")
    ))
}
