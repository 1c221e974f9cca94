//! The arguments and results of `Masker`'s batch calls.
//!
//! Every argument is checked before any row or matcher changes.

use std::borrow::BorrowMut;
use std::sync::{Arc, Mutex, PoisonError};

use maskwright::binding::{Lease, Slot};
use maskwright::{Error, Masker, Matcher as Core};
use numpy::PyUntypedArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Integer, each, integers};
use crate::arrays::Matrix;
use crate::errors::{exception, wrong_type};
use crate::gil;
use crate::matcher::{Matcher, in_use};
use crate::pending_rows::Reservation;

type Leased = Lease<Core, Arc<Slot<Core>>>;

/// Leases the matcher at `index` in `batch`.
pub fn lease(masker: &Masker, batch: &[Bound<'_, PyAny>], index: usize) -> PyResult<Leased> {
    let (item, name) = (&batch[index], || format!("matchers[{index}]"));
    let matcher = item.cast::<Matcher>().map_err(|_| wrong_type(&name(), "a Matcher", item))?.get();
    let (found, expected) = (matcher.size, masker.vocabulary().size());
    if found != expected {
        let fault = format!("is for a vocabulary of size {found}, but this masker's is {expected}");
        return Err(PyValueError::new_err(format!("{} {fault}", name())));
    }
    Lease::take(Arc::clone(&matcher.slot)).ok_or_else(|| {
        let Some(first) = batch[..index].iter().position(|other| other.is(item)) else {
            return in_use(&name());
        };
        let fault = format!("repeats matchers[{first}]; give each sequence its own, or fork() it");
        PyValueError::new_err(format!("{} {fault}", name()))
    })
}

/// Checks that the argument `name` has an item for each matcher.
pub fn one_for_each<T>(matchers: usize, values: Vec<T>, name: &str) -> PyResult<Vec<T>> {
    if values.len() != matchers {
        let message = format!("there are {matchers} matchers but {} {name}", values.len());
        return Err(PyValueError::new_err(message));
    }
    Ok(values)
}

/// Raises the first failure, with the indices of all of them in `failed`.
pub fn raise_failures<T>(py: Python<'_>, results: &[Result<T, Error>]) -> PyResult<()> {
    let failures =
        || results.iter().enumerate().filter_map(|(at, r)| Some((at, r.as_ref().err()?)));
    let Some((index, error)) = failures().next() else { return Ok(()) };
    let raised = exception(py, &format!("matchers[{index}]: "), error);
    raised.value(py).setattr("failed", failures().map(|(at, _)| at).collect::<Vec<_>>())?;
    Err(raised)
}

pub fn accept_tokens(
    masker: &Masker,
    matchers: &Bound<'_, PyAny>,
    token_ids: &Bound<'_, PyAny>,
) -> PyResult<Vec<bool>> {
    let (py, matchers) = (matchers.py(), each(matchers, "matchers", Ok)?);
    let mut steps = Vec::with_capacity(matchers.len());
    let ids = one_for_each(matchers.len(), integers(token_ids, "token_ids")?, "token_ids")?;
    for (index, id) in ids.into_iter().enumerate() {
        steps.push((lease(masker, &matchers, index)?, id.token(masker.vocabulary().size())?));
    }
    let batch = steps.iter_mut().map(|(lease, token)| (lease.borrow_mut(), *token));
    let results = gil::released(py, || masker.accept_tokens(batch))?;
    let accepted = results.iter().map(|result| matches!(result, Ok(true))).collect();
    if let Err(raised) = raise_failures(py, &results) {
        // The others have moved on, and the caller needs to know which.
        raised.value(py).setattr("accepted", accepted)?;
        return Err(raised);
    }
    Ok(accepted)
}

/// A row of an array that is kept alive beside it. The lifetime stands for that.
type Words = &'static mut [u32];

/// Hands out each row of a bitmask at most once.
pub struct DistinctRows<'a, 'py> {
    bitmask: &'a Matrix<'py>,
    taken: Vec<bool>,
}

impl<'a, 'py> DistinctRows<'a, 'py> {
    /// `bitmask` must come from [`Matrix::bitmask_to_fill`].
    pub fn new(bitmask: &'a Matrix<'py>) -> Self {
        Self { bitmask, taken: vec![false; bitmask.rows] }
    }

    /// # Safety
    ///
    /// The array must outlive the result.
    pub unsafe fn take<'row>(&mut self, row: Integer) -> PyResult<&'row mut [u32]> {
        let row = row.row(self.bitmask.rows)?;
        if std::mem::replace(&mut self.taken[row], true) {
            return Err(PyValueError::new_err(format!("row {row} is in rows twice")));
        }
        // SAFETY: the row is in range and new, and the caller vouches for the array.
        unsafe { self.bitmask.words(row) }
    }
}

/// Distinct rows of one bitmask, each with the matcher that is to fill it.
pub struct Rows<'py> {
    rows: Vec<(Option<Leased>, Words)>,
    /// The number of each row, unless they are the first ones in order.
    chosen: Option<Vec<Integer>>,
    array: Bound<'py, PyUntypedArray>,
}

