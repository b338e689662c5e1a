//! `rename`, `move`, `export` and `forget`.

use std::io::{BufWriter, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use super::context::Commands;
use super::options::Format;
use super::output::{self, counted};
use super::views;
use crate::problem::Problem;
use crate::session;
use crate::store::Session;

#[derive(Args)]
pub struct ExportArgs {
    /// The file to make [default: stdout, or tandem-ID.jsonl if that is a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave credentials in it as they are
    #[arg(long)]
    keep_credentials: bool,
    #[command(flatten)]
    format: Format,
}

impl Commands {
    pub fn rename(&self, named: Option<&str>, name: &str, format: Format) -> Result<()> {
        let session = self.session_to_change(named)?;
        views::trouble(&session::rename(&self.client.engine, &session, name)?);
        if format.json {
            self.status(&session, format)
        } else {
            output::line(format!("{} is named {name}", session.id))
        }
    }

    /// The session that `move` means. It is often one whose project is gone, which no folder finds.
    fn session_to_move(&self, named: Option<&str>, folder: &Path) -> Result<Session> {
        let lost = session::without_folder(&self.client)?;
        let is_chosen = self.is_chosen(named);
        let target = self.client.env().cwd.join(folder).canonicalize().ok();
        // A session that is in the target folder already cannot be meant.
        let found =
            self.find(named)?.filter(|it| is_chosen || Some(it.folder()) != target.as_deref());
        match (found, lost.first()) {
            (None, Some(last)) => {
                let all = Vec::from_iter(
                    lost.iter().map(|it| format!("{} in {}", it.id, it.cwd.display())),
                );
                ensure!(
                    lost.iter().all(|it| it.cwd == last.cwd),
                    Problem::invalid("several projects are gone")
                        .advise(format!("choose with --session: {}", all.join(", ")))
                );
                Ok(last.clone())
            }
            (Some(here), Some(last)) if !is_chosen && here.folder().is_dir() => {
                anyhow::bail!(
                    Problem::invalid(format!(
                        "that could mean {}, which is here, or {}, whose folder is gone",
                        here.id, last.id
                    ))
                    .advise("choose with --session")
                )
            }
            _ => self.session_to_change(named),
        }
    }

    pub fn move_to(&self, named: Option<&str>, folder: &Path, format: Format) -> Result<()> {
        let session = self.session_to_move(named, folder)?;
        views::trouble(&session::move_to(&self.client.engine, &session, folder)?);
        if format.json {
            return self.status(&session, format);
        }
        output::line(format!(
            "{} goes on in {}",
            session.id,
            self.client.store().session(&session.id)?.cwd.display()
        ))
    }

    pub fn export(&self, named: Option<&str>, args: &ExportArgs) -> Result<()> {
        let client = &self.client;
        let session = self.session_to_show(named)?;
        let masks = !args.keep_credentials;
        self.warn_of_unread(&session);
        let wants_file = args.format.json || std::io::stdout().is_terminal();
        let default = wants_file.then(|| format!("tandem-{}.jsonl", session.id).into());
        let tell_of_masks = |masked| {
            if masked > 0 {
                output::say(&format!(
                    "masked {}; --keep-credentials leaves them in",
                    counted(masked, "credential")
                ));
            }
        };
        let Some(given) = args.output.clone().filter(|it| it != Path::new("-")).or(default) else {
            let masked =
                session::export(client, &session, masks, BufWriter::new(std::io::stdout()))?;
            tell_of_masks(masked);
            return Ok(());
        };
        let cannot = || format!("cannot make {}; choose another file with -o", given.display());
        let path = client.env().cwd.join(&given);
        let draft =
            tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).with_context(cannot)?;
        let masked = session::export(client, &session, masks, BufWriter::new(&draft))?;
        draft.persist_noclobber(&path).map_err(|it| it.error).with_context(cannot)?;
        tell_of_masks(masked);
        if args.format.json {
            return output::json(
                &json!({ "id": session.id, "file": path.to_string_lossy(), "masked": masked }),
            );
        }
        output::line(path.display().to_string())
    }

    pub fn forget(&self, id: &str) -> Result<()> {
        let session = self.session(Some(id))?;
        let natives = session::natives(self.client.store(), &session)?;
        for place in session::forget(self.client.installation(), &session)? {
            output::warn(&format!(
                "{} may still hold some of it; remove that yourself",
                place.display()
            ));
        }
        output::line(format!("forgot {}; its native sessions are untouched", session.id))?;
        natives.iter().try_for_each(|(participant, native)| {
            output::line(format!(
                "  {participant} still has it as {}, in {}",
                native.id,
                native.path.display()
            ))
        })
    }
}
