//! Walks a sorted span of literals as if it were a trie.

use maskwright_grammar::regular::ByteSet;

use super::{Literal, Program, Span};

impl Program {
    /// Of sorted `literals` that share their first `depth` bytes, those that end there, and the rest.
    #[inline]
    pub fn split_ended(&self, literals: Span, depth: u32) -> (Span, Span) {
        let ended = self.literals[literals.range()]
            .iter()
            .take_while(|literal| literal.bytes.end - literal.bytes.start == depth)
            .count();
        let middle = literals.start + ended as u32;
        (Span { end: middle, ..literals }, Span { start: middle, ..literals })
    }

    /// The byte at `depth` of a literal that is longer than that.
    #[inline]
    pub fn byte_of(&self, literal: u32, depth: u32) -> u8 {
        self.bytes[(self.literals[literal as usize].bytes.start + depth) as usize]
    }

    /// Takes out of `literals`, none of which has ended, those that go on with the smallest of `bytes`
    /// that any does, and all before them.
    #[inline(always)]
    pub fn pop_branch(
        &self,
        literals: &mut Span,
        depth: u32,
        bytes: &ByteSet,
    ) -> Option<(u8, Span)> {
        while !literals.is_empty() {
            let (byte, last) =
                (self.byte_of(literals.start, depth), self.byte_of(literals.end - 1, depth));
            if bytes.contains(byte) {
                let end = if last == byte {
                    literals.end
                } else {
                    self.first_past(*literals, depth, byte)
                };
                return Some((
                    byte,
                    Span { start: std::mem::replace(&mut literals.start, end), end },
                ));
            }
            if last == byte {
                break;
            }
            let wanted = bytes.first_after(byte).filter(|&wanted| wanted <= last)?;
            literals.start = self.first_past(*literals, depth, wanted - 1);
        }
        None
    }

    /// Those of `bytes` with which `literals` go on.
    pub fn next_bytes(&self, literals: Span, depth: u32, bytes: &ByteSet) -> ByteSet {
        let mut longer = self.split_ended(literals, depth).1;
        let branches = std::iter::from_fn(|| self.pop_branch(&mut longer, depth, bytes));
        branches.map(|branch| branch.0).collect()
    }

    /// Those of sorted `literals`, which share their first `depth` bytes, that go on with `byte`.
    #[inline]
    pub fn narrow(&self, literals: Span, depth: u32, byte: u8) -> Span {
        if literals.end - literals.start <= 1 {
            let goes_on = !literals.is_empty()
                && self.bytes_of(&self.literals[literals.start as usize]).get(depth as usize)
                    == Some(&byte);
            return if goes_on { literals } else { Span::default() };
        }
        let mut rest = self.split_ended(literals, depth).1;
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

    /// Narrows `literals` by `bytes` until one of them has ended, and says how many bytes that took.
    #[inline]
    pub fn narrow_until_ended(
        &self,
        mut literals: Span,
        depth: u32,
        bytes: &[u8],
    ) -> (Span, usize) {
        for (read, &byte) in bytes.iter().enumerate() {
            let rest = match &self.literals[literals.range()] {
                [] => return (literals, read),
                [first, ..] => &self.bytes_of(first)[depth as usize + read..],
            };
            if rest.is_empty() || literals.range().len() == 1 {
                let goes_on = rest.iter().zip(&bytes[read..]).all(|(a, b)| a == b);
                let read = bytes.len().min(read + rest.len());
                return (if goes_on { literals } else { Span::default() }, read);
            }
            literals = self.narrow(literals, depth + read as u32, byte);
        }
        (literals, bytes.len())
    }

    /// The first of `literals` that goes on with a byte above `byte`.
    fn first_past(&self, literals: Span, depth: u32, byte: u8) -> u32 {
        let before = |literal: &Literal| self.bytes[(literal.bytes.start + depth) as usize] <= byte;
        literals.start + self.literals[literals.range()].partition_point(before) as u32
    }
}
