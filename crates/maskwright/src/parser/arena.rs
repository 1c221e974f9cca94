//! What items point into: the graph-structured stack, the lists' records, the marks passed and the output.
//!
//! All of it only grows as the output does, and nothing changes once its position is left behind.
//! So a rollback is a truncation, and a fork shares all but the newest entries.

use crate::log::Log;
use crate::program::NodeId;

/// No entry: the bottom of the stack, the start of a trail, the empty set.
pub(crate) const NONE: u32 = u32::MAX;

/// A frame's one variable: how often a repetition has gone round, or what a list has had so far.
///
/// It is a count or the index of a [`Record`], packed into 32 bits since every item holds one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Register(u32);

impl Register {
    /// The register of a new frame: a count of zero, or a list without members.
    pub const FRESH: Self = Self(0);
    const IS_RECORD: u32 = 1 << 31;
    /// Set in a count that has reached its repetition's lower bound.
    const IS_ENOUGH: u32 = 1 << 30;

    #[inline]
    pub fn of_count(count: u32) -> Self {
        debug_assert!(count < Self::IS_ENOUGH, "each time round takes a byte of the output");
        Self(count)
    }

    /// A count that owes no further time round.
    #[inline]
    pub fn of_enough(count: u32) -> Self {
        Self(Self::of_count(count).0 | Self::IS_ENOUGH)
    }

    #[inline]
    pub fn count(self) -> u32 {
        debug_assert!(self.0 < Self::IS_RECORD, "only a repetition asks for a count");
        self.0 & !Self::IS_ENOUGH
    }

    /// The same register for all counts that are enough.
    #[inline]
    pub fn without_surplus(self) -> Self {
        if self.0 >> 30 == 1 { Self(Self::IS_ENOUGH) } else { self }
    }

    /// Whether this register allows all that `other` does, in the same frame's code.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.without_surplus() == other.without_surplus() && self.0 <= other.0
    }
}

/// A frame, named by the first of its edges. All callers that enter one rule at one position share
/// a frame, which keeps ambiguity polynomial and lets left recursion point back at itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct FrameId(pub u32);

/// One caller of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Edge {
    pub node: NodeId,
    pub register: Register,
    pub stack: FrameId,
    /// The frame's next edge.
    pub next: u32,
}

/// The last mark that a parse has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TrailId(pub u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trail {
    pub previous: TrailId,
    pub label: u32,
    pub offset: u32,
    /// The number of marks up to this one.
    pub len: u32,
}

/// A node of a persistent trie, and the set of the keys' ends below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct KeySet(u32);

impl KeySet {
    pub const EMPTY: Self = Self(NONE);
    /// Holds a key that was read through a table, whose bytes nobody kept.
    pub const UNKNOWN: Self = Self(NONE - 1);
}

#[derive(Clone, Copy, Debug)]
struct KeyNode {
    byte: u8,
    ends_key: bool,
    child: u32,
    sibling: u32,
}

/// What a list has had so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Record {
    pub count: u32,
    /// The members of a list with distinct keys. Only a budget needs this, to find a key that is free.
    pub taken: u32,
    /// The first declared key that has not been written. Those before it need no bit.
    pub next_ordinal: u32,
    pub required_keys: u32,
    /// How many of the keys that keep their order are written. It follows from the keys seen.
    pub in_order: u32,
    pub required_classes: u64,
    /// The first 64 declared keys, and where the rest are in [`Arena::bits`], after their length.
    pub seen: u64,
    pub more_seen: u32,
    pub undeclared: KeySet,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    pub edges: Log<Edge>,
    records: Log<Record>,
    pub bits: Log<u64>,
    pub trails: Log<Trail>,
    pub output: Log<u8>,
    keys: Log<KeyNode>,
}

