//! One step for many matchers. Every argument is checked before any row or matcher changes.

use std::borrow::BorrowMut;

use maskwright::{DraftRows, Error, Matcher, TokenId};

use crate::arguments::{array, array_mut, one, token_ids};
use crate::error::{Result, guard, invalid_argument, mw_error};
use crate::masker::mw_masker;
use crate::matcher::{Leased, lease, mw_matcher};

/// The tokens that are proposed for one matcher.
#[repr(C)]
pub struct mw_draft {
    /// An id outside the vocabulary is not valid, and is no error, so it may serve as padding.
    pub ids: *const u32,
    pub count: usize,
    /// NULL for a chain. For a tree, the index of the earlier token that each one follows, or -1.
    pub parents: *const i32,
}

/// What a batch call is about.
struct Batch<'a> {
    masker: &'a mw_masker,
    matchers: Vec<Option<Leased<'a>>>,
    failed: &'a mut [bool],
}

impl Batch<'_> {
    unsafe fn new(
        masker: *const mw_masker,
        matchers: *const *mut mw_matcher,
        count: usize,
        failed: *mut bool,
    ) -> Result<Self> {
        let failed =
            unsafe { cleared(failed, if failed.is_null() { 0 } else { count }, "failed") }?;
        let masker = unsafe { one(masker, "masker") }?;
        let take = |matcher: *mut mw_matcher| {
            let mut leased = unsafe { lease(matcher) }?;
            let found = Matcher::vocabulary(leased.borrow_mut()).size();
            match masker.core.vocabulary().size() {
                size if size == found => Ok(leased),
                size => Err(invalid_argument(format!(
                    "its vocabulary has {found} ids, but the masker's has {size}"
                ))),
            }
        };
        let matchers = unsafe { array(matchers, count, "matchers") }?.iter().enumerate();
        let matchers = matchers.map(|(index, &it)| {
            (!it.is_null()).then(|| take(it)).transpose().map_err(|error| error.in_batch(index))
        });
        Ok(Self { masker, matchers: matchers.collect::<Result<_>>()?, failed })
    }

    /// The first `count` rows of a bitmask.
    unsafe fn rows<'r>(
        &self,
        bitmask: *mut u32,
        count: usize,
        words: usize,
    ) -> Result<std::slice::ChunksMut<'r, u32>> {
        let needed = self.masker.core.vocabulary().bitmask_words();
        if words < needed {
            return Err(invalid_argument(format!("a row needs {needed} words, not {words}")));
        }
        Ok(unsafe { array_mut(bitmask, count.saturating_mul(words), "bitmask") }?.chunks_mut(words))
    }

    /// The index of each matcher that is not NULL.
    fn present(&self) -> Vec<usize> {
        (0..self.matchers.len()).filter(|&index| self.matchers[index].is_some()).collect()
    }

    /// Keeps each entry's value or flags its failure, and gives the first of those.
    fn report<T>(
        self,
        results: impl Iterator<Item = (usize, std::result::Result<T, Error>)>,
        mut keep: impl FnMut(usize, T),
    ) -> Result<()> {
        let mut outcome = Ok(());
        for (index, result) in results {
            if let Err(cause) = result.map(|value| keep(index, value)) {
                self.failed.get_mut(index).into_iter().for_each(|failed| *failed = true);
                outcome = outcome.and_then(|()| Err(Box::<mw_error>::from(cause).in_batch(index)));
            }
        }
        outcome
    }
}

/// An output array, set to zeros. It may have held anything, which a `bool` must not.
unsafe fn cleared<'a, T>(first: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    unsafe {
        array_mut(first.cast::<std::mem::MaybeUninit<T>>(), count, name)?
            .as_mut_ptr()
            .write_bytes(0, count);
        array_mut(first, count, name)
    }
}

/// Fills row i of `bitmask`, which has `count` rows of `words` words, from matchers[i], on the masker's
/// threads where that is faster. The row of a NULL matcher allows every token.
///
/// In all batch calls, a matcher that fails, as by passing a limit, does not hold up the others. The
/// first such error is returned, and `failed`, which is NULL or has `count` flags, marks them all. Their
/// rows allow no token. After an error with no flag set, no matcher was served.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_masker_fill_bitmasks(
    masker: *const mw_masker,
    matchers: *const *mut mw_matcher,
    count: usize,
    bitmask: *mut u32,
    words: usize,
    failed: *mut bool,
) -> *mut mw_error {
    guard(|| {
        let mut batch = unsafe { Batch::new(masker, matchers, count, failed) }?;
        let rows = unsafe { batch.rows(bitmask, count, words) }?;
        let cores = batch.matchers.iter_mut().map(|it| it.as_mut().map(Leased::borrow_mut));
        let results = batch.masker.core.fill_bitmasks(cores.zip(rows));
        batch.report(results.into_iter().enumerate(), |_, ()| {})
    })
}

