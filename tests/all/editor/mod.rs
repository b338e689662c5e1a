//! `tandem acp`: tandem as one agent to an editor.

mod adapters;
mod client;
mod faults;
mod installing;
mod launching;
mod relaying;
mod round_trip;
mod sessions;
mod stand_in;
mod vendors_apps;
