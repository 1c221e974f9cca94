//! The masks that verify speculative drafts: one for each position of a chain or a tree.

use smallvec::SmallVec;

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

    /// Fills the rows and counts the valid tokens, or gives `None` as soon as `fill` declines.
    /// Either way, the matcher ends where it began.
    fn attempt(&mut self, fill: impl Fill) -> Option<Result<usize, Error>> {
        let mut path = Path::new();
        let outcome = self.walk(&mut path, fill);
        let outcome = self.matcher.rollback(path.len()).and(outcome);
        if outcome.is_err() {
            // The last step's bits must not pass for this step's.
            self.rows.iter_mut().for_each(|row| row.fill(0));
        }
        outcome.transpose()
    }

    /// Visits the tokens depth first. `path` holds those that the matcher has accepted at the time.
    fn walk(&mut self, path: &mut Path, fill: impl Fill) -> Result<Option<usize>, Error> {
        if !fill(self.matcher, self.rows[0])? {
            return Ok(None);
        }
        let order = self.parents.map(depth_first_order);
        let mut valid = 0;
        for step in 0..self.tokens.len() {
            let index = order.as_ref().map_or(step, |order| order[step]);
            if self.step_to(index, path)? {
                valid += 1;
                if !fill(self.matcher, self.rows[index + 1])? {
                    return Ok(None);
                }
            } else {
                self.rows[index + 1].fill(u32::MAX);
            }
        }
        Ok(Some(valid))
    }

    /// Takes the matcher past the token at `index`, if that is valid.
    fn step_to(&mut self, index: usize, path: &mut Path) -> Result<bool, Error> {
        let depth = match self.parents.map_or(index.checked_sub(1), |parents| parents[index]) {
            None => 0,
            // In depth-first order, a parent that is valid is still on the path.
            Some(parent) => match path.iter().rposition(|&earlier| earlier == parent) {
                Some(place) => place + 1,
                None => return Ok(false),
            },
        };
        self.matcher.rollback(path.len() - depth)?;
        path.truncate(depth);
        let token = self.tokens[index];
        let is_known = (token.0 as usize) < self.matcher.vocabulary().size();
        let is_valid = is_known && self.matcher.accept_token(token)?;
        path.extend(is_valid.then_some(index));
        Ok(is_valid)
    }
}

/// Indices into a draft, from a child of the root downwards.
type Path = SmallVec<[usize; 8]>;

/// Fills a row and returns true, or declines to.
trait Fill: Fn(&mut Matcher, &mut [u32]) -> Result<bool, Error> {}

impl<F: Fn(&mut Matcher, &mut [u32]) -> Result<bool, Error>> Fill for F {}

/// A tree's tokens, each directly followed by all its descendants.
fn depth_first_order(parents: &[Option<usize>]) -> Vec<usize> {
    // Children are filed under their parent's row, so those of the root are under 0.
    let mut children = vec![Path::new(); parents.len() + 1];
    for (index, parent) in parents.iter().enumerate() {
        children[parent.map_or(0, |parent| parent + 1)].push(index);
    }
    let (mut order, mut waiting) = (Vec::with_capacity(parents.len()), children[0].to_vec());
    while let Some(index) = waiting.pop() {
        order.push(index);
        waiting.extend_from_slice(&children[index + 1]);
    }
    order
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
        type Job<'a> = (DraftRows<'a>, Option<Result<usize, Error>>);
        let mut jobs: Vec<Job> = batch.into_iter().map(|draft| (draft, None)).collect();
        let fill_if_cheap = |(draft, outcome): &mut Job| {
            *outcome = draft.attempt(Matcher::try_fill_bitmask);
            outcome.is_some()
        };
        let fill = |(draft, outcome): &mut Job| {
            if outcome.is_none() {
                *outcome = draft.attempt(|matcher: &mut Matcher, row: &mut [u32]| {
                    matcher.fill_bitmask(row).map(|()| true)
                });
            }
        };
        self.pool.run(&mut jobs, fill_if_cheap, fill);
        jobs.into_iter().map(|(_, outcome)| outcome.expect("each draft was filled")).collect()
    }
}
