//! Expressions that decide by divisibility among the spellings of unsigned numbers.
//!
//! They put no bound on the digits: each is intersected with a range, which does.

use std::sync::LazyLock;

use num_integer::Integer;

use super::Decimal;
use super::magnitudes::{Layout, MANTISSA_PLACES, digit, digits, exponent, point, scientific};
use crate::regex::{built_in, concatenate, unite};
use crate::regular::Regex;

/// The exponents that Python writes: elsewhere it writes none.
const WRITTEN_EXPONENTS: [(i32, i32); 2] = [(-324, -5), (16, 308)];

/// Which kinds of spelling the range has, beside plain integers.
#[derive(Clone, Copy)]
pub(super) struct Forms {
    pub(super) fraction: bool,
    pub(super) exponent: bool,
}

/// The multiples of `modulus` times ten to the power `place`. Exact among spellings without an
/// exponent and those that Python writes, so that the complement is exact among them too.
pub(super) fn multiples(modulus: u64, place: i32, forms: Forms) -> Regex {
    // What digits must be a multiple of, if they stop `zeros` places short of `place`.
    let divisor = |zeros: i32| (0..zeros.min(64)).fold(modulus, |rest, _| rest / rest.gcd(&10));
    let settled = (0..64).find(|&zeros| divisor(zeros) == divisor(64)).unwrap_or(64);
    let checked = |text, zeros| Regex::intersection([text, Regex::multiple(divisor(zeros))]);
    let (whole, zero) = (digit(0, 9).plus(), digit(0, 0));
    if place == 0 && !forms.fraction {
        return Regex::multiple(modulus);
    }
    let mut options = Vec::new();
    if place >= 0 {
        let scaled = concatenate([checked(whole, 0), digits(0, place, place)]);
        let integer = if place == 0 { scaled } else { unite([zero.clone(), scaled]) };
        let fraction = forms.fraction.then(|| point(zero.plus()).optional());
        options.push(concatenate([integer].into_iter().chain(fraction)));
    } else {
        for zeros in 0..=settled.min(-place) {
            let most = -place - zeros;
            let fraction = fraction(if zeros == settled { 0 } else { most }, most);
            let number = checked(concatenate([whole.clone(), fraction]), zeros);
            let padding = (zeros == 0).then(|| zero.clone().star());
            options.push(concatenate([number].into_iter().chain(padding)));
        }
    }
    for zeros in (0..=settled).filter(|_| forms.exponent) {
        let powers = |places: i32| {
            let least = place + places + zeros;
            let most = if zeros == settled { i32::MAX } else { least };
            WRITTEN_EXPONENTS
                .map(|(low, high)| Some(low.max(least)..=high.min(most)).filter(|r| !r.is_empty()))
        };
        // Mantissas of different lengths mostly take the same exponents.
        let lengths: Vec<_> = (0..=MANTISSA_PLACES).collect();
        for run in lengths.chunk_by(|&a, &b| powers(a) == powers(b)) {
            let mantissa = concatenate([digit(1, 9), fraction(run[0], run[run.len() - 1])]);
            let powers = unite(powers(run[0]).into_iter().flatten().map(exponent));
            options.push(concatenate([checked(mantissa, zeros), powers]));
        }
    }
    unite(options)
}

/// From `min` to `max` digits after a point, which is left out if there are none.
fn fraction(min: i32, max: i32) -> Regex {
    match (min, max) {
        (_, 0) => Regex::empty(),
        (0, _) => point(digits(9, 1, max)).optional(),
        _ => point(digits(9, min, max)),
    }
}

/// The spellings among which [`multiples`] is exact, less those of non-integers that a double
/// would round to an integer.
pub(super) fn decidable() -> Regex {
    static DECIDABLE: LazyLock<Regex> = LazyLock::new(|| {
        // Ranges bound the digits, and no further than this.
        let fixed = Layout { whole: 16, places: 1 << 20, fractional: true };
        let least = Decimal::shortest(0f64.next_up());
        let mut options = vec![
            built_in(r"\d+(\.0+)?"),
            fixed.between(&least, &Decimal::shortest(1f64.next_down())),
            Regex::intersection([
                built_in(r"[1-9](\.\d*[1-9])?[eE].*"),
                unite([
                    scientific(&least, &Decimal::shortest(1e-4f64.next_down()), MANTISSA_PLACES),
                    concatenate([built_in(r"[\d.]+"), exponent(16..=308)]),
                ]),
            ]),
        ];
        // Between two powers of two, doubles keep the same distance from every integer.
        for power in (0..52).map(|power| (1u64 << power) as f64) {
            let [first, last] = [power, 2.0 * power - 1.0].map(Decimal::exactly);
            let [low, high] = [power.next_up(), (power + 1.0).next_down()]
                .map(|x| Decimal::shortest(x).fraction());
            options.push(concatenate([
                Layout::integer(16).between(&first, &last),
                point(fixed.starting_at(-1, &low, &high)),
            ]));
        }
        unite(options)
    });
    DECIDABLE.clone()
}
