//! Runs a program a symbol at a time, on all parses at once, as a GLL parser does.
//!
//! Between symbols the state is a set of [`Item`]s that have just read one. [`Parser::expand`]
//! follows them through forks, calls and returns to the *ready* items, which read the next.
//! Every item can be finished, so a prefix is valid exactly when some item is left.

mod arena;
mod expand;
mod lists;
mod read;
mod small_map;

use maskwright_grammar::regular::{StateId, Window};
use maskwright_grammar::work::Meter;

pub(crate) use arena::{Arena, Edge, Extent, NONE, Record, StackId, TrailId, WordSet};
use expand::Arrival;
pub(crate) use lists::Excluded;
use small_map::SmallMap;

use crate::program::{Node, NodeId, Program, Span, Text};
use crate::{TokenId, Vocabulary};

/// One letter of the alphabet that grammars are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A byte of text.
    Byte(u8),
    /// A token that the grammar names.
    Token(TokenId),
}

/// The state of an item that has only just arrived at its node.
const ARRIVED: StateId = StateId(u32::MAX);
/// The state of an item whose undeclared key has ended somewhere in a table.
pub(crate) const DEPARTED: StateId = StateId(u32::MAX - 1);

/// One parse, as far as it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Item {
    pub node: NodeId,
    /// The frame's count or record; zero in a new frame.
    pub register: u32,
    pub stack: StackId,
    pub trail: TrailId,
    /// In a terminal: the automaton's state, and the count so far.
    pub state: StateId,
    pub count: u32,
    /// The words, or the declared keys, that start with the `depth` bytes read so far. A terminal
    /// that counts tokens keeps in `depth` whether it has counted the current one.
    pub words: Span,
    pub depth: u32,
    /// In an undeclared key: the rest of each earlier one that starts as this one does.
    pub earlier: WordSet,
}

impl Item {
    pub fn start(node: NodeId) -> Self {
        let (stack, trail) = (StackId(NONE), TrailId(NONE));
        Self {
            node,
            register: 0,
            stack,
            trail,
            state: ARRIVED,
            count: 0,
            words: Span::default(),
            depth: 0,
            earlier: WordSet::EMPTY,
        }
    }

    /// The same parse, arriving at `node`.
    #[inline]
    pub fn to(&self, node: NodeId) -> Self {
        Self { register: self.register, stack: self.stack, trail: self.trail, ..Self::start(node) }
    }

    #[inline]
    pub fn has_just_arrived(&self) -> bool {
        self.state == ARRIVED
    }

    /// The same parse after more of its terminal, which took it to `state` and added `count`.
    #[inline]
    pub fn within(&self, text: &Text, state: StateId, count: u32) -> Self {
        // Past its lower bound an unbounded count no longer matters, and items can merge.
        let most = if text.window.max == u32::MAX { text.window.min } else { u32::MAX };
        Self { state, count: (self.count + count).min(most), ..*self }
    }

    /// The bounds on what the item's terminal may still count.
    #[inline]
    pub fn window(&self, text: &Text) -> Window {
        text.window.after(self.count).unwrap_or(Window { min: 1, max: 0 })
    }
}

/// Buffers that are reused from step to step.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pub ready: Vec<Item>,
    open: Vec<Arrival>,
    arrivals: SmallMap<(NodeId, u32, StackId), ()>,
    frames: SmallMap<(NodeId, TrailId), StackId>,
    returned: SmallMap<StackId, TrailId>,
    trails: SmallMap<(TrailId, u32), TrailId>,
    records: SmallMap<Record, u32>,
    word_sets: SmallMap<(WordSet, u32), WordSet>,
    distinct: SmallMap<Item, ()>,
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
        self.word_sets.clear();
    }
}

pub(crate) struct Parser<'a> {
    pub program: &'a Program,
    pub vocabulary: &'a Vocabulary,
    pub arena: &'a mut Arena,
    pub scratch: &'a mut Scratch,
    pub meter: Meter,
    /// Set when an expansion needed a [`WordSet::UNKNOWN`], and so may have gone wrong.
    pub unsure: bool,
    /// The oldest frame that an expansion has returned from.
    pub oldest_frame: u32,
}

impl<'a> Parser<'a> {
    /// The terminal that a ready item is in, if any.
    #[inline]
    pub fn text_of(&self, node: NodeId) -> Option<&'a Text> {
        let program = self.program;
        match program[node] {
            Node::Text { text, .. } => Some(&program[text]),
            Node::Other { list, class } => Some(&program[program[list].others[class as usize].key]),
            _ => None,
        }
    }
}
