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

/// `own` is the mode that the native session was left in.
pub trait Modes {
    /// By the user's arguments. A transcript may say so only with the first prompt.
    fn asked_for(&self, args: &[String]) -> Option<Restriction>;

    /// Has the launch open in a mode that changes no files.
    fn restrict(&self, program: &mut Program, own: Option<Restriction>) -> Result<()>;

    /// Has it open as the user's own settings say, and never with more than those allow.
    fn lift(&self, program: &mut Program, native: &Native, own: Restriction) -> Result<()>;

    /// What the user presses or types in it to lift the restriction.
    fn way_out(&self) -> &'static str;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Title {
    pub text: String,
    pub source: TitleSource,
}

/// A later one wins over an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TitleSource {
    FirstPrompt,
    Model,
    User,
}

/// The title in a harness's picker.
pub trait Titles {
    /// `before` is the one that was last read. A placeholder is none.
    fn read(&self, env: &Environment, native: &Native, before: Option<&str>) -> Option<Title>;

    /// Whether its picker would show it for this native session, and needs it to.
    fn wants(&self, _native: &Native, _title: &Title) -> bool {
        true
    }

    /// The harness is not in the native session.
    fn write(&self, program: &Program, native: &Native, title: &Title) -> Result<()>;
}

impl Title {
    /// For a harness that does not record who chose it. Its model only names what has no name.
    pub(in crate::harness) fn following(before: Option<&str>, text: String) -> Self {
        Self { text, source: before.map_or(TitleSource::Model, |_| TitleSource::User) }
    }
}
