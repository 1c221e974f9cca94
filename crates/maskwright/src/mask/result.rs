//! A mask as the union of its parts, which is only turned into bits when a row is written.

use std::sync::Arc;

use maskwright_grammar::regular::ByteSet;

use super::cache::CachedMask;
use crate::parser::Item;
use crate::program::{Program, TokensId};
use crate::tables::{Source, SourceId, Table, TableQuery, TableRef, Tables};
use crate::vocabulary::{
    TokenId, TokenSet, Trie, TrieId, TrieNodeId, clear_bit, reset_row, set_bit,
};

/// A node of the vocabulary's trie, or of the leftovers of one of a mask's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(super) trie: TrieId,
    pub(super) node: TrieNodeId,
    /// The number of bytes that lead to the node.
    pub(super) depth: u32,
    /// The index of the table whose leftovers these are.
    pub(super) table: Option<u32>,
}

impl Position {
    #[inline]
    pub(super) fn source_id(&self) -> SourceId {
        (self.trie, self.node)
    }
}

/// Why some tokens are allowed, and where they leave the parser.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TokenOrigin {
    /// After the token, this item is live.
    Token(TokenId, Item),
    /// After any token of the set, this item is live.
    Named(TokensId, Item),
    /// The item takes the accepted tokens of one of the mask's tables.
    Table { table: u32, item: Item, position: Position, query: TableQuery },
}

/// Some of a mask's tokens.
#[derive(Debug, Default)]
pub(crate) struct Part {
    pub tables: Vec<TableRef>,
    pub tokens: Vec<TokenId>,
    pub named: Vec<TokensId>,
    /// Tokens that only the parser can decide. Its verdict overrules every part.
    pub context_dependent: Vec<TokenId>,
    pub refused: Vec<TokenId>,
}

impl Part {
    /// With room for a typical mask, so that the first steps of an output do not pay for growth.
    pub(super) fn with_room() -> Self {
        Self { tables: Vec::with_capacity(16), tokens: Vec::with_capacity(64), ..Self::default() }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.tables.clear();
        self.tokens.clear();
        self.named.clear();
        self.context_dependent.clear();
        self.refused.clear();
    }
}

/// The tokens that may come next.
#[derive(Debug, Default)]
pub(crate) struct Mask {
    /// The tokens that stay within the current literal or terminal, and the verdicts on
    /// context-dependent tokens.
    pub within: Part,
    /// The tokens that cross a border. From one step to the next these are often the same.
    pub(super) across: Part,
    /// An entry of the mask cache that replaces `across`.
    pub(super) cached_across: Option<Arc<CachedMask>>,
    /// An entry of the mask cache that replaces both parts.
    pub(super) cached_whole: Option<Arc<CachedMask>>,
}

impl Mask {
    /// The tables are numbered through `within`, and on through `across`.
    #[inline]
    pub fn table<'s>(&'s self, tables: &'s Tables, index: u32) -> &'s Table {
        let in_across = || &self.across.tables[index as usize - self.within.tables.len()];
        tables.get(self.within.tables.get(index as usize).unwrap_or_else(in_across))
    }

    #[inline]
    pub fn source<'s>(&'s self, tables: &'s Tables, position: Position) -> Source<'s> {
        let leftovers =
            position.table.and_then(|it| self.table(tables, it).exits.leftovers.as_ref());
        let trie: &Trie = leftovers.map_or(tables.vocabulary.trie(), |leftovers| &leftovers.trie);
        Source { trie, node: position.node, depth: position.depth }
    }

    /// The bytes with which tokens go on at `position`.
    #[inline]
    pub(super) fn bytes_at<'s>(&'s self, tables: &'s Tables, position: Position) -> &'s ByteSet {
        match position.table.and_then(|table| self.table(tables, table).exits.leftovers.as_ref()) {
            Some(leftovers) if position.node == Trie::ROOT => &leftovers.first,
            Some(leftovers) => &leftovers.trie.node(position.node).children,
            None => &tables.vocabulary.trie().node(position.node).children,
        }
    }

    /// The part for tokens that have crossed this many borders.
    #[inline]
    pub(super) fn part_mut(&mut self, borders: u32) -> &mut Part {
        if borders == 0 { &mut self.within } else { &mut self.across }
    }

    #[inline]
    pub(super) fn across(&self) -> &Part {
        self.cached_across.as_ref().map_or(&self.across, |cached| &cached.part)
    }

    /// `row` is as wide as the vocabulary's bitmask.
    #[inline]
    pub fn write(&self, tables: &Tables, program: &Program, row: &mut [u32]) {
        match &self.cached_whole {
            Some(whole) => write(&[&whole.part], tables, program, row),
            None => write(&[&self.within, self.across()], tables, program, row),
        }
    }
}

#[inline]
fn write(parts: &[&Part], tables: &Tables, program: &Program, row: &mut [u32]) {
    // The row is written once where that is possible: a dense table is copied instead of zeros.
    let is_dense = |set: &&TokenSet| matches!(set, TokenSet::Dense(_));
    let first_dense = parts.iter().find_map(|part| {
        part.tables.iter().map(|table| &tables.get(table).accepted).find(is_dense)
    });
    match first_dense {
        Some(TokenSet::Dense(bits)) => reset_row(row, Some(bits)),
        _ => reset_row(row, None),
    }
    for part in parts {
        for table in part.tables.iter().map(|table| tables.get(table)) {
            if first_dense.is_none_or(|copied| !std::ptr::eq(copied, &table.accepted)) {
                table.accepted.add_to(row);
            }
        }
        part.named.iter().for_each(|&tokens| program[tokens].add_to(row));
        part.tokens.iter().for_each(|&token| set_bit(row, token));
    }
    parts[0].refused.iter().for_each(|&token| clear_bit(row, token));
}
