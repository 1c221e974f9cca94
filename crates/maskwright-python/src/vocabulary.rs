//! `Vocabulary`, less the loaders that its Python subclass adds.

use maskwright::TokenId;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use pyo3::{PyTraverseError, PyVisit};

use crate::arguments::{Integer, bytes, each, text_or_bytes};
use crate::errors::{OrRaise, type_name, wrong_type};
use crate::gil;

/// The bytes that each token id adds to the output.
#[pyclass(module = "maskwright._native", frozen, subclass)]
pub struct Vocabulary {
    pub core: maskwright::Vocabulary,
    pub encode: Option<Py<PyAny>>,
}

/// A vocabulary's `encode`, for the engine to call. It keeps the first exception for the caller.
///
/// The engine must then run without the GIL: `encode` could hand that to the main thread, which may
/// start a compile.
pub struct Encoder<'a> {
    vocabulary: &'a Vocabulary,
    raised: Option<PyErr>,
}

impl<'a> Encoder<'a> {
    pub fn new(vocabulary: &'a Vocabulary) -> Self {
        Self { vocabulary, raised: None }
    }

    pub fn encode(&mut self, text: &str) -> Option<Vec<TokenId>> {
        let encode = self.vocabulary.encode.as_ref().filter(|_| self.raised.is_none())?;
        let call =
            |py: Python<'_>| unchecked_ids(&encode.bind(py).call1((text,))?, "encode's result");
        Python::attach(call).map_err(|exception| self.raised = Some(exception)).ok()
    }

    pub fn finish(self) -> PyResult<()> {
        self.raised.map_or(Ok(()), Err)
    }
}

/// Ids that the engine has yet to check against a vocabulary.
pub fn unchecked_ids(ids: &Bound<'_, PyAny>, name: &str) -> PyResult<Vec<TokenId>> {
    each(ids, name, |id| id.extract::<Integer>()?.count("a token id").map(TokenId))
}

/// Only a special token, which is a name, may be a string: other strings could be in any of the
/// spellings that tokenizers use for bytes.
fn token(item: &Bound<'_, PyAny>, id: u32, named: [&[TokenId]; 2]) -> PyResult<Vec<u8>> {
    if item.is_instance_of::<PyString>() && named.iter().any(|ids| ids.contains(&TokenId(id))) {
        return text_or_bytes(item, "a token");
    }
    bytes(item, "a token").map_err(|_| {
        PyTypeError::new_err(format!(
            "tokens[{id}] must be bytes, not {}; Vocabulary.from_tokenizer decodes a tokenizer's",
            type_name(item)
        ))
    })
}

#[pymethods]
impl Vocabulary {
    #[new]
    #[pyo3(signature = (tokens, *, stop_token_ids, special_token_ids=None, size=None, encode=None))]
    fn new(
        tokens: &Bound<'_, PyAny>,
        stop_token_ids: &Bound<'_, PyAny>,
        special_token_ids: Option<&Bound<'_, PyAny>>,
        size: Option<Integer>,
        encode: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let py = tokens.py();
        if let Some(encode) = encode.as_ref().filter(|encode| !encode.is_callable()) {
            return Err(wrong_type("encode", "a function", encode));
        }
        let stop = unchecked_ids(stop_token_ids, "stop_token_ids")?;
        let special = special_token_ids.map(|ids| unchecked_ids(ids, "special_token_ids"));
        let special = special.transpose()?.unwrap_or_default();
        let size = size.map(|size| size.count("size")).transpose()?;
        let mut next = 0;
        let tokens = each(tokens, "tokens", |item| {
            next += 1;
            token(&item, next - 1, [&stop, &special])
        })?;
        let core =
            gil::released(py, || maskwright::Vocabulary::new(tokens, &stop, &special, size))?;
        Ok(Self { core: core.or_raise(py)?, encode: encode.map(Bound::unbind) })
    }

    /// The number of token ids, which is the width of the logits.
    #[getter]
    fn size(&self) -> usize {
        self.core.size()
    }

    /// The ids that end an output.
    #[getter]
    fn stop_token_ids(&self) -> Vec<u32> {
        self.core.stop_token_ids().iter().map(|id| id.0).collect()
    }

    /// The bytes of a token: its name if it is special, and none if it is padding.
    fn token_bytes<'py>(&self, py: Python<'py>, id: Integer) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.core.token_bytes(id.token(self.size())?).unwrap_or_default()))
    }

    fn _is_special(&self, id: Integer) -> PyResult<bool> {
        Ok(self.core.is_special(id.token(self.size())?))
    }

    fn _find(&self, name: &Bound<'_, PyAny>) -> PyResult<Option<u32>> {
        Ok(self.core.find(&text_or_bytes(name, "name")?).map(|id| id.0))
    }

    fn __repr__(&self) -> String {
        format!("<Vocabulary size={} stop_token_ids={:?}>", self.size(), self.stop_token_ids())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.encode)
    }
}

/// The tokens of a `tokenizer.json`.
#[pyclass(module = "maskwright._native", frozen)]
pub struct TokenizerJson {
    #[pyo3(get)]
    special: Vec<u32>,
    #[pyo3(get)]
    added: Vec<u32>,
    /// The list is handed over as it is, so that the tokens are not kept twice.
    #[pyo3(get)]
    tokens: Py<PyList>,
    decoder: maskwright::TokenDecoder,
}

#[pymethods]
impl TokenizerJson {
    #[new]
    fn new(py: Python<'_>, json: &str) -> PyResult<Self> {
        let read = gil::released(py, || maskwright::TokenizerJson::read(json))?.or_raise(py)?;
        let [special, added] =
            [read.special, read.added].map(|ids| ids.iter().map(|id| id.0).collect());
        Ok(Self {
            special,
            added,
            tokens: PyList::new(py, read.tokens)?.unbind(),
            decoder: read.decoder,
        })
    }

    #[getter]
    fn is_byte_level(&self) -> bool {
        self.decoder.is_byte_level
    }

    /// The bytes that the decoder gives a token.
    fn spell(&self, piece: &str) -> Vec<u8> {
        self.decoder.bytes(piece)
    }
}
