//! The most used tables, kept for as long as the cache is.
//!
//! Nearly every mask needs the same few tables. Finding one of these writes to no lock and no
//! reference count, so threads do not take cache lines from each other.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxBuildHasher;

use super::{Table, TableKey};

const MOST_SLOTS: usize = 2048;
const BYTES_PER_SLOT: usize = 1024;

/// A table that stays usable for as long as this, and the cache that it came from, are kept.
#[derive(Clone, Debug)]
pub(crate) enum TableRef {
    Pinned(usize),
    Counted(Arc<Table>),
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Slot(OnceLock<(TableKey, Arc<Table>)>);

#[derive(Debug)]
pub(super) struct Pinned {
    /// A power of two of them. A table is in the one that its key hashes to, or in that one's twin.
    slots: Box<[Slot]>,
    capacity: usize,
    bytes: AtomicUsize,
}

impl Pinned {
    pub fn new(capacity: usize) -> Self {
        let count = (capacity / BYTES_PER_SLOT).clamp(2, MOST_SLOTS).next_power_of_two();
        let slots = std::iter::repeat_with(Slot::default).take(count).collect();
        Self { slots, capacity, bytes: 0.into() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    #[inline]
    fn indexes(&self, key: &TableKey) -> [usize; 2] {
        let index = FxBuildHasher.hash_one(key) as usize & (self.slots.len() - 1);
        [index, index ^ 1]
    }

    #[inline(always)]
    pub fn find(&self, key: &TableKey) -> Option<TableRef> {
        for index in self.indexes(key) {
            if self.slots[index].0.get()?.0 == *key {
                return Some(TableRef::Pinned(index));
            }
        }
        None
    }

    /// Pins the table if there is room.
    pub fn add(&self, key: &TableKey, table: &Arc<Table>) {
        let leftovers = table.exits.leftovers.as_ref().map_or(0, |it| it.trie.heap_bytes());
        let bytes = size_of::<Table>() + table.heap_bytes() + leftovers;
        let reserve = |held: usize| Some(held + bytes).filter(|&total| total <= self.capacity);
        if self.bytes.fetch_update(Relaxed, Relaxed, reserve).is_err() {
            return;
        }
        if !self.indexes(key).iter().any(|&at| self.slots[at].0.set((*key, table.clone())).is_ok())
        {
            self.bytes.fetch_sub(bytes, Relaxed);
        }
    }

    #[inline]
    pub fn get<'t>(&'t self, table: &'t TableRef) -> &'t Table {
        match table {
            TableRef::Pinned(index) => &self.slots[*index].0.get().expect("no slot is emptied").1,
            TableRef::Counted(table) => table,
        }
    }
}
