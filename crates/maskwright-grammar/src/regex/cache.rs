//! A small process-wide memo of finished languages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Mutex;

use crate::regular::Regex;

/// The weight of one generation, in expression nodes: a few megabytes.
const CAPACITY: usize = 1 << 16;

/// Keeps two generations of entries, and drops the older when the newer is full.
///
/// It never waits for its lock, so a fork while another thread holds it costs only the memo.
pub(crate) struct Cache<Key>(Mutex<Option<Generations<Key>>>);

struct Generations<Key> {
    newer: HashMap<Key, Regex>,
    older: HashMap<Key, Regex>,
    weight: usize,
}

impl<Key: Hash + Eq> Cache<Key> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// What `build` gives for a small `key`.
    pub(crate) fn get_or_insert_with(&self, key: Key, build: impl FnOnce() -> Regex) -> Regex {
        let Ok(language) = self.get_or_build(key, 1, || Ok::<_, Infallible>(build()));
        language
    }

    /// What `build` gives for `key`, which is about as large as `key_weight` nodes.
    pub(crate) fn get_or_build<Error>(
        &self,
        key: Key,
        key_weight: usize,
        build: impl FnOnce() -> Result<Regex, Error>,
    ) -> Result<Regex, Error> {
        let mut aged = None;
        if let Ok(Some(entries)) = self.0.try_lock().as_deref_mut() {
            if let Some(language) = entries.newer.get(&key) {
                return Ok(language.clone());
            }
            aged = entries.older.remove(&key);
        }
        let language = aged.map_or_else(build, Ok)?;
        let weight = key_weight + language.size() + 2;
        if weight <= CAPACITY / 4
            && let Ok(mut entries) = self.0.try_lock()
        {
            let entries = entries.get_or_insert_with(|| Generations {
                newer: HashMap::new(),
                older: HashMap::new(),
                weight: 0,
            });
            if entries.weight + weight > CAPACITY {
                entries.older = std::mem::take(&mut entries.newer);
                entries.weight = 0;
            }
            entries.weight += weight;
            entries.newer.insert(key, language.clone());
        }
        Ok(language)
    }
}
