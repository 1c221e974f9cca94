//! A shortcut to the tables that a thread has used lately.
//!
//! A hit in the store takes a lock and follows five pointers. Between a server's steps the model
//! empties the processor's caches, and each pointer is then a wait for main memory. Here a hit is
//! one line of memory. The store still decides what is kept: these references are weak.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use rustc_hash::FxBuildHasher;

use super::{Table, TableKey};
use crate::Result;

/// JSON's punctuation and values need about a thousand tables.
const SLOTS: usize = 4096;
/// After this many hits the store is asked again, so that it sees the table in use.
const HITS_PER_VISIT: u32 = 64;

#[derive(Clone, Default)]
#[repr(align(64))]
struct Slot {
    /// The ids in a key are never reused, so slots serve all maskers.
    key: TableKey,
    table: Weak<Table>,
    hits_left: u32,
}

thread_local!(static RECENT: RefCell<Box<[Slot]>> = RefCell::new(vec![Slot::default(); SLOTS].into()));

/// The table for `key`, from this thread's slots or else from `find`.
#[inline]
pub(super) fn get_or_find(
    key: TableKey,
    find: impl FnOnce() -> Result<Option<Arc<Table>>>,
) -> Result<Option<Arc<Table>>> {
    RECENT.with_borrow_mut(|slots| {
        let slot = &mut slots[FxBuildHasher.hash_one(key) as usize % SLOTS];
        if slot.key == key
            && slot.hits_left > 0
            && let Some(table) = slot.table.upgrade()
        {
            slot.hits_left -= 1;
            return Ok(Some(table));
        }
        let found = find()?;
        if let Some(table) = &found {
            *slot = Slot { key, table: Arc::downgrade(table), hits_left: HITS_PER_VISIT };
        }
        Ok(found)
    })
}
