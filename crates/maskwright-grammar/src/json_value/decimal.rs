//! Exact decimal numbers, and their relation to the doubles that validators load them as.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Neg;

use num_bigint::{BigInt, Sign};
use num_integer::Integer;
use num_traits::Zero;
use smallvec::SmallVec;

use crate::{ErrorKind, GrammarError, Result};

/// How far from the point a constraint's digits may lie: past those of any double, and near
/// enough for arithmetic to stay quick.
const FARTHEST_PLACE: i64 = 1200;

/// A number, compared by value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decimal {
    /// Each 0 to 9, with no zero at either end. Zero has none.
    digits: SmallVec<[u8; 24]>,
    /// The power of ten of the last digit.
    exponent: i32,
    negative: bool,
    /// Written with a fraction or an exponent, and so loaded as a double. No part of the value.
    float: bool,
}

impl Decimal {
    fn new(negative: bool, digits: impl IntoIterator<Item = u8>, mut exponent: i32) -> Self {
        let mut digits: SmallVec<_> = digits.into_iter().skip_while(|&digit| digit == 0).collect();
        while digits.last() == Some(&0) {
            digits.pop();
            exponent += 1;
        }
        if digits.is_empty() {
            return Self::default();
        }
        Self { digits, exponent, negative, float: false }
    }

