//! Checks whole texts against a grammar, with single bytes for tokens.

use std::sync::{Arc, LazyLock};

use maskwright_grammar::regular::Alphabet;

use crate::fast_path::Tuning;
use crate::program::Names;
use crate::shared::Shared;
use crate::{CompiledGrammar, Error, Grammar, GrammarError, Limits, Result, TokenId, Vocabulary};

const CACHE_BYTES: usize = 16 << 20;
const MOST_NAMED_BYTES: usize = 6;

static ALL_BYTES: LazyLock<Arc<Shared>> = LazyLock::new(|| single_bytes(Alphabet::ALL));

/// Where a text departs from a grammar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// The length of the longest prefix that could still be finished.
    pub offset: usize,
    /// The bytes that could have come there.
    pub expected: Vec<u8>,
    /// Whether the text could have ended there.
    pub may_stop: bool,
}

/// Token `i` is the byte `i`, or is empty if that is not in `alphabet`.
fn single_bytes(alphabet: Alphabet) -> Arc<Shared> {
    let tokens = (0..=u8::MAX)
        .map(|byte| vec![byte; usize::from(alphabet.contains(byte))])
        .chain([Vec::new()]);
    let vocabulary = Vocabulary::new(tokens.collect(), &[TokenId(256)], &[], None)
        .expect("these ids are in range");
    Arc::new(Shared::new(vocabulary, CACHE_BYTES, Limits::default(), &Tuning::default()))
}

/// Whether `text` is a whole output of `grammar`. A token that the grammar names by its text
/// matches that text.
pub fn accepts(grammar: &Grammar, text: &[u8]) -> Result<bool> {
    Ok(find_mismatch(grammar, text)?.is_none())
}

/// As [`accepts`], but says where the text went wrong.
pub fn find_mismatch(grammar: &Grammar, text: &[u8]) -> Result<Option<Mismatch>> {
    let mut matcher = CompiledGrammar::new(grammar, ALL_BYTES.clone(), Names::AsText)?.matcher();
    let mut check = || {
        let mut offset = 0;
        while offset < text.len() && matcher.accept_token(TokenId(text[offset].into()))? {
            offset += 1;
        }
        if offset == text.len() && matcher.is_complete()? {
            return Ok(None);
        }
        let next = matcher.continuations()?;
        Ok(Some(Mismatch { offset, expected: next.bytes, may_stop: next.may_stop }))
    };
    check().map_err(|error: Error| match error {
        Error::Grammar(error) => error,
        other => GrammarError::invalid(other.to_string()),
    })
}

/// For a grammar that has no output within `alphabet`: bytes that would give it one, none of which
/// could be left out. There are none if the alphabet is not to blame.
pub(crate) fn missing_bytes(grammar: &Grammar, alphabet: Alphabet) -> Result<Vec<u8>> {
    let has_output = |more: &[u8]| -> Result<bool> {
        let shared = single_bytes(alphabet | more.iter().copied().collect());
        Ok(CompiledGrammar::new(grammar, shared, Names::AsText)?.has_output())
    };
    let (mut needed, mut candidates) = (Vec::new(), Vec::from_iter((!alphabet).iter()));
    if !has_output(&candidates)? {
        return Ok(needed);
    }
    // Each round finds the shortest prefix of the candidates that is enough. Its last is needed.
    while needed.len() < MOST_NAMED_BYTES && !has_output(&needed)? {
        let (mut too_few, mut enough) = (0, candidates.len());
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if has_output(&[&needed, &candidates[..middle]].concat())? {
                enough = middle
            } else {
                too_few = middle
            }
        }
        needed.insert(0, candidates[too_few]);
        candidates.truncate(too_few);
    }
    Ok(needed)
}
