//! The arguments and result of `Masker.fill_draft_bitmasks`.
//!
//! Every argument is checked before any row changes.

use std::borrow::BorrowMut;

use maskwright::{DraftRows, Masker, TokenId};
use pyo3::prelude::*;

use crate::arguments::{Integer, each, integers};
use crate::arrays::Matrix;
use crate::batch::{DistinctRows, lease, one_for_each, raise_failures};
use crate::errors::exception;
use crate::gil;

/// Any integer may be in a draft. One that is no id becomes an id that no vocabulary has.
fn read_token(item: Bound<'_, PyAny>) -> PyResult<TokenId> {
    Ok(TokenId(u32::try_from(item.extract::<Integer>()?.0).unwrap_or(u32::MAX)))
}

fn read_parent(item: Bound<'_, PyAny>) -> PyResult<Option<usize>> {
    match item.extract::<Integer>()? {
        Integer(-1) => Ok(None),
        parent => parent.count("a parent other than -1").map(Some),
    }
}

fn read_tree(tree: Bound<'_, PyAny>) -> PyResult<Option<Vec<Option<usize>>>> {
    (!tree.is_none()).then(|| each(&tree, "each of parents", read_parent)).transpose()
}

pub fn fill(
    masker: &Masker,
    matchers: &Bound<'_, PyAny>,
    drafts: &Bound<'_, PyAny>,
    bitmask: &Bound<'_, PyAny>,
    parents: Option<&Bound<'_, PyAny>>,
    first_rows: Option<&Bound<'_, PyAny>>,
) -> PyResult<Vec<usize>> {
    let (py, matchers) = (matchers.py(), each(matchers, "matchers", Ok)?);
    let count = matchers.len();
    let drafts = each(drafts, "drafts", |draft| each(&draft, "each draft", read_token))?;
    let drafts = one_for_each(count, drafts, "drafts")?;
    let trees = parents.map(|it| one_for_each(count, each(it, "parents", read_tree)?, "parents"));
    let first_rows = first_rows.map(|it| one_for_each(count, integers(it, "rows")?, "rows"));
    let (trees, first_rows) = (trees.transpose()?, first_rows.transpose()?);
    let bitmask = Matrix::bitmask_to_fill(bitmask, masker.vocabulary().bitmask_words())?;

    let leases = (0..count)
        .map(|index| (!matchers[index].is_none()).then(|| lease(masker, &matchers, index)));
    let mut leases: Vec<_> = leases.map(Option::transpose).collect::<PyResult<_>>()?;
    let (mut distinct, mut next_row) = (DistinctRows::new(&bitmask), 0);
    let (mut batch, mut free_rows) = (Vec::with_capacity(count), Vec::new());
    let mut rows = Vec::new();
    for (index, (lease, tokens)) in leases.iter_mut().zip(&drafts).enumerate() {
        let first = first_rows.as_ref().map_or(next_row, |first_rows| first_rows[index].0);
        for offset in 0..=tokens.len() as i64 {
            // SAFETY: the rows are last used below, while `bitmask` is still alive.
            rows.push(unsafe { distinct.take(Integer(first.saturating_add(offset))) }?);
        }
        next_row = first + rows.len() as i64;
        let Some(lease) = lease else {
            free_rows.append(&mut rows);
            continue;
        };
        let draft = match trees.as_ref().and_then(|trees| trees[index].as_deref()) {
            Some(parents) => DraftRows::tree(lease.borrow_mut(), tokens, parents, rows.drain(..)),
            None => DraftRows::chain(lease.borrow_mut(), tokens, rows.drain(..)),
        };
        batch.push(draft.map_err(|error| exception(py, &format!("drafts[{index}]: "), &error))?);
    }

    let results = gil::released(py, || {
        free_rows.into_iter().for_each(|row| row.fill(u32::MAX));
        masker.fill_draft_bitmasks(batch)
    })?;
    let mut results = results.into_iter();
    let results = Vec::from_iter(leases.iter().zip(&drafts).map(|(lease, tokens)| {
        lease.as_ref().and_then(|_| results.next()).unwrap_or(Ok(tokens.len()))
    }));
    let valid = Vec::from_iter(results.iter().map(|result| *result.as_ref().unwrap_or(&0)));
    if let Err(raised) = raise_failures(py, &results) {
        // The others were served, and the caller goes on with them.
        raised.value(py).setattr("valid", valid)?;
        return Err(raised);
    }
    Ok(valid)
}
