//! Writes texts as tokens.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::TokenId;
use crate::parser::Symbol;
use crate::shared::Shared;
use crate::vocabulary::{Trie, TrieNode};

/// Tokens that no completion may use, since the request has made them stop tokens.
pub(super) type Avoided = Arc<[TokenId]>;

/// A vocabulary, as far as completions may use it.
#[derive(Clone, Copy)]
pub(super) struct Speller<'s> {
    pub shared: &'s Shared,
    pub avoided: &'s Avoided,
}

impl Speller<'_> {
    /// The token whose text leads to `node`.
    pub fn token_at(&self, node: &TrieNode) -> Option<TokenId> {
        self.shared.vocabulary.trie().tokens_at(node).find(|token| !self.avoided.contains(token))
    }

    /// The tokens that `text` starts with, the shortest first, each with its length.
    fn prefixes(&self, text: impl Iterator<Item = u8>) -> impl Iterator<Item = (usize, TokenId)> {
        let trie = self.shared.vocabulary.trie();
        let nodes = text.scan(trie.node(Trie::ROOT), |node, byte| {
            *node = trie.node(node.child(byte)?);
            Some(*node)
        });
        (1..).zip(nodes).filter_map(|(len, node)| Some((len, self.token_at(node)?)))
    }

    /// The token of one byte, even if it is avoided: there is no other way to write the byte.
    fn last_resort(&self, byte: u8) -> (usize, TokenId) {
        let token = self.shared.vocabulary.with_text(&[byte]).next();
        (1, token.expect("a program holds only bytes that are tokens"))
    }

    /// The longest token that `text` starts with, and its length.
    pub fn longest_prefix(&self, text: &[u8]) -> (usize, TokenId) {
        self.prefixes(text.iter().copied()).last().unwrap_or_else(|| self.last_resort(text[0]))
    }

    /// Tokens for `text`, longest first. They are quick to find, and seldom more than the fewest.
    pub fn tokenize(&self, mut text: &[u8]) -> impl Iterator<Item = TokenId> {
        std::iter::from_fn(move || {
            let (len, token) = (!text.is_empty()).then(|| self.longest_prefix(text))?;
            text = &text[len..];
            Some(token)
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct SuffixId(usize);

#[derive(Debug)]
struct Suffix {
    symbol: Symbol,
    next: SuffixId,
    /// The fewest tokens that spell the suffix: how many, the first, and what is left after it.
    len: u64,
    first: TokenId,
    after_first: SuffixId,
}

/// Completions in their fewest tokens, built from the end. The completions of one mask differ only
/// near their start, so most of the work is shared. The default id is the empty suffix.
#[derive(Debug, Default)]
pub(super) struct Suffixes {
    suffixes: Vec<Suffix>,
    ids: FxHashMap<(Symbol, SuffixId), SuffixId>,
}

impl Suffixes {
    fn get(&self, id: SuffixId) -> Option<&Suffix> {
        self.suffixes.get(id.0.checked_sub(1)?)
    }

    pub fn len(&self, id: SuffixId) -> u64 {
        self.get(id).map_or(0, |suffix| suffix.len)
    }

    pub fn tokens(&self, id: SuffixId) -> impl Iterator<Item = TokenId> {
        std::iter::successors(self.get(id), |it| self.get(it.after_first)).map(|it| it.first)
    }

    /// `symbols`, and then `next`.
    pub fn prepend(&mut self, speller: Speller, symbols: &[Symbol], next: SuffixId) -> SuffixId {
        symbols.iter().rev().fold(next, |next, &symbol| {
            self.ids.get(&(symbol, next)).copied().unwrap_or_else(|| {
                let (first, after_first) = self.best_start(speller, symbol, next);
                let len = 1 + self.len(after_first);
                self.suffixes.push(Suffix { symbol, next, len, first, after_first });
                *self.ids.entry((symbol, next)).or_insert(SuffixId(self.suffixes.len()))
            })
        })
    }

    /// The first of the fewest tokens for `symbol` and `next`, and what it leaves.
    fn best_start(&self, speller: Speller, symbol: Symbol, next: SuffixId) -> (TokenId, SuffixId) {
        let byte = match symbol {
            Symbol::Byte(byte) => byte,
            Symbol::Token(stop) if speller.shared.vocabulary.is_stop(stop) => {
                return (stop, SuffixId::default());
            }
            Symbol::Token(token) => return (token, next),
        };
        let later = || std::iter::successors(Some(next), |&id| Some(self.get(id)?.next));
        let bytes = later().map_while(|id| match self.get(id)?.symbol {
            Symbol::Byte(byte) => Some(byte),
            Symbol::Token(_) => None,
        });
        let (mut rests, mut used) = (later(), 0);
        let options =
            speller.prefixes([byte].into_iter().chain(bytes)).filter_map(|(len, token)| {
                Some((token, rests.nth(len - 1 - std::mem::replace(&mut used, len))?))
            });
        // Of equals the longest token wins, as in most tokenizers.
        let best = options.max_by_key(|option| std::cmp::Reverse(self.len(option.1)));
        best.unwrap_or_else(|| (speller.last_resort(byte).1, next))
    }
}
