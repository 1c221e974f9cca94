//! Decisions read from bytes, so that a property test can shrink them and a fuzzer can mutate them.

/// A source of decisions. Once its bytes run out it always answers 0, the simplest choice.
#[derive(Clone, Debug)]
pub struct Dice(std::vec::IntoIter<u8>);

impl Dice {
    /// Decides by `bytes`.
    pub fn new(bytes: &[u8]) -> Self {
        Self(Vec::from(bytes).into_iter())
    }

    /// Dice with `length` pseudo-random bytes, for bulk that is not worth shrinking.
    pub fn spawn(&mut self, length: usize) -> Self {
        let mut state = self.below(1 << 16) as u64;
        let mut next = || {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (state >> 56) as u8
        };
        Self((0..length).map(|_| next()).collect::<Vec<_>>().into_iter())
    }

    /// A number from 0 to just under `bound`, which is at most 65,536.
    pub fn below(&mut self, bound: usize) -> usize {
        let mut byte = || usize::from(self.0.next().unwrap_or(0));
        (if bound > 256 { byte() + 256 * byte() } else { byte() }) % bound
    }

    /// True once in `odds` times.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    /// One of `options`.
    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// From `least` to `most` results of `make`.
    pub fn several<T>(
        &mut self,
        least: usize,
        most: usize,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..least + self.below(most - least + 1)).map(|_| make(self)).collect()
    }
}
