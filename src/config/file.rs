//! Reads `config.toml` one key at a time, so that a message can name its file, line and key.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use serde::de::{DeserializeOwned, IntoDeserializer};
use toml_edit::{Document, Item};

use crate::platform::user_file::line_at;

pub struct ConfigFile<'a> {
    document: Document<&'a str>,
    path: &'a Path,
    /// Every key that was asked for, which makes it a known one.
    asked: RefCell<Vec<Vec<String>>>,
    pub warnings: RefCell<Vec<String>>,
}

/// The likeliest of `choices` to be what was meant.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |choice: &&str| strsim::jaro_winkler(&word.to_lowercase(), choice);
    choices.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}

impl<'a> ConfigFile<'a> {
    pub fn parse(text: &'a str, path: &'a Path) -> Result<Self> {
        // The parser's own message quotes the line, which may hold a secret.
        let document = Document::parse(text).map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            anyhow!("{} is not valid TOML: line {line}: {}", path.display(), error.message())
        })?;
        Ok(Self { document, path, asked: RefCell::default(), warnings: RefCell::default() })
    }

    fn item(&self, key: &[&str]) -> Option<&Item> {
        key.iter().try_fold(self.document.as_item(), |table, name| table.get(name))
    }

    pub fn line(&self, key: &[&str]) -> Option<usize> {
        let (name, table) = key.split_last()?;
        let (name, _) = self.item(table)?.as_table_like()?.get_key_value(name)?;
        Some(line_at(self.document.raw(), name.span()?.start))
    }

    pub fn at(&self, key: &[&str]) -> String {
        format!("{}:{}: `{}`", self.path.display(), self.line(key).unwrap_or(1), key.join("."))
    }

    pub fn names_in(&self, key: &[&str]) -> Vec<&str> {
        let table = self.item(key).and_then(Item::as_table_like);
        table.into_iter().flat_map(|table| table.iter().map(|(name, _)| name)).collect()
    }

    /// Nothing under it is taken for a misspelling.
    pub fn accept(&self, key: &[&str]) {
        self.asked.borrow_mut().push(key.iter().map(|&name| name.to_owned()).collect());
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, key: &[&str]) -> Result<Option<T>> {
        let parse =
            |text: String| text.parse().map_err(|error| anyhow!("{}: {error}", self.at(key)));
        self.get(key)?.map(parse).transpose()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[&str]) -> Result<Option<T>> {
        self.accept(key);
        if let [table @ .., _] = key
            && self.item(table).is_some_and(|item| !item.is_table_like())
        {
            bail!("{}: expected a table, such as [{}]", self.at(table), table.join("."));
        }
        let Some(Ok(value)) = self.item(key).cloned().map(Item::into_value) else {
            return Ok(None);
        };
        T::deserialize(value.into_deserializer())
            .map(Some)
            .map_err(|error| anyhow!("{}: {}", self.at(key), error.message()))
    }

    /// For a table whose keys the user chooses.
    pub fn names_in_table(&self, table: &str) -> Result<Vec<&str>> {
        if self.item(&[table]).is_some_and(|item| !item.is_table_like()) {
            bail!("{}: expected a table, such as [{table}]", self.at(&[table]));
        }
        Ok(self.names_in(&[table]))
    }

    /// A message for each key under `table` that nobody has asked for.
    pub fn unknown_in(&self, table: &[&str]) -> Vec<String> {
        let asked = self.asked.borrow();
        let mut found = Vec::new();
        let starts =
            |known: &[String], key: &[&str]| known.len() >= key.len() && known[..key.len()] == *key;
        for name in self.names_in(table) {
            let key = [table, &[name]].concat();
            match asked.iter().filter(|known| starts(known, &key)).map(Vec::len).min() {
                Some(length) if length == key.len() => {}
                Some(_) => found.extend(self.unknown_in(&key)),
                None => {
                    let beside = asked.iter().filter(|known| starts(known, table));
                    let beside = beside.filter_map(|known| Some(known.get(table.len())?.as_str()));
                    let elsewhere =
                        asked.iter().find(|known| known.last().is_some_and(|it| it == name));
                    let advice = match elsewhere.map(|known| &known[..known.len() - 1]) {
                        Some([]) => "it belongs before the first table".to_owned(),
                        Some(home) => format!("it belongs under [{}]", home.join(".")),
                        None => {
                            format!("did you mean `{}`?", nearest(name, beside).unwrap_or_default())
                        }
                    };
                    found.push(format!("{} is no setting; {advice}", self.at(&key)));
                }
            }
        }
        found
    }

    /// The keys that are set, with their lines.
    pub fn lines(&self) -> Vec<(String, usize)> {
        let line = |key: &Vec<String>| {
            Some((key.join("."), self.line(&key.iter().map(String::as_str).collect::<Vec<_>>())?))
        };
        self.asked.borrow().iter().filter_map(line).collect()
    }
}
