//! Whose limits a harness's next turn counts against, and how much its model takes.

use std::path::{Path, PathBuf};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::conversation::{Event, Key, Message};

/// A harness's home, and the provider that it is set to use there.
pub struct Account {
    /// The folder or the database that holds the account's native sessions.
    pub sessions: PathBuf,
    /// The settings that choose the provider. None of them is a credential.
    pub provider: Vec<String>,
}

impl Account {
    pub fn key(&self) -> Key {
        let home: PathBuf = self.sessions.components().collect();
        self.provider
            .iter()
            .fold(Key::of(home.to_string_lossy().as_ref()), |key, part| key.part(part))
    }

    /// Whether the harness would find the native session at `path`. Two homes may share their
    /// sessions through a link, so real paths count too.
    pub fn has(&self, path: &Path) -> bool {
        let really_has =
            || Some(path.canonicalize().ok()?.starts_with(self.sessions.canonicalize().ok()?));
        path.starts_with(&self.sessions) || really_has() == Some(true)
    }
}

pub struct Model {
    pub name: Option<String>,
    /// The context window, in tokens.
    pub window: u64,
    /// About how many tokens of the window the harness's own instructions and tools take.
    pub preamble: u64,
    /// How many tokens of the window the harness keeps free, even if that leaves no room for an
    /// answer.
    pub reserve: u64,
    /// The most that the model's API takes in one request.
    pub request: Load,
    /// Any provider may serve the model, so the history must have the shape that the strictest
    /// provider takes. The toolkit's `alternation` describes that shape.
    pub is_strict: bool,
}

/// What the descriptions of tandem's MCP tools take of a window.
const OWN_TOOLS_TOKENS: u64 = 3000;
/// A model gets tandem's MCP tools only if they leave this many tokens for the conversation.
const LEAST_ROOM_BESIDE_OWN_TOOLS: u64 = 3 * OWN_TOOLS_TOKENS;
/// What the description of the one tool that fetches a stubbed result takes.
const FETCH_TOOL_TOKENS: u64 = 150;
const LEAST_ROOM_BESIDE_FETCH_TOOL: u64 = 1000;

impl Model {
    /// Whether one message may hold several calls. Some local models' templates refuse that, and
    /// others drop all calls but the first, so an unknown model gets them one by one.
    pub fn takes_parallel_calls(&self) -> bool {
        !self.is_strict || self.name.as_deref().is_some_and(|name| name.contains("claude"))
    }

    /// The tokens that the harness leaves for the conversation and for tandem's tools.
    pub fn room(&self) -> u64 {
        self.window.saturating_sub(self.preamble + self.reserve)
    }

    pub fn has_room_for_fetch_tool(&self) -> bool {
        self.room() >= FETCH_TOOL_TOKENS + LEAST_ROOM_BESIDE_FETCH_TOOL
    }

    pub fn has_room_for_own_tools(&self) -> bool {
        self.room() >= OWN_TOOLS_TOKENS + LEAST_ROOM_BESIDE_OWN_TOOLS
    }

    /// About what each request holds besides the conversation, when tandem has started the harness.
    pub fn whole_preamble(&self) -> u64 {
        if self.has_room_for_own_tools() {
            self.preamble + OWN_TOOLS_TOKENS
        } else if self.has_room_for_fetch_tool() {
            self.preamble + FETCH_TOOL_TOKENS
        } else {
            self.preamble
        }
    }
}

/// How long a provider keeps a cached prefix after its last use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheLifetime {
    FiveMinutes,
    OneHour,
}

impl CacheLifetime {
    pub fn duration(self) -> SignedDuration {
        match self {
            Self::FiveMinutes => SignedDuration::from_mins(5),
            Self::OneHour => SignedDuration::from_hours(1),
        }
    }
}

/// What an API counts of a request, besides its tokens.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub bytes: u64,
    pub images: u64,
    /// Messages, calls and results.
    pub items: u64,
}

impl Load {
    /// The lowest of the APIs' limits, less room for the system prompt and the next turn.
    pub const ANY_API: Self = Self { bytes: 28_000_000, images: 100, items: 16_000 };

    pub fn of(event: &Event) -> Self {
        let Message { text, images } = event.message();
        let image_bytes: usize = images.iter().map(|image| image.base64.len()).sum();
        let (call_bytes, items) = match event {
            Event::Tool(used) => (used.tool.bytes(), 2),
            _ => (0, 1),
        };
        let bytes = (call_bytes + text.len() + image_bytes) as u64;
        Self { bytes, images: images.len() as u64, items }
    }

    pub fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.images += other.images;
        self.items += other.items;
    }

    /// Whether adding `more` takes this load past `limit` in any measure. A measure that is past
    /// its limit already does not count: the harness evidently copes with it.
    pub fn crosses(self, more: Self, limit: Self) -> bool {
        let crosses = |held: u64, more: u64, limit: u64| held <= limit && held + more > limit;
        crosses(self.bytes, more.bytes, limit.bytes)
            || crosses(self.images, more.images, limit.images)
            || crosses(self.items, more.items, limit.items)
    }
}
