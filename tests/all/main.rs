//! Tests through the `tandem` executable. The first run installs the real harnesses from npm.

mod pty;
mod real;
mod world;

mod headless;
mod interfaces;
