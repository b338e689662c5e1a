//! What follows a conversation beside its turns: a restriction, its folder and its title.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::conversation::Key;
use crate::harness::options;
use crate::harness::{Native, Program};
use crate::platform::environment::Environment;

/// A mode in which the model is to change no files.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Restriction {
    Plan,
    ReadOnly,
}

/// How a transcript says that its harness works from here on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkingState {
    Mode(Option<Restriction>),
    Folder(PathBuf),
}

/// How the record of a [`WorkingState`] is known again, in a rescan or in a fork's copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StateRecord {
    /// By an id that survives a fork.
    Named(Key),
    /// By its place: what it says, and which record of the same kind came before it. `writer` is the
    /// native session that it names, which tells apart two forks that go on from the same place.
    Unnamed { writer: Option<Key> },
}

impl StateRecord {
    /// The record's key in the ledger. `before` is that of the last mode, or of the last folder.
    pub fn key(self, state: &WorkingState, before: Option<Key>) -> Key {
        let identity = match self {
            Self::Named(id) => id,
            Self::Unnamed { writer } => {
                let before = before.unwrap_or(Key::of("before the first state"));
                writer.map_or(before, |writer| before.part(writer))
            }
        };
        identity.part(match state {
            WorkingState::Mode(Some(restriction)) => format!("mode {restriction}"),
            WorkingState::Mode(None) => "mode unrestricted".to_owned(),
            WorkingState::Folder(folder) => format!("folder {}", folder.display()),
        })
    }
}

/// Carries a [`Restriction`] into a harness. In each method, `own` is the restriction that the
/// native session was left with.
pub trait Modes {
    /// The restriction that the user's arguments ask for. A transcript may record it only with the
    /// first prompt.
    fn asked_for(&self, args: &[String]) -> Option<Restriction>;

    /// Has the launch open in a mode that changes no files.
    fn restrict(&self, program: &mut Program, own: Option<Restriction>) -> Result<()>;

    /// Has the launch open as the user's own settings say, and never with more than those allow.
    fn lift(&self, program: &mut Program, native: &Native, own: Restriction) -> Result<()>;

    /// The tool with which the model asks the user to approve its plan, in the middle of a turn.
    /// `None` if the harness asks only after the turn.
    fn plan_approval_tool(&self) -> Option<&'static str> {
        None
    }

    /// The options by which arguments can ask for plan mode, each of which takes one value.
    fn plan_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// Removes any request for plan mode from the arguments, once the user has approved the plan.
    fn drop_plan_request(&self, args: &mut Vec<String>) {
        if self.asked_for(args) == Some(Restriction::Plan) {
            options::remove_pairs(args, self.plan_options());
        }
    }

    /// Notes in the native session that its interface is about to open unrestricted. A harness needs
    /// this if it would otherwise not record the user's return to the mode that it last saved.
    fn record_lift(&self, _native: &Native) -> Result<()> {
        Ok(())
    }

    /// Keeps one launch out of plan mode, where the user's arguments or settings would start it there.
    fn avoid_plan_mode(&self, program: &mut Program) {
        self.drop_plan_request(&mut program.args);
    }

    /// What the user presses or types in the harness to lift the restriction.
    fn way_out(&self) -> &'static str;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Title {
    pub text: String,
    pub source: TitleSource,
}

/// A native session's title.
pub struct ShownTitle {
    pub title: Title,
    /// The id of the record that gave it, if each renaming writes one. Another id shows a renaming
    /// that has left the text as it was.
    pub record: Option<Key>,
}

impl From<Title> for ShownTitle {
    fn from(title: Title) -> Self {
        Self { title, record: None }
    }
}

/// Who chose a title. A later variant wins over an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TitleSource {
    FirstPrompt,
    Model,
    User,
}

/// The title in a harness's picker.
pub trait Titles {
    /// The session's title, unless that is only a placeholder. `before` is the title that was read
    /// last.
    fn read(&self, env: &Environment, native: &Native, before: Option<&str>) -> Option<ShownTitle>;

    /// Whether `title` should be written: the picker would show it for this native session, and
    /// would not come up with it by itself.
    fn wants(&self, _native: &Native, _title: &Title) -> bool {
        true
    }

    /// Called only while the harness does not have the native session open.
    fn write(&self, program: &Program, native: &Native, title: &Title) -> Result<()>;
}

impl Title {
    /// A title from a harness that does not record who chose it. The harness's model only names a
    /// session that has no title, so a title that replaces `before` is the user's.
    pub(in crate::harness) fn following(before: Option<&str>, text: String) -> Self {
        let source = if before.is_some() { TitleSource::User } else { TitleSource::Model };
        Self { text, source }
    }
}
