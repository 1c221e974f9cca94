//! The few longest tokens, which alone can tell states apart that differ in a distant count.

use std::cmp::Reverse;

use super::{Entry, TokenId, Trie};

/// One token in this many is long, at most.
const RARITY: usize = 32;

#[derive(Debug)]
pub(crate) struct LongTokens {
    /// They are those with more bytes than this, which is at least one.
    pub threshold: u32,
    pub trie: Trie,
    longest_first: Vec<Entry>,
}

impl LongTokens {
    pub(super) fn new<'a>(sorted: &[Entry], text: impl Fn(Entry) -> &'a [u8]) -> Self {
        let mut longest_first = sorted.to_vec();
        longest_first.sort_by_key(|entry| Reverse(entry.len));
        let threshold = longest_first.get(sorted.len() / RARITY).map_or(1, |entry| entry.len);
        let long = || sorted.iter().copied().filter(|entry| entry.len > threshold);
        let longest_first = longest_first[..long().count()].to_vec();
        Self { threshold, trie: Trie::from_sorted(long().collect(), text), longest_first }
    }

    /// The tokens with more than `length` bytes, which is not below the threshold.
    pub fn longer_than(&self, length: u32) -> impl Iterator<Item = TokenId> {
        self.longest_first.iter().take_while(move |it| it.len > length).map(|entry| entry.token)
    }
}
