//! Walks a sorted span of words as if it were a trie.

use maskwright_grammar::regular::ByteSet;

use super::{Program, Span, Word};

impl Program {
    /// Of sorted `words` that share their first `depth` bytes, those that end there, and the rest.
    #[inline]
    pub fn split_ended(&self, words: Span, depth: u32) -> (Span, Span) {
        let ended = self.words[words.range()]
            .iter()
            .take_while(|word| word.text.end - word.text.start == depth)
            .count();
        let middle = words.start + ended as u32;
        (Span { end: middle, ..words }, Span { start: middle, ..words })
    }

    /// The byte at `depth` of a word that is longer than that.
    #[inline]
    pub fn byte_of(&self, word: u32, depth: u32) -> u8 {
        self.bytes[(self.words[word as usize].text.start + depth) as usize]
    }

    /// Takes out of `words`, none of which has ended, those that go on with the smallest of `bytes`
    /// that any does, and all before them.
    #[inline(always)]
    pub fn pop_branch(&self, words: &mut Span, depth: u32, bytes: &ByteSet) -> Option<(u8, Span)> {
        while !words.is_empty() {
            let (byte, last) =
                (self.byte_of(words.start, depth), self.byte_of(words.end - 1, depth));
            if bytes.contains(byte) {
                let end =
                    if last == byte { words.end } else { self.first_past(*words, depth, byte) };
                return Some((byte, Span { start: std::mem::replace(&mut words.start, end), end }));
            }
            if last == byte {
                break;
            }
            let wanted = bytes.first_after(byte).filter(|&wanted| wanted <= last)?;
            words.start = self.first_past(*words, depth, wanted - 1);
        }
        None
    }

    /// Those of `bytes` with which `words` go on.
    pub fn next_bytes(&self, words: Span, depth: u32, bytes: &ByteSet) -> ByteSet {
        let mut longer = self.split_ended(words, depth).1;
        let branches = std::iter::from_fn(|| self.pop_branch(&mut longer, depth, bytes));
        branches.map(|branch| branch.0).collect()
    }

    /// Those of sorted `words`, which share their first `depth` bytes, that go on with `byte`.
    #[inline]
    pub fn narrow(&self, words: Span, depth: u32, byte: u8) -> Span {
        if words.end - words.start <= 1 {
            let goes_on = !words.is_empty()
                && self.spelling(&self.words[words.start as usize]).get(depth as usize)
                    == Some(&byte);
            return if goes_on { words } else { Span::default() };
        }
        let mut rest = self.split_ended(words, depth).1;
        if !rest.is_empty() && self.byte_of(rest.start, depth) < byte {
            rest.start = self.first_past(rest, depth, byte - 1);
        }
        if rest.is_empty() || self.byte_of(rest.start, depth) != byte {
            return Span::default();
        }
        if self.byte_of(rest.end - 1, depth) != byte {
            rest.end = self.first_past(rest, depth, byte);
        }
        rest
    }

    /// Narrows `words` by `bytes` until one of them has ended, and says how many bytes that took.
    #[inline]
    pub fn narrow_until_ended(&self, mut words: Span, depth: u32, bytes: &[u8]) -> (Span, usize) {
        for (read, &byte) in bytes.iter().enumerate() {
            let rest = match &self.words[words.range()] {
                [] => return (words, read),
                [first, ..] => &self.spelling(first)[depth as usize + read..],
            };
            if rest.is_empty() || words.range().len() == 1 {
                let goes_on = rest.iter().zip(&bytes[read..]).all(|(a, b)| a == b);
                let read = bytes.len().min(read + rest.len());
                return (if goes_on { words } else { Span::default() }, read);
            }
            words = self.narrow(words, depth + read as u32, byte);
        }
        (words, bytes.len())
    }

    /// The first of `words` that goes on with a byte above `byte`.
    fn first_past(&self, words: Span, depth: u32, byte: u8) -> u32 {
        let before = |word: &Word| self.bytes[(word.text.start + depth) as usize] <= byte;
        words.start + self.words[words.range()].partition_point(before) as u32
    }
}
