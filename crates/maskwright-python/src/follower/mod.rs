//! `Follower`: all of a logits processor's step in one call.

mod rows;
mod scores;

use std::borrow::{Borrow, BorrowMut};
use std::cell::RefCell;

use maskwright::binding::{Lease, Slot};
use maskwright::{
    Error, Masker as CoreMasker, Matcher as Core, TokenId, copy_masked, stream_masked,
};
use numpy::{PyArray2, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Element, Matrix};
use crate::errors::OrRaise;
use crate::gil;
use crate::masker::Masker;
use crate::matcher::{Matcher, in_use};
use crate::vocabulary::unchecked_ids;
use rows::{Row, Rows};
use scores::Spare;

/// Scores of up to this size stay in the last-level cache beside their copy, for the sampler to read.
const CACHED_BYTES: usize = 8 << 20;

struct State {
    rows: Rows,
    /// For each constraint, the tokens that a row is left with once it is no longer live.
    endings: Vec<Vec<TokenId>>,
    /// The width of a mask.
    words: usize,
}

impl State {
    /// Gives `take` each row's target, its mask and its endings if it is not live, and returns the
    /// results. Each mask is taken at once, while it is in the first-level cache.
    fn each_mask<T: Send, R: Send>(
        &mut self,
        masker: &CoreMasker,
        targets: Vec<T>,
        take: impl Fn(&mut T, &[u32], Option<&[TokenId]>) -> R + Sync,
    ) -> Result<Vec<R>, Error> {
        thread_local!(static WORDS: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) });
        // The last rows of scores were written last, and are the likeliest to be still in a cache.
        let batch = self.rows.rows.iter_mut().zip(targets).rev();
        let results = masker.share(batch, |(row, target), is_quick| {
            WORDS.with_borrow_mut(|words| {
                words.resize(self.words, 0);
                let endings = (!row.is_live()).then(|| &self.endings[row.constraint][..]);
                let is_filled = match endings {
                    Some(endings) => {
                        words.fill(0);
                        endings.iter().for_each(|id| words[id.0 as usize / 32] |= 1 << (id.0 % 32));
                        Ok(true)
                    }
                    None if is_quick => row.matcher.try_fill_bitmask(words),
                    None => row.matcher.fill_bitmask(words).map(|()| true),
                };
                is_filled.map(|it| it.then(|| take(target, words, endings))).transpose()
            })
        });
        results.into_iter().rev().collect()
    }
}

/// Some processors remove a token by giving it the least finite score.
fn is_emptied(masked: &[f32], words: &[u32]) -> bool {
    let mut allowed = masked.chunks(32).zip(words).filter(|&(_, &word)| word != 0);
    allowed.all(|(scores, _)| scores.iter().all(|&score| score <= f32::MIN))
}

/// The matchers of one generation, which follow the token ids that a host passes at each step.
///
/// Ids are int64, with a row for each sequence. A step may leave out the first `skipped` columns, if
/// it knows that they have not changed.
#[pyclass(module = "maskwright._native", frozen)]
pub struct Follower {
    state: Slot<State>,
    masker: Py<Masker>,
    spare: Spare,
}

impl Follower {
    fn lease(&self) -> PyResult<Lease<State, &Slot<State>>> {
        Lease::take(&self.state).ok_or_else(|| in_use("the processor"))
    }

    fn read<T>(&self, read: impl FnOnce(&[Row]) -> T) -> PyResult<T> {
        Ok(read(&Borrow::<State>::borrow(&self.lease()?).rows.rows))
    }

    /// Follows `ids`, and then does [`State::each_mask`]. `None` if the ids have other prompts.
    fn step<T: Send, R: Send>(
        &self,
        ids: &Matrix<'_>,
        skipped: usize,
        targets: Vec<T>,
        take: impl Fn(&mut T, &[u32], Option<&[TokenId]>) -> R + Send + Sync,
    ) -> PyResult<Option<Vec<R>>> {
        let (py, mut lease, masker) = (ids.array.py(), self.lease()?, &self.masker.get().core);
        let (state, sequences): (&mut State, _) = (lease.borrow_mut(), ids.slices()?);
        let work = || match state.rows.follow(&sequences, skipped)? {
            true => state.each_mask(masker, targets, take).map(Some),
            false => Ok(None),
        };
        gil::interruptible(py, work)?.or_raise(py)
    }
}

fn check_height(array: &Matrix<'_>, name: &str, ids: &Matrix<'_>) -> PyResult<()> {
    if array.rows != ids.rows || array.columns == 0 {
        let (rows, columns) = (array.rows, array.columns);
        let fault = format!("got {rows} rows of {columns} {name} for {} rows of ids", ids.rows);
        return Err(PyValueError::new_err(fault));
    }
    Ok(())
}

