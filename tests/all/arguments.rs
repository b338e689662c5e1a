//! The user's own arguments, wherever tandem starts a harness.
