//! Codex's less common records, and what the other side gets of them.
