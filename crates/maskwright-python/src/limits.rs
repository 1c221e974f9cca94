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
        self.0.clone().fields().map(|(name, value)| (name, *value)).into()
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
            let field = chosen.0.field(name).map_err(|it| PyTypeError::new_err(it.to_string()))?;
            *field = value.extract::<Integer>()?.count(name)?;
        }
        Ok(chosen)
    }

    fn __getattr__(&self, name: &str) -> PyResult<usize> {
        self.0.clone().field(name).copied().map_err(|it| PyAttributeError::new_err(it.to_string()))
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