/// Gives ids[i] to matchers[i], and tells in accepted[i] whether it was taken. A NULL matcher takes any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_masker_accept_tokens(
    masker: *const mw_masker,
    matchers: *const *mut mw_matcher,
    count: usize,
    ids: *const u32,
    accepted: *mut bool,
    failed: *mut bool,
) -> *mut mw_error {
    guard(|| {
        let mut batch = unsafe { Batch::new(masker, matchers, count, failed) }?;
        let accepted = unsafe { cleared(accepted, count, "accepted") }?;
        let (ids, present) = (unsafe { token_ids(ids, count, "ids") }?, batch.present());
        accepted.iter_mut().zip(&batch.matchers).for_each(|(it, matcher)| *it = matcher.is_none());
        let steps = batch.matchers.iter_mut().zip(ids);
        let steps = steps.filter_map(|(it, id)| Some((it.as_mut()?.borrow_mut(), id)));
        let results = batch.masker.core.accept_tokens(steps);
        batch.report(present.into_iter().zip(results), |index, value| accepted[index] = value)
    })
}

type Parents = Option<Vec<Option<usize>>>;

unsafe fn read_draft(draft: &mw_draft) -> Result<(Vec<TokenId>, Parents)> {
    let ids = unsafe { token_ids(draft.ids, draft.count, "a draft's ids") }?;
    if draft.parents.is_null() {
        return Ok((ids, None));
    }
    // The engine refuses any other negative number, as a parent that does not come earlier.
    let parents = unsafe { array(draft.parents, draft.count, "a draft's parents") }?;
    Ok((ids, Some(parents.iter().map(|&it| (it != -1).then_some(it as usize)).collect())))
}

/// Fills the masks that verify drafts, tells in valid[i] how many tokens of drafts[i] are valid, and
/// leaves the matchers as they were.
///
/// A draft of n tokens has n + 1 rows of `bitmask`, after those of the draft before: its matcher's own
/// mask, then the mask after each token. `rows` is how many the bitmask has. The row after a token that
/// is not valid allows every token, as do all rows of a NULL matcher, whose whole draft is valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_masker_fill_draft_bitmasks(
    masker: *const mw_masker,
    matchers: *const *mut mw_matcher,
    count: usize,
    drafts: *const mw_draft,
    bitmask: *mut u32,
    rows: usize,
    words: usize,
    valid: *mut usize,
    failed: *mut bool,
) -> *mut mw_error {
    guard(|| {
        let mut batch = unsafe { Batch::new(masker, matchers, count, failed) }?;
        let valid = unsafe { cleared(valid, count, "valid") }?;
        let drafts = unsafe { array(drafts, count, "drafts") }?.iter();
        let drafts: Vec<_> = drafts.map(|it| unsafe { read_draft(it) }).collect::<Result<_>>()?;
        let needed = drafts.iter().map(|(ids, _)| ids.len() + 1).sum();
        if rows < needed {
            return Err(invalid_argument(format!("the drafts need {needed} rows, not {rows}")));
        }
        let (mut rows, present) = (unsafe { batch.rows(bitmask, needed, words) }?, batch.present());
        let (mut work, mut free) = (Vec::new(), Vec::new());
        for (index, (matcher, (ids, parents))) in batch.matchers.iter_mut().zip(&drafts).enumerate()
        {
            let own = rows.by_ref().take(ids.len() + 1);
            let draft = match (matcher.as_mut().map(Leased::borrow_mut), parents) {
                (Some(core), Some(parents)) => DraftRows::tree(core, ids, parents, own),
                (Some(core), None) => DraftRows::chain(core, ids, own),
                (None, _) => {
                    free.push((index, Vec::from_iter(own)));
                    continue;
                }
            };
            work.push(draft.map_err(|cause| Box::<mw_error>::from(cause).in_batch(index))?);
        }
        for (index, rows) in free {
            valid[index] = rows.len() - 1;
            rows.into_iter().for_each(|row| row.fill(u32::MAX));
        }
        let results = batch.masker.core.fill_draft_bitmasks(work);
        batch.report(present.into_iter().zip(results), |index, value| valid[index] = value)
    })
}
