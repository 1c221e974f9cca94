//! The one bounded store of automata and tables that all grammars of a vocabulary share.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use maskwright_grammar::regular::{Automaton, Counting, Regex, Spelling, Terminal};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pinned::Pinned;
use super::{Groups, Table, TableKey, TableRef, share_of};
use crate::mask::Remembered;
use crate::vocabulary::{Entry, Trie};
use crate::{Limits, Result, Vocabulary};

const SHARDS: usize = 32;
/// A table is pinned on being found this often. Debug builds soon do so, so that tests get there.
const USES_TO_PIN: u32 = if cfg!(debug_assertions) { 3 } else { 48 };
/// Comparing a larger expression could cost more than its tables.
const LARGEST_SHARED_REGEX: usize = 1 << 20;
/// What an entry costs beside its contents: its slot, the map's slack and the allocations' headers.
const ENTRY_BYTES: usize = 320;

/// The state of a [`Masker`](crate::Masker)'s table cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheInfo {
    /// The memory that the cache holds.
    pub bytes: usize,
    /// How many times a mask found a table that it needed.
    pub hits: u64,
    /// How many times a mask had to build one.
    pub misses: u64,
}

#[derive(Debug)]
pub(crate) struct SharedAutomaton {
    /// Never reused, so that a table's key cannot outlive its meaning.
    pub id: u64,
    automaton: Automaton,
    /// How much of the automaton's memory the cache has counted.
    charged: AtomicUsize,
}

impl Deref for SharedAutomaton {
    type Target = Automaton;

    fn deref(&self) -> &Automaton {
        &self.automaton
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Groups(TableKey),
    Leftovers(Arc<[Entry]>),
    /// The hash of a situation.
    Remembered(u64),
    Automaton(Regex, Spelling, Counting),
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Groups(Arc<Groups>),
    Leftovers(Arc<Trie>),
    Remembered(Arc<Remembered>),
    Automaton(Arc<SharedAutomaton>),
}

#[derive(Debug)]
struct Slot<V> {
    value: V,
    /// How often it was asked for since the last sweep, roughly and up to [`USES_TO_PIN`].
    uses: AtomicU32,
}

impl<V: Clone> Slot<V> {
    fn new(value: V) -> Self {
        Self { value, uses: 0.into() }
    }

    /// The value, and its uses before this one.
    #[inline]
    fn take(&self) -> (V, u32) {
        let uses = self.uses.load(Relaxed);
        if uses < USES_TO_PIN {
            self.uses.store(uses + 1, Relaxed);
        }
        (self.value.clone(), uses)
    }

    fn is_stale(&self) -> bool {
        self.uses.swap(0, Relaxed) == 0
    }
}

/// Tables have a map of their own, which stays small enough for the processor's caches.
#[derive(Debug, Default)]
struct Maps {
    tables: FxHashMap<TableKey, Slot<Arc<Table>>>,
    others: FxHashMap<Key, Slot<Value>>,
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Shard(RwLock<Maps>);

impl Shard {
    #[inline]
    fn read(&self) -> RwLockReadGuard<'_, Maps> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Maps> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn weigh(&self) -> usize {
        let Maps { tables, others } = &*self.read();
        let tables = tables.values().map(|slot| ENTRY_BYTES + slot.value.heap_bytes());
        tables.chain(others.iter().map(|(key, slot)| weigh(key, &slot.value))).sum()
    }
}

#[derive(Debug)]
pub(crate) struct Cache {
    pub vocabulary: Vocabulary,
    pub limits: Limits,
    shards: [Shard; SHARDS],
    pinned: Pinned,
    capacity: usize,
    bytes: AtomicUsize,
    /// The shard that the last sweep ended at. It is held during a sweep.
    hand: Mutex<usize>,
    /// Each thread counts in one of these, so that threads seldom write to the same cache line.
    counts: [Counts; 16],
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct Counts {
    hits: AtomicU64,
    misses: AtomicU64,
}

impl Cache {
    pub fn new(vocabulary: Vocabulary, capacity: usize, limits: Limits) -> Self {
        let (shards, bytes, hand) = Default::default();
        let (pinned, counts) = (Pinned::new(capacity), Default::default());
        Self { vocabulary, limits, shards, pinned, capacity, bytes, hand, counts }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn info(&self) -> CacheInfo {
        let bytes = self.settle();
        let hits = self.counts.iter().map(|counts| counts.hits.load(Relaxed)).sum();
        let misses = self.counts.iter().map(|counts| counts.misses.load(Relaxed)).sum();
        CacheInfo { bytes, hits, misses }
    }

    #[inline]
    pub fn count(&self, hits: u64, misses: u64) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        if hits + misses > 0 {
            let counts = &self.counts[THREAD.with(|thread| *thread) % self.counts.len()];
            counts.hits.fetch_add(hits, Relaxed);
            if misses > 0 {
                counts.misses.fetch_add(misses, Relaxed);
            }
        }
    }

    pub fn reset_counts(&self) {
        for counts in &self.counts {
            counts.hits.store(0, Relaxed);
            counts.misses.store(0, Relaxed);
        }
    }

