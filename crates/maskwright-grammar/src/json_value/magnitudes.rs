//! Intersection-free expressions for the unsigned numbers in a closed range.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::Decimal;
use crate::regex::{Cache, built_in, concatenate, unite};
use crate::regular::Regex;

/// The most digits after the point that the shortest text of a double has in scientific form.
pub(super) const MANTISSA_PLACES: i32 = 16;

/// The exponent of the least positive double.
const LEAST_EXPONENT: i32 = -324;

pub(super) static GREATEST_DOUBLE: LazyLock<Decimal> =
    LazyLock::new(|| Decimal::shortest(f64::MAX));

/// One digit from `low` to `high`; nothing if they are the wrong way round.
pub(super) fn digit(low: u8, high: u8) -> Regex {
    static DIGITS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let class = |low, high| match (char::from(b'0' + low), char::from(b'0' + high)) {
            (low, high) if low > high => Regex::nothing(),
            (low, high) if low == high => Regex::literal(low.encode_utf8(&mut [0; 4])),
            range => Regex::ranges([range]),
        };
        (0..110).map(|index| class(index / 10, index % 10)).collect()
    });
    DIGITS[usize::from(low * 10 + high)].clone()
}

/// From `min` to `max` digits, none above `greatest`.
pub(super) fn digits(greatest: u8, min: i32, max: i32) -> Regex {
    digit(0, greatest).repeat(min as u32, Some(max as u32))
}

/// A decimal point, then `fraction`.
pub(super) fn point(fraction: Regex) -> Regex {
    static POINT: LazyLock<Regex> = LazyLock::new(|| Regex::literal("."));
    concatenate([POINT.clone(), fraction])
}

/// How a number without an exponent is written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    /// The most digits before the point.
    pub(super) whole: i32,
    /// The most digits after it.
    pub(super) places: i32,
    /// Whether there must be a point.
    pub(super) fractional: bool,
}

impl Layout {
    pub(super) fn integer(whole: i32) -> Self {
        Self { whole, places: 0, fractional: false }
    }

    /// The numbers from `low`, which is not negative, to `high`.
    pub(super) fn between(self, low: &Decimal, high: &Decimal) -> Regex {
        let (low, high) = (low.ceiling(-self.places), high.floor(-self.places));
        let (first, last) = (low.first_place().max(0), high.first_place().max(0));
        if low > high || first >= self.whole {
            return Regex::nothing();
        }
        if first == last {
            return self.starting_at(first, &low, &high);
        }
        // Numbers whose first digit is at one of the places `free` meet neither bound.
        let is_round = low == Decimal::power_of_ten(first);
        let free = first + i32::from(!is_round)..=last.min(self.whole) - 1;
        let mut options = Vec::with_capacity(3);
        if !is_round {
            options.push(self.bounded(first, &low, 9, Bound::Lower));
        }
        if !free.is_empty() {
            let rest = digits(9, *free.start(), *free.end());
            options.push(concatenate([digit(1, 9), rest, self.rest(-1, 9)]));
        }
        if last < self.whole {
            options.push(self.bounded(last, &high, 1, Bound::Upper));
        }
        unite(options)
    }

    /// The numbers from `low` to `high` whose first digit is at `first`.
    pub(super) fn starting_at(self, first: i32, low: &Decimal, high: &Decimal) -> Regex {
        let last = low.last_place().min(high.last_place()).min(first);
        let fork = (last..=first).rev().find(|&place| low.digit(place) != high.digit(place));
        let place = fork.unwrap_or(last);
        let (least, most) = (low.digit(place), high.digit(place));
        let mut tail = match fork {
            Some(_) => unite([
                self.bounded(place, low, most - 1, Bound::Lower),
                self.bounded(place, high, most, Bound::Upper),
            ]),
            None => concatenate([digit(least, least), self.rest(place - 1, 0)]),
        };
        for place in place..first {
            let shared = low.digit(place + 1);
            tail = concatenate([
                digit(shared, shared),
                self.enter(place, tail, ends_above(low, place)),
            ]);
        }
        tail
    }

