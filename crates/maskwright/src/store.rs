//! The bounded memory in which all grammars of a vocabulary keep what they have worked out.
//!
//! The store knows nothing of what it holds. Any layer can keep its own kind of value here by
//! implementing [`Stored`], and all kinds compete for the same bytes. Eviction is `quick_cache`'s.

use std::any::{Any, TypeId};
use std::borrow::Borrow;
use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::{Cache, DefaultLifecycle, GuardResult};
use quick_cache::{OptionsBuilder, Weighter};
use rustc_hash::FxBuildHasher;

use crate::Result;

/// What an entry costs beside its contents: its slot, the map's slack and the allocations' headers.
const ENTRY_BYTES: usize = 384;
/// An entry that is larger than its shard is not kept, so a shard has room for the largest tries.
const SHARD_BYTES: usize = 8 << 20;
/// How long a thread waits for another's build before it starts its own. Nearly every build is over
/// long before. Waiting for good could deadlock: the waiter may hold Python's GIL, which the
/// builder takes to look for Ctrl-C.
const LONGEST_WAIT: Duration = Duration::from_millis(200);

/// A kind of value that the store can hold. A value must depend on nothing but its key, since it
/// may be evicted and built again at any time.
pub(crate) trait Stored: Debug + Send + Sync + 'static {
    type Key: Debug + Hash + Eq + Send + Sync;

    /// The memory that the entry keeps alive, beside [`ENTRY_BYTES`].
    fn weight(self: &Arc<Self>, key: &Self::Key) -> usize;
}

/// What one holder of `value` is charged for its `bytes`. They are split between all holders, so
/// they are counted for as long as any of those is kept.
pub(crate) fn share_of<T>(value: &Arc<T>, bytes: fn(&T) -> usize) -> usize {
    bytes(value) / Arc::strong_count(value)
}

/// A key and its value, of any kind, and their weight.
#[derive(Clone, Debug)]
struct Entry(Arc<dyn Any + Send + Sync>, u64);

impl Entry {
    fn new<V: Stored>(key: V::Key, value: Arc<V>) -> Self {
        let weight = (ENTRY_BYTES + value.weight(&key)) as u64;
        Self(Arc::new((key, value)), weight)
    }

    #[inline]
    fn value<V: Stored<Key: Borrow<K>>, K: Eq + ?Sized>(&self, key: &K) -> Option<Arc<V>> {
        let (its_key, value) = self.0.downcast_ref::<(V::Key, Arc<V>)>()?;
        (its_key.borrow() == key).then(|| value.clone())
    }
}

#[derive(Clone, Debug)]
struct ByBytes;

impl Weighter<u64, Entry> for ByBytes {
    fn weight(&self, _: &u64, entry: &Entry) -> u64 {
        entry.1
    }
}

/// Entries by the hash of their kind and key. Of two with the same hash, only one is kept.
#[derive(Debug)]
pub(crate) struct Store(Cache<u64, Entry, ByBytes, FxBuildHasher>);

/// Names an entry, for removing it.
#[derive(Debug)]
pub(crate) struct Receipt(u64);

#[inline]
fn hash<V: Stored>(key: &(impl Hash + ?Sized)) -> u64 {
    FxBuildHasher.hash_one((TypeId::of::<V>(), key))
}

impl Store {
    pub fn new(capacity: usize) -> Self {
        // The estimate only bounds how many evicted keys are remembered.
        let options = OptionsBuilder::new()
            .shards((capacity / SHARD_BYTES).clamp(1, 64))
            .weight_capacity(capacity.min(usize::MAX / 2) as u64)
            .estimated_items_capacity((capacity / 8192).min(1 << 20))
            .build()
            .expect("both capacities are set");
        Self(Cache::with_options(options, ByBytes, FxBuildHasher, DefaultLifecycle::default()))
    }

    /// The memory that the entries keep alive.
    pub fn bytes(&self) -> usize {
        self.0.weight() as usize
    }

    #[inline]
    pub fn get<V: Stored<Key: Borrow<K>>, K: Hash + Eq + ?Sized>(&self, key: &K) -> Option<Arc<V>> {
        self.0.get(&hash::<V>(key))?.value(key)
    }

    /// An entry is weighed only here, so one that has grown must be inserted again.
    pub fn insert<V: Stored>(&self, key: V::Key, value: Arc<V>) -> Receipt {
        let receipt = Receipt(hash::<V>(&key));
        self.0.insert(receipt.0, Entry::new(key, value));
        receipt
    }

    pub fn remove(&self, receipt: Receipt) {
        self.0.remove(&receipt.0);
    }

    /// The value for `key`, which is built and stored if it is missing. Threads that miss it at the
    /// same time wait for the first one's build. `build` may use the store for other keys.
    pub fn get_or_build<V: Stored>(
        &self,
        key: V::Key,
        build: impl FnOnce(&V::Key) -> Result<V>,
    ) -> Result<Arc<V>> {
        let outcome = self.0.get_value_or_guard(&hash::<V>(&key), Some(LONGEST_WAIT));
        if let GuardResult::Value(entry) = &outcome
            && let Some(known) = entry.value(&key)
        {
            return Ok(known);
        }
        // If the build fails, the guard is dropped, and one of the waiting threads has its turn.
        let value = Arc::new(build(&key)?);
        match outcome {
            GuardResult::Guard(guard) => _ = guard.insert(Entry::new(key, value.clone())),
            _ => _ = self.insert(key, value.clone()),
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::GrammarError;

    #[derive(Debug, PartialEq)]
    struct Blob(usize);

    impl Stored for Blob {
        type Key = u32;

        fn weight(self: &Arc<Self>, _: &u32) -> usize {
            self.0
        }
    }

    #[test]
    fn an_entry_in_use_outlives_a_flood_of_others() {
        let store = Store::new(100_000);
        store.insert(0, Arc::new(Blob(1000)));
        for key in 1..1000 {
            store.insert(key, Arc::new(Blob(1000)));
            assert!(store.get::<Blob, _>(&0).is_some());
        }
        let kept = (0..1000).filter(|key| store.get::<Blob, _>(key).is_some()).count();
        assert!((50..=100_000 / (1000 + ENTRY_BYTES)).contains(&kept), "{kept} are kept");
    }

    #[test]
    fn threads_that_miss_together_build_once() {
        let (store, builds, start) = (Store::new(100_000), AtomicUsize::new(0), Barrier::new(4));
        let build = |_: &u32| {
            builds.fetch_add(1, Relaxed);
            // The other threads get their chance to miss.
            (0..20).for_each(|_| std::thread::yield_now());
            Ok(Blob(7))
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for key in 0..20 {
                        start.wait();
                        assert_eq!(*store.get_or_build(key, build).unwrap(), Blob(7));
                    }
                });
            }
        });
        // On a busy machine, a thread may now and then tire of waiting.
        assert!(builds.into_inner() < 30);
    }

    #[test]
    fn a_failed_build_leaves_the_key_free() {
        let store = Store::new(100_000);
        assert!(store.get_or_build::<Blob>(1, |_| Err(GrammarError::invalid("no"))).is_err());
        assert_eq!(*store.get_or_build(1, |_| Ok(Blob(2))).unwrap(), Blob(2));
    }
}
