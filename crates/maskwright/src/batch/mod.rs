//! One step for many sequences, shared among the masker's threads.
//!
//! A batch gives one result for each of its entries: a failure in one never holds up the others.

mod drafts;

use std::borrow::BorrowMut;

pub use drafts::DraftRows;

use crate::mask::Effort;
use crate::pool::{self, Task};
use crate::{Error, Masker, Matcher, TokenId};

/// `None` if the row takes more than `effort`.
fn fill(matcher: Option<&mut Matcher>, row: &mut [u32], effort: Effort) -> Option<Filled> {
    let Some(matcher) = matcher else {
        row.fill(u32::MAX);
        return Some(Ok(()));
    };
    // After an error, the last step's bits must not pass for this step's.
    let filled = matcher.fill(row, effort).inspect_err(|_| row.fill(0));
    filled.map(|is_filled| is_filled.then_some(())).transpose()
}

type Filled = Result<(), Error>;

impl Masker {
    /// Fills each row from the matcher beside it, in parallel where that is faster.
    ///
    /// A row without a matcher allows every token, and one whose result is an error allows none.
    #[must_use = "a row may have failed"]
    pub fn fill_bitmasks<'a>(
        &self,
        batch: impl IntoIterator<Item = (Option<&'a mut Matcher>, &'a mut [u32])>,
    ) -> Vec<Result<(), Error>> {
        self.pool.map(batch, |(matcher, row), effort| fill(matcher.as_deref_mut(), row, effort))
    }

    /// Starts [`fill_bitmasks`](Self::fill_bitmasks) on other threads and returns at once.
    ///
    /// The batch is owned by the result, until [`PendingBitmasks::wait`] gives it back.
    pub fn fill_bitmasks_async<M, R>(
        &self,
        batch: impl IntoIterator<Item = (Option<M>, R)>,
    ) -> PendingBitmasks<M, R>
    where
        M: BorrowMut<Matcher> + Send + 'static,
        R: AsMut<[u32]> + Send + 'static,
    {
        let rows = batch.into_iter().map(|(matcher, row)| (matcher, row, None)).collect();
        PendingBitmasks(self.pool.start(rows, |(matcher, row, filled)| {
            *filled = fill(matcher.as_mut().map(M::borrow_mut), row.as_mut(), Effort::Full);
        }))
    }

    /// [`Matcher::accept_token`] for each matcher and the token beside it.
    #[must_use = "a token may have been refused"]
    pub fn accept_tokens<'a>(
        &self,
        batch: impl IntoIterator<Item = (&'a mut Matcher, TokenId)>,
    ) -> Vec<Result<bool, Error>> {
        self.pool.map(batch, |(matcher, token), _| Some(matcher.accept_token(*token)))
    }

    /// The result of `work` for each item, on the masker's threads where that is faster. If its flag
    /// is set, `work` may give `None` rather than take long, and then gets the item again without.
    #[doc(hidden)]
    pub fn share<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(&mut T, bool) -> Option<R> + Sync,
    ) -> Vec<R> {
        self.pool.map(items, |item, effort| work(item, effort == Effort::Quick))
    }

    /// Whether the threads of every masker are idle, and so hold no lock that a fork would copy.
    #[doc(hidden)]
    pub fn all_pools_are_idle() -> bool {
        pool::all_idle()
    }
}

/// Rows that are being filled in the background. Dropping this waits for the threads to let go.
#[must_use = "the rows are not ready until `wait` returns"]
pub struct PendingBitmasks<M, R>(Task<(Option<M>, R, Option<Filled>)>);

impl<M, R> PendingBitmasks<M, R> {
    /// Helps with the rows that are left, then gives back each matcher and row with its result.
    pub fn wait(self) -> impl ExactSizeIterator<Item = (Option<M>, R, Result<(), Error>)> {
        let rows = self.0.wait().into_iter();
        rows.map(|(matcher, row, filled)| (matcher, row, filled.expect("each row was filled")))
    }
}
