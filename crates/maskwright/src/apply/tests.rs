use std::fmt::Debug;

use super::*;

/// Rows with runs of allowed, masked and mixed words, of every length near a boundary.
fn rows() -> impl Iterator<Item = Vec<u32>> {
    let mut state = 0x9e37_79b9_u32;
    let mut random = move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        state ^ state >> 15
    };
    let shapes =
        [0, 1, 2, 31, 32, 33, 70, 260].into_iter().flat_map(|n| (0..6).map(move |k| (n, k)));
    shapes.map(move |(words, kind)| {
        let mut word = || match if kind == 5 { random() % 5 } else { kind } {
            0 => 0,
            1 => u32::MAX,
            2 => 1 << (random() % 32),
            3 => !(1 << (random() % 32)),
            _ => random(),
        };
        (0..words).map(|_| word()).collect()
    })
}

fn check<T: Logit + PartialEq + Debug>(value: fn(u16) -> T) {
    for row in rows() {
        for length in [0, 1, 31, 32, 33, 64, 1000, 1024, 1056, 2239, 2240, 2300, 8200] {
            let allowed =
                |at: usize| row.get(at / 32).is_some_and(|word| word >> (at % 32) & 1 == 1);
            // The first and last values are outside the logits, and must stay.
            let before: Vec<T> = (0..length as u16 + 2).map(value).collect();
            let mut expected = before.clone();
            (0..length).filter(|&at| !allowed(at)).for_each(|at| expected[at + 1] = T::MASKED);

            let compare = |name: &str, kernel: &dyn Fn(&mut [T], &[u32]) -> bool| {
                let mut actual = before.clone();
                if kernel(&mut actual[1..=length], &row) {
                    assert_eq!(actual, expected, "{name}: {length} logits, row {row:x?}");
                }
            };
            compare("portable", &|logits, row| {
                portable(logits, row);
                true
            });
            #[cfg(target_arch = "x86_64")]
            {
                compare("AVX2", &x86::try_avx2);
                compare("AVX-512", &x86::try_avx512);
            }
            compare("copying", &|masked, row| {
                let logits = masked.to_vec();
                masked.fill(value(9999));
                copy_masked(&logits, masked, row);
                true
            });
            compare("strided", &|logits, row| {
                logits.reverse();
                let last = logits.as_mut_ptr_range().end.wrapping_sub(1);
                // SAFETY: stepping back from the last logit visits each of them once.
                unsafe { apply_bitmask_strided(last, length, -(size_of::<T>() as isize), row) };
                logits.reverse();
                true
            });
        }
    }
}

#[test]
fn every_kernel_masks_exactly_the_clear_bits() {
    check(f32::from);
    check(Float16);
    check(BFloat16);
}

#[test]
fn streaming_agrees_with_masking_in_place_at_every_alignment() {
    for (offset, row) in rows().enumerate().map(|(index, row)| (index % 17, row)) {
        for length in [0, 5, 32, 47, 1000, 2300] {
            let logits = Vec::from_iter((0..length as u16).map(f32::from));
            let mut actual = vec![-1.0; offset + length + 1];
            let mut expected = actual.clone();
            expected[offset..][..length].copy_from_slice(&logits);
            apply_bitmask(&mut expected[offset..][..length], &row);
            stream_masked(&logits, &mut actual[offset..][..length], &row);
            assert_eq!(actual, expected, "{length} logits at {offset}, row {row:x?}");
        }
    }
}