    /// The automaton for `terminal`, whatever its bounds.
    pub fn automaton(&self, terminal: &Terminal) -> Result<Arc<SharedAutomaton>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let key = Key::Automaton(terminal.language.clone(), terminal.spelling, terminal.counting());
        let shared = terminal.language.size() <= LARGEST_SHARED_REGEX;
        // What earlier grammars built must not use up a new grammar's allowance of states.
        if shared
            && let Some(Value::Automaton(known)) = self.get(&key)
            && known.state_count() <= self.limits.automaton_states / 8
        {
            return Ok(known);
        }
        let automaton = Automaton::new(terminal, self.vocabulary.alphabet(), &self.limits)?;
        let charged = automaton.heap_bytes().into();
        let automaton =
            Arc::new(SharedAutomaton { id: NEXT_ID.fetch_add(1, Relaxed), automaton, charged });
        if shared {
            self.insert(key, Value::Automaton(automaton.clone()), None);
        }
        Ok(automaton)
    }

    pub fn remembered(&self, hash: u64) -> Option<Arc<Remembered>> {
        match self.get(&Key::Remembered(hash))? {
            Value::Remembered(remembered) => Some(remembered),
            _ => None,
        }
    }

    pub fn remember(&self, hash: u64, remembered: Remembered) {
        self.insert(Key::Remembered(hash), Value::Remembered(Arc::new(remembered)), None);
    }

    #[inline]
    fn table_shard(&self, key: &TableKey) -> &Shard {
        &self.shards[key.spread() % SHARDS]
    }

    #[inline(always)]
    fn shard(&self, key: &Key) -> &Shard {
        let spread = match key {
            Key::Groups(key) => key.spread(),
            Key::Remembered(hash) => (*hash >> 32) as usize,
            Key::Leftovers(entries) => entries.len(),
            Key::Automaton(language, ..) => FxBuildHasher.hash_one(language) as usize,
        };
        &self.shards[spread % SHARDS]
    }

    #[inline(always)]
    pub(super) fn find_table(&self, key: &TableKey) -> Option<TableRef> {
        self.pinned.find(key).or_else(|| self.find_unpinned(key).map(TableRef::Counted))
    }

    #[inline(never)]
    fn find_unpinned(&self, key: &TableKey) -> Option<Arc<Table>> {
        let (table, uses) = self.table_shard(key).read().tables.get(key)?.take();
        if uses + 1 == USES_TO_PIN {
            self.charge(self.pinned.add(key, &table), None);
        }
        Some(table)
    }

    #[inline]
    pub fn table<'t>(&'t self, table: &'t TableRef) -> &'t Table {
        self.pinned.get(table)
    }

    #[inline(always)]
    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        self.shard(key).read().others.get(key).map(|slot| slot.take().0)
    }

    pub(super) fn insert_table(&self, key: TableKey, table: Arc<Table>, grown: &SharedAutomaton) {
        let bytes = ENTRY_BYTES + table.heap_bytes();
        self.table_shard(&key).write().tables.insert(key, Slot::new(table));
        self.charge(bytes, Some(grown));
    }

    pub(super) fn insert(&self, key: Key, value: Value, grown: Option<&SharedAutomaton>) {
        let bytes = weigh(&key, &value);
        self.shard(&key).write().others.insert(key, Slot::new(value));
        self.charge(bytes, grown);
    }

    /// Counts a new entry's `bytes`, and what `grown`, the automaton that was run to build it, has
    /// gained.
    fn charge(&self, mut bytes: usize, grown: Option<&SharedAutomaton>) {
        if let Some(automaton) = grown {
            let now = automaton.heap_bytes();
            bytes += now.saturating_sub(automaton.charged.fetch_max(now, Relaxed));
        }
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > self.capacity {
            self.settle();
        }
    }

    /// Waits for, or does, the sweeps that bring the cache within its capacity, and returns its size.
    #[cold]
    fn settle(&self) -> usize {
        let hand = &mut *self.hand.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            match self.bytes.load(Relaxed) {
                counted if counted <= self.capacity => return counted,
                counted => self.sweep(hand, counted),
            }
        }
    }

    /// Goes round the shards like a clock's hand, dropping what was not used since it last came by.
    fn sweep(&self, hand: &mut usize, counted: usize) {
        let (mut sizes, pinned) = (self.shards.each_ref().map(Shard::weigh), self.pinned.bytes());
        while sizes.iter().sum::<usize>() + pinned > self.capacity - self.capacity / 8 {
            *hand = (*hand + 1) % SHARDS;
            let shard = &self.shards[*hand];
            let mut maps = shard.write();
            let tables = Vec::from_iter(maps.tables.extract_if(|_, slot| slot.is_stale()));
            let others = Vec::from_iter(maps.others.extract_if(|_, slot| slot.is_stale()));
            // Freeing takes a while, so the lock goes first.
            drop((maps, tables, others));
            sizes[*hand] = shard.weigh();
        }
        // What other threads have added meanwhile may be counted twice, until the next sweep.
        self.bytes.fetch_add((sizes.iter().sum::<usize>() + pinned).wrapping_sub(counted), Relaxed);
    }
}

fn weigh(key: &Key, value: &Value) -> usize {
    let key_bytes = match key {
        Key::Groups(_) | Key::Remembered(_) => 0,
        Key::Leftovers(entries) => size_of_val(&entries[..]),
        Key::Automaton(language, ..) => 96 * language.size().min(4096),
    };
    let value_bytes = match value {
        Value::Remembered(remembered) => remembered.heap_bytes(),
        Value::Groups(groups) => groups.heap_bytes(),
        Value::Leftovers(trie) => share_of(trie),
        Value::Automaton(automaton) => automaton.heap_bytes(),
    };
    ENTRY_BYTES + key_bytes + value_bytes
}
