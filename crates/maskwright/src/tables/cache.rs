//! The one bounded store of automata and tables that all grammars of a vocabulary share.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use maskwright_grammar::regular::{Automaton, Counting, Regex, Spelling, Terminal};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Groups, Table, TableKey, share_of};
use crate::mask::Remembered;
use crate::vocabulary::{Entry, Trie};
use crate::{Limits, Result, Vocabulary};

const SHARDS: usize = 32;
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
    Table(TableKey),
    Groups(TableKey),
    Leftovers(Arc<[Entry]>),
    /// The hash of a situation.
    Remembered(u64),
    Automaton(Regex, Spelling, Counting),
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Table(Arc<Table>),
    Groups(Arc<Groups>),
    Leftovers(Arc<Trie>),
    Remembered(Arc<Remembered>),
    Automaton(Arc<SharedAutomaton>),
}

#[derive(Debug)]
struct Slot {
    value: Value,
    /// Whether it was asked for since the last sweep.
    used: AtomicBool,
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Shard(RwLock<FxHashMap<Key, Slot>>);

#[derive(Debug)]
pub(crate) struct Cache {
    pub vocabulary: Vocabulary,
    pub limits: Limits,
    shards: [Shard; SHARDS],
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
        Self { vocabulary, limits, shards, capacity, account, hits: 0.into(), misses: 0.into() }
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

    #[inline(always)]
    fn shard(&self, key: &Key) -> &RwLock<FxHashMap<Key, Slot>> {
        let spread = match key {
            Key::Table(key) | Key::Groups(key) => {
                key.automaton + key.trie.0 + u64::from(key.question.state.0)
            }
            Key::Remembered(hash) => *hash,
            Key::Leftovers(entries) => entries.len() as u64,
            Key::Automaton(language, ..) => FxBuildHasher.hash_one(language),
        };
        &self.shards[spread as usize % SHARDS].0
    }

    #[inline(always)]
    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        let shard = self.shard(key).read().unwrap_or_else(PoisonError::into_inner);
        let slot = shard.get(key)?;
        if !slot.used.load(Relaxed) {
            slot.used.store(true, Relaxed);
        }
        Some(slot.value.clone())
    }

    /// Also counts what `grown`, the automaton that was run to build the value, has gained.
    pub(super) fn insert(&self, key: Key, value: Value, grown: Option<&SharedAutomaton>) {
        let account = &mut *self.account.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(automaton) = grown {
            account.bytes += automaton
                .heap_bytes()
                .saturating_sub(automaton.charged.swap(automaton.heap_bytes(), Relaxed));
        }
        account.bytes += weigh(&key, &value);
        let slot = Slot { value, used: false.into() };
        self.shard(&key).write().unwrap_or_else(PoisonError::into_inner).insert(key, slot);
        if account.bytes > self.capacity {
            self.evict(account);
        }
    }

    /// Sweeps the shards like a clock's hand, dropping what was not used since it last came by.
    #[cold]
    fn evict(&self, account: &mut Account) {
        let weigh_shard = |shard: &Shard| {
            let shard = shard.0.read().unwrap_or_else(PoisonError::into_inner);
            shard.iter().map(|(key, slot)| weigh(key, &slot.value)).sum::<usize>()
        };
        let mut sizes = self.shards.each_ref().map(weigh_shard);
        while sizes.iter().sum::<usize>() > self.capacity - self.capacity / 8 {
            account.next_shard = (account.next_shard + 1) % SHARDS;
            let shard = &self.shards[account.next_shard];
            let mut slots = shard.0.write().unwrap_or_else(PoisonError::into_inner);
            let dropped =
                Vec::from_iter(slots.extract_if(|_, slot| !slot.used.swap(false, Relaxed)));
            drop((slots, dropped));
            sizes[account.next_shard] = weigh_shard(shard);
        }
        account.bytes = sizes.iter().sum();
    }
}

fn weigh(key: &Key, value: &Value) -> usize {
    let key_bytes = match key {
        Key::Table(_) | Key::Groups(_) | Key::Remembered(_) => 0,
        Key::Leftovers(entries) => size_of_val(&entries[..]),
        Key::Automaton(language, ..) => 96 * language.size().min(4096),
    };
    let value_bytes = match value {
        Value::Table(table) => table.heap_bytes(),
        Value::Remembered(remembered) => remembered.heap_bytes(),
        Value::Groups(groups) => groups.heap_bytes(),
        Value::Leftovers(trie) => share_of(trie),
        Value::Automaton(automaton) => automaton.heap_bytes(),
    };
    ENTRY_BYTES + key_bytes + value_bytes
}
