//! A map for the handful of entries that most parser steps have, which also copes with millions.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

const LARGEST_SCANNED: usize = 16;

#[derive(Debug)]
pub(crate) struct SmallMap<K, V> {
    first: Vec<(K, V)>,
    rest: FxHashMap<K, V>,
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self { first: Vec::new(), rest: FxHashMap::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> SmallMap<K, V> {
    #[inline]
    pub fn clear(&mut self) {
        if self.first.len() == LARGEST_SCANNED {
            self.clear_rest();
        }
        self.first.clear();
    }

    #[cold]
    fn clear_rest(&mut self) {
        self.rest.clear();
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.first.len() + self.rest.len()
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<V> {
        match self.first.iter().find(|entry| entry.0 == *key) {
            Some(entry) => Some(entry.1),
            None if self.rest.is_empty() => None,
            None => self.rest.get(key).copied(),
        }
    }

    pub fn replace(&mut self, key: K, value: V) {
        match self.first.iter_mut().find(|entry| entry.0 == key) {
            Some(entry) => entry.1 = value,
            None => _ = self.rest.insert(key, value),
        }
    }

    /// Returns false, changing nothing, if the key is present.
    #[inline(always)]
    pub fn add(&mut self, key: K, value: V) -> bool {
        if self.first.iter().any(|entry| entry.0 == key) {
            return false;
        }
        if self.first.len() < self.first.capacity().min(LARGEST_SCANNED) {
            self.first.push((key, value));
            return true;
        }
        self.grow(key, value)
    }

    #[inline(never)]
    fn grow(&mut self, key: K, value: V) -> bool {
        if self.first.len() < LARGEST_SCANNED {
            self.first.reserve(LARGEST_SCANNED);
            self.first.push((key, value));
        } else if let Entry::Vacant(entry) = self.rest.entry(key) {
            entry.insert(value);
        } else {
            return false;
        }
        true
    }
}
