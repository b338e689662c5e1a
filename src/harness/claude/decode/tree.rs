//! Follows the conversation through the tree that Claude Code's records form.
//!
//! Bookkeeping can be written late, under a record that the conversation has long passed. Such a
//! side record must not be taken for the conversation's end, nor for a rewind.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// How many side records are remembered.
const SIDE_LIMIT: usize = 32;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tree {
    /// The record that the conversation ends in.
    pub leaf: Option<String>,
    /// Claude would resume from a side record, and not from the leaf.
    pub ends_aside: bool,
    /// The latest side records, each with the point where its branch left the conversation.
    side: VecDeque<(String, Option<String>)>,
    /// The parent of the last turn that did not follow the leaf, and that leaf. The parent may be
    /// yet to be written.
    jump: Option<(String, Option<String>)>,
}

/// Where a record hangs. A point is a record's id, or `None` for the start.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Parent {
    Leaf,
    /// Under side records, which left the conversation at this point.
    Side(Option<String>),
    Earlier(Option<String>),
}

impl Tree {
    /// `parent` is absent if the record does not say, and null if it starts a conversation.
    pub fn parent(&self, parent: Option<&Option<String>>) -> Parent {
        match parent.filter(|parent| self.leaf.is_some() && **parent != self.leaf) {
            None => Parent::Leaf,
            Some(parent) => {
                match self.side.iter().find(|(side, _)| Some(side) == parent.as_ref()) {
                    Some((_, point)) => Parent::Side(point.clone()),
                    None => Parent::Earlier(parent.clone()),
                }
            }
        }
    }

    /// Makes `uuid` the leaf, and `parent` a part of the conversation.
    pub fn advance(&mut self, uuid: String, parent: Option<&str>) {
        self.side.retain(|(side, _)| Some(side.as_str()) != parent);
        (self.leaf, self.ends_aside) = (Some(uuid), false);
    }

    pub fn note_jump(&mut self, parent: &str) {
        self.jump = Some((parent.to_owned(), self.leaf.clone()));
    }

    /// Whether a turn has been chained from `uuid` already, which leads it away from `point`.
    pub fn diverts(&self, uuid: &str, point: &Option<String>) -> bool {
        self.jump.as_ref().is_some_and(|(parent, leaf)| parent == uuid && leaf != point)
    }

    /// Adds bookkeeping. What the user caused by typing may be the first sign of a rewind, so a
    /// prompt under it still counts as one.
    pub fn add_bookkeeping(&mut self, uuid: String, parent: Parent, is_typed: bool) {
        match parent {
            Parent::Leaf => return self.advance(uuid, None),
            Parent::Earlier(_) if is_typed => {}
            Parent::Side(point) | Parent::Earlier(point) => {
                self.side.push_front((uuid, point));
                self.side.truncate(SIDE_LIMIT);
            }
        }
        self.ends_aside = true;
    }

    /// Takes note of the record that Claude is told to resume from, and says where it hangs.
    pub fn resume_from(&mut self, uuid: &str) -> Parent {
        let named = self.parent(Some(&Some(uuid.to_owned())));
        match named {
            Parent::Leaf => self.ends_aside = false,
            Parent::Side(_) => self.ends_aside = true,
            Parent::Earlier(_) => {}
        }
        named
    }
}
