//! The engine's errors as Python exceptions.

use maskwright::{Error, ErrorKind, Location, Remedy};
use pyo3::create_exception;
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;

create_exception!(
    maskwright,
    GrammarError,
    PyValueError,
    "A constraint is malformed or cannot be met. `location` is a JSON pointer, (line, column) or None."
);
create_exception!(
    maskwright,
    UnsupportedError,
    GrammarError,
    "A constraint is well formed, but cannot be enforced."
);
create_exception!(maskwright, LimitError, GrammarError, "One of the `Limits` was passed.");

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    py.get_type::<GrammarError>().setattr("location", py.None())?;
    module.add("GrammarError", py.get_type::<GrammarError>())?;
    module.add("UnsupportedError", py.get_type::<UnsupportedError>())?;
    module.add("LimitError", py.get_type::<LimitError>())
}

/// The exception for `error`, with `prefix` before its message.
#[cold]
pub fn exception(py: Python<'_>, prefix: &str, error: &Error) -> PyErr {
    let message = format!("{prefix}{error}");
    let error = match error {
        Error::Grammar(error) => error,
        Error::TokenOutOfRange { .. } => return PyIndexError::new_err(message),
        _ => return PyValueError::new_err(message),
    };
    let message = match error.remedy() {
        Some(Remedy::Lenient) => message + " (or pass lenient=True to drop it)",
        Some(Remedy::Tools) => message + ", or use Grammar.tools",
        Some(Remedy::Rewrite) | None => message,
    };
    let exception = match error.kind() {
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::Limit => LimitError::new_err(message),
        _ => GrammarError::new_err(message),
    };
    let value = exception.value(py);
    let placed = match error.location() {
        Some(Location::Pointer(pointer)) => value.setattr("location", pointer),
        Some(Location::Text { line, column }) => value.setattr("location", (line, column)),
        _ => Ok(()),
    };
    placed.err().unwrap_or(exception)
}

/// A result of the engine's, on its way to Python.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    #[inline]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, "", &error.into()))
    }
}

pub fn type_name(value: &Bound<'_, PyAny>) -> String {
    let name = value.get_type().name();
    name.map_or_else(
        |_| "object".into(),
        |name| maskwright::GrammarError::excerpt(&name.to_string()),
    )
}

#[cold]
pub fn wrong_type(name: &str, expected: &str, value: &Bound<'_, PyAny>) -> PyErr {
    PyTypeError::new_err(format!("{name} must be {expected}, not {}", type_name(value)))
}
