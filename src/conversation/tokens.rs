//! Estimates how many tokens a text takes, without a tokenizer.
//!
//! Bytes tell little: a token holds five of English, two of a log and one of a table of numbers. A
//! tokenizer starts a new token wherever the kind of character changes, and splits rare words more
//! than common ones. So each character has a cost that depends on the few before it. The costs were
//! fitted to `o200k_base`, and `docs/carried.md` says how close they come.

use std::sync::LazyLock;

use serde_json::Value;

use super::IMAGE_TOKENS;

/// Costs are in hundredths of a token.
const UNIT: u64 = 100;
/// The cost of a mark that repeats the one before it. It is low, because a run such as `-----` is
/// one token.
const REPEATED_MARK: u8 = 5;
/// A long text is only sampled, in pieces of this many bytes: [`LEAST_PIECES`] of them, and one
/// more for each [`BYTES_PER_FURTHER_PIECE`].
const PIECE_BYTES: usize = 48;
const LEAST_PIECES: usize = 16;
const BYTES_PER_FURTHER_PIECE: usize = 2048;
/// How much is read before a piece, so that the piece's first character has its true cost.
const LEAD_IN_BYTES: usize = 4;

pub(crate) fn tokens_in(text: &str) -> u64 {
    let pieces = LEAST_PIECES + text.len() / BYTES_PER_FURTHER_PIECE;
    let stride = text.len() / pieces;
    if stride <= PIECE_BYTES + LEAD_IN_BYTES {
        return Scanner::default().cost_of(text).div_ceil(UNIT);
    }
    let mut cost = 0;
    let mut bytes = 0;
    for piece in 0..pieces {
        // At even steps, every piece of a table could fall into the same column.
        let scatter = piece.wrapping_mul(piece).wrapping_mul(7919);
        let lead_in = piece * stride + scatter % (stride - PIECE_BYTES - LEAD_IN_BYTES);
        let start = text.floor_char_boundary(lead_in + LEAD_IN_BYTES);
        let end = text.floor_char_boundary(lead_in + LEAD_IN_BYTES + PIECE_BYTES);
        let mut scanner = Scanner::default();
        scanner.cost_of(&text[text.floor_char_boundary(lead_in)..start]);
        cost += scanner.cost_of(&text[start..end]);
        bytes += (end - start) as u64;
    }
    (text.len() as u64 * (cost * UNIT / bytes)).div_ceil(UNIT * UNIT)
}

/// The tokens in a request to a model, or in a part of one. An image counts as an image, and not as
/// its base64.
pub(crate) fn tokens_in_json(value: &Value) -> u64 {
    let of_field = |(name, field): (&String, &Value)| match field.as_str() {
        Some(text) if name == "data" || text.starts_with("data:") => *IMAGE_TOKENS.start(),
        _ => tokens_in(name) + tokens_in_json(field),
    };
    match value {
        Value::String(text) => tokens_in(text),
        Value::Array(items) => items.iter().map(tokens_in_json).sum(),
        Value::Object(fields) => fields.iter().map(of_field).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 1,
    }
}

/// How many bytes of `text` take about `tokens`.
pub(crate) fn bytes_for(text: &str, tokens: u64) -> usize {
    let whole = tokens_in(text).max(1);
    (text.len() as u64 * tokens.min(whole) / whole) as usize
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Newline,
    Space,
    Punctuation,
    Digit,
    Vowel,
    Consonant,
    /// The costly letters are rarer in English than in other languages and in random text, so they
    /// hint at a word that takes several tokens.
    CostlyVowel,
    CostlyConsonant,
    CapitalVowel,
    CapitalConsonant,
    BeyondAscii,
}

use Class::*;

const CLASSES: [Class; 11] = [
    Newline,
    Space,
    Punctuation,
    Digit,
    Vowel,
    Consonant,
    CostlyVowel,
    CostlyConsonant,
    CapitalVowel,
    CapitalConsonant,
    BeyondAscii,
];

impl Class {
    fn of(byte: u8) -> Self {
        match byte {
            b'\n' | b'\r' => Newline,
            b' ' | b'\t' => Space,
            b'0'..=b'9' => Digit,
            b'e' | b'o' | b'y' => Vowel,
            b'a' | b'i' | b'u' => CostlyVowel,
            b'j' | b'k' | b'q' | b'x' | b'z' => CostlyConsonant,
            b'a'..=b'z' => Consonant,
            b'A' | b'E' | b'I' | b'O' | b'U' | b'Y' => CapitalVowel,
            b'A'..=b'Z' => CapitalConsonant,
            0x80.. => BeyondAscii,
            _ => Punctuation,
        }
    }

