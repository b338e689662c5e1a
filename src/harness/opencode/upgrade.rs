//! A session that version 2 has copied from version 1's tables. It does that once, so either
//! version may have turns that the other lacks. Both are read, and neither is written to.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::{database, transcript, v2};
use crate::harness::{
    Change, DAMAGED_POSITION, Decoded, Delivery, End, Native, Opened, Transcript, Turn, Written,
};
use crate::problem::Problem;

/// Holds version 2's position within version 1's.
const LATER: &str = "v2";
const COPIED: &str = "opencode 2 has copied it";

pub fn open(native: &Native, saved: Option<&str>) -> Result<Opened> {
    let first = |saved| transcript::SessionRows::open(native, saved);
    Ok(match database::versions_with(native) {
        [true, false] => Box::new(first(saved)?),
        [false, false] if database::schema_of(native).sessions == database::SCHEMA.sessions => {
            Box::new(first(saved)?)
        }
        [false, _] => Box::new(v2::SessionRows::open(native, saved)?),
        [true, true] => {
            let fields = saved
                .map(serde_json::from_str::<Map<_, _>>)
                .transpose()
                .context(DAMAGED_POSITION)?;
            let later = fields.and_then(|it| it.get(LATER).map(Value::to_string));
            Box::new(Copied {
                first: first(saved)?,
                second: v2::SessionRows::open(native, later.as_deref())?,
            })
        }
    })
}

struct Copied {
    first: transcript::SessionRows,
    second: v2::SessionRows,
}

impl Transcript for Copied {
    fn change(&self) -> Result<Change> {
        match self.first.change()? {
            Change::None => self.second.change(),
            change => Ok(change),
        }
    }

    fn read(&mut self, out: &mut Vec<Decoded>) -> Result<bool> {
        if self.first.change()? != Change::None && self.first.read(out)? {
            return Ok(true);
        }
        self.second.read(out)
    }

    fn extent(&self) -> (u64, u64) {
        let (first, second) = (self.first.extent(), self.second.extent());
        (first.0 + second.0, first.1 + second.1)
    }

    fn read_torn_tail(&mut self, _out: &mut Vec<Decoded>) -> Result<()> {
        Ok(())
    }

    fn close_calls(&mut self, out: &mut Vec<Decoded>) {
        self.first.close_calls(out);
        self.second.close_calls(out);
    }

    fn turn(&self) -> &Turn {
        self.second.turn()
    }

    fn end(&self) -> End {
        End { obstacle: Some(COPIED), ..self.second.end() }
    }

    fn can_rewind_to(&self, _anchor: &str) -> bool {
        false
    }

    /// For an append that was cut short before the copy.
    fn encode(&self, delivery: &Delivery) -> Result<Vec<u8>> {
        self.first.encode(delivery)
    }

    fn append(
        &mut self,
        _: &[u8],
        _: bool,
        _: &mut dyn FnMut(Vec<Decoded>) -> Result<()>,
    ) -> Result<()> {
        bail!(Problem::busy(format!("{COPIED} meanwhile")).advise("try again"))
    }

    fn written(&self, bytes: &[u8]) -> Result<Written> {
        self.first.written(bytes)
    }

    fn save(&self) -> Result<String> {
        let mut fields: Map<String, Value> = serde_json::from_str(&self.first.save()?)?;
        fields.insert(LATER.to_owned(), serde_json::from_str(&self.second.save()?)?);
        Ok(serde_json::to_string(&fields)?)
    }
}
