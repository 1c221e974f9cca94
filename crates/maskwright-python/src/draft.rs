//! The arguments and results of `Matcher.draft` and `Masker.draft`.

use std::borrow::BorrowMut;

use maskwright::{Masker, TokenId, Vocabulary};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};

use crate::arguments::{Integer, each, text_or_bytes};
use crate::batch::{lease, one_for_each, raise_failures};
use crate::errors::wrong_type;
use crate::gil;
use crate::vocabulary::{Encoder, Vocabulary as PyVocabulary};

/// The bytes of a context, which is text, token ids or `None`.
pub fn read_context(context: &Bound<'_, PyAny>, vocabulary: &Vocabulary) -> PyResult<Vec<u8>> {
    if context.is_none() {
        return Ok(Vec::new());
    }
    if let Ok(text) = context.cast::<PyString>() {
        return Ok(text.to_string_lossy().into_owned().into_bytes());
    }
    if context.is_instance_of::<PyBytes>() || context.is_instance_of::<PyByteArray>() {
        return text_or_bytes(context, "context");
    }
    let unusable = |_| wrong_type("context", "text or a list of token ids", context);
    let mut text = Vec::new();
    for id in each(context, "context", |id| id.extract::<Integer>()).map_err(unusable)? {
        text.extend(vocabulary.token_bytes(id.token(vocabulary.size())?).unwrap_or_default());
    }
    Ok(text)
}

pub fn batch(
    masker: &Masker,
    vocabulary: &PyVocabulary,
    matchers: &Bound<'_, PyAny>,
    count: usize,
    contexts: Option<&Bound<'_, PyAny>>,
) -> PyResult<Vec<Vec<u32>>> {
    let (py, matchers) = (matchers.py(), each(matchers, "matchers", Ok)?);
    let read = |list| each(list, "contexts", |it| read_context(&it, masker.vocabulary()));
    let contexts = contexts.map_or_else(|| Ok(vec![Vec::new(); matchers.len()]), read)?;
    let contexts = one_for_each(matchers.len(), contexts, "contexts")?;
    let leases = (0..matchers.len())
        .map(|index| (!matchers[index].is_none()).then(|| lease(masker, &matchers, index)));
    let mut leases: Vec<_> = leases.map(Option::transpose).collect::<PyResult<_>>()?;

    // The tokenizer takes most of the time and needs the GIL, so more threads would not help.
    let mut encoder = Encoder::new(vocabulary);
    let results = gil::released(py, || {
        Vec::from_iter(leases.iter_mut().zip(&contexts).map(|(lease, context)| {
            let Some(lease) = lease else { return Ok(Vec::new()) };
            let core: &mut maskwright::Matcher = lease.borrow_mut();
            core.draft(count, context, &mut |text| encoder.encode(text))
        }))
    })?;
    encoder.finish()?;
    raise_failures(py, &results)?;
    let numbers = |tokens: Vec<TokenId>| tokens.into_iter().map(|token| token.0).collect();
    Ok(results.into_iter().flatten().map(numbers).collect())
}
