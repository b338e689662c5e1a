//! A native session that is an append-only file of JSON lines.
//!
//! [`JsonlTranscript`] does the file work of a [`Transcript`], so that a harness only supplies a
//! decoder and an encoder. The saved position is an offset, the file's status and a hash of the bytes
//! before the offset, which together tell a file that has grown from one that was rewritten. A last
//! line without its newline is *torn*: the harness may still be writing it, so it is left unread.

mod lines;
mod records;
mod value;

use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::conversation::Key;
use crate::harness::{
    Change, DAMAGED_POSITION, Decoded, Delivery, End, Native, Transcript, Turn, Written,
};
use crate::platform::private;
pub use lines::{
    LINE_LIMIT, Line, ends_in_newline, for_each_batch, is_compressed, last_lines, line_at,
    opening_lines, skim,
};
pub use records::{Origin, Parsed, parse_lines, values};
pub use value::{bounded_value, shallow_value, texts_in};

/// How many bytes before the read position are hashed.
const HASHED_TAIL_BYTES: u64 = 1024;
/// The room that is reserved for each step of a delivery before it is encoded.
const USUAL_STEP_BYTES: usize = 8 << 10;

/// One harness's decoder. It does no I/O, and is saved whole with the read position. The methods
/// other than `decode` answer for those of [`Transcript`].
pub trait Decode: Default + Send + Serialize + DeserializeOwned {
    fn decode(&mut self, lines: &[Line], out: &mut Vec<Decoded>);
    fn close_calls(&mut self, out: &mut Vec<Decoded>);
    fn turn(&self) -> &Turn;
    fn end(&self) -> End;
    fn can_rewind_to(&self, anchor: &str) -> bool;
}

/// The start of another file, which holds this session's earlier history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    pub path: PathBuf,
    pub length: u64,
}

/// Adds a delivery to `out`. The decoder has read the session with this id to its end.
type Encode<D> = fn(id: &str, &D, &Delivery, out: &mut Vec<u8>) -> Result<()>;
/// Finds the bases of a session's file, oldest first.
type FindBases = Box<dyn Fn(&Path) -> Result<Vec<Base>> + Send>;

pub struct JsonlTranscript<D> {
    native: Native,
    encode: Encode<D>,
    find_bases: FindBases,
    state: State<D>,
}

#[derive(Default, Serialize, Deserialize)]
struct State<D> {
    /// The bases still to read, oldest first; unknown until the file has a first line.
    bases: Option<Vec<Base>>,
    /// The read position, in the first of `bases` or else in the file itself.
    offset: u64,
    /// A hash of the bytes just before `offset`, which shows whether they have been rewritten.
    tail: Option<Key>,
    /// The file as it was before the last read.
    seen: Option<Stat>,
    /// The last read left no complete line unread.
    at_end: bool,
    #[serde(rename = "codec")]
    decoder: D,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stat {
    inode: u64,
    length: u64,
    /// Seconds and nanoseconds.
    modified: (i64, i64),
}

impl From<&Metadata> for Stat {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), length: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl<D: Decode> JsonlTranscript<D> {
    pub fn open(
        native: &Native,
        saved: Option<&str>,
        encode: Encode<D>,
        find_bases: FindBases,
    ) -> Result<Self> {
        let state = match saved {
            Some(saved) => serde_json::from_str(saved).context(DAMAGED_POSITION)?,
            None => State::default(),
        };
        Ok(Self { native: native.clone(), encode, find_bases, state })
    }

    pub fn with_decoder(mut self, prepare: impl FnOnce(&mut D)) -> Self {
        prepare(&mut self.state.decoder);
        self
    }

    fn path(&self) -> &Path {
        &self.native.path
    }

    fn cannot_read(&self) -> String {
        format!("cannot read {}", self.path().display())
    }

