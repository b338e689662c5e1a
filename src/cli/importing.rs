//! `tandem import`.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::commands::Next;
use super::context::Commands;
use super::options::Format;
use super::output::{self, local_time};
use super::views;
use crate::problem::Problem;
use crate::session::{self, Candidate, Source};

impl Commands {
    pub fn import(&self, source: Option<&str>, name: Option<&str>, format: Format) -> Result<Next> {
        self.check_all()?;
        let source = match source {
            Some(word) => Source::Named(word),
            None => Source::Chosen(Box::new(pick(
                session::candidates(&self.client, &self.client.env().cwd)?,
                !format.json && output::is_interactive(),
            )?)),
        };
        let (session, report) = session::import(&self.client, source, name)?;
        views::deliveries(&report);
        let report = report.complete_for(session.active);
        views::problems(
            &report.with_context(|| format!("imported as {}, but not synced", session.id))?,
        );
        self.introduce(session, format)
    }
}

/// Asks which native session is meant. Without asking, the first is taken.
fn pick(mut candidates: Vec<Candidate>, may_ask: bool) -> Result<Candidate> {
    ensure!(
        !candidates.is_empty(),
        Problem::missing("this folder has no native session")
            .advise("name one by its id or its file")
    );
    if candidates.len() == 1 || !may_ask {
        return Ok(candidates.remove(0));
    }
    for (index, Candidate { stored, modified, title }) in candidates.iter().enumerate() {
        let participant = stored.participant;
        let time = local_time(Timestamp::try_from(*modified).unwrap_or_default());
        output::say(&format!("{:>3}  {time}  {participant:<8}  {title}", index + 1));
    }
    loop {
        let Some(answer) = output::ask("import which? [1] ")? else {
            bail!("nothing was imported")
        };
        match if answer.is_empty() { Ok(1) } else { answer.parse::<usize>() } {
            Ok(number) if (1..=candidates.len()).contains(&number) => {
                return Ok(candidates.remove(number - 1));
            }
            _ => output::say(&format!("type a number from 1 to {}", candidates.len())),
        }
    }
}
