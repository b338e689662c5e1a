//! The fields of a Claude Code transcript line that tandem reads.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::conversation::{Image, Key, Message, PDF};
use crate::harness::jsonl::{Line, Parsed, bounded_value, parse_lines};
use crate::harness::{Counts, RequestTokens};

/// Minted into the id of a summary that tandem wrote to fit the window.
pub const CUT: Key = Key::reserved(0);
pub const OPENING_NOTE: Key = Key::reserved(1);
/// Minted into the id of the record that starts a rewind which tandem delivers.
pub const REWIND: Key = Key::reserved(2);
/// Minted into the id of the record that ends a turn which has no answer.
pub const TURN_END: Key = Key::reserved(4);
/// A parsed block takes many times the room of a short one's text.
const BLOCK_LIMIT: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    pub subtype: Option<String>,
    pub uuid: Option<String>,
    /// Null starts a conversation; absent says nothing.
    #[serde(deserialize_with = "present")]
    pub parent_uuid: Option<Option<String>>,
    pub leaf_uuid: Option<String>,
    pub explicit: Option<bool>,
    pub continued_in_session_id: Option<String>,
    pub relocated_cwd: Option<String>,
    #[serde(borrow)]
    pub session_id: Option<&'a RawValue>,
    pub permission_mode: Option<String>,
    #[serde(borrow)]
    pub worktree_session: Option<&'a RawValue>,
    pub is_sidechain: Option<bool>,
    pub is_meta: Option<bool>,
    pub logical_parent_uuid: Option<String>,
    pub is_compact_summary: Option<bool>,
    pub is_api_error_message: Option<bool>,
    #[serde(rename = "sourceToolUseID")]
    pub source_tool_use_id: Option<String>,
    #[serde(borrow)]
    pub timestamp: Option<&'a RawValue>,
    #[serde(borrow)]
    pub message: Option<NativeMessage<'a>>,
    #[serde(borrow)]
    pub tool_use_result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub attachment: Option<&'a RawValue>,
    /// The words in which an attachment was sent.
    #[serde(borrow)]
    pub rendered: Option<&'a RawValue>,
    /// A `system` record's text.
    #[serde(borrow)]
    pub content: Option<&'a RawValue>,
    /// Set on a message that starts a turn.
    #[serde(borrow)]
    pub prompt_source: Option<&'a RawValue>,
    #[serde(borrow)]
    pub compact_metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    pub origin: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error_details: Option<&'a RawValue>,
    #[serde(borrow)]
    pub quota_limits: Option<&'a RawValue>,
    #[serde(borrow)]
    pub api_error_status: Option<&'a RawValue>,
    #[serde(borrow)]
    pub api_error_is_transient: Option<&'a RawValue>,
    #[serde(borrow)]
    pub api_error_params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub usage_limit_note: Option<&'a RawValue>,
    #[serde(borrow)]
    entrypoint: Option<&'a RawValue>,
    #[serde(borrow)]
    turn_position: Option<&'a RawValue>,
}

/// What can still be told of a record whose other fields are unfamiliar.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outline {
    #[serde(rename = "type")]
    pub kind: String,
    pub uuid: Option<String>,
    pub parent_uuid: Option<String>,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    pub relocated_cwd: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NativeMessage<'a> {
    pub id: Option<String>,
    pub model: Option<String>,
    pub stop_reason: Option<String>,
    #[serde(borrow)]
    pub content: Option<Content<'a>>,
    pub usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

/// A string stands for one text block, and an object for one block.
#[derive(Default)]
pub struct Content<'a>(pub Vec<Block<'a>>);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: Option<String>,
    pub id: Option<String>,
    pub name: Option<String>,
    #[serde(borrow)]
    pub input: Option<&'a RawValue>,
    pub tool_use_id: Option<String>,
    pub is_error: Option<bool>,
    #[serde(borrow)]
    pub content: Option<Content<'a>>,
    pub source: Option<Source>,
    pub title: Option<String>,
}

/// An image's or a document's bytes, or a search result's address.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Source {
    Address(String),
    Held { media_type: Option<String>, data: Option<String>, url: Option<String> },
}

fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

/// Reads a field that was kept raw, if it has the expected shape.
pub fn field<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

/// Reads a field of any shape, in bounded memory.
pub fn value(raw: Option<&RawValue>) -> Option<Value> {
    bounded_value(raw?.get())
}

impl Record<'_> {
    /// Whether this prompt was typed in a terminal interface that records its rewinds. The versions
    /// that number their turns do.
    pub fn has_rewind_records(&self) -> bool {
        self.turn_position.is_some() && field(self.entrypoint) == Some("cli")
    }

    pub fn parent(&self) -> Option<&str> {
        self.parent_uuid.as_ref()?.as_deref()
    }

    pub fn at(&self) -> Option<Timestamp> {
        field(self.timestamp)
    }

    /// The key of the original, if tandem wrote this record.
    pub fn copy_of(&self) -> Option<Key> {
        Key::minted_in(self.uuid.as_deref()?)
    }

    /// Whether the conversation runs through it, even if it holds no words.
    pub fn is_structural(&self) -> bool {
        self.copy_of().is_some()
            || self.subtype.as_deref() == Some("compact_boundary")
            || self.blocks().iter().any(|block| block.id.is_some() || block.tool_use_id.is_some())
    }

    /// Whether it belongs to a command that the user typed and Claude ran by itself.
    pub fn is_local_command(&self) -> bool {
        let text = self.blocks().first().and_then(|block| block.text.as_deref());
        self.subtype.as_deref() == Some("local_command")
            || text.is_some_and(|text| {
                text.starts_with("<local-command-") || text.starts_with("<command-")
            })
    }

    pub fn blocks(&self) -> &[Block<'_>] {
        let content = self.message.as_ref().and_then(|message| message.content.as_ref());
        content.map_or(&[], |content| &content.0)
    }
}

