//! The arrays that masked scores are returned in.
//!
//! A processor must leave its input alone: transformers keeps it for `output_logits`, and passes it
//! again under prompt lookup. But the page faults of a new array of several megabytes can take ten
//! times as long as filling it. So an array's memory is used again once its last user has let go.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use numpy::ndarray::ArrayView2;
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

/// The scores in a cache line.
const LINE: usize = 16;

type Shelf = Mutex<Option<Py<PyArray1<f32>>>>;

/// Holds the memory of the last array that was freed.
#[derive(Default)]
pub struct Spare(Arc<Shelf>);

/// The base of an array that was handed out. It lives as long as any view or tensor of that does.
#[pyclass(module = "maskwright._native", frozen)]
struct Loan {
    memory: Option<Py<PyArray1<f32>>>,
    shelf: Weak<Shelf>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(shelf) = self.shelf.upgrade() {
            std::mem::swap(
                &mut self.memory,
                &mut shelf.lock().unwrap_or_else(PoisonError::into_inner),
            );
        }
    }
}

impl Spare {
    /// A contiguous array, of any content, whose memory nothing else refers to.
    pub fn lend<'py>(
        &self,
        py: Python<'py>,
        rows: usize,
        columns: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let length = rows * columns + LINE;
        let spare = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let spare = spare.map(|memory| memory.into_bound(py)).filter(|it| it.len() == length);
        // NumPy asks for huge pages, which Rust's allocator does not.
        let memory = spare.unwrap_or_else(|| PyArray1::zeros(py, length, false));
        let first = memory.data();
        let first = first.wrapping_add(first.align_offset(LINE * size_of::<f32>()).min(LINE));
        let loan = Loan { memory: Some(memory.unbind()), shelf: Arc::downgrade(&self.0) };
        let loan = Bound::new(py, loan)?.into_any();
        // SAFETY: the view lies within the memory, which the loan keeps alive and lends to no other.
        Ok(unsafe {
            PyArray2::borrow_from_array(&ArrayView2::from_shape_ptr((rows, columns), first), loan)
        })
    }
}
