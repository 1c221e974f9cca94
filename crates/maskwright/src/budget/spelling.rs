//! Writes symbols as the fewest tokens.

use crate::parser::Symbol;
use crate::{TokenId, Vocabulary};

/// The fewest tokens for `text`, every byte of which is a token by itself.
pub(super) fn tokenize(vocabulary: &Vocabulary, text: &[u8]) -> Vec<TokenId> {
    // For each offset: how many tokens the rest takes, and the first of them with its length.
    let mut best = vec![(0, TokenId(0), 1); text.len() + 1];
    for start in (0..text.len()).rev() {
        let options = vocabulary.trie().prefixes(&text[start..]);
        let options = options
            .map(|entry| (best[start + entry.len as usize].0 + 1, entry.token, entry.len as usize));
        best[start] = options.min_by_key(|option| (option.0, usize::MAX - option.2)).unwrap_or((
            u32::MAX / 2,
            TokenId(0),
            1,
        ));
    }
    let starts = std::iter::successors(Some(0), |&start| {
        Some(start + best[start].2).filter(|&next| next <= text.len())
    });
    starts.take_while(|&start| start < text.len()).map(|start| best[start].1).collect()
}

/// The fewest tokens for `symbols`, up to the first stop token among them.
pub(super) fn fewest_tokens(vocabulary: &Vocabulary, symbols: &[Symbol]) -> Vec<TokenId> {
    let (mut tokens, mut text) = (Vec::new(), Vec::new());
    for &symbol in symbols {
        match symbol {
            Symbol::Byte(byte) => text.push(byte),
            Symbol::Token(token) => {
                tokens.extend(tokenize(vocabulary, &std::mem::take(&mut text)));
                tokens.push(token);
                if vocabulary.is_stop(token) {
                    break;
                }
            }
        }
    }
    tokens.extend(tokenize(vocabulary, &text));
    tokens
}
