//! A shortcut to the tables and automata that a thread has used lately.
//!
//! A hit in the store takes a lock and follows five pointers. Between a server's steps the model
//! empties the processor's caches, and each pointer is then a wait for main memory. Here a hit is
//! one line of memory. The store still decides what is kept: these references are weak.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use rustc_hash::FxBuildHasher;

use super::{SharedAutomaton, Table, TableKey};
use crate::Result;

// The ids in a key are never reused, so slots serve all maskers.
thread_local! {
    /// JSON's punctuation and values need about a thousand tables.
    pub(super) static TABLES: Recent<TableKey, Table, 4096> = Recent::new(64);
    /// By the id of their [`Tables`](super::Tables) and the hash of their terminal. An automaton is
    /// asked for only once in a grammar, and its tables are lost with it, so the store hears sooner.
    pub(super) static AUTOMATA: Recent<[u64; 2], SharedAutomaton, 512> = Recent::new(8);
}

#[repr(align(64))]
struct Slot<K, V> {
    key: K,
    value: Weak<V>,
    hits_left: u32,
}

pub(super) struct Recent<K, V, const SLOTS: usize> {
    slots: RefCell<Box<[Slot<K, V>]>>,
    /// After this many hits the store is asked again, so that it sees the value in use.
    hits_per_visit: u32,
}

impl<K: Copy + Default + Eq + Hash, V, const SLOTS: usize> Recent<K, V, SLOTS> {
    fn new(hits_per_visit: u32) -> Self {
        let empty = |_| Slot { key: K::default(), value: Weak::new(), hits_left: 0 };
        Self { slots: RefCell::new((0..SLOTS).map(empty).collect()), hits_per_visit }
    }

    /// The value for `key` from its slot, if that `is_wanted`, or else from `find`.
    #[inline]
    pub fn get_or_find(
        &self,
        key: K,
        is_wanted: impl FnOnce(&Arc<V>) -> bool,
        find: impl FnOnce() -> Result<Option<Arc<V>>>,
    ) -> Result<Option<Arc<V>>> {
        let slot = &mut self.slots.borrow_mut()[FxBuildHasher.hash_one(key) as usize % SLOTS];
        if slot.key == key
            && slot.hits_left > 0
            && let Some(value) = slot.value.upgrade().filter(is_wanted)
        {
            slot.hits_left -= 1;
            return Ok(Some(value));
        }
        let found = find()?;
        if let Some(value) = &found {
            *slot = Slot { key, value: Arc::downgrade(value), hits_left: self.hits_per_visit };
        }
        Ok(found)
    }
}
