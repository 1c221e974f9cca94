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
mod exclusion;
mod result;
mod search;

use std::collections::VecDeque;

pub(crate) use cache::MaskCache;
pub(crate) use result::{Mask, TokenOrigin};
use result::{Part, Position};
pub(crate) use search::{Effort, Progress, Search, Trace};

use crate::parser::Item;
use crate::program::Span;
use crate::vocabulary::TrieNodeId;

/// What one matcher keeps from search to search.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    /// The result of the last search.
    pub mask: Mask,
    memo: Memo,
    scratch: Scratch,
}

/// What the last mask's tokens across borders were found from, so that the next one can keep them.
#[derive(Debug, Default)]
struct Memo {
    /// Empty if those items are no longer in the arena.
    waiting: Vec<Waiting>,
    /// The oldest frame that those tokens may depend on.
    oldest_frame: u32,
}

/// Buffers whose contents mean nothing between searches.
#[derive(Debug, Default)]
struct Scratch {
    waiting: Vec<Waiting>,
    seeds: Vec<Item>,
    ready: Vec<Item>,
    walks: VecDeque<(TrieNodeId, Span, u32)>,
    key: Vec<u32>,
}

/// An item that goes on at a position, after some borders within the token.
#[derive(Clone, Copy, Debug)]
struct Waiting {
    position: Position,
    borders: u32,
    item: Item,
}

impl Workspace {
    /// With room for a typical mask, so that the first steps of an output do not pay for growth.
    pub fn with_room() -> Self {
        Self {
            mask: Mask { within: Part::with_room(), across: Part::with_room(), ..Mask::default() },
            memo: Memo { waiting: Vec::with_capacity(8), oldest_frame: 0 },
            scratch: Scratch {
                waiting: Vec::with_capacity(12),
                seeds: Vec::with_capacity(8),
                ready: Vec::with_capacity(16),
                walks: VecDeque::with_capacity(64),
                key: Vec::with_capacity(192),
            },
        }
    }

    /// To be called when entries of the arena may be reused, as after a rollback.
    pub fn forget(&mut self) {
        self.memo.waiting.clear();
    }
}