/// The size of an [`Arena`] at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    edges: u32,
    records: u32,
    bits: u32,
    trails: u32,
    output: u32,
    keys: u32,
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
            keys: self.keys.len(),
        }
    }

    #[inline]
    pub fn truncate(&mut self, extent: Extent) {
        self.edges.truncate(extent.edges);
        self.records.truncate(extent.records);
        self.bits.truncate(extent.bits);
        self.trails.truncate(extent.trails);
        self.output.truncate(extent.output);
        self.keys.truncate(extent.keys);
    }

    #[inline]
    pub fn freeze(&mut self) {
        self.edges.freeze();
        self.records.freeze();
        self.bits.freeze();
        self.trails.freeze();
        self.output.freeze();
        self.keys.freeze();
    }

    /// The record that `register` holds, if it holds one.
    #[inline]
    pub fn record(&self, register: Register) -> Option<&Record> {
        register.0.checked_sub(Register::IS_RECORD).map(|index| &self.records[index])
    }

    /// A register that holds `record`.
    #[inline]
    pub fn register(&mut self, record: Record) -> Register {
        Register(self.records.push(record) | Register::IS_RECORD)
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

    /// A new frame with these callers, of which there is at least one.
    pub fn frame(&mut self, callers: &[Edge]) -> FrameId {
        FrameId(callers.iter().rfold(NONE, |next, &edge| self.edges.push(Edge { next, ..edge })))
    }

    #[inline]
    pub fn callers(&self, frame: FrameId) -> impl Iterator<Item = Edge> {
        let next = |edge: &Edge| (edge.next != NONE).then(|| self.edges[edge.next]);
        std::iter::successors(Some(self.edges[frame.0]), next)
    }

    /// The indexes of a frame's edges.
    #[inline]
    pub fn edges_of(&self, stack: FrameId) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(stack.0), |&edge| {
            Some(self.edges[edge].next).filter(|&next| next != NONE)
        })
    }

    pub fn trail_len(&self, trail: TrailId) -> u32 {
        if trail.0 == NONE { 0 } else { self.trails[trail.0].len }
    }

    pub fn holds_empty_key(&self, set: KeySet) -> bool {
        set != KeySet::EMPTY && self.keys[set.0].ends_key
    }

    pub fn holds(&self, set: KeySet, key: &[u8]) -> bool {
        self.holds_empty_key(key.iter().fold(set, |set, &byte| self.after(set, byte)))
    }

    /// Each first byte of the set's keys, with what follows it.
    pub fn branches(&self, set: KeySet) -> impl Iterator<Item = (u8, KeySet)> {
        let present = |index: u32| Some(index).filter(|&index| index != NONE);
        let first = present(set.0).and_then(|index| present(self.keys[index].child));
        let children =
            std::iter::successors(first, move |&index| present(self.keys[index].sibling));
        children.map(|index| (self.keys[index].byte, KeySet(index)))
    }

    #[inline]
    pub fn after(&self, set: KeySet, byte: u8) -> KeySet {
        self.branches(set).find(|branch| branch.0 == byte).map_or(KeySet::EMPTY, |branch| branch.1)
    }

    /// `set` and `key`, sharing all that is off the key's path.
    pub fn with_key(&mut self, set: KeySet, key: &[u8]) -> KeySet {
        self.with_node(set, key, |old| KeyNode { ends_key: true, ..old })
    }

    /// `set`, in which the keys that start with `prefix` go on with `rests` instead.
    pub fn with_rests(&mut self, set: KeySet, prefix: &[u8], rests: KeySet) -> KeySet {
        let node = self.keys[rests.0];
        self.with_node(set, prefix, |_| node)
    }

    fn with_node(
        &mut self,
        set: KeySet,
        key: &[u8],
        change: impl FnOnce(KeyNode) -> KeyNode,
    ) -> KeySet {
        let mut path = vec![set];
        key.iter().for_each(|&byte| path.push(self.after(path[path.len() - 1], byte)));
        let blank = KeyNode { byte: 0, ends_key: false, child: NONE, sibling: NONE };
        let copy = |arena: &Self, set: KeySet| {
            if set == KeySet::EMPTY { blank } else { arena.keys[set.0] }
        };
        let mut node = change(copy(self, path[key.len()]));
        for (depth, &byte) in key.iter().enumerate().rev() {
            // The new child comes first. Siblings before the old one are copied to step over it.
            let (parent, old) = (copy(self, path[depth]), path[depth + 1]);
            let mut sibling = parent.child;
            if old != KeySet::EMPTY {
                sibling = self.keys[old.0].sibling;
                for (_, earlier) in
                    Vec::from_iter(self.branches(path[depth]).take_while(|branch| branch.1 != old))
                {
                    sibling = self.keys.push(KeyNode { sibling, ..self.keys[earlier.0] });
                }
            }
            node = KeyNode { child: self.keys.push(KeyNode { byte, sibling, ..node }), ..parent };
        }
        KeySet(self.keys.push(node))
    }
}
