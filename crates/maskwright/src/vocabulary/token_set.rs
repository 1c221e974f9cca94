//! Sets of tokens, as bitmask rows or as lists.

use std::sync::Arc;

use super::TokenId;
use super::row::{self, has_bit, set_bit};

/// Setting one listed token's bit takes about as long as adding this many words of a row.
const WORDS_PER_LISTED_TOKEN: usize = 8;

#[derive(Clone, Debug)]
pub(crate) enum TokenSet {
    Listed(Vec<TokenId>),
    Dense(Vec<u32>),
    /// A row that other sets hold too.
    Shared(Arc<Row>),
}

#[derive(Debug)]
pub(crate) struct Row(pub Vec<u32>);

impl Row {
    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

impl Default for TokenSet {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl TokenSet {
    /// An empty set, in the form that suits `count` tokens.
    pub fn with_room(count: usize, words: usize) -> Self {
        match count * WORDS_PER_LISTED_TOKEN <= words {
            true => Self::Listed(Vec::with_capacity(count)),
            false => Self::Dense(vec![0; words]),
        }
    }

    /// Adds `tokens`, and becomes a row of `words` words when that is the quicker form.
    #[inline(always)]
    pub fn extend(&mut self, tokens: impl ExactSizeIterator<Item = TokenId>, words: usize) {
        match self {
            Self::Listed(list) if (list.len() + tokens.len()) * WORDS_PER_LISTED_TOKEN <= words => {
                list.extend(tokens)
            }
            _ => {
                let row = self.make_dense(words);
                tokens.for_each(|token| set_bit(row, token));
            }
        }
    }

    pub fn unite(&mut self, other: &Self, words: usize) {
        match other {
            Self::Listed(list) => self.extend(list.iter().copied(), words),
            _ => other.add_to(self.make_dense(words)),
        }
    }

    #[inline]
    pub fn make_dense(&mut self, words: usize) -> &mut [u32] {
        if !matches!(self, Self::Dense(_)) {
            let mut row = vec![0; words];
            self.add_to(&mut row);
            *self = Self::Dense(row);
        }
        match self {
            Self::Dense(row) => row,
            _ => unreachable!("it was made dense above"),
        }
    }

    /// The set as a list and a row, one of which is empty.
    #[inline]
    pub fn parts(&self) -> (&[TokenId], &[u32]) {
        match self {
            Self::Listed(list) => (list, &[]),
            Self::Dense(row) => (&[], row),
            Self::Shared(row) => (&[], &row.0),
        }
    }

    #[inline]
    pub fn add_to(&self, row: &mut [u32]) {
        match self.parts() {
            (list, []) => row::add_tokens(row, list),
            (_, bits) => row::add_row(row, bits),
        }
    }

    /// Adds the tokens of the row `other` that this lacks, and removes those that it has.
    pub fn flip(&mut self, other: &[u32]) {
        row::flip_row(self.make_dense(other.len()), other);
    }

    pub fn contains(&self, token: TokenId) -> bool {
        match self.parts() {
            (list, []) => list.contains(&token),
            (_, row) => has_bit(row, token),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = TokenId> {
        let (list, row) = self.parts();
        let ids = (0..)
            .step_by(32)
            .zip(row)
            .filter(|(_, word)| **word != 0)
            .flat_map(|(first, _)| first..first + 32);
        list.iter().copied().chain(ids.map(TokenId).filter(move |&token| has_bit(row, token)))
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Listed(list) => list.capacity() * size_of::<TokenId>(),
            _ => size_of_val(self.parts().1),
        }
    }
}

/// Sorts `tokens` and drops repeats. Many are sorted by setting their bits in a row of `words` words.
pub(crate) fn sort_tokens(tokens: &mut Vec<TokenId>, words: usize) {
    if tokens.len() * WORDS_PER_LISTED_TOKEN <= words {
        tokens.sort_unstable();
        tokens.dedup();
    } else {
        let mut set = TokenSet::Listed(std::mem::take(tokens));
        set.make_dense(words);
        tokens.extend(set.iter());
    }
}