    fn is_consonant(self) -> bool {
        matches!(self, Consonant | CostlyConsonant | CapitalConsonant)
    }

    fn is_small_letter(self) -> bool {
        matches!(self, Vowel | Consonant | CostlyVowel | CostlyConsonant)
    }
}

/// The cost of an ASCII character of this class, which follows `earlier` and then `last`.
fn ascii_cost(earlier: Class, last: Class, class: Class, repeats_last: bool) -> u8 {
    match (earlier, last, class) {
        // A number does not take in the space before it, as a word does.
        (_, Space, Digit) => 220,
        // A token has up to three digits.
        (Digit, Digit, Digit) => 35,
        (_, Digit, Digit) => 0,
        (_, _, Digit) => 110,
        // An indentation is one token, however deep.
        (Space, Space, Space) => 0,
        (_, Space, Space) => 85,
        (_, _, Space) | (_, Newline | Punctuation, Newline) => 0,
        (_, _, Newline) => 110,
        (_, _, Punctuation) if repeats_last => REPEATED_MARK,
        (_, Punctuation, Punctuation) => 95,
        (_, _, Punctuation) => 65,
        // The rest are letters.
        (_, Space | Newline, _) => 75,
        (_, Digit, _) => 130,
        // The mark has paid for the token that it shares with the word.
        (_, Punctuation, _) => 15,
        _ if repeats_last => 25,
        (_, _, CapitalVowel | CapitalConsonant) if last.is_small_letter() => 15,
        (_, _, CapitalVowel | CapitalConsonant) => 70,
        _ if earlier.is_consonant() && last.is_consonant() && class.is_consonant() => 75,
        (_, _, CostlyVowel | CostlyConsonant) => 57,
        _ => 5,
    }
}

/// The results of [`Class::of`] and [`ascii_cost`] for every input. Those functions branch too much
/// to be called for each character of a long text.
struct Tables {
    classes: [u8; 128],
    /// By the last three classes, in four bits each, and then by whether the character repeats.
    costs: [[u8; 2]; 1 << 12],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let mut costs = [[0; 2]; 1 << 12];
    for earlier in CLASSES {
        for last in CLASSES {
            for class in CLASSES {
                let index = (earlier as usize) << 8 | (last as usize) << 4 | class as usize;
                costs[index] =
                    [false, true].map(|repeats| ascii_cost(earlier, last, class, repeats));
            }
        }
    }
    Tables { classes: std::array::from_fn(|byte| Class::of(byte as u8) as u8), costs }
});

#[derive(Default)]
struct Scanner {
    last: char,
    /// The last three classes, as an index into [`Tables::costs`].
    classes: usize,
}

impl Scanner {
    fn cost_of(&mut self, text: &str) -> u64 {
        let tables = &*TABLES;
        let mut cost = 0;
        for character in text.chars() {
            let repeats = std::mem::replace(&mut self.last, character) == character;
            let ascii_class = tables.classes.get(character as usize).copied();
            let class = ascii_class.unwrap_or(BeyondAscii as u8);
            self.classes = (self.classes << 4 | usize::from(class)) & 0xfff;
            cost += match ascii_class {
                Some(_) => tables.costs[self.classes][usize::from(repeats)].into(),
                None if repeats && is_typographic(character) => REPEATED_MARK.into(),
                None => script_cost(character),
            };
        }
        cost
    }
}

/// Dashes, quotation marks and the lines of boxes.
fn is_typographic(character: char) -> bool {
    matches!(u32::from(character), 0x2000..0x2070 | 0x2500..0x2580)
}

