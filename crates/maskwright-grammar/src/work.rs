//! Keeps long or deep work in hand: step counting, interruption and native stack growth.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::{ErrorKind, GrammarError, Limits, Result};

/// Steps between two looks at the interrupt hook.
const POLL_INTERVAL: usize = 1 << 15;

thread_local! {
    static INTERRUPT: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
    static CALL: Cell<Call> = const { Cell::new(Call { meters: 0, spent: 0, limit: 0 }) };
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

/// Fails if the hook of [`interruptible`] says to stop. Every [`Meter`] asks now and then.
pub fn poll() -> Result<()> {
    match INTERRUPT.get().is_some_and(|should_stop| should_stop()) {
        true => Err(GrammarError::new(ErrorKind::Interrupted, "interrupted")),
        false => Ok(()),
    }
}

/// Runs one level of a recursion whose depth the input decides, on a new stack segment if the
/// thread's own is nearly used up.
#[inline]
pub fn deeper<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(48 << 10, 1 << 20, level)
}

/// What the meters of the call that this thread is in have counted together.
#[derive(Clone, Copy)]
struct Call {
    meters: usize,
    spent: usize,
    limit: usize,
}

/// Counts steps against one of the [`Limits`].
#[derive(Debug)]
pub struct Meter {
    spent: usize,
    next_check: usize,
    limit: usize,
    name: &'static str,
    /// How much of `spent` the thread's [`Call`] knows of, if this meter is a part of it.
    reported: Option<usize>,
    /// A meter must be dropped on the thread that made it.
    on_one_thread: PhantomData<*const ()>,
}

impl Meter {
    /// A meter for turning a source into a grammar.
    pub(crate) fn normalization(limits: &Limits) -> Self {
        Self::new("normalization_work", limits.normalization_work, None)
    }

    /// A meter for one compile, one mask or one accepted token.
    ///
    /// All such meters that a thread makes while one is alive share its limit. So the parser, the
    /// table builder and the automata each make their own, and the call as a whole is bounded.
    #[inline]
    pub fn mask(limits: &Limits) -> Self {
        let call = match CALL.get() {
            Call { meters: 0, .. } => Call { meters: 1, spent: 0, limit: limits.mask_work },
            call => Call { meters: call.meters + 1, ..call },
        };
        CALL.set(call);
        Self::new("mask_work", call.limit, Some(call.spent))
    }

    #[inline]
    fn new(name: &'static str, limit: usize, call: Option<usize>) -> Self {
        let (next_check, reported) = (until_check(call.unwrap_or(0), limit), call.map(|_| 0));
        Self { spent: 0, next_check, limit, name, reported, on_one_thread: PhantomData }
    }

    /// The steps that this meter itself has counted.
    pub fn spent(&self) -> usize {
        self.spent
    }

    /// Counts `steps`, each worth roughly a hash-table lookup, or 20 ns.
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(steps);
        if self.spent > self.next_check { self.check() } else { Ok(()) }
    }

    /// Adds this meter's new steps to the call's, and returns the total.
    #[inline]
    fn report(&mut self, ended: usize) -> usize {
        let Some(reported) = &mut self.reported else { return self.spent };
        let Call { meters, spent, limit } = CALL.get();
        let spent = spent.saturating_add(self.spent - std::mem::replace(reported, self.spent));
        CALL.set(Call { meters: meters - ended, spent, limit });
        spent
    }

    #[cold]
    fn check(&mut self) -> Result<()> {
        let total = self.report(0);
        if total > self.limit {
            let what = "the work this constraint needs";
            return Err(GrammarError::limit(what, self.name, self.limit));
        }
        poll()?;
        self.next_check = self.spent.saturating_add(until_check(total, self.limit));
        Ok(())
    }
}

/// The steps from `total` to the limit or to the next poll. Polls are at fixed totals, so that
/// they also happen in a call that is made of many short-lived meters.
#[inline]
fn until_check(total: usize, limit: usize) -> usize {
    limit.saturating_sub(total).min(POLL_INTERVAL - 1 - total % POLL_INTERVAL)
}

/// A copy counts on its own, which serves to ask whether some work would pass the limit.
impl Clone for Meter {
    fn clone(&self) -> Self {
        Self { reported: None, ..*self }
    }
}

impl Drop for Meter {
    #[inline]
    fn drop(&mut self) {
        self.report(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_meters_share_one_limit_until_the_outermost_ends() {
        let limits = Limits { mask_work: 100, ..Limits::default() };
        let short_job = || Meter::mask(&limits).spend(30).is_ok();
        for _ in 0..2 {
            let _call = Meter::mask(&limits);
            assert_eq!([(); 4].map(|()| short_job()), [true, true, true, false]);
        }
        assert!((0..10).all(|_| short_job()));
    }

    #[test]
    fn many_short_meters_can_be_interrupted() {
        let limits = Limits::default();
        let _call = Meter::mask(&limits);
        let work = || (0..POLL_INTERVAL).try_for_each(|_| Meter::mask(&limits).spend(1));
        assert_eq!(interruptible(|| true, work).unwrap_err().kind(), ErrorKind::Interrupted);
    }
}
