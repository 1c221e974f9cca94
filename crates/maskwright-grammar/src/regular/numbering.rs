//! Numbers for the states that a construction finds.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Gives each distinct value a number, in order of appearance.
pub(crate) struct Numbering<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn new() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }

    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

/// `items` as a set, in the one form that equal sets have.
pub(crate) fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
