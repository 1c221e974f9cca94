//! Turns ranges of a trie's entries into a row of a bitmask, without visiting most of them.
//!
//! The entries are cut into blocks, and for each cut a row holds all the tokens before it. The
//! exclusive or of two such rows is every token between them. So the blocks that are mostly chosen
//! are taken whole, and then only the exceptions within each block are flipped one by one.

use std::ops::Range;

use super::row::{flip_row, set_bit};
use super::{Entry, TokenId};

/// One stored row takes about as long to apply as 1,000 tokens take to flip. So for a vocabulary of
/// 128,000, much smaller blocks would gain nothing.
const BLOCKS: usize = 64;

#[derive(Debug)]
pub(super) struct PrefixRows {
    /// The entries in a block, a multiple of 64.
    block: usize,
    /// Row `i` holds the tokens of the blocks up to and including block `i`.
    rows: Vec<Vec<u32>>,
}

impl PrefixRows {
    pub fn new(entries: &[Entry]) -> Self {
        let block = (entries.len() / BLOCKS + 1).next_multiple_of(64);
        let last = entries.iter().map(|entry| entry.token.0 as usize).max().unwrap_or(0);
        let mut row = vec![0; last / 32 + 1];
        let rows = entries.chunks(block).map(|entries| {
            entries.iter().for_each(|entry| set_bit(&mut row, entry.token));
            row.clone()
        });
        Self { block, rows: rows.collect() }
    }

    /// The tokens of those `entries` that are in `ranges`, which do not overlap.
    pub fn row(
        &self,
        entries: &[Entry],
        ranges: impl Iterator<Item = Range<u32>>,
        words: usize,
    ) -> Vec<u32> {
        let (chosen, mut row) = (bits_in(ranges, entries.len()), vec![0; words]);
        let blocks = chosen.chunks(self.block / 64).zip(entries.chunks(self.block));
        let mut was_taken = false;
        for (index, (chosen, entries)) in blocks.enumerate() {
            let count: u32 = chosen.iter().map(|word| word.count_ones()).sum();
            let is_taken = 2 * count as usize > entries.len();
            if std::mem::replace(&mut was_taken, is_taken) != is_taken && index > 0 {
                flip_row(&mut row, &self.rows[index - 1]);
            }
            for (&word, entries) in chosen.iter().zip(entries.chunks(64)) {
                let all = u64::MAX >> (64 - entries.len());
                let mut exceptions = if is_taken { word ^ all } else { word };
                while exceptions != 0 {
                    let TokenId(token) = entries[exceptions.trailing_zeros() as usize].token;
                    row[token as usize / 32] ^= 1 << (token % 32);
                    exceptions &= exceptions - 1;
                }
            }
        }
        if was_taken {
            flip_row(&mut row, &self.rows[self.rows.len() - 1]);
        }
        row
    }
}

/// A bit for each index up to `len`, set within `ranges`. Only the ends of each range are marked,
/// which needs no branch, and a running exclusive or then fills in what lies between.
fn bits_in(ranges: impl Iterator<Item = Range<u32>>, len: usize) -> Vec<u64> {
    let mut bits = vec![0u64; len / 64 + 1];
    for Range { start, end } in ranges {
        bits[start as usize / 64] ^= 1 << (start % 64);
        bits[end as usize / 64] ^= 1 << (end % 64);
    }
    let mut carry = 0;
    for word in &mut bits {
        *word = [1, 2, 4, 8, 16, 32].iter().fold(*word, |word, shift| word ^ word << shift) ^ carry;
        carry = (*word as i64 >> 63) as u64;
    }
    bits
}