    fn metadata(&self) -> Result<Option<Metadata>> {
        match self.path().metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some).with_context(|| self.cannot_read()),
        }
    }

    fn base(&self) -> Option<&Base> {
        self.state.bases.as_deref()?.first()
    }

    fn is_torn(&self) -> bool {
        !is_compressed(self.path())
            && self.state.seen.is_some_and(|seen| seen.length > self.state.offset)
    }

    fn tail_hash(&self) -> Option<Key> {
        if self.base().is_some() || is_compressed(self.path()) {
            return None;
        }
        let mut tail = vec![0; self.state.offset.min(HASHED_TAIL_BYTES) as usize];
        let start = self.state.offset - tail.len() as u64;
        File::open(self.path()).ok()?.read_exact_at(&mut tail, start).ok()?;
        Some(Key::of(tail))
    }

    /// Up to `limit` bytes from the present position.
    fn unread(&self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.metadata()?.is_some() {
            let file = lines::open_at(self.path(), self.state.offset);
            file.and_then(|file| file.take(limit as u64).read_to_end(&mut bytes))
                .with_context(|| self.cannot_read())?;
        }
        Ok(bytes)
    }
}

impl<D: Decode> Transcript for JsonlTranscript<D> {
    fn change(&self) -> Result<Change> {
        let Some(file) = self.metadata()? else {
            return Ok(if self.state.seen.is_some() {
                Change::Deleted
            } else {
                Change::NotYetCreated
            });
        };
        let now = Stat::from(&file);
        let grown = Change::Grown(file.modified()?);
        Ok(match self.state.seen {
            None => grown,
            Some(seen) if seen == now && self.state.at_end => Change::None,
            Some(seen) if seen == now => grown,
            Some(seen) if seen.inode != now.inode || seen.length >= now.length => Change::Rewritten,
            Some(_) if self.tail_hash() != self.state.tail => Change::Rewritten,
            Some(_) => grown,
        })
    }

    fn read(&mut self, out: &mut Vec<Decoded>) -> Result<bool> {
        let Some(file) = self.metadata()? else { return Ok(false) };
        if self.state.bases.is_none() && !opening_lines(self.path(), 1).is_empty() {
            self.state.bases = Some((self.find_bases)(self.path())?);
        }
        let (path, end) = match self.base() {
            Some(base) => (base.path.as_path(), base.length),
            None if is_compressed(self.path()) => (self.path(), u64::MAX),
            // The file may grow meanwhile. Reading past the length that is saved as `seen` would
            // make the next call of `change` misjudge the file.
            None => (self.path(), file.len()),
        };
        let batch = lines::Batch::read(path, self.state.offset, end)
            .with_context(|| format!("cannot read {}", path.display()))?;
        self.state.decoder.decode(&batch.lines(), out);
        self.state.offset = batch.end;
        self.state.at_end = batch.is_last;
        if batch.is_last
            && let Some(bases) = &mut self.state.bases
            && !bases.is_empty()
        {
            // This base is finished. The next base, or the file itself, is read from its start.
            bases.remove(0);
            self.state.offset = 0;
            self.state.at_end = false;
        }
        self.state.seen = Some(Stat::from(&file));
        self.state.tail = self.tail_hash();
        Ok(!self.state.at_end)
    }

    fn read_torn_tail(&mut self, out: &mut Vec<Decoded>) -> Result<()> {
        let tail = self.unread(lines::LINE_LIMIT as usize)?;
        if self.is_torn() && !tail.contains(&b'\n') {
            let line =
                Some(Line::new(self.state.offset, &tail)).filter(|line| !line.text.is_empty());
            self.state.decoder.decode(line.as_slice(), out);
            self.state.offset += tail.len() as u64;
            self.state.tail = self.tail_hash();
        }
        Ok(())
    }

    fn extent(&self) -> (u64, u64) {
        let State { offset, seen, .. } = self.state;
        (offset, seen.map_or(0, |seen| seen.length).max(offset))
    }

    fn close_calls(&mut self, out: &mut Vec<Decoded>) {
        self.state.decoder.close_calls(out);
        if self.is_torn() {
            // A stand-in says that a record is missing, but that record may be the torn line.
            out.retain(|decoded| !matches!(decoded, Decoded::StandIn(_)));
        }
    }

