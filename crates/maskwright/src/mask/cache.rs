//! The mask cache: the tokens that some items lead to, kept for every matcher of a grammar.
//!
//! Items point into their matcher's arena, so a key spells out what they point to: registers, and
//! frames down to a fixed number. A result is kept only if the search read no frame beyond those.
//! Of a list's undeclared keys it holds only whether there are any.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::result::Start;
use super::{Mask, Waiting};
use crate::TokenId;
use crate::parser::{Arena, FrameId, KeySet, NONE, Parser, Register};
use crate::program::Program;
use crate::shared::Shared;
use crate::store::{Receipt, Store, Stored, share_of};
use crate::tables::{Table, Tables};
use crate::vocabulary::TokenSet;

/// A token can return through dozens of frames in the grammar of a programming language, and with
/// fewer than this its masks are never kept. With more, deep nesting only makes keys longer.
const MOST_FRAMES: usize = 32;
/// Writing and comparing a longer key would cost about as much as the search that it saves.
const LONGEST_KEY: usize = 1024;
/// A cached mask refers to a few tables with more bytes of tokens than this, since copying them to
/// fresh memory would cost a step of JSON more than its search did. Past a few, one row is quicker.
const LARGEST_COPIED: usize = 256;
const MOST_REFERRED: usize = 4;
/// A grammar that has made more entries than this leaves the later ones to eviction.
const MOST_RECEIPTS: usize = 4096;

/// The fields mean what those of a [`Mask`] do.
#[derive(Debug)]
pub(super) struct CachedMask {
    pub tables: SmallVec<[Arc<Table>; MOST_REFERRED]>,
    pub tokens: TokenSet,
    pub refused: Vec<TokenId>,
    pub context_dependent: Vec<TokenId>,
}

impl CachedMask {
    fn of(mask: &Mask, start: Start, tables: &Tables, program: &Program) -> Self {
        let (mut referred, mut tokens) =
            (SmallVec::new(), TokenSet::Listed(mask.tokens[start.tokens..].to_vec()));
        let words = tables.vocabulary.bitmask_words();
        for table in mask.all_tables(start) {
            let accepted = &table.accepted;
            match accepted.heap_bytes() > LARGEST_COPIED && referred.len() < MOST_REFERRED {
                true => referred.push(table.clone()),
                false => tokens.unite(accepted, words),
            }
        }
        mask.named[start.named..].iter().for_each(|&named| tokens.unite(&program[named], words));
        mask.cached.iter().for_each(|cached| tokens.unite(&cached.tokens, words));
        let (refused, context_dependent) =
            (mask.refused.clone(), mask.context_dependent[start.context_dependent..].to_vec());
        Self { tables: referred, tokens, refused, context_dependent }
    }
}

impl Stored for CachedMask {
    type Key = Box<[u32]>;

    fn weight(self: &Arc<Self>, key: &Self::Key) -> usize {
        let numbers = key.len() + self.refused.len() + self.context_dependent.len();
        let tables = self.tables.iter().map(|table| share_of(table, Table::heap_bytes));
        tables.sum::<usize>() + self.tokens.heap_bytes() + numbers * size_of::<u32>()
    }
}

/// One grammar's part of the store.
#[derive(Debug)]
pub(crate) struct MaskCache {
    grammar: u64,
    /// A Bloom filter on the first item of each key. Most steps of a new grammar miss, and this
    /// tells them so before they have written a key.
    filter: [AtomicU64; 64],
    receipts: Mutex<Vec<Receipt>>,
}

impl Default for MaskCache {
    fn default() -> Self {
        static NEXT_GRAMMAR: AtomicU64 = AtomicU64::new(0);
        let filter = [const { AtomicU64::new(0) }; 64];
        Self { grammar: NEXT_GRAMMAR.fetch_add(1, Relaxed), filter, receipts: Mutex::default() }
    }
}

impl MaskCache {
    /// Frees the entries of a grammar that is gone. The next grammar then writes its own to memory
    /// that is at hand, and the system need not be asked for more.
    pub fn clear(&mut self, store: &Store) {
        let receipts = self.receipts.get_mut().unwrap_or_else(PoisonError::into_inner);
        receipts.drain(..).for_each(|receipt| store.remove(receipt));
    }

