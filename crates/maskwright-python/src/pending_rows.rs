//! The memory that `fill_bitmasks_async` calls are writing, which no other call may touch meanwhile.
//!
//! It goes by address, since two arrays or tensors may be views of the same rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// Each row's start and end. No two overlap. Only attached threads lock it, so a fork never copies it
/// locked.
static ROWS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
/// The size of `ROWS`, so that an ordinary fill pays one load and takes no lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

fn rows() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    ROWS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails if any of `addresses`, which are those of a bitmask's `row`, are being written.
#[inline]
pub fn check(row: usize, addresses: Range<usize>) -> PyResult<()> {
    if COUNT.load(Ordering::Relaxed) == 0 { Ok(()) } else { look_up(&rows(), row, &addresses) }
}

#[inline(never)]
fn look_up(rows: &BTreeMap<usize, usize>, row: usize, addresses: &Range<usize>) -> PyResult<()> {
    if rows.range(..addresses.end).next_back().is_some_and(|(_, &end)| end > addresses.start) {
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
    /// Takes rows by their number and addresses. It looks again for those that [`check`] has
    /// passed, since another thread may have reserved them meanwhile.
    pub fn new(_: Python<'_>, wanted: Vec<(usize, Range<usize>)>) -> PyResult<Self> {
        let mut rows = rows();
        wanted.iter().try_for_each(|(row, addresses)| look_up(&rows, *row, addresses))?;
        rows.extend(wanted.iter().map(|(_, row)| (row.start, row.end)));
        COUNT.store(rows.len(), Ordering::Relaxed);
        Ok(Self(wanted.into_iter().map(|(_, addresses)| addresses).collect()))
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
