//! Checked views of the memory behind NumPy arrays and CPU tensors.
//!
//! Filling a mask takes a few hundred nanoseconds, so the checks read the array's C struct: no
//! attribute lookups, no allocation, and no registry of borrows.

use std::fmt::Display;
use std::ops::Range;

use numpy::npyffi::{self, NPY_ARRAY_ALIGNED, NPY_ARRAY_WRITEABLE, NPY_BYTEORDER_CHAR, NPY_TYPES};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::errors::wrong_type;
use crate::pending_rows;

/// An element type that an array may be required to have.
#[derive(Clone, Copy)]
pub enum Element {
    Int32,
    Int64,
    Float32,
    Float16,
    /// NumPy has no bfloat16, so those arrive as their bits.
    Int16,
}

impl Element {
    #[inline]
    fn is(self, number: i32) -> bool {
        use NPY_TYPES::*;
        match self {
            // C's `long` is one or the other, by platform.
            Self::Int32 | Self::Int64 if number == NPY_LONG as i32 => {
                size_of::<std::ffi::c_long>() == self.size()
            }
            Self::Int32 => number == NPY_INT as i32,
            Self::Int64 => number == NPY_LONGLONG as i32,
            Self::Float32 => number == NPY_FLOAT as i32,
            Self::Float16 => number == NPY_HALF as i32,
            Self::Int16 => number == NPY_SHORT as i32,
        }
    }

    #[inline]
    fn size(self) -> usize {
        match self {
            Self::Int64 => 8,
            Self::Int32 | Self::Float32 => 4,
            Self::Float16 | Self::Int16 => 2,
        }
    }
}

/// Aligned elements of a known type, in native byte order. A 1-D array is one row.
///
/// The memory stays valid while `array` is referenced: NumPy will not resize an array that is, nor
/// torch a tensor that was viewed as one.
pub struct Matrix<'py> {
    pub array: Bound<'py, PyUntypedArray>,
    pub rows: usize,
    pub columns: usize,
    /// In bytes, as is `row_stride`.
    pub column_stride: isize,
    row_stride: isize,
    first: *mut u8,
    element: Element,
    writeable: bool,
}