    #[inline]
    fn filter_bit(&self, Waiting { position, item, .. }: &Waiting) -> (&AtomicU64, u64) {
        let progress = item.state.0 ^ item.literals.start << 8 ^ item.depth << 24;
        let hash = FxBuildHasher.hash_one((position.source_id(), item.node, progress));
        (&self.filter[hash as usize / 64 % 64], 1 << (hash % 64))
    }

    /// What is known for `items`, and the oldest frame that it may depend on.
    #[inline]
    pub(super) fn get(
        &self,
        store: &Store,
        arena: &Arena,
        key: &mut Key,
        items: impl Iterator<Item = Waiting> + Clone,
    ) -> Option<(Arc<CachedMask>, u32)> {
        let (bits, bit) = self.filter_bit(&items.clone().next()?);
        (bits.load(Relaxed) & bit != 0).then(|| key.write(self.grammar, arena, items))??;
        let oldest = key.frames.iter().take(MOST_FRAMES).map(|frame| frame.0).min();
        Some((store.get(&key.numbers[..])?, oldest.unwrap_or(NONE)))
    }

    /// Keeps the part of `mask` from `start` on for `items`, if a key can hold all the frames that `parser` has read.
    pub(super) fn insert(
        &self,
        shared: &Shared,
        parser: &Parser,
        key: &mut Key,
        mut items: impl Iterator<Item = Waiting> + Clone,
        (mask, start): (&Mask, Start),
    ) {
        if key.write(self.grammar, parser.arena, items.clone()).is_some()
            && key.frames.iter().skip(MOST_FRAMES).all(|left_out| left_out.0 < parser.oldest_frame)
            && let Some(first) = items.next()
        {
            let cached = CachedMask::of(mask, start, &shared.tables, parser.program);
            let receipt = shared.store.insert(key.numbers[..].into(), Arc::new(cached));
            if let Ok(mut receipts) = self.receipts.try_lock()
                && receipts.len() < MOST_RECEIPTS
            {
                receipts.push(receipt);
            }
            let (bits, bit) = self.filter_bit(&first);
            bits.fetch_or(bit, Relaxed);
        }
    }
}

/// Room to write items out in a form that is the same for every matcher.
#[derive(Debug, Default)]
pub(super) struct Key {
    pub numbers: Vec<u32>,
    /// In the order in which they were met, which gives them their numbers.
    frames: SmallVec<[FrameId; 16]>,
}

fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

impl Key {
    /// Fails if the key would be too long, or an item is on the way to an earlier undeclared key.
    fn write(
        &mut self,
        grammar: u64,
        arena: &Arena,
        items: impl Iterator<Item = Waiting> + Clone,
    ) -> Option<()> {
        self.frames.clear();
        self.numbers.clear();
        self.numbers.extend(halves(grammar).into_iter().chain([items.clone().count() as u32]));
        for Waiting { position, item, .. } in items {
            (item.earlier == KeySet::EMPTY).then_some(())?;
            self.numbers.extend(halves(position.trie.0));
            self.numbers.extend([position.node.0, item.node.0, item.phase as u32, item.state.0]);
            self.numbers.extend([item.count, item.literals.start, item.literals.end, item.depth]);
            self.write_context(arena, item.register, item.stack)?;
        }
        for index in 0..MOST_FRAMES {
            let Some(&frame) = self.frames.get(index) else { break };
            for edge in arena.callers(frame) {
                self.numbers.push(edge.node.0);
                self.write_context(arena, edge.register, edge.stack)?;
            }
            self.numbers.push(NONE);
        }
        Some(())
    }

    #[inline]
    fn write_context(&mut self, arena: &Arena, register: Register, stack: FrameId) -> Option<()> {
        let number = self.frames.iter().position(|&it| it == stack).unwrap_or(self.frames.len());
        if stack.0 != NONE && number == self.frames.len() {
            self.frames.push(stack);
        }
        self.numbers.push(if stack.0 == NONE { NONE } else { number as u32 });
        if let Some(record) = arena.record(register) {
            // A record starts with a number that no count reaches, and which gives its length.
            let more_seen = arena.more_seen(record);
            let tag = NONE - more_seen.len() as u32;
            self.numbers.extend([tag, record.count, record.next_ordinal, record.required_keys]);
            self.numbers.push((record.undeclared == KeySet::EMPTY).into());
            self.numbers.extend([record.required_classes, record.seen].map(halves).as_flattened());
            self.numbers.extend(arena.bits.range(more_seen).flat_map(halves));
        } else {
            self.numbers.push(register.count());
        }
        (self.numbers.len() <= LONGEST_KEY).then_some(())
    }
}
