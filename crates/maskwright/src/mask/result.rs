//! A mask as the union of its parts, which is only turned into bits when a row is written.

use std::sync::Arc;

use maskwright_grammar::regular::ByteSet;

use super::cache::CachedMask;
use crate::parser::Item;
use crate::program::{Program, TokensId};
use crate::tables::{Source, SourceId, Table, TableQuery, Tables};
use crate::vocabulary::{
    TokenId, TokenSet, Trie, TrieId, TrieNodeId, clear_bit, reset_row, set_bit,
};

/// A node of the vocabulary's trie, or of the leftovers of one of a mask's tables.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    /// The most bytes that a token has left here.
    pub(super) height: u32,
    pub(super) trie: TrieId,
    pub(super) node: TrieNodeId,
    /// The number of bytes that lead to the node.
    pub(super) depth: u32,
    /// The index of the table whose leftovers these are.
    pub(super) table: Option<u32>,
}

impl Position {
    #[inline]
    pub(super) fn root(trie: TrieId, height: u32, table: Option<u32>) -> Self {
        Self { height, trie, node: Trie::ROOT, depth: 0, table }
    }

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
    Table { item: Item, position: Position, query: TableQuery },
}

/// The tokens that may come next: those of the first four fields, less the `refused`.
#[derive(Debug, Default)]
pub(crate) struct Mask {
    pub(super) tables: Vec<Arc<Table>>,
    pub(super) tokens: Vec<TokenId>,
    pub(super) named: Vec<TokensId>,
    pub(super) cached: Option<Arc<CachedMask>>,
    pub(super) refused: Vec<TokenId>,
    /// Tokens that the search may have missed, or accepted wrongly. The parser decides them.
    pub context_dependent: Vec<TokenId>,
}

/// Where a later part of a [`Mask`] starts in each of its lists.
#[derive(Clone, Copy, Default)]
pub(super) struct Start {
    pub tables: usize,
    pub tokens: usize,
    pub named: usize,
    pub context_dependent: usize,
}

impl Mask {
    #[inline]
    pub(super) fn end(&self) -> Start {
        let (tables, tokens, named) = (self.tables.len(), self.tokens.len(), self.named.len());
        Start { tables, tokens, named, context_dependent: self.context_dependent.len() }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.tables.clear();
        self.named.clear();
        self.cached = None;
        self.tokens.clear();
        self.refused.clear();
        self.context_dependent.clear();
    }

    #[inline]
    pub fn source<'s>(&'s self, tables: &'s Tables, position: Position) -> Source<'s> {
        let leftovers =
            position.table.and_then(|it| self.tables[it as usize].exits.leftovers.as_ref());
        let trie: &Trie = leftovers.map_or(tables.vocabulary.trie(), |leftovers| &leftovers.trie);
        Source { trie, node: position.node, depth: position.depth }
    }

    /// The bytes with which tokens go on at `position`.
    #[inline]
    pub(super) fn bytes_at(&self, tables: &Tables, position: Position) -> ByteSet {
        match position.table.and_then(|table| self.tables[table as usize].exits.leftovers.as_ref())
        {
            // Most leftovers are only ever looked at through tables, so their trie stays unloaded.
            Some(leftovers) if position.node == Trie::ROOT => leftovers.first,
            _ => self.source(tables, position).trie.node(position.node).children,
        }
    }

    /// The tables whose accepted tokens are in the mask, those of its cached part included.
    #[inline]
    pub(super) fn all_tables(&self, start: Start) -> impl Iterator<Item = &Arc<Table>> + Clone {
        self.tables[start.tables..]
            .iter()
            .chain(self.cached.as_ref().map_or(&[][..], |cached| &cached.tables))
    }

    /// `row` is as wide as the vocabulary's bitmask.
    #[inline]
    pub fn write(&self, program: &Program, row: &mut [u32]) {
        let of_tables = self.all_tables(Start::default()).map(|table| &table.accepted);
        let sets = of_tables.chain(self.cached.iter().map(|cached| &cached.tokens));
        // The row is written once where that is possible: a dense set is copied instead of zeros.
        let copied = sets.clone().map(|set| set.parts().1).find(|bits| !bits.is_empty());
        reset_row(row, copied);
        let is_copied = |set: &TokenSet| copied.is_some_and(|it| std::ptr::eq(it, set.parts().1));
        sets.filter(|set| !is_copied(set)).for_each(|set| set.add_to(row));
        self.named.iter().for_each(|&tokens| program[tokens].add_to(row));
        self.tokens.iter().for_each(|&token| set_bit(row, token));
        self.refused.iter().for_each(|&token| clear_bit(row, token));
    }
}
