//! Makes a plain file of what the user gives to `import`: of a pipe, or of a compressed file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::platform::environment::Environment;
use crate::problem::Problem;

/// The most that is imported from an export, a pipe or a compressed file.
pub const MOST_BYTES: u64 = 2 << 30;
const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// Forms that are only named: where their mark stands, the mark, and what to tell the user.
const OTHER_FORMS: [(usize, &[u8], &str); 10] = [
    (0, b"BZh", "compressed with bzip2; pipe it through `bzcat` into `tandem import -`"),
    (0, b"\xfd7zXZ", "compressed with xz; pipe it through `xzcat` into `tandem import -`"),
    (
        0,
        b"\x04\x22\x4d\x18",
        "compressed with lz4; pipe it through `lz4cat` into `tandem import -`",
    ),
    (0, GZIP, "compressed twice, the second time with gzip; unpack it first"),
    (0, b"PK\x03\x04", "a zip archive; unpack it first"),
    (0, b"7z\xbc\xaf", "a 7z archive; unpack it first"),
    (257, b"ustar", "a tar archive; unpack it first"),
    (0, b"\xff\xfe\0\0", "in UTF-32; convert it with `iconv -f UTF-32 -t UTF-8`"),
    (0, b"\xff\xfe", UTF_16),
    (0, b"\xfe\xff", UTF_16),
];
const UTF_16: &str = "in UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`";

pub struct Input {
    /// What to call the input in messages.
    pub name: String,
    pub path: PathBuf,
    /// The file at `path`, if tandem has made it. It goes when this is dropped.
    _unpacked: Option<NamedTempFile>,
}

impl Input {
    /// `None` if `word` names no file. One that `is_known` as it is stays where it is, since it may
    /// need the files beside it.
    pub fn open(
        env: &Environment,
        word: &str,
        is_known: impl Fn(&Path) -> bool,
    ) -> Result<Option<Self>> {
        if word == "-" {
            ensure!(
                !io::stdin().is_terminal(),
                Problem::invalid("`-` stands for stdin").advise("pipe the file into it")
            );
            return Self::unpack(env, "stdin", io::stdin().lock()).map(Some);
        }
        let path = env.cwd.join(word);
        if !path.exists() || path.is_dir() {
            return Ok(None);
        }
        if path.is_file() && (is_known(&path) || !is_compressed(&start_of(&path))) {
            return Self::of_file(&path).map(Some);
        }
        let file = File::open(&path).with_context(|| format!("cannot read {word}"))?;
        Self::unpack(env, word, file).map(Some)
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let path =
            path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { name: path.display().to_string(), path, _unpacked: None })
    }

    fn unpack(env: &Environment, name: &str, mut source: impl Read) -> Result<Self> {
        let copy = || {
            let mut mark = Vec::new();
            source.by_ref().take(ZSTD.len() as u64).read_to_end(&mut mark)?;
            let whole = mark.as_slice().chain(source);
            let plain: Box<dyn Read> = if mark.starts_with(GZIP) {
                Box::new(flate2::read::MultiGzDecoder::new(whole))
            } else if mark.starts_with(ZSTD) {
                Box::new(zstd::Decoder::new(whole)?)
            } else {
                Box::new(whole)
            };
            let mut file = NamedTempFile::with_prefix_in("import-", env.tandem_home())?;
            let length = io::copy(&mut plain.take(MOST_BYTES + 1), &mut file)?;
            ensure!(length <= MOST_BYTES, "it is over 2 GiB, the most that is imported");
            Ok(file)
        };
        let file = copy().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name: name.to_owned(), path: file.path().to_owned(), _unpacked: Some(file) })
    }

    /// Says what the input seems to be, once it has proved to be neither an export nor a transcript.
    pub fn why_unknown(&self) -> String {
        let start = start_of(&self.path);
        let has_mark = |(at, mark, _): &&(usize, &[u8], &str)| {
            start.get(*at..).is_some_and(|rest| rest.starts_with(mark))
        };
        let text = String::from_utf8_lossy(&start);
        let first_line = text.trim_start_matches('\u{feff}').trim_start().lines().next();
        let what = match (OTHER_FORMS.iter().find(has_mark), first_line.map(str::trim)) {
            (Some((.., advice)), _) => advice,
            (_, None) => "empty",
            _ if start.starts_with(b"{\0") => {
                "in UTF-16; convert it with `iconv -f UTF-16LE -t UTF-8`"
            }
            (_, Some("{")) => {
                "pretty-printed JSON; if it was a transcript, `jq -c .` puts each record on one line again"
            }
            _ => "not a transcript that tandem knows; name a session by its id",
        };
        format!("{} is {what}", self.name)
    }
}

fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(GZIP) || start.starts_with(ZSTD)
}

/// The file's first bytes. If it cannot be read there are none, and the import reports the error.
fn start_of(path: &Path) -> Vec<u8> {
    let read = File::open(path).and_then(|file| Ok(BufReader::new(file).fill_buf()?.to_vec()));
    read.unwrap_or_default()
}
