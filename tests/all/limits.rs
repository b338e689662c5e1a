//! Whose limit a failure is, and who takes over.