    /// The digits from `first` on that stay on the inner side of `bound`, the first of them going
    /// no further than `reach`.
    fn bounded(self, first: i32, bound: &Decimal, reach: u8, side: Bound) -> Regex {
        // The long ones recur: the ends of machine integers and of doubles, and all near 0 and 1.
        static LONG: Cache<(Layout, i32, Decimal, u8, Bound)> = Cache::new();
        let build = || self.chain(first, bound, reach, side);
        if first - bound.last_place() < 8 {
            return build();
        }
        LONG.get_or_insert_with((self, first, bound.clone(), reach, side), build)
    }

    fn chain(self, first: i32, bound: &Decimal, reach: u8, side: Bound) -> Regex {
        let last = if bound.is_zero() { first } else { bound.last_place().min(first) };
        let mut tail = self.rest(last - 1, if side == Bound::Lower { 9 } else { 0 });
        for place in last..=first {
            let own = bound.digit(place);
            // Where all that follows is free, the bound's own digit is like the inner ones.
            let is_free = place == last && (side == Bound::Lower || place == -self.places);
            let gap = u8::from(!is_free);
            let inner = match side {
                Bound::Lower => Some((own + gap, if place == first { reach } else { 9 })),
                Bound::Upper => {
                    own.checked_sub(gap).map(|most| (reach * u8::from(place == first), most))
                }
            };
            let inner = inner.filter(|(least, most)| least <= most);
            let inner = inner
                .map(|(least, most)| concatenate([digit(least, most), self.rest(place - 1, 9)]));
            let tight = (!is_free).then(|| concatenate([digit(own, own), tail]));
            tail = unite(tight.into_iter().chain(inner));
            if place < first {
                tail = self.enter(place, tail, side == Bound::Upper);
            }
        }
        tail
    }

    /// `tail`, which starts with the digit at `place`, or the number's end if `zeros` would do.
    fn enter(self, place: i32, tail: Regex, zeros: bool) -> Regex {
        let tail = if place == -1 { point(tail) } else { tail };
        let may_end = place < if self.fractional { -1 } else { 0 };
        if zeros && may_end { tail.optional() } else { tail }
    }

    /// Any digits up to `greatest`, from `place` on.
    fn rest(self, place: i32, greatest: u8) -> Regex {
        match place {
            ..-1 => digits(greatest, 0, self.places + place + 1),
            -1 if self.places == 0 => Regex::empty(),
            -1 => self.enter(-1, digits(greatest, 1, self.places), true),
            _ => concatenate([digits(greatest, place + 1, place + 1), self.rest(-1, greatest)]),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Bound {
    Lower,
    Upper,
}

/// Whether `number` has only zeros from `place` on.
fn ends_above(number: &Decimal, place: i32) -> bool {
    number.is_zero() || number.last_place() > place
}

/// `e` or `E`, then an exponent in the range.
pub(super) fn exponent(range: RangeInclusive<i32>) -> Regex {
    static KNOWN: Cache<(i32, i32)> = Cache::new();
    let (low, high) = range.into_inner();
    KNOWN.get_or_insert_with((low, high), || {
        let sides = [(-high.min(-1), -low, "[eE]-0{0,2}"), (low.max(0), high, r"[eE]\+?0{0,2}")];
        unite(sides.into_iter().filter(|(low, high, _)| low <= high).map(|(low, high, head)| {
            concatenate([built_in(head), Layout::integer(3).between(&low.into(), &high.into())])
        }))
    })
}

/// The positive numbers from `low` to `high`, as a mantissa from 1 to 10 and an exponent.
pub(super) fn scientific(low: &Decimal, high: &Decimal, places: i32) -> Regex {
    let layout = Layout { whole: 1, places: places.min(MANTISSA_PLACES), fractional: false };
    let (one, ten) = (Decimal::power_of_ten(0), Decimal::power_of_ten(1));
    let low = low.clone().max(Decimal::power_of_ten(LEAST_EXPONENT));
    if low > *high {
        return Regex::nothing();
    }
    let part = |low: &Decimal, high: &Decimal, powers| {
        concatenate([layout.between(low, high), exponent(powers)])
    };
    let (first, last) = (low.first_place(), high.first_place());
    if first == last {
        return part(&low.mantissa(), &high.mantissa(), first..=first);
    }
    let is_round = low.mantissa() == one;
    let lowest = (!is_round).then(|| part(&low.mantissa(), &ten, first..=first));
    let between = part(&one, &ten, first + i32::from(!is_round)..=last - 1);
    let highest = part(&one, &high.mantissa(), last..=last);
    unite(lowest.into_iter().chain([between, highest]))
}
