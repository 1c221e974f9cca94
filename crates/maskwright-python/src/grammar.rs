//! The grammar constructors, on plain text. `maskwright.Grammar` wraps them.

use maskwright::json_schema::{KeyOrder, Options, Whitespace};
use maskwright::{Grammar as Core, GrammarError};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyTuple;

use crate::arguments::{Integer, each, text_or_bytes};
use crate::errors::{OrRaise, wrong_type};
use crate::gil;
use crate::limits::Chosen;

/// From the Python package's `SchemaOptions`, which is a tuple.
struct SchemaOptions(Options);

impl<'py> FromPyObject<'_, 'py> for SchemaOptions {
    type Error = PyErr;

    fn extract(values: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let values = values.cast::<PyTuple>()?;
        let field = |index| values.get_borrowed_item(index);
        let mut options = if field(7)?.is_truthy()? { Options::bare() } else { Options::default() };
        options.whitespace = one_of(&*field(0)?, "whitespace", &Whitespace::NAMES)?;
        options.key_order = one_of(&*field(1)?, "key_order", &KeyOrder::NAMES)?;
        options.closed_objects = flag(&*field(2)?, "closed_objects")?;
        options.assert_formats = flag(&*field(3)?, "assert_formats")?;
        options.documents = field(4)?.extract()?;
        options.lenient = flag(&*field(5)?, "lenient")?;
        options.limits = field(6)?.extract::<Chosen>()?.0;
        options.all_fields = field(8)?.is_truthy()?;
        options.quote_sources = field(9)?.extract()?;
        options.whole_words |= field(10)?.is_truthy()?;
        Ok(Self(options))
    }
}

fn flag(value: &Bound<'_, PyAny>, name: &str) -> PyResult<bool> {
    value.extract().map_err(|_| wrong_type(name, "True or False", value))
}

fn one_of<T: Copy>(value: &Bound<'_, PyAny>, name: &str, known: &[(&str, T)]) -> PyResult<T> {
    let word: &str = value.extract().map_err(|_| wrong_type(name, "a string", value))?;
    known.iter().find(|entry| entry.0 == word).map(|entry| entry.1).ok_or_else(|| {
        let words: Vec<_> = known.iter().map(|entry| format!("'{}'", entry.0)).collect();
        let (words, word) = (words.join(", "), GrammarError::excerpt(word));
        PyValueError::new_err(format!("{name} must be one of {words}, not '{word}'"))
    })
}

/// A grammar, without the recipe that `maskwright.Grammar` keeps for pickling.
#[pyclass(module = "maskwright._native", frozen)]
pub struct Grammar(pub Core);

type Built = Result<Core, GrammarError>;

/// For constructors whose work the source decides.
fn parse(py: Python<'_>, build: impl FnOnce() -> Built + Send) -> PyResult<Grammar> {
    gil::interruptible(py, build)?.map(Grammar).or_raise(py)
}

/// For constructors that only wrap their arguments.
fn wrap(py: Python<'_>, build: impl FnOnce() -> Built + Send) -> PyResult<Grammar> {
    gil::quick(py, build)?.map(Grammar).or_raise(py)
}

fn cores(grammars: &Bound<'_, PyAny>) -> PyResult<Vec<Core>> {
    each(grammars, "grammars", |grammar| Ok(grammar.cast::<Grammar>()?.get().0.clone()))
}

fn borrowed(texts: &[PyBackedStr]) -> Vec<&str> {
    texts.iter().map(|text| &**text).collect()
}

#[pymethods]
impl Grammar {
    #[staticmethod]
    fn json_schema(py: Python<'_>, schema: &str, options: SchemaOptions) -> PyResult<Self> {
        parse(py, || Core::json_schema(schema, &options.0))
    }

    #[staticmethod]
    fn structural_tag(py: Python<'_>, tag: &str, options: SchemaOptions) -> PyResult<Self> {
        parse(py, || Core::structural_tag(tag, &options.0))
    }

    #[staticmethod]
    fn arguments(py: Python<'_>, schema: &str, options: SchemaOptions) -> PyResult<Self> {
        parse(py, || Core::arguments(schema, &options.0))
    }

    #[staticmethod]
    fn parameters(
        schema: &str,
        options: SchemaOptions,
        notation: &str,
        operands: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let delimiters = cores(operands)?;
        parse(operands.py(), || Core::parameters(schema, &options.0, notation, &delimiters))
    }

    #[staticmethod]
    fn markup(py: Python<'_>, text: &str) -> PyResult<Self> {
        wrap(py, || Ok(Core::markup(text)))
    }

    #[staticmethod]
    fn style_delimiters(name: &str) -> Option<[String; 4]> {
        Core::style_delimiters(name)
    }

    #[staticmethod]
    fn regex(py: Python<'_>, pattern: &str, limits: Chosen) -> PyResult<Self> {
        parse(py, || Core::regex(pattern, &limits.0))
    }

    #[staticmethod]
    fn gbnf(py: Python<'_>, text: &str, limits: Chosen) -> PyResult<Self> {
        parse(py, || Core::gbnf(text, &limits.0))
    }

