//! `Limits`.

use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::arguments::Integer;
use crate::errors::wrong_type;

/// Bounds on what one constraint may cost. Each keyword that is left out keeps its default.
#[pyclass(module = "maskwright", frozen, eq)]
#[derive(PartialEq)]
pub struct Limits(maskwright::Limits);

fn fields(limits: &mut maskwright::Limits) -> impl Iterator<Item = (&'static str, &mut usize)> {
    [
        ("source_bytes", &mut limits.source_bytes),
        ("nesting", &mut limits.nesting),
        ("normalization_work", &mut limits.normalization_work),
        ("automaton_states", &mut limits.automaton_states),
        ("mask_work", &mut limits.mask_work),
        ("number_digits", &mut limits.number_digits),
    ]
    .into_iter()
}

/// An argument that is a `Limits`, or `None` for the defaults.
#[derive(Default)]
pub struct Chosen(pub maskwright::Limits);

impl FromPyObject<'_, '_> for Chosen {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match value.cast::<Limits>() {
            Ok(limits) => Ok(Self(limits.get().0.clone())),
            Err(_) if value.is_none() => Ok(Self::default()),
            Err(_) => Err(wrong_type("limits", "a Limits or None", &value)),
        }
    }
}

impl Limits {
    fn values(&self) -> Vec<(&'static str, usize)> {
        fields(&mut self.0.clone()).map(|(name, value)| (name, *value)).collect()
    }

    fn unknown(&self, name: &str) -> String {
        let names: Vec<_> = self.values().into_iter().map(|(name, _)| name).collect();
        let name = maskwright::GrammarError::excerpt(name);
        format!("there is no limit '{name}'; the limits are {}", names.join(", "))
    }
}

#[pymethods]
impl Limits {
    #[new]
    #[pyo3(signature = (**limits))]
    fn new(limits: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut chosen = Self(maskwright::Limits::default());
        for (name, value) in limits.into_iter().flatten() {
            let name: &str = name.extract()?;
            let Some((_, field)) = fields(&mut chosen.0).find(|field| field.0 == name) else {
                return Err(PyTypeError::new_err(chosen.unknown(name)));
            };
            *field = value.extract::<Integer>()?.count(name)?;
        }
        Ok(chosen)
    }

    fn __getattr__(&self, name: &str) -> PyResult<usize> {
        let field = self.values().into_iter().find(|field| field.0 == name);
        field.map(|(_, value)| value).ok_or_else(|| PyAttributeError::new_err(self.unknown(name)))
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(((), self.values().into_py_dict(py)?).into_pyobject(py)?.into_any())
    }

    fn __hash__(&self) -> u64 {
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, self.values())
    }

    fn __repr__(&self) -> String {
        let fields: Vec<_> = self.values().iter().map(|(name, n)| format!("{name}={n}")).collect();
        format!("Limits({})", fields.join(", "))
    }
}
