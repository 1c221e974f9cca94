//! What all grammars of one masker share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::fast_path::{FastPaths, Tuning};
use crate::store::Store;
use crate::tables::Tables;
use crate::{Limits, Vocabulary};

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
pub(crate) struct Shared {
    pub vocabulary: Vocabulary,
    pub limits: Limits,
    pub paths: Arc<FastPaths>,
    pub store: Arc<Store>,
    pub tables: Tables,
    /// Each thread counts in one of these, so that threads seldom write to the same cache line.
    lookups: [Lookups; 16],
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct Lookups {
    hits: AtomicU64,
    misses: AtomicU64,
}

impl Shared {
    pub fn new(
        vocabulary: Vocabulary,
        cache_bytes: usize,
        limits: Limits,
        tuning: &Tuning,
    ) -> Self {
        let (paths, store) = (Arc::new(FastPaths::new(tuning)), Arc::new(Store::new(cache_bytes)));
        let tables = Tables::new(&vocabulary, &limits, &paths, &store);
        Self { vocabulary, limits, paths, store, tables, lookups: Default::default() }
    }

    pub fn cache_info(&self) -> CacheInfo {
        CacheInfo {
            bytes: self.store.bytes(),
            hits: self.lookups.iter().map(|lookups| lookups.hits.load(Relaxed)).sum(),
            misses: self.lookups.iter().map(|lookups| lookups.misses.load(Relaxed)).sum(),
        }
    }

    /// Adds the lookups of one mask to [`Shared::cache_info`].
    #[inline]
    pub fn count_lookups(&self, hits: u64, misses: u64) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let lookups = &self.lookups[THREAD.with(|thread| *thread) % self.lookups.len()];
        for (total, count) in [(&lookups.hits, hits), (&lookups.misses, misses)] {
            if count > 0 {
                total.fetch_add(count, Relaxed);
            }
        }
    }

    pub fn forget_lookups(&self) {
        for lookups in &self.lookups {
            lookups.hits.store(0, Relaxed);
            lookups.misses.store(0, Relaxed);
        }
    }
}
