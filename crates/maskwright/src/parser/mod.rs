//! Runs a program a symbol at a time, on all parses at once, as a GLL parser does.
//!
//! Between symbols the state is a set of [`Item`]s that have just read one. [`Parser::expand`]
//! follows them through forks, calls and returns to the *ready* items, which read the next.
//! Every item can be finished, so a prefix is valid exactly when some item is left.

mod arena;
mod expand;
mod lists;
mod merge;
mod read;
mod reorderings;
mod small_map;
#[cfg(test)]
mod tests;

use maskwright_grammar::regular::{ByteSet, StateId, Window};
use maskwright_grammar::work::Meter;
use rustc_hash::FxHashMap;

pub(crate) use arena::{Arena, Edge, Extent, FrameId, KeySet, NONE, Record, Register, TrailId};
use expand::Arrival;
pub(crate) use lists::{Excluded, Reliance};
use small_map::SmallMap;

use crate::fast_path::FastPaths;
use crate::program::{CompiledTerminal, Node, NodeId, Program, Span};
use crate::{TokenId, Vocabulary};

/// One letter of the alphabet that grammars are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A byte of text.
    Byte(u8),
    /// A token that the grammar names.
    Token(TokenId),
}

/// How an item stands to its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u32)]
pub(crate) enum Phase {
    /// It has only just arrived, and has not been expanded yet.
    Arrived,
    /// It is within a literal, a key or a terminal.
    Reading,
    /// It is within a terminal that counts tokens, and has counted the token that is being read.
    TokenCounted,
    /// Its undeclared key ended somewhere in a table, so the key's bytes are not known.
    KeyEnded,
}

/// One parse, as far as it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Item {
    pub node: NodeId,
    pub phase: Phase,
    /// The frame's count or record.
    pub register: Register,
    pub stack: FrameId,
    pub trail: TrailId,
    /// In a terminal: the automaton's state, and the count so far.
    pub state: StateId,
    pub count: u32,
    /// The literals, or the declared keys, that start with the bytes read so far.
    pub literals: Span,
    /// How many bytes of a literal or a key have been read.
    pub depth: u32,
    /// In an undeclared key: the rest of each earlier one that starts as this one does.
    pub earlier: KeySet,
}

impl Item {
    pub fn start(node: NodeId) -> Self {
        let (stack, trail) = (FrameId(NONE), TrailId(NONE));
        Self {
            node,
            phase: Phase::Arrived,
            register: Register::FRESH,
            stack,
            trail,
            state: StateId::DEAD,
            count: 0,
            literals: Span::default(),
            depth: 0,
            earlier: KeySet::EMPTY,
        }
    }

    /// The same parse, arriving at `node`.
    #[inline]
    pub fn to(&self, node: NodeId) -> Self {
        Self { register: self.register, stack: self.stack, trail: self.trail, ..Self::start(node) }
    }

    #[inline]
    pub fn has_just_arrived(&self) -> bool {
        self.phase == Phase::Arrived
    }

    /// The same parse after more of its terminal, which took it to `state` and added `count`.
    #[inline]
    pub fn within(&self, terminal: &CompiledTerminal, state: StateId, count: u32) -> Self {
        // Past its lower bound an unbounded count no longer matters, and items can merge.
        let most = if terminal.window.max == u32::MAX { terminal.window.min } else { u32::MAX };
        Self { state, count: (self.count + count).min(most), ..*self }
    }

    /// Holds every byte that the item's terminal can read next.
    #[inline]
    pub fn next_bytes(&self, terminal: &CompiledTerminal) -> ByteSet {
        match self.state == terminal.start {
            true => terminal.first,
            false => terminal.automaton.state(self.state).first,
        }
    }

    /// The bounds on what the item's terminal may still count.
    #[inline]
    pub fn window(&self, terminal: &CompiledTerminal) -> Window {
        terminal.window.after(self.count).unwrap_or(Window { min: 1, max: 0 })
    }
}

/// Buffers that are reused from step to step.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    /// The result of the last expansion.
    pub ready: Vec<Item>,
    /// The arrivals that it has yet to follow, and those that it has followed.
    open: Vec<Arrival>,
    arrivals: SmallMap<(NodeId, Register, FrameId), ()>,
    /// The frames that it has opened, by their entry, and those that it has returned from.
    frames: SmallMap<(NodeId, TrailId), FrameId>,
    returned: SmallMap<FrameId, TrailId>,
    /// What it has added to the arena, so that equal things get equal ids and their items merge.
    trails: SmallMap<(TrailId, u32), TrailId>,
    records: SmallMap<Record, Register>,
    key_sets: SmallMap<(KeySet, u32), KeySet>,
    /// For merging: the first item at each point, and which frames are known to cover which.
    points: SmallMap<Item, usize>,
    covered: FxHashMap<(FrameId, FrameId), bool>,
    by_name: Vec<Item>,
}

impl Scratch {
    /// Forgets the last expansion.
    #[inline]
    fn clear(&mut self) {
        self.ready.clear();
        self.open.clear();
        self.arrivals.clear();
        self.frames.clear();
        self.returned.clear();
        self.trails.clear();
        self.records.clear();
        self.key_sets.clear();
    }
}

pub(crate) struct Parser<'a> {
    pub program: &'a Program,
    pub vocabulary: &'a Vocabulary,
    pub paths: &'a FastPaths,
    pub arena: &'a mut Arena,
    pub scratch: &'a mut Scratch,
    pub fuel: Meter,
    /// How far expansions have relied on a [`KeySet::UNKNOWN`], and so may have gone wrong.
    pub unsure: Reliance,
    /// How far they have relied on known keys, and so would go otherwise after other keys.
    pub on_keys: Reliance,
    /// The oldest frame whose callers have been read. A result depends on no frame before it.
    pub oldest_frame: u32,
}

impl<'a> Parser<'a> {
    /// The terminal that a ready item is in, if any.
    #[inline(always)]
    pub fn terminal_of(&self, node: NodeId) -> Option<&'a CompiledTerminal> {
        let program = self.program;
        match program[node] {
            Node::Terminal { terminal, .. } => Some(&program[terminal]),
            Node::Other { list, class } => Some(&program[program[list].others[class as usize].key]),
            _ => None,
        }
    }
}
