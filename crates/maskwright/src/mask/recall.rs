//! Remembers the parts of masks that took work, for every matcher of a grammar.
//!
//! The key is the *situation*: the items, with the contents of their registers and of their
//! newest frames in place of the indexes, which differ from matcher to matcher.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::plan::{Part, Position};
use crate::parser::{Arena, Item, NONE, StackId, WordSet};
use crate::program::Program;
use crate::tables::{Cache, TableRef};
use crate::vocabulary::TokenSet;

/// A part of a mask that took this many steps is worth remembering.
const MEMORABLE_STEPS: usize = 40;
/// More frames than one token can usually return from.
const MOST_FRAMES: usize = 12;
/// Larger situations, in words, are not worth describing.
const LARGEST_SITUATION: usize = 1024;
/// A table with no more tokens than this is copied rather than referred to.
const LARGEST_COPIED: usize = 64;

#[derive(Debug)]
pub(crate) struct Remembered {
    situation: Box<[u32]>,
    pub part: Part,
}

impl Remembered {
    pub fn heap_bytes(&self) -> usize {
        let part = &self.part;
        let share = |table: &TableRef| match table {
            TableRef::Counted(table) => table.heap_bytes() / Arc::strong_count(table),
            TableRef::Pinned(_) => 0,
        };
        let tables = part.tables.iter().map(share).sum::<usize>();
        tables
            + 4 * (self.situation.len()
                + part.tokens.capacity()
                + part.suspects.len()
                + part.refused.len())
    }
}

/// One grammar's view of what is remembered.
#[derive(Debug)]
pub(crate) struct Memory {
    grammar: u64,
    /// A bit for each first item of a remembered situation, so that most steps need not describe theirs.
    hints: [AtomicU64; 64],
}

impl Default for Memory {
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

impl Memory {
    /// Debug builds remember every part for half of all grammars, or tests would seldom get here.
    #[inline]
    pub(super) fn is_worth_it(program: &Program, steps: usize) -> bool {
        steps >= MEMORABLE_STEPS || cfg!(debug_assertions) && program.nodes.len().is_multiple_of(2)
    }

    #[inline]
    fn hint(&self, mut subject: impl Subject) -> (&AtomicU64, u64) {
        let hash = subject.next().map_or(0, |(position, item)| {
            let place = position.map_or(0, |at| (at.trie.0 as u32).rotate_left(16) ^ at.node.0);
            let progress = item.state.0 ^ item.words.start << 8 ^ item.depth << 24;
            FxBuildHasher.hash_one((u64::from(place) << 32 | u64::from(item.node.0), progress))
        });
        (&self.hints[hash as usize / 64 % 64], 1 << (hash % 64))
    }

    /// What is remembered, and the oldest frame that it may depend on.
    #[inline]
    pub(super) fn recall(
        &self,
        cache: &Cache,
        arena: &Arena,
        subject: impl Subject,
        words: &mut Vec<u32>,
    ) -> Option<(Arc<Remembered>, u32)> {
        let (hints, bit) = self.hint(subject.clone());
        if hints.load(Relaxed) & bit == 0 {
            return None;
        }
        let frames = Description::of(self.grammar, arena, subject, words)?;
        let found = cache
            .remembered(FxBuildHasher.hash_one(&words[..]))
            .filter(|found| *found.situation == words[..])?;
        Some((found, frames.iter().take(MOST_FRAMES).map(|frame| frame.0).min().unwrap_or(NONE)))
    }

    /// Remembers the union of `parts`, which depend on no frame older than `oldest_frame`.
    pub(super) fn remember(
        &self,
        cache: &Cache,
        arena: &Arena,
        subject: impl Subject,
        oldest_frame: u32,
        parts: &[&Part],
        words: &mut Vec<u32>,
    ) {
        let Some(frames) = Description::of(self.grammar, arena, subject.clone(), words) else {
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
                match &cache.table(table).accepted {
                    TokenSet::Listed(tokens) if tokens.len() <= LARGEST_COPIED => {
                        union.tokens.extend(tokens)
                    }
                    _ => union.tables.push(table.clone()),
                }
            }
            union.tokens.extend(&part.tokens);
            union.named.extend(&part.named);
            union.suspects.extend(&part.suspects);
            union.refused.extend(&part.refused);
        }
        cache.remember(
            FxBuildHasher.hash_one(&words[..]),
            Remembered { situation: words[..].into(), part: union },
        );
        let (hints, bit) = self.hint(subject);
        hints.fetch_or(bit, Relaxed);
    }
}

struct Description<'d> {
    arena: &'d Arena,
    words: &'d mut Vec<u32>,
    /// In the order in which they were met, which gives them their numbers.
    frames: SmallVec<[StackId; 16]>,
}

impl<'d> Description<'d> {
    /// Writes the situation to `words`, and returns its frames. Fails if it holds sets of words.
    fn of(
        grammar: u64,
        arena: &'d Arena,
        subject: impl Subject,
        words: &'d mut Vec<u32>,
    ) -> Option<SmallVec<[StackId; 16]>> {
        words.clear();
        words.extend([grammar as u32, (grammar >> 32) as u32, subject.clone().count() as u32]);
        let mut description = Self { arena, words, frames: SmallVec::new() };
        for (position, item) in subject {
            (item.earlier == WordSet::EMPTY).then_some(())?;
            description.words.extend(
                position.map_or([NONE; 3], |at| {
                    [at.trie.0 as u32, (at.trie.0 >> 32) as u32, at.node.0]
                }),
            );
            description.words.extend([
                item.node.0,
                item.state.0,
                item.count,
                item.words.start,
                item.words.end,
                item.depth,
            ]);
            description.context(item.register, item.stack)?;
        }
        for index in 0..MOST_FRAMES {
            let Some(&frame) = description.frames.get(index) else { break };
            for edge in arena.edges_of(frame).map(|edge| arena.edges[edge]) {
                description.words.push(edge.node.0);
                description.context(edge.register, edge.stack)?;
            }
            description.words.push(NONE);
        }
        Some(description.frames)
    }

    #[inline]
    fn context(&mut self, register: u32, stack: StackId) -> Option<()> {
        let known = self.frames.iter().position(|&frame| frame == stack);
        let number = if stack.0 == NONE { NONE } else { known.unwrap_or(self.frames.len()) as u32 };
        if stack.0 != NONE && known.is_none() {
            self.frames.push(stack);
        }
        match self.arena.record(register) {
            None => self.words.extend([number, register]),
            Some(record) => {
                (record.undeclared == WordSet::EMPTY).then_some(())?;
                let halves = |bits: u64| [bits as u32, (bits >> 32) as u32];
                let more_seen = self.arena.more_seen(record);
                self.words.extend([
                    number,
                    NONE - more_seen.len() as u32,
                    record.count,
                    record.place,
                    record.required_keys,
                ]);
                self.words
                    .extend([record.required_classes, record.seen].map(halves).as_flattened());
                self.words.extend(self.arena.bits.range(more_seen).flat_map(halves));
            }
        }
        (self.words.len() <= LARGEST_SITUATION).then_some(())
    }
}
