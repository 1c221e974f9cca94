//! Integers and lists as callers pass them.

use std::fmt;

use maskwright::TokenId;
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PyMemoryView, PyString};
use pyo3::{Borrowed, intern};

use crate::errors::wrong_type;

/// Any Python integer. Huge ones are clamped, so that a range check reports them instead of an
/// `OverflowError`.
#[derive(Clone, Copy)]
pub struct Integer(pub i64);

impl FromPyObject<'_, '_> for Integer {
    type Error = PyErr;

    #[inline]
    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match value.extract() {
            Err(error) if PyErr::is_instance_of::<PyOverflowError>(&error, value.py()) => {
                Ok(Self(if value.lt(0)? { i64::MIN } else { i64::MAX }))
            }
            fitting => fitting.map(Self),
        }
    }
}

impl fmt::Display for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let beyond = if matches!(self.0, i64::MIN | i64::MAX) { " or beyond" } else { "" };
        write!(f, "{}{beyond}", self.0)
    }
}

impl Integer {
    /// The value of the argument `name`, which counts something.
    pub fn count<T: TryFrom<i64>>(self, name: &str) -> PyResult<T> {
        T::try_from(self.0).map_err(|_| {
            let fault = if self.0 < 0 { "cannot be negative" } else { "is too large" };
            PyValueError::new_err(format!("{name} {fault}: {self}"))
        })
    }

    #[inline]
    pub fn token(self, size: usize) -> PyResult<TokenId> {
        Ok(TokenId(self.below(size, "token id", "a vocabulary of size")? as u32))
    }

    #[inline]
    pub fn row(self, rows: usize) -> PyResult<usize> {
        self.below(rows, "row", "a batch of size")
    }

    #[inline]
    fn below(self, end: usize, what: &str, whole: &str) -> PyResult<usize> {
        match usize::try_from(self.0) {
            Ok(index) if index < end => Ok(index),
            _ => Err(self.out_of_range(end, what, whole)),
        }
    }

    #[cold]
    fn out_of_range(self, end: usize, what: &str, whole: &str) -> PyErr {
        PyIndexError::new_err(format!("{what} {self} is out of range for {whole} {end}"))
    }
}

/// Converts each item of the argument `name`: any iterable but a string, or an array or tensor.
pub fn each<'py, T>(
    values: &Bound<'py, PyAny>,
    name: &str,
    mut convert: impl FnMut(Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    if let Ok(list) = values.cast::<PyList>() {
        let mut converted = Vec::with_capacity(list.len());
        for item in list {
            converted.push(convert(item)?);
        }
        return Ok(converted);
    }
    let not_a_list = || wrong_type(name, "a list", values);
    if values.is_instance_of::<PyString>() || values.is_instance_of::<PyBytes>() {
        return Err(not_a_list());
    }
    // Iterating over a tensor would make a tensor of each item.
    let items = match values.getattr_opt(intern!(values.py(), "tolist"))? {
        Some(tolist) => tolist.call0()?.try_iter(),
        None => values.try_iter(),
    };
    items.map_err(|_| not_a_list())?.map(|item| convert(item?)).collect()
}

pub fn integers(values: &Bound<'_, PyAny>, name: &str) -> PyResult<Vec<Integer>> {
    each(values, name, |item| item.extract())
}

pub fn bytes(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Vec<u8>> {
    if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(bytes.as_bytes().to_vec())
    } else if value.is_instance_of::<PyByteArray>() || value.is_instance_of::<PyMemoryView>() {
        Ok(PyByteArray::from(value)?.to_vec())
    } else {
        Err(wrong_type(name, "bytes", value))
    }
}

/// Bytes as they are, or a string in UTF-8.
pub fn text_or_bytes(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Vec<u8>> {
    match value.cast::<PyString>() {
        Ok(text) => Ok(text.to_str()?.into()),
        Err(_) => bytes(value, name).map_err(|_| wrong_type(name, "str or bytes", value)),
    }
}
