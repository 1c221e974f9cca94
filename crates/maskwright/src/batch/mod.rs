//! One step for many sequences, shared among the masker's threads.
//!
//! A batch gives one result for each of its entries: a failure in one never holds up the others.

mod drafts;

use std::borrow::BorrowMut;

pub use drafts::DraftRows;

use crate::pool::{self, Task};
use crate::{Error, Masker, Matcher, TokenId};

/// A row to fill, and what has come of it.
struct Fill<M, R> {
    matcher: Option<M>,
    row: R,
    /// `None` until the row is written.
    outcome: Option<Result<(), Error>>,
}

impl<M: BorrowMut<Matcher>, R: AsMut<[u32]>> Fill<M, R> {
    fn new((matcher, row): (Option<M>, R)) -> Self {
        Self { matcher, row, outcome: None }
    }

    fn fill_if_cheap(&mut self) -> bool {
        self.attempt(Matcher::try_fill_bitmask);
        self.outcome.is_some()
    }

    fn fill(&mut self) {
        if self.outcome.is_none() {
            self.attempt(|matcher, row| matcher.fill_bitmask(row).map(|()| true));
        }
    }

    fn attempt(&mut self, fill: impl Fn(&mut Matcher, &mut [u32]) -> Result<bool, Error>) {
        let row = self.row.as_mut();
        let Some(matcher) = &mut self.matcher else {
            row.fill(u32::MAX);
            self.outcome = Some(Ok(()));
            return;
        };
        self.outcome = match fill(matcher.borrow_mut(), row) {
            Ok(filled) => filled.then_some(Ok(())),
            Err(error) => {
                // The last step's bits must not pass for this step's.
                row.fill(0);
                Some(Err(error))
            }
        };
    }
}

impl Masker {
    /// Fills each row from the matcher beside it, in parallel where that is faster.
    ///
    /// A row without a matcher allows every token, and one whose result is an error allows none.
    #[must_use = "a row may have failed"]
    pub fn fill_bitmasks<'a>(
        &self,
        batch: impl IntoIterator<Item = (Option<&'a mut Matcher>, &'a mut [u32])>,
    ) -> Vec<Result<(), Error>> {
        let mut fills: Vec<_> = batch.into_iter().map(Fill::new).collect();
        self.pool.run(&mut fills, Fill::fill_if_cheap, Fill::fill);
        fills.into_iter().map(|fill| fill.outcome.expect("each row was filled")).collect()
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
        PendingBitmasks(self.pool.start(batch.into_iter().map(Fill::new).collect(), Fill::fill))
    }

    /// [`Matcher::accept_token`] for each matcher and the token beside it.
    #[must_use = "a token may have been refused"]
    pub fn accept_tokens<'a>(
        &self,
        batch: impl IntoIterator<Item = (&'a mut Matcher, TokenId)>,
    ) -> Vec<Result<bool, Error>> {
        let mut steps: Vec<_> = batch.into_iter().map(|step| (step, None)).collect();
        let accept = |((matcher, token), outcome): &mut ((&mut Matcher, TokenId), Option<_>)| {
            outcome.get_or_insert_with(|| matcher.accept_token(*token));
        };
        let attempt = |step: &mut _| {
            accept(step);
            true
        };
        self.pool.run(&mut steps, attempt, accept);
        steps.into_iter().map(|(_, outcome)| outcome.expect("each token was tried")).collect()
    }

    /// Whether the threads of every masker are idle, and so hold no lock that a fork would copy.
    #[doc(hidden)]
    pub fn all_pools_are_idle() -> bool {
        pool::all_idle()
    }
}

/// Rows that are being filled in the background. Dropping this waits for the threads to let go.
#[must_use = "the rows are not ready until `wait` returns"]
pub struct PendingBitmasks<M, R>(Task<Fill<M, R>>);

impl<M, R> PendingBitmasks<M, R> {
    /// Helps with the rows that are left, then gives back each matcher and row with its result.
    pub fn wait(self) -> impl ExactSizeIterator<Item = (Option<M>, R, Result<(), Error>)> {
        let fills = self.0.wait().into_iter();
        fills.map(|fill| (fill.matcher, fill.row, fill.outcome.expect("each row was filled")))
    }
}