fn script_cost(character: char) -> u64 {
    match u32::from(character) {
        // Latin letters with accents.
        ..0x250 => 105,
        // Russian's small letters; Armenian; Georgian.
        0x430..0x450 | 0x530..0x590 | 0x10a0..0x1100 => 35,
        // The rest of Cyrillic.
        0x400..0x530 => 100,
        // Gurmukhi, Sinhala, Burmese and Khmer.
        0xa00..0xa80 | 0xd80..0xe00 | 0x1000..0x10a0 | 0x1780..0x1800 => 75,
        // Greek; Hebrew and Arabic; the other scripts of India, and Thai; Vietnamese.
        0x370..0x400 | 0x590..0x700 | 0x900..0xe80 | 0x1e00..0x1f00 => 47,
        // Kana and Hangul.
        0x3000..0x3100 | 0xac00..0xd7b0 => 80,
        // Han, and the punctuation of its width.
        0x4e00..0xa000 | 0xff00..0xfff0 => 95,
        _ if is_typographic(character) => 120,
        // Rarer scripts, symbols and emoji, whose first bytes still share a token.
        ..0x1380 | 0x2070..0x2c00 | 0x1f300..0x1fb00 => 200,
        // A tokenizer that knows nothing of a script takes a token for each byte.
        _ => UNIT * character.len_utf8() as u64,
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    /// A text of `count` lines, each made from a number that looks random.
    fn lines(count: u64, line: impl Fn(u64) -> String) -> String {
        (1..=count).map(|at| line(at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16) + "\n").collect()
    }

    fn hash(number: u64) -> blake3::Hash {
        blake3::hash(&number.to_le_bytes())
    }

    /// Each text with the count of `o200k_base`, from the Python package tiktoken.
    fn samples() -> Vec<(&'static str, String, u64)> {
        let log = |n: u64| {
            let (minute, user) = (n % 60, n % 99_991);
            format!(
                "2026-03-14T09:{minute:02}:07.412Z INFO [worker-3] GET /users/{user} 200 req={n:x}"
            )
        };
        let lock = |n| {
            format!(
                "[[package]]\nname = \"parser\"\nversion = \"1.{}.0\"\nchecksum = \"{}\"",
                n % 40,
                hash(n)
            )
        };
        let json = |n: u64| {
            format!(
                r#"{{"id":{},"active":true,"tags":["a","b"],"score":0.{}}},"#,
                n % 9973,
                n % 997
            )
        };
        let code = "fn total(items: &[Item]) -> u64 {\n    items.iter().map(|item| item.price * item.count).sum()\n}\n";
        let prose = |name, text: &str, count| (name, text.repeat(40), count);
        vec![
            ("log", lines(700, log), 27188),
            ("lock file", lines(200, lock), 11519),
            ("JSON", lines(200, json), 4581),
            ("numbers", lines(500, |n| format!("{},{},{}", n % 1000, n % 7, n)), 4999),
            ("digits", lines(500, |n| format!("{} {} {}", n % 10, n % 7, n % 3)), 3000),
            ("hex", lines(200, |n| hash(n).to_string()), 7519),
            ("base64", lines(200, |n| BASE64_STANDARD.encode(hash(n).as_bytes())), 6155),
            prose("code", code, 1120),
            prose(
                "English",
                "The test fails because the file is read before it has been written. ",
                561,
            ),
            prose("German", "Der Test schlägt fehl, weil die Datei zu früh gelesen wird. ", 561),
            prose("Russian", "Тест падает, потому что файл читается раньше, чем он записан. ", 681),
            prose("Greek", "Η δοκιμή αποτυγχάνει επειδή το αρχείο διαβάζεται πολύ νωρίς. ", 841),
            prose("Arabic", "يفشل الاختبار لأن الملف يقرأ قبل أن تتم كتابته. ", 561),
            prose("Hindi", "परीक्षण विफल होता है क्योंकि फ़ाइल लिखे जाने से पहले पढ़ी जाती है। ", 763),
            prose("Thai", "การทดสอบล้มเหลวเพราะไฟล์ถูกอ่านก่อนที่จะเขียนเสร็จ ", 881),
            prose("Amharic", "ፋይሉ ከመጻፉ በፊት ስለሚነበብ ሙከራው አይሳካም። ", 2320),
            prose("Chinese", "测试失败是因为文件在写入之前就被读取了。", 560),
            prose("Japanese", "ファイルが書き込まれる前に読まれるため、テストは失敗します。", 880),
            prose("Korean", "파일을 쓰기 전에 읽기 때문에 테스트가 실패합니다. ", 521),
            prose("emoji", "🙂🚀✅🔥🧪", 320),
        ]
    }

    #[test]
    fn the_estimate_is_near_the_true_count_for_every_kind_of_text() {
        for (name, text, count) in samples() {
            let percent = tokens_in(&text) * 100 / count;
            assert!((80..=150).contains(&percent), "{name}: {percent}% of {count}");
        }
    }

    #[test]
    fn the_pieces_of_a_long_text_come_from_all_of_it() {
        let prose = "The test fails because the file is read too early. ".repeat(2000);
        let numbers = lines(6000, |n| n.to_string());
        let apart = tokens_in(&prose) + tokens_in(&numbers);
        assert!(tokens_in(&(prose + &numbers)).abs_diff(apart) < apart / 20);
    }

    #[test]
    fn a_text_of_any_length_and_width_of_character_has_an_estimate() {
        for character in ["a", "я", "語", "🙂"] {
            for length in 1..1200 {
                assert!(tokens_in(&character.repeat(length)) > 0);
            }
        }
    }
}
