//! The JSON texts of a [`NumberSet`]'s members.
//!
//! Validators read an integer's text exactly and any other as a double, so a text must lie within
//! the bounds both as a decimal and as it is read.

use std::sync::LazyLock;

use super::magnitudes::{GREATEST_DOUBLE, Layout, digits, exponent, point, scientific};
use super::multiples::{Forms, decidable, multiples};
use super::number_set::{Cut, Member, Rule};
use super::{Decimal, NumberSet};
use crate::regex::{Cache, built_in, concatenate, unite};
use crate::regular::Regex;
use crate::work::Meter;
use crate::{GrammarError, Limits, Result};

/// Any number with no more digits before the point is a finite double.
const FINITE_DIGITS: usize = 308;

/// About how many automaton states it takes to follow one remainder through a number's digits.
const STATES_PER_REMAINDER: usize = 100;

/// With more remainders than this, a list of the multiples is quicker to match.
const MOST_QUICK_REMAINDERS: usize = 500;

/// The most multiples of one step that are listed.
const MOST_LISTED: usize = 4096;

impl NumberSet {
    /// The texts of the members. If `canonical`, no two of them load as equal numbers.
    pub(crate) fn language(&self, canonical: bool, limits: &Limits) -> Result<Regex> {
        static CACHE: Cache<(NumberSet, bool, [usize; 3])> = Cache::new();
        let bounds = [limits.number_digits, limits.automaton_states, limits.normalization_work];
        CACHE.get_or_build((self.clone(), canonical, bounds), self.cuts.len(), || {
            let digits = limits.number_digits.clamp(1, 1 << 20);
            let layout = Layout {
                whole: digits.min(FINITE_DIGITS) as i32,
                places: digits as i32,
                fractional: false,
            };
            let meter = Meter::normalization(limits);
            let mut speller = Speller { layout, canonical, limits, meter, options: Vec::new() };
            speller.set(self)?;
            if speller.options.is_empty() && !self.is_empty() {
                return Err(GrammarError::limit(
                    "every number that is allowed here overflows a double, rounds out of range or",
                    "number_digits",
                    limits.number_digits,
                ));
            }
            Ok(unite(speller.options))
        })
    }
}

struct Speller<'a> {
    layout: Layout,
    canonical: bool,
    limits: &'a Limits,
    meter: Meter,
    options: Vec<Regex>,
}

/// The closed ranges that keep integer texts, and other texts, within an interval.
#[derive(PartialEq)]
struct Span {
    integers: [Decimal; 2],
    floats: [Decimal; 2],
}

impl Span {
    fn new(low: Option<&Cut>, rule: &Rule, high: Option<&Cut>) -> Self {
        let greatest = |cut: Option<&Cut>, mirrored: bool| match cut {
            None => (GREATEST_DOUBLE.clone(), GREATEST_DOUBLE.clone()),
            Some(cut) => {
                let inclusive = cut.member >= rule.decide(&cut.value).max(Member::Bare);
                let bound = if mirrored { -&cut.value } else { cut.value.clone() };
                greatest_texts(bound, inclusive, cut.rounded)
            }
        };
        let (low, high) = (greatest(low, true), greatest(high, false));
        Self { integers: [-&low.0, high.0], floats: [-&low.1, high.1] }
    }

    /// The magnitudes of the part on one side of zero, up to `greatest`.
    fn side(&self, negative: bool, greatest: &Decimal) -> Self {
        let side = |[low, high]: &[Decimal; 2]| {
            let (low, high) = if negative { (-high, -low) } else { (low.clone(), high.clone()) };
            [low.max(Decimal::default()), high.min(greatest.clone())]
        };
        Self { integers: side(&self.integers), floats: side(&self.floats) }
    }
}

/// The greatest integer text and the greatest other text that stay below an upper bound.
fn greatest_texts(bound: Decimal, inclusive: bool, rounded: bool) -> (Decimal, Decimal) {
    let integer = |bound: &Decimal| if inclusive { bound.floor(0) } else { bound.previous(0) };
    // Up to 15 digits survive the trip through a double, so rounding keeps their order.
    if inclusive
        && bound.first_place() < 15
        && bound.first_place() - bound.last_place() < 15
        && bound.last_place() > -300
    {
        return (integer(&bound), bound);
    }
    let double = bound.to_double();
    if double.is_infinite() {
        return (bound.clone(), bound);
    }
    let exact = (double.fract() == 0.0).then(|| Decimal::exactly(double));
    let greatest_integer = match &exact {
        Some(loaded) if rounded => integer(&bound).min(integer(loaded)),
        _ => integer(&bound),
    };
    if inclusive && (rounded || exact.as_ref().is_none_or(|loaded| *loaded <= bound)) {
        return (greatest_integer, bound);
    } else if !rounded && exact.is_some_and(|loaded| loaded < bound) {
        // The bound is an integer that no double equals, and the nearest is below it.
        return (greatest_integer.clone(), greatest_integer);
    }
    match double.next_down() {
        below if below.is_finite() => (greatest_integer, Decimal::shortest(below)),
        _ => (greatest_integer, -&Decimal::power_of_ten(309)),
    }
}

