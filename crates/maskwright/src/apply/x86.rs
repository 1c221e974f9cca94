//! The kernels for x86-64. Each `try_` function does nothing, and returns false, on a processor
//! that lacks its instructions.

use std::arch::x86_64::*;
use std::mem::transmute_copy;

use super::{Block, Logit, walk};

pub(super) fn try_avx512<T: Logit>(logits: &mut [T], row: &[u32]) -> bool {
    let present =
        has_avx2() && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
    if present {
        // SAFETY: the processor has the features.
        unsafe { avx512(logits, row) };
    }
    present
}

pub(super) fn try_avx2<T: Logit>(logits: &mut [T], row: &[u32]) -> bool {
    let present = has_avx2();
    if present {
        // SAFETY: the processor has the features.
        unsafe { avx2(logits, row) };
    }
    present
}

pub(super) fn try_stream(logits: &[f32], masked: &mut [f32], row: &[u32]) -> bool {
    let present = has_avx2();
    if present {
        // SAFETY: the processor has the features.
        unsafe { stream(logits, masked, row) };
    }
    present
}

fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")
}

#[inline]
#[target_feature(enable = "avx2")]
fn restrictive(words: &[u32; 32]) -> u32 {
    // SAFETY: the sizes are the same, and any bytes are a vector.
    let vectors: [__m256i; 4] = unsafe { transmute_copy(words) };
    let mut full = 0;
    for (index, vector) in vectors.into_iter().enumerate() {
        let lanes = _mm256_castsi256_ps(_mm256_cmpeq_epi32(vector, _mm256_set1_epi32(-1)));
        full |= (_mm256_movemask_ps(lanes) as u32) << (8 * index);
    }
    !full
}

#[target_feature(enable = "avx512f,avx512bw,popcnt")]
fn avx512<T: Logit>(logits: &mut [T], row: &[u32]) {
    // SAFETY: a block is at least 64 initialized bytes, and any bytes are a vector.
    let masked: __m512i = unsafe { transmute_copy(&[T::MASKED; 32]) };
    let restrictive = |words: &[u32; 32]| restrictive(words);
    walk(logits, row, restrictive, |block: &mut Block<T>, word| {
        let first = block.as_mut_ptr();
        // SAFETY: the block is one vector of 16-bit lanes, or two of 32-bit lanes, and these stores
        // need no alignment.
        unsafe {
            if size_of::<T>() == 2 {
                _mm512_mask_storeu_epi16(first.cast(), !word, masked);
            } else {
                _mm512_mask_storeu_epi32(first.cast(), !word as u16, masked);
                _mm512_mask_storeu_epi32(first.add(16).cast(), (!word >> 16) as u16, masked);
            }
        }
    });
}

/// Blends whole vectors, because AVX2's masked stores are slow on AMD and have no 16-bit form.
#[target_feature(enable = "avx2,popcnt")]
fn avx2<T: Logit>(logits: &mut [T], row: &[u32]) {
    // SAFETY: both arrays are at least 32 initialized bytes, and any bytes are a vector.
    let (masked, short_bits): (__m256i, __m256i) = unsafe {
        let bits: [u16; 16] = std::array::from_fn(|lane| 1 << lane);
        (transmute_copy(&[T::MASKED; 32]), transmute_copy(&bits))
    };
    let long_bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    let lanes = size_of::<__m256i>() / size_of::<T>();
    let restrictive = |words: &[u32; 32]| restrictive(words);
    walk(logits, row, restrictive, |block: &mut Block<T>, word| {
        for (index, part) in block.chunks_exact_mut(lanes).enumerate() {
            let bits = word >> (index * lanes);
            let allowed = if size_of::<T>() == 2 {
                let own = _mm256_and_si256(_mm256_set1_epi16(bits as i16), short_bits);
                _mm256_cmpeq_epi16(own, short_bits)
            } else {
                let own = _mm256_and_si256(_mm256_set1_epi32(bits as i32), long_bits);
                _mm256_cmpeq_epi32(own, long_bits)
            };
            let part = part.as_mut_ptr().cast();
            // SAFETY: the part is exactly one vector long, and these accesses need no alignment.
            unsafe {
                let blended = _mm256_blendv_epi8(masked, _mm256_loadu_si256(part), allowed);
                _mm256_storeu_si256(part, blended);
            }
        }
    });
}

/// Copies and masks with stores that go past the caches. Those take whole, aligned lines, so the
/// blocks start where `masked` reaches one, which may be in the middle of a word of `row`.
#[target_feature(enable = "avx2")]
fn stream(logits: &[f32], masked: &mut [f32], row: &[u32]) {
    let word = |index: usize| u64::from(row.get(index).copied().unwrap_or(0));
    let start = (masked.as_ptr().addr().wrapping_neg() % 64 / size_of::<f32>()).min(masked.len());
    let end = masked.len() - (masked.len() - start) % 32;
    for at in (0..start).chain(end..masked.len()) {
        masked[at] =
            if word(at / 32) >> (at % 32) & 1 == 1 { logits[at] } else { f32::NEG_INFINITY };
    }
    // Each lane moves its own bit to the sign, which is what a blend looks at.
    let shifts = [0, 8, 16, 24].map(|part| {
        _mm256_sub_epi32(_mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24), _mm256_set1_epi32(part))
    });
    let forbidden = _mm256_set1_ps(f32::NEG_INFINITY);
    let (sources, _) = logits[start..end].as_chunks::<32>();
    let (targets, _) = masked[start..end].as_chunks_mut::<32>();
    let mut low = word(0);
    for (index, (source, target)) in sources.iter().zip(targets).enumerate() {
        let high = word(index + 1);
        let bits = ((std::mem::replace(&mut low, high) | high << 32) >> start) as i32;
        let (source, target) = (source.as_ptr(), target.as_mut_ptr());
        // SAFETY: both blocks are four vectors long, and the target's are aligned.
        unsafe {
            if bits == 0 {
                (0..4).for_each(|part| _mm256_stream_ps(target.add(8 * part), forbidden));
                continue;
            }
            // The processor's own prefetcher stops at the end of each page.
            _mm_prefetch::<_MM_HINT_T0>(source.wrapping_add(1024).cast());
            _mm_prefetch::<_MM_HINT_T0>(source.wrapping_add(1024 + 16).cast());
            for (part, &shifts) in shifts.iter().enumerate() {
                let allowed =
                    _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_set1_epi32(bits), shifts));
                let read = _mm256_loadu_ps(source.add(8 * part));
                _mm256_stream_ps(target.add(8 * part), _mm256_blendv_ps(forbidden, read, allowed));
            }
        }
    }
    _mm_sfence();
}
