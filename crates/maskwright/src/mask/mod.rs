//! Finds every token that the parser would take, without trying them one by one.
//!
//! The search runs the parser over *positions* in tries of tokens. At a position, each ready item
//! collects all the tokens it can in one go: a terminal through its table, literals by a walk along
//! the trie. Where an item ends within a token there is a *border*, and the parser goes on at the
//! position of the bytes left over. The few tokens that this cannot decide are *context-dependent*,
//! and are given to the parser whole.

mod cache;
mod collect;
mod dependent;
mod dfa;
mod exclusion;
mod result;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BinaryHeap, VecDeque};

pub(crate) use cache::MaskCache;
use result::Position;
pub(crate) use result::{Mask, TokenOrigin};
pub(crate) use search::{Effort, Progress, Search, Trace};

use crate::parser::Item;
use crate::program::Span;
use crate::tables::TableQuery;
use crate::vocabulary::TrieNodeId;

/// What one matcher keeps from search to search.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    /// The result of the last search.
    pub mask: Mask,
    beyond: BeyondBorders,
    scratch: Scratch,
}

/// The part of the last mask that lay beyond the first borders. It is the mask cache's last-used
/// slot, which needs no key: while the output only grows, equal items mean equal things.
#[derive(Debug, Default)]
struct BeyondBorders {
    /// The items that waited at the borders. There are none if the part must not be used again.
    items: Vec<Waiting>,
    tokens: Mask,
    oldest_frame: u32,
}

/// Buffers whose contents mean nothing between searches.
#[derive(Debug, Default)]
struct Scratch {
    waiting: BinaryHeap<Waiting>,
    seeds: Vec<Item>,
    ready: Vec<Item>,
    walks: VecDeque<(TrieNodeId, Span, u32)>,
    key: cache::Key,
    /// The tables of the current position: an automaton's id, a query, and the index in the mask.
    tables_here: Vec<(u64, TableQuery, u32)>,
}

/// An item that goes on at a position, after some borders within the token.
///
/// The greatest is the one with the longest tokens ahead of it. Crossing a border only ever
/// shortens them, so by the time a position's turn comes, all of its items have arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    position: Position,
    borders: u32,
    item: Item,
}

impl Workspace {
    /// To be called when the arena has lost entries that the matcher's items pointed to.
    pub fn forget(&mut self) {
        self.beyond.items.clear();
    }

    /// With room for a typical mask, so that the first steps of an output do not pay for growth.
    pub fn with_room() -> Self {
        let mut workspace = Self::default();
        let Self { mask, beyond, scratch } = &mut workspace;
        beyond.items.reserve(8);
        beyond.tokens.tables.reserve(16);
        beyond.tokens.tokens.reserve(64);
        mask.tables.reserve(24);
        mask.tokens.reserve(96);
        scratch.waiting.reserve(12);
        scratch.ready.reserve(16);
        scratch.tables_here.reserve(8);
        scratch.walks.reserve(64);
        scratch.key.numbers.reserve(192);
        workspace
    }
}
