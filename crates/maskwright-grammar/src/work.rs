//! Keeps long or deep work in hand: step counting, interruption and native stack growth.

use std::cell::Cell;

use crate::{ErrorKind, GrammarError, Limits, Result};

/// Steps between two looks at the interrupt hook.
const POLL_INTERVAL: usize = 1 << 15;

thread_local! {
    static INTERRUPT: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
}

/// Runs `work`, which fails with [`ErrorKind::Interrupted`] soon after `should_stop` returns true.
pub fn interruptible<T>(should_stop: fn() -> bool, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<fn() -> bool>);
    impl Drop for Restore {
        fn drop(&mut self) {
            INTERRUPT.set(self.0);
        }
    }
    let _restore = Restore(INTERRUPT.replace(Some(should_stop)));
    work()
}

/// Runs one level of a recursion whose depth the input decides, on a new stack segment if the
/// thread's own is nearly used up.
#[inline]
pub fn deeper<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(48 << 10, 1 << 20, level)
}

/// Counts steps against one of the [`Limits`].
#[derive(Clone, Debug)]
pub struct Meter {
    spent: usize,
    next_check: usize,
    limit: usize,
    name: &'static str,
}

impl Meter {
    /// A meter for turning a source into a grammar.
    pub(crate) fn normalization(limits: &Limits) -> Self {
        Self::new("normalization_work", limits.normalization_work)
    }

    /// A meter for one mask or one accepted token.
    pub fn mask(limits: &Limits) -> Self {
        Self::new("mask_work", limits.mask_work)
    }

    fn new(name: &'static str, limit: usize) -> Self {
        Self { spent: 0, next_check: limit.min(POLL_INTERVAL), limit, name }
    }

    /// The steps counted so far.
    pub fn spent(&self) -> usize {
        self.spent
    }

    /// Counts `steps`, each worth roughly a hash-table lookup.
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(steps);
        if self.spent > self.next_check { self.check() } else { Ok(()) }
    }

    #[cold]
    fn check(&mut self) -> Result<()> {
        if self.spent > self.limit {
            let what = "the work this constraint needs";
            return Err(GrammarError::limit(what, self.name, self.limit));
        }
        if INTERRUPT.get().is_some_and(|should_stop| should_stop()) {
            return Err(GrammarError::new(ErrorKind::Interrupted, "interrupted"));
        }
        self.next_check = self.limit.min(self.spent.saturating_add(POLL_INTERVAL));
        Ok(())
    }
}
