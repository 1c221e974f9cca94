//! Remembers the parts of masks that took work, for every matcher of a grammar.
//!
//! The key is the *situation*: the items, with the contents of their registers and of their
//! newest frames in place of the indexes, which differ from matcher to matcher.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{Part, Position};
use crate::parser::{Arena, FrameId, Item, KeySet, NONE, Register};
use crate::shared::Shared;
use crate::store::Stored;
use crate::tables::TableRef;
use crate::vocabulary::TokenSet;

/// A part of a mask that took this many steps is worth remembering.
const MEMORABLE_STEPS: usize = 40;
/// More frames than one token can usually return from.
const MOST_FRAMES: usize = 12;
/// Larger situations, in key, are not worth describing.
const LARGEST_SITUATION: usize = 1024;
/// A table with no more tokens than this is copied rather than referred to.
const LARGEST_COPIED: usize = 64;

#[derive(Debug)]
pub(crate) struct CachedMask {
    pub part: Part,
}

impl Stored for CachedMask {
    type Key = Box<[u32]>;

    fn weight(self: &Arc<Self>, key: &Self::Key) -> usize {
        let Part { tables, tokens, context_dependent, refused, .. } = &self.part;
        let share = |table: &TableRef| match table {
            TableRef::Counted(table) => table.heap_bytes() / Arc::strong_count(table),
            TableRef::Pinned(_) => 0,
        };
        let ids = key.len() + tokens.capacity() + context_dependent.len() + refused.len();
        tables.iter().map(share).sum::<usize>() + ids * size_of::<u32>()
    }
}

/// One grammar's view of what is remembered.
#[derive(Debug)]
pub(crate) struct MaskCache {
    grammar: u64,
    /// A bit for each first item of a remembered situation, so that most steps need not describe theirs.
    hints: [AtomicU64; 64],
}

impl Default for MaskCache {
    fn default() -> Self {
        static NEXT_GRAMMAR: AtomicU64 = AtomicU64::new(0);
        Self {
            grammar: NEXT_GRAMMAR.fetch_add(1, Relaxed),
            hints: [const { AtomicU64::new(0) }; 64],
        }
    }
}

/// Items, each at the start of a token or at a position within one.
pub(super) trait Subject: Iterator<Item = (Option<Position>, Item)> + Clone {}
impl<T: Iterator<Item = (Option<Position>, Item)> + Clone> Subject for T {}

impl MaskCache {
    #[inline]
    pub(super) fn is_worth_it(shared: &Shared, steps: usize) -> bool {
        steps >= shared.paths.threshold(MEMORABLE_STEPS, 0)
    }

    #[inline]
    fn hint(&self, mut subject: impl Subject) -> (&AtomicU64, u64) {
        let hash = subject.next().map_or(0, |(position, item)| {
            let place = position.map_or(0, |at| (at.trie.0 as u32).rotate_left(16) ^ at.node.0);
            let progress = item.state.0 ^ item.literals.start << 8 ^ item.depth << 24;
            FxBuildHasher.hash_one((u64::from(place) << 32 | u64::from(item.node.0), progress))
        });
        (&self.hints[hash as usize / 64 % 64], 1 << (hash % 64))
    }

    /// What is remembered, and the oldest frame that it may depend on.
    #[inline]
    pub(super) fn get(
        &self,
        shared: &Shared,
        arena: &Arena,
        subject: impl Subject,
        key: &mut Vec<u32>,
    ) -> Option<(Arc<CachedMask>, u32)> {
        let (hints, bit) = self.hint(subject.clone());
        if hints.load(Relaxed) & bit == 0 {
            return None;
        }
        let frames = Description::of(self.grammar, arena, subject, key)?;
        let found = shared.store.get(&key[..])?;
        Some((found, frames.iter().take(MOST_FRAMES).map(|frame| frame.0).min().unwrap_or(NONE)))
    }