impl Usage {
    /// Each block of a reply has a record of its own, with the reply's id and figures.
    pub fn of_request(&self, reply: Option<&str>) -> Option<RequestTokens> {
        let counts = Counts {
            id: reply.map(Key::of),
            input: self.input_tokens,
            cache_read: self.cache_read_input_tokens,
            cache_write: self.cache_creation_input_tokens,
            output: self.output_tokens,
            reasoning: None,
        };
        counts.with_cache_apart()
    }

    pub fn context_tokens(&self) -> u64 {
        let parts =
            [self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens];
        parts.into_iter().flatten().fold(0, u64::saturating_add)
    }
}

impl Content<'_> {
    pub fn text(text: String) -> Self {
        Self(vec![Block { kind: "text".to_owned(), text: Some(text), ..Block::default() }])
    }
}

impl Block<'_> {
    /// Adds what the block says or shows to `message`, or gives back its unknown type.
    pub fn add_to(self, message: &mut Message) -> Result<(), String> {
        let title = self.title.map(|title| format!(" {title:?}")).unwrap_or_default();
        match (self.kind.as_str(), self.text, self.source) {
            ("text", Some(text), _) if message.text.is_empty() => message.text = text,
            ("text", Some(text), _) => message.add_line(&text),
            ("image", _, Some(Source::Held { media_type: Some(kind), data: Some(data), .. })) => {
                message.images.push(Image { media_type: kind, base64: data });
            }
            (
                "document",
                _,
                Some(Source::Held { media_type: Some(kind), data: Some(data), .. }),
            ) if kind == PDF => {
                message.images.push(Image { media_type: kind, base64: data });
            }
            (
                "document",
                _,
                Some(Source::Held { media_type: Some(kind), data: Some(data), .. }),
            ) => {
                message.add_line(&if kind.starts_with("text/") {
                    data
                } else {
                    format!("[tandem] The attached document{title} ({kind}) was left out.")
                });
            }
            (kind @ ("image" | "document"), _, Some(Source::Held { url: Some(url), .. })) => {
                message.add_line(&format!("[tandem] The attached {kind}{title} is at {url}"));
            }
            ("search_result", _, Some(Source::Address(address))) => {
                message.add_line(&format!("{address}{title}"));
                for block in self.content.unwrap_or_default().0 {
                    block.add_or_mention(message);
                }
            }
            _ => return Err(self.kind),
        }
        Ok(())
    }

    /// Adds the block, or else a line that says it is missing, and then gives back its type.
    pub fn add_or_mention(self, message: &mut Message) -> Option<String> {
        let kind = self.add_to(message).err()?;
        message.add_line(&format!("[tandem] A part of type {kind:?} was left out."));
        Some(kind)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(content: D) -> Result<Self, D::Error> {
        struct TextOrBlocks;

        impl<'de> Visitor<'de> for TextOrBlocks {
            type Value = Content<'de>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("text or a list of blocks")
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Content::text(text.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                let blocks = std::iter::from_fn(|| items.next_element().transpose());
                // Any that are left make the record unfamiliar.
                blocks.take(BLOCK_LIMIT).collect::<Result<_, _>>().map(Content)
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
                let block = Block::deserialize(MapAccessDeserializer::new(fields))?;
                Ok(Content(vec![block]))
            }
        }

        content.deserialize_any(TextOrBlocks)
    }
}

/// The records in file order, except that one written before its parent comes after it.
pub fn in_conversation_order<'a>(lines: &'a [Line<'a>]) -> Vec<Parsed<'a, Record<'a>>> {
    let parsed = parse_lines::<Record>(lines);
    let record = |index: usize| match &parsed[index] {
        Parsed::Record(record, _) => Some(record),
        _ => None,
    };
    let first_at: HashMap<&str, usize> = (0..parsed.len())
        .rev()
        .filter_map(|index| Some((record(index)?.uuid.as_deref()?, index)))
        .collect();
    let mut order = Vec::with_capacity(parsed.len());
    let mut is_placed = vec![false; parsed.len()];
    for index in 0..parsed.len() {
        let start = order.len();
        let mut next = Some(index);
        while let Some(index) = next.filter(|&index| !is_placed[index]) {
            is_placed[index] = true;
            order.push(index);
            next = record(index).and_then(|record| first_at.get(record.parent()?)).copied();
        }
        order[start..].reverse();
    }
    let mut parsed: Vec<_> = parsed.into_iter().map(Some).collect();
    order.into_iter().filter_map(|index| parsed[index].take()).collect()
}
