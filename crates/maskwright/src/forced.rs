//! Forced tokens: the bytes that must come next, split as the model's tokenizer would split them.
//!
//! A model writes worse after a split that it never saw in training, so a token is given only if
//! the tokenizer would write it whichever way the output goes on. The tokenizer is a black box that
//! may normalize or drop text: what it returns is checked against the bytes, then the matcher.

use crate::{Error, Matcher, TokenId, Vocabulary};

/// How far a merge is assumed to reach, back into the output and out of the forced bytes.
const REACH_BYTES: usize = 64;
/// Ends a long run of forced special tokens. The caller asks again after accepting these.
const MAX_TOKENS: usize = 4096;

impl Matcher {
    /// The tokens that must come next, so that a decoder can skip their forward passes.
    ///
    /// `encode` is the model's tokenizer: it adds no leading space or start token, does not parse
    /// the names of special tokens, and returns `None` if it fails. Trailing tokens that could merge
    /// with what the grammar allows after them are left out. Tokens that the grammar names are
    /// included. The result always passes [`Matcher::validate_tokens`], and the state is unchanged.
    pub fn forced_tokens(
        &mut self,
        encode: &mut dyn FnMut(&str) -> Option<Vec<TokenId>>,
    ) -> Result<Vec<TokenId>, Error> {
        let vocabulary = self.vocabulary().clone();
        let written = self.output_len();
        let recent = self.output(written.saturating_sub(REACH_BYTES)..written);
        let context = &recent[continuation_bytes(&recent)..];
        let mut splitter = Splitter { vocabulary: &vocabulary, encode, context };

        let mut ahead = self.fork_without_budget();
        let mut tokens = Vec::new();
        while !ahead.is_finished() && tokens.len() < MAX_TOKENS {
            let forced = ahead.forced_bytes()?;
            if !forced.is_empty() && !ahead.accept_bytes(&forced)? {
                break;
            }
            let next = ahead.continuations()?;
            let settled = splitter.settled(&forced, &next.bytes, &mut ahead)?;
            let is_whole = splitter.length(&settled) == forced.len();
            tokens.extend(settled);
            match next.tokens[..] {
                [named] if is_whole && next.bytes.is_empty() && !next.may_stop => {
                    if !ahead.accept_token(named)? {
                        break;
                    }
                    tokens.push(named);
                    // Tokenizers start afresh after a named token.
                    splitter.context = &[];
                }
                _ => break,
            }
        }
        let valid = self.validate_tokens(&tokens)?;
        tokens.truncate(valid);
        Ok(tokens)
    }
}

/// The model's tokenizer, at the end of the output so far.
pub(crate) struct Splitter<'a> {
    pub vocabulary: &'a Vocabulary,
    pub encode: &'a mut dyn FnMut(&str) -> Option<Vec<TokenId>>,
    /// The end of the output, from the start of a character.
    pub context: &'a [u8],
}

impl Splitter<'_> {
    /// The leading tokens of `forced` that no continuation changes. `ahead` has accepted `forced`,
    /// and allows the bytes `next`.
    fn settled(
        &mut self,
        forced: &[u8],
        next: &[u8],
        ahead: &mut Matcher,
    ) -> Result<Vec<TokenId>, Error> {
        let mut tokens = self.split(forced);
        // Pre-tokenizers look ahead: a run of spaces is split differently if anything follows it.
        let probe = next.iter().find(|byte| byte.is_ascii_graphic());
        if let (Some(&byte), true) = (probe, forced.last().is_some_and(u8::is_ascii_whitespace)) {
            keep_shared(&mut tokens, &self.split(&[forced, &[byte]].concat()));
        }
        for start in forced.len().saturating_sub(REACH_BYTES)..forced.len() {
            // A token that starts here ends the one before it, which can change earlier merges.
            if !tokens.is_empty() && self.can_extend(&forced[start..], next, ahead)? {
                keep_shared(&mut tokens, &self.split(&forced[..start]));
            }
        }
        Ok(tokens)
    }

    /// Whether some token is `tail` and then bytes that `ahead` allows.
    fn can_extend(&self, tail: &[u8], next: &[u8], ahead: &mut Matcher) -> Result<bool, Error> {
        if self.vocabulary.extensions(tail).next().is_none() {
            return Ok(false);
        }
        for &byte in next {
            for token in self.vocabulary.extensions(&[tail, &[byte]].concat()) {
                if ahead.accept_bytes(&self.bytes(token)[tail.len()..])? {
                    ahead.rollback(1)?;
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Tokens that spell `bytes` or, where the tokenizer cannot, a prefix of them.
    pub fn split(&mut self, bytes: &[u8]) -> Vec<TokenId> {
        if bytes.is_empty() {
            return Vec::new();
        }
        if !self.context.is_empty() {
            let mut tokens = self.spell(&[self.context, bytes].concat());
            let mut end = 0;
            let last_of_context = tokens.iter().position(|&token| {
                end += self.bytes(token).len();
                end == self.context.len()
            });
            if let Some(last) = last_of_context {
                return tokens.split_off(last + 1);
            }
        }
        // The output already ends where the tokenizer would not have split, even inside a character.
        let (partial, whole) = bytes.split_at(continuation_bytes(bytes));
        let singles = partial.chunks(1).map_while(|byte| self.vocabulary.with_text(byte).next());
        let mut tokens: Vec<_> = singles.collect();
        if tokens.len() == partial.len() {
            tokens.extend(self.spell(whole));
        }
        tokens
    }

    /// Encodes the whole characters that `bytes` starts with, up to the first token that is wrong.
    fn spell(&mut self, bytes: &[u8]) -> Vec<TokenId> {
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let mut rest = text.as_bytes();
        let tokens = if text.is_empty() { None } else { (self.encode)(text) };
        let spelled = tokens.into_iter().flatten().take_while(|&token| {
            let piece = self.bytes(token);
            let after = rest.strip_prefix(piece).filter(|_| !piece.is_empty());
            after.map(|after| rest = after).is_some()
        });
        spelled.collect()
    }

    /// What a token adds to the output: nothing if it is special or unknown.
    fn bytes(&self, token: TokenId) -> &[u8] {
        let bytes = self.vocabulary.token_bytes(token);
        bytes.filter(|_| !self.vocabulary.is_special(token)).unwrap_or_default()
    }

    fn length(&self, tokens: &[TokenId]) -> usize {
        tokens.iter().map(|&token| self.bytes(token).len()).sum()
    }
}

fn keep_shared(tokens: &mut Vec<TokenId>, other: &[TokenId]) {
    tokens.truncate(tokens.iter().zip(other).take_while(|(ours, theirs)| ours == theirs).count());
}

/// How many leading bytes belong to a UTF-8 character that started earlier.
fn continuation_bytes(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte & 0xC0 == 0x80).count()
}
