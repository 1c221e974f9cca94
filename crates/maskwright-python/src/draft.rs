//! The arguments and results of `Matcher.draft` and `Masker.draft`.

use std::borrow::{BorrowMut, Cow};

use maskwright::{Masker, TokenId, Vocabulary};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PySlice, PyString};

use crate::arguments::{Integer, each, integers};
use crate::batch::{lease, one_for_each, raise_failures};
use crate::errors::wrong_type;
use crate::gil;
use crate::vocabulary::{Encoder, Vocabulary as PyVocabulary};

const CONTEXT_BYTES: usize = maskwright::Matcher::DRAFT_CONTEXT_BYTES;

/// As much of the end of a context as a draft looks at. It is text, token ids or `None`.
pub fn read_context(context: &Bound<'_, PyAny>, vocabulary: &Vocabulary) -> PyResult<Vec<u8>> {
    let tail = |text: &[u8]| text[text.len().saturating_sub(CONTEXT_BYTES)..].to_vec();
    if context.is_none() {
        return Ok(Vec::new());
    }
    if let Ok(text) = context.cast::<PyString>() {
        return Ok(tail(text.to_string_lossy().as_bytes()));
    }
    if context.is_instance_of::<PyBytes>() || context.is_instance_of::<PyByteArray>() {
        return Ok(tail(&context.extract::<Cow<'_, [u8]>>()?));
    }
    let unusable = |_| wrong_type("context", "text or a list of token ids", context);
    if let Ok(list) = context.cast::<PyList>() {
        return spell_tail(list.iter().rev().map(|id| id.extract().map_err(unusable)), vocabulary);
    }
    // Every token but padding has a byte, so no earlier id matters.
    let last = PySlice::new(context.py(), -(CONTEXT_BYTES as isize), isize::MAX, 1);
    let last = context.get_item(last).unwrap_or_else(|_| context.clone());
    let ids = integers(&last, "context").map_err(unusable)?;
    spell_tail(ids.into_iter().rev().map(Ok), vocabulary)
}

/// The end of the text of some tokens, which come last first.
fn spell_tail(
    ids: impl Iterator<Item = PyResult<Integer>>,
    vocabulary: &Vocabulary,
) -> PyResult<Vec<u8>> {
    let mut text = Vec::new();
    for id in ids {
        let bytes = vocabulary.token_bytes(id?.token(vocabulary.size())?);
        text.extend(bytes.unwrap_or_default().iter().rev());
        if text.len() >= CONTEXT_BYTES {
            break;
        }
    }
    text.reverse();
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
