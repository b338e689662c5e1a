//! What `--json` prints: one document, which has `error` whenever the command has failed.
//!
//! A command may fail after it has handed its report over, so the report is printed only at its end.

use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use clap::CommandFactory;
use serde_json::{Value, json};

use super::args::Cli;
use super::output;
use crate::run::Stated;

static REPORT: Mutex<Option<Value>> = Mutex::new(None);

pub fn set_report(report: Value) {
    *REPORT.lock().unwrap_or_else(PoisonError::into_inner) = Some(report);
}

/// Whether the command line asks for JSON, also if it is wrong otherwise.
pub fn is_wanted(words: &[OsString]) -> bool {
    let Ok(matches) = Cli::command().try_get_matches_from(words) else {
        return words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    };
    let mut commands = std::iter::successors(Some(&matches), |it| Some(it.subcommand()?.1));
    commands.any(|command| matches!(command.try_get_one::<bool>("json"), Ok(Some(true))))
}

/// Prints the report, if there is one, with the failure in it. An `error` that it has already stays.
pub fn print(failure: Option<Stated>) -> Result<()> {
    let mut report = REPORT.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let Some(failure) = failure {
        let mut fields = match report {
            Some(Value::Object(fields)) => fields,
            _ => Default::default(),
        };
        fields.entry("error").or_insert(json!(failure));
        report = Some(fields.into());
    }
    report.map_or(Ok(()), output::document)
}
