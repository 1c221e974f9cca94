//! Applying bitmasks to logits in main memory.

use std::ptr::NonNull;

use maskwright::{BFloat16, Float16, Logit, apply_bitmask_strided};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::Integer;
use crate::arrays::{Element, Matrix};
use crate::gil;

/// The first logit and first word of each row.
struct Rows(Vec<(*mut u8, *mut u8)>);

// SAFETY: the pointers stay on their thread; `Send` only shows that they need no GIL.
unsafe impl Send for Rows {}

/// `format` names the logits' type, since bfloat16 arrives as int16.
#[pyfunction]
pub fn apply_bitmask(
    logits: &Bound<'_, PyAny>,
    format: &str,
    bitmask: &Bound<'_, PyAny>,
    rows: Vec<Integer>,
) -> PyResult<()> {
    let bitmask = Matrix::bitmask(bitmask)?;
    let view = |element| Matrix::new(logits, "logits", element);
    match format {
        "float16" => apply::<Float16>(&view(Element::Float16)?, &bitmask, &rows),
        "bfloat16" => apply::<BFloat16>(&view(Element::Int16)?, &bitmask, &rows),
        _ => apply::<f32>(&view(Element::Float32)?, &bitmask, &rows),
    }
}

/// For logits that are masked elsewhere: fails where [`apply_bitmask`] would for a pending row.
#[pyfunction]
pub fn check_not_pending(bitmask: &Bound<'_, PyAny>, rows: Vec<Integer>) -> PyResult<()> {
    let bitmask = Matrix::new(bitmask, "bitmask", Element::Int32)?;
    rows.iter().try_for_each(|row| bitmask.check_not_pending(row.row(bitmask.rows)?))
}

fn apply<T: Logit>(logits: &Matrix<'_>, bitmask: &Matrix<'_>, rows: &[Integer]) -> PyResult<()> {
    logits.check_writeable("logits")?;
    let (written, read) = (logits.extent(), bitmask.extent());
    if written.start < read.end && read.start < written.end {
        return Err(PyValueError::new_err("logits and bitmask must not share memory"));
    }
    let starts = rows.iter().map(|row| {
        let row = row.row(logits.rows.min(bitmask.rows))?;
        bitmask.check_not_pending(row)?;
        Ok((logits.row_start(row), bitmask.row_start(row)))
    });
    let starts = Rows(starts.collect::<PyResult<_>>()?);
    let (length, stride, words) = (logits.columns, logits.column_stride, bitmask.columns);
    gil::released(logits.array.py(), move || {
        for (first, row) in { starts }.0 {
            // An empty array's pointer need not be aligned.
            let row = if words == 0 { NonNull::dangling().as_ptr() } else { row.cast::<u32>() };
            // SAFETY: both matrices are alive and were checked: the row is a slice, and the logits
            // are aligned, of the size of `T`, writeable, and apart from it and from each other.
            unsafe {
                let row = std::slice::from_raw_parts(row, words);
                apply_bitmask_strided(first.cast::<T>(), length, stride, row);
            }
        }
    })
}
