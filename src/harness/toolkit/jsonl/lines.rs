//! Reads complete lines in bounded batches, and makes them valid text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use memchr::{memchr, memchr_iter, memmem, memrchr};

const BATCH_BYTES: u64 = 1 << 20;
/// Larger, because reading a batch of a compressed file means expanding everything before the
/// batch.
const COMPRESSED_BATCH_BYTES: u64 = 8 << 20;
/// A longer line is never held in memory.
pub const LINE_LIMIT: u64 = 128 << 20;

pub struct Line<'a> {
    pub offset: u64,
    pub length: u64,
    /// The line's bytes as they are stored. Empty for a line over [`LINE_LIMIT`].
    pub raw: &'a [u8],
    /// The line as valid Unicode, with no padding around it.
    pub text: Cow<'a, str>,
}

pub struct Batch {
    start: u64,
    /// Empty when the batch is one line over the limit.
    bytes: Vec<u8>,
    pub end: u64,
    /// No complete line follows.
    pub is_last: bool,
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

pub fn ends_in_newline(path: &Path) -> bool {
    let mut last = [0];
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)
    });
    read.is_ok() && last == *b"\n"
}

pub fn open_at(path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
    let mut file = File::open(path)?;
    if is_compressed(path) {
        let mut expanded = zstd::Decoder::new(file)?;
        io::copy(&mut expanded.by_ref().take(offset), &mut io::sink())?;
        return Ok(Box::new(expanded));
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(Box::new(file))
}

/// Gives `visit` the file in pieces of whole lines. Returns false if `visit` stopped before the
/// end.
pub fn skim(path: &Path, visit: crate::harness::Skimmer) -> anyhow::Result<bool> {
    const PIECE: u64 = 64 << 10;
    let mut file = BufReader::new(open_at(path, 0)?);
    let mut piece = Vec::with_capacity(2 * PIECE as usize);
    while file.by_ref().take(PIECE).read_to_end(&mut piece)? > 0 {
        file.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut piece)?;
        if !visit(&piece) {
            return Ok(false);
        }
        piece.clear();
    }
    Ok(true)
}

impl Batch {
    /// Reads complete lines between the offsets `start` and `limit`.
    pub fn read(path: &Path, start: u64, limit: u64) -> io::Result<Self> {
        let size = if is_compressed(path) { COMPRESSED_BATCH_BYTES } else { BATCH_BYTES };
        let mut file = open_at(path, start)?.take(limit.saturating_sub(start));
        let mut bytes = Vec::with_capacity(file.limit().min(size) as usize);
        let is_last = (file.by_ref().take(size).read_to_end(&mut bytes)? as u64) < size;
        let complete = memrchr(b'\n', &bytes).map_or(0, |newline| newline + 1);
        if complete > 0 || is_last {
            bytes.truncate(complete);
            return Ok(Self { start, bytes, end: start + complete as u64, is_last });
        }
        // One long line: measure the line before deciding to hold it in memory.
        let Some(rest) = distance_to_newline(file)? else {
            return Ok(Self { start, bytes: Vec::new(), end: start, is_last: true });
        };
        let length = size + rest;
        bytes = Vec::new();
        if length <= LINE_LIMIT {
            bytes.resize(length as usize, 0);
            open_at(path, start)?.read_exact(&mut bytes)?;
        }
        Ok(Self { start, bytes, end: start + length, is_last: false })
    }

    /// The lines that are not blank.
    pub fn lines(&self) -> Vec<Line<'_>> {
        if self.bytes.is_empty() && self.end > self.start {
            let length = self.end - self.start;
            return vec![Line { offset: self.start, length, raw: &[], text: Cow::Borrowed("") }];
        }
        split(&self.bytes, self.start)
    }
}

/// The complete lines that are not blank in `bytes`, which stand at `offset` in their file.
pub fn split(bytes: &[u8], offset: u64) -> Vec<Line<'_>> {
    let mut start = 0;
    let lines = memchr_iter(b'\n', bytes).map(|newline| {
        let line = Line::new(offset + start as u64, &bytes[start..newline]);
        start = newline + 1;
        line
    });
    lines.filter(|line| !line.text.is_empty()).collect()
}

fn distance_to_newline(file: impl Read) -> io::Result<Option<u64>> {
    let mut file = BufReader::with_capacity(1 << 20, file);
    let mut distance = 0;
    loop {
        let chunk = file.fill_buf()?;
        let length = chunk.len();
        match memchr(b'\n', chunk) {
            Some(newline) => return Ok(Some(distance + newline as u64 + 1)),
            None if length == 0 => return Ok(None),
            None => distance += length as u64,
        }
        file.consume(length);
    }
}

