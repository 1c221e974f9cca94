//! What items point into: the stack tree, the lists' records, the marks passed and the output.
//!
//! All of it only grows as the output does, and nothing changes once its position is left behind.
//! So a rollback is a truncation, and a fork shares all but the newest entries.

use crate::log::Log;
use crate::program::NodeId;

/// No entry: the bottom of the stack, the start of a trail, the empty set.
pub(crate) const NONE: u32 = u32::MAX;

/// Set in a register that holds the index of a record, rather than a count.
const RECORD: u32 = 1 << 31;

/// A frame, named by the first of its edges. All callers that enter one rule at one position share
/// a frame, which keeps ambiguity polynomial and lets left recursion point back at itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StackId(pub u32);

/// One caller of a frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub node: NodeId,
    pub register: u32,
    pub stack: StackId,
    /// The frame's next edge.
    pub next: u32,
}

/// The last mark that a parse has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TrailId(pub u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trail {
    pub previous: TrailId,
    pub label: u32,
    pub offset: u32,
    /// The number of marks up to this one.
    pub len: u32,
}

/// A node of a persistent trie, and the set of the words' ends below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WordSet(u32);

impl WordSet {
    pub const EMPTY: Self = Self(NONE);
    /// Holds a word that was read through a table, whose bytes nobody kept.
    pub const UNKNOWN: Self = Self(NONE - 1);
}

#[derive(Clone, Copy, Debug)]
struct WordNode {
    byte: u8,
    ends_word: bool,
    child: u32,
    sibling: u32,
}

/// What a list has had so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Record {
    pub count: u32,
    /// The first place that an ordered list has not passed.
    pub place: u32,
    pub required_keys: u32,
    pub required_classes: u64,
    /// The first 64 declared keys, and where the rest are in [`Arena::bits`], after their length.
    pub seen: u64,
    pub more_seen: u32,
    pub undeclared: WordSet,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    pub edges: Log<Edge>,
    records: Log<Record>,
    pub bits: Log<u64>,
    pub trails: Log<Trail>,
    pub output: Log<u8>,
    words: Log<WordNode>,
    /// For budgets: for each frame, the cost to finish and the edge that has it.
    pub frame_costs: Log<(u64, u32)>,
}

/// The size of an [`Arena`] at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    edges: u32,
    records: u32,
    bits: u32,
    trails: u32,
    output: u32,
    words: u32,
}

impl Arena {
    /// With room for about `steps` tokens of JSON.
    pub fn with_room(steps: usize) -> Self {
        Self {
            edges: Log::with_capacity(steps / 4),
            records: Log::with_capacity(steps / 4),
            output: Log::with_capacity(4 * steps),
            ..Self::default()
        }
    }

    #[inline]
    pub fn extent(&self) -> Extent {
        Extent {
            edges: self.edges.len(),
            records: self.records.len(),
            bits: self.bits.len(),
            trails: self.trails.len(),
            output: self.output.len(),
            words: self.words.len(),
        }
    }

    #[inline]
    pub fn truncate(&mut self, extent: Extent) {
        self.edges.truncate(extent.edges);
        self.frame_costs.truncate(extent.edges);
        self.records.truncate(extent.records);
        self.bits.truncate(extent.bits);
        self.trails.truncate(extent.trails);
        self.output.truncate(extent.output);
        self.words.truncate(extent.words);
    }

    #[inline]
    pub fn freeze(&mut self) {
        self.edges.freeze();
        self.frame_costs.freeze();
        self.records.freeze();
        self.bits.freeze();
        self.trails.freeze();
        self.output.freeze();
        self.words.freeze();
    }

    /// The record that `register` holds, if it holds one.
    #[inline]
    pub fn record(&self, register: u32) -> Option<&Record> {
        (register & RECORD != 0).then(|| &self.records[register & !RECORD])
    }

    /// A register that holds `record`.
    #[inline]
    pub fn register(&mut self, record: Record) -> u32 {
        self.records.push(record) | RECORD
    }

    /// Where in [`Arena::bits`] the record has its declared keys after the first 64.
    #[inline]
    pub fn more_seen(&self, record: &Record) -> std::ops::Range<u32> {
        if record.more_seen == NONE {
            0..0
        } else {
            record.more_seen + 1..record.more_seen + 1 + self.bits[record.more_seen] as u32
        }
    }

    /// The indexes of a frame's edges.
    #[inline]
    pub fn edges_of(&self, stack: StackId) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(stack.0), |&edge| {
            Some(self.edges[edge].next).filter(|&next| next != NONE)
        })
    }

    pub fn trail_len(&self, trail: TrailId) -> u32 {
        if trail.0 == NONE { 0 } else { self.trails[trail.0].len }
    }

    pub fn holds_empty_word(&self, set: WordSet) -> bool {
        set != WordSet::EMPTY && self.words[set.0].ends_word
    }

    pub fn holds(&self, set: WordSet, word: &[u8]) -> bool {
        self.holds_empty_word(word.iter().fold(set, |set, &byte| self.after(set, byte)))
    }

    /// Each first byte of the set's words, with what follows it.
    pub fn branches(&self, set: WordSet) -> impl Iterator<Item = (u8, WordSet)> {
        let present = |index: u32| Some(index).filter(|&index| index != NONE);
        let first = present(set.0).and_then(|index| present(self.words[index].child));
        let children =
            std::iter::successors(first, move |&index| present(self.words[index].sibling));
        children.map(|index| (self.words[index].byte, WordSet(index)))
    }

    #[inline]
    pub fn after(&self, set: WordSet, byte: u8) -> WordSet {
        self.branches(set).find(|branch| branch.0 == byte).map_or(WordSet::EMPTY, |branch| branch.1)
    }

    /// `set` and `word`, sharing all that is off the word's path.
    pub fn with_word(&mut self, set: WordSet, word: &[u8]) -> WordSet {
        let mut path = vec![set];
        word.iter().for_each(|&byte| path.push(self.after(path[path.len() - 1], byte)));
        let blank = WordNode { byte: 0, ends_word: false, child: NONE, sibling: NONE };
        let copy = |arena: &Self, set: WordSet| {
            if set == WordSet::EMPTY { blank } else { arena.words[set.0] }
        };
        let mut node = WordNode { ends_word: true, ..copy(self, path[word.len()]) };
        for (depth, &byte) in word.iter().enumerate().rev() {
            // The new child comes first. Siblings before the old one are copied to step over it.
            let (parent, old) = (copy(self, path[depth]), path[depth + 1]);
            let mut sibling = parent.child;
            if old != WordSet::EMPTY {
                sibling = self.words[old.0].sibling;
                for (_, earlier) in
                    Vec::from_iter(self.branches(path[depth]).take_while(|branch| branch.1 != old))
                {
                    sibling = self.words.push(WordNode { sibling, ..self.words[earlier.0] });
                }
            }
            node =
                WordNode { child: self.words.push(WordNode { byte, sibling, ..node }), ..parent };
        }
        WordSet(self.words.push(node))
    }
}