    fn turn(&self) -> &Turn {
        self.state.decoder.turn()
    }

    fn end(&self) -> End {
        let end = self.state.decoder.end();
        let is_torn = self.is_torn();
        let obstacle = if is_compressed(self.path()) {
            Some("it is compressed")
        } else if is_torn {
            Some("its last line is torn")
        } else {
            end.obstacle
        };
        End { is_torn, obstacle, ..end }
    }

    fn can_rewind_to(&self, anchor: &str) -> bool {
        self.state.decoder.can_rewind_to(anchor)
    }

    fn encode(&self, delivery: &Delivery) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(delivery.steps.len() * USUAL_STEP_BYTES);
        (self.encode)(&self.native.id, &self.state.decoder, delivery, &mut bytes)?;
        Ok(bytes)
    }

    fn append(
        &mut self,
        bytes: &[u8],
        is_last: bool,
        take: &mut dyn FnMut(Vec<Decoded>) -> Result<()>,
    ) -> Result<()> {
        let path = self.path().to_owned();
        let changed = || anyhow!("{} changed while tandem was writing to it", path.display());
        let is_new = self.metadata()?.is_none();
        let missing = bytes.strip_prefix(&self.unread(bytes.len())?[..]).ok_or_else(changed)?;
        let file = private::open_to_append(&path)?;
        #[cfg(test)]
        crate::platform::crash::append(&file, missing);
        let (written, taken) = std::thread::scope(|scope| {
            let writer = scope.spawn(|| write_out(&file, &path, missing, is_new, is_last));
            let taken = decode_beside(&mut self.state.decoder, bytes, self.state.offset, take);
            (writer.join().unwrap_or_else(|panic| resume_unwind(panic)), taken)
        });
        let now = written.with_context(|| format!("cannot write to {}", path.display()))?;
        taken?;
        self.state.offset += bytes.len() as u64;
        if now.len() != self.state.offset {
            return Err(changed());
        }
        self.state.seen = Some(Stat::from(&now));
        self.state.at_end = true;
        self.state.tail = self.tail_hash();
        Ok(())
    }

    fn written(&self, bytes: &[u8]) -> Result<Written> {
        let present = self.unread(bytes.len())?;
        Ok(if present == bytes {
            Written::All
        } else if present.is_empty() {
            Written::Nothing
        } else if bytes.starts_with(&present) {
            Written::Start
        } else {
            Written::Foreign
        })
    }

    fn save(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.state)?)
    }
}

/// Decodes `bytes` on another thread, while this thread passes each decoded piece to `take`.
fn decode_beside(
    decoder: &mut impl Decode,
    bytes: &[u8],
    offset: u64,
    take: &mut dyn FnMut(Vec<Decoded>) -> Result<()>,
) -> Result<()> {
    const LINES_PER_PIECE: usize = 200;
    std::thread::scope(|scope| {
        let (sender, pieces) = std::sync::mpsc::channel();
        scope.spawn(move || {
            lines::split(bytes, offset).chunks(LINES_PER_PIECE).try_for_each(|lines| {
                let mut decoded = Vec::new();
                decoder.decode(lines, &mut decoded);
                sender.send(decoded)
            })
        });
        pieces.into_iter().try_for_each(take)
    })
}

/// Appends `bytes` to the file, and returns the file's status afterwards.
fn write_out(
    mut file: &File,
    path: &Path,
    bytes: &[u8],
    is_new: bool,
    is_last: bool,
) -> std::io::Result<Metadata> {
    file.write_all(bytes)?;
    if is_last {
        file.sync_data()?;
    } else {
        // Starts the flush early, so that the last append has less to wait for. A failure here
        // shows in the last append, or as a shortened file.
        let file = File::open(path)?;
        std::thread::spawn(move || file.sync_data());
    }
    if is_new && let Some(folder) = path.parent() {
        File::open(folder)?.sync_all()?;
    }
    file.metadata()
}

/// Appends `record` and a newline.
pub fn push_line(out: &mut Vec<u8>, record: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, record)?;
    out.push(b'\n');
    Ok(())
}
