//! The memory that `fill_bitmasks_async` calls are writing, which no other call may touch meanwhile.
//!
//! It goes by address, since two arrays or tensors may be views of the same rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// Each row's start and end. No two overlap. It is locked only with the GIL, so never across a fork.
static ROWS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
/// The size of `ROWS`, so that an ordinary fill pays one load and takes no lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

fn rows() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    ROWS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails if any of `addresses`, which are those of a bitmask's `row`, are being written.
#[inline]
pub fn check(row: usize, addresses: Range<usize>) -> PyResult<()> {
    if COUNT.load(Ordering::Relaxed) == 0 { Ok(()) } else { look_up(row, addresses) }
}

#[inline(never)]
fn look_up(row: usize, addresses: Range<usize>) -> PyResult<()> {
    if rows().range(..addresses.end).next_back().is_some_and(|(_, &end)| end > addresses.start) {
        return Err(PyRuntimeError::new_err(format!(
            "row {row} of the bitmask is in use by a fill_bitmasks_async that was not waited for; \
             call wait() on its result first"
        )));
    }
    Ok(())
}

/// Rows that are refused to other calls until this is dropped, which must happen with the GIL.
pub struct Reservation(Vec<Range<usize>>);

impl Reservation {
    /// The rows must have passed [`check`], with the GIL held ever since.
    pub fn new(_: Python<'_>, reserved: Vec<Range<usize>>) -> Self {
        let mut rows = rows();
        rows.extend(reserved.iter().map(|row| (row.start, row.end)));
        COUNT.store(rows.len(), Ordering::Relaxed);
        Self(reserved)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut rows = rows();
        for row in &self.0 {
            rows.remove(&row.start);
        }
        COUNT.store(rows.len(), Ordering::Relaxed);
    }
}
