//! Operations on one row of a bitmask.

use super::TokenId;

#[inline]
pub(crate) fn set_bit(row: &mut [u32], token: TokenId) {
    row[token.0 as usize / 32] |= 1 << (token.0 % 32);
}

#[inline]
pub(crate) fn clear_bit(row: &mut [u32], token: TokenId) {
    row[token.0 as usize / 32] &= !(1 << (token.0 % 32));
}

#[inline]
pub(crate) fn has_bit(row: &[u32], token: TokenId) -> bool {
    row[token.0 as usize / 32] >> (token.0 % 32) & 1 == 1
}

/// Runs `work` compiled for wide vectors and quick shifts, if the processor has them.
#[inline(always)]
fn widely(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor was just found to have the features that `wide` needs.
        return unsafe { wide(work) };
    }
    work();
}

pub(super) fn add_row(row: &mut [u32], bits: &[u32]) {
    widely(
        #[inline(always)]
        || row.iter_mut().zip(bits).for_each(|(word, bits)| *word |= bits),
    );
}

pub(super) fn flip_row(row: &mut [u32], bits: &[u32]) {
    widely(
        #[inline(always)]
        || row.iter_mut().zip(bits).for_each(|(word, bits)| *word ^= bits),
    );
}

#[inline]
pub(super) fn add_tokens(row: &mut [u32], tokens: &[TokenId]) {
    let (groups, rest) = tokens.as_chunks::<8>();
    if !groups.is_empty() {
        widely(
            #[inline(always)]
            || {
                for group in groups {
                    for &token in group {
                        set_bit(row, token);
                    }
                }
            },
        );
    }
    rest.iter().for_each(|&token| set_bit(row, token));
}

/// Makes `row` equal to `bits`, or empty.
///
/// For a row this long the C library uses string instructions. On some AMD processors those clear
/// it at half the speed of vector stores, and at some alignments copy it twenty times slower.
pub(crate) fn reset_row(row: &mut [u32], bits: Option<&[u32]>) {
    let head = row.as_ptr().align_offset(64).min(row.len());
    let (start, rest) = row.split_at_mut(head);
    let (blocks, end) = rest.as_chunks_mut::<32>();
    // Hidden from the optimizer, which would turn the loops into the library's calls.
    let zero = std::hint::black_box(0);
    match bits {
        Some(bits) => {
            let (sources, last) = bits[head..].as_chunks::<32>();
            start.copy_from_slice(&bits[..head]);
            widely(
                #[inline(always)]
                || {
                    for (block, source) in blocks.iter_mut().zip(sources) {
                        block.iter_mut().zip(source).for_each(|(word, bits)| *word = bits | zero);
                    }
                },
            );
            end.copy_from_slice(last);
        }
        None => {
            start.fill(0);
            widely(
                #[inline(always)]
                || blocks.iter_mut().for_each(|block| *block = [zero; 32]),
            );
            end.fill(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_reset_at_any_alignment_and_length() {
        let bits = Vec::from_iter(1..200);
        for (start, len) in (0..17).flat_map(|start| (0..100).map(move |len| (start, len))) {
            for source in [None, Some(&bits[..len])] {
                let (mut found, mut expected) = ([7; 128], [7; 128]);
                reset_row(&mut found[start..start + len], source);
                expected[start..start + len].copy_from_slice(source.unwrap_or(&[0; 100][..len]));
                assert_eq!(found, expected);
            }
        }
    }
}
