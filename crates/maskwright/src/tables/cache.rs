//! The one bounded store of automata and tables that all grammars of a vocabulary share.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use maskwright_grammar::regular::{Automaton, Counting, Regex, Spelling, Terminal};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Groups, Table, TableKey, share_of};
use crate::mask::Remembered;
use crate::vocabulary::{Entry, Trie};
use crate::{Limits, Result, Vocabulary};

const SHARDS: usize = 32;
/// The most slots for recent tables, and the bytes of capacity that earn one.
const MOST_RECENT: usize = 2048;
const BYTES_PER_RECENT: usize = 16 << 10;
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
    /// Whether it was asked for since the last sweep.
    used: AtomicBool,
}

impl<V: Clone> Slot<V> {
    fn new(value: V) -> Self {
        Self { value, used: false.into() }
    }

    #[inline]
    fn take(&self) -> V {
        if !self.used.load(Relaxed) {
            self.used.store(true, Relaxed);
        }
        self.value.clone()
    }

    fn is_stale(&self) -> bool {
        !self.used.swap(false, Relaxed)
    }
}

/// A table that was found lately. Between two masks a model's step empties the processor's caches,
/// and this takes one load from memory where a map takes three, each waiting for the last.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Recent(RwLock<Option<(TableKey, Arc<Table>)>>);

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
    /// By the hash of their keys. Each is also in a shard, where it is counted and marked as used.
    recent: Box<[Recent]>,
    capacity: usize,
    /// Held while entries are added or removed.
    account: Mutex<Account>,
    hits: AtomicU64,
    misses: AtomicU64,
}

#[derive(Debug, Default)]
struct Account {
    bytes: usize,
    next_shard: usize,
}

impl Cache {
    pub fn new(vocabulary: Vocabulary, capacity: usize, limits: Limits) -> Self {
        let (shards, account) = Default::default();
        let slots = (capacity / BYTES_PER_RECENT).clamp(1, MOST_RECENT).next_power_of_two();
        let recent = std::iter::repeat_with(Recent::default).take(slots).collect();
        let (hits, misses) = Default::default();
        Self { vocabulary, limits, shards, recent, capacity, account, hits, misses }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn info(&self) -> CacheInfo {
        let bytes = self.account.lock().unwrap_or_else(PoisonError::into_inner).bytes;
        CacheInfo { bytes, hits: self.hits.load(Relaxed), misses: self.misses.load(Relaxed) }
    }

    #[inline]
    pub fn count(&self, hits: u64, misses: u64) {
        for (total, more) in [(&self.hits, hits), (&self.misses, misses)] {
            if more > 0 {
                total.fetch_add(more, Relaxed);
            }
        }
    }

    pub fn reset_counts(&self) {
        self.hits.store(0, Relaxed);
        self.misses.store(0, Relaxed);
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
    pub(super) fn table(&self, key: &TableKey) -> Option<Arc<Table>> {
        let recent = &self.recent[FxBuildHasher.hash_one(key) as usize & (self.recent.len() - 1)];
        if let Ok(slot) = recent.0.try_read()
            && let Some((known, table)) = &*slot
            && known == key
        {
            return Some(table.clone());
        }
        self.table_in_shard(key, recent)
    }

    #[inline(never)]
    fn table_in_shard(&self, key: &TableKey, recent: &Recent) -> Option<Arc<Table>> {
        // The shard stays locked, so that a sweep cannot drop the table before it is in `recent`.
        let maps = self.table_shard(key).read();
        let table = maps.tables.get(key)?.take();
        if let Ok(mut slot) = recent.0.try_write() {
            *slot = Some((*key, table.clone()));
        }
        Some(table)
    }

    #[inline(always)]
    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        self.shard(key).read().others.get(key).map(Slot::take)
    }

    pub(super) fn insert_table(&self, key: TableKey, table: Arc<Table>, grown: &SharedAutomaton) {
        self.charge(ENTRY_BYTES + table.heap_bytes(), Some(grown), || {
            self.table_shard(&key).write().tables.insert(key, Slot::new(table));
        });
    }

    pub(super) fn insert(&self, key: Key, value: Value, grown: Option<&SharedAutomaton>) {
        self.charge(weigh(&key, &value), grown, || {
            self.shard(&key).write().others.insert(key, Slot::new(value));
        });
    }

    /// Counts the `bytes` that `add` adds, and what `grown`, the automaton that was run to build
    /// the entry, has gained.
    fn charge(&self, bytes: usize, grown: Option<&SharedAutomaton>, add: impl FnOnce()) {
        let account = &mut *self.account.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(automaton) = grown {
            account.bytes += automaton
                .heap_bytes()
                .saturating_sub(automaton.charged.swap(automaton.heap_bytes(), Relaxed));
        }
        account.bytes += bytes;
        add();
        if account.bytes > self.capacity {
            self.evict(account);
        }
    }

    /// Sweeps the shards like a clock's hand, dropping what was not used since it last came by.
    #[cold]
    fn evict(&self, account: &mut Account) {
        let mut sizes = self.shards.each_ref().map(Shard::weigh);
        while sizes.iter().sum::<usize>() > self.capacity - self.capacity / 8 {
            account.next_shard = (account.next_shard + 1) % SHARDS;
            let shard = &self.shards[account.next_shard];
            let mut maps = shard.write();
            let tables = Vec::from_iter(maps.tables.extract_if(|_, slot| slot.is_stale()));
            let others = Vec::from_iter(maps.others.extract_if(|_, slot| slot.is_stale()));
            // Freeing takes a while, so the lock goes first.
            drop((maps, tables, others));
            sizes[account.next_shard] = shard.weigh();
        }
        account.bytes = sizes.iter().sum();
        for recent in &self.recent {
            recent.0.write().unwrap_or_else(PoisonError::into_inner).take();
        }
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