impl<'py> Matrix<'py> {
    #[inline]
    pub fn new(value: &Bound<'py, PyAny>, name: &str, element: Element) -> PyResult<Self> {
        let array = match value.cast::<PyUntypedArray>() {
            Ok(array) => array.clone(),
            Err(_) => view_tensor(value, name, element)?,
        };
        // SAFETY: the object is an array, every array has a descriptor, and the thread is attached.
        let (fields, descriptor) = unsafe {
            let fields = &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr());
            (fields, &*npyffi::_PyDataType_GET_ITEM_DATA(fields.descr))
        };
        let swapped = descriptor.byteorder as u8 == NPY_BYTEORDER_CHAR::NPY_OPPBYTE as u8;
        if !element.is(descriptor.type_num) || swapped {
            return Err(wrong_element(array.dtype(), name, element));
        }
        let (rows, columns, row_stride, column_stride) = match (array.shape(), array.strides()) {
            (&[rows, columns], &[down, across]) => (rows, columns, down, across),
            (&[columns], &[across]) => (1, columns, 0, across),
            _ => return Err(bad_layout(&array, name, "must have one or two dimensions")),
        };
        if fields.flags & NPY_ARRAY_ALIGNED == 0 {
            return Err(bad_layout(&array, name, "must be aligned in memory"));
        }
        let (first, writeable) = (fields.data.cast(), fields.flags & NPY_ARRAY_WRITEABLE != 0);
        Ok(Self { array, rows, columns, column_stride, row_stride, first, element, writeable })
    }

    /// A bitmask to read: each row is a slice.
    #[inline]
    pub fn bitmask(value: &Bound<'py, PyAny>) -> PyResult<Self> {
        let matrix = Self::new(value, "bitmask", Element::Int32)?;
        if matrix.column_stride != 4 && matrix.columns > 1 && matrix.rows > 0 {
            return Err(bad_layout(&matrix.array, "bitmask", "must have contiguous rows"));
        }
        Ok(matrix)
    }

    /// A bitmask to write, for a vocabulary that needs `words` words in a row.
    #[inline]
    pub fn bitmask_to_fill(value: &Bound<'py, PyAny>, words: usize) -> PyResult<Self> {
        let matrix = Self::bitmask(value)?;
        matrix.check_writeable("bitmask")?;
        if matrix.columns < words {
            let fault = format!("needs {words} columns for this vocabulary; see allocate_bitmask");
            return Err(bad_layout(&matrix.array, "bitmask", &fault));
        }
        Ok(matrix)
    }

    /// Afterwards, each element is known to have a place of its own.
    #[inline]
    pub fn check_writeable(&self, name: &str) -> PyResult<()> {
        if !self.writeable {
            return Err(bad_layout(&self.array, name, "must not be read-only"));
        }
        let across = (self.columns, self.column_stride.unsigned_abs());
        let down = (self.rows, self.row_stride.unsigned_abs());
        if !(self.nests(across, down) || self.nests(down, across)) {
            return Err(bad_layout(&self.array, name, "must not overlap itself in memory"));
        }
        Ok(())
    }

    /// Whether a whole run along the inner axis fits in one step of the outer. Each is a length and
    /// a stride.
    #[inline]
    fn nests(&self, inner: (usize, usize), outer: (usize, usize)) -> bool {
        let size = self.element.size();
        let run = inner.0.saturating_sub(1).saturating_mul(inner.1).saturating_add(size);
        let empty = inner.0 == 0 || outer.0 == 0;
        empty || (inner.0 == 1 || inner.1 >= size) && (outer.0 == 1 || outer.1 >= run)
    }

    /// The addresses that the elements lie among.
    pub fn extent(&self) -> Range<usize> {
        let mut extent = self.first.addr()..self.first.addr() + self.element.size();
        for (length, stride) in [(self.rows, self.row_stride), (self.columns, self.column_stride)] {
            let Some(steps) = length.checked_sub(1) else { return 0..0 };
            let reach = stride.saturating_mul(steps as isize);
            let end = if reach < 0 { &mut extent.start } else { &mut extent.end };
            *end = end.saturating_add_signed(reach);
        }
        extent
    }

    /// The first element of a row.
    #[inline]
    pub fn row_start(&self, row: usize) -> *mut u8 {
        self.first.wrapping_offset(row as isize * self.row_stride)
    }

    /// Each row, to read as `T`, which must be the element type.
    pub fn slices<T: numpy::Element>(&self) -> PyResult<Vec<&[T]>> {
        assert_eq!(size_of::<T>(), self.element.size());
        if self.column_stride != size_of::<T>() as isize && self.columns > 1 {
            return Err(bad_layout(&self.array, "an array", "must have contiguous rows"));
        }
        let slice = |row| match self.columns {
            // An empty array's pointer need not be aligned.
            0 => &[][..],
            // SAFETY: the row is that many aligned and adjacent numbers, and `self` keeps it alive.
            columns => unsafe { std::slice::from_raw_parts(self.row_start(row).cast(), columns) },
        };
        Ok((0..self.rows).map(slice).collect())
    }

    /// Fails if a pending `fill_bitmasks_async` is writing to this row of a bitmask.
    #[inline]
    pub fn check_not_pending(&self, row: usize) -> PyResult<()> {
        let start = self.row_start(row).addr();
        pending_rows::check(row, start..start + self.columns * self.element.size())
    }

    /// One row of a matrix that [`bitmask_to_fill`](Self::bitmask_to_fill) made.
    ///
    /// # Safety
    ///
    /// `row` must be in range and not be taken twice, and the array must outlive the result. What
    /// the caller's other threads do to the same words is their affair, as in any NumPy call.
    #[inline]
    pub unsafe fn words<'a>(&self, row: usize) -> PyResult<&'a mut [u32]> {
        self.check_not_pending(row)?;
        // SAFETY: the row is that many aligned, adjacent and writeable words, and at least one.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.row_start(row).cast(), self.columns) })
    }
}

/// A CPU tensor's memory as an array.
#[inline(never)]
fn view_tensor<'py>(
    value: &Bound<'py, PyAny>,
    name: &str,
    element: Element,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = value.py();
    if !is_tensor(value)? {
        return Err(wrong_type(name, "a NumPy array or a torch tensor", value));
    }
    if !value.getattr(intern!(py, "is_cpu"))?.is_truthy()? {
        let device = value.getattr("device")?;
        let message = format!("{name} must be on the CPU to be filled, not on {device}");
        return Err(PyValueError::new_err(message));
    }
    match value.call_method0(intern!(py, "numpy")) {
        Ok(array) => Ok(array.cast_into()?),
        // NumPy lacks some of torch's types, and torch's own error would not name the argument.
        Err(_) if value.call_method0("is_floating_point")?.is_truthy()? => {
            Err(wrong_element(value.getattr("dtype")?, name, element))
        }
        Err(error) => Err(error),
    }
}

/// Does not import torch: whoever has a tensor has done that.
fn is_tensor(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = value.py();
    let torch = MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "torch"))?;
    let class = torch.map(|torch| torch.getattr_opt(intern!(py, "Tensor"))).transpose()?;
    class.flatten().map_or(Ok(false), |class| value.is_instance(&class))
}

#[cold]
fn wrong_element(found: impl Display, name: &str, element: Element) -> PyErr {
    let expected = match element {
        Element::Int32 => "int32",
        Element::Int64 => "int64",
        _ => "float32, float16 or bfloat16",
    };
    PyTypeError::new_err(format!("{name} must be {expected} in native byte order, not {found}"))
}

#[cold]
fn bad_layout(array: &Bound<'_, PyUntypedArray>, name: &str, fault: &str) -> PyErr {
    let (shape, strides) = (array.shape(), array.strides());
    PyValueError::new_err(format!("{name} (shape {shape:?}, byte strides {strides:?}) {fault}"))
}
