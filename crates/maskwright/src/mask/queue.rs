//! The items that wait at borders, in the order in which the search takes them.
//!
//! The position with the longest tokens ahead of it comes first. Crossing a border only ever
//! shortens them, so by the time a position's turn comes, all of its items have arrived.

use std::collections::BinaryHeap;

use super::Position;
use crate::parser::Item;

/// An item that goes on at a position, after some borders within the token.
#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    pub position: Position,
    pub borders: u32,
    pub item: Item,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// All that have come since the queue was cleared, also those that were taken.
    pub all: Vec<Waiting>,
    /// A position and an index into `all`, as one number that is quick to compare and to move.
    order: BinaryHeap<u128>,
    /// How many of `all` have been put in order. None is if the mask cache knows the answer.
    ordered: usize,
}

impl Queue {
    pub fn reserve(&mut self, room: usize) {
        self.all.reserve(room);
        self.order.reserve(room);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.all.clear();
        self.order.clear();
        self.ordered = 0;
    }

    #[inline]
    pub fn push(&mut self, waiting: Waiting) {
        self.all.push(waiting);
    }

    /// Moves the next position's items to `items`. Returns it, and the most borders before any.
    #[inline]
    pub fn pop(&mut self, items: &mut Vec<Item>) -> Option<(Position, u32)> {
        for (index, Waiting { position, .. }) in self.all.iter().enumerate().skip(self.ordered) {
            // Two tries that share the low half of an id only cause a position to be taken twice.
            let parts = [position.height, position.trie.0 as u32, position.node.0, index as u32];
            self.order.push(parts.iter().fold(0, |key, &part| key << 32 | u128::from(part)));
        }
        self.ordered = self.all.len();
        items.clear();
        let (position, mut borders) = (self.all[*self.order.peek()? as u32 as usize].position, 0);
        while let Some(next) = self.order.peek().map(|&key| &self.all[key as u32 as usize])
            && next.position.source_id() == position.source_id()
        {
            items.push(next.item);
            borders = next.borders.max(borders);
            self.order.pop();
        }
        Some((position, borders))
    }
}
