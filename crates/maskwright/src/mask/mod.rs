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
mod queue;
mod result;
mod search;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

pub(crate) use cache::MaskCache;
use queue::{Queue, Waiting};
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
    scratch: Scratch,
    /// Goes up with each search that is too long to be quick, and down with each other one.
    long_searches: u8,
}

/// Buffers whose contents mean nothing between searches.
#[derive(Debug, Default)]
struct Scratch {
    waiting: Queue,
    seeds: Vec<Item>,
    ready: Vec<Item>,
    walks: VecDeque<(TrieNodeId, Span, u32)>,
    key: cache::Key,
    /// The tables of the current position: an automaton's id, a query, and the index in the mask.
    tables_here: Vec<(u64, TableQuery, u32)>,
}

impl Workspace {
    /// With room for a typical mask, so that the first steps of an output do not pay for growth.
    pub fn with_room() -> Self {
        let mut workspace = Self::default();
        let Self { mask, scratch, .. } = &mut workspace;
        mask.tables.reserve(24);
        mask.tokens.reserve(96);
        scratch.waiting.reserve(24);
        scratch.ready.reserve(16);
        scratch.tables_here.reserve(8);
        scratch.walks.reserve(64);
        scratch.key.numbers.reserve(192);
        workspace
    }
}
