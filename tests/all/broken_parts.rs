//! One broken part breaks only itself, and says so.
