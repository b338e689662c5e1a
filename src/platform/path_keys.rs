//! Paths in JSON, for `#[serde(with)]`. A path need not be UTF-8, so it is percent-encoded.
//!
//! This module is for a map whose keys are paths, [`one`] for a single path, and [`several`] for a
//! collection.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const ENCODED: &AsciiSet = &CONTROLS.add(b'%');

fn encode(path: &Path) -> String {
    percent_encode(path.as_os_str().as_bytes(), ENCODED).to_string()
}

fn decode(text: &str) -> PathBuf {
    OsString::from_vec(percent_decode_str(text).collect()).into()
}

pub fn serialize<T: Serialize, S: Serializer>(
    map: &BTreeMap<PathBuf, T>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(map.iter().map(|(path, value)| (encode(path), value)))
}

pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<PathBuf, T>, D::Error> {
    let map = BTreeMap::<String, T>::deserialize(input)?;
    Ok(map.into_iter().map(|(text, value)| (decode(&text), value)).collect())
}

pub mod one {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&encode(path))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        Ok(decode(&String::deserialize(input)?))
    }
}

pub mod several {
    use super::*;

    pub fn serialize<'a, S: Serializer>(
        paths: impl IntoIterator<Item = &'a PathBuf>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        out.collect_seq(paths.into_iter().map(|path| encode(path)))
    }

    pub fn deserialize<'de, C: FromIterator<PathBuf>, D: Deserializer<'de>>(
        input: D,
    ) -> Result<C, D::Error> {
        Ok(Vec::<String>::deserialize(input)?.iter().map(|text| decode(text)).collect())
    }
}