#[pymethods]
impl Follower {
    /// `starts` has a matcher for each constraint, and `endings` a list of its stop tokens.
    #[new]
    fn new(
        masker: Py<Masker>,
        starts: Vec<Bound<'_, Matcher>>,
        endings: Vec<Bound<'_, PyAny>>,
        prompts: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (py, prompts) = (prompts.py(), Matrix::new(prompts, "input_ids", Element::Int64)?);
        if prompts.rows == 0 || !prompts.rows.is_multiple_of(starts.len()) {
            return Err(PyValueError::new_err(format!(
                "got {} constraints for {} rows; pass one constraint, or one for each prompt",
                starts.len(),
                prompts.rows
            )));
        }
        let size = starts.iter().map(|start| start.get().size).max().unwrap_or(0);
        let endings = endings.iter().map(|ids| unchecked_ids(ids, "endings"));
        let endings: Vec<_> = endings.collect::<PyResult<_>>()?;
        if endings.len() != starts.len() || endings.concat().iter().any(|id| id.0 as usize >= size)
        {
            return Err(PyValueError::new_err("each constraint needs endings in its vocabulary"));
        }
        let leases: Vec<_> = starts.iter().map(|it| it.get().lease()).collect::<PyResult<_>>()?;
        let starts = Vec::from_iter(leases.iter().map(Borrow::<Core>::borrow));
        let (prompts, words) = (prompts.slices()?, size.div_ceil(32));
        let rows = gil::quick(py, || Rows::new(&starts, &prompts))?;
        let state = State { rows, endings, words };
        Ok(Self { state: Slot::new(state), masker, spare: Spare::default() })
    }

    /// A masked copy of float32 `scores`, and the first live row in which no token is left, if any.
    #[expect(clippy::type_complexity)]
    fn mask<'py>(
        &self,
        ids: &Bound<'py, PyAny>,
        skipped: usize,
        scores: &Bound<'py, PyAny>,
    ) -> PyResult<Option<(Bound<'py, PyArray2<f32>>, Option<usize>)>> {
        let (py, ids) = (ids.py(), Matrix::new(ids, "input_ids", Element::Int64)?);
        let scores = Matrix::new(scores, "scores", Element::Float32)?;
        check_height(&scores, "scores", &ids)?;
        let (array, scores) = (self.spare.lend(py, scores.rows, scores.columns)?, scores.slices()?);
        // SAFETY: nothing else refers to the array yet.
        let masked = unsafe { array.as_slice_mut() }?;
        let copy = if size_of_val(masked) > CACHED_BYTES { stream_masked } else { copy_masked };
        let rows = masked.chunks_mut(scores[0].len()).zip(scores).collect();
        let emptied = self.step(&ids, skipped, rows, |(masked, scores), words, endings| {
            copy(scores, masked, words);
            // Sampling fails on a row without a finite score, even one whose output is over.
            for ending in endings.unwrap_or_default() {
                masked.get_mut(ending.0 as usize).into_iter().for_each(|score| *score = 0.0);
            }
            endings.is_none() && is_emptied(masked, words)
        })?;
        Ok(emptied.map(|emptied| (array, emptied.iter().position(|&it| it))))
    }

    /// Fills `bitmask`, for scores that are not in main memory. False if the ids have other prompts.
    fn fill(
        &self,
        ids: &Bound<'_, PyAny>,
        skipped: usize,
        bitmask: &Bound<'_, PyAny>,
    ) -> PyResult<bool> {
        let ids = Matrix::new(ids, "input_ids", Element::Int64)?;
        let width = Borrow::<State>::borrow(&self.lease()?).words;
        let bitmask = Matrix::bitmask_to_fill(bitmask, width)?;
        // SAFETY: each row is in range and taken once, and `bitmask` outlives the step.
        let rows = (0..bitmask.rows).map(|row| unsafe { bitmask.words(row) });
        let rows: Vec<_> = rows.collect::<PyResult<_>>()?;
        if rows.len() != ids.rows {
            return Ok(false);
        }
        let filled = self.step(&ids, skipped, rows, |row, words, _| {
            row[..width].copy_from_slice(words);
            row[width..].fill(0);
        })?;
        Ok(filled.is_some())
    }

    /// The rows that have had a stop token, or a token that their mask forbade.
    #[getter]
    fn ended(&self) -> PyResult<Vec<usize>> {
        self.read(|rows| (0..rows.len()).filter(|&index| !rows[index].is_live()).collect())
    }

    /// For each row, a fork of its matcher, and how many tokens of its output that has accepted.
    fn matchers(&self, py: Python<'_>) -> PyResult<Vec<(Matcher, usize)>> {
        let fork = |row: &Row| (row.matcher.fork(), row.accepted);
        let forks =
            self.read(|rows| gil::quick(py, || Vec::from_iter(rows.iter().map(fork))))??;
        let vocabulary = &self.masker.get().vocabulary;
        let wrap = |(core, accepted)| (Matcher::new(core, vocabulary.clone_ref(py)), accepted);
        Ok(forks.into_iter().map(wrap).collect())
    }
}
