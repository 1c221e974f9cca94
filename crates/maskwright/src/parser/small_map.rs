//! A map for the handful of entries that most parser steps have, which also copes with millions.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Up to this many entries are quicker to scan than to hash, and take fewer cache lines.
const LARGEST_SCANNED: usize = 12;

/// At most one of the two parts has entries.
#[derive(Debug)]
pub(crate) struct SmallMap<K, V> {
    few: Vec<(K, V)>,
    many: FxHashMap<K, V>,
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self { few: Vec::new(), many: FxHashMap::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> SmallMap<K, V> {
    #[inline]
    pub fn clear(&mut self) {
        self.few.clear();
        self.many.clear();
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.few.len() + self.many.len()
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<V> {
        let among_few = self.few.iter().find(|entry| entry.0 == *key);
        among_few.map(|entry| &entry.1).or_else(|| self.many.get(key)).copied()
    }

    /// Returns false, changing nothing, if the key is present.
    #[inline(always)]
    pub fn add(&mut self, key: K, value: V) -> bool {
        if self.few.iter().any(|entry| entry.0 == key) {
            return false;
        }
        if !self.many.is_empty() || self.few.len() == LARGEST_SCANNED {
            return self.add_to_many(key, value);
        }
        self.few.reserve(LARGEST_SCANNED - self.few.len());
        self.few.push((key, value));
        true
    }

    #[inline(never)]
    fn add_to_many(&mut self, key: K, value: V) -> bool {
        if !self.few.is_empty() {
            self.many.extend(self.few.drain(..));
        }
        let before = self.many.len();
        self.many.entry(key).or_insert(value);
        self.many.len() > before
    }
}
