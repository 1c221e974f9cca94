//! Python values as JSON text.
//!
//! `json.dumps` would not say where a bad value is, would round a `Decimal` or refuse it, and
//! recurses on the native stack however small that is.

use std::io::Write;

use maskwright::{GrammarError, Location};
use maskwright_grammar::work::deeper;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple, PyType};

use crate::errors::{OrRaise, type_name};
use crate::limits::Chosen;

#[pyfunction]
pub fn dump_json(value: &Bound<'_, PyAny>, limits: Chosen) -> PyResult<String> {
    let mut writer = Writer { text: Vec::with_capacity(1024), open: Vec::new(), limits: limits.0 };
    match writer.value(value) {
        Ok(()) => Ok(String::from_utf8(writer.text)?),
        Err(Fault::Raised(exception)) => Err(exception),
        Err(Fault::Refused(error, steps)) => {
            let escape = |step: &String| format!("/{}", step.replace('~', "~0").replace('/', "~1"));
            let pointer: String = steps.iter().rev().map(escape).collect();
            Err(error.at(Location::Pointer(format!("#{pointer}")))).or_raise(value.py())
        }
    }
}

enum Fault {
    Raised(PyErr),
    /// With the keys and indices that lead to the cause, innermost first.
    Refused(GrammarError, Vec<String>),
}

impl<E: Into<PyErr>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Raised(error.into())
    }
}

impl Fault {
    fn invalid(message: impl Into<String>) -> Self {
        Self::Refused(GrammarError::invalid(message), Vec::new())
    }

    fn limit(what: &str, name: &str, value: usize) -> Self {
        Self::Refused(GrammarError::limit(what, name, value), Vec::new())
    }

    fn under(mut self, step: impl ToString) -> Self {
        if let Self::Refused(_, steps) = &mut self {
            steps.push(step.to_string());
        }
        self
    }
}

struct Writer {
    text: Vec<u8>,
    /// The addresses of the containers that are being written.
    open: Vec<usize>,
    limits: maskwright::Limits,
}

impl Writer {
    fn value(&mut self, value: &Bound<'_, PyAny>) -> Result<(), Fault> {
        // A value that is used in many places can make the text exponentially long.
        if self.text.len() > self.limits.source_bytes {
            return Err(Fault::limit(
                "the source's size",
                "source_bytes",
                self.limits.source_bytes,
            ));
        }
        if let Ok(text) = value.cast::<PyString>() {
            self.string(text)
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            self.container(value, *b"{}", dict.iter(), |writer, _, member| writer.member(member))
        } else if let Ok(truth) = value.cast::<PyBool>() {
            Ok(write!(self.text, "{}", truth.is_true())?)
        } else if value.is_none() {
            Ok(write!(self.text, "null")?)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            self.container(value, *b"[]", value.try_iter()?, |writer, index, item| {
                writer.value(&item?).map_err(|fault| fault.under(index))
            })
        } else if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() {
            self.number(value)
        } else if let Ok(mapping) = value.cast::<PyMapping>() {
            self.container(value, *b"{}", mapping.items()?.iter(), |writer, _, item| {
                writer.member(item.extract()?)
            })
        } else {
            self.number(value)
        }
    }

    fn container<T>(
        &mut self,
        container: &Bound<'_, PyAny>,
        [opening, closing]: [u8; 2],
        items: impl Iterator<Item = T>,
        write: impl Fn(&mut Self, usize, T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        // A cycle that starts deeper than this meets the limit on nesting instead.
        if self.open.iter().take(64).any(|&outer| outer == container.as_ptr().addr()) {
            return Err(Fault::invalid("the value contains itself; write recursion with \"$ref\""));
        }
        self.open.push(container.as_ptr().addr());
        if self.open.len() > self.limits.nesting {
            return Err(Fault::limit("the depth of nesting", "nesting", self.limits.nesting));
        }
        self.text.push(opening);
        for (index, item) in items.enumerate() {
            self.text.extend((index > 0).then_some(b','));
            deeper(|| write(self, index, item))?;
        }
        self.text.push(closing);
        self.open.pop();
        Ok(())
    }

    fn member(&mut self, (key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)) -> Result<(), Fault> {
        // YAML loaders make integers of keys such as 404.
        let key = match key.cast::<PyString>() {
            Ok(key) => key.clone(),
            Err(_) if key.is_exact_instance_of::<PyInt>() => key.str()?,
            Err(_) => {
                let found = type_name(&key);
                return Err(Fault::invalid(format!("a key must be a string, not {found}")));
            }
        };
        self.string(&key)?;
        self.text.push(b':');
        self.value(&value).map_err(|fault| fault.under(key.to_string_lossy()))
    }

    fn string(&mut self, text: &Bound<'_, PyString>) -> Result<(), Fault> {
        let Ok(text) = text.to_str() else {
            return Err(Fault::invalid("a string holds a lone surrogate, which is no character"));
        };
        Ok(serde_json::to_writer(&mut self.text, text).map_err(std::io::Error::from)?)
    }

    /// Spelled by the base type, because a subclass such as an enum prints something else.
    fn number(&mut self, value: &Bound<'_, PyAny>) -> Result<(), Fault> {
        static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = value.py();
        if let Ok(small) = value.extract::<i64>() {
            return Ok(write!(self.text, "{small}")?);
        }
        let (base, method) = if value.is_instance_of::<PyFloat>() {
            (py.get_type::<PyFloat>(), "__repr__")
        } else if value.is_instance_of::<PyInt>() {
            (py.get_type::<PyInt>(), "__repr__")
        } else {
            (DECIMAL.import(py, "decimal", "Decimal")?.clone(), "__str__")
        };
        if !value.is_instance(&base)? {
            return Err(Fault::invalid(format!(
                "a value of type {} is not JSON; use dict, list, str, int, float, bool or None",
                type_name(value)
            )));
        }
        let spelling: String = base.call_method1(method, (value,))?.extract()?;
        if !spelling.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) {
            let found = GrammarError::excerpt(&spelling);
            return Err(Fault::invalid(format!("{found} is not a JSON number; use a finite one")));
        }
        Ok(write!(self.text, "{spelling}")?)
    }
}
