//! The bounded memory in which all grammars of a vocabulary keep what they have worked out.
//!
//! The store knows nothing of what it holds. Any layer can keep its own kind of value here by
//! implementing [`Stored`], and all kinds compete for the same bytes.

use std::any::{Any, TypeId};
use std::borrow::Borrow;
use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Result;

const SHARDS: usize = 32;
/// What an entry costs beside its contents: its slot, the map's slack and the allocations' headers.
const ENTRY_BYTES: usize = 320;

/// A kind of value that the store can hold. A value must depend on nothing but its key, since it
/// may be evicted and built again at any time.
pub(crate) trait Stored: Debug + Send + Sync + 'static {
    type Key: Debug + Hash + Eq + Send + Sync;

    /// The memory that the entry keeps alive, beside [`ENTRY_BYTES`].
    fn weight(self: &Arc<Self>, key: &Self::Key) -> usize;
}

trait AnyEntry: Any + Debug + Send + Sync {
    fn weight(&self) -> usize;
}

impl<V: Stored> AnyEntry for (V::Key, Arc<V>) {
    fn weight(&self) -> usize {
        ENTRY_BYTES + self.1.weight(&self.0)
    }
}

#[derive(Debug)]
struct Slot {
    entry: Box<dyn AnyEntry>,
    was_used: AtomicBool,
}

/// Entries by the hash of their kind and key. Of two with the same hash, the later one is kept.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Shard(RwLock<FxHashMap<u64, Slot>>);

impl Shard {
    fn weight(&self) -> usize {
        let slots = self.0.read().unwrap_or_else(PoisonError::into_inner);
        slots.values().map(|slot| slot.entry.weight()).sum()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Store {
    shards: [Shard; SHARDS],
    capacity: usize,
    bytes: AtomicUsize,
    /// The shard that the last sweep ended at. It is held during a sweep.
    hand: Mutex<usize>,
}

impl Store {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    #[inline]
    fn locate<V: Stored>(&self, key: &(impl Hash + ?Sized)) -> (&Shard, u64) {
        let hash = FxBuildHasher.hash_one((TypeId::of::<V>(), key));
        (&self.shards[(hash >> 32) as usize % SHARDS], hash)
    }

    #[inline]
    pub fn get<V: Stored<Key: Borrow<K>>, K: Hash + Eq + ?Sized>(&self, key: &K) -> Option<Arc<V>> {
        let (shard, hash) = self.locate::<V>(key);
        let slots = shard.0.read().unwrap_or_else(PoisonError::into_inner);
        let slot = slots.get(&hash)?;
        let (its_key, value) = (&*slot.entry as &dyn Any).downcast_ref::<(V::Key, Arc<V>)>()?;
        if !slot.was_used.load(Relaxed) {
            slot.was_used.store(true, Relaxed);
        }
        (its_key.borrow() == key).then(|| value.clone())
    }

    pub fn insert<V: Stored>(&self, key: V::Key, value: Arc<V>) {
        let (shard, hash) = self.locate::<V>(&key);
        let slot = Slot { entry: Box::new((key, value)), was_used: false.into() };
        let bytes = slot.entry.weight();
        shard.0.write().unwrap_or_else(PoisonError::into_inner).insert(hash, slot);
        self.charge(bytes);
    }

    /// The value for `key`, which is built and stored if it is missing. `build` may use the store
    /// for other keys, but must never come back to this one.
    pub fn get_or_build<V: Stored>(
        &self,
        key: V::Key,
        build: impl FnOnce(&V::Key) -> Result<V>,
    ) -> Result<Arc<V>> {
        if let Some(known) = self.get(&key) {
            return Ok(known);
        }
        let value = Arc::new(build(&key)?);
        self.insert(key, value.clone());
        Ok(value)
    }

    /// Counts `bytes` that were added to the store, or by which a stored value has grown.
    pub fn charge(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > self.capacity {
            self.settle();
        }
    }

    /// Waits for, or does, the sweeps that bring the store within its capacity, and returns its size.
    #[cold]
    pub fn settle(&self) -> usize {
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
        let mut sizes = self.shards.each_ref().map(Shard::weight);
        while sizes.iter().sum::<usize>() > self.capacity - self.capacity / 8 {
            *hand = (*hand + 1) % SHARDS;
            let shard = &self.shards[*hand];
            let mut slots = shard.0.write().unwrap_or_else(PoisonError::into_inner);
            let stale = Vec::from_iter(slots.extract_if(|_, it| !it.was_used.swap(false, Relaxed)));
            // Freeing takes a while, so the lock goes first.
            drop((slots, stale));
            sizes[*hand] = shard.weight();
        }
        // What other threads have added meanwhile may be counted twice, until the next sweep.
        self.bytes.fetch_add(sizes.iter().sum::<usize>().wrapping_sub(counted), Relaxed);
    }
}