impl Speller<'_> {
    fn add(&mut self, option: Regex) -> Result<()> {
        self.meter.spend(option.size().min(1000))?;
        self.options.extend((!option.is_nothing()).then_some(option));
        Ok(())
    }

    fn set(&mut self, set: &NumberSet) -> Result<()> {
        if *set == NumberSet::all() && !self.canonical {
            return self.add(self.any_number());
        }
        for (low, rule, high) in set.intervals() {
            if rule.other != Member::Out || !rule.steps.is_empty() {
                self.interval(&Span::new(low, rule, high), rule)?;
            }
            if let Some(cut) = high {
                let spelled = [rule, &cut.above].map(|rule| rule.decide(&cut.value));
                if cut.member != Member::Out && !spelled.contains(&cut.member) {
                    self.value(&cut.value, cut.member, cut.rounded)?;
                }
            }
        }
        Ok(())
    }

    fn any_number(&self) -> Regex {
        let Layout { whole, places, .. } = self.layout;
        let zero = Decimal::default();
        let safe_power = FINITE_DIGITS as i32 - whole;
        let ordinary = concatenate([
            Layout::integer(whole).between(&zero, &GREATEST_DOUBLE),
            point(digits(9, 1, places)).optional(),
            unite([exponent(-999..=safe_power), built_in("[eE]-0{1,3}")]).optional(),
        ]);
        let large = scientific(&Decimal::power_of_ten(safe_power + 1), &GREATEST_DOUBLE, places);
        concatenate([Regex::literal("-").optional(), unite([ordinary, large])])
    }

    /// One value on its own, as Python writes it.
    fn value(&mut self, value: &Decimal, member: Member, rounded: bool) -> Result<()> {
        let Layout { whole, places, .. } = self.layout;
        let double = value.to_double();
        let is_double =
            value.is_integer() && double.is_finite() && Decimal::exactly(double) == *value;
        let bare = value.is_integer()
            && value.first_place() < whole
            && (!rounded || is_double || member == Member::Bare);
        if bare {
            self.add(Regex::literal(&value.positional(0)))?;
        }
        let shown = match value.first_place() {
            -4..16 => -value.last_place(),
            first => first - value.last_place(),
        };
        let loads = if rounded { double.is_finite() } else { is_double };
        if member == Member::Any && loads && shown <= places && !(bare && self.canonical) {
            self.add(Regex::literal(&value.float_text()))?;
            if value.is_zero() {
                self.add(Regex::literal("-0.0"))?;
            }
        }
        Ok(())
    }

    fn interval(&mut self, span: &Span, rule: &Rule) -> Result<()> {
        let modulus = rule.steps.iter().try_fold(1u64, |modulus, (step, _)| {
            let own = step.significand()?;
            (modulus / num_integer::gcd(modulus, own)).checked_mul(own)
        });
        let most = (self.limits.automaton_states / STATES_PER_REMAINDER).max(1);
        let exceeds = |most: usize| modulus.is_none_or(|modulus| modulus > most as u64);
        // The integer multiples of one step are found by arithmetic, however many remainders it has.
        let is_arithmetic =
            rule.other == Member::Out && matches!(rule.steps[..], [(_, Member::Bare)]);
        if exceeds(most.min(MOST_QUICK_REMAINDERS)) && self.list(span, rule)? {
            return Ok(());
        } else if exceeds(most) && !(is_arithmetic && modulus.is_some()) {
            return Err(GrammarError::unsupported(format!(
                "multipleOf needs more than {most} remainders here; use a rounder value, set \
                 bounds that hold at most {MOST_LISTED} multiples, or raise the limit \
                 automaton_states"
            )));
        }
        let steps = rule.steps.iter().map(|(step, member)| (Some(step), *member));
        for (step, member) in steps.chain([(None, rule.other)]) {
            if member == Member::Out {
                continue;
            }
            let excluded = rule.steps.iter().filter(|(greater, member)| {
                *member == Member::Out && step.is_none_or(|step| greater.is_multiple_of(step))
            });
            let excluded: Vec<_> = excluded.map(|(step, _)| step).collect();
            let is_integral = step.is_some_and(Decimal::is_integer);
            let floats = member == Member::Any && !(self.canonical && is_integral);
            let unsigned = |side: &Span| self.unsigned(side, step, &excluded, floats);
            // No double past 10^16 has a fraction, which the automaton would be slow to find out.
            let least_integer = step.map_or(1.into(), |step| step.least_common_multiple(&1.into()));
            let has_integers = !excluded.iter().any(|step| least_integer.is_multiple_of(step));
            let greatest = if has_integers {
                &*GREATEST_DOUBLE
            } else {
                &Decimal::power_of_ten(16).previous(0)
            };
            let (positive, mut negative) = (span.side(false, greatest), span.side(true, greatest));
            if self.canonical {
                negative.integers[0] = negative.integers[0].clone().max(1.into());
                negative.floats[0] = negative.floats[0].clone().max(Decimal::power_of_ten(-400));
            }
            let minus = Regex::literal("-");
            let option = if positive == negative {
                concatenate([minus.optional(), unsigned(&positive)])
            } else if span.floats[0].is_negative() {
                unite([unsigned(&positive), concatenate([minus, unsigned(&negative)])])
            } else {
                // A minus sign leads nowhere else here, so only as Python writes it.
                let has_zero = span.floats[0].is_zero() && !span.floats[1].is_negative();
                let zero = has_zero && floats && excluded.is_empty() && !self.canonical;
                unite([unsigned(&positive)].into_iter().chain(zero.then(|| Regex::literal("-0.0"))))
            };
            self.add(option)?;
        }
        Ok(())
    }

    /// The magnitudes in `span` that are multiples of `step` and of none of `excluded`.
    fn unsigned(
        &self,
        span: &Span,
        step: Option<&Decimal>,
        excluded: &[&Decimal],
        floats: bool,
    ) -> Regex {
        let Span { integers: [first, last], floats: [low, high] } = span;
        let layout = self.layout;
        let integers = || Layout::integer(layout.whole).between(first, last);
        let is_tiny = |value: &Decimal| value.is_zero() || value.first_place() < -4;
        let forms = Forms {
            fraction: floats,
            exponent: floats
                && (high.first_place() >= 16
                    || (is_tiny(low) && step.is_none_or(|step| step.last_place() < -4))),
        };
        let is_unchecked = step.is_none() && excluded.is_empty();
        let mut range = match floats {
            false => integers(),
            true if low.ceiling(0) == *first && high.floor(0) == *last => layout.between(low, high),
            true => unite([integers(), Layout { fractional: true, ..layout }.between(low, high)]),
        };
        if forms.exponent || is_unchecked {
            range = unite([range, scientific(low, high, layout.places)]);
        }
        if range.is_nothing() {
            return range;
        }
        let multiples =
            |step: &Decimal| multiples(step.significand().unwrap_or(1), step.last_place(), forms);
        let mut checks = vec![range];
        checks.extend(step.filter(|&step| floats || *step != 1.into()).map(multiples));
        checks.extend(excluded.iter().map(|step| multiples(step).complement()));
        checks.extend((floats && !excluded.is_empty()).then(decidable));
        checks.extend((floats && self.canonical).then(|| DISTINCT.clone()));
        Regex::intersection(checks)
    }

    /// Spells the members one by one, if they are few.
    fn list(&mut self, span: &Span, rule: &Rule) -> Result<bool> {
        let low = (&span.integers[0]).min(&span.floats[0]);
        let high = (&span.integers[1]).max(&span.floats[1]);
        let steps = rule.steps.iter().filter(|(_, member)| *member != Member::Out);
        let are_few = |step: &Decimal| step.fits_between(low, high, MOST_LISTED);
        if rule.other != Member::Out || !steps.clone().all(|(step, _)| are_few(step)) {
            return Ok(false);
        }
        for (step, _) in steps {
            let multiples = step.multiples_above(&low.previous(step.last_place()));
            for value in multiples.take_while(|value| value <= high) {
                self.meter.spend(8 * rule.steps.len())?;
                let within = |[low, high]: &[Decimal; 2]| (low..=high).contains(&&value);
                let member = rule.decide(&value).min(match value.is_integer() {
                    true if !within(&span.integers) => Member::Out,
                    _ if within(&span.floats) => Member::Any,
                    true => Member::Bare,
                    false => Member::Out,
                });
                if member != Member::Out {
                    self.value(&value, member, !value.is_integer())?;
                }
            }
        }
        Ok(true)
    }
}

/// Unsigned texts of which no two load as equal: integers, and up to 15 digits of anything else.
static DISTINCT: LazyLock<Regex> = LazyLock::new(|| {
    let mixed = (0..14).map(|more| format!(r"|[1-9]\d{{{more}}}\.\d{{0,{}}}[1-9]", 13 - more));
    let small = r"0\.0{0,3}[1-9](\d{0,13}[1-9])?";
    let tiny = r"[1-9](\.\d{0,13}[1-9])?e-(0[5-9]|[1-9]\d|[12]\d\d|30[0-7])";
    built_in(&format!(r"\d+|{small}|{tiny}{}", mixed.collect::<String>()))
});
