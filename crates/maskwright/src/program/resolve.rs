//! Resolves the tokens that a grammar names.

use maskwright_grammar::ir;

use crate::vocabulary::{TokenId, TokenSet, Trie, clear_bit, set_bit};
use crate::{GrammarError, Result, Vocabulary};

/// What a token's name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Names {
    /// The vocabulary's token.
    Tokens,
    /// Its own spelling, for checking a text without a vocabulary.
    AsText,
}

/// A part of a markup text.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Text(&'a [u8]),
    Token(TokenId),
}

pub(super) fn pieces<'a>(markup: &'a str, vocabulary: &Vocabulary) -> Vec<Piece<'a>> {
    let (mut pieces, mut rest) = (Vec::new(), markup.as_bytes());
    while let Some((at, entry)) =
        (0..rest.len()).find_map(|at| Some((at, vocabulary.special_prefix(&rest[at..])?)))
    {
        pieces.extend([Piece::Text(&rest[..at]), Piece::Token(entry.token)]);
        rest = &rest[at + entry.len as usize..];
    }
    pieces.push(Piece::Text(rest));
    pieces
}

pub(super) fn tokens(set: &ir::TokenSet, vocabulary: &Vocabulary) -> Result<TokenSet> {
    let mut listed = Vec::new();
    for name in &set.names {
        match vocabulary.find(name.as_bytes()) {
            Some(id) if vocabulary.is_special(id) => listed.push(id),
            Some(_) => listed.extend(vocabulary.with_text(name.as_bytes())),
            None if set.negated => {}
            None => {
                return Err(GrammarError::invalid(format!(
                    "the vocabulary has no token {}",
                    GrammarError::excerpt(name)
                )));
            }
        }
    }
    let size = vocabulary.size() as u32;
    for ids in &set.ids {
        if *ids.start() >= size && !set.negated {
            return Err(GrammarError::invalid(format!(
                "token id {} is out of range for a vocabulary of {size} ids",
                ids.start()
            )));
        }
        let ids = (*ids.start()..=(size - 1).min(*ids.end())).map(TokenId);
        listed.extend(
            ids.filter(|&id| !vocabulary.bytes(id).is_empty() || vocabulary.is_special(id)),
        );
    }
    let (mut tokens, words) = (TokenSet::default(), vocabulary.bitmask_words());
    if set.negated {
        let (trie, mut row) = (vocabulary.trie(), vec![0; words]);
        trie.through(trie.node(Trie::ROOT)).iter().for_each(|entry| set_bit(&mut row, entry.token));
        listed.into_iter().for_each(|id| clear_bit(&mut row, id));
        tokens = TokenSet::Dense(row);
    } else if listed.len() <= 8 {
        tokens = TokenSet::Listed(listed);
    } else {
        tokens.extend(listed.into_iter(), words);
    }
    Ok(tokens)
}