    #[staticmethod]
    fn lark(py: Python<'_>, text: &str, limits: Chosen) -> PyResult<Self> {
        parse(py, || Core::lark(text, &limits.0))
    }

    #[staticmethod]
    fn literal(py: Python<'_>, text: &str) -> PyResult<Self> {
        wrap(py, || Ok(Core::literal(text)))
    }

    #[staticmethod]
    fn choice(py: Python<'_>, strings: Vec<PyBackedStr>) -> PyResult<Self> {
        parse(py, || Core::choice(&borrowed(&strings)))
    }

    #[staticmethod]
    fn token(py: Python<'_>, name: &str) -> PyResult<Self> {
        wrap(py, || Core::token(name))
    }

    #[staticmethod]
    fn token_id(py: Python<'_>, id: Integer) -> PyResult<Self> {
        let id = id.count("a token id")?;
        wrap(py, || Ok(Core::token_id(id)))
    }

    #[staticmethod]
    fn text(py: Python<'_>, excluding: Vec<PyBackedStr>, max: Option<Integer>) -> PyResult<Self> {
        let max_tokens = max.map(|max| max.count("max_tokens")).transpose()?;
        parse(py, || Core::text(&borrowed(&excluding), max_tokens))
    }

    #[staticmethod]
    fn text_unless(py: Python<'_>, opening: &str, excluding: Vec<PyBackedStr>) -> PyResult<Self> {
        parse(py, || Core::text_unless(opening, &borrowed(&excluding)))
    }

    #[staticmethod]
    fn mark(py: Python<'_>, label: u32) -> PyResult<Self> {
        wrap(py, || Ok(Core::mark(label)))
    }

    #[staticmethod]
    fn sequence(operands: &Bound<'_, PyAny>) -> PyResult<Self> {
        let parts = cores(operands)?;
        wrap(operands.py(), || Ok(Core::sequence(&parts)))
    }

    #[staticmethod]
    fn any_of(operands: &Bound<'_, PyAny>) -> PyResult<Self> {
        let options = cores(operands)?;
        wrap(operands.py(), || Core::any_of(&options))
    }

    #[staticmethod]
    fn repeat(
        min: Integer,
        max: Option<Integer>,
        operands: [PyRef<'_, Self>; 1],
    ) -> PyResult<Self> {
        let (min, max) = (min.count("min")?, max.map(|max| max.count("max")).transpose()?);
        let body = &operands[0].0;
        wrap(operands[0].py(), || body.repeat(min, max))
    }

    #[staticmethod]
    fn if_token(py: Python<'_>, name: &str, operands: [PyRef<'_, Self>; 2]) -> PyResult<Self> {
        let (present, absent) = (&operands[0].0, &operands[1].0);
        wrap(py, || Ok(Core::if_token(name, present, absent)))
    }

    #[staticmethod]
    fn json_escaped(py: Python<'_>, operands: [PyRef<'_, Self>; 1]) -> PyResult<Self> {
        let inner = &operands[0].0;
        parse(py, || inner.json_escaped())
    }

    #[staticmethod]
    fn about(py: Python<'_>, subject: &str, operands: [PyRef<'_, Self>; 1]) -> PyResult<Self> {
        let inner = &operands[0].0;
        wrap(py, || Ok(inner.about(subject)))
    }

    #[staticmethod]
    fn warned(
        py: Python<'_>,
        warnings: Vec<String>,
        operands: [PyRef<'_, Self>; 1],
    ) -> PyResult<Self> {
        let inner = &operands[0].0;
        wrap(py, || Ok(inner.warned(warnings)))
    }

    #[staticmethod]
    fn outline(py: Python<'_>, schema: &str, options: SchemaOptions) -> PyResult<String> {
        gil::interruptible(py, || Core::outline(schema, &options.0))?.or_raise(py)
    }

    /// Each as its text and its code.
    #[getter]
    fn warnings(&self) -> Vec<(&str, &str)> {
        self.0.warnings().iter().map(|warning| (warning.text(), warning.code().name())).collect()
    }

    #[getter]
    fn has_open_quotes(&self) -> bool {
        self.0.definition().open_quote.is_some()
    }

    fn accepts(&self, text: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, text) = (text.py(), text_or_bytes(text, "text")?);
        gil::interruptible(py, || maskwright::accepts(&self.0, &text))?.or_raise(py)
    }

    fn sample(&self, py: Python<'_>, seed: u64) -> PyResult<String> {
        gil::interruptible(py, || self.0.sample(seed))?.or_raise(py)
    }

    fn mismatch(&self, text: &Bound<'_, PyAny>) -> PyResult<Option<(usize, Vec<u8>, bool)>> {
        let (py, text) = (text.py(), text_or_bytes(text, "text")?);
        let found = gil::interruptible(py, || maskwright::find_mismatch(&self.0, &text))?;
        Ok(found.or_raise(py)?.map(|found| (found.offset, found.expected, found.may_stop)))
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        gil::released(py, || self.0.to_string())
    }
}