    /// Reads the text of a JSON number.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let refuse = |kind, cause| {
            GrammarError::new(kind, format!("{} {cause}", GrammarError::excerpt(text)))
        };
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let power_digits = power.strip_prefix(['+', '-']).unwrap_or(power);
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if ![whole, fraction, power_digits].into_iter().all(is_digits) {
            return Err(refuse(ErrorKind::Invalid, "is not a JSON number"));
        }
        let digits = whole.bytes().chain(fraction.bytes()).map(|byte| byte - b'0');
        let mut number = Self::new(unsigned.len() < text.len(), digits, 0);
        number.float = whole.len() < unsigned.len();
        if !number.is_zero() {
            let power = power.parse::<i32>().unwrap_or(i32::MAX);
            let last = i64::from(number.exponent) + i64::from(power) - fraction.len() as i64;
            if last < -FARTHEST_PLACE || last + number.digits.len() as i64 > FARTHEST_PLACE {
                let cause = "has digits more than 1200 places from the point; round it";
                return Err(refuse(ErrorKind::Unsupported, cause));
            }
            number.exponent = last as i32;
        }
        Ok(number)
    }

    pub(super) fn power_of_ten(exponent: i32) -> Self {
        Self::new(false, [1], exponent)
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    pub(crate) fn is_negative(&self) -> bool {
        self.negative
    }

    pub(super) fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    pub(super) fn is_written_as_float(&self) -> bool {
        self.float
    }

    pub(super) fn is_multiple_of(&self, step: &Self) -> bool {
        // The last digit is not zero, so no multiple of the step ends to the right of it.
        self.is_zero()
            || (!step.is_zero()
                && self.exponent >= step.exponent
                && (step.digits[..] == [1]
                    || (self.units(step.exponent) % step.units(step.exponent)).is_zero()))
    }

    /// The least positive multiple of two positive numbers.
    pub(super) fn least_common_multiple(&self, other: &Self) -> Self {
        if self.is_multiple_of(other) {
            return self.clone();
        }
        let place = self.exponent.min(other.exponent);
        Self::from_units(&self.units(place).lcm(&other.units(place)), place)
    }

    /// The multiples of this positive number that exceed `low`, in ascending order.
    pub(super) fn multiples_above(&self, low: &Self) -> impl Iterator<Item = Self> + use<> {
        let (place, step) = (self.exponent, self.units(self.exponent));
        let mut units = low.floor(place).units(place).div_floor(&step) * &step;
        std::iter::repeat_with(move || {
            units += &step;
            Self::from_units(&units, place)
        })
    }

    /// Whether this positive number fits at most `times` between `low` and `high`.
    pub(super) fn fits_between(&self, low: &Self, high: &Self, times: usize) -> bool {
        let units = |number: &Self| number.floor(self.exponent).units(self.exponent);
        units(high) - units(low) <= units(self) * times
    }

    /// The value in units of ten to the power `place`, of which it is a multiple.
    fn units(&self, place: i32) -> BigInt {
        let sign = if self.negative { Sign::Minus } else { Sign::Plus };
        let zeros = (self.exponent - place).max(0) as u32;
        BigInt::from_radix_be(sign, &self.digits, 10).unwrap_or_default()
            * BigInt::from(10).pow(zeros)
    }

    fn from_units(units: &BigInt, place: i32) -> Self {
        let (sign, digits) = units.to_radix_be(10);
        Self::new(sign == Sign::Minus, digits, place)
    }

    /// The digits as one integer, if it fits.
    pub(super) fn significand(&self) -> Option<u64> {
        self.digits.iter().try_fold(0u64, |sum, &d| sum.checked_mul(10)?.checked_add(d.into()))
    }

    /// The power of ten of the last digit that is not zero.
    pub(super) fn last_place(&self) -> i32 {
        self.exponent
    }

    /// The power of ten of the first digit; -1 for zero.
    pub(super) fn first_place(&self) -> i32 {
        self.exponent + self.digits.len() as i32 - 1
    }

    /// The digit that counts ten to the power `place`.
    pub(super) fn digit(&self, place: i32) -> u8 {
        let index = usize::try_from(self.first_place() - place);
        index.ok().and_then(|index| self.digits.get(index)).copied().unwrap_or(0)
    }

    /// The digits with the point after the first.
    pub(super) fn mantissa(&self) -> Self {
        Self { exponent: self.exponent - self.first_place(), ..self.clone() }
    }

    /// The digits after the point.
    pub(super) fn fraction(&self) -> Self {
        Self::new(false, (self.exponent..0).rev().map(|place| self.digit(place)), self.exponent)
    }

    /// The greatest multiple of ten to the power `place` that is not greater.
    pub(super) fn floor(&self, place: i32) -> Self {
        if self.exponent >= place || self.is_zero() {
            return self.clone();
        }
        let kept = (self.first_place() - place + 1).max(0) as usize;
        let mut digits = SmallVec::<[u8; 24]>::from_slice(&self.digits[..kept]);
        if self.negative {
            digits.insert(0, 0);
            for digit in digits.iter_mut().rev() {
                *digit = (*digit + 1) % 10;
                if *digit != 0 {
                    break;
                }
            }
        }
        Self::new(self.negative, digits, place)
    }

    /// The least multiple of ten to the power `place` that is not less.
    pub(super) fn ceiling(&self, place: i32) -> Self {
        -&(-self).floor(place)
    }

    /// The greatest multiple of ten to the power `place` that is less.
    pub(super) fn previous(&self, place: i32) -> Self {
        match self.floor(place) {
            floor if floor == *self => Self::from_units(&(floor.units(place) - 1), place),
            floor => floor,
        }
    }

    /// The nearest double, which may be infinite.
    pub(super) fn to_double(&self) -> f64 {
        self.to_string().parse().unwrap_or_default()
    }

    /// A finite double as Python writes it. Rust's own `Display` breaks ties another way.
    pub(super) fn shortest(double: f64) -> Self {
        let number = serde_json::Number::from_f64(double);
        number.and_then(|number| Self::parse(number.as_str()).ok()).unwrap_or_default()
    }

    /// The exact value of a finite double that is an integer.
    pub(super) fn exactly(double: f64) -> Self {
        Self::parse(&format!("{double:.0}")).unwrap_or_default()
    }

    /// Without an exponent, and with at least `places` digits after the point.
    pub(super) fn positional(&self, places: i32) -> String {
        let mut text = String::from(if self.negative { "-" } else { "" });
        for place in (self.exponent.min(-places)..=self.first_place().max(0)).rev() {
            if place == -1 {
                text.push('.');
            }
            text.push(char::from(b'0' + self.digit(place)));
        }
        text
    }

    /// As Python writes a float that has these digits.
    pub(super) fn float_text(&self) -> String {
        match self.first_place() {
            -4..16 => self.positional(1),
            power => format!("{}e{power:+03}", self.mantissa().positional(0)),
        }
    }
}

impl Neg for &Decimal {
    type Output = Decimal;

    fn neg(self) -> Decimal {
        Decimal { negative: !self.negative && !self.is_zero(), ..self.clone() }
    }
}

impl From<i32> for Decimal {
    fn from(value: i32) -> Self {
        let digit = |place| (value.unsigned_abs() / 10u32.pow(place) % 10) as u8;
        Self::new(value < 0, (0..10).rev().map(digit), 0)
    }
}

/// One JSON text for each value.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = self.is_integer() && self.exponent < 32;
        f.write_str(&if plain { self.positional(0) } else { self.float_text() })
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        fn magnitude(number: &Decimal) -> (bool, i32, &[u8]) {
            (!number.is_zero(), number.first_place(), &number.digits)
        }
        match (self.negative, other.negative) {
            (false, false) => magnitude(self).cmp(&magnitude(other)),
            (true, true) => magnitude(other).cmp(&magnitude(self)),
            _ => other.negative.cmp(&self.negative),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.negative, self.exponent, &self.digits[..]).hash(hasher);
    }
}
