//! `search`, and the ways into a session that `resume` and `continue` have.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use inquire::{InquireError, Select};
use jiff::Timestamp;
use owo_colors::Style;

use super::commands::Next;
use super::context::Commands;
use super::options::Format;
use super::{output, views};
use crate::config::Handover;
use crate::conversation::{fold, headline};
use crate::problem::Problem;
use crate::query;
use crate::query::Hit;
use crate::run;
use crate::run::Latest;
use crate::session::control::{Front, Running};
use crate::session::{self, Route, Source};
use crate::store::Session;
use crate::terminal::printable;

fn age(at: Timestamp) -> String {
    match Timestamp::now().duration_since(at).as_mins().max(0) {
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

fn describe(hit: &Hit, home: &Path) -> String {
    let project =
        hit.project.strip_prefix(home).map_or(hit.project.clone(), |it| Path::new("~").join(it));
    let name = hit
        .name
        .as_ref()
        .filter(|it| **it != hit.title)
        .map(|it| format!("[{it}] "))
        .unwrap_or_default();
    format!(
        "{name}{}  {}  {}  {}",
        headline(&hit.title, 50),
        project.display(),
        hit.harness,
        age(hit.last_used_at)
    )
}

fn ask_if_moved(old: &Path, here: &Path) -> Result<bool> {
    output::confirm(&format!(
        "{} is gone. Has that project moved to {}?",
        old.display(),
        here.display()
    ))
}

impl Commands {
    pub fn search(&self, words: &[String], format: Format) -> Result<Next> {
        let typed = words.join(" ");
        let mut hits = Vec::new();
        ensure!(!typed.trim().is_empty(), "give the words to look for");
        query::search(&self.client, &typed, output::warn, |hit| {
            if !format.json {
                output::labelled(
                    &hit.id,
                    Style::new().bold(),
                    &format!("  {}", describe(&hit, &self.client.env().home)),
                )?;
                output::line(format!("    {}", hit.line))?;
            }
            hits.push(hit);
            Ok(())
        })?;
        if format.json {
            output::json(&hits)?;
        } else if hits.is_empty() {
            output::say("no conversation has all of those words");
        } else if output::is_interactive()
            && let Some(id) = self.pick(&hits)?
        {
            return Ok(Next::Enter(self.resume(Some(&id), None)?, Vec::new()));
        } else {
            output::say("to go on with one: tandem resume ID");
        }
        Ok(Next::Done(0))
    }

    fn pick(&self, hits: &[Hit]) -> Result<Option<String>> {
        let row =
            |hit| printable(&describe(hit, &self.client.env().home)).replace(['\n', '\t'], " ");
        // inquire's scorer wants the typed words in their order, so each word is scored alone. Among
        // equal scores, the earlier hit wins.
        let score = |typed: &str, row: &String, text: &str, at| {
            let typed = fold(typed);
            let text = fold(text);
            let each =
                typed.split_whitespace().map(|word| Select::DEFAULT_SCORER(word, row, &text, at));
            each.sum::<Option<i64>>().map(|sum| sum * hits.len() as i64 - at as i64)
        };
        let picker = Select::new("resume which?", hits.iter().map(row).collect())
            .with_help_message("type to narrow; esc leaves")
            .with_scorer(&score)
            .with_page_size(12);
        match picker.raw_prompt() {
            Err(InquireError::OperationCanceled | InquireError::OperationInterrupted) => Ok(None),
            chosen => Ok(Some(hits[chosen?.index].id.clone())),
        }
    }

    pub fn pick_any(&self) -> Result<Option<String>> {
        ensure!(
            output::is_interactive(),
            Problem::missing("the picker needs a terminal")
                .advise("`tandem search WORDS` prints ids")
        );
        let mut all = Vec::new();
        query::search(&self.client, "", output::warn, |hit| {
            all.push(hit);
            Ok(())
        })?;
        ensure!(
            !all.is_empty(),
            Problem::missing("there is no conversation yet").advise("`tandem` starts one")
        );
        self.pick(&all)
    }

    /// The session to enter, with its project found again if it has moved. `word` may be a native
    /// id too.
    pub fn resume(&self, word: Option<&str>, active: Option<&str>) -> Result<Session> {
        let client = &self.client;
        let here = &client.env().cwd;
        let session = self.session_to_resume(word)?;
        if !session.folder().is_dir() && output::is_interactive() {
            ensure!(
                ask_if_moved(&session.cwd, here)?,
                Problem::refused("nothing was moved").advise(format!(
                    "run `tandem move --session {} FOLDER` with its new folder",
                    session.id
                ))
            );
            views::trouble(&session::move_to(&client.engine, &session, here)?);
        }
        if let Some(to) = client.store().participant_if_named(active)? {
            session::switch(client, &client.store().session(&session.id)?, Some(to), None)?;
        }
        client.store().session(&session.id)
    }

    fn session_to_resume(&self, word: Option<&str>) -> Result<Session> {
        let client = &self.client;
        let here = &client.env().cwd;
        match (self.find(word), word) {
            (Err(_), Some(id)) if let Some(session) = session::return_to_earlier(client, id)? => {
                Ok(session)
            }
            (Err(_), Some(id))
                if let Some(folder) = session::folder_of_native(&client.engine, id) =>
            {
                ensure!(
                    folder.is_dir() || (output::is_interactive() && ask_if_moved(&folder, here)?),
                    Problem::missing(format!("{} is gone", folder.display())).advise(format!(
                        "run `tandem import {id}` in the folder where the work goes on"
                    ))
                );
                self.adopt(Source::Named(id))
            }
            (Ok(None), _)
                if let Some(last) = session::without_folder(client)?.into_iter().next() =>
            {
                Ok(last)
            }
            // The session found belongs to a folder further up. The current folder may be a renamed
            // project inside that one, with a session of its own.
            (Ok(Some(enclosing)), None)
                if self.chosen.is_none()
                    && enclosing.folder() != here
                    && output::is_interactive()
                    && let Some(lost) = session::without_folder(client)?
                        .into_iter()
                        .find(|it| it.cwd.parent() == here.parent())
                    && ask_if_moved(&lost.cwd, here)? =>
            {
                views::trouble(&session::move_to(&client.engine, &lost, here)?);
                client.store().session(&lost.id)
            }
            _ => self.session(word),
        }
    }

    /// Imports a native session on the way into it.
    pub fn adopt(&self, source: Source) -> Result<Session> {
        self.check_roster()?;
        let (session, report) = session::import(&self.client, source, None)?;
        views::deliveries(&report);
        views::problems(&report);
        Ok(session)
    }

    /// `tandem continue`.
    pub fn continue_task(
        &self,
        named: Option<&str>,
        to: Option<&str>,
        handover: Option<Handover>,
    ) -> Result<Next> {
        let client = &self.client;
        let latest = if self.is_chosen(named) {
            self.find(named)?.map(Latest::Paired)
        } else {
            run::latest_task(client)?
        };
        let session = match latest {
            Some(Latest::Paired(session)) => session,
            Some(Latest::Unpaired(id)) => self.adopt(Source::Named(&id))?,
            None => bail!(
                Problem::missing("no harness has a conversation in this folder")
                    .advise("`tandem search WORDS` finds one elsewhere")
            ),
        };
        session::ask_to_let_go(client.installation(), &session, "");
        if Running::editor_of(client.installation(), &session).is_some() {
            bail!(
                Problem::busy("this session is open in an editor, which is at work")
                    .advise("wait for its turn to end, or use `/switch` there")
            );
        }
        if Running::of(client.installation(), &session)
            .is_some_and(|it| it.front() == Front::Terminal)
        {
            bail!(
                Problem::busy("this session is open in another terminal")
                    .advise("its key goes on from a limit, as `tandem switch` does")
            );
        }
        crate::sync::catch_up_journal(&client.engine, &session.id);
        let is_named = to.is_some();
        let (to, prompt, task) = run::handover(
            client,
            &client.store().session(&session.id)?,
            client.store().participant_if_named(to)?,
        )?;
        output::say(&format!("{to} takes up: {task} (session {})", session.id));
        session::switch_along(client, &session, Route::to(vec![to])?, is_named, handover)?;
        let session = client.store().session(&session.id)?;
        if output::is_interactive() {
            Ok(Next::Continue(session, prompt))
        } else {
            self.take_turn(&session, to, &prompt, Format { json: false })
        }
    }
}
