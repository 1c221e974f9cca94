//! A mask as the union of its parts.

use std::collections::VecDeque;
use std::sync::Arc;

use maskwright_grammar::regular::ByteSet;

use super::recall::Remembered;
use crate::parser::Item;
use crate::program::{Program, Span, TokensId};
use crate::tables::{Cache, Place, Question, Source, Table, TableRef};
use crate::vocabulary::{
    TokenId, TokenSet, Trie, TrieId, TrieNodeId, clear_bit, reset_row, set_bit,
};

/// A node of the vocabulary's trie, or of the leftovers of one of a plan's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(super) trie: TrieId,
    pub(super) node: TrieNodeId,
    pub(super) depth: u32,
    pub(super) table: Option<u32>,
}

impl Position {
    #[inline]
    pub(super) fn place(&self) -> Place {
        (self.trie, self.node)
    }
}

/// An item that goes on at a position, after `hops` words and terminals within the token.
#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    pub position: Position,
    pub hops: u32,
    pub item: Item,
}

/// Why some tokens are allowed: what a budget needs to know to price them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lead {
    /// After the token, this item is live.
    Token(TokenId, Item),
    /// After any token of the set, this item is live.
    Named(TokensId, Item),
    /// The item takes the accepted tokens of one of the plan's tables.
    Table { table: u32, item: Item, position: Position, question: Question },
}

/// Some of a mask's tokens.
#[derive(Debug, Default)]
pub(crate) struct Part {
    pub tables: Vec<TableRef>,
    pub tokens: Vec<TokenId>,
    pub named: Vec<TokensId>,
    /// Tokens that only the parser can decide. Its verdict overrules every part.
    pub suspects: Vec<TokenId>,
    pub refused: Vec<TokenId>,
}

impl Part {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.tables.clear();
        self.tokens.clear();
        self.named.clear();
        self.suspects.clear();
        self.refused.clear();
    }
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// The tokens that stay within the current word or terminal, and the verdicts on suspects.
    pub near: Part,
    /// The tokens that go past it. From one step to the next these are often the same.
    pub(super) far: Part,
    /// Stands in for `far`, and then for both.
    pub(super) recalled_far: Option<Arc<Remembered>>,
    pub(super) recalled_whole: Option<Arc<Remembered>>,
    /// What the far part was found from, unless that is no longer in the arena.
    pub(super) far_origin: Vec<Waiting>,
    /// The oldest frame that the far part may depend on.
    pub(super) far_frame: u32,
    /// Only kept when the search is priced.
    pub leads: Vec<Lead>,
    /// For a budget: no allowed token leaves a cost to finish above this.
    pub dearest: Option<u64>,
    pub(super) waiting: Vec<Waiting>,
    pub(super) seeds: Vec<Item>,
    pub(super) ready: Vec<Item>,
    pub(super) walks: VecDeque<(TrieNodeId, Span, u32)>,
    pub(super) situations: [Vec<u32>; 2],
}

impl Plan {
    /// With room for a typical mask, so that the first steps of an output do not pay for growth.
    pub fn with_room() -> Self {
        let part = || Part {
            tables: Vec::with_capacity(16),
            tokens: Vec::with_capacity(64),
            ..Part::default()
        };
        Self {
            near: part(),
            far: part(),
            far_origin: Vec::with_capacity(8),
            waiting: Vec::with_capacity(12),
            seeds: Vec::with_capacity(8),
            ready: Vec::with_capacity(16),
            walks: VecDeque::with_capacity(64),
            situations: [(); 2].map(|()| Vec::with_capacity(192)),
            ..Self::default()
        }
    }

    /// To be called when entries of the arena may be reused.
    pub fn forget(&mut self) {
        self.far_origin.clear();
    }

    #[inline]
    pub fn table<'s>(&'s self, cache: &'s Cache, index: u32) -> &'s Table {
        table_in(cache, &self.near, &self.far, index)
    }

    #[inline]
    pub fn source<'s>(&'s self, cache: &'s Cache, position: Position) -> Source<'s> {
        source_in(cache, &self.near, &self.far, position)
    }

    /// The bytes with which tokens go on at `position`.
    #[inline]
    pub(super) fn bytes_at<'s>(&'s self, cache: &'s Cache, position: Position) -> &'s ByteSet {
        match position.table.and_then(|table| self.table(cache, table).exits.leftovers.as_ref()) {
            Some(leftovers) if position.node == Trie::ROOT => &leftovers.first,
            Some(leftovers) => &leftovers.trie.node(position.node).children,
            None => &cache.vocabulary.trie().node(position.node).children,
        }
    }

    #[inline]
    pub(super) fn far_part(&self) -> &Part {
        self.recalled_far.as_ref().map_or(&self.far, |far| &far.part)
    }

    /// `row` is as wide as the vocabulary's bitmask.
    #[inline]
    pub fn write(&self, cache: &Cache, program: &Program, row: &mut [u32]) {
        match &self.recalled_whole {
            Some(whole) => write(&[&whole.part], cache, program, row),
            None => write(&[&self.near, self.far_part()], cache, program, row),
        }
    }
}

#[inline]
fn write(parts: &[&Part], cache: &Cache, program: &Program, row: &mut [u32]) {
    let is_dense = |set: &&TokenSet| matches!(set, TokenSet::Dense(_));
    let first_dense = parts.iter().find_map(|part| {
        part.tables.iter().map(|table| &cache.table(table).accepted).find(is_dense)
    });
    match first_dense {
        Some(TokenSet::Dense(bits)) => reset_row(row, Some(bits)),
        _ => reset_row(row, None),
    }
    for part in parts {
        for table in part.tables.iter().map(|table| cache.table(table)) {
            if first_dense.is_none_or(|copied| !std::ptr::eq(copied, &table.accepted)) {
                table.accepted.add_to(row);
            }
        }
        part.named.iter().for_each(|&tokens| program[tokens].add_to(row));
        part.tokens.iter().for_each(|&token| set_bit(row, token));
    }
    parts[0].refused.iter().for_each(|&token| clear_bit(row, token));
}

#[inline]
fn table_in<'t>(cache: &'t Cache, near: &'t Part, far: &'t Part, index: u32) -> &'t Table {
    let in_far = || &far.tables[index as usize - near.tables.len()];
    cache.table(near.tables.get(index as usize).unwrap_or_else(in_far))
}

#[inline]
pub(super) fn source_in<'t>(
    cache: &'t Cache,
    near: &'t Part,
    far: &'t Part,
    position: Position,
) -> Source<'t> {
    let leftovers =
        position.table.and_then(|it| table_in(cache, near, far, it).exits.leftovers.as_ref());
    let trie: &Trie = leftovers.map_or(cache.vocabulary.trie(), |leftovers| &leftovers.trie);
    Source { trie, node: position.node, depth: position.depth }
}