    /// Remembers the union of `parts`, which depend on no frame older than `oldest_frame`.
    pub(super) fn insert(
        &self,
        shared: &Shared,
        arena: &Arena,
        subject: impl Subject,
        oldest_frame: u32,
        parts: &[&Part],
        key: &mut Vec<u32>,
    ) {
        let Some(frames) = Description::of(self.grammar, arena, subject.clone(), key) else {
            return;
        };
        if frames.iter().skip(MOST_FRAMES).any(|undescribed| undescribed.0 >= oldest_frame) {
            return;
        }
        let mut union = Part::default();
        let listed = |part: &&Part| part.tokens.len() + part.tables.len() * 8;
        union.tokens.reserve(parts.iter().map(listed).sum());
        for part in parts {
            for table in &part.tables {
                match &shared.tables.get(table).accepted {
                    TokenSet::Listed(tokens) if tokens.len() <= LARGEST_COPIED => {
                        union.tokens.extend(tokens)
                    }
                    _ => union.tables.push(table.clone()),
                }
            }
            union.tokens.extend(&part.tokens);
            union.named.extend(&part.named);
            union.context_dependent.extend(&part.context_dependent);
            union.refused.extend(&part.refused);
        }
        shared.store.insert(key[..].into(), Arc::new(CachedMask { part: union }));
        let (hints, bit) = self.hint(subject);
        hints.fetch_or(bit, Relaxed);
    }
}

struct Description<'d> {
    arena: &'d Arena,
    key: &'d mut Vec<u32>,
    /// In the order in which they were met, which gives them their numbers.
    frames: SmallVec<[FrameId; 16]>,
}

impl<'d> Description<'d> {
    /// Writes the situation to `key`, and returns its frames. Fails if it holds sets of key.
    fn of(
        grammar: u64,
        arena: &'d Arena,
        subject: impl Subject,
        key: &'d mut Vec<u32>,
    ) -> Option<SmallVec<[FrameId; 16]>> {
        key.clear();
        key.extend([grammar as u32, (grammar >> 32) as u32, subject.clone().count() as u32]);
        let mut description = Self { arena, key, frames: SmallVec::new() };
        for (position, item) in subject {
            (item.earlier == KeySet::EMPTY).then_some(())?;
            description.key.extend(
                position.map_or([NONE; 3], |at| {
                    [at.trie.0 as u32, (at.trie.0 >> 32) as u32, at.node.0]
                }),
            );
            description.key.extend([
                item.node.0,
                item.phase as u32,
                item.state.0,
                item.count,
                item.literals.start,
                item.literals.end,
                item.depth,
            ]);
            description.context(item.register, item.stack)?;
        }
        for index in 0..MOST_FRAMES {
            let Some(&frame) = description.frames.get(index) else { break };
            for edge in arena.edges_of(frame).map(|edge| arena.edges[edge]) {
                description.key.push(edge.node.0);
                description.context(edge.register, edge.stack)?;
            }
            description.key.push(NONE);
        }
        Some(description.frames)
    }

    #[inline]
    fn context(&mut self, register: Register, stack: FrameId) -> Option<()> {
        let known = self.frames.iter().position(|&frame| frame == stack);
        let number = if stack.0 == NONE { NONE } else { known.unwrap_or(self.frames.len()) as u32 };
        if stack.0 != NONE && known.is_none() {
            self.frames.push(stack);
        }
        match self.arena.record(register) {
            None => self.key.extend([number, register.count()]),
            Some(record) => {
                (record.undeclared == KeySet::EMPTY).then_some(())?;
                let halves = |bits: u64| [bits as u32, (bits >> 32) as u32];
                let more_seen = self.arena.more_seen(record);
                self.key.extend([
                    number,
                    NONE - more_seen.len() as u32,
                    record.count,
                    record.next_ordinal,
                    record.required_keys,
                ]);
                self.key.extend([record.required_classes, record.seen].map(halves).as_flattened());
                self.key.extend(self.arena.bits.range(more_seen).flat_map(halves));
            }
        }
        (self.key.len() <= LARGEST_SITUATION).then_some(())
    }
}
