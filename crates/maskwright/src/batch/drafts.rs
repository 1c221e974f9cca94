//! The masks that verify speculative drafts: one for each position of a chain or a tree.

use smallvec::{SmallVec, smallvec};

use crate::mask::Effort;
use crate::{Error, Masker, Matcher, TokenId};

/// One sequence's draft, and the rows to fill for it. See [`Masker::fill_draft_bitmasks`].
///
/// Row 0 gets the matcher's own mask, and row `k + 1` the mask after token `k` of the draft. A token
/// is *valid* if its parent is, and the parent's row allows it. An id outside the vocabulary is not
/// valid, so it may serve as padding. Nothing is ever sampled after a token that is not valid, and
/// its row allows every token, which keeps the probabilities there finite.
#[derive(Debug)]
pub struct DraftRows<'a> {
    matcher: &'a mut Matcher,
    tokens: &'a [TokenId],
    /// `None` for a chain.
    parents: Option<&'a [Option<usize>]>,
    rows: SmallVec<[&'a mut [u32]; 8]>,
}

impl<'a> DraftRows<'a> {
    /// A draft in which each token follows the one before. There must be one more row than tokens.
    pub fn chain(
        matcher: &'a mut Matcher,
        tokens: &'a [TokenId],
        rows: impl IntoIterator<Item = &'a mut [u32]>,
    ) -> Result<Self, Error> {
        let rows = SmallVec::from_iter(rows);
        if rows.len() != tokens.len() + 1 {
            let (tokens, rows) = (tokens.len(), rows.len());
            let fault = format!("a draft of {tokens} tokens needs {} rows, not {rows}", tokens + 1);
            return Err(Error::InvalidArgument(fault));
        }
        Ok(Self { matcher, tokens, parents: None, rows })
    }

    /// A draft in which token `k` follows the earlier token `parents[k]`, or else the output so far.
    pub fn tree(
        matcher: &'a mut Matcher,
        tokens: &'a [TokenId],
        parents: &'a [Option<usize>],
        rows: impl IntoIterator<Item = &'a mut [u32]>,
    ) -> Result<Self, Error> {
        if parents.len() != tokens.len() {
            let fault = format!("a draft of {} tokens has {} parents", tokens.len(), parents.len());
            return Err(Error::InvalidArgument(fault));
        }
        if let Some(token) = (0..parents.len()).find(|&token| parents[token] >= Some(token)) {
            let fault = format!("the parent of token {token} does not come before it in the draft");
            return Err(Error::InvalidArgument(fault));
        }
        Ok(Self { parents: Some(parents), ..Self::chain(matcher, tokens, rows)? })
    }

    /// Fills the rows and counts the valid tokens, or gives `None` at a row that takes more than
    /// `effort`. Either way, the matcher ends where it began.
    fn fill(&mut self, effort: Effort) -> Option<Result<usize, Error>> {
        let mut accepted = 0;
        let outcome = self.walk(&mut accepted, effort);
        let outcome = self.matcher.rollback(accepted).and(outcome);
        if outcome.is_err() {
            // The last step's bits must not pass for this step's.
            self.rows.iter_mut().for_each(|row| row.fill(0));
        }
        outcome.transpose()
    }

    /// Visits the tokens depth first. `accepted` counts those that the matcher holds at the time.
    fn walk(&mut self, accepted: &mut usize, effort: Effort) -> Result<Option<usize>, Error> {
        // Tokens, each with the number of its ancestors if they are all valid. `None` is the root.
        let mut waiting: SmallVec<[(Option<usize>, Option<usize>); 8]> = smallvec![(None, Some(0))];
        let mut valid = 0;
        while let Some((index, mut depth)) = waiting.pop() {
            if let (Some(index), Some(ancestors)) = (index, depth) {
                self.matcher.rollback(*accepted - ancestors)?;
                *accepted = ancestors;
                let token = self.tokens[index];
                let is_known = (token.0 as usize) < self.matcher.vocabulary().size();
                let is_valid = is_known && self.matcher.accept_token(token)?;
                *accepted += usize::from(is_valid);
                valid += usize::from(is_valid);
                depth = is_valid.then_some(*accepted);
            }
            let row = index.map_or(0, |index| index + 1);
            if depth.is_none() {
                self.rows[row].fill(u32::MAX);
            } else if !self.matcher.fill(self.rows[row], effort)? {
                return Ok(None);
            }
            let children = (row..self.tokens.len()).filter(|&later| self.parent(later) == index);
            waiting.extend(children.map(|child| (Some(child), depth)));
        }
        Ok(Some(valid))
    }

    fn parent(&self, index: usize) -> Option<usize> {
        self.parents.map_or(index.checked_sub(1), |parents| parents[index])
    }
}

impl Masker {
    /// Fills a row for every position of each draft, in parallel where that is faster, and tells how
    /// many tokens of each are valid. The matchers are left as they were.
    ///
    /// The rows of a draft whose result is an error allow no token.
    #[must_use = "a draft may have failed"]
    pub fn fill_draft_bitmasks<'a>(
        &self,
        batch: impl IntoIterator<Item = DraftRows<'a>>,
    ) -> Vec<Result<usize, Error>> {
        self.pool.map(batch, DraftRows::fill)
    }
}
