//! `tandem acp`: tandem as one agent to an editor.

mod adapters;
mod choices;
mod client;
mod faults;
mod installing;
mod launching;
mod limits;
mod relaying;
mod round_trip;
mod sessions;
mod stand_in;
mod vendors_apps;
