pub mod draft;
pub mod turn_tracker;
