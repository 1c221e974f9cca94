//! Token tables: what one state of a terminal makes of every token, whatever surrounds it.
//!
//! A table is built over a *source*: the vocabulary's trie, one of its subtrees, or the leftovers
//! of another table. So the tokens that leave a terminal are resolved by tables too, and a whole
//! chain (string, comma, next string) is shared by every grammar that has those terminals.

mod automata;
mod build;
mod departures;
mod lookup;
mod open_strings;
mod outcomes;
mod quotes;
mod recent;
mod state_sets;
mod sweep;
#[cfg(test)]
mod tests;
mod walk;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use maskwright_grammar::regular::{ByteSet, StateId, Window};
use smallvec::SmallVec;

pub(crate) use automata::SharedAutomaton;
pub(crate) use lookup::Tables;

use crate::store::{Stored, share_of};
use crate::vocabulary::{Entry, Row, TokenId, TokenSet, Trie, TrieId, TrieNodeId};

/// The entries that go on past one node of a trie, less the `depth` bytes that lead to it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub trie: &'a Trie,
    pub node: TrieNodeId,
    pub depth: u32,
}

impl Source<'_> {
    fn source_id(&self) -> SourceId {
        (self.trie.id, self.node)
    }

    /// How many of its entries go on with one of `bytes`.
    pub fn behind(&self, bytes: ByteSet) -> usize {
        let node = self.trie.node(self.node);
        let children = (node.children & bytes).iter().filter_map(|byte| node.child(byte));
        children.map(|child| self.trie.node(child).size()).sum()
    }
}

/// What tells one source from all others.
pub(crate) type SourceId = (TrieId, TrieNodeId);

/// What is asked of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableQuery {
    pub state: StateId,
    /// The further count with which the terminal must be able to finish.
    pub window: Window,
    /// Entries that start with this byte are left out.
    pub without: Option<u8>,
    /// Leftovers that start with any other byte are of no use.
    pub followers: Followers,
}

/// The kinds of byte that can follow a terminal: lower case, upper case, past ASCII, and the rest.
///
/// Thousands of tokens leave a name at a capital or an accent, where few grammars can go on. Exact
/// sets would leave out little more than these do, and would keep grammars from sharing tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Followers(u8);

impl Followers {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(0b1111);

    /// These, and the kind of `byte`.
    #[inline]
    pub fn with(self, byte: u8) -> Self {
        let kind = match byte {
            b'a'..=b'z' => 1,
            b'A'..=b'Z' => 2,
            0x80.. => 4,
            _ => 8,
        };
        Self(self.0 | kind)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    fn may_hold(self, byte: u8) -> bool {
        self.with(byte) == self
    }
}

/// A source, an automaton and a query, packed to be quick to hash and compare.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub(crate) struct TableKey([u64; 4]);

impl TableKey {
    #[inline]
    fn new((trie, node): SourceId, automaton: &SharedAutomaton, query: TableQuery) -> Self {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let TableQuery { state, window, without, followers } = query;
        let without = without.map_or(0, |byte| u64::from(byte) + 1);
        Self([
            trie.0,
            automaton.id << 13 | without << 4 | u64::from(followers.0),
            pair(node.0, state.0),
            pair(window.min, window.max),
        ])
    }
}

impl PartialEq for TableKey {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
    }
}

impl Hash for TableKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|&word| hasher.write_u64(word));
    }
}

/// The fields that every mask reads come first.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Table {
    pub exits: Exits,
    /// The tokens that stay within the terminal.
    pub accepted: TokenSet,
}

impl Table {
    pub fn heap_bytes(&self) -> usize {
        let leftovers =
            self.exits.leftovers.as_ref().map_or(0, |it| share_of(&it.trie, Trie::heap_bytes));
        let skipped = self.exits.skipped.as_ref().map_or(0, |it| size_of_val(&it.tokens[..]));
        let accepted = match &self.accepted {
            TokenSet::Shared(row) => share_of(row, Row::heap_bytes),
            own => own.heap_bytes(),
        };
        accepted + leftovers + skipped
    }
}

/// The tokens that are not accepted, but may go on after the terminal has ended within them.
#[derive(Debug, Default)]
pub(crate) struct Exits {
    /// Children of the source at which the terminal may end, too large to be worth copying.
    pub children: SmallVec<[TrieNodeId; 2]>,
    /// The bytes that are left of all the others.
    pub leftovers: Option<Leftovers>,
    pub skipped: Option<Box<Skipped>>,
}

impl Exits {
    /// How many leftovers and skipped tokens there are.
    #[inline]
    pub fn token_count(&self) -> usize {
        let leftovers = self.leftovers.as_ref().map_or(0, |it| it.size as usize);
        leftovers + self.skipped.as_ref().map_or(0, |it| it.tokens.len())
    }
}

/// Exits that were left out: there were too many, or it takes a bound to refuse their tokens. The
/// parser has to decide those, unless nothing that follows the terminal can read one of `first`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Skipped {
    /// Holds the byte after each such exit.
    pub first: ByteSet,
    pub tokens: Vec<TokenId>,
}

/// A trie, with a copy of all that finding a known table over it needs.
#[derive(Debug)]
pub(crate) struct Leftovers {
    pub trie: Arc<Trie>,
    pub id: TrieId,
    pub first: ByteSet,
    pub height: u32,
    pub size: u32,
}

impl Leftovers {
    fn of(trie: Arc<Trie>) -> Self {
        let root = trie.node(Trie::ROOT);
        Self {
            id: trie.id,
            first: root.children,
            height: root.height,
            size: root.size() as u32,
            trie,
        }
    }
}

impl Stored for Table {
    type Key = TableKey;

    fn weight(self: &Arc<Self>, _: &TableKey) -> usize {
        self.heap_bytes()
    }
}

/// Rows are stored by the hash of their bits.
impl Stored for Row {
    type Key = u64;

    fn weight(self: &Arc<Self>, _: &u64) -> usize {
        share_of(self, Self::heap_bytes)
    }
}

/// Leftovers are stored by their entries.
impl Stored for Trie {
    type Key = Box<[Entry]>;

    fn weight(self: &Arc<Self>, entries: &Self::Key) -> usize {
        share_of(self, Self::heap_bytes) + size_of_val(&entries[..])
    }
}
