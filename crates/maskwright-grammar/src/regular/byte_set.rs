//! Sets of bytes.

use std::ops::{BitAnd, BitOr, Not, RangeInclusive};

/// A set of bytes, one bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ByteSet(pub [u64; 4]);

/// The bytes that texts may use.
pub type Alphabet = ByteSet;

impl ByteSet {
    pub const NONE: Self = Self([0; 4]);
    pub const ALL: Self = Self([u64::MAX; 4]);
    pub const ASCII: Self = Self([u64::MAX, u64::MAX, 0, 0]);

    pub fn range(range: RangeInclusive<u8>) -> Self {
        let below = |end: u32, word: u32| {
            u64::MAX.checked_shr((64 * (word + 1)).saturating_sub(end)).unwrap_or(0)
        };
        let (start, end) = (u32::from(*range.start()), u32::from(*range.end()) + 1);
        Self([0, 1, 2, 3].map(|word| below(end, word) & !below(start, word)))
    }

    #[inline]
    pub fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte >> 6)] |= 1 << (byte & 63);
    }

    #[inline]
    pub fn remove(&mut self, byte: u8) {
        self.0[usize::from(byte >> 6)] &= !(1 << (byte & 63));
    }

    #[inline]
    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte >> 6)] >> (byte & 63) & 1 == 1
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    /// The smallest byte.
    #[inline]
    pub fn first(&self) -> Option<u8> {
        let word = self.0.iter().position(|&word| word != 0)?;
        Some((word as u32 * 64 + self.0[word].trailing_zeros()) as u8)
    }

    /// The smallest byte above `byte`.
    #[inline]
    pub fn first_after(mut self, byte: u8) -> Option<u8> {
        let word = usize::from(byte >> 6);
        self.0[word] &= !1 << (byte & 63);
        let word = (word..4).find(|&word| self.0[word] != 0)?;
        Some((word as u32 * 64 + self.0[word].trailing_zeros()) as u8)
    }

    /// Removes the smallest byte.
    #[inline]
    pub fn pop(&mut self) -> Option<u8> {
        let byte = self.first()?;
        self.remove(byte);
        Some(byte)
    }

    /// The bytes in ascending order.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = u8> {
        std::iter::from_fn(move || self.pop())
    }
}

impl FromIterator<u8> for ByteSet {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> Self {
        let mut set = Self::NONE;
        bytes.into_iter().for_each(|byte| set.insert(byte));
        set
    }
}

impl BitAnd for ByteSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl BitOr for ByteSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl Not for ByteSet {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}