/// Calls `visit` with every complete line of a file, a batch at a time, until it returns false.
pub fn for_each_batch(path: &Path, mut visit: impl FnMut(&[Line]) -> bool) -> io::Result<()> {
    let mut offset = 0;
    loop {
        let batch = Batch::read(path, offset, u64::MAX)?;
        if !visit(&batch.lines()) || batch.is_last {
            return Ok(());
        }
        offset = batch.end;
    }
}

/// The first `count` complete lines that are not blank; fewer if the file cannot be read.
pub fn opening_lines(path: &Path, count: usize) -> Vec<String> {
    lines_from(path, 0, count)
}

pub fn line_at(path: &Path, offset: u64) -> Option<String> {
    lines_from(path, offset, 1).pop()
}

fn lines_from(path: &Path, offset: u64, count: usize) -> Vec<String> {
    let Ok(file) = open_at(path, offset) else { return Vec::new() };
    let mut file = BufReader::new(file.take(LINE_LIMIT));
    let lines = std::iter::from_fn(|| {
        let mut raw = Vec::new();
        file.read_until(b'\n', &mut raw).ok()?;
        Some(Line::new(0, raw.strip_suffix(b"\n")?).text.into_owned())
    });
    lines.filter(|line| !line.is_empty()).take(count).collect()
}

impl<'a> Line<'a> {
    pub fn new(offset: u64, raw: &'a [u8]) -> Self {
        let is_padding = |c: char| c.is_ascii_whitespace() || c == '\0' || c == '\u{feff}';
        let mut text = match simdutf8::basic::from_utf8(raw) {
            Ok(text) => Cow::Borrowed(text.trim_matches(is_padding)),
            Err(_) => Cow::Owned(String::from_utf8_lossy(raw).trim_matches(is_padding).to_owned()),
        };
        for escape in lone_surrogates(text.as_bytes()) {
            text.to_mut().replace_range(escape + 2..escape + 6, "fffd");
        }
        Self { offset, length: raw.len() as u64, raw, text }
    }
}

/// The offsets of `\uXXXX` escapes that are half of a surrogate pair, without the other half. JSON
/// allows those, but UTF-8 cannot hold them.
fn lone_surrogates(json: &[u8]) -> Vec<usize> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut lone = Vec::new();
    let mut paired_until = 0;
    for at in memmem::find_iter(json, b"\\u") {
        let is_escaped =
            || json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        match unit_at(at) {
            Some(0xd800..=0xdfff) if at < paired_until || is_escaped() => {}
            Some(0xd800..=0xdbff) if matches!(unit_at(at + 6), Some(0xdc00..=0xdfff)) => {
                paired_until = at + 12;
            }
            Some(0xd800..=0xdfff) => lone.push(at),
            _ => {}
        }
    }
    lone
}

/// The lines in the last `bytes` of a file, of which the first may be cut. Empty if the file is
/// unreadable.
pub fn last_lines(path: &Path, bytes: u64) -> Vec<String> {
    let start = path.metadata().map_or(0, |file| file.len().saturating_sub(bytes));
    let mut tail = Vec::new();
    let _ = open_at(path, start).and_then(|mut file| file.read_to_end(&mut tail));
    String::from_utf8_lossy(&tail).lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_become_valid_text() {
        let cases: [(&[u8], &str); 5] = [
            (br#""x\ud83d""#, r#""x\ufffd""#),
            (br#""\ud83d\ude00\ude00""#, r#""\ud83d\ude00\ufffd""#),
            (br#""\\ud83d""#, r#""\\ud83d""#),
            (b"\0\0\"a\xff\"\r", "\"a\u{fffd}\""),
            (b"\xef\xbb\xbf{}", "{}"),
        ];
        for (raw, expected) in cases {
            assert_eq!(Line::new(0, raw).text, expected);
        }
    }

    #[test]
    fn a_last_line_without_a_newline_is_left_unread() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let long = "x".repeat(BATCH_BYTES as usize + 9);
        std::fs::write(&file, format!("a\n\n{long}\nb\n{long}")).unwrap();
        let mut lengths = Vec::new();
        for_each_batch(file.path(), |lines| {
            lengths.extend(lines.iter().map(|line| line.text.len()));
            true
        })
        .unwrap();
        assert_eq!(lengths, [1, long.len(), 1]);
    }
}
