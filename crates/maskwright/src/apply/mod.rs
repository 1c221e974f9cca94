//! Applies a bitmask row to logits: forbidden tokens get negative infinity.
//!
//! Real masks are nearly all ones (inside a string) or nearly all zeros (everywhere else). So every
//! kernel leaves the logits of an all-allowed word unread, and fills those of an all-masked one
//! without reading them. Kernels differ only in how they find the other words and write them.

#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

/// The logits that one word of a bitmask governs.
type Block<T> = [T; 32];

/// The bits of an IEEE 754 half-precision number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Float16(pub u16);

/// The bits of a bfloat16 number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct BFloat16(pub u16);

/// A number format that [`apply_bitmask`] can write: `f32`, [`Float16`] or [`BFloat16`].
pub trait Logit: sealed::Bits {}

mod sealed {
    /// Two or four bytes, any pattern of which is a value. The vector kernels rely on this.
    pub trait Bits: Copy {
        /// Negative infinity.
        const MASKED: Self;
    }
}

impl sealed::Bits for f32 {
    const MASKED: Self = Self::NEG_INFINITY;
}
impl sealed::Bits for Float16 {
    const MASKED: Self = Self(0xfc00);
}
impl sealed::Bits for BFloat16 {
    const MASKED: Self = Self(0xff80);
}
impl Logit for f32 {}
impl Logit for Float16 {}
impl Logit for BFloat16 {}

/// Sets each logit whose bit in `row` is clear, or lies past its end, to negative infinity.
///
/// ```
/// let mut logits = [0.5_f32, 1.5, 2.5];
/// maskwright::apply_bitmask(&mut logits, &[0b101]);
/// assert_eq!(logits, [0.5, f32::NEG_INFINITY, 2.5]);
/// ```
pub fn apply_bitmask<T: Logit>(logits: &mut [T], row: &[u32]) {
    #[cfg(target_arch = "x86_64")]
    if x86::try_avx512(logits, row) || x86::try_avx2(logits, row) {
        return;
    }
    portable(logits, row);
}

/// Writes to `masked`, which is as long as `logits`, what [`apply_bitmask`] would make of those.
#[doc(hidden)]
pub fn copy_masked<T: Logit>(logits: &[T], masked: &mut [T], row: &[u32]) {
    // A stretch is masked while its copy is still in the first-level cache.
    const WORDS: usize = 128;
    assert_eq!(logits.len(), masked.len());
    let mut words = row.chunks(WORDS);
    for (logits, masked) in logits.chunks(32 * WORDS).zip(masked.chunks_mut(32 * WORDS)) {
        let words = words.next().unwrap_or_default();
        if words.iter().any(|&word| word != 0) {
            masked.copy_from_slice(logits);
        }
        apply_bitmask(masked, words);
    }
}

/// [`copy_masked`] for one row of a batch that is too large to stay in the caches.
///
/// An ordinary store first fetches the line that it overwrites. Not doing so saves a third of the time.
#[doc(hidden)]
pub fn stream_masked(logits: &[f32], masked: &mut [f32], row: &[u32]) {
    assert_eq!(logits.len(), masked.len());
    #[cfg(target_arch = "x86_64")]
    if x86::try_stream(logits, masked, row) {
        return;
    }
    copy_masked(logits, masked, row);
}

/// [`apply_bitmask`] for `length` logits that lie `stride` bytes apart.
///
/// # Safety
///
/// Each of those places must hold an aligned `T` that nothing else uses during the call.
#[doc(hidden)]
pub unsafe fn apply_bitmask_strided<T: Logit>(
    first: *mut T,
    length: usize,
    stride: isize,
    row: &[u32],
) {
    if length > 0 && stride == size_of::<T>() as isize {
        // SAFETY: the places that the caller vouches for are adjacent, so they form a slice.
        return apply_bitmask(unsafe { std::slice::from_raw_parts_mut(first, length) }, row);
    }
    for start in (0..length).step_by(32) {
        let present = u32::MAX >> (start + 32).saturating_sub(length);
        for bit in set_bits(!row.get(start / 32).unwrap_or(&0) & present) {
            // SAFETY: `present` keeps the index below `length`.
            unsafe { first.byte_offset((start + bit) as isize * stride).write(T::MASKED) };
        }
    }
}

fn set_bits(mut word: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

/// The kernel for any processor: the compiler turns its selection into baseline vector code.
fn portable<T: Logit>(logits: &mut [T], row: &[u32]) {
    walk(logits, row, |words| restrictive(words), |block, word| mask_each(block, word));
}

/// One bit for each of up to 32 words, set if that word forbids anything.
#[inline(always)]
fn restrictive(words: &[u32]) -> u32 {
    words.iter().enumerate().fold(0, |all, (at, &word)| all | u32::from(word != u32::MAX) << at)
}

#[inline(always)]
fn mask_each<T: Logit>(logits: &mut [T], word: u32) {
    for (bit, logit) in logits.iter_mut().enumerate() {
        *logit = if word & (1 << bit) == 0 { T::MASKED } else { *logit };
    }
}

/// What all kernels share, around their own [`restrictive`] and [`mask_each`] for 32 at a time.
/// It is inlined so that it uses each one's instruction set.
#[inline(always)]
fn walk<T: Logit>(
    logits: &mut [T],
    row: &[u32],
    restrictive_32: impl Fn(&[u32; 32]) -> u32,
    mask_32: impl Fn(&mut Block<T>, u32),
) {
    let (covered, beyond) = logits.split_at_mut(logits.len().min(row.len().saturating_mul(32)));
    beyond.fill(T::MASKED);
    let (blocks, tail) = covered.as_chunks_mut::<32>();
    if let Some(&word) = row.get(blocks.len()) {
        mask_each(tail, word);
    }
    let row = &row[..blocks.len()];
    for (blocks, words) in blocks.chunks_mut(32).zip(row.chunks(32)) {
        // Listing the words that need work replaces a branch for each, which would often be
        // mispredicted, with one loop.
        for at in set_bits(words.try_into().map_or_else(|_| restrictive(words), &restrictive_32)) {
            let (block, forbidden) = (&mut blocks[at], !words[at]);
            if forbidden == u32::MAX {
                *block = [T::MASKED; 32];
            } else if forbidden.count_ones() <= 2 {
                // Memory is the bottleneck, and this touches fewer cache lines than vectors would.
                block[forbidden.trailing_zeros() as usize] = T::MASKED;
                block[forbidden.ilog2() as usize] = T::MASKED;
            } else {
                mask_32(block, !forbidden);
            }
        }
    }
}
