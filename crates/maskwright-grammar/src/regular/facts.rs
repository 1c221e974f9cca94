//! What is known of a term from its operands alone, without deriving it.
//!
//! For a pattern with no intersection or difference these facts answer nearly every question about
//! lengths by arithmetic. With those operators they are bounds, and a search has the last word.

use super::{ByteSet, Window};

/// Stands for "no bound" among counts, and is where their sums saturate.
pub(super) const UNBOUNDED: u32 = u32::MAX;

/// Consecutive lengths, in characters, of which something is known to hold. There may be others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub low: u32,
    pub high: u32,
}

impl Run {
    pub const NONE: Self = Self { low: UNBOUNDED, high: 0 };

    pub fn only(length: u32) -> Self {
        Self { low: length, high: length }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    #[inline]
    pub fn meets(self, window: Window) -> bool {
        !self.and(Self { low: window.min, high: window.max }).is_empty()
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn then(self, tail: Self) -> Self {
        if self.is_empty() || tail.is_empty() {
            return Self::NONE;
        }
        Self { low: self.low.saturating_add(tail.low), high: self.high.saturating_add(tail.high) }
    }

    /// Both runs if they touch, or else the one that reaches further.
    fn or(self, other: Self) -> Self {
        let (near, far) = if self.high <= other.high { (self, other) } else { (other, self) };
        match near {
            _ if far.is_empty() => near,
            _ if near.is_empty() || near.high.saturating_add(1) < far.low => far,
            _ => Self { low: near.low.min(far.low), high: far.high },
        }
    }

    fn repeat(self, min: u32, max: u32) -> Self {
        if self.is_empty() {
            return if min == 0 { Self::only(0) } else { Self::NONE };
        }
        // The lengths of `k` rounds touch those of `k + 1` once `k * (high - low) >= low - 1`.
        let (fewest, most) = match (self.low.saturating_sub(1), self.high - self.low) {
            (0, _) => (min, max),
            (_, 0) => (min, min),
            (gap, spread) => (gap.div_ceil(spread).clamp(min, max), max),
        };
        Self { low: self.low.saturating_mul(fewest), high: self.high.saturating_mul(most) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Facts {
    pub nullable: bool,
    /// Whether the term holds no intersection or the like, so that its lower bounds are exact.
    pub is_plain: bool,
    /// No text has a character past ASCII.
    pub is_ascii: bool,
    /// No text starts otherwise: with another ASCII character, or another lead byte in UTF-8.
    pub first: ByteSet,
    /// No text is spelled in fewer bytes.
    pub shortest: u32,
    /// No text has fewer characters, or more.
    pub fewest: u32,
    pub most: u32,
    /// The length of some text, as short as is known. If `None`, there may be no text at all.
    pub enough: Option<u32>,
    /// Each of these is the length of some text.
    pub lengths: Run,
    /// Each of these is the length of some text of digits alone.
    pub some_digits: Run,
    /// Every text of this many digits matches.
    pub all_digits: Run,
}

impl Facts {
    pub const NOTHING: Self = Self {
        nullable: false,
        is_plain: true,
        is_ascii: true,
        first: ByteSet::NONE,
        shortest: UNBOUNDED,
        fewest: UNBOUNDED,
        most: 0,
        enough: None,
        lengths: Run::NONE,
        some_digits: Run::NONE,
        all_digits: Run::NONE,
    };

    /// The facts of the empty text.
    pub fn empty() -> Self {
        let zero = Run::only(0);
        Self { nullable: true, some_digits: zero, all_digits: zero, ..Self::of_length(0, 0) }
    }

    /// The facts of some texts of one length, of which the shortest has this many bytes.
    pub fn of_length(length: u32, shortest: u32) -> Self {
        let (enough, lengths) = (Some(length), Run::only(length));
        Self { shortest, fewest: length, most: length, enough, lengths, ..Self::NOTHING }
    }

    /// The facts of a concatenation.
    pub fn then(&self, tail: &Self) -> Self {
        Self {
            nullable: self.nullable && tail.nullable,
            is_plain: self.is_plain && tail.is_plain,
            is_ascii: self.is_ascii && tail.is_ascii,
            first: if self.nullable { self.first | tail.first } else { self.first },
            shortest: self.shortest.saturating_add(tail.shortest),
            fewest: self.fewest.saturating_add(tail.fewest),
            most: self.most.saturating_add(tail.most),
            enough: self.enough.zip(tail.enough).map(|(head, tail)| head.saturating_add(tail)),
            lengths: self.lengths.then(tail.lengths),
            some_digits: self.some_digits.then(tail.some_digits),
            all_digits: self.all_digits.then(tail.all_digits),
        }
    }

    /// The facts of a union.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            nullable: self.nullable || other.nullable,
            is_plain: self.is_plain && other.is_plain,
            is_ascii: self.is_ascii && other.is_ascii,
            first: self.first | other.first,
            shortest: self.shortest.min(other.shortest),
            fewest: self.fewest.min(other.fewest),
            most: self.most.max(other.most),
            enough: self.enough.into_iter().chain(other.enough).min(),
            lengths: self.lengths.or(other.lengths),
            some_digits: self.some_digits.or(other.some_digits),
            all_digits: self.all_digits.or(other.all_digits),
        }
    }

    /// The facts of from `min` to `max` rounds. `min` is 0 if one round may be empty.
    pub fn repeat(&self, min: u32, max: u32) -> Self {
        Self {
            nullable: min == 0,
            shortest: self.shortest.saturating_mul(min),
            fewest: self.fewest.saturating_mul(min),
            most: self.most.saturating_mul(max),
            enough: if min == 0 { Some(0) } else { self.enough.map(|it| it.saturating_mul(min)) },
            lengths: self.lengths.repeat(min, max),
            some_digits: self.some_digits.repeat(min, max),
            all_digits: self.all_digits.repeat(min, max),
            ..*self
        }
    }

    /// The facts of an intersection. If one side has some text of `k` digits and the other has
    /// all of them, they have a text in common. That is how a range and a `multipleOf` meet.
    pub fn and(&self, other: &Self) -> Self {
        let some_digits =
            self.some_digits.and(other.all_digits).or(other.some_digits.and(self.all_digits));
        Self {
            first: self.first & other.first,
            shortest: self.shortest.max(other.shortest),
            fewest: self.fewest.max(other.fewest),
            most: self.most.min(other.most),
            all_digits: self.all_digits.and(other.all_digits),
            ..*self
        }
        .known_by(self.nullable && other.nullable, some_digits)
    }

    /// The facts of the texts of `self` that are not texts of `other`.
    pub fn minus(&self, other: &Self) -> Self {
        let nullable = self.nullable && !other.nullable;
        Self { all_digits: Run::NONE, ..*self }.known_by(nullable, Run::NONE)
    }

    /// The facts of the texts whose digits bring `remainder` to zero, if all digits can be spelled.
    pub fn remainder(modulus: u64, remainder: u64, first: ByteSet, has_digits: bool) -> Self {
        // After `k` more digits the number is `remainder * 10^k + x`, for any `x` below `10^k`.
        let (modulus, mut shifted) = (u128::from(modulus), u128::from(remainder));
        let mut fewest = 0;
        while shifted != 0 && modulus - shifted >= 10u128.pow(fewest) {
            (shifted, fewest) = (shifted * 10 % modulus, fewest + 1);
        }
        // Zeros may always follow.
        let some_digits = if has_digits { Run { low: fewest, high: UNBOUNDED } } else { Run::NONE };
        Self { first, is_ascii: false, shortest: fewest, fewest, most: UNBOUNDED, ..Self::NOTHING }
            .known_by(remainder == 0, some_digits)
    }

    /// The facts of the rests of some spans, of which the shortest has `fewest` characters.
    pub fn of_spans(first: ByteSet, fewest: u32) -> Self {
        let (nullable, facts) = (fewest == 0, Self::of_length(fewest, fewest));
        Self { nullable, is_plain: false, is_ascii: false, first, most: UNBOUNDED, ..facts }
    }

    /// The same bounds, for a term of whose texts only these are certain.
    fn known_by(self, nullable: bool, some_digits: Run) -> Self {
        let empty = if nullable { Run::only(0) } else { Run::NONE };
        let lengths = some_digits.or(empty);
        Self {
            nullable,
            is_plain: false,
            shortest: self.shortest.max(u32::from(!nullable)),
            fewest: self.fewest.max(u32::from(!nullable)),
            enough: if nullable { Some(0) } else { (!lengths.is_empty()).then_some(lengths.low) },
            lengths,
            some_digits: lengths,
            ..self
        }
    }

    /// Without the facts that would grow for ever on the way round a loop.
    pub fn in_loop(self) -> Self {
        let none = Run::NONE;
        Self { most: UNBOUNDED, lengths: none, some_digits: none, all_digits: none, ..self }
    }
}
