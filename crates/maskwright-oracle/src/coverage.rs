//! Counts what the comparisons have reached, so that a test can fail if that is too little.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

static COUNTS: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());

/// Records that `event` has happened `times` more often.
pub(crate) fn add(event: &str, times: usize) {
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    *counts.entry(event.into()).or_default() += times as u64;
}

/// How often each event has happened in this process.
pub fn counts() -> BTreeMap<String, u64> {
    COUNTS.lock().unwrap_or_else(PoisonError::into_inner).clone()
}
