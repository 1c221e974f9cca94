//! Small maskers and matchers for the unit tests.

use crate::{Grammar, Limits, Masker, MaskerOptions, Matcher, TokenId, Tuning, Vocabulary};

/// A masker that counts its fast paths. Its tokens are `texts`, and then a stop token.
pub fn masker(texts: &[&str], tuning: Tuning) -> Masker {
    let tokens = texts.iter().chain(&["<stop>"]).map(|text| text.as_bytes().to_vec());
    let vocabulary = Vocabulary::new(tokens.collect(), &[TokenId(texts.len() as u32)], &[], None);
    let options = MaskerOptions { tuning: Tuning { counting: true, ..tuning }, ..<_>::default() };
    Masker::with_options(vocabulary.unwrap(), options)
}

pub fn gbnf(source: &str) -> Grammar {
    Grammar::gbnf(source, &Limits::default()).unwrap()
}

/// `matcher` after `text`, which it must accept.
pub fn after(mut matcher: Matcher, text: &str) -> Matcher {
    assert!(matcher.accept_bytes(text.as_bytes()).unwrap(), "{text:?} is refused");
    matcher
}

pub fn texts(vocabulary: &Vocabulary, tokens: impl IntoIterator<Item = TokenId>) -> Vec<String> {
    let mut tokens = Vec::from_iter(tokens);
    tokens.sort_unstable();
    tokens.into_iter().map(|it| String::from_utf8_lossy(vocabulary.bytes(it)).into()).collect()
}

/// The tokens that the next mask allows, in the order of their ids.
pub fn allowed(matcher: &mut Matcher) -> Vec<String> {
    let mut row = vec![0; matcher.vocabulary().bitmask_words()];
    matcher.fill_bitmask(&mut row).unwrap();
    texts(matcher.vocabulary(), crate::vocabulary::TokenSet::Dense(row).iter())
}
