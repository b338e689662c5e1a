//! What follows a conversation beside its turns: a restriction, its folder and its title.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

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

    /// What the user presses or types in the harness to lift the restriction.
    fn way_out(&self) -> &'static str;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Title {
    pub text: String,
    pub source: TitleSource,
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
    fn read(&self, env: &Environment, native: &Native, before: Option<&str>) -> Option<Title>;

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