impl<'py> Rows<'py> {
    pub fn new(
        masker: &Masker,
        matchers: &Bound<'py, PyAny>,
        bitmask: &Bound<'py, PyAny>,
        chosen: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Self> {
        let matchers = each(matchers, "matchers", Ok)?;
        let chosen =
            chosen.map(|rows| one_for_each(matchers.len(), integers(rows, "rows")?, "rows"));
        let chosen = chosen.transpose()?;
        let bitmask = Matrix::bitmask_to_fill(bitmask, masker.vocabulary().bitmask_words())?;
        let mut distinct = DistinctRows::new(&bitmask);
        let mut rows = Vec::with_capacity(matchers.len());
        for (index, matcher) in matchers.iter().enumerate() {
            let row = chosen.as_ref().map_or(Integer(index as i64), |chosen| chosen[index]);
            // SAFETY: the array is kept beside the row.
            let words = unsafe { distinct.take(row) }?;
            let leased =
                (!matcher.is_none()).then(|| lease(masker, &matchers, index)).transpose()?;
            rows.push((leased, words));
        }
        Ok(Self { rows, chosen, array: bitmask.array })
    }

    pub fn fill(mut self, masker: &Masker) -> PyResult<()> {
        let py = self.array.py();
        let batch = self.rows.iter_mut();
        let batch = batch.map(|(lease, row)| (lease.as_mut().map(Lease::borrow_mut), &mut **row));
        raise_failures(py, &gil::released(py, || masker.fill_bitmasks(batch))?)
    }

    pub fn start(self, masker: &Masker) -> PyResult<PendingBitmasks> {
        let Self { rows, chosen, array } = self;
        let wanted = rows.iter().enumerate().map(|(index, (_, words))| {
            let (number, row) =
                (chosen.as_ref().map(|it| it[index].0 as usize), words.as_ptr_range());
            (number.unwrap_or(index), row.start.addr()..row.end.addr())
        });
        let reservation = Reservation::new(array.py(), wanted.collect())?;
        let pending = gil::released(array.py(), || masker.fill_bitmasks_async(rows))?;
        Ok(PendingBitmasks {
            pending: Mutex::new(Some(pending)),
            reservation: Mutex::new(Some(reservation)),
            _array: array.unbind(),
        })
    }
}

/// Rows that other threads are filling. It keeps the bitmask alive, and those rows and their
/// matchers to itself.
#[pyclass(module = "maskwright", frozen)]
pub struct PendingBitmasks {
    /// Locked only without the GIL. `None` once it has been waited for.
    pending: Mutex<Option<maskwright::PendingBitmasks<Leased, Words>>>,
    /// Locked only with the GIL.
    reservation: Mutex<Option<Reservation>>,
    _array: Py<PyUntypedArray>,
}

impl PendingBitmasks {
    fn finish(&self, py: Python<'_>) -> PyResult<Vec<Result<(), Error>>> {
        let results = gil::released(py, || {
            let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
            let rows = pending.take().into_iter().flat_map(|pending| pending.wait());
            rows.map(|(_, _, result)| result).collect()
        });
        *self.reservation.lock().unwrap_or_else(PoisonError::into_inner) = None;
        results
    }
}

#[pymethods]
impl PendingBitmasks {
    /// Returns once every row is filled. The first call raises what `fill_bitmasks` would have.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        raise_failures(py, &self.finish(py)?)
    }
}

impl Drop for PendingBitmasks {
    /// The threads must be done with the array before it goes.
    fn drop(&mut self) {
        if self.pending.get_mut().is_ok_and(|pending| pending.is_some()) {
            Python::try_attach(|py| self.finish(py).ok());
        }
    }
}
