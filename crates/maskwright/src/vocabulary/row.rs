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

/// Runs `work` compiled for wide vectors and quick shifts, if the processor has them. The slices are
/// arguments, since the optimizer cannot tell that captured ones do not overlap.
#[inline(always)]
fn widely<R, S>(row: &mut [R], source: &[S], work: impl FnOnce(&mut [R], &[S])) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide<R, S>(row: &mut [R], source: &[S], work: impl FnOnce(&mut [R], &[S])) {
            work(row, source);
        }
        // SAFETY: the processor was just found to have the features that `wide` needs.
        return unsafe { wide(row, source, work) };
    }
    work(row, source);
}

/// Replaces each item of `row` with what `combine` makes of it and of its like in `source`.
#[inline(always)]
fn combine<T: Copy>(row: &mut [T], source: &[T], combine: impl Fn(T, T) -> T) {
    widely(
        row,
        source,
        #[inline(always)]
        |row, source| row.iter_mut().zip(source).for_each(|(it, &new)| *it = combine(*it, new)),
    );
}

pub(super) fn add_row(row: &mut [u32], bits: &[u32]) {
    combine(row, bits, |word, bits| word | bits);
}

pub(super) fn flip_row(row: &mut [u32], bits: &[u32]) {
    combine(row, bits, |word, bits| word ^ bits);
}

#[inline]
pub(super) fn add_tokens(row: &mut [u32], tokens: &[TokenId]) {
    let (groups, rest) = tokens.as_chunks::<8>();
    if !groups.is_empty() {
        widely(
            row,
            groups,
            #[inline(always)]
            |row, groups| {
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
    // Hidden from the optimizer, which would turn the loops into the library's calls.
    let zero = std::hint::black_box(0);
    match bits {
        Some(bits) => {
            start.copy_from_slice(&bits[..head]);
            combine(rest, &bits[head..], move |_, bits| bits | zero);
        }
        None => {
            start.fill(0);
            widely(
                rest,
                &[zero],
                #[inline(always)]
                |rest, zero| rest.fill(zero[0]),
            );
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
