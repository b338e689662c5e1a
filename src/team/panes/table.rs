//! Reads listings whose values may hold any character.

use crate::problem::Problem;
use anyhow::{Result, anyhow};

/// Comes before every value in a listing. It is random, so that no value contains it, and made of
/// characters that no version of tmux escapes.
pub struct Separator(String);

impl Separator {
    pub fn new() -> Self {
        Self(format!("<{}>", uuid::Uuid::new_v4().simple()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// One row. A last separator keeps the line end that follows out of the last value.
    pub fn row(&self, values: &[impl std::borrow::Borrow<str>]) -> String {
        format!("{0}{1}{0}", self.0, values.join(self.as_str()))
    }

    /// What was printed before the first row, and the rows.
    pub fn split<'a, const N: usize>(&self, text: &'a str) -> Result<(&'a str, Vec<[&'a str; N]>)> {
        let mut pieces = text.split(&self.0);
        let heading = pieces.next().unwrap_or_default().trim();
        let pieces: Vec<&str> = pieces.collect();
        let rows = pieces.chunks(N + 1).map(|row| match row.split_last() {
            Some((_line_end, values)) => values.try_into().ok(),
            None => None,
        });
        let rows = rows.collect::<Option<_>>();
        Ok((
            heading,
            rows.ok_or_else(|| {
                anyhow!(Problem::failed("the list of panes was cut short").advise("try again"))
            })?,
        ))
    }
}
