//! Cuts an export into its JSON objects, however a tool such as `jq` has laid them out: one a line,
//! indented, or as one list.
//!
//! A record is measured before it is parsed. Its parsed form may take fifty times the room of its
//! text, so a length alone would not bound the memory.

use crate::problem::Problem;
use std::io::BufRead;

use anyhow::{Result, bail, ensure};

const LONGEST_RECORD: usize = 128 << 20;
/// The most that the parsed values of one record may take. That is more than any decoder lets into
/// the journal.
const MOST_VALUE_BYTES: usize = 256 << 20;
/// About what a parsed value takes, and what a list or an object takes beyond that.
const VALUE_BYTES: usize = 100;
const CONTAINER_BYTES: usize = 400;

pub struct Record {
    /// The number of its first line.
    pub line: u64,
    pub json: Vec<u8>,
}

pub struct Records<R> {
    reader: R,
    line: u64,
}

#[derive(Default)]
struct Scan {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    value_bytes: usize,
}

impl Scan {
    /// Says whether the byte ends the record.
    fn take(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            b'\\' if self.is_in_string => self.is_escaped = true,
            _ if self.is_in_string => {}
            b',' => self.value_bytes += VALUE_BYTES,
            b'{' | b'[' => {
                self.depth += 1;
                self.value_bytes += CONTAINER_BYTES;
            }
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        self.depth == 0
    }
}

impl<R: BufRead> Records<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, line: 1 }
    }

    /// Goes to the next `{`, and says whether there is one.
    fn skip_to_record(&mut self) -> Result<bool> {
        const BETWEEN_RECORDS: &[u8] = "\u{feff} \t\r[,]".as_bytes();
        loop {
            match self.reader.fill_buf()?.first() {
                None => return Ok(false),
                Some(b'{') => return Ok(true),
                Some(b'\n') => self.line += 1,
                Some(byte) if BETWEEN_RECORDS.contains(byte) => {}
                Some(_) => bail!("line {} is damaged", self.line),
            }
            self.reader.consume(1);
        }
    }

    fn read_record(&mut self) -> Result<Option<Record>> {
        if !self.skip_to_record()? {
            return Ok(None);
        }
        let line = self.line;
        let mut json = Vec::new();
        let mut scan = Scan::default();
        while scan.depth > 0 || json.is_empty() {
            let buffer = self.reader.fill_buf()?;
            ensure!(
                !buffer.is_empty(),
                Problem::damaged(format!("line {line} is damaged or cut short"))
                    .advise("copy the file again")
            );
            let end = buffer.iter().position(|&byte| scan.take(byte));
            let length = end.map_or(buffer.len(), |last| last + 1);
            ensure!(
                json.len() + length <= LONGEST_RECORD,
                "line {line} is damaged, or longer than 128 MiB"
            );
            ensure!(
                scan.value_bytes <= MOST_VALUE_BYTES,
                Problem::invalid(format!(
                    "line {line} has more values than any that tandem exports"
                ))
                .advise("shorten its lists")
            );
            json.extend_from_slice(&buffer[..length]);
            self.reader.consume(length);
        }
        self.line += memchr::memchr_iter(b'\n', &json).count() as u64;
        Ok(Some(Record { line, json }))
    }
}

impl<R: BufRead> Iterator for Records<R> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_record().transpose()
    }
}
